#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace gamut {

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples.at(samples.size() / 2) + samples.at((samples.size() - 1) / 2)) / 2;
}

/// Of samples that were taken in turn, so that drift cancels.
inline double median_ratio(std::span<const double> samples, std::span<const double> yardstick) {
  std::vector<double> ratios;
  std::ranges::transform(samples, yardstick, std::back_inserter(ratios), std::divides());
  return median(ratios);
}

/// 1 if there are no values.
inline double geometric_mean(std::span<const double> values) {
  double total = 0;
  for (double value : values) total += std::log(value) / static_cast<double>(values.size());
  return std::exp(total);
}

}  // namespace gamut
