#include <gamut/support/builtins.h>
#include <gamut/support/fourier.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace gamut {
namespace {

/// Integers wrap, which only unsigned ones may do in C++.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

constexpr auto plus = []<class T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b)); };
constexpr auto times = []<class T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b)); };

template <class T>
class Rows {
 public:
  Rows(const BuiltinCall& call, void* const* tensors, int64_t first, int64_t last)
      : n_(call.n), width_(call.width), count_(call.count), tensors_(tensors), first_(first), last_(last) {}

  void run(Builtin builtin) const {
    switch (builtin) {
      case Builtin::running_sum: return accumulate(plus);
      case Builtin::running_product: return accumulate(times);
      case Builtin::scatter: return scatter([](T, T update) { return update; });
      case Builtin::scatter_add: return scatter(plus);
      case Builtin::scatter_mul: return scatter(times);
      case Builtin::scatter_min: return scatter([](T a, T b) { return b < a || std::isnan(b) ? b : a; });
      case Builtin::scatter_max: return scatter([](T a, T b) { return a < b || std::isnan(b) ? b : a; });
      case Builtin::sort_up: return sort(1);
      case Builtin::sort_down: return sort(-1);
      default:
        if constexpr (std::is_floating_point_v<T>) run_on_floats(builtin);
    }
  }

 private:
  void run_on_floats(Builtin builtin) const {
    if (builtin == Builtin::suppress) suppress();
    if (builtin == Builtin::determinant) determinant();
    if (builtin == Builtin::fourier) fourier();
  }

  template <class Element = T>
  std::span<Element> row_of(size_t tensor, int64_t row, int64_t length) const {
    return {static_cast<Element*>(tensors_[tensor]) + row * length, static_cast<size_t>(length)};
  }

  void accumulate(auto combine) const {
    for (int64_t row = first_; row < last_; ++row) {
      std::span<T> x = row_of(0, row, n_ * width_), totals = row_of(1, row, n_ * width_);
      for (int64_t i = 0; i < n_ * width_; ++i) totals[i] = i < width_ ? x[i] : combine(totals[i - width_], x[i]);
    }
  }

  void scatter(auto combine) const {
    for (int64_t row = first_; row < last_; ++row) {
      std::span<T> result = row_of(3, row, n_ * width_);
      std::ranges::copy(row_of(0, row, n_ * width_), result.begin());
      for (int64_t i = 0; i < count_; ++i) {
        int64_t position = row_of<int64_t>(1, row, count_)[i];
        if (position < 0 || position >= n_) continue;
        std::span<T> target = result.subspan(position * width_, width_);
        std::ranges::transform(target, row_of(2, row * count_ + i, width_), target.begin(), combine);
      }
    }
  }

  /// Puts the first `count` of `positions` in order.
  static void order(std::span<int64_t> positions, int64_t count, const T* keys, int64_t width, int direction) {
    auto before = [=](int64_t a, int64_t b) {
      for (int64_t i = 0; i < width; ++i) {
        T x = keys[a * width + i], y = keys[b * width + i];
        int sign = (x > y || std::isnan(x) ? 1 : 0) - (y > x || std::isnan(y) ? 1 : 0);
        if (sign != 0) return sign != direction;
      }
      return a < b;
    };
    // A heap is quickest for a few, and slowest for many.
    if (count < std::ssize(positions) / 8) {
      std::ranges::partial_sort(positions, positions.begin() + count, before);
    } else {
      std::ranges::sort(positions, before);
    }
  }

  void sort(int direction) const {
    for (int64_t row = first_; row < last_; ++row) {
      std::span<int64_t> positions = row_of<int64_t>(1, row, n_);
      std::ranges::iota(positions, 0);
      order(positions, std::max<int64_t>(count_, 0), row_of(0, row, n_ * width_).data(), width_, direction);
    }
  }

  void suppress() const {
    std::span<T> limits = row_of(2, 0, 3);
    for (int64_t row = first_; row < last_; ++row) {
      std::span<T> scores = row_of(0, row, n_), corners = row_of(1, row / count_, n_ * 4);
      auto overlap = [&](int64_t a, int64_t b) {
        auto side = [&](int axis) {
          T low = std::max(corners[4 * a + axis], corners[4 * b + axis]);
          return std::max<T>(std::min(corners[4 * a + axis + 2], corners[4 * b + axis + 2]) - low, 0);
        };
        return side(0) * side(1);
      };
      std::span<int64_t> positions = row_of<int64_t>(3, row, n_);
      int64_t candidates = 0, taken = 0;
      for (int64_t i = 0; i < n_; ++i) {
        if (scores[i] > limits[0]) positions[candidates++] = i;
      }
      order(positions.first(candidates), candidates, scores.data(), 1, -1);
      for (int64_t box : positions.first(candidates)) {
        if (static_cast<T>(taken) >= limits[2]) break;
        auto hides = [&](int64_t other) {
          T shared = overlap(box, other);
          return shared > 0 && shared / (overlap(box, box) + overlap(other, other) - shared) > limits[1];
        };
        if (std::ranges::none_of(positions.first(taken), hides)) positions[taken++] = box;
      }
      std::ranges::fill(positions.subspan(taken), -1);
    }
  }

  /// Gaussian elimination with partial pivoting.
  void determinant() const {
    std::vector<double> matrix(n_ * n_);
    auto at = [&](int64_t i, int64_t j) -> double& { return matrix[i * n_ + j]; };
    for (int64_t row = first_; row < last_; ++row) {
      std::ranges::copy(row_of(0, row, n_ * n_), matrix.begin());
      double result = 1;
      for (int64_t k = 0; k < n_ && result != 0; ++k) {
        int64_t pivot = k;
        for (int64_t i = k; i < n_; ++i) pivot = std::abs(at(i, k)) > std::abs(at(pivot, k)) ? i : pivot;
        if (pivot != k) std::swap_ranges(&at(k, 0), &at(k, 0) + n_, &at(pivot, 0));
        result *= pivot == k ? at(k, k) : -at(k, k);
        for (int64_t i = k + 1; i < n_; ++i) {
          double factor = at(i, k) / at(k, k);
          for (int64_t j = k; j < n_; ++j) at(i, j) -= factor * at(k, j);
        }
      }
      row_of(1, row, 1)[0] = static_cast<T>(result);
    }
  }

  void fourier() const {
    Fourier plan(n_);
    for (int64_t row = first_; row < last_; ++row) {
      std::ranges::copy(row_of<std::complex<T>>(0, row, n_), plan.values().begin());
      plan.transform();
      std::ranges::transform(plan.values(), row_of<std::complex<T>>(1, row, n_).begin(),
                             [](Fourier::Complex value) { return std::complex<T>(value); });
    }
  }

  int64_t n_, width_, count_;
  void* const* tensors_;
  int64_t first_, last_;
};

}  // namespace

void run_builtin(const BuiltinCall& call, void* const* tensors, int64_t first, int64_t last) {
  auto builtin = static_cast<Builtin>(call.builtin);
  if (builtin == Builtin::entropy) {
    std::random_device source;
    *static_cast<uint64_t*>(tensors[0]) = std::uniform_int_distribution<uint64_t>()(source);
    return;
  }
  with_type(static_cast<DType>(call.dtype), [&]<class T>(T) { Rows<T>(call, tensors, first, last).run(builtin); });
}

}  // namespace gamut
