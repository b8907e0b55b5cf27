#include <gamut/tuner/internal/splitting.h>

#include <algorithm>
#include <cmath>

namespace gamut {

Interval cell_around(int64_t feature, std::span<const int64_t> features, Interval range) {
  auto last_of = [](int64_t near, int64_t far) {
    return std::clamp(static_cast<int64_t>(std::sqrt(static_cast<double>(near) * static_cast<double>(far))), near,
                      far - 1);
  };
  for (int64_t other : features) {
    if (other < feature) range.low = std::max(range.low, last_of(other, feature) + 1);
    if (other > feature) range.high = std::min(range.high, last_of(feature, other));
  }
  return range;
}

std::vector<size_t> cheapest_path(const std::vector<std::vector<double>>& costs,
                                  const std::vector<double>& switch_costs) {
  auto cheapest = [](const std::vector<double>& row) -> size_t { return std::ranges::min_element(row) - row.begin(); };
  std::vector<std::vector<double>> totals = costs;
  auto came_from = [&](size_t place, size_t candidate) {
    const std::vector<double>& before = totals[place - 1];
    return before[cheapest(before)] + switch_costs[place] < before[candidate] ? cheapest(before) : candidate;
  };
  for (size_t place = 1; place < costs.size(); ++place) {
    for (size_t candidate = 0; candidate < costs[place].size(); ++candidate) {
      size_t previous = came_from(place, candidate);
      totals[place][candidate] += totals[place - 1][previous] + (previous == candidate ? 0 : switch_costs[place]);
    }
  }
  std::vector<size_t> path(costs.size(), cheapest(totals.back()));
  for (size_t place = costs.size() - 1; place > 0; --place) path[place - 1] = came_from(place, path[place]);
  return path;
}

}  // namespace gamut
