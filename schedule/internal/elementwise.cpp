#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

/// An axis before `across` along which an input is contiguous, if vectors across would read it with a stride.
std::optional<size_t> transposed_axis(const Stage& stage, size_t across) {
  for (const Expr& load : input_loads(stage.body())) {
    Dim stride = stride_along(load->dims[0], stage.axes()[across]);
    for (size_t axis = 0; axis < across && stride != 0 && stride != 1; ++axis) {
      if (stride_along(load->dims[0], stage.axes()[axis]) == 1) return axis;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Space> match_elementwise(const Kernel& kernel, const Target& target) {
  if (kernel.stages.size() != 1) return std::nullopt;
  int64_t lanes = lanes_for(kernel, target);
  auto make = [=](const Knobs& knobs) {
    const Index& axes = kernel.output().axes;
    std::vector<Step> steps;
    std::vector<Cut> cuts(axes.size(), {.block = 1});
    // A last axis as short as a pixel's colours would leave vectors mostly empty.
    size_t across = axes.size() - 1;
    if (across > 0 && axes.back().extent().is_constant() && axes.back().extent() != 0 &&
        axes.back().extent().offset() <= lanes / 2) {
      const Dim& last = axes[across--];
      int64_t size = last.extent().offset();
      steps = {Split{last.name(), "whole", "part", size, Tail::exact}, Unroll{"part"}};
      cuts.back() = {.block = size, .tiles = {size}, .exact = true};
    }
    vectorize_guarded(steps, axes[across].name(), lanes);
    cuts[across].block = lanes;
    if (std::optional<size_t> down = transposed_axis(kernel.stages.front(), across)) {
      // In square tiles, each cache line is used up before it is evicted.
      constexpr int64_t line = 16;
      std::vector<std::string> order = map(std::span(axes).first(across), &Dim::name);
      order[*down] = "lines";
      order.append_range(std::to_array<std::string>({axes[across].name() + "_vector", "line"}));
      steps.append_range(std::to_array<Step>({Split{axes[*down].name(), "lines", "line", line}, Reorder{order}}));
      cuts[*down].block = line;
    }
    Variant variant{kernel.stages, cuts, [=](const auto&) { return Schedule{{"out", steps}}; }};
    grow_blocks(variant.cuts, kernel, grain_for(kernel, knobs));
    return variant;
  };
  return Space{{grain_knob()}, product(kernel.output().shape()), make};
}

std::optional<Space> match_columns(const Kernel& kernel, const Target& target) {
  const Index& axes = kernel.output().axes;
  const Dim& last = axes.back();
  int64_t lanes = lanes_for(kernel, target);
  std::span<const Stage> inner = std::span(kernel.stages).first(kernel.stages.size() - 1);
  auto suits = [&](const Stage& stage) {
    if (!contains(stage.axes(), last)) return false;
    if (!stage.reduces() || contiguous_along(stage.body(), last)) return true;
    const Dim& along = stage.body()->dims.back();
    return !contiguous_along(stage.body(), along) || facts_of(kernel).bounds(along.extent()).high < lanes;
  };
  if (!std::ranges::all_of(inner, suits)) return std::nullopt;

  // Axes that some stage is shared along stay whole, inside the tile.
  std::vector<std::string> outside, inside;
  for (const Dim& axis : std::span(axes).first(axes.size() - 1)) {
    bool everywhere = std::ranges::all_of(inner, [&](const Stage& stage) { return contains(stage.axes(), axis); });
    (everywhere ? outside : inside).push_back(axis.name());
  }
  auto make = [=](const Knobs& knobs) {
    const Dim& column = kernel.output().axes.back();
    Variant variant{kernel.stages, {}, {}};
    std::map<std::string, Dim> held;
    for (const Dim& axis : kernel.output().axes) {
      variant.cuts.push_back(contains(outside, axis.name()) ? Cut{.block = 1} : Cut{});
    }
    for (const std::string& name : outside) held[name] = 1;
    Cut columns = variant.cuts.back() =
        vector_cut(facts_of(kernel), column.extent(), knobs.at("vectors") * lanes, lanes);
    held[column.name()] = columns.tiles.front();
    grow_blocks(variant.cuts, kernel, grain_for(kernel, knobs));
    variant.scratch = scratch_for(variant.stages, held);
    variant.schedule = [=](const std::vector<int64_t>& tiles) {
      Schedule schedule;
      for (const Stage& stage : kernel.stages) {
        schedule[stage.name] =
            register_tile(stage, ComputeAt{"out", "column_tile"}, "", column.name(), tiles.back(), lanes);
      }
      std::vector<Step>& out =
          schedule["out"] = {Split{column.name(), "column_tile", "column", tiles.back(), columns.tail()}};
      std::vector<std::string> order = outside;
      order.emplace_back("column_tile");
      order.append_range(inside);
      order.append_range(vectorize(out, "column", tiles.back(), lanes));
      out.emplace_back(Reorder{order});
      return schedule;
    };
    return variant;
  };
  return Space{{knob_near("vectors", {1, 2, 4, 8}, 4), grain_knob()}, product(kernel.output().shape()), make};
}

}  // namespace gamut
