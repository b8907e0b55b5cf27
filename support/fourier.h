#pragma once

#include <complex>
#include <span>
#include <vector>

namespace gamut {

/// The discrete Fourier transform of one length. Lengths other than powers of two take Bluestein's algorithm, so that
/// every length costs n log n.
class Fourier {
 public:
  using Complex = std::complex<double>;

  explicit Fourier(size_t length);
  /// Where the caller puts a signal, and finds its transform.
  std::span<Complex> values() { return std::span(work_).first(length_); }
  void transform();

 private:
  void transform_padded(std::span<Complex> values) const;

  size_t length_;
  std::vector<Complex> work_, roots_, chirp_, filter_;
};

}  // namespace gamut
