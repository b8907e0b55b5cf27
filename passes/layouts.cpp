#include <gamut/ir/builder.h>
#include <gamut/passes/internal/weights.h>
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
  weights = product.builder().constant(narrowest(*weights.constant()));
  return call(ops::PackedMatMul{weights.dim(1).offset()}, {product.arg(0), call(ops::PackWeights{lanes}, {weights})});
}

bool packs_transpose_of(const Array& panels, const Array& table) {
  int64_t rows = table.shape()[0], depth = table.shape()[1], width = panels.shape()[2];
  if (panels.shape()[1] != depth || panels.shape()[0] != (rows + width - 1) / width) return false;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0, start = row / width * depth * width + row % width; i < depth; ++i) {
      if (convert(panels.at(start + i * width), panels.dtype(), table.dtype()) != table.at(row * depth + i)) {
        return false;
      }
    }
  }
  return true;
}

/// A language model often multiplies by the transpose of its embeddings. Those can then be looked up in the panels.
Function share_tied_tables(const Function& function) {
  return rewrite(function, [&](Tensor value) {
    const Array* table = value.is(ops::Gather::name) ? value.arg(0).constant() : nullptr;
    if (!table || table->shape().size() != 2) return value;
    for (const Node& node : function.nodes) {
      if (node.op.name != ops::PackedMatMul::name) continue;
      const Node& panels = function.nodes[node.args[1]];
      if (panels.kind != Node::Kind::constant || !packs_transpose_of(panels.data, *table)) continue;
      const Dim& width = panels.type.shape[2];
      Builder& builder = value.builder();
      Tensor view = builder.custom({builder.constant(panels.data)}, [&](Sizes&, std::span<const Formula> args) {
        return compute(value.arg(0).shape(),
                       [&](const Dim& row, const Dim& i) { return args[0](row / width, i, row % width); });
      });
      return cast(value.dtype(), call(value.node().op, {view, value.arg(1)}));
    }
    return value;
  });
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
  // Winograd's transform reads all the taps of a channel at once. Far apart, they would share one set of the cache.
  constexpr int64_t few_channels = 16;
  bool blocked = size == Shape{3, 3} && conv.window.strides == Axes{1, 1} && weights.dim(1) % few_channels == 0;
  Shape channels = blocked ? Shape{weights.dim(1) / few_channels, few_channels} : Shape{1, weights.dim(1)};
  Tensor grouped = reshape(weights, {conv.groups, columns, channels[0], channels[1], product(size)});
  Tensor matrices =
      reshape(transpose(grouped, {0, 2, 4, 3, 1}), {conv.groups, product(size) * weights.dim(1), columns});
  Tensor panels = call(ops::PackWeights{std::min(lanes, columns)}, {matrices});
  return reshape(call(ops::PackedConv{conv.window, size, columns, blocked ? few_channels : 0}, {x, panels}),
                 value.shape());
}

}  // namespace

Function pack_weights(const Function& function, const Target& target) {
  Function packed = rewrite(function, [&](Tensor value) {
    int64_t lanes = std::min(target.lanes(value.dtype()), target.lanes(f32));
    if (auto conv = value.as<ops::Conv>()) return pack_convolution(value, *conv, lanes);
    if (value.is(ops::Pool::name)) return call(value.node().op, {channels_last(value.arg(0))});
    return value.is(ops::MatMul::name) ? pack_product(value, lanes) : value;
  });
  return share_tied_tables(fold_constants(eliminate_common_subexpressions(packed)));
}

Function transpose_biases(const Function& function) {
  return eliminate_common_subexpressions(rewrite(function, [](Tensor value) {
    std::vector<Tensor> args = value.args();
    if (!value.is(ops::Attention::name)) return value;
    for (Tensor& bias : std::span(args).subspan(3)) {
      bool done = bias.is(ops::Transpose::name) && bias.arg(0).is(ops::Store::name);
      if (done || bias.rank() < 2 || bias.dim(-2) == 1 || bias.dim(-1) == 1) continue;
      bias = swap_last_axes(call(ops::Store{}, {swap_last_axes(bias)}));
    }
    return args == value.args() ? value : call(value.node().op, args);
  }));
}

}  // namespace gamut
