#include <gamut/support/fourier.h>

#include <algorithm>
#include <bit>
#include <numbers>

namespace gamut {
namespace {

/// The standard product also recovers infinities from NaNs, in a call for each one.
Fourier::Complex times(Fourier::Complex a, Fourier::Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Fourier::Complex turn(size_t part, size_t whole) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(part % whole) / static_cast<double>(whole));
}

}  // namespace

Fourier::Fourier(size_t length)
    : length_(length), work_(std::has_single_bit(length) ? length : std::bit_ceil(2 * length)) {
  size_t padded = work_.size();
  for (size_t i = 0; i < padded / 2; ++i) roots_.push_back(turn(i, padded));
  if (padded == length) return;
  filter_.resize(padded);
  for (size_t i = 0; i < length; ++i) {
    chirp_.push_back(turn(i * i, 2 * length));
    filter_[i] = filter_[(padded - i) % padded] = std::conj(chirp_[i]) / static_cast<double>(padded);
  }
  transform_padded(filter_);
}

void Fourier::transform() {
  std::span<Complex> signal = values();
  std::ranges::transform(signal, chirp_, signal.begin(), times);
  std::ranges::fill(std::span(work_).subspan(length_), 0);
  transform_padded(work_);
  if (filter_.empty()) return;
  // The inverse transform is the forward one between two conjugations.
  std::ranges::transform(work_, filter_, work_.begin(), [](Complex a, Complex b) { return std::conj(times(a, b)); });
  transform_padded(work_);
  std::ranges::transform(signal, chirp_, signal.begin(), [](Complex a, Complex b) { return times(std::conj(a), b); });
}

void Fourier::transform_padded(std::span<Complex> values) const {
  size_t size = values.size();
  for (size_t i = 1, reversed = 0; i < size; ++i) {
    reversed ^= size - (size >> (std::countr_zero(i) + 1));
    if (i < reversed) std::swap(values[i], values[reversed]);
  }
  for (size_t half = 1; half < size; half *= 2) {
    for (size_t start = 0, step = size / 2 / half; start < size; start += 2 * half) {
      for (size_t i = 0; i < half; ++i) {
        Complex even = values[start + i], odd = times(values[start + half + i], roots_[i * step]);
        values[start + i] = even + odd;
        values[start + half + i] = even - odd;
      }
    }
  }
}

}  // namespace gamut
