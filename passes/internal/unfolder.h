#pragma once

#include <gamut/ir/graph.h>

namespace gamut {

/// Follows formulas back through arithmetic on indices, and on a mask if it is given one. Exporters spell both in too
/// many ways to match patterns.
class Unfolder {
 public:
  explicit Unfolder(const Function& function, NodeId mask = -1);

  /// An element in terms of the mask, of indices, and of the nodes that it cannot see through. It loads each by the
  /// `argument_name` of its id.
  Expr element(NodeId id, const Index& index);
  /// The same for a part of the formula of `call`.
  Expr within(NodeId call, const Expr& part);
  /// What such an expression is if the mask is 0 at this place. A product by 0 counts as 0.
  Expr if_padded(const Expr& expr, const Dim& row, const Dim& position) const;

 private:
  Expr fold(const Expr& expr) const;
  Expr fold_indices(const Expr& expr, const Dim& a, const Dim& b) const;

  const Function& function_;
  NodeId mask_;
  std::vector<bool> transparent_;
  std::map<std::pair<NodeId, Index>, Expr> known_;
};

/// Whether a score is, or has had added to it, a number so low that it stands for a key that is not there.
bool removes_key(const Expr& score);

}  // namespace gamut
