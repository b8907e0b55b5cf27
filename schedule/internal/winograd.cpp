#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

#include <cmath>

// Winograd's F(4x4, 3x3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". A patch of 6x6
// pixels gives 4x4 outputs from 36 products for each pair of channels, where the plain sum takes 144.
//
// The weights are transformed on the way into L1, a few channels at a time. Stored, they would be four times as much to
// read, which costs more on small images than this does on large ones.

namespace gamut {
namespace {

using Exprs = std::vector<Expr>;
constexpr int64_t taps = 3, outputs = 4, points = 6;
/// The points are 0, +-a, +-b and infinity. These lose less to rounding than 1 and 2.
constexpr double a = 0.625, b = 1.5, aa = a * a, bb = b * b;

Exprs transform_image(const Exprs& d) {
  Expr even_a = d[4] - d[2] * bb, odd_a = d[3] - d[1] * bb, even_b = d[4] - d[2] * aa, odd_b = d[3] - d[1] * aa;
  return {
      even_a - (d[2] - d[0] * bb) * aa, even_a + odd_a * a, even_a - odd_a * a, even_b + odd_b * b, even_b - odd_b * b,
      d[5] - d[3] * bb - odd_a * aa};
}

Exprs transform_weights(const Exprs& g) {
  Expr even_a = g[0] + g[2] * aa, even_b = g[0] + g[2] * bb;
  return {g[0], even_a + g[1] * a, even_a - g[1] * a, even_b + g[1] * b, even_b - g[1] * b, g[2]};
}

/// This one also has the divisors of Lagrange's polynomials, since it is applied least often.
Exprs transform_products(const Exprs& m) {
  constexpr double by_a = 1 / (2 * aa * (aa - bb)), by_b = 1 / (2 * bb * (bb - aa));
  auto power = [&](int n) {
    auto pair = [&](size_t first) { return n % 2 == 0 ? m[first] + m[first + 1] : m[first] - m[first + 1]; };
    return pair(1) * (by_a * std::pow(a, n)) + pair(3) * (by_b * std::pow(b, n));
  };
  return {power(0) + m[0] * (1 / (aa * bb)), power(1), power(2), power(3) + m[5]};
}

/// out(images..., y, x, column) = f(the sum of image(y + u, x + v, c) * weights(u, v, c, column)).
struct Winograd {
  Kernel kernel;
  int64_t lanes, registers;
  /// The factors, over `u`, `v` and `c`.
  Expr image, weights;
  Dim u, v, c;

  const Index& axes() const { return kernel.output().axes; }
  Index images() const { return {axes().begin(), axes().end() - 3}; }
  const Dim& y() const { return axes().end()[-3]; }
  const Dim& x() const { return axes().end()[-2]; }
  const Dim& column() const { return axes().back(); }
  /// How many patches there are along each axis but the last.
  Shape grid() const {
    Shape counts = map(images(), &Dim::extent);
    counts.append_range(std::array{ceil_div(y().extent(), outputs), ceil_div(x().extent(), outputs)});
    return counts;
  }

  int64_t tall_tile(const Knobs& knobs) const { return registers * 3 / 4 / knobs.at("vectors"); }

  Stages stages(int64_t chunk_size) const;
  Variant variant(const Knobs& knobs, int64_t height) const;
  Schedule schedule(const Variant& variant, int64_t height, int64_t width) const;
  Prefetch next_weights(const Variant& variant, int64_t width) const;
};

Stages Winograd::stages(int64_t chunk_size) const {
  auto point = [](const char* name) { return Dim::variable(name, points); };
  Dim patch = Dim::variable("patch", product(grid())), i = point("i"), j = point("j"), k = column();
  Dim chunk = Dim::variable("chunk", c.extent() / chunk_size), channel = Dim::variable("channel", chunk_size);
  Dim dy = Dim::variable("dy", outputs), dx = Dim::variable("dx", outputs);
  auto read = [](const char* stage, const Index& index) { return load(stage, f32, index); };

  // A patch that overhangs the image repeats its edge, which reaches only outputs that are not kept.
  auto pixel = [&](int64_t down) {
    Index place = unflatten(patch, grid());
    auto within = [&](const Dim& axis, const Dim& at) { return min(at, axis.extent() + taps - 2); };
    Substitution at{{y(), within(y(), place.end()[-2] * outputs + down)},
                    {x(), within(x(), place.back() * outputs + j)},
                    {u, 0},
                    {v, 0},
                    {c, chunk * chunk_size + channel}};
    for (size_t axis = 0; axis < images().size(); ++axis) at.emplace(axes()[axis], place[axis]);
    return substitute(image, at);
  };
  // `i` is not unrolled here, so the choices are made outside the loop. At infinity, only the last row counts.
  auto weights_down = [&](int64_t across) {
    auto tap = [&](const Dim& down) {
      return substitute(weights, {{u, down}, {v, across}, {c, chunk * chunk_size + channel}});
    };
    Expr at = choose(i, map(std::array{0.0, a, -a, b, -b, 0.0}, [](double value) { return literal(f32, value); }));
    return tap(i / (points - 1) * (taps - 1)) + (tap(1) + tap(2) * at) * at;
  };
  Stages all;
  auto add = [&](const char* name, const Index& over, const Expr& body) { all.push_back({name, {over, body}}); };
  add("image_down", {patch, chunk, i, j, channel}, choose(i, transform_image(first_few(points, pixel))));
  add("image", {chunk, i, j, patch, channel}, choose(j, transform_image(first_few(points, [&](int64_t at) {
                                                       return read("image_down", {patch, chunk, i, at, channel});
                                                     }))));
  add("weights", {chunk, i, channel, j, k}, choose(j, transform_weights(first_few(taps, weights_down))));
  add("partial", {chunk, i, j, patch, k},
      reduce_over(Prim::add, {channel},
                  read("image", {chunk, i, j, patch, channel}) * read("weights", {chunk, i, channel, j, k})));
  Expr partial = read("partial", {chunk, i, j, patch, k});
  add("products", {patch, i, j, k},
      chunk.extent() == 1 ? substitute(partial, {{chunk, 0}}) : reduce_over(Prim::add, {chunk}, partial));
  add("sums_across", {patch, i, dx, k},
      choose(dx,
             transform_products(first_few(points, [&](int64_t at) { return read("products", {patch, i, at, k}); }))));
  add("sums", {patch, dy, dx, k}, choose(dy, transform_products(first_few(points, [&](int64_t at) {
                                           return read("sums_across", {patch, at, dx, k});
                                         }))));
  Index place = images();
  place.append_range(std::array{y() / outputs, x() / outputs});
  all.push_back(output_from(kernel, read("sums", {flatten(place, grid()), y() % outputs, x() % outputs, k})));
  return all;
}

Variant Winograd::variant(const Knobs& knobs, int64_t height) const {
  Facts facts = facts_of(kernel);
  // A brief tile is for a few patches. They wait for the weights, which short chunks fetch more evenly.
  int64_t channels = knobs.at("channels") / (height == tall_tile(knobs) ? 1 : 4);
  Variant result{stages(lanes * largest_divisor(c.extent().offset() / lanes, std::max<int64_t>(channels / lanes, 1))),
                 std::vector<Cut>(axes().size()),
                 {}};
  // A block grows along an axis only once those after it are whole, so its patches are consecutive.
  Shape counts = grid();
  Dim wanted = knobs.at("patches"), within = 1, blocks = 1;
  for (size_t axis = counts.size(); axis-- > 0;) {
    Dim count = max(counts[axis], 1), parts = clamp(count * within / wanted, 1, count), size = ceil_div(count, parts);
    result.cuts[axis].block = facts.simplify(size * (axis < images().size() ? 1 : outputs));
    within = within * count;
    blocks = blocks * parts;
  }
  // Blocks of columns each transform the image again, so there are several only to keep the threads even.
  Cut& columns = result.cuts.back() = vector_cut(facts, column().extent(), knobs.at("vectors") * lanes, lanes);
  columns.block = ceil_div(column().extent(), min(ceil_div(4 * threads(), blocks), threads()));
  // Rounding leaves a block with under three times the patches that are wanted.
  result.scratch =
      scratch_for(result.stages, {{"patch", 3 * wanted + height}, {column().name(), columns.tiles.front()}});
  result.schedule = [self = *this, result, height](const auto& tiles) {
    return self.schedule(result, height, tiles.back());
  };
  return result;
}

Schedule Winograd::schedule(const Variant& variant, int64_t height, int64_t width) const {
  const std::string& k = column().name();
  Schedule result;
  // Gives the stage these loops, and then the vectors of its last axis.
  auto arrange = [&](const std::string& stage, std::vector<std::string> order, std::vector<Step> steps,
                     const std::string& unrolled) {
    const Dim& last = find_named(variant.stages, stage)->axes().back();
    if (last == column()) {
      order.append_range(vectorize(steps, k, width, lanes));
    } else {
      steps.append_range(
          std::to_array<Step>({Split{"channel", "vector", "lane", lanes, Tail::exact}, Vectorize{"lane"}}));
      order.append_range(std::array{"vector", "lane"});
    }
    order.insert(order.end() - 1, unrolled);
    steps.append_range(std::to_array<Step>({Unroll{unrolled}, Reorder{order}, Loosen{}}));
    result[stage] = steps;
  };
  arrange("image_down", {"j"}, {ComputeAt{"image", "chunk"}}, "i");
  arrange("image", {"patch", "chunk", "i"}, {}, "j");
  arrange("weights", {"channel"}, {ComputeAt{"products", "i"}}, "j");
  std::vector<std::string> products{"i", "j", "rows"};
  if (find_named(variant.stages, "products")->reduces()) products.insert(products.begin(), "chunk");
  arrange("products", products, {ComputeAt{"out", "column_tile"}, Split{"patch", "rows", "row", height, Tail::pad}},
          "row");
  arrange("sums_across", {"i"}, {ComputeAt{"sums", "patch"}}, "dx");
  arrange("sums", {"patch", "dx"}, {ComputeAt{"out", "column_tile"}, Watch{}}, "dy");
  std::vector<Step>& partial = result["partial"] =
      register_tile(*find_named(variant.stages, "partial"), ComputeAt{"products", "rows"}, "patch", k, width, lanes);
  partial.append_range(std::to_array<Step>({Loosen{}, next_weights(variant, width)}));

  std::vector<Step>& out = result["out"] = {Split{k, "column_tile", "column", width, Tail::exact}};
  std::vector<std::string> order{"column_tile"};
  order.append_range(map(std::span(axes()).first(axes().size() - 1), &Dim::name));
  order.append_range(vectorize(out, "column", width, lanes));
  out.emplace_back(Reorder{order});
  return result;
}

/// While a chunk is multiplied, the next one's weights are fetched, which lie together in each panel. There are four
/// points for each tap, one for each panel.
Prefetch Winograd::next_weights(const Variant& variant, int64_t width) const {
  Dim size = find_named(variant.stages, "partial")->body()->dims[0].extent();
  Dim point = Dim::symbol("i") * points + Dim::symbol("j"), step = point / 4 * size + Dim::symbol("channel");
  Dim next = (Dim::symbol("chunk") + 1) * size, wraps = next / c.extent();
  Dim at = column_tile_start(variant.cuts.back(), axes().size() - 1, width) + wraps * width +
           point % std::max<int64_t>(width / lanes, 1) * lanes;
  return {"channel", weights->name,
          substitute(weights->dims[0], {{u, 0}, {v, 0}, {c, next % c.extent()}, {column(), at}}) + step * lanes};
}

std::optional<Winograd> as_winograd(const Kernel& kernel, const Target& target) {
  std::optional<Factors> factors = factors_of(kernel);
  const Index& axes = kernel.output().axes;
  if (!factors || axes.size() < 3 || !axes.back().extent().is_constant()) return std::nullopt;
  const Expr& right = factors->right;
  if (!right.is(Expr::Kind::load) || right.dtype() != f32 ||
      !contains(kernel.learned, argument_position(right->name)) ||
      std::ranges::any_of(axes.begin(), axes.end() - 1, [&](const Dim& axis) { return depends_on(right, axis); })) {
    return std::nullopt;
  }
  // With few channels, the transforms would cost more than the products save.
  constexpr int64_t fewest_channels = 16;
  const Index& loops = kernel.stages.front().body()->dims;
  Shape extents = map(loops, &Dim::extent);
  int64_t lanes = lanes_for(kernel, target), depth = product(extents).constant().value_or(0);
  if (depth % (taps * taps * lanes) != 0 ||
      std::min(depth / (taps * taps), axes.back().extent().offset()) < fewest_channels) {
    return std::nullopt;
  }
  Dim u = Dim::variable("u", taps), v = Dim::variable("v", taps), c = Dim::variable("c", depth / (taps * taps));
  Facts facts = facts_of(kernel);
  // The sum goes through the window once for each block of channels.
  for (int64_t block = lanes; block <= c.extent().offset(); block += lanes) {
    if (c.extent() % block != 0) continue;
    Dim outer = Dim::variable("outer", c.extent() / block), inner = Dim::variable("inner", block);
    Index steps = facts.simplify(unflatten(((outer * taps + u) * taps + v) * block + inner, extents));
    Substitution by_tap;
    for (size_t i = 0; i < loops.size(); ++i) {
      by_tap.emplace(loops[i], substitute(steps[i], {{outer, c / block}, {inner, c % block}}));
    }
    Expr image = substitute(factors->left, by_tap);
    auto slides = [&](const Dim& axis, const Dim& tap) {
      return substitute(image, {{axis, axis + tap}, {tap, 0}}) == image;
    };
    if (slides(axes.end()[-3], u) && slides(axes.end()[-2], v)) {
      return Winograd{kernel, lanes, target.vector_registers, image, substitute(right, by_tap), u, v, c};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Space> match_winograd(const Kernel& kernel, const Target& target) {
  std::optional<Winograd> found = as_winograd(kernel, target);
  std::optional<Space> plain = found ? match_matmul(kernel, target) : std::nullopt;
  if (!found || !plain) return std::nullopt;
  auto make = [winograd = *found, plain = *plain](const Knobs& knobs) {
    Variant variant = plain.make(plain.initial());
    Dim patches = product(winograd.grid()),
        pixels = product(winograd.kernel.output().shape()) / winograd.column().extent();
    int64_t tall = winograd.tall_tile(knobs), brief = std::min<int64_t>(tall * 2 / 3, 4);
    // In patches, of which the weights' transform is worth about five. A brief tile does less in a step.
    auto cost = [&](int64_t height) { return (round_up(patches, height) + 5) * (height == tall ? 10 : 11); };
    Dim direct = pixels * 10 / 4 * knobs.at("fast");
    for (int64_t height : {brief, tall}) {
      Condition pays = at_most(cost(height) + 1, height == tall ? direct : min(direct, cost(tall)));
      variant.shortcuts.emplace_back(winograd.variant(knobs, height)).when = pays;
    }
    return variant;
  };
  return Space{{Knob{"fast", {0, 1}, 1}, knob_near("vectors", {2, 3, 4}, found->registers > 16 ? 4 : 2),
                knob_near("patches", {24, 48, 96, 192}, 96), knob_near("channels", {32, 64, 128}, 64)},
               plain->feature,
               make};
}

}  // namespace gamut
