#include <gamut/schedule/internal/templates.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <ranges>

namespace gamut {

Dim stride_along(const Dim& index, const Dim& variable) { return divide_terms(index, variable).quotient; }

std::vector<Expr> input_loads(const Expr& expr) {
  std::vector<Expr> loads = find_all(expr, Expr::Kind::load);
  std::erase_if(loads, [](const Expr& load) { return !argument_position(load->name); });
  return loads;
}

bool contiguous_along(const Expr& expr, const Dim& variable) {
  return std::ranges::any_of(input_loads(expr),
                             [&](const Expr& load) { return stride_along(load->dims[0], variable) == 1; });
}

int64_t lanes_for(const Kernel& kernel, const Target& target) {
  int64_t lanes = target.lanes(f32);
  for (const Stage& stage : kernel.stages) lanes = std::min(lanes, target.lanes(stage.formula.dtype()));
  return lanes;
}

Knob knob_near(std::string name, std::vector<int64_t> values, int64_t wanted) {
  int64_t initial = *std::prev(std::upper_bound(values.begin() + 1, values.end(), wanted));
  return {std::move(name), std::move(values), initial};
}

int64_t largest_divisor(int64_t number, int64_t limit) {
  while (number % limit != 0) --limit;
  return limit;
}

Knob grain_knob() {
  return knob_near("grain", {default_grain / 16, default_grain / 4, default_grain, default_grain * 4},
                   default_grain / 4);
}

Dim grain_for(const Kernel& kernel, const Knobs& knobs) {
  constexpr int64_t tasks_for_a_thread = 12;
  return max(knobs.at("grain"), kernel.work() / (threads() * tasks_for_a_thread));
}

Cut shifting_cut(const Facts& facts, const Dim& extent, std::vector<int64_t> tiles) {
  std::ranges::sort(tiles, std::greater());
  tiles.erase(std::ranges::unique(tiles).begin(), tiles.end());
  std::erase_if(tiles,
                [&, most = facts.bounds(extent).high](int64_t tile) { return tile > std::max<int64_t>(most, 1); });
  if (extent % tiles.front() == 0) return {.block = tiles.front(), .tiles = {tiles.front()}, .exact = true};
  return {.block = tiles.front(), .tiles = tiles};
}

Cut ladder_cut(const Facts& facts, const Dim& extent, int64_t height) {
  return shifting_cut(facts, extent,
                      {height, (3 * height + 2) / 4, (height + 1) / 2, std::max<int64_t>((height + 2) / 4, 1), 1});
}

Cut single_run_cut(const Facts& facts, const Dim& extent, int64_t height) {
  Cut cut = shifting_cut(facts, extent, std::views::iota(int64_t{1}, height + 1) | std::ranges::to<std::vector>());
  cut.one_run = true;
  return cut;
}

Cut vector_cut(const Facts& facts, const Dim& extent, int64_t width, int64_t lanes) {
  constexpr int64_t short_vector = 4;
  if (!extent.is_constant()) {
    return shifting_cut(facts, extent, {width, lanes, std::max<int64_t>(lanes / 2, 1), short_vector, 1});
  }
  int64_t size = extent.offset();
  std::vector<int64_t> tiles{size >= width ? width : 0, size % width / lanes * lanes, size % lanes};
  std::erase(tiles, 0);
  return {.block = tiles.front(), .tiles = tiles, .exact = true, .alignment = tiles.front() < lanes ? 1 : lanes};
}

void grow_blocks(std::vector<Cut>& cuts, const Kernel& kernel, const Dim& grain) {
  Facts facts = facts_of(kernel);
  Shape shape = kernel.output().shape();
  Division exact = divide_terms(kernel.work(), product(shape));
  Dim per_element = exact.quotient + exact.rest / product(shape);
  for (size_t axis = cuts.size(); axis-- > 0;) {
    std::optional<Dim>& block = cuts[axis].block;
    if (!block) continue;
    // An axis grows only once those after it are whole, so their extents can stand for their blocks.
    Dim work = per_element * *block * product(std::span(shape).subspan(axis + 1));
    for (size_t outer = 0; outer < axis; ++outer) {
      work = work * min(cuts[outer].block.value_or(shape[outer]), shape[outer]);
    }
    block = facts.simplify(*block * ceil_div(grain, max(work, 1)));
  }
}

std::vector<std::string> vectorize(std::vector<Step>& steps, const std::string& loop, int64_t width, int64_t lanes) {
  if (width <= lanes || width % lanes != 0) {
    steps.push_back(width == 1 ? Step(Unroll{loop}) : Vectorize{loop});
    return {loop};
  }
  std::string vector = loop + "_vector", lane = loop + "_lane";
  steps.append_range(
      std::to_array<Step>({Split{loop, vector, lane, lanes, Tail::exact}, Unroll{vector}, Vectorize{lane}}));
  return {vector, lane};
}

void vectorize_guarded(std::vector<Step>& steps, const std::string& loop, int64_t lanes) {
  steps.append_range(
      std::to_array<Step>({Split{loop, loop + "_vector", loop + "_lane", lanes}, Vectorize{loop + "_lane"}}));
}

std::vector<Step> register_tile(const Stage& stage, std::optional<ComputeAt> at, const std::string& down,
                                const std::string& across, int64_t width, int64_t lanes) {
  std::vector<std::string> order = map(stage.axes(), &Dim::name);
  std::erase_if(order, [&](const std::string& loop) { return loop == down || loop == across; });
  if (stage.reduces()) order.append_range(map(stage.body()->dims, &Dim::name));
  std::vector<Step> steps{StoreInnermost{across}};
  if (at) steps.emplace_back(*at);
  if (!down.empty()) {
    order.push_back(down);
    steps.emplace_back(Unroll{down});
  }
  order.append_range(vectorize(steps, across, width, lanes));
  steps.emplace_back(Reorder{order});
  return steps;
}

std::vector<Step> transposing_tile(const Stage& stage, const ComputeAt& at, const std::string& across, int64_t width,
                                   int64_t lanes) {
  auto reads_vectors = [&](const Dim& axis) {
    return axis.name() != across && axis.extent() % lanes == 0 && contiguous_along(stage.body(), axis);
  };
  auto along = std::ranges::find_if(stage.axes(), reads_vectors);
  if (along == stage.axes().end() || width == 1) return register_tile(stage, at, "", across, width, lanes);
  std::vector<std::string> order = map(stage.axes(), &Dim::name);
  std::erase_if(order, [&](const std::string& loop) { return loop == along->name() || loop == across; });
  order.append_range(std::to_array<std::string>({"square", across, "lane"}));
  // Halide turns the strided stores of all the unrolled rows into shuffles and dense stores.
  return {StoreInnermost{across},
          at,
          Split{along->name(), "square", "lane", lanes, Tail::exact},
          Vectorize{"lane"},
          Unroll{across},
          Reorder{order}};
}

Substitution loop_positions(const Index& axes) {
  Substitution positions;
  for (const auto& [place, axis] : std::views::enumerate(axes))
    positions[axis] = box_start(place) + Dim::symbol(axis.name());
  return positions;
}

Dim column_tile_start(const Cut& columns, size_t axis, int64_t width) {
  return box_start(axis) * columns.alignment + Dim::symbol("column_tile") * width;
}

std::vector<Step> epilogue_prefetches(const Kernel& kernel, const Variant& variant, size_t down,
                                      const std::vector<int64_t>& tiles, const std::string& loop) {
  const Index& axes = kernel.output().axes;
  Substitution corner = loop_positions(axes);
  corner[axes[down]] = box_start(down) * variant.cuts[down].alignment + Dim::symbol("row_tile") * tiles[down];
  corner[axes.back()] = column_tile_start(variant.cuts.back(), axes.size() - 1, tiles.back());
  std::vector<Step> steps;
  for (const Expr& read : input_loads(kernel.output().body)) {
    const Dim& index = read->dims[0];
    Dim stride = stride_along(index, axes[down]), first = substitute(index, corner);
    if (stride == 0 || stride_along(index, axes.back()) != 1 || has_variables(first) || has_variables(stride)) continue;
    for (int64_t row = 0; row < tiles[down]; ++row) {
      for (int64_t offset = 0; offset < tiles.back(); offset += line_bytes / byte_size(read.dtype())) {
        steps.emplace_back(Prefetch{loop, read->name, first + stride * row + offset});
      }
    }
  }
  return steps;
}

Stage output_from(const Kernel& kernel, const Expr& sum) {
  Stage out = kernel.stages.back();
  out.formula.body = transform(out.body(), [&](const Expr& node) { return is_stage_load(node) ? sum : node; });
  return out;
}

std::vector<Expr> first_few(int64_t count, const std::function<Expr(int64_t)>& element) {
  return map(std::views::iota(int64_t{0}, count), element);
}

Expr choose(const Dim& place, const std::vector<Expr>& choices) {
  Expr chosen = choices.back();
  for (int64_t i = std::ssize(choices) - 1; i-- > 0;) chosen = select(below(i, place), chosen, choices[i]);
  return chosen;
}

Dim scratch_for(const Stages& stages, const std::map<std::string, Dim>& held) {
  // Room for padding on each whole axis, and for the allocator's own lines.
  constexpr int64_t padding = 16, overhead = 256;
  Dim bytes;
  for (const Stage& stage : std::span(stages).first(stages.size() - 1)) {
    Shape extents = map(stage.axes(), [&](const Dim& axis) {
      return held.contains(axis.name()) ? held.at(axis.name()) : axis.extent() + padding;
    });
    bytes = bytes + product(extents) * byte_size(stage.formula.dtype()) + overhead;
  }
  return bytes;
}

void stage_out(Stages& stages, const std::string& user, const Expr& part, const Index& axes, const std::string& name) {
  auto position = std::ranges::find(stages, user, &Stage::name);
  position->formula.body = transform(
      position->body(), [&](const Expr& node) { return node == part ? load(name, part.dtype(), axes) : node; });
  stages.insert(position, {name, {axes, part}});
}

}  // namespace gamut
