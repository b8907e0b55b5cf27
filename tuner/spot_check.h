#pragma once

#include <gamut/ir/program.h>

#include <optional>
#include <random>

namespace gamut {

/// Describes the first element that is not close to its expected value, if there is one. Floats may differ by a small
/// part of the largest; NaNs, infinities and integers must match.
std::optional<std::string> first_difference(const Array& got, const Array& expected);

/// The reference evaluator's values for some elements of a kernel's output: random ones, and ones on its edges.
class SpotCheck {
 public:
  SpotCheck(const Kernel& kernel, std::span<const Array> inputs, const Bindings& sizes, std::mt19937_64& random);

  /// Says how the output at this address is wrong, if it is.
  std::optional<std::string> judge(const void* output) const;
  /// Whether the inputs lie outside the domain of some function, so that they give NaNs.
  bool expects_nan() const;

 private:
  DType dtype_;
  std::vector<std::vector<int64_t>> points_;
  std::vector<int64_t> positions_;
  std::vector<Scalar> expected_;
};

/// The lowest and the highest of some floats.
using Spread = std::pair<double, double>;

/// Floats within `spread`, and integers that are 0 or 1, which makes them valid as masks and as indices.
Array random_array(DType dtype, const std::vector<int64_t>& shape, std::mt19937_64& random, Spread spread = {-1, 1});

}  // namespace gamut
