#include <gamut/ir/builder.h>
#include <gamut/passes/passes.h>
#include <gamut/support/functional.h>

#include <cmath>
#include <numbers>

namespace gamut {
namespace {

/// A value as a number times some tensors, over others. Exporters order and group products in every way.
struct Product {
  double scale = 1;
  std::vector<Tensor> factors{}, divisors{};
};

void collect(Tensor value, bool inverted, int depth, Product& product) {
  if (std::optional<double> number = value.scalar()) {
    product.scale *= inverted ? 1 / *number : *number;
  } else if (depth > 0 && (value.is("mul") || value.is("div"))) {
    collect(value.arg(0), inverted, depth - 1, product);
    collect(value.arg(1), inverted != value.is("div"), depth - 1, product);
  } else {
    (inverted ? product.divisors : product.factors).push_back(value);
  }
}

/// Looks through at most `depth` levels of products, since a factor may be a product that should stay whole.
Product as_product(Tensor value, int depth) {
  Product product;
  collect(value, false, depth, product);
  return product;
}

bool near(double value, double wanted) { return std::abs(value - wanted) <= 1e-6 * std::abs(wanted); }

struct Scaled {
  Tensor value;
  double scale = 1;
};

/// `value` without the constant numbers that it was multiplied or divided by.
Scaled without_scale(Tensor value) {
  Product product = as_product(value, 1);
  bool single = product.factors.size() == 1 && product.divisors.empty() && product.factors[0] != value;
  if (!single || product.factors[0].type() != value.type() || !std::isnormal(product.scale)) return {value};
  Scaled inner = without_scale(product.factors[0]);
  return {inner.value, inner.scale * product.scale};
}

struct Shifted {
  Tensor value;
  double shift = 0;
};

/// `value` without the constant number that was added to it.
Shifted without_shift(Tensor value) {
  for (size_t side = 0; value.is("add") && side < 2; ++side) {
    if (std::optional<double> shift = value.arg(side).scalar()) return {value.arg(1 - side), *shift};
  }
  return {value};
}

/// The axes, if `value` is a mean of `of`.
std::optional<Axes> mean_axes(Tensor value, const std::function<bool(Tensor)>& of) {
  std::optional<ops::Reduce> reduce = value.as<ops::Reduce>();
  return reduce && reduce->kind == "mean" && of(value.arg(0)) ? std::optional(reduce->axes) : std::nullopt;
}

/// Matches x / sqrt(mean(x * x) + epsilon), where x may be y - mean(y).
Tensor match_layer_norm(Tensor value, const Product& product) {
  if (product.scale != 1 || product.factors.size() != 1 || product.divisors.size() != 1) return value;
  Tensor x = product.factors[0], root = product.divisors[0];
  if (!root.is("sqrt") || x.type() != value.type()) return value;
  auto [variance, epsilon] = without_shift(root.arg(0));
  std::optional<Axes> axes =
      mean_axes(variance, [&](Tensor square) { return square.is("mul") && square.args() == std::vector{x, x}; });
  if (!axes) return value;
  bool center = x.is("sub") && mean_axes(x.arg(1), [&](Tensor y) { return y == x.arg(0); }) == axes;
  return call(ops::LayerNorm{*axes, epsilon, center}, {center ? x.arg(0) : x});
}

/// Matches 0.5 * x * (1 + erf(x / sqrt(2))).
Tensor match_gelu(Tensor value, const Product& product) {
  if (!near(product.scale, 0.5) || product.factors.size() != 2 || !product.divisors.empty()) return value;
  for (size_t side = 0; side < 2; ++side) {
    Tensor x = product.factors[side];
    auto [error, shift] = without_shift(product.factors[1 - side]);
    if (shift != 1 || !error.is("erf") || x.type() != value.type()) continue;
    auto [argument, scale] = without_scale(error.arg(0));
    if (argument == x && near(scale, 1 / std::numbers::sqrt2)) return gelu(x);
  }
  return value;
}

Function rewrite_products(const Function& function, Tensor (*match)(Tensor, const Product&)) {
  return rewrite(function, [&](Tensor value) {
    if (!is_float(value.dtype()) || (!value.is("mul") && !value.is("div"))) return value;
    for (int depth = 1; depth <= 3; ++depth) {
      if (Tensor matched = match(value, as_product(value, depth)); matched != value) return matched;
    }
    return value;
  });
}

/// select(mask, scale * matmul(queries, keys), filler) + bias.
struct Scores {
  Tensor queries, keys;
  double scale;
  std::optional<Tensor> bias{};
  /// Empty, or the mask and the filler.
  std::vector<Tensor> masking{};
};

/// Looks through at most `steps` biases and masks.
std::optional<Scores> match_scores(Tensor scores, int steps) {
  if (auto [dots, scale] = without_scale(scores); dots.is(ops::MatMul::name)) {
    Scaled queries = without_scale(dots.arg(0)), keys = without_scale(dots.arg(1));
    return Scores{queries.value, keys.value, scale * queries.scale * keys.scale};
  }
  for (size_t side = 0; scores.is("add") && steps > 0 && side < 2; ++side) {
    std::optional<Scores> matched = match_scores(scores.arg(side), steps - 1);
    if (!matched) continue;
    matched->bias = matched->bias ? *matched->bias + scores.arg(1 - side) : scores.arg(1 - side);
    return matched;
  }
  for (size_t side = 1; scores.is("select") && steps > 0 && side <= 2; ++side) {
    std::optional<Scores> matched = match_scores(scores.arg(side), steps - 1);
    if (!matched || !matched->masking.empty()) continue;
    Tensor mask = side == 1 ? scores.arg(0) : call("not", {scores.arg(0)});
    matched->masking = {mask, scores.arg(3 - side)};
    if (matched->bias) matched->bias = select(mask, *matched->bias, scalar_like(scores, 0));
    return matched;
  }
  return std::nullopt;
}

Tensor match_attention(Tensor value) {
  if (!value.is(ops::MatMul::name)) return value;
  Tensor weights = value.arg(0);
  bool guarded = weights.is("select") && weights.arg(0).is("is_nan") && weights.arg(0).arg(0) == weights.arg(2) &&
                 weights.arg(1).scalar() == 0 && weights.type() == weights.arg(2).type();
  if (guarded) weights = weights.arg(2);
  std::optional<ops::Softmax> softmax = weights.as<ops::Softmax>();
  if (!softmax || softmax->log || softmax->axes != Axes{-1}) return value;
  std::optional<Scores> scores = match_scores(weights.arg(0), 2);
  if (!scores) return value;
  std::vector<Tensor> args{scores->queries, scores->keys, value.arg(1)};
  if (scores->bias || !scores->masking.empty()) args.push_back(scores->bias ? *scores->bias : scalar_like(value, 0));
  args.append_range(scores->masking);
  return call(ops::Attention{scores->scale, guarded}, args);
}

}  // namespace

Function recognize_layer_norm(const Function& function) { return rewrite_products(function, match_layer_norm); }
Function recognize_gelu(const Function& function) { return rewrite_products(function, match_gelu); }
Function recognize_attention(const Function& function) { return rewrite(function, match_attention); }

}  // namespace gamut
