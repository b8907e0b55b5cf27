#pragma once

#include <gamut/ir/facts.h>

#include <span>

namespace gamut {

/// Answers questions about dims from the bounds of symbols and from conditions. It does a limited amount of work on
/// each, and says no when that runs out.
class Prover {
 public:
  Prover(std::span<const Symbol> symbols, std::span<const Condition> conditions)
      : symbols_(symbols), conditions_(conditions) {}

  /// By interval arithmetic alone.
  Interval interval(const Dim& dim) const;
  /// When `dim` becomes known: 0 on entry, or else 1 + the place of its last computed symbol.
  size_t known_after(const Dim& dim) const;
  bool at_most(const Dim& a, const Dim& b) const;
  bool proves(const Condition& condition) const;
  bool refutes(const Condition& condition) const;

 private:
  Interval interval(const Atom& atom) const;
  bool equal(const Dim& a, const Dim& b) const;
  bool differ(const Dim& a, const Dim& b) const;
  bool nonnegative(const Dim& dim, int conditions_left) const;
  bool nonnegative_by_bounding(const Dim& dim, int conditions_left) const;
  bool nonnegative_by_condition(const Dim& dim, int conditions_left) const;
  Dim expose_multiples(const Dim& dim) const;

  std::span<const Symbol> symbols_;
  std::span<const Condition> conditions_;
  mutable int fuel_ = 0;
  /// A proof may not rest on a condition that is checked only after its claim could be used.
  mutable size_t horizon_ = 0;
};

}  // namespace gamut
