#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

#include <ranges>

namespace gamut {
namespace {

/// out(..., pixel, channel) = f(a reduction over a few taps), where every channel is on its own. A tile is some
/// neighbouring pixels, which share their loads, and a vector of channels.
Variant make_window(const Kernel& kernel, int64_t lanes, const Knobs& knobs) {
  Facts facts = facts_of(kernel);
  const Index& axes = kernel.output().axes;
  size_t pixel_axis = axes.size() - 2;
  Variant variant{kernel.stages, std::vector<Cut>(axes.size(), {.block = 1}), {}};
  Cut pixels = variant.cuts[pixel_axis] = shifting_cut(facts, axes[pixel_axis].extent(), {knobs.at("pixels"), 1});
  Cut channels = variant.cuts.back() = vector_cut(facts, axes.back().extent(), lanes, lanes);
  grow_blocks(variant.cuts, kernel, knobs.at("grain"));
  variant.schedule = [=](const std::vector<int64_t>& tiles) {
    const Stage& taps = kernel.stages.front();
    std::vector<std::string> order = map(taps.axes(), &Dim::name);
    std::string pixel = order[pixel_axis], channel = order.back();
    std::vector<Step> out{Split{pixel, "pixel_tile", "pixel", tiles[pixel_axis], pixels.tail()},
                          Split{channel, "channel_tile", "channel", tiles.back(), channels.tail()}, Unroll{"pixel"}};
    order.resize(pixel_axis);
    // With the channels inside, the work of finding each tap is shared among them.
    order.append_range(std::array{"pixel_tile", "channel_tile", "pixel"});
    order.append_range(vectorize(out, "channel", tiles.back(), lanes));
    out.emplace_back(Reorder{order});
    std::vector<Step> inner =
        register_tile(taps, ComputeAt{"out", "channel_tile"}, pixel, channel, tiles.back(), lanes);
    constexpr int64_t most_unrolled = 16;
    int64_t unrolled = 1;
    for (const Dim& tap : std::views::reverse(taps.body()->dims)) {
      unrolled *= tap.extent().offset();
      if (unrolled <= most_unrolled) inner.emplace_back(Unroll{tap.name()});
    }
    return Schedule{{"out", out}, {taps.name, inner}};
  };
  return variant;
}

}  // namespace

std::optional<Space> match_window(const Kernel& kernel, const Target& target) {
  const Stage& taps = kernel.stages.front();
  const Index& axes = kernel.output().axes;
  if (kernel.stages.size() != 2 || axes.size() < 2 || !taps.reduces() || taps.axes() != axes ||
      !axes.back().extent().is_constant() || !product(map(taps.body()->dims, &Dim::extent)).is_constant()) {
    return std::nullopt;
  }
  auto by_channel = [&](const Expr& load) { return stride_along(load->dims[0], axes.back()) == 1; };
  if (!std::ranges::all_of(input_loads(taps.body()), by_channel)) return std::nullopt;
  return Space{
      {knob_near("pixels", {1, 2, 3, 4, 6, 8}, 4), grain_knob()},
      product(kernel.output().shape()),
      [=, lanes = lanes_for(kernel, target)](const Knobs& knobs) { return make_window(kernel, lanes, knobs); }};
}

}  // namespace gamut
