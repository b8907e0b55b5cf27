#include <gamut/frontend/internal/translations.h>

namespace gamut::onnx {
namespace {

Tensor translate_gather(const Call& node) {
  Tensor x = node.input(), indices = node.input(1);
  int64_t axis = node.integer("axis", 0);
  if (indices.rank() > 0 || !indices.constant() || !is_integer(indices.dtype())) return gather(x, indices, axis);
  // One fixed index is a view, and a condition on the axis that is checked before any work.
  Dim index = node.dim(1);
  return squeeze(call(ops::Slice{axis, index.offset() < 0 ? x.dim(axis) + index : index, 1}, {x}), {axis});
}

/// Each element's own offset. Gathering from this turns indices into checked offsets.
Tensor offsets(Builder& builder, const Shape& shape) { return reshape(iota(builder, product(shape)), shape); }

std::string scatter_kind(const Call& node) {
  std::string reduction = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (node.input().dtype() == DType::boolean && reduction == "add") reduction = "max";
  return reduction == "none" ? "scatter" : "scatter_" + reduction;
}

Tensor translate_scatter_elements(const Call& node) {
  Tensor x = node.input();
  Tensor positions =
      call(ops::GatherElements{node.integer("axis", 0)}, {offsets(node.builder(), x.shape()), node.input(1)});
  return scatter(scatter_kind(node), x, positions, node.input(2));
}

/// Scatters into the first `depth` axes of `x`.
Tensor scatter_slices(const std::string& kind, Tensor x, int64_t depth, Tensor positions, Tensor updates) {
  Dim width = product(sizes_of(x, depth));
  return reshape(scatter(kind, reshape(x, {product(sizes_of(x, 0, depth)), width}), positions, updates, width),
                 x.shape());
}

Tensor translate_scatter_nd(const Call& node) {
  Tensor x = node.input(), indices = node.input(1);
  int64_t depth = indices.dim(-1).constant().value_or(-1);
  if (depth < 0) fail("the last axis of its indices must have a fixed size");
  Tensor positions = call(ops::GatherND{}, {offsets(node.builder(), sizes_of(x, 0, depth)), indices});
  return scatter_slices(scatter_kind(node), x, depth, positions, node.input(2));
}

Tensor translate_tensor_scatter(const Call& node) {
  Tensor cache = node.input(0), update = node.input(1);
  int64_t axis = normalize_axis(node.integer("axis", -2), cache.rank());
  Tensor rows = offsets(node.builder(), sizes_of(cache, 0, axis + 1)), at = iota(node.builder(), update.dim(axis));
  if (node.has_input(2)) at = at + along_axis(node.input(2), rows, 0);
  if (node.choice("mode", {"linear", "circular"}) == "circular") at = modulo(at, cache.dim(axis));
  return scatter_slices("scatter", cache, axis + 1, gather_along(rows, at, axis), update);
}

/// The positions at which a vector of bools is true. Their number is a new dim.
Tensor positions_of(const Call& node, Tensor mask) {
  Tensor ones = cast(i64, mask);
  Dim count = node.dim(reduce_all("sum", ones), {.low = 0});
  node.require(at_most(count, mask.dim(0)));
  return scatter("scatter", zeros(ones, {count}), where(mask, accumulate("running_sum", ones, 0) - 1, -1),
                 iota(node.builder(), mask.dim(0)));
}

/// The index on each axis for offsets into a tensor of `shape`.
Tensors coordinates(Tensor offsets, const Shape& shape) {
  Shape strides = dense_strides(shape);
  return map(axes_from(0, std::ssize(shape)), [&](int64_t axis) {
    return call("rem", {offsets / size_like(offsets, strides[axis]), size_like(offsets, shape[axis])});
  });
}

Tensor translate_non_zero(const Call& node) {
  Tensor x = node.input(), found = positions_of(node, flat(cast(DType::boolean, x)));
  return x.rank() == 0 ? zeros(found, {0, found.dim(0)}) : stack(coordinates(found, x.shape()), 0);
}

Tensor translate_compress(const Call& node) {
  Tensor x = node.attribute("axis") ? node.input() : flat(node.input()), mask = node.input(1);
  int64_t axis = node.integer("axis", 0);
  return gather(x, positions_of(node, slice(mask, 0, 0, min(mask.dim(0), x.dim(axis)))), axis);
}

Tensors translate_top_k(const Call& node) {
  int64_t axis = node.integer("axis", -1);
  Tensor x = move_axis(node.input(), axis, -1);
  Dim k = node.opset() < 10 ? node.required("k").i() : node.dim(1);
  Tensor keys = reshape(x, {product(sizes_of(x, 0, -1)), x.dim(-1), 1});
  Tensor order = call(ops::Native{node.flag("largest", true) ? "sort_down" : "sort_up", k}, {keys});
  Tensor indices = slice(reshape(order, x.shape()), -1, 0, k);
  return {move_axis(call(ops::GatherElements{-1}, {x, indices}), -1, axis), move_axis(indices, -1, axis)};
}

/// The positions that put the slices along the first axis in order.
Tensor sorting(Tensor x) { return flat(call(ops::Native{"sort_up", x.dim(0)}, {around_axis(x, 0)})); }

Tensor inverted(Tensor order) { return scatter("scatter", order, order, iota(order.builder(), order.dim(0))); }

Tensors translate_unique(const Call& node) {
  Tensor x = node.attribute("axis") ? node.input() : flat(node.input());
  int64_t axis = node.integer("axis", 0);
  Tensor rows = squeeze(around_axis(move_axis(x, axis, 0), 0), {0}), order = sorting(rows),
         sorted = gather(rows, order);
  Tensor place = iota(node.builder(), rows.dim(0));
  Tensor is_new = equals(place, 0) | !flat(reduce("min", equals(sorted, gather(sorted, larger(place - 1, 0))), {1}));
  Tensor starts = positions_of(node, is_new), first = gather(order, starts);
  Tensor counts = pad(starts, 0, -1, 1, rows.dim(0)) - starts;
  Tensor inverse = gather(accumulate("running_sum", cast(i64, is_new), 0) - 1, inverted(order));
  if (!node.flag("sorted", true)) {
    Tensor as_met = sorting(first);
    first = gather(first, as_met);
    counts = gather(counts, as_met);
    inverse = gather(inverted(as_met), inverse);
  }
  return {gather(x, first, axis), first, inverse, counts};
}

Tensor translate_non_max_suppression(const Call& node) {
  Tensor boxes = node.input(0), scores = node.input(1), a = slice(boxes, 2, 0, 2), b = slice(boxes, 2, 2, 2);
  Tensors corners =
      node.flag("center_point_box") ? Tensors{a - b / 2, a + b / 2} : Tensors{smaller(a, b), larger(a, b)};
  auto limit = [&](int position, double otherwise) {
    return reshape(cast(f32, node.input_or(position, scalar_like(scores, otherwise))), {1});
  };
  Tensor taken = flat(call(ops::Native{"suppress", scores.dim(1)},
                           {reshape(scores, {scores.dim(0) * scores.dim(1), scores.dim(2)}), concat(corners, 2),
                            concat({limit(4, -infinity), limit(3, 0), limit(2, 0)}, 0)}));
  Tensor found = positions_of(node, taken >= 0);
  Tensors columns = coordinates(found, scores.shape());
  columns.back() = gather(taken, found);
  return stack(columns, 1);
}

Tensor translate_one_hot(const Call& node) {
  int64_t axis = node.integer("axis", -1);
  Tensor indices = unsqueeze(cast(i64, node.input(0)), {axis}), values = node.input(2);
  Dim depth = node.dim(1);
  if (node.opset() >= 11) indices = select(indices < 0, indices + size_like(indices, depth), indices);
  Tensor classes = iota(node.builder(), depth, indices.rank() - 1 - normalize_axis(axis, indices.rank()));
  return cast(node.dtype(2), select(equals(indices, classes), element(values, 0, 1), element(values, 0, 0)));
}

Tensor translate_reverse_sequence(const Call& node) {
  auto time_first = [&](Tensor x) { return node.integer("time_axis", 0) == 0 ? x : move_axis(x, 1, 0); };
  return time_first(reverse_sequences(time_first(node.input(0)), node.input(1)));
}

Tensor translate_pad(const Call& node) {
  Tensor x = node.input();
  Axes listed = node.integers("pads", {}), axes = node.has_input(3) ? node.integers(3) : axes_from(0, x.rank());
  Shape pads = node.opset() < 11 ? Shape(listed.begin(), listed.end()) : node.dims(1);
  if (pads.size() != 2 * axes.size()) fail("it needs two pads for each of {} axes, not {}", axes.size(), pads.size());
  std::string mode = node.choice("mode", {"constant", "edge", "reflect", "wrap"});
  bool has_fill = node.has_input(2) && node.input(2).type().size() != 0;
  Tensor fill = has_fill ? reshape(node.input(2), {}) : scalar_like(x, node.real("value", 0));
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim &before = pads[i], &after = pads[axes.size() + i];
    if (before == 0 && after == 0) continue;
    node.require(at_most(0, x.dim(axes[i]) + before + after));
    if (mode == "constant") {
      x = pad(x, axes[i], before, after, fill);
      continue;
    }
    // Cropping comes first, and decides where the edges are.
    Dim length = x.dim(axes[i]) + before + after, size = x.dim(axes[i]) + min(before, 0) + min(after, 0);
    Tensor at = iota(node.builder(), length);
    at = at - size_like(at, max(before, 0));
    if (mode == "reflect") {
      Tensor last = size_like(at, size - 1);
      at = last - call("abs", {modulo(at, 2 * size - 2) - last});
    } else {
      at = mode == "edge" ? clip(at, 0, size - 1) : modulo(at, size);
    }
    x = gather(slice(x, axes[i], max(-before, 0), size), at, axes[i]);
  }
  return x;
}

Tensor translate_center_crop_pad(const Call& node) {
  Tensor x = node.input();
  Axes axes = node.integers("axes", axes_from(0, x.rank()));
  Shape shape = node.dims(1);
  if (shape.size() != axes.size()) fail("it needs one size for each of {} axes", axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    node.require(at_most(0, shape[i]));
    Dim kept = min(shape[i], x.dim(axes[i])), before = (shape[i] - kept) / 2;
    x = pad(slice(x, axes[i], (x.dim(axes[i]) - kept) / 2, kept), axes[i], before, shape[i] - kept - before);
  }
  return x;
}

}  // namespace

Tensor reverse_sequences(Tensor x, Tensor lengths) {
  Tensor time = iota(x.builder(), x.dim(0), x.rank() - 1), length = along_axis(cast(i64, lengths), x, 1);
  return gather_along(x, select(time < length, length - 1 - time, time), 0);
}

Translations indexing_translations() {
  return {
      {"CenterCropPad", translate_center_crop_pad},
      {"Compress", translate_compress},
      {"Gather", translate_gather},
      {"GatherElements",
       [](const Call& node) { return call(ops::GatherElements{node.integer("axis", 0)}, node.inputs()); }},
      {"GatherND", [](const Call& node) { return call(ops::GatherND{node.integer("batch_dims", 0)}, node.inputs()); }},
      {"NonMaxSuppression", translate_non_max_suppression},
      {"NonZero", translate_non_zero},
      {"OneHot", exactly(translate_one_hot)},
      {"Pad", translate_pad},
      {"ReverseSequence", translate_reverse_sequence},
      {"Scatter", translate_scatter_elements},
      {"ScatterElements", translate_scatter_elements},
      {"ScatterND", translate_scatter_nd},
      {"TensorScatter", translate_tensor_scatter},
      {"TopK", {translate_top_k, "NaN counts as the largest number."}},
      {"Unique", translate_unique},
  };
}

}  // namespace gamut::onnx
