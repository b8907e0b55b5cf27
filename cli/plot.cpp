#include <gamut/support/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "plot.h"

namespace gamut::cli {
namespace {

std::string escaped(const std::string& text) {
  return join(text, "", [](char letter) {
    if (letter >= 0 && letter < ' ') return std::string(" ");
    return std::string_view("<>&").contains(letter) ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  });
}

/// Maps values to pixels, from one power of two to another.
struct Axis {
  double first_pixel, last_pixel;
  int low = INT32_MAX, high = INT32_MIN;

  void cover(double value) {
    low = std::min(low, static_cast<int>(std::floor(std::log2(value))));
    high = std::max({high, low + 1, static_cast<int>(std::ceil(std::log2(value)))});
  }
  double pixel(double value) const {
    return std::lerp(first_pixel, last_pixel, (std::log2(value) - low) / (high - low));
  }
  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int power = low; power <= high; power += 1 + (high - low) / 12) values.push_back(std::exp2(power));
    return values;
  }
};

std::string label(double x, double y, std::string_view anchor, const std::string& text,
                  std::string_view colour = "#333") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)"
                     "\n",
                     x, y, anchor, colour, escaped(text));
}

}  // namespace

std::string plot(const std::vector<Curve>& curves, const std::string& x_label, const std::string& y_label) {
  Axis across{80, 690}, up{350, 40};
  for (const Curve& curve : curves) {
    for (auto [x, y] : curve.points) across.cover(x), up.cover(y);
  }
  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 400" font-family="sans-serif" font-size="13">
<rect width="720" height="400" fill="white"/>
)";
  for (double x : across.ticks()) {
    svg += fmt::format(R"(<path d="M{:.1f} {}V{}" stroke="#ddd"/>)", across.pixel(x), up.first_pixel, up.last_pixel) +
           label(across.pixel(x), up.first_pixel + 18, "middle", fmt::format("{:.0f}", x));
  }
  for (double y : up.ticks()) {
    svg +=
        fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", across.first_pixel, up.pixel(y), across.last_pixel) +
        label(across.first_pixel - 8, up.pixel(y) + 4, "end", fmt::format("{:.4g}", y));
  }
  svg += label((across.first_pixel + across.last_pixel) / 2, 390, "middle", x_label) + label(10, 20, "start", y_label);
  constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"};
  for (const auto& [number, curve] : std::views::enumerate(curves)) {
    const char* colour = colours.at(number % colours.size());
    std::string points = join(curve.points, " ", [&](const auto& point) {
      return fmt::format("{:.1f},{:.1f}", across.pixel(point.first), up.pixel(point.second));
    });
    svg += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)", points, colour) +
           label(across.first_pixel + 10, up.last_pixel + 18 * static_cast<double>(number + 1), "start", curve.name,
                 colour);
  }
  return svg + "</svg>\n";
}

}  // namespace gamut::cli
