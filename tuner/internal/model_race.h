#pragma once

#include <gamut/tuner/internal/rig.h>

namespace gamut {

/// A kernel, and an entry of its dispatch.
using EntryId = std::pair<size_t, size_t>;

/// The times of the calls that one entry serves, at one shape.
struct EntryTiming {
  EntryId id;
  /// Of the first of them.
  Bindings sizes;
  /// For each round, the seconds of an average call.
  std::vector<double> by_default{}, tuned{};
  int64_t calls = 0;
};

struct ModelTiming {
  std::string function;
  Bindings shape;
  double operations = 0;
  std::vector<EntryTiming> entries{};
};

/// Runs the whole model with `dispatches` in turn with its defaults, since a kernel meets other caches there than it
/// does alone. It takes the shapes across its range at which an entry of `wanted` runs, cheapest first, as far as
/// `time` allows, and records each when it is done. It records nothing if the model cannot run on made-up inputs.
void time_in_model(const Build& defaults, std::span<const Space> spaces, std::span<const Dispatch> dispatches,
                   const std::set<EntryId>& wanted, Workshop& shop, Seconds time,
                   const std::function<void(const ModelTiming&)>& record);

}  // namespace gamut
