#pragma once

#include <gamut/ir/builder.h>

/// Loops and branches. Each body is a function of its own, whose conditions are checked only when it runs. It reads
/// the tensors around it through `Builder::capture`.
namespace gamut {

struct LoopHeader {
  /// The stem of the names of the loop's dims.
  std::string name;
  /// The most iterations.
  Dim limit;
  /// The first values of the tensors that pass from one iteration to the next. Their sizes may change.
  std::vector<Tensor> carried{};
  /// Whether the first of those is a bool that ends the loop once it is false.
  bool conditional = false;
};

/// Gives the next values of the carried tensors, then any others to collect. It may be called more than once.
using LoopBody =
    std::function<std::vector<Tensor>(Builder& body, const Dim& iteration, const std::vector<Tensor>& carried)>;

/// The last values of the carried tensors, then each collected one with a new first axis for the iterations.
std::vector<Tensor> loop(Builder& builder, const LoopHeader& header, const LoopBody& step);

using BranchBody = std::function<std::vector<Tensor>(Builder& body)>;

/// The results of `yes` if `condition` is 1, and of `no` if it is 0. They must agree in dtype and rank.
std::vector<Tensor> branch(Builder& builder, const std::string& name, const Dim& condition, const BranchBody& yes,
                           const BranchBody& no);

}  // namespace gamut
