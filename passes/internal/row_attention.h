#pragma once

#include <gamut/passes/internal/tokens.h>
#include <gamut/passes/internal/unfolder.h>

namespace gamut {

/// The scores of an attention whose keys are the positions of a mask.
class KeyScores {
 public:
  /// `keys` places the mask in the scores, [..., queries, keys].
  KeyScores(const Function& function, NodeId attention, const Placement& keys, const Shape& grid, Unfolder& unfolder);

  /// Whether its bias or its own mask removes every padded key.
  bool hides_padding() const { return hides_padding_; }

  /// The attention within each row, for the packed queries, keys and values in `packed`. `tensor_of` gives the padded
  /// tensor for a node that the bias is made of.
  Tensor attend_by_row(const Tokens& tokens, std::span<const Tensor, 3> packed,
                       const std::function<Tensor(NodeId)>& tensor_of) const;

  /// Those nodes.
  std::set<NodeId> sources() const;

 private:
  Tensor in_row(const Expr& term, Builder& body, const Tokens::Row& row,
                const std::function<Tensor(NodeId)>& tensor_of) const;

  const Node& node_;
  Split split_;
  /// A variable for each part of the split.
  Index parts_;
  /// The elements of the arguments after the values.
  std::vector<Expr> terms_;
  bool hides_padding_ = false;
};

}  // namespace gamut
