#include <gamut/codegen/internal/host_program.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

using namespace host;

Dim named(std::string_view stem, size_t axis) { return Dim::symbol(fmt::format("{}{}", stem, axis)); }

Dim let(Block& block, const Dim& name, const Dim& value) {
  block.emplace_back(Let{name.name(), value});
  return name;
}

std::vector<Address> own_pointers(const Kernel& kernel) {
  std::vector<Address> pointers;
  while (pointers.size() <= kernel.inputs.size()) pointers.push_back({pointers.size()});
  return pointers;
}

std::vector<std::string> own_sizes(const Kernel& kernel) {
  std::vector<std::string> names{threads().name()};
  names.append_range(map(kernel.sizes, &Symbol::name));
  return names;
}

/// The output's axes in order of stride. With tasks numbered so, each thread writes one stretch of memory, and
/// mostly the same one from kernel to kernel.
std::vector<size_t> innermost_first(const Kernel& kernel, const Shape& strides) {
  Bindings sizes;
  for (const Symbol& size : kernel.sizes) sizes[size.name] = 2;
  std::multimap<int64_t, size_t> by_stride;
  for (size_t axis = strides.size(); axis-- > 0;) by_stride.emplace(evaluate(strides[axis], sizes), axis);
  return map(by_stride, [](const auto& entry) { return entry.second; });
}

struct Run {
  /// The tile's place in the cut.
  size_t level;
  /// Up to this many elements go to later runs. More than that take another tile, shifted back to end with the block.
  int64_t passed_on;
};

std::vector<Run> runs_of(const Cut& cut) {
  if (cut.whole_tiles && cut.tiles.front() > 1) return {{0, cut.tiles.front() - 1}, {0, 0}};
  std::vector<Run> runs;
  for (int64_t tile : cut.tiles) {
    size_t level = runs.size();
    runs.emplace_back(level, cut.exact || tile == 1 ? tile - 1 : (cut.one_run ? 0 : cut.tiles.at(level + 1)));
  }
  return runs;
}

/// The tile that covers `length` soonest by itself. Those over half the tallest run at about full speed, and starting
/// one costs about a third of a row.
Dim best_tile(const Dim& length, int64_t tallest) {
  auto ranked = [&](int64_t tile) { return ceil_div(length, tile) * (3 * tile + 1) * (tallest + 1) + tile; };
  Dim best = ranked(tallest);
  for (int64_t tile = tallest / 2 + 1; tile < tallest; ++tile) best = min(best, ranked(tile));
  return min(best % (tallest + 1), length);
}

/// The code for one variant: `start` divides the work, and the task function does one block of each axis.
class VariantLauncher {
 public:
  VariantLauncher(HostProgram& program, const Kernel& kernel, const Variant& variant)
      : program_(program), kernel_(kernel), variant_(variant), shape_(variant.stages.back().formula.shape()) {
    if (variant.cuts.size() != shape_.size()) fail("a variant needs one cut for each of its {} axes", shape_.size());
  }

  Block start(const std::string& task_name) {
    Block launch;
    host::Function task{task_name, own_sizes(kernel_)};
    Dim tasks = 1, rest = Dim::symbol("task");
    for (size_t axis : innermost_first(kernel_, variant_.strides_in(kernel_))) {
      const Cut& cut = variant_.cuts[axis];
      if (!cut.block) {
        tasks = tasks * positive(shape_[axis]);
        let(task.body, named("begin", axis), 0);
        let(task.body, named("end", axis), shape_[axis]);
        continue;
      }
      Dim block =
          let(launch, named("block", axis), round_up(max(*cut.block, 1), std::max(cut.tiles.at(0), cut.alignment)));
      // A tile shifts only within its block, so what is too short for one goes with the block before.
      int64_t too_short = cut.exact ? 0 : cut.tiles.front() - 1;
      Dim count =
          let(launch, named("count", axis), max(ceil_div(shape_[axis] - too_short, block), positive(shape_[axis])));
      tasks = tasks * count;
      task.sizes.append_range(std::array{block.name(), count.name()});
      Dim outer = let(task.body, named("outer", axis), rest / count);
      Dim begin = let(task.body, named("begin", axis), (rest - outer * count) * block);
      Dim is_last = positive(begin + block + too_short + 1 - shape_[axis]);
      let(task.body, named("end", axis), begin + block + is_last * (shape_[axis] - begin - block));
      rest = outer;
    }
    task.body.append_range(cover({}));
    launch.emplace_back(Invoke{true, task_name, own_pointers(kernel_), map(task.sizes, Dim::symbol), tasks});
    program_.functions.push_back(std::move(task));
    return launch;
  }

 private:
  /// Covers the block on the next axis with runs of tiles, given the tiles chosen on those before it.
  Block cover(const std::vector<size_t>& levels) {
    size_t axis = levels.size();
    if (axis == shape_.size()) return {call_nest(levels)};
    const Cut& cut = variant_.cuts[axis];
    Block block;
    Dim begin = named("begin", axis), end = named("end", axis), left = let(block, named("left", axis), end - begin);
    Dim longest =
        let(block, named("longest", axis), cut.one_run && !cut.exact ? best_tile(left, cut.tiles.front()) : left);
    for (auto [level, passed_on] : runs_of(cut)) {
      int64_t tile = cut.tiles[level];
      Block run;
      Dim over = let(run, named("over", axis), left % tile);
      Dim taken = let(run, named("taken", axis), left - over * (1 - positive(over - passed_on)));
      Dim length = let(run, box_length(axis), max(taken, tile));
      let(run, named("origin", axis), end - left + taken - length);
      std::vector<size_t> deeper = levels;
      deeper.push_back(level);
      run.append_range(cover(deeper));
      let(run, left, left - taken);
      block.emplace_back(If{at_most(0, min(left - passed_on - 1, longest - tile)), run, {}});
    }
    return block;
  }

  CallNest call_nest(const std::vector<size_t>& levels) {
    Nest nest = make_nest(kernel_, variant_, levels);
    CallNest call{fmt::format("nest_{:016x}", std::hash<std::string>()(nest.description())), own_pointers(kernel_),
                  map(map(kernel_.sizes, &Symbol::name), Dim::symbol)};
    Index origin;
    for (size_t axis = 0; axis < levels.size(); ++axis) {
      origin.push_back(named("origin", axis));
      call.parameters.append_range(std::array{origin.back() / variant_.cuts[axis].alignment, box_length(axis)});
    }
    call.pointers.back().offset = dot(origin, variant_.strides_in(kernel_)) * byte_size(kernel_.output().dtype());
    program_.nests.emplace(call.symbol, std::move(nest));
    return call;
  }

  HostProgram& program_;
  const Kernel& kernel_;
  const Variant& variant_;
  Shape shape_;
};

Block launch(HostProgram& program, const Kernel& kernel, const Variant& variant, const std::string& name) {
  Block plain = VariantLauncher(program, kernel, variant).start(name);
  if (variant.shortcuts.empty()) return plain;
  Block quick{Let{spoiled().name(), 1}};
  for (size_t i = variant.shortcuts.size(); i-- > 0;) {
    const Variant& shortcut = variant.shortcuts[i];
    if (facts_of(kernel).refutes(shortcut.when)) continue;
    quick = {If{shortcut.when, launch(program, kernel, shortcut, fmt::format("{}_{}", name, i)), quick}};
  }
  quick.emplace_back(If{at_most(1, spoiled()), plain, {}});
  return quick;
}

}  // namespace

std::string launcher_name(size_t kernel) { return fmt::format("kernel_{}", kernel); }

void add_launcher(HostProgram& program, size_t index, const Kernel& kernel, const Implementation& implementation) {
  Block body;
  for (size_t i = implementation.variants.size(); i-- > 0;) {
    const auto& [up_to, variant] = implementation.variants[i];
    Block start = launch(program, kernel, variant, fmt::format("{}_task_{}", launcher_name(index), i));
    body = body.empty() ? start : Block{If{at_most(implementation.feature, up_to), start, body}};
  }
  program.functions.push_back({launcher_name(index), own_sizes(kernel), body});
}

}  // namespace gamut
