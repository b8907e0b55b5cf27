#pragma once

#include <gamut/passes/internal/memory_order.h>

#include <vector>

namespace gamut {

/// What one kernel call computes: the node `source`, written into the buffer of a stored node at these strides.
struct Piece {
  NodeId source;
  Dim offset;
  Shape strides;
  /// The order of the kernel's loops over the axes of `source`.
  MemoryOrder loops;
};

struct Fusion {
  /// For each call that gets a buffer, the pieces that fill it, of which one with no formula has none. Any other call
  /// is computed within those that use it.
  std::map<NodeId, std::vector<Piece>> pieces;
  /// For each node, how it lies in memory if it is stored.
  std::vector<MemoryOrder> orders;
};

/// Decides which calls are stored, given that the `required` ones are. It looks only at their formulas:
/// - Views are never stored; their readers index through them.
/// - Pointwise work joins its reader, unless that would compute an element twice.
/// - A call with a reduction takes in the pointwise work after it, and a kernel has at most one such call.
Fusion plan_fusion(const Function& function, const std::vector<NodeId>& required);

}  // namespace gamut
