#include <gamut/passes/internal/weights.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <set>

namespace gamut {
namespace {

/// Stops at the first element that `narrow` gives nothing for.
template <class Narrow>
std::optional<Array> narrowed(const Array& weights, DType dtype, Narrow narrow) {
  std::span all(reinterpret_cast<const float*>(weights.data()), weights.size());
  if (!std::ranges::all_of(all, [&](float x) { return narrow(x).has_value(); })) return std::nullopt;
  Array result(dtype, weights.shape());
  std::ranges::transform(all, reinterpret_cast<uint16_t*>(result.data()),
                         [&](float x) { return narrow(x).value_or(0); });
  return result;
}

}  // namespace

bool looks_learned(const Array& weights) {
  constexpr int64_t samples = 2048, prime = 2'654'435'761;
  if (!is_float(weights.dtype()) || weights.size() < samples) return false;
  std::set<double> values;
  int64_t zeros = 0;
  for (int64_t i = 0; i < samples; ++i) {
    double value = weights.real_at(i * prime % weights.size());
    if (!std::isfinite(value)) return false;
    values.insert(value);
    zeros += value == 0 ? 1 : 0;
  }
  return zeros < samples / 3 && std::ssize(values) > samples / 8;
}

bool is_balanced(const Array& panels) {
  const std::vector<int64_t>& shape = panels.shape();
  if (shape.size() < 3) return false;
  int64_t width = shape.back(), rows = shape.end()[-2], columns = panels.size() / rows;
  auto at = [&](int64_t row, int64_t column) {
    return panels.real_at((column / width * rows + row) * width + column % width);
  };
  // The mean squares of lines, each from a sample.
  auto energies = [](int64_t lines, int64_t length, int64_t samples, auto element) {
    std::vector<double> all(lines);
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t i = 0; i < samples; ++i) all[line] += std::pow(element(line, i * length / samples), 2);
      all[line] /= static_cast<double>(samples);
    }
    return all;
  };
  std::vector<double> of_rows = energies(rows, columns, 256, at);
  std::vector<double> of_columns =
      energies(columns, rows, 48, [&](int64_t column, int64_t row) { return at(row, column); });
  // The last panel is filled up with zeros.
  while (std::ssize(of_columns) > columns - width + 1 && of_columns.back() == 0) of_columns.pop_back();
  double mean = std::ranges::fold_left(of_rows, 0.0, std::plus()) / static_cast<double>(rows);
  // A small row matters more: if it meets an outlier, every output has an error as many times larger.
  constexpr double row_ratio = 5, column_ratio = 12, least_mean = 1e-24;
  return mean > least_mean && std::ranges::min(of_rows) * row_ratio * row_ratio > mean &&
         std::ranges::min(of_columns) * column_ratio * column_ratio > mean;
}

Array narrowest(const Array& weights) {
  if (weights.dtype() != f32) return weights;
  auto as_bf16 = [](float x) {
    auto bits = std::bit_cast<uint32_t>(x);
    return (bits & UINT16_MAX) == 0 ? std::optional<uint16_t>(bits >> 16) : std::nullopt;
  };
  auto as_f16 = [](float x) {
    auto half = static_cast<_Float16>(x);
    return static_cast<float>(half) == x ? std::optional(std::bit_cast<uint16_t>(half)) : std::nullopt;
  };
  return narrowed(weights, DType::bf16, as_bf16)
      .or_else([&] { return narrowed(weights, DType::f16, as_f16); })
      .value_or(weights);
}

}  // namespace gamut
