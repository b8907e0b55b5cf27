#pragma once

#include <gamut/ir/graph.h>
#include <gamut/ir/stages.h>

#include <span>
#include <vector>

/// The reference evaluator: slow, and plain enough to trust. Sums accumulate in double precision.
namespace gamut {

/// The elements at these row-major offsets of the last stage. Only what they need is computed. A `pick` that is out
/// of range is clamped, as it is in compiled code.
std::vector<Scalar> evaluate_at(const Stages& stages, std::span<const Array> args, const Bindings& sizes,
                                std::span<const int64_t> offsets);

/// Whether a call on constants always has the same value, and one that is not much larger than they are.
bool is_worth_folding(const Function& function, const Node& call);

/// The value of a call that has a formula or is native. Fails, naming the node, if it indexes out of range.
Array evaluate(const Node& call, std::span<const Array> args, const Bindings& sizes);

/// The outputs of a function, in order.
std::vector<Array> evaluate(const Function& function, std::span<const Array> inputs);

}  // namespace gamut
