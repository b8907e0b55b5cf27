#include <gamut/frontend/internal/translations.h>

#include <cmath>
#include <numbers>

namespace gamut::onnx {
namespace {

Tensor word(Builder& builder, uint64_t value) { return builder.constant(Array::of({}, std::vector{value})); }

Tensor shifted(Tensor bits, uint64_t count) { return call("shift_right", {bits, word(bits.builder(), count)}); }

/// Element `position` of SplitMix64's stream from `state`. No element depends on another, so they vectorize.
Tensor split_mix(Tensor state, Tensor position) {
  Builder& builder = state.builder();
  Tensor z = state + (cast(DType::u64, position) + 1) * word(builder, 0x9e3779b97f4a7c15);
  z = call("bit_xor", {z, shifted(z, 30)}) * word(builder, 0xbf58476d1ce4e5b9);
  z = call("bit_xor", {z, shifted(z, 27)}) * word(builder, 0x94d049bb133111eb);
  return call("bit_xor", {z, shifted(z, 31)});
}

/// With a seed, the same in every call. Each node without one, and each iteration of a loop, has its own stream.
Tensor random_bits(const Call& node, const Shape& shape) {
  Builder& builder = node.builder();
  const AttributeProto* seed = node.attribute("seed");
  Tensor state = seed ? word(builder, std::bit_cast<uint32_t>(seed->f()) + seed->i())
                      : reshape(builder.call(ops::Native{"entropy", 0}, {}), {});
  state = split_mix(state, word(builder, seed ? 0 : builder.function().nodes.size()));
  for (const Dim& iteration : node.scope().iterations) state = split_mix(state, size_like(state, iteration));
  return split_mix(state, reshape(iota(builder, product(shape)), shape));
}

/// The top bits as a fraction, as many as `dtype` holds exactly.
Tensor fraction(Tensor bits, DType dtype) {
  int digits = dtype == f64 ? 53 : 24;
  return cast(dtype, cast(dtype == f64 ? i64 : i32, shifted(bits, 64 - digits))) * std::ldexp(1.0, -digits);
}

/// Numbers in [0, 1).
Tensor random_uniform(const Call& node, const Shape& shape, DType dtype) {
  return fraction(random_bits(node, shape), dtype);
}

Tensor uniform(const Call& node, const Shape& shape, DType dtype) {
  return random_uniform(node, shape, dtype) * (node.real("high", 1) - node.real("low", 0)) + node.real("low", 0);
}

/// By the Box-Muller transform.
Tensor normal(const Call& node, const Shape& shape, DType dtype) {
  Tensor bits = random_bits(node, shape), radius = call("sqrt", {call("log", {1 - fraction(bits, dtype)}) * -2});
  Tensor angle = fraction(split_mix(bits, word(node.builder(), 0)), dtype) * (2 * std::numbers::pi);
  return radius * call("cos", {angle}) * node.real("scale", 1) + node.real("mean", 0);
}

constexpr const char* seed_note = "With a seed, every call gives the same numbers. Without one, each gives new ones.";

Translation generator(Tensor (*draw)(const Call&, const Shape&, DType), bool like) {
  auto translate = [=](const Call& node) {
    Axes listed = node.integers("shape", {});
    DType dtype = node.dtype("dtype", like ? node.dtype() : f32);
    return cast(
        dtype, draw(node, like ? node.input().shape() : Shape(listed.begin(), listed.end()), dtype == f64 ? f64 : f32));
  };
  return exactly({translate, seed_note});
}

Tensor translate_bernoulli(const Call& node) {
  Tensor chance = node.input();
  return cast(node.dtype("dtype", node.dtype()), random_uniform(node, chance.shape(), chance.dtype()) < chance);
}

Tensor translate_multinomial(const Call& node) {
  Tensor limits = unsqueeze(accumulate("running_sum", softmax(node.input()), 1), {1});
  Tensor draws = random_uniform(node, {limits.dim(0), node.integer("sample_size", 1), 1}, limits.dtype());
  Tensor passed = limits <= draws * slice(limits, 2, limits.dim(2) - 1, 1);
  return squeeze(smaller(reduce("sum", cast(node.dtype("dtype", i32), passed), {2}), limits.dim(2) - 1), {2});
}

Tensors translate_dropout(const Call& node) {
  Tensor x = node.input(), yes = node.builder().scalar(node.opset() < 10 ? x.dtype() : DType::boolean, 1);
  if (!node.has_input(2) || node.scope().known_dims(node.input(2)) == Shape{0}) return {x, expand(yes, x.shape())};
  Tensor ratio = where(node.input(2), cast(x.dtype(), node.input_or(1, scalar_like(x, 0.5))), 0);
  Tensor kept = random_uniform(node, x.shape(), x.dtype()) >= ratio;
  return {where(kept, x / (1 - ratio), 0), kept};
}

}  // namespace

Translations random_translations() {
  return {
      {"Bernoulli", exactly({translate_bernoulli, seed_note})},
      {"Dropout", translate_dropout},
      {"Multinomial", {translate_multinomial, seed_note}},
      {"RandomNormal", generator(normal, false)},
      {"RandomNormalLike", generator(normal, true)},
      {"RandomUniform", generator(uniform, false)},
      {"RandomUniformLike", generator(uniform, true)},
  };
}

}  // namespace gamut::onnx
