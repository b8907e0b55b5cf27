#include <gamut/ir/builder.h>
#include <gamut/passes/passes.h>

#include <utility>

namespace gamut {
namespace {

Tensor swap_last_axes(Tensor x) {
  Axes order = axes_from(0, x.rank());
  std::swap(order.end()[-1], order.end()[-2]);
  return transpose(x, order);
}

Tensor channels_last(Tensor x) { return call(ops::Store{{1}}, {x}); }

Tensor repeat_channels(Tensor x, int64_t times) {
  return x.builder().custom({x}, [&](Sizes&, std::span<const Formula> args) {
    Shape shape = x.shape();
    shape[1] = shape[1] * times;
    return compute(shape, [&](Index index) {
      index[1] = index[1] / times;
      return args[0](index);
    });
  });
}

Tensor pack_product(Tensor product, int64_t lanes) {
  Tensor weights = product.arg(1);
  if (!weights.constant() || weights.rank() != 2 || weights.dim(1).offset() < lanes) return product;
  return call(ops::PackedMatMul{weights.dim(1).offset()}, {product.arg(0), call(ops::PackWeights{lanes}, {weights})});
}

Tensor pack_convolution(Tensor value, ops::Conv conv, int64_t lanes) {
  Tensor x = value.arg(0), weights = value.arg(1);
  if (conv.outputs_last || !weights.dim(0).is_constant() || weights.type().size() == 0) return value;
  int64_t rank = weights.rank(), columns = weights.dim(0).offset() / conv.groups;
  if (weights.dim(1) == 1 && (columns == 1 || (conv.groups > 1 && columns < lanes))) {
    if (columns > 1) x = repeat_channels(x, columns);
    conv.groups *= columns;
    conv.outputs_last = true;
    Axes order = axes_from(1, rank);
    order.push_back(0);
    return call(conv, {channels_last(x), transpose(weights, order)});
  }
  // A padded copy costs less than a test in the innermost loop, and makes each row of the window one run.
  Shape no_pads(conv.window.pads.size(), 0);
  if (conv.window.pads != no_pads) x = call(ops::Pad{std::exchange(conv.window.pads, no_pads)}, {x});
  x = channels_last(x);
  Shape size(weights.shape().begin() + 2, weights.shape().end());
  Tensor grouped = reshape(weights, {conv.groups, columns, weights.dim(1), product(size)});
  Tensor matrices = reshape(transpose(grouped, {0, 3, 2, 1}), {conv.groups, product(size) * weights.dim(1), columns});
  Tensor panels = call(ops::PackWeights{std::min(lanes, columns)}, {matrices});
  return reshape(call(ops::PackedConv{conv.window, size, columns}, {x, panels}), value.shape());
}

}  // namespace

Function pack_weights(const Function& function, const Target& target) {
  Function packed = rewrite(function, [&](Tensor value) {
    int64_t lanes = std::min(target.lanes(value.dtype()), target.lanes(f32));
    if (auto conv = value.as<ops::Conv>()) return pack_convolution(value, *conv, lanes);
    if (value.is(ops::Pool::name)) return call(value.node().op, {channels_last(value.arg(0))});
    return value.is(ops::MatMul::name) ? pack_product(value, lanes) : value;
  });
  return fold_constants(eliminate_common_subexpressions(packed));
}

Function transpose_biases(const Function& function) {
  return eliminate_common_subexpressions(rewrite(function, [](Tensor value) {
    std::vector<Tensor> args = value.args();
    if (!value.is(ops::Attention::name) || args.size() < 4) return value;
    Tensor& bias = args.back();
    bool done = bias.is(ops::Transpose::name) && bias.arg(0).is(ops::Store::name);
    if (done || bias.rank() < 2 || bias.dim(-2) == 1 || bias.dim(-1) == 1) return value;
    bias = swap_last_axes(call(ops::Store{}, {swap_last_axes(bias)}));
    return call(value.node().op, args);
  }));
}

}  // namespace gamut
