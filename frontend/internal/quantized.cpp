#include <gamut/frontend/internal/translations.h>

namespace gamut::onnx {
namespace {

/// A scale or a zero point, shaped to broadcast over `x`: for the whole tensor, along an axis, or in blocks along it.
Tensor spread(const Call& node, Tensor values, Tensor x) {
  int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  if (block <= 0) return along_axis(values, x, axis);
  Tensor positions = iota(node.builder(), x.dim(axis));
  return gather(values, positions / size_like(positions, block), axis);
}

/// The cast saturates.
Tensor quantize(Tensor scaled, Tensor zero) {
  return cast(zero.dtype(), call("round", {scaled}) + cast(scaled.dtype(), zero));
}

Tensor translate_quantize(const Call& node) {
  Tensor x = cast(f32, node.input(0));
  Tensor zero = node.has_input(2) ? spread(node, node.input(2), x)
                                  : node.builder().scalar(node.dtype("output_dtype", DType::u8), 0);
  return quantize(x / spread(node, cast(f32, node.input(1)), x), zero);
}

Tensor translate_dequantize(const Call& node) {
  Tensor x = cast(i32, node.input(0));
  if (node.has_input(2)) x = x - spread(node, cast(i32, node.input(2)), x);
  return cast(node.dtype("output_dtype", node.dtype(1)), cast(f32, x) * spread(node, node.input(1), x));
}

/// ONNX's function divides by 0 where all of `x` is 0.
Tensors translate_dynamic_quantize(const Call& node) {
  Tensor x = node.input(), low = smaller(reduce_all("min", x), 0), range = larger(reduce_all("max", x), 0) - low;
  Tensor scale = where(range > 0, range / 255, 1), zero = cast(DType::u8, call("round", {-low / scale}));
  return {quantize(x / scale, zero), scale, zero};
}

/// A parameter that may have a value for each position on `axis` of `x`.
Tensor parameter(const Call& node, int position, Tensor x, int64_t axis) {
  Tensor values = node.input(position);
  return values.rank() > 1 ? values : along_axis(values, x, axis);
}

/// An input less its zero point, in i32.
Tensor centered(const Call& node, int position, int zero, int64_t axis) {
  Tensor x = cast(i32, node.input(position));
  return node.has_input(zero) ? x - cast(i32, parameter(node, zero, x, axis)) : x;
}

Tensor translate_qlinear_matmul(const Call& node) {
  Tensor sums = multiply(centered(node, 0, 2, -2), centered(node, 3, 5, -1));
  Tensor scale = parameter(node, 1, sums, -2) * parameter(node, 4, sums, -1) / parameter(node, 6, sums, -2);
  return quantize(cast(f32, sums) * scale, parameter(node, 7, sums, -2));
}

Tensor translate_qlinear_conv(const Call& node) {
  Tensor sums = convolve(node, centered(node, 0, 2, 1), centered(node, 3, 5, 0));
  auto by_channel = [&](int position) { return parameter(node, position, sums, 1); };
  Tensor scale = by_channel(1) * by_channel(4) / by_channel(6);
  return quantize(cast(f32, node.has_input(8) ? sums + by_channel(8) : sums) * scale, by_channel(7));
}

}  // namespace

Translations quantized_translations() {
  return {
      {"ConvInteger",
       [](const Call& node) { return convolve(node, centered(node, 0, 2, 1), centered(node, 1, 3, 0)); }},
      {"DequantizeLinear", exactly(translate_dequantize)},
      {"DynamicQuantizeLinear", translate_dynamic_quantize},
      {"MatMulInteger", [](const Call& node) { return multiply(centered(node, 0, 2, -2), centered(node, 1, 3, -1)); }},
      {"QLinearConv", translate_qlinear_conv},
      {"QLinearMatMul", translate_qlinear_matmul},
      {"QuantizeLinear", translate_quantize},
  };
}

}  // namespace gamut::onnx
