#pragma once

#include <gamut/ir/program.h>
#include <gamut/support/functional.h>

namespace gamut {

/// The order in memory of a tensor's axes.
struct MemoryOrder {
  /// Outermost first.
  Axes axes;
  std::optional<Room> room{};

  bool is_plain() const { return std::ranges::is_sorted(axes) && !room; }
  /// The shape of the memory that a tensor takes.
  Shape held(const Shape& shape) const { return room ? room->around(shape) : shape; }
  /// One dim for each axis, outermost first.
  Shape arrange(const Shape& dims) const {
    return map(axes, [&](int64_t axis) { return dims[axis]; });
  }
  Dim offset(const Index& index, const Shape& shape) const { return flatten(arrange(index), arrange(held(shape))); }
  /// For each axis, in the tensor's own order.
  Shape strides(const Shape& shape) const;
  bool operator==(const MemoryOrder&) const = default;
};

/// For each node. Convolutions and pools keep their channels innermost, a `store` says what it keeps there, and any
/// other call follows its arguments, so that a network stays in one layout from end to end. State that
/// is appended in place keeps its room.
std::vector<MemoryOrder> choose_memory_orders(const Function& function);

}  // namespace gamut
