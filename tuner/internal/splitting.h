#pragma once

#include <gamut/ir/facts.h>

#include <span>

/// Turns times at a few values of a feature into choices for its whole range.
namespace gamut {

/// The part of `range` that is nearer to `feature`, by ratio, than to any other of `features`.
Interval cell_around(int64_t feature, std::span<const int64_t> features, Interval range);

/// For each representative, the candidate to use, given `costs[representative][candidate]`. Each change of candidate
/// between neighbours costs `switch_cost`, which keeps the variants few and stops noise from picking them.
std::vector<size_t> cheapest_path(const std::vector<std::vector<double>>& costs,
                                  const std::vector<double>& switch_costs);

}  // namespace gamut
