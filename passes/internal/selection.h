#pragma once

#include <gamut/ir/graph.h>
#include <gamut/ir/ops.h>

namespace gamut {

/// What a call takes from its first argument, if that is a fixed number of neighbouring positions that are sure to be
/// there, and it does nothing else. The axis counts from the start.
std::optional<ops::Slice> fixed_selection(const Function& function, const Node& node);

}  // namespace gamut
