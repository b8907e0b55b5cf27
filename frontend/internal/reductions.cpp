#include <gamut/frontend/internal/translations.h>
#include <gamut/ir/control.h>

namespace gamut::onnx {
namespace {

/// A reduction whose axes became an input in opset `since`.
template <class Reduce>
Translation reduction(int64_t since, const Reduce& over) {
  return [=](const Call& node) {
    Tensor x = node.input();
    Axes axes = node.attribute_or_input("axes", 1, since).value_or(Axes{});
    if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = axes_from(0, x.rank());
    x = cast(x.dtype(), over(x, axes));
    return node.flag("keepdims", true) ? x : squeeze(x, axes);
  };
}

Translation plain(const std::string& kind, int64_t since = 18) {
  return reduction(since, [=](Tensor x, const Axes& axes) { return reduce(kind, x, axes); });
}

Tensor real(Tensor x) { return is_float(x.dtype()) ? x : cast(f64, x); }

Tensor log_sum_exp(Tensor x, const Axes& axes) {
  Tensor peak = reduce("max", real(x), axes), shift = where(call("abs", {peak}) < infinity, peak, 0);
  return call("log", {reduce("sum", call("exp", {real(x) - shift}), axes)}) + shift;
}

/// The first or the last position of the `kind` (min or max) along `axis`, which stays with size 1.
Tensor position_of(const std::string& kind, Tensor x, int64_t axis, bool last) {
  Tensor found = equals(x, reduce(kind, x, {axis}));
  if (is_float(x.dtype())) found = found | call("is_nan", {x});
  Tensor positions = iota(x.builder(), x.dim(axis), x.rank() - 1 - normalize_axis(axis, x.rank()), i32);
  return cast(i64, reduce(last ? "max" : "min", where(found, positions, last ? 0 : max_elements), {axis}));
}

Translation arg(const std::string& kind) {
  return [=](const Call& node) {
    int64_t axis = node.integer("axis", 0);
    node.require(at_most(1, node.input().dim(axis)));
    Tensor position = position_of(kind, node.input(), axis, node.flag("select_last_index"));
    return node.flag("keepdims", true) ? position : squeeze(position, {axis});
  };
}

/// Before opset 13, all the axes from `axis` on count as one.
Axes softmax_axes(const Call& node) {
  int64_t rank = node.input().rank();
  return node.opset() < 13 ? axes_from(normalize_axis(node.integer("axis", 1), rank), rank)
                           : Axes{normalize_axis(node.integer("axis", -1), rank)};
}

Translation softmax_of(bool log) {
  return [=](const Call& node) { return call(ops::Softmax{softmax_axes(node), log}, {node.input()}); };
}

Tensor translate_hardmax(const Call& node) {
  Tensor x = node.input();
  Axes axes = softmax_axes(node);
  Dim length = product(sizes_of(x, axes.front(), axes.back() + 1));
  Tensor rows = reshape(x, {product(sizes_of(x, 0, axes.front())), length, product(sizes_of(x, axes.back() + 1))});
  return reshape(cast(x.dtype(), equals(iota(node.builder(), length, 1), position_of("max", rows, 1, false))),
                 x.shape());
}

Translation running(const std::string& kind, double identity) {
  return [=](const Call& node) {
    Axes given = node.integers(1);
    if (given.size() != 1) fail("it needs one axis");
    int64_t axis = given[0];
    auto turned = [&](Tensor x) { return node.flag("reverse") ? reversed(x, axis) : x; };
    Tensor x = turned(node.input());
    return turned(accumulate(kind, node.flag("exclusive") ? pad(x, axis, 1, -1, identity) : x, axis));
  };
}

Tensor translate_log_cum_sum_exp(const Call& node) {
  int64_t axis = node.integer("axis", 0);
  Tensor x = move_axis(node.input(), axis, 0), nothing = expand(scalar_like(x, -infinity), sizes_of(x, 1));
  Tensors results = loop(node.builder(), {node.name(), x.dim(0), {nothing}},
                         [&](Builder& body, const Dim& step, const Tensors& so_far) {
                           Tensor next = element_in(body, x, 0, step), high = larger(so_far[0], next);
                           Tensor rest = node.apply("Log1p", {call("exp", {smaller(so_far[0], next) - high})});
                           return Tensors(2, select(equals(call("abs", {high}), infinity), high, high + rest));
                         });
  return move_axis(results[1], 0, axis);
}

Tensor log_likelihood_loss(const Call& node, Tensor scores) {
  Tensor target = cast(i64, node.input(1));
  Tensor counts =
      node.attribute("ignore_index") ? !equals(target, Dim(node.integer("ignore_index", 0))) : equals(target, target);
  Tensor label = where(counts, target, 0);
  Tensor weight = where(counts, node.has_input(2) ? gather(node.input(2), label) : scalar_like(scores, 1), 0);
  Tensor picked = squeeze(call(ops::GatherElements{1}, {scores, unsqueeze(label, {1})}), {1});
  Tensor loss = where(counts, -picked * weight, 0);
  std::string how = node.choice("reduction", {"mean", "sum", "none"});
  if (how == "none") return loss;
  return how == "sum" ? reduce_all("sum", loss) : reduce_all("sum", loss) / reduce_all("sum", weight);
}

Tensors translate_cross_entropy(const Call& node) {
  Tensor scores = call(ops::Softmax{{1}, true}, {node.input()});
  return {log_likelihood_loss(node, scores), scores};
}

}  // namespace

Translations reduction_translations() {
  return {
      {"ArgMax", arg("max")},
      {"ArgMin", arg("min")},
      {"CumProd", running("running_product", 1)},
      {"CumSum", running("running_sum", 0)},
      {"Hardmax", translate_hardmax},
      {"LogCumSumExp", translate_log_cum_sum_exp},
      {"LogSoftmax", softmax_of(true)},
      {"NegativeLogLikelihoodLoss", [](const Call& node) { return log_likelihood_loss(node, node.input()); }},
      {"ReduceL1", reduction(18, [](Tensor x, const Axes& axes) { return reduce("sum", call("abs", {x}), axes); })},
      {"ReduceL2",
       reduction(18, [](Tensor x, const Axes& axes) { return call("sqrt", {real(reduce("sum", x * x, axes))}); })},
      {"ReduceLogSum",
       reduction(18, [](Tensor x, const Axes& axes) { return call("log", {real(reduce("sum", x, axes))}); })},
      {"ReduceLogSumExp", reduction(18, log_sum_exp)},
      {"ReduceMax", plain("max")},
      {"ReduceMean", plain("mean")},
      {"ReduceMin", plain("min")},
      {"ReduceProd", plain("product")},
      {"ReduceSum", plain("sum", 13)},
      {"ReduceSumSquare", reduction(18, [](Tensor x, const Axes& axes) { return reduce("sum", x * x, axes); })},
      {"Softmax", softmax_of(false)},
      {"SoftmaxCrossEntropyLoss", translate_cross_entropy},
  };
}

}  // namespace gamut::onnx
