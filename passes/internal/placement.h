#pragma once

#include <gamut/passes/internal/tokens.h>

/// How the positions of a mask, whose shape is `grid`, pass through calls.
namespace gamut {

/// Going by a shape alone. If the mask's length is a number, the shape must start as the mask's does.
std::optional<Placement> placement_by_shape(const Shape& shape, const Shape& grid);

/// Where the call's result has the positions that its argument number `arg` has at `placement`. Nothing unless each
/// element reads that argument only at its own position.
std::optional<Placement> placement_after(const Function& function, const Node& call, size_t arg,
                                         const Placement& placement, const Shape& grid);

/// The reverse, for a call other than a reshape.
std::optional<Placement> placement_before(const Function& function, const Node& call, size_t arg,
                                          const Placement& placement);

/// The loads of one argument in a call's formula.
std::vector<Expr> reads_of(const Node& call, size_t arg);

/// Whether part of the call's formula depends on the row or the position, if its result has them at `placement`.
bool varies(const Expr& part, const Node& call, const Placement& placement);

}  // namespace gamut
