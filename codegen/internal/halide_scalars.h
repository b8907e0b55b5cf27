#pragma once

#include <gamut/ir/expr.h>

#include <Halide.h>

#include <span>

namespace gamut {

/// How a dtype is computed, and how it is stored.
Halide::Type value_type(DType dtype);
Halide::Type storage_type(DType dtype);

/// Scalar operations with the reference evaluator's meaning, which Halide's own operators lack: they assume that
/// there are no NaNs or infinities, let signed integers overflow, and round division down.
class HalideScalars {
 public:
  /// `zero` is a 32-bit zero that the compiler cannot see through.
  explicit HalideScalars(Halide::Expr zero) : zero_(std::move(zero)) {}

  static Halide::Expr constant(DType dtype, Scalar value);
  Halide::Expr convert(const Halide::Expr& x, DType from, DType to) const;
  Halide::Expr apply(Prim prim, std::span<const Halide::Expr> args) const;

  /// `x` with nothing known about it. Only Halide's fast arithmetic fuses multiplies and adds, and its results pass
  /// through here, so that no later test for NaN is optimized away.
  Halide::Expr opaque(const Halide::Expr& x) const;

 private:
  Halide::Expr on_floats(Prim prim, const Halide::Expr& a, const Halide::Expr& b) const;
  Halide::Expr exp(const Halide::Expr& x) const;
  Halide::Expr log(const Halide::Expr& x) const;
  Halide::Expr odd_saturating(const Halide::Expr& x, float limit, std::span<const float> top,
                              std::span<const float> bottom) const;

  Halide::Expr zero_;
};

}  // namespace gamut
