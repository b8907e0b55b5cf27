#pragma once

#include <gamut/ir/program.h>
#include <gamut/passes/internal/fusion.h>
#include <gamut/passes/lower.h>

#include <set>
#include <unordered_map>

namespace gamut {

/// The kernels and constants of a program, each kept once.
class Pools {
 public:
  Pools(Program& program, Algorithms algorithms) : program_(program), algorithms_(algorithms) {}
  size_t add(const Kernel& kernel);
  size_t add(const Array& constant);
  const Kernel& kernel(size_t index) const { return program_.kernels[index]; }
  /// Notes in `kernel` what the weights among these buffers, its inputs, allow.
  void judge_weights(Kernel& kernel, const Routine& routine, const std::vector<size_t>& buffers) const;

 private:
  Program& program_;
  Algorithms algorithms_;
  std::map<std::string, size_t> kernels_;
  std::unordered_map<Array, size_t, Array::Hash> constants_;
};

/// Builds the expression of one piece, reaching through fused calls down to buffers.
class Inliner {
 public:
  Inliner(const Function& function, const Fusion& fusion, NodeId stored, std::function<size_t(NodeId)> buffer_of)
      : function_(function), fusion_(fusion), stored_(stored), buffer_of_(std::move(buffer_of)) {}

  Expr element(NodeId id, const Index& index);
  const std::vector<size_t>& inputs() const { return inputs_; }
  /// The calls that do arithmetic, in order.
  const std::set<NodeId>& calls() const { return calls_; }

 private:
  Expr expand(NodeId id, const Index& index);

  const Function& function_;
  const Fusion& fusion_;
  NodeId stored_;
  std::function<size_t(NodeId)> buffer_of_;
  std::vector<size_t> inputs_;
  std::set<NodeId> calls_;
  std::map<std::pair<NodeId, Index>, Expr> known_;
};

/// The conditions under which a formula gets a kernel of its own, and what is known in each. Symbols that broadcast are
/// usually equal, and a kernel that may assume so has plain strides and fewer loops.
std::vector<std::pair<Condition, Facts>> cases_for(const Formula& formula, const Facts& facts);

}  // namespace gamut
