#include <gamut/frontend/internal/translations.h>

#include <bit>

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

/// How Pack and Unpack lay codes out: each group of them is a number in some radix, stored in `bits` bits.
struct Packing {
  explicit Packing(const Call& node)
      : axis(node.integer("axis", -1)),
        radix(node.integer("radix", int64_t{1} << std::clamp<int64_t>(node.integer("bits", 0), 0, 9))),
        group(node.integer("group_size", 1)) {
    int64_t numbers = 1;
    bool fits = radix >= 2 && radix <= 256 && group >= 1;
    for (int64_t i = 0; i < group && fits; ++i) fits = !__builtin_mul_overflow(numbers, radix, &numbers);
    if (!fits) fail("it needs 1 to 8 bits, or a radix of 2 to 256 and a group that fits 63 bits");
    bits = std::bit_width(static_cast<uint64_t>(numbers - 1));
  }

  int64_t axis, radix, group, bits = 0;
};

Tensor powers(Builder& builder, int64_t radix, int64_t count) {
  std::vector<int64_t> values{1};
  while (std::ssize(values) < count) values.push_back(values.back() * radix);
  return builder.constant(Array::of({count}, values));
}

/// Makes one number of each `count` digits on the last axis, lowest first.
Tensor join_digits(Tensor digits, int64_t radix, int64_t count) {
  Dim numbers = ceil_div(digits.dim(-1), count);
  Tensor groups = reshape(pad(digits, -1, 0, numbers * count - digits.dim(-1)),
                          concatenated({sizes_of(digits, 0, -1), {numbers, count}}));
  return squeeze(reduce("sum", groups * powers(digits.builder(), radix, count), {-1}), {-1});
}

Tensor split_digits(Tensor numbers, int64_t radix, int64_t count) {
  Tensor shifted = unsqueeze(numbers, {-1}) / powers(numbers.builder(), radix, count);
  return reshape(call("rem", {shifted, size_like(shifted, radix)}),
                 concatenated({sizes_of(numbers, 0, -1), {numbers.dim(-1) * count}}));
}

Tensor translate_pack(const Call& node) {
  Packing packing(node);
  DType word = node.dtype("output_type", DType::u8);
  Tensor numbers = join_digits(cast(i64, move_axis(node.input(), packing.axis, -1)), packing.radix, packing.group);
  Tensor words = join_digits(split_digits(numbers, 2, packing.bits), 2, 8 * byte_size(word));
  return cast(word, move_axis(words, -1, packing.axis));
}

Tensor translate_unpack(const Call& node) {
  Packing packing(node);
  Tensor bits = split_digits(cast(i64, move_axis(node.input(), packing.axis, -1)), 2, 8 * byte_size(node.dtype()));
  Tensor codes = split_digits(join_digits(bits, 2, packing.bits), packing.radix, packing.group);
  return cast(DType::u8, move_axis(slice(codes, -1, 0, node.dim(1)), -1, packing.axis));
}

}  // namespace

Translations quantized_translations() {
  return {
      {"ConvInteger",
       [](const Call& node) { return convolve(node, centered(node, 0, 2, 1), centered(node, 1, 3, 0)); }},
      {"DequantizeLinear", exactly(translate_dequantize)},
      {"DynamicQuantizeLinear", translate_dynamic_quantize},
      {"MatMulInteger", [](const Call& node) { return multiply(centered(node, 0, 2, -2), centered(node, 1, 3, -1)); }},
      {"Pack", translate_pack},
      {"QLinearConv", translate_qlinear_conv},
      {"QLinearMatMul", translate_qlinear_matmul},
      {"QuantizeLinear", translate_quantize},
      {"Unpack", translate_unpack},
  };
}

}  // namespace gamut::onnx
