#pragma once

#include <gamut/support/dtype.h>

#include <array>
#include <span>

/// The few operations that no index formula can express, since each element depends on those before it. Compiled
/// models and the reference evaluator share this code.
namespace gamut {

/// Each works on `rows` independent rows of dense tensors. `n`, `width` and `count` are a call's sizes.
enum class Builtin : uint8_t {
  /// x[rows, n, width] -> the same, accumulated along n.
  running_sum,
  running_product,
  /// x[rows, n, width], positions i64[rows, count], updates[rows, count, width] -> x with each update applied in turn.
  /// Positions outside [0, n) are skipped.
  scatter,
  scatter_add,
  scatter_mul,
  scatter_min,
  scatter_max,
  /// keys[rows, n, width] -> positions i64[rows, n], of which the first `count` are in the stable, lexicographic order
  /// of their keys. NaN counts as the largest number.
  sort_up,
  sort_down,
  /// scores f32[rows, n], corners f32[rows / count, n, 4], limits f32[3] -> positions i64[rows, n], padded with -1.
  /// Takes boxes by falling score, above limits[0], and skips those whose intersection over union with one that was
  /// taken exceeds limits[1], up to limits[2] boxes. Corners are two minima and then two maxima.
  suppress,
  /// x[rows, n, n] -> [rows]
  determinant,
  /// x[rows, n, 2] -> the same: the discrete Fourier transform of complex numbers.
  fourier,
  /// -> u64[1], which differs from call to call.
  entropy,
};

inline constexpr auto builtin_names = std::to_array<std::string_view>(
    {"running_sum", "running_product", "scatter", "scatter_add", "scatter_mul", "scatter_min", "scatter_max", "sort_up",
     "sort_down", "suppress", "determinant", "fourier", "entropy"});

/// Generated code passes this as six int64s.
struct BuiltinCall {
  int64_t builtin, dtype;
  int64_t rows, n, width, count;
};

/// Does the rows from `first` up to `last`. `tensors` are the arguments, then the result.
void run_builtin(const BuiltinCall& call, void* const* tensors, int64_t first, int64_t last);

}  // namespace gamut
