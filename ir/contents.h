#pragma once

#include <gamut/ir/builder.h>

#include <optional>

namespace gamut {

/// Reads small integer and bool tensors as dims, by running their formulas on symbols. This is how arithmetic on
/// shapes becomes part of types.
class Contents {
 public:
  /// With `from_inputs`, the elements of integer inputs become symbols as they are needed.
  explicit Contents(bool from_inputs) : from_inputs_(from_inputs) {}

  /// The elements in row-major order, or nothing if they depend on more than sizes, constants and allowed inputs.
  std::optional<Shape> of(Tensor value);
  /// The same for one element.
  std::optional<Dim> of(Tensor value, int64_t offset);

 private:
  /// A float as a size over a number. Unless `exact`, the float was rounded, so only its whole part is known.
  struct Fraction {
    Dim top;
    int64_t bottom = 1;
    bool exact = true;
  };

  Fraction fraction(Tensor call, const Expr& expr);
  Fraction fraction_of_prim(Tensor call, const Expr& expr);
  Dim element(Tensor value, int64_t offset);
  Dim interpret(Tensor call, const Expr& expr);
  /// The body of a pick, at its position.
  Expr picked(Tensor call, const Expr& pick);
  Dim interpret_prim(Tensor call, const Expr& expr);
  Dim combine(const Facts& facts, Prim prim, const Dim& a, const Dim& b) const;

  bool from_inputs_;
  int depth_ = 0;
  std::map<std::pair<NodeId, int64_t>, Dim> known_;
};

}  // namespace gamut
