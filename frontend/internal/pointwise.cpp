#include <gamut/frontend/internal/translations.h>

#include <numeric>

namespace gamut::onnx {
namespace {

Translation same_as(const std::string& name) {
  return [=](const Call& node) { return call(name, node.inputs()); };
}

Translation swapped(const std::string& name) {
  return [=](const Call& node) { return call(name, {node.input(1), node.input(0)}); };
}

Tensor combine_all(const std::string& name, const Call& node) {
  Tensors all = node.inputs();
  return std::accumulate(all.begin() + 1, all.end(), all[0], [&](Tensor a, Tensor b) { return call(name, {a, b}); });
}

Translation variadic(const std::string& name) {
  return [=](const Call& node) { return combine_all(name, node); };
}

Tensor translate_clip(const Call& node) {
  Tensor x = node.input();
  constexpr double largest = std::numeric_limits<float>::max();
  if (node.opset() < 11) return clip(x, node.real("min", -largest), node.real("max", largest));
  if (node.has_input(1)) x = larger(x, node.input(1));
  return node.has_input(2) ? smaller(x, node.input(2)) : x;
}

Tensor translate_mod(const Call& node) {
  if (node.flag("fmod")) return call("rem", node.inputs());
  Tensor by = node.input(1), rest = modulo(node.input(0), by);
  // Even a zero takes the divisor's sign.
  return is_float(by.dtype()) ? select(equals(rest, 0), call("abs", {rest}) * clip(by, -1, 1), rest) : rest;
}

Tensor translate_bit_shift(const Call& node) {
  if (node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT") return call("shift_left", node.inputs());
  // The shift brings in zeros, so a negative number is shifted as its complement.
  auto flipped = [&](Tensor x) { return is_unsigned(x.dtype()) ? x : select(node.input() < 0, -x - 1, x); };
  return flipped(call("shift_right", {flipped(node.input()), node.input(1)}));
}

Tensor translate_pow(const Call& node) {
  Tensor base = node.input(0);
  DType real = is_float(base.dtype()) ? base.dtype() : f64;
  return cast(base.dtype(), power(cast(real, base), cast(real, node.input(1))));
}

Tensor translate_sign(const Call& node) {
  Tensor x = node.input();
  return select(x < 0, scalar_like(x, -1), select(x > 0, scalar_like(x, 1), x));
}

Tensor translate_is_inf(const Call& node) {
  Tensor x = node.input();
  auto is = [&](const std::string& flag, double value) {
    return node.flag(flag, true) ? equals(x, value) : x < -infinity;
  };
  return is("detect_positive", infinity) | is("detect_negative", -infinity);
}

Tensor translate_bitwise_not(const Call& node) {
  Tensor x = node.input();
  return -x - 1;
}

Tensor translate_celu(const Call& node) {
  double alpha = node.real("alpha", 1);
  return node.apply("Elu", {node.input() / alpha}) * alpha;
}

Tensor translate_log1p(const Call& node) {
  Tensor x = node.input(), sum = x + 1;
  // Dividing by what was really added makes up for the rounding of the sum.
  return select(equals(sum, 1) | equals(x, infinity), x, call("log", {sum}) * (x / (sum - 1)));
}

Tensor translate_expm1(const Call& node) {
  Tensor x = node.input(), power = call("exp", {x}), plain = power - 1;
  // Near 0, the same correction as in Log1p.
  return select(equals(power, 1), x, select(call("abs", {x}) < 1, plain * (x / call("log", {power})), plain));
}

/// ONNX's function overflows from 89 on.
Tensor translate_softplus(const Call& node) {
  Tensor x = node.input();
  return larger(x, 0) + node.apply("Log1p", {call("exp", {-call("abs", {x})})});
}

Tensor translate_gelu(const Call& node) {
  return call(node.choice("approximate", {"none", "tanh"}) == "tanh" ? "gelu_tanh" : "gelu", {node.input()});
}

}  // namespace

Translations pointwise_translations() {
  return {
      {"Abs", same_as("abs")},
      {"Acos", same_as("acos")},
      {"Acosh", same_as("acosh")},
      {"Add", same_as("add")},
      {"And", same_as("and")},
      {"Asin", same_as("asin")},
      {"Asinh", same_as("asinh")},
      {"Atan", same_as("atan")},
      {"Atanh", same_as("atanh")},
      {"BitCast", exactly([](const Call& node) {
         return call(ops::Cast{to_dtype(node.required("to").i()), true}, {node.exact()});
       })},
      {"BitShift", translate_bit_shift},
      {"BitwiseAnd", same_as("bit_and")},
      {"BitwiseNot", translate_bitwise_not},
      {"BitwiseOr", same_as("bit_or")},
      {"BitwiseXor", same_as("bit_xor")},
      {"Cast", exactly([](const Call& node) { return cast(to_dtype(node.required("to").i()), node.input()); })},
      {"CastLike", exactly([](const Call& node) { return cast(node.dtype(1), node.input()); })},
      {"Ceil", same_as("ceil")},
      {"Celu", translate_celu},
      {"Clip", translate_clip},
      {"Cos", same_as("cos")},
      {"Cosh", same_as("cosh")},
      {"Div", {[](const Call& node) { return call("div", node.inputs()); }, "An integer divided by 0 gives 0."}},
      {"Equal", same_as("equal")},
      {"Erf", same_as("erf")},
      {"Exp", same_as("exp")},
      {"Expm1", translate_expm1},
      {"Floor", same_as("floor")},
      {"GeGLU", [](const Call& node) { return translate_gelu(node) * node.input(1); }},
      {"Gelu", translate_gelu},
      {"Greater", swapped("less")},
      {"GreaterOrEqual", swapped("less_equal")},
      {"Identity", [](const Call& node) { return node.input(); }},
      {"IsInf", translate_is_inf},
      {"IsNaN", same_as("is_nan")},
      {"Less", same_as("less")},
      {"LessOrEqual", same_as("less_equal")},
      {"Log", same_as("log")},
      {"Log1p", translate_log1p},
      {"Max", variadic("max")},
      {"Mean", [](const Call& node) { return combine_all("add", node) / node.input_count(); }},
      {"Min", variadic("min")},
      {"Mod", translate_mod},
      {"Mul", same_as("mul")},
      {"Neg", same_as("neg")},
      {"Not", same_as("not")},
      {"Or", same_as("or")},
      {"Pow", translate_pow},
      {"Reciprocal", [](const Call& node) { return 1 / node.input(); }},
      {"Relu", same_as("relu")},
      {"Round", same_as("round")},
      {"Sigmoid", same_as("sigmoid")},
      {"Sign", translate_sign},
      {"Sin", same_as("sin")},
      {"Sinh", same_as("sinh")},
      {"Softplus", translate_softplus},
      {"Sqrt", same_as("sqrt")},
      {"Sub", same_as("sub")},
      {"Sum", variadic("add")},
      {"Tan", same_as("tan")},
      {"Tanh", same_as("tanh")},
      {"Where", same_as("select")},
      {"Xor", [](const Call& node) { return !equals(node.input(0), node.input(1)); }},
  };
}

}  // namespace gamut::onnx
