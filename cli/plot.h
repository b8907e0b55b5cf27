#pragma once

#include <string>
#include <vector>

namespace gamut::cli {

struct Curve {
  std::string name;
  /// In order of x. All values are positive.
  std::vector<std::pair<double, double>> points{};
};

/// An SVG picture, with both axes logarithmic.
std::string plot(const std::vector<Curve>& curves, const std::string& x_label, const std::string& y_label);

}  // namespace gamut::cli
