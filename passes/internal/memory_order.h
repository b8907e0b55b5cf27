#pragma once

#include <gamut/ir/graph.h>
#include <gamut/support/functional.h>

namespace gamut {

/// The order in memory of a tensor's axes.
struct MemoryOrder {
  /// Outermost first.
  Axes axes;

  bool is_plain() const { return std::ranges::is_sorted(axes); }
  /// One dim for each axis, outermost first.
  Shape arrange(const Shape& dims) const {
    return map(axes, [&](int64_t axis) { return dims[axis]; });
  }
  Dim offset(const Index& index, const Shape& shape) const { return flatten(arrange(index), arrange(shape)); }
  /// For each axis, in the tensor's own order.
  Shape strides(const Shape& shape) const;
  bool operator==(const MemoryOrder&) const = default;
};

/// For each node. Convolutions and pools keep their channels innermost, a `store` says what it keeps there, and any
/// other call follows its arguments, so that a network stays in one layout from end to end.
std::vector<MemoryOrder> choose_memory_orders(const Function& function);

}  // namespace gamut
