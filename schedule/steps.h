#pragma once

#include <gamut/ir/stages.h>

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

namespace gamut {

/// What a split does when its factor does not divide the loop.
enum class Tail : uint8_t {
  exact,  ///< nothing: the factor is promised to divide it
  shift,  ///< moves the last tile back, to overlap the one before; the loop must be at least a tile long
  guard,  ///< masks the last tile
  pad,    ///< computes extra elements from the last real ones; not for the output
};

struct Split {
  std::string loop, outer, inner;
  int64_t factor = 1;
  Tail tail = Tail::guard;
};

/// Outermost first. Loops that it leaves out keep their places.
struct Reorder {
  std::vector<std::string> loops;
};

struct Unroll {
  std::string loop;
};

struct Vectorize {
  std::string loop;
};

/// Computes the part of this stage that each iteration of a consumer's loop needs, within that loop.
struct ComputeAt {
  std::string stage, loop;
};

/// Stores the stage with this axis contiguous.
struct StoreInnermost {
  std::string axis;
};

/// In each iteration of `loop`, prefetches the element `index` of an input. `index` may use the enclosing loops as
/// symbols, each of which counts from 0, and need not be in range.
struct Prefetch {
  std::string loop, input;
  Dim index;
};

/// Lets the stage's sums and products be fused and regrouped.
struct Loosen {};

/// If the stage, of f32, gets a NaN or an infinity, the shortcut that it is part of does not count.
struct Watch {};

using Step = std::variant<Split, Reorder, Unroll, Vectorize, ComputeAt, StoreInnermost, Prefetch, Loosen, Watch>;

/// The steps for each stage, by name. A stage starts with a loop for each axis, then one for each reduced variable,
/// and is computed before its consumers start.
using Schedule = std::map<std::string, std::vector<Step>>;

std::span<const Step> steps_of(const Schedule& schedule, const std::string& stage);

template <class Kind>
bool has_step(const Schedule& schedule, const std::string& stage) {
  return std::ranges::any_of(steps_of(schedule, stage),
                             [](const Step& step) { return std::holds_alternative<Kind>(step); });
}

/// Fails, naming the step and the fix, unless every step is legal.
void validate(const Stages& stages, const Schedule& schedule);

/// `stages` with each axis that the schedule pads clamped wherever it indexes an input.
Stages clamp_padded_axes(Stages stages, const Schedule& schedule);

std::string to_string(const Step& step);
std::string to_string(const Schedule& schedule);

}  // namespace gamut
