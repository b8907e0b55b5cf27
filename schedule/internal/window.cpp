#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

#include <ranges>

namespace gamut {
namespace {

constexpr int64_t most_unrolled = 16;

/// The dims that `dim` is the least of.
Shape least_of(const Dim& dim) {
  for (const Term& term : dim.terms()) {
    const Atom& atom = *term.factors.front();
    if (term.coefficient != 1 || term.factors.size() != 1 || atom.kind != Atom::Kind::min) continue;
    Dim rest = dim - Dim(term.factors.front());
    Shape all = least_of(atom.a + rest);
    all.append_range(least_of(atom.b + rest));
    return all;
  }
  return {dim};
}

/// If `node` tests for padding, the distances to the edges, of which one is negative there.
Shape margins_of(const Expr& node) { return tested_for_sign(node).transform(least_of).value_or(Shape()); }

/// `expr` without the clamps and the tests for padding that cannot matter if `assumed` is not negative.
Expr without_idle_tests(const Expr& expr, const Facts& facts, const Dim& assumed) {
  auto is_safe = [&](const Dim& margin) {
    return facts.proves(at_most(0, margin)) || facts.proves(at_most(assumed, margin));
  };
  Expr tested = transform(expr, [&](const Expr& node) {
    Shape margins = margins_of(node);
    if (std::erase_if(margins, is_safe) == 0) return node;
    auto lesser = [](const Dim& a, const Dim& b) { return min(a, b); };
    return below(std::ranges::fold_left_first(margins, lesser).value_or(0), 0);
  });
  auto unclamped = [&](const Dim& dim) {
    const Atom& atom = *dim.atom();
    if (atom.kind != Atom::Kind::min && atom.kind != Atom::Kind::max) return dim;
    if (is_safe(atom.b - atom.a)) return atom.kind == Atom::Kind::min ? atom.a : atom.b;
    if (is_safe(atom.a - atom.b)) return atom.kind == Atom::Kind::min ? atom.b : atom.a;
    return dim;
  };
  return transform_dims(tested, [&](const Dim& dim) { return transform(dim, unclamped); });
}

/// out(..., pixel, channel) = f(a reduction over a few taps), where every channel is on its own. A tile is some
/// neighbouring pixels, which share their loads, and a vector of channels.
struct Window {
  Kernel kernel;
  int64_t lanes;

  const Stage& taps() const { return kernel.stages.front(); }
  const Index& axes() const { return kernel.output().axes; }
  size_t pixel_axis() const { return axes().size() - 2; }
  const Dim& pixel() const { return axes()[pixel_axis()]; }

  Dim last_margin() const;
  Stages stages(int64_t width) const;
  Variant variant(int64_t width, const Knobs& knobs) const;
  Variant with_shortcuts(const Knobs& knobs) const;
  Schedule schedule(const Stages& stages, int64_t width, int64_t channels, Tail tail) const;
  std::vector<Step> prefetches(int64_t width, int64_t channels) const;
};

/// How far the last window of a row starts from the end of the input. With a stride, the kernel's sizes do not tell
/// that it starts within it.
Dim Window::last_margin() const {
  Dim found = 0;
  for_each_node(taps().body(), [&](const Expr& node) {
    for (const Dim& margin : margins_of(node)) {
      Dim last = substitute(margin, {{pixel(), pixel().extent() - 1}, {taps().body()->dims.back(), 0}});
      if (stride_along(margin, pixel()).offset() < 0 && !has_variables(last)) found = last;
    }
  });
  return found;
}

/// Since a tile lies within its row, only its ends can reach into the padding.
Stages Window::stages(int64_t width) const {
  const Expr& reduction = taps().body();
  Dim tile = Dim::variable("tile", ceil_div(pixel().extent(), width)), member = Dim::variable("member", width);
  Dim first = box_start(pixel_axis());
  Dim start = Dim::variable("start", pixel().extent() - width + 1);
  Facts facts = facts_of(kernel);
  Dim assumed = width > 1 ? last_margin() : 0;
  const Dim& tap = reduction->dims.back();
  auto for_each_tap = [&](const Expr& part) {
    auto for_member = [&](int64_t place) {
      auto at_tap = [&](const Dim& across) {
        Expr known = without_idle_tests(substitute(part, {{pixel(), start + place}, {tap, across}}), facts, assumed);
        return substitute(known, {{start, first + tile * width}});
      };
      int64_t count = tap.extent().offset();
      return count < 1 || count > most_unrolled ? at_tap(tap) : choose(tap, first_few(count, at_tap));
    };
    return choose(member, first_few(width, for_member));
  };
  const Expr& term = reduction->args[0];
  Index over = axes(), at = axes();
  over[pixel_axis()] = member;
  over.insert(over.end() - 2, tile);
  at[pixel_axis()] = (pixel() - first) % width;
  at.insert(at.end() - 2, (pixel() - first) / width);
  // A product stays one, so that it is fused with the sum.
  Expr chosen = term.is(Prim::mul) ? for_each_tap(term->args[0]) * for_each_tap(term->args[1]) : for_each_tap(term);
  return {{taps().name, {over, reduce_over(reduction->prim, reduction->dims, chosen)}},
          output_from(kernel, load(taps().name, reduction.dtype(), at))};
}

Variant Window::variant(int64_t width, const Knobs& knobs) const {
  Variant result{stages(width), std::vector<Cut>(axes().size(), {.block = 1}), {}};
  result.cuts[pixel_axis()] = {.block = width, .tiles = {width}, .whole_tiles = true};
  Tail tail = (result.cuts.back() = vector_cut(facts_of(kernel), axes().back().extent(), lanes, lanes)).tail();
  grow_blocks(result.cuts, kernel, grain_for(kernel, knobs));
  result.schedule = [=, self = *this, stages = result.stages](const std::vector<int64_t>& tiles) {
    return self.schedule(stages, width, tiles.back(), tail);
  };
  return result;
}

/// Single pixels suit any row. A longer one takes tiles of `pixels`, or a little more, whichever cover it soonest.
Variant Window::with_shortcuts(const Knobs& knobs) const {
  Variant result = variant(1, knobs);
  const Dim& length = pixel().extent();
  // A tile's edges cost about as much as another pixel, and so does starting a shifted one.
  auto cost = [&](int64_t width) { return ceil_div(length, width) * (width + 1) + positive(length % width); };
  int64_t longest = facts_of(kernel).bounds(length).high, narrowest = std::min(knobs.at("pixels"), longest);
  for (int64_t width = std::min(narrowest + 2, longest); width >= std::max<int64_t>(narrowest, 2); --width) {
    Dim slack = min(length - width, last_margin());
    for (int64_t other = narrowest; other < width; ++other) slack = min(slack, cost(other) - cost(width));
    result.shortcuts.emplace_back(variant(width, knobs)).when = at_most(0, slack);
  }
  return result;
}

Schedule Window::schedule(const Stages& stages, int64_t width, int64_t channels, Tail tail) const {
  const std::string& channel = axes().back().name();
  std::vector<Step> out{Split{pixel().name(), "pixel_tile", "pixel", width, Tail::exact},
                        Split{channel, "channel_tile", "channel", channels, tail}, Unroll{"pixel"}};
  std::vector<std::string> order = map(std::span(axes()).first(pixel_axis()), &Dim::name);
  // With the channels inside, the work of finding each tap is shared among them.
  order.append_range(std::array{"pixel_tile", "channel_tile", "pixel"});
  order.append_range(vectorize(out, "channel", channels, lanes));
  out.emplace_back(Reorder{order});
  std::vector<Step> inner =
      register_tile(stages.front(), ComputeAt{"out", "channel_tile"}, "member", channel, channels, lanes);
  int64_t unrolled = 1;
  for (const Dim& tap : std::views::reverse(taps().body()->dims)) {
    unrolled *= tap.extent().offset();
    if (unrolled <= most_unrolled) inner.emplace_back(Unroll{tap.name()});
  }
  out.append_range(prefetches(width, channels));
  return {{"out", out}, {taps().name, inner}};
}

/// A tile reads its pixels a vector of channels at a time, in which the processor sees no stream. So the pixels that a
/// later tile is the first to need are fetched in order.
std::vector<Step> Window::prefetches(int64_t width, int64_t channels) const {
  const Index& window = taps().body()->dims;
  std::vector<Expr> loads = input_loads(taps().body());
  if (loads.empty() || !find_all(taps().body(), Expr::Kind::pick).empty()) return {};
  const Expr& image = loads.front();
  // Far from the edges, no clamp has any effect.
  Dim index = transform(image->dims[0], [&](const Dim& dim) {
    const Atom& atom = *dim.atom();
    bool clamps = (atom.kind == Atom::Kind::min || atom.kind == Atom::Kind::max) && has_variables(dim);
    return clamps ? (has_variables(atom.a) ? atom.a : atom.b) : dim;
  });
  int64_t stride = stride_along(index, pixel()).constant().value_or(0) / axes().back().extent().offset();
  constexpr int64_t tiles_ahead = 3, most_lines = 16;
  int64_t rows = window.size() > 1 ? std::min(stride, window.front().extent().offset()) : 1,
          in_a_row = width * stride * channels, line = line_bytes / byte_size(image.dtype());
  if (channels != lanes || rows * in_a_row > most_lines * line) return {};
  Substitution at{{pixel(), box_start(pixel_axis()) + (Dim::symbol("pixel_tile") + tiles_ahead) * width},
                  {axes().back(), 0}};
  at.merge(loop_positions(axes()));
  for (const Dim& tap : window) at.emplace(tap, 0);
  std::vector<Step> steps;
  for (int64_t row = 1; row <= rows; ++row) {
    at[window.front()] = window.front().extent() - row;
    for (int64_t offset = 0; offset < in_a_row; offset += line) {
      steps.emplace_back(Prefetch{"channel_tile", image->name,
                                  substitute(index, at) + Dim::symbol("channel_tile") * in_a_row + offset});
    }
  }
  return steps;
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
  return Space{{knob_near("pixels", {2, 3, 4, 5, 6}, 5), grain_knob()},
               product(kernel.output().shape()),
               std::bind_front(&Window::with_shortcuts, Window{kernel, lanes_for(kernel, target)})};
}

}  // namespace gamut
