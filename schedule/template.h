#pragma once

#include <gamut/ir/target.h>
#include <gamut/schedule/variant.h>

#include <functional>
#include <map>
#include <optional>

namespace gamut {

/// Something that the tuner may vary.
struct Knob {
  std::string name;
  /// In order, so that neighbours are alike.
  std::vector<int64_t> values;
  /// The machine model's choice, which is all that an untuned kernel gets.
  int64_t initial;
};

using Knobs = Bindings;

/// The variants that a template offers for one kernel. Each is right at every size.
struct Space {
  std::vector<Knob> knobs;
  /// The size that the best knobs most depend on, in terms of the kernel's own.
  Dim feature;
  std::function<Variant(const Knobs&)> make;
  /// Small values of the feature that fit the tiles badly. Other knobs may win there than just beside them.
  std::vector<int64_t> awkward{};
  /// The template's name, which `space_for` fills in.
  std::string name{};

  Knobs initial() const;
  /// Whether these are the space's knobs, each with one of its values.
  bool contains(const Knobs& settings) const;
};

/// A family of schedules for kernels of one form.
struct Template {
  std::string name;
  /// Gives nothing for a kernel of another form. The space must not refer to the arguments after it returns.
  std::function<std::optional<Space>(const Kernel&, const Target&)> match;
};

/// The space of the first template that matches: one of `extra`, or else a built-in one, of which one always does.
Space space_for(const Kernel& kernel, const Target& target, std::span<const Template> extra = {});

/// Which knobs a kernel runs with, by the value of its space's feature.
struct DispatchEntry {
  /// Inclusive. The last entry also takes all above it.
  int64_t up_to;
  Knobs knobs;

  bool operator==(const DispatchEntry&) const = default;
};
using Dispatch = std::vector<DispatchEntry>;

}  // namespace gamut
