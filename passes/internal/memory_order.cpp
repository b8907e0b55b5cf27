#include <gamut/ir/ops.h>
#include <gamut/passes/internal/memory_order.h>
#include <gamut/passes/internal/plan_state.h>

#include <ranges>

namespace gamut {
namespace {

/// The axes that a node wants last in memory, given those of the nodes before it. Empty if it has no preference.
Axes inner_axes(const Node& node, const std::vector<Axes>& earlier) {
  if (auto store = node.op.as<ops::Store>()) return store->inner;
  const std::string& name = node.op.name;
  if (name == ops::PackedConv::name) return {1, 2};
  if (name == ops::Conv::name || name == ops::Pool::name || name == ops::Pad::name) return {1};
  if (!node.formula || name == ops::MatMul::name || name == ops::PackedMatMul::name || name == ops::Attention::name ||
      name == ops::PackWeights::name) {
    return {};
  }
  for (const Expr& read : find_all(node.formula->body, Expr::Kind::load)) {
    Axes inner;
    for (int64_t theirs : earlier[node.args[argument_position(read->name).value_or(0)]]) {
      for (int64_t axis = 0; axis < node.type.rank(); ++axis) {
        if (!contains(inner, axis) && depends_on(read->dims[theirs], node.formula->axes[axis])) inner.push_back(axis);
      }
    }
    if (!inner.empty()) return inner;
  }
  return {};
}

}  // namespace

Shape MemoryOrder::strides(const Shape& shape) const {
  Shape arranged = dense_strides(arrange(held(shape))), strides(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) strides[axes[i]] = arranged[i];
  return strides;
}

std::vector<MemoryOrder> choose_memory_orders(const Function& function) {
  std::vector<Axes> inner;
  std::vector<MemoryOrder> orders = map(function.nodes, [&](const Node& node) {
    const Axes& last = inner.emplace_back(inner_axes(node, inner));
    MemoryOrder plain{axes_from(0, node.type.rank())}, order = plain;
    std::erase_if(order.axes, [&](int64_t axis) { return contains(last, axis); });
    order.axes.append_range(last);
    Axes moving = order.axes;
    std::erase_if(moving, [&](int64_t axis) { return node.type.shape[axis] == 1; });
    return std::ranges::is_sorted(moving) ? plain : order;
  });
  for (const auto& [input, output] : std::views::zip(function.kept_inputs(), function.kept_outputs())) {
    orders[input.node].room = plan_state(function, input, output).room;
    if (orders[input.node].room) orders[output.node] = orders[input.node];
  }
  return orders;
}

}  // namespace gamut
