#include <gamut/schedule/variant.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

void check_cut(const Cut& cut, const Dim& extent) {
  const std::vector<int64_t>& tiles = cut.tiles;
  if (tiles.empty() || tiles.back() < 1 || std::ranges::adjacent_find(tiles, std::less_equal()) != tiles.end()) {
    fail("the tiles [{}] must be positive and descending", join(tiles));
  }
  if (cut.whole_tiles) {
    if (tiles.size() > 1 || cut.alignment != 1) fail("a cut into whole tiles takes one size, unaligned");
    return;
  }
  if (!cut.exact && (tiles.back() != 1 || (cut.alignment != 1 && tiles.size() > 1))) {
    fail("the tiles [{}] must end in 1, and cannot be aligned if they shift", join(tiles));
  }
  if (!cut.exact && cut.one_run && std::ssize(tiles) != tiles.front()) {
    fail("a cut into single runs needs every tile up to {}", tiles.front());
  }
  if (!cut.exact) return;
  Dim rest = extent % tiles.front();
  for (int64_t tile : std::span(tiles).subspan(1)) rest = rest - tile;
  if (rest != 0) fail("the tiles [{}] do not cover {} exactly", join(tiles), extent);
}

}  // namespace

Dim threads() { return Dim::symbol("threads"); }
Dim box_start(size_t axis) { return Dim::symbol(fmt::format("start{}", axis)); }
Dim box_length(size_t axis) { return Dim::symbol(fmt::format("length{}", axis)); }

Facts facts_of(const Kernel& kernel) {
  Facts facts;
  for (const Symbol& size : kernel.sizes) facts.declare(size);
  facts.declare({.name = threads().name(), .bounds = {.low = 1}});
  return facts;
}

std::string Nest::description() const {
  std::string spans =
      join(box, ", ", [](const Span& span) { return fmt::format("{} + [0, {})", span.origin, span.extent); });
  return fmt::format("inputs [{}]\nparameters {}\n{}strides {}\nbox {}\n{}", join(inputs), join(parameters), stages,
                     strides, spans, schedule);
}

Nest make_nest(const Kernel& kernel, const Variant& variant, const std::vector<size_t>& levels) {
  Nest nest{variant.stages, variant.strides_in(kernel), kernel.inputs, map(kernel.sizes, &Symbol::name)};
  std::vector<int64_t> tiles;
  for (size_t axis = 0; axis < levels.size(); ++axis) {
    const Cut& cut = variant.cuts[axis];
    const Dim& extent = variant.stages.back().axes().at(axis).extent();
    check_cut(cut, extent);
    tiles.push_back(cut.tiles[levels[axis]]);
    nest.parameters.append_range(std::array{box_start(axis).name(), box_length(axis).name()});
    if (!cut.block && cut.tiles.size() == 1) {
      nest.box.push_back({0, extent});
    } else {
      nest.box.push_back(
          {box_start(axis) * cut.alignment, cut.exact && levels[axis] > 0 ? tiles.back() : box_length(axis)});
    }
  }
  nest.schedule = variant.schedule(tiles);
  validate(nest.stages, nest.schedule);
  nest.stages = clamp_padded_axes(nest.stages, nest.schedule);
  return nest;
}

}  // namespace gamut
