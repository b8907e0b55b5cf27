#pragma once

#include <gamut/ir/program.h>
#include <gamut/schedule/steps.h>

#include <functional>
#include <optional>

namespace gamut {

/// How the host divides one axis of a kernel's output: into blocks, which are the units of parallel work, and each
/// block into runs of tiles, which compiled loop nests compute with no guard.
struct Cut {
  /// A multiple of the first tile, in terms of the kernel's sizes and `threads()`. Nothing keeps the axis whole.
  std::optional<Dim> block{};
  /// Descending. A block is covered by the first, and what remains by the others. Unless `exact`, the last is 1.
  std::vector<int64_t> tiles{1};
  /// Whether the tiles were chosen to add up to a fixed extent, each after the first once. Otherwise a tile may be
  /// shifted back over its neighbour, which the schedule must allow with `Tail::shift`.
  bool exact = false;
  /// What every run starts at a multiple of.
  int64_t alignment = 1;
  /// Whether a block takes a single run, of the tile that suits its length best. That suits a nest
  /// with much to set up for each run. Unless `exact`, there must be a tile of every size.
  bool one_run = false;
  /// Whether there is only one tile, which the extent must be able to hold, and a shifted one is a run of its own. Then
  /// an element's place in its tile follows from `box_start`.
  bool whole_tiles = false;

  Tail tail() const { return exact || whole_tiles ? Tail::exact : Tail::shift; }
};

/// The number of threads of the running session.
Dim threads();

/// What is known of the kernel's sizes, and of `threads()`.
Facts facts_of(const Kernel& kernel);

/// One way to run a kernel.
struct Variant {
  /// The kernel's stages, or others with the same result.
  Stages stages;
  /// One for each axis of the output.
  std::vector<Cut> cuts;
  /// The schedule for a box that is tiled by these sizes, one from each cut.
  std::function<Schedule(const std::vector<int64_t>& tiles)> schedule;
  /// The most that one thread's stages take, in bytes. If it is too little, calls allocate the rest.
  Dim scratch{};
  /// Where the output's elements go, if it has other axes than the kernel's.
  Shape strides{};
  /// The first of these whose `when` holds runs in this one's place, or before it if a watched stage is not finite.
  std::vector<Variant> shortcuts{};
  /// Of a shortcut, over the kernel's sizes.
  Condition when{};

  const Shape& strides_in(const Kernel& kernel) const { return strides.empty() ? kernel.strides : strides; }
};

/// Serial code for a box of a kernel's output: what one compiled object holds.
struct Nest {
  struct Span {
    Dim origin, extent;
  };

  Stages stages;
  Shape strides;
  std::vector<DType> inputs;
  /// The names of its integer parameters: the kernel's sizes, then two for each axis, which `box` is made of.
  std::vector<std::string> parameters;
  std::vector<Span> box{};
  Schedule schedule{};

  /// All that its code depends on, besides the target.
  std::string description() const;
};

/// The parameters that say where a box starts on an axis, in units of the cut's alignment, and how long it is.
Dim box_start(size_t axis);
Dim box_length(size_t axis);

/// The nest for one tile of each cut, given by its place in `Cut::tiles`. Fails if the variant is not legal.
Nest make_nest(const Kernel& kernel, const Variant& variant, const std::vector<size_t>& levels);

}  // namespace gamut
