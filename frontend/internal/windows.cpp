#include <gamut/frontend/internal/translations.h>

namespace gamut::onnx {
namespace {

Shape as_shape(const Axes& sizes) { return {sizes.begin(), sizes.end()}; }

std::string automatic_padding(const Call& node) {
  return node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// The window as its attributes spell it.
ops::Window stated_window(const Call& node, size_t rank) {
  ops::Window window{
      node.integers("strides", Axes(rank, 1)), node.integers("dilations", Axes(rank, 1)),
      as_shape(automatic_padding(node) == "NOTSET" ? node.integers("pads", Axes(2 * rank)) : Axes(2 * rank))};
  window.check(rank);
  return window;
}

Dim reach(const ops::Window& window, const Shape& extents, size_t axis) {
  return (extents[axis] - 1) * window.dilations[axis] + 1;
}

Tensor translate_conv(const Call& node) {
  Tensor result = convolve(node, node.input(0), node.input(1));
  return node.has_input(2) ? result + along_axis(node.input(2), result, 1) : result;
}

/// A transposed convolution is a plain one with an output channel for each phase of its stride. These are its weights,
/// [groups, phases..., outputs, inputs, taps...]. Where the stride is 1 the dilation is left to that convolution.
Tensor phase_weights(Tensor weights, const ops::Window& window, int64_t groups) {
  size_t rank = window.strides.size();
  Shape extents = sizes_of(weights, 2), taps;
  for (size_t axis = 0; axis < rank; ++axis) {
    taps.push_back(window.strides[axis] == 1 ? extents[axis]
                                             : ceil_div(reach(window, extents, axis), window.strides[axis]));
  }
  Tensor grouped = reshape(weights, concatenated({{groups, weights.dim(0) / groups}, sizes_of(weights, 1)}));
  return weights.builder().custom({grouped}, [&](Sizes&, std::span<const Formula> args) {
    Shape shape = concatenated({{groups}, as_shape(window.strides), {grouped.dim(2), grouped.dim(1)}, taps});
    return compute(shape, [&](const Index& index) {
      Index source{index[0], index[rank + 2], index[rank + 1]};
      Dim gap = 0;
      for (size_t axis = 0; axis < rank; ++axis) {
        int64_t stride = window.strides[axis], dilation = stride == 1 ? 1 : window.dilations[axis];
        Dim place = (taps[axis] - 1 - index[rank + 3 + axis]) * stride + index[1 + axis];
        source.push_back(min(place / dilation, extents[axis] - 1));
        gap = gap + place - source.back() * dilation;
      }
      return select(below(0, gap), 0, args[0](source));
    });
  });
}

Tensor translate_conv_transpose(const Call& node) {
  Tensor x = node.input(0), weights = node.input(1);
  int64_t rank = weights.rank() - 2, groups = node.integer("group", 1);
  if (rank < 1 || x.rank() != weights.rank() || groups < 1) {
    fail("its weights {} do not fit {}", weights.type(), x.type());
  }
  ops::Window window = stated_window(node, rank), plain{Axes(rank, 1), window.dilations, Shape(2 * rank)};
  Axes extra = node.integers("output_padding", Axes(rank)), wanted = node.integers("output_shape", {});
  if (std::ssize(extra) != rank || (!wanted.empty() && std::ssize(wanted) < rank)) {
    fail("its attributes need {} axes", rank);
  }
  Tensor phased = phase_weights(weights, window, groups);
  Shape channels = sizes_of(phased, 0, rank + 2), taps = sizes_of(phased, rank + 3), starts, lengths;
  for (int64_t axis = 0; axis < rank; ++axis) {
    int64_t stride = window.strides[axis];
    const Dim& size = x.dim(axis + 2);
    Dim whole = (size - 1) * stride + reach(window, sizes_of(weights, 2), axis) + extra[axis];
    Dim before = window.pads[axis], length = whole - before - window.pads[rank + axis];
    if (!wanted.empty() || automatic_padding(node).starts_with("SAME")) {
      length = wanted.empty() ? size * stride : wanted.end()[axis - rank];
      Dim total = max(whole - length, 0);
      before = automatic_padding(node) == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    if (stride > 1) plain.dilations[axis] = 1;
    plain.pads[axis] = reach(plain, taps, axis) - 1 - before / stride;
    plain.pads[rank + axis] = ceil_div(before + length, stride) - size;
    starts.push_back(before % stride);
    lengths.push_back(length);
  }
  Tensor y = call(ops::Conv{plain, groups},
                  {x, reshape(phased, concatenated({{product(channels)}, sizes_of(phased, rank + 2)}))});
  if (node.has_input(2)) {
    Tensor bias = reshape(node.input(2), concatenated({{groups}, Shape(rank, 1), {weights.dim(1)}}));
    y = y + along_axis(flat(expand(bias, channels)), y, 1);
  }
  Axes order{0, 1, rank + 2};
  Shape shape{x.dim(0), weights.dim(1) * groups};
  for (int64_t axis = 0; axis < rank; ++axis) {
    order.append_range(std::array{rank + 3 + axis, 2 + axis});
    shape.push_back(y.dim(axis + 2) * window.strides[axis]);
  }
  y = reshape(transpose(reshape(y, concatenated({{x.dim(0)}, channels, sizes_of(y, 2)})), order), shape);
  for (int64_t axis = 0; axis < rank; ++axis) y = slice(y, axis + 2, starts[axis], lengths[axis]);
  return y;
}

ops::Pool pool_of(const Call& node, const std::string& kind) {
  Axes size = node.integers("kernel_shape", {});
  return {kind, size, window_of(node, as_shape(size)),
          node.flag("ceil_mode") && !automatic_padding(node).starts_with("SAME")};
}

/// For each position of a window and each of its taps, [positions..., taps...], the place among an image's pixels
/// that the tap lands on, or -1.
Tensor places_under(Builder& builder, const Shape& image, const Shape& positions, const Shape& extents,
                    const ops::Window& window) {
  int64_t rank = std::ssize(image);
  Tensor place = builder.scalar(i64, 0);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Tensor at = iota(builder, positions[axis], 2 * rank - 1 - axis) * size_like(place, window.strides[axis]) +
                iota(builder, extents[axis], rank - 1 - axis) * size_like(place, window.dilations[axis]) -
                size_like(place, window.pads[axis]);
    place = where((place >= 0) & (at >= 0) & (at < image[axis]), place * size_like(at, image[axis]) + at, -1);
  }
  return place;
}

/// The offset of the first element of each image, [batch, channels, 1...].
Tensor image_starts(Tensor like, const Dim& pixels) {
  Tensor images = iota(like.builder(), like.dim(0) * like.dim(1));
  return reshape(images * size_like(images, pixels), concatenated({sizes_of(like, 0, 2), Shape(like.rank() - 2, 1)}));
}

Tensors translate_max_pool(const Call& node) {
  Tensor x = node.input();
  ops::Pool pool = pool_of(node, "max");
  Tensor y = call(pool, {x});
  if (node.output_count() < 2) return {y};
  Shape image = sizes_of(x, 2);
  Tensor places = places_under(node.builder(), image, sizes_of(y, 2), as_shape(pool.size), pool.window);
  Tensor under = gather(reshape(x, {x.dim(0), x.dim(1), product(image)}), places, 2);
  Axes taps = axes_from(x.rank(), under.rank());
  Tensor found = equals(under, unsqueeze(y, taps)) | !equals(under, under);
  Tensor first = squeeze(reduce("min", where((places >= 0) & found, places, product(image) - 1), taps), taps);
  if (node.flag("storage_order")) {
    Axes order = axes_from(0, std::ssize(image));
    std::ranges::reverse(order);
    first = gather(
        flat(transpose(reshape(iota(node.builder(), product(image)), {image.rbegin(), image.rend()}), order)), first);
  }
  return {y, first + image_starts(x, product(image))};
}

Tensor translate_max_unpool(const Call& node) {
  Tensor x = node.input();
  Shape extents = as_shape(node.integers("kernel_shape", {})), shape = sizes_of(x, 0, 2);
  ops::Window window = stated_window(node, extents.size());
  for (int64_t axis = 0; axis < std::ssize(extents); ++axis) {
    shape.push_back((x.dim(axis + 2) - 1) * window.strides[axis] + extents[axis] - window.pads[axis] -
                    window.pads[extents.size() + axis]);
  }
  if (node.has_input(2)) shape = node.dims(2);
  return scatter("scatter", zeros(x, shape), gather(iota(node.builder(), product(shape)), node.input(1)), x);
}

Tensor translate_col2im(const Call& node) {
  Tensor x = node.input();
  Shape image = node.dims(1), block = node.dims(2), positions;
  int64_t rank = std::ssize(image);
  if (block.size() != image.size()) fail("its image and its block differ in rank");
  ops::Window window = stated_window(node, rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Dim padded = image[axis] + window.pads[axis] + window.pads[rank + axis];
    positions.push_back((padded - reach(window, block, axis)) / window.strides[axis] + 1);
  }
  Dim channels = x.dim(1) / product(block), images = x.dim(0) * channels;
  Tensor places = places_under(node.builder(), image, positions, block, window);
  Tensor columns = transpose(reshape(x, {images, product(block), product(positions)}), {2, 1, 0});
  node.require(equal(x.dim(2), product(positions)));
  Tensor sums = scatter("scatter_add", zeros(x, {product(image), images}), places, columns, images);
  return reshape(transpose(sums, {1, 0}), concatenated({{x.dim(0), channels}, image}));
}

/// The p-norm of what `sum` adds up.
Tensor p_norm(const Call& node, const std::function<Tensor(Tensor)>& sum) {
  auto p = static_cast<double>(node.integer("p", 2));
  Tensor total = sum(power(call("abs", {node.input()}), p));
  return p == 2 ? call("sqrt", {total}) : power(total, 1 / p);
}

Tensor over_image(const std::string& kind, Tensor x) { return reduce(kind, x, axes_from(2, x.rank())); }

}  // namespace

ops::Window window_of(const Call& node, const Shape& extents) {
  size_t rank = extents.size();
  ops::Window window = stated_window(node, rank);
  std::string automatic = automatic_padding(node);
  for (size_t axis = 0; axis < rank && automatic.starts_with("SAME"); ++axis) {
    Dim size = node.input().dim(static_cast<int64_t>(axis) + 2);
    int64_t stride = window.strides[axis];
    Dim total =
        node.facts().simplify(max((ceil_div(size, stride) - 1) * stride + reach(window, extents, axis) - size, 0));
    window.pads[axis] = automatic == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.pads[rank + axis] = total - window.pads[axis];
  }
  return window;
}

Tensor convolve(const Call& node, Tensor x, Tensor weights) {
  return call(ops::Conv{window_of(node, sizes_of(weights, 2)), node.integer("group", 1)}, {x, weights});
}

Translations window_translations() {
  return {
      {"AveragePool",
       [](const Call& node) {
         return call(pool_of(node, node.flag("count_include_pad") ? "padded_mean" : "mean"), {node.input()});
       }},
      {"Col2Im", translate_col2im},
      {"Conv", translate_conv},
      {"ConvTranspose", translate_conv_transpose},
      {"GlobalAveragePool", [](const Call& node) { return over_image("mean", node.input()); }},
      {"GlobalLpPool", [](const Call& node) { return p_norm(node, [](Tensor x) { return over_image("sum", x); }); }},
      {"GlobalMaxPool", [](const Call& node) { return over_image("max", node.input()); }},
      {"LpPool",
       [](const Call& node) { return p_norm(node, [&](Tensor x) { return call(pool_of(node, "sum"), {x}); }); }},
      {"MaxPool", translate_max_pool},
      {"MaxUnpool", translate_max_unpool},
  };
}

}  // namespace gamut::onnx
