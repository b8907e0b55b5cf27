#include <gamut/ir/evaluate.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/spot_check.h>

#include <cmath>

namespace gamut {
namespace {

std::optional<std::string> first_difference(DType dtype, std::span<const Scalar> got, std::span<const Scalar> expected,
                                            const std::function<std::string(size_t)>& place) {
  constexpr double tolerance = 2e-4, floor = 1e-6;
  double largest = 0;
  for (Scalar value : expected) {
    if (is_float(dtype) && std::isfinite(value.real())) largest = std::max(largest, std::abs(value.real()));
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    double a = got[i].real(), b = expected[i].real();
    bool close =
        is_float(dtype) && (std::abs(a - b) <= tolerance * largest + floor || (std::isnan(a) && std::isnan(b)));
    if (got[i] != expected[i] && !close) {
      return fmt::format("{} is {}, not {}", place(i), to_string(got[i], dtype), to_string(expected[i], dtype));
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> first_difference(const Array& got, const Array& expected) {
  if (type_of(got) != type_of(expected)) return fmt::format("it is {}, not {}", type_of(got), type_of(expected));
  auto elements = [](const Array& array) {
    std::vector<Scalar> all;
    while (std::ssize(all) < array.size()) all.push_back(array.at(std::ssize(all)));
    return all;
  };
  return first_difference(got.dtype(), elements(got), elements(expected), [&](size_t offset) {
    return fmt::format("element {}", unflatten(static_cast<int64_t>(offset), type_of(got).shape));
  });
}

SpotCheck::SpotCheck(const Kernel& kernel, std::span<const Array> inputs, const Bindings& sizes,
                     std::mt19937_64& random)
    : dtype_(kernel.output().dtype()) {
  std::vector<int64_t> shape = evaluate(kernel.output().shape(), sizes), strides = evaluate(kernel.strides, sizes),
                       offsets;
  int64_t size = evaluate(product(kernel.output().shape()), sizes);
  if (size == 0) return;
  constexpr int64_t most_points = 96, affordable_work = 1 << 21;
  int64_t count = std::clamp<int64_t>(affordable_work / (evaluate(kernel.work(), sizes) / size + 1), 1, most_points);
  for (int64_t point = 0; point < count; ++point) {
    std::vector<int64_t>& index = points_.emplace_back();
    int64_t offset = 0, position = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      // Remainders of tiles lie near the ends.
      constexpr int64_t edge = 16;
      int64_t reach = point < 2 ? 1 : (point % 4 == 0 ? std::min(edge, shape[axis]) : shape[axis]);
      index.push_back(point == 1 ? 0 : shape[axis] - 1 - static_cast<int64_t>(random() % reach));
      offset = offset * shape[axis] + index.back();
      position += index.back() * strides[axis];
    }
    offsets.push_back(offset);
    positions_.push_back(position);
  }
  expected_ = evaluate_at(kernel.stages, inputs, sizes, offsets);
}

std::optional<std::string> SpotCheck::judge(const void* output) const {
  Array elements(dtype_, {max_elements}, output, nullptr);
  return first_difference(dtype_, map(positions_, [&](int64_t position) { return elements.at(position); }), expected_,
                          [&](size_t point) { return fmt::format("element [{}]", join(points_[point])); });
}

bool SpotCheck::expects_nan() const {
  return is_float(dtype_) && std::ranges::any_of(expected_, [](Scalar value) { return std::isnan(value.real()); });
}

Array random_array(DType dtype, const std::vector<int64_t>& shape, std::mt19937_64& random, Spread spread) {
  Array array(dtype, shape);
  // Large arrays repeat a block whose length is a prime, so that no tile or row lines up with it.
  constexpr int64_t period = 262'139;
  std::uniform_real_distribution<double> real(spread.first, spread.second);
  for (int64_t i = 0; i < std::min(array.size(), period); ++i) {
    array.set(i, is_float(dtype) ? Scalar::of_real(real(random)) : Scalar{static_cast<int64_t>(random() % 2)});
  }
  for (int64_t start = period; start < array.size(); start += period) {
    std::memcpy(array.data() + start * byte_size(dtype), array.data(),
                std::min(period, array.size() - start) * byte_size(dtype));
  }
  return array;
}

}  // namespace gamut
