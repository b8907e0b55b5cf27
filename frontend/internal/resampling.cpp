#include <gamut/frontend/internal/translations.h>

namespace gamut::onnx {
namespace {

/// The elements that each result is mixed from, along a last axis: their positions, or -1 for none, and their weights.
struct Taps {
  Tensor positions, weights;
};

/// Combines the weighted elements along `axis` of `x`, whose place the leading axes of the taps take.
Tensor blend(Tensor x, int64_t axis, const Taps& taps, Prim how = Prim::add) {
  Tensor positions = expand(taps.positions, taps.weights.shape()), weights = expand(taps.weights, positions.shape());
  x.builder().require(at_most(1, x.dim(axis)));
  return x.builder().custom({x, positions, cast(x.dtype(), weights)}, [&](Sizes&, std::span<const Formula> args) {
    Shape shape = concatenated({sizes_of(x, 0, axis), sizes_of(weights, 0, -1), sizes_of(x, axis + 1)});
    return compute(shape, [&](const Index& index) {
      auto first = index.begin() + axis, last = first + weights.rank() - 1;
      return gamut::reduce(how, {weights.dim(-1)}, [&](const Index& tap) {
        Index own = concatenated({{first, last}, tap});
        Expr value = pick(args[1](own), x.dim(axis), [&](const Dim& position) {
          return args[0](concatenated({{index.begin(), first}, {position}, {last, index.end()}}));
        });
        Expr absent = literal(x.dtype(), identity_of(how, x.dtype()));
        return select(args[1](own) < 0, absent, args[2](own) * value);
      });
    });
  });
}

/// The taps on a grid, given those on its rows, and those on a row of `length`.
Taps crossed(const Taps& outer, const Taps& inner, const Dim& length) {
  auto merged = [](Tensor x) { return reshape(x, concatenated({sizes_of(x, 0, -2), {x.dim(-2) * x.dim(-1)}})); };
  Tensor row = unsqueeze(outer.positions, {-1}), column = unsqueeze(inner.positions, {-2});
  Tensor weights = unsqueeze(outer.weights, {-1}) * unsqueeze(inner.weights, {-2});
  Tensor positions = where((row >= 0) & (column >= 0), row * size_like(row, length) + column, -1);
  return {merged(expand(positions, weights.shape())), merged(expand(weights, positions.shape()))};
}

/// One tap of weight 1.
Taps only(Tensor positions, DType dtype) {
  return {unsqueeze(cast(i64, positions), {-1}), expand(positions.builder().scalar(dtype, 1), {1})};
}

/// `count` taps around each coordinate, for linear weights, or with `a` for cubic ones. Positions may be out of range.
Taps around(Tensor coordinates, const Dim& count, std::optional<double> a = {}, const Term& narrowing = 1) {
  constexpr double far = 1e9;
  Tensor at = unsqueeze(clip(coordinates, -far, far), {-1}), steps = iota(at.builder(), count, 0, at.dtype());
  Tensor whole = call("floor", {at}), offsets = steps - size_like(at, count / 2 - 1);
  Tensor d = call("abs", {offsets - (at - whole)}) * narrowing.like(at), weights = larger(1 - d, 0);
  if (a) {
    weights =
        select(d <= 1, (d * (*a + 2) - (*a + 3)) * d * d + 1, where(!(d >= 2), (((d - 5) * d + 8) * d - 4) * *a, 0));
  }
  return {cast(i64, whole) + cast(i64, offsets), weights};
}

Tensor inside(Tensor positions, const Dim& length) { return (positions >= 0) & (positions < length); }

Taps zero_outside(const Taps& taps, const Dim& length) {
  return {where(inside(taps.positions, length), taps.positions, -1), taps.weights};
}

/// [batch * pixels, channels]
Tensor pixels_of(Tensor images) { return squeeze(around_axis(move_axis(images, 1, -1), -1), {2}); }

// Resize

/// One axis of a Resize.
struct Stretch {
  int64_t axis;
  Dim from, to;
  Tensor scale;
};

std::string mapping_of(const Call& node) {
  if (node.opset() < 11) return "asymmetric";
  return node.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                      "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

std::vector<Stretch> stretches_of(const Call& node) {
  Tensor x = node.input(), one = node.builder().scalar(f32, 1);
  Axes axes = node.integers("axes", axes_from(0, x.rank()));
  Shape from = map(axes, [&](int64_t axis) { return x.dim(axis); }), to;
  Tensor lengths = cast(f32, vector_of(node.builder(), from)), scales = one;
  int position = node.opset() < 11 ? 1 : 2;
  if (node.has_input(3) && node.input(3).type().size() != 0) {
    to = node.dims(3);
    scales = cast(f32, node.input(3)) / lengths;
    std::string policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy != "stretch") {
      scales = expand(reduce_all(policy == "not_larger" ? "min" : "max", scales), lengths.shape());
      to = node.dims(lengths * scales + 0.5);
    }
  } else {
    const AttributeProto* listed = node.attribute("scales");
    scales = listed
                 ? node.builder().constant(Array::of(
                       {listed->floats_size()}, std::vector<float>(listed->floats().begin(), listed->floats().end())))
                 : node.input(position);
    to = node.dims(lengths * scales);
  }
  if (to.size() != axes.size() || scales.shape() != lengths.shape()) {
    fail("it needs one scale or size for each of {} axes", axes.size());
  }
  return map(axes_from(0, std::ssize(axes)), [&](int64_t i) {
    return Stretch{normalize_axis(axes[i], x.rank()), from[i], to[i], element(scales, 0, i)};
  });
}

/// Where each position of the result lies in the input. `roi` is the part to keep, as its start and end.
Tensor source_coordinates(const Call& node, const Stretch& stretch, const Tensors& roi) {
  Tensor x = iota(node.builder(), stretch.to, 0, f32), from = size_like(x, stretch.from), to = size_like(x, stretch.to);
  Tensor centered = (x + 0.5) / stretch.scale - 0.5;
  std::string mapping = mapping_of(node);
  if (mapping == "asymmetric") return x / stretch.scale;
  if (mapping == "tf_half_pixel_for_nn") return (x + 0.5) / stretch.scale;
  if (mapping == "half_pixel_symmetric") return from / 2 * (1 - to / (from * stretch.scale)) + centered;
  if (mapping == "pytorch_half_pixel") return where(to > 1, centered, 0);
  if (mapping == "align_corners") return where(to > 1, x * (from - 1) / (to - 1), 0);
  if (roi.empty()) return centered;
  return where(to > 1, roi[0] * (from - 1) + x * (roi[1] - roi[0]) * (from - 1) / (to - 1),
               (roi[0] + roi[1]) * 0.5 * (from - 1));
}

Tensor resize_nearest(const Call& node, Tensor x, const Stretch& stretch, Tensor coordinates) {
  std::string rounding = node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  Tensor down = call("floor", {coordinates}), up = call("ceil", {coordinates}),
         nearest = rounding == "floor" ? down : up;
  if (rounding == "round_prefer_floor") nearest = select(coordinates - down <= 0.5, down, up);
  if (rounding == "round_prefer_ceil") nearest = select(coordinates - down < 0.5, down, up);
  if (node.opset() < 11) nearest = select(stretch.scale < 1, up, down);
  return gather(x, clip(cast(i64, nearest), 0, stretch.from - 1), stretch.axis);
}

Tensor interpolate(const Call& node, Tensor x, const Stretch& stretch, Tensor coordinates, bool cubic) {
  Tensor narrowing = node.flag("antialias") ? smaller(stretch.scale, 1) : scalar_like(coordinates, 1);
  Dim count = 2 * node.dim(call("ceil", {(cubic ? 2 : 1) / narrowing}), {.low = 1});
  Taps taps =
      around(coordinates, count, cubic ? std::optional(node.real("cubic_coeff_a", -0.75)) : std::nullopt, narrowing);
  if (node.flag("exclude_outside")) taps.weights = where(inside(taps.positions, stretch.from), taps.weights, 0);
  if (node.flag("exclude_outside") || node.flag("antialias")) {
    taps.weights = taps.weights / reduce("sum", taps.weights, {1});
  }
  return blend(x, stretch.axis, {clip(taps.positions, 0, stretch.from - 1), taps.weights});
}

Tensor translate_resize(const Call& node) {
  std::string mode = node.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  Tensor x = node.input();
  DType dtype = x.dtype();
  bool rounds = mode != "nearest" && !is_float(dtype), crops = mapping_of(node) == "tf_crop_and_resize";
  if (rounds) x = cast(f32, x);
  std::vector<Stretch> stretches = stretches_of(node);
  std::optional<Tensor> within;
  // The last axis goes first, while the tensor is small, since it is read element by element.
  for (int64_t count = std::ssize(stretches), i = count; i-- > 0;) {
    const Stretch& stretch = stretches[i];
    std::optional<Array> scale = node.scope().constant(stretch.scale);
    if (stretch.from == stretch.to && !crops && (!scale || scale->real_at(0) == 1)) continue;
    auto roi = [&](int64_t at) { return cast(f32, element(node.input(1), 0, at)); };
    Tensor coordinates = source_coordinates(node, stretch, crops ? Tensors{roi(i), roi(count + i)} : Tensors{});
    x = mode == "nearest" ? resize_nearest(node, x, stretch, coordinates)
                          : interpolate(node, x, stretch, coordinates, mode == "cubic");
    Tensor valid = along_axis((coordinates >= 0) & (coordinates <= stretch.from - 1), x, stretch.axis);
    if (crops) within = within ? *within & valid : valid;
  }
  if (within) x = where(*within, x, node.real("extrapolation_value", 0));
  return rounds ? cast(dtype, call("round", {x})) : x;
}

// Sampling at coordinates that are data

Tensor translate_grid_sample(const Call& node) {
  Tensor x = node.input(0), grid = node.input(1);
  std::string mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  std::string padding = node.choice("padding_mode", {"zeros", "border", "reflection"});
  bool corners = node.flag("align_corners");
  node.require(equal(grid.dim(0), x.dim(0)));
  node.require(equal(grid.dim(-1), x.rank() - 2));
  Taps all = only(iota(node.builder(), x.dim(0), grid.rank() - 2), grid.dtype());
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const Dim& length = x.dim(axis);
    Tensor unit = element(grid, -1, x.rank() - 1 - axis) + 1, size = size_like(unit, length);
    Tensor at = corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2;
    Taps taps = mode.ends_with("cubic") ? around(at, 4, -0.75) : around(at, 2);
    if (mode == "nearest") taps = only(call("round", {at}), grid.dtype());
    if (padding == "reflection") {
      Tensor turned = modulo(taps.positions, corners ? 2 * length - 2 : 2 * length);
      taps.positions = smaller(turned, size_like(turned, 2 * length - (corners ? 2 : 1)) - turned);
    }
    if (padding == "border") taps.positions = clip(taps.positions, 0, length - 1);
    all = crossed(all, zero_outside(taps, length), length);
  }
  return cast(x.dtype(), move_axis(blend(pixels_of(is_float(x.dtype()) ? x : cast(f64, x)), 0, all), -1, 1));
}

/// The tap that picks each region's image, [regions, 1, 1, 1].
Taps image_of_region(Tensor x, Tensor indices) {
  return only(unsqueeze(gather(iota(x.builder(), x.dim(0)), cast(i64, indices)), {1, 2}), x.dtype());
}

/// The most taps that any region has.
Dim most_of(const Call& node, Tensor counts) { return node.dim(larger(reduce_all("max", counts), 1), {.low = 1}); }

Tensor translate_roi_align(const Call& node) {
  Tensor x = node.input(0), boxes = node.input(1) * node.real("spatial_scale", 1);
  bool centered = node.opset() >= 16 &&
                  node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == "half_pixel";
  bool averages = node.choice("mode", {"avg", "max"}) == "avg";
  int64_t ratio = node.integer("sampling_ratio", 0);
  Taps all = image_of_region(x, node.input(2));
  for (int64_t axis = 2; axis < 4; ++axis) {
    int64_t bins = node.integer(axis == 2 ? "output_height" : "output_width", 1);
    auto edge = [&](int64_t column) { return unsqueeze(element(boxes, 1, column), {1, 2, 3}) - (centered ? 0.5 : 0); };
    Tensor start = edge(3 - axis), extent = edge(5 - axis) - start;
    Tensor bin = (centered ? extent : larger(extent, 1)) / static_cast<double>(bins);
    Tensor samples = ratio > 0 ? size_like(bin, ratio) : call("ceil", {bin});
    Tensor sample = iota(node.builder(), most_of(node, samples), 0, x.dtype());
    Tensor at = start + iota(node.builder(), bins, 4 - axis, x.dtype()) * bin + (sample + 0.5) * bin / samples;
    Taps taps = around(clip(at, 0, x.dim(axis) - 1), 2);
    Tensor on_image = unsqueeze((at >= -1) & (at <= x.dim(axis)), {-1});
    taps = {where(unsqueeze(sample < samples, {-1}), smaller(taps.positions, x.dim(axis) - 1), -1),
            where(on_image, averages ? taps.weights / unsqueeze(samples, {-1}) : taps.weights, 0)};
    Shape merged = concatenated({sizes_of(at, 0, -1), {2 * at.dim(-1)}});
    all = crossed(all, {reshape(taps.positions, merged), reshape(taps.weights, merged)}, x.dim(axis));
  }
  Tensor pooled = blend(pixels_of(x), 0, all, averages ? Prim::add : Prim::max);
  return move_axis(where(!equals(pooled, -infinity), pooled, 0), -1, 1);
}

Tensor translate_max_roi_pool(const Call& node) {
  Tensor x = node.input(0), boxes = node.input(1) * node.real("spatial_scale", 1);
  boxes = select(boxes < 0, call("ceil", {boxes - 0.5}), call("floor", {boxes + 0.5}));
  Axes bins = node.integers("pooled_shape", {});
  if (bins.size() != 2) fail("its pooled_shape needs two sizes");
  Taps all = image_of_region(x, element(node.input(1), 1, 0));
  for (int64_t axis = 2; axis < 4; ++axis) {
    auto edge = [&](int64_t column) { return unsqueeze(element(boxes, 1, column), {1, 2, 3}); };
    Tensor start = edge(4 - axis), bin = larger(edge(6 - axis) - start + 1, 1) / static_cast<double>(bins[axis - 2]);
    Tensor place = iota(node.builder(), bins[axis - 2], 4 - axis, x.dtype());
    auto border = [&](const std::string& rounding, Tensor at) {
      return cast(i64, clip(call(rounding, {at * bin}) + start, 0, x.dim(axis)));
    };
    Tensor low = border("floor", place), high = border("ceil", place + 1),
           at = low + iota(node.builder(), most_of(node, high - low));
    all = crossed(all, {where(at < high, at, -1), expand(scalar_like(x, 1), {1})}, x.dim(axis));
  }
  Tensor pooled = blend(pixels_of(x), 0, all, Prim::max);
  return move_axis(where(!equals(pooled, -infinity), pooled, 0), -1, 1);
}

Tensor translate_deform_conv(const Call& node) {
  Tensor x = node.input(0), weights = node.input(1), given = node.input(2);
  Shape extents = sizes_of(weights, 2), image = sizes_of(x, 2), positions = sizes_of(given, 2);
  int64_t rank = std::ssize(extents), groups = node.integer("group", 1), sets = node.integer("offset_group", 1);
  ops::Window window = window_of(node, extents);
  Dim batch = x.dim(0), images = batch * sets, taps = product(extents);
  Shape each = concatenated({{images}, extents, positions});
  Tensor offsets = reshape(given, concatenated({{images}, extents, {rank}, positions}));
  Taps all = only(iota(node.builder(), images, 2 * rank), x.dtype());
  if (node.has_input(4)) all.weights = unsqueeze(reshape(node.input(4), each), {-1});
  for (int64_t axis = 0; axis < rank; ++axis) {
    Tensor at =
        iota(node.builder(), positions[axis], rank - 1 - axis, x.dtype()) * static_cast<double>(window.strides[axis]) +
        iota(node.builder(), extents[axis], 2 * rank - 1 - axis, x.dtype()) *
            static_cast<double>(window.dilations[axis]) -
        size_like(x, window.pads[axis]) + element(offsets, rank + 1, axis);
    all = crossed(all, zero_outside(around(at, 2), x.dim(axis + 2)), x.dim(axis + 2));
  }
  Tensor sampled = blend(pixels_of(reshape(x, concatenated({{images, x.dim(1) / sets}, image}))), 0, all);
  Tensor columns = reshape(move_axis(sampled, -1, 1), {batch, groups, weights.dim(1) * taps, product(positions)});
  Tensor y = matmul(reshape(weights, {groups, weights.dim(0) / groups, weights.dim(1) * taps}), columns);
  y = reshape(y, concatenated({{batch, weights.dim(0)}, positions}));
  return node.has_input(3) ? y + along_axis(node.input(3), y, 1) : y;
}

}  // namespace

Translations resampling_translations() {
  return {
      {"DeformConv", translate_deform_conv},  {"GridSample", translate_grid_sample},
      {"MaxRoiPool", translate_max_roi_pool}, {"Resize", translate_resize},
      {"RoiAlign", translate_roi_align},      {"Upsample", translate_resize},
  };
}

}  // namespace gamut::onnx
