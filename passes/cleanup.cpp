#include <gamut/ir/builder.h>
#include <gamut/ir/evaluate.h>
#include <gamut/passes/passes.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

Tensor fold_call(Tensor call) {
  std::vector<Tensor> args = call.args();
  if (call.constant() || !std::ranges::all_of(args, &Tensor::constant)) return call;
  if (!is_worth_folding(call.builder().function(), call.node())) return call;
  if (call.is(ops::Reshape::name)) {
    return call.builder().constant(args[0].constant()->reshaped(evaluate(call.shape(), {})));
  }
  return call.builder().constant(evaluate(call.node(), map(args, [](Tensor arg) { return *arg.constant(); }), {}));
}

Tensor canonical_transpose(Tensor call, Axes order) {
  Tensor x = call.arg(0);
  for (int64_t& axis : order) axis = normalize_axis(axis, x.rank());
  if (std::optional<ops::Transpose> inner = x.as<ops::Transpose>()) {
    for (int64_t& axis : order) axis = normalize_axis(inner->order[axis], x.rank());
    x = x.arg(0);
  }
  return std::ranges::is_sorted(order) ? x : transpose(x, order);
}

Tensor canonical_power(Tensor call) {
  Tensor x = call.arg(0);
  std::optional<double> exponent = x.type() == call.type() ? call.arg(1).scalar() : std::nullopt;
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  return exponent == -1 ? scalar_like(x, 1) / x : call;
}

/// Axes in order, each counted from the end.
Axes canonical_axes(Axes axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank) - rank;
  std::ranges::sort(axes);
  return axes;
}

template <class Reduction>
Tensor with_canonical_axes(Tensor value, Reduction op) {
  Axes given = std::exchange(op.axes, canonical_axes(op.axes, value.rank()));
  return given == op.axes ? value : call(op, value.args());
}

Tensor canonical_call(Tensor call) {
  if (call.is(ops::Reshape::name)) {
    Tensor x = call.arg(0);
    return reshape(x.is(ops::Reshape::name) ? x.arg(0) : x, call.shape());
  }
  if (auto op = call.as<ops::Transpose>()) return canonical_transpose(call, op->order);
  if (auto op = call.as<ops::Reduce>()) return with_canonical_axes(call, *op);
  if (auto op = call.as<ops::Softmax>()) return with_canonical_axes(call, *op);
  if (call.is("pow")) return canonical_power(call);
  bool may_be_identity = call.is(ops::Expand::name) || call.is(ops::Cast::name) ||
                         (call.is(ops::Slice::name) && call.as<ops::Slice>().value_or(ops::Slice{}).step == 1) ||
                         (call.is(ops::Concat::name) && call.args().size() == 1) ||
                         ((call.is("mul") || call.is("div")) && call.arg(1).scalar() == 1);
  return may_be_identity && call.type() == call.arg(0).type() ? call.arg(0) : call;
}

}  // namespace

Function specialize(const Function& function) { return rewrite(function, std::identity(), {.infer_again = true}); }
Function eliminate_dead_code(const Function& function) { return rewrite(function, std::identity()); }
Function fold_constants(const Function& function) { return rewrite(function, fold_call); }
Function canonicalize(const Function& function) { return rewrite(function, canonical_call); }

Function eliminate_common_subexpressions(const Function& function) {
  return rewrite(function, std::identity(), {.share_equal_nodes = true});
}

}  // namespace gamut
