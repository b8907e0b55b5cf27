#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gamut {

struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

/// A coefficient times a sorted product of atoms.
struct Term {
  int64_t coefficient = 1;
  std::vector<AtomPtr> factors;
};

/// An integer expression for a size or an index, held as a polynomial over atoms, so that equal polynomials compare
/// equal. Division rounds down, and division by zero gives zero. Arithmetic that overflows throws an `Error`.
class Dim {
 public:
  Dim(int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor): a number is a dim
  Dim(int value) : offset_(value) {}          // NOLINT(google-explicit-constructor)
  explicit Dim(AtomPtr atom);
  /// The sum of `offset` and `terms`, which may be in any order.
  Dim(int64_t offset, std::vector<Term> terms);

  /// A size that is known when the model is called.
  static Dim symbol(std::string name);
  /// A loop variable that takes the values 0 to `extent` - 1.
  static Dim variable(std::string name, Dim extent);
  /// A variable that is distinct from every other.
  static Dim fresh_variable(Dim extent);

  int64_t offset() const { return offset_; }
  std::span<const Term> terms() const { return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>(); }
  bool is_constant() const { return !terms_; }
  std::optional<int64_t> constant() const { return terms_ ? std::nullopt : std::optional(offset_); }
  /// The atom, if the dim is exactly one.
  const Atom* atom() const;
  bool is_variable() const;
  bool is_symbol() const;
  /// Of a variable or a symbol.
  const std::string& name() const;
  /// Of a variable.
  const Dim& extent() const;
  size_t hash() const;

  friend std::strong_ordering operator<=>(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b) { return (a <=> b) == 0; }

 private:
  int64_t offset_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

/// What a polynomial cannot break down further.
struct Atom {
  enum class Kind : uint8_t { variable, symbol, quotient, min, max, broadcast };
  Kind kind;
  std::string name;
  /// The operands. A variable keeps its extent in `a`.
  Dim a, b;

  bool is_leaf() const { return kind == Kind::variable || kind == Kind::symbol; }
  friend std::strong_ordering operator<=>(const Atom&, const Atom&) = default;
};

using Shape = std::vector<Dim>;
using Index = std::vector<Dim>;
/// The values of symbols, by name.
struct Bindings : std::map<std::string, int64_t> {
  using map::map;
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
Dim operator/(const Dim& a, const Dim& b);
Dim operator%(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// The size of a broadcast: `b` if `a` is 1, and otherwise `a`. Only for operands that are equal or of which one is 1.
Dim broadcast(const Dim& a, const Dim& b);
/// The atom of `kind` on these operands, simplified.
Dim combine(Atom::Kind kind, const Dim& a, const Dim& b);
int64_t combine(Atom::Kind kind, int64_t a, int64_t b);

inline Dim clamp(const Dim& x, const Dim& low, const Dim& high) { return max(min(x, high), low); }
/// 1 where `x` is positive, and 0 elsewhere.
inline Dim positive(const Dim& x) { return clamp(x, 0, 1); }
inline Dim ceil_div(const Dim& a, const Dim& b) { return (a + b - 1) / b; }
inline Dim round_up(const Dim& a, const Dim& multiple) { return ceil_div(a, multiple) * multiple; }
Dim product(std::span<const Dim> dims);

/// `whole` as `quotient * divisor + rest`, where `quotient` takes every term that the single term `divisor` divides.
struct Division {
  Dim quotient, rest;
};
Division divide_terms(const Dim& whole, const Dim& divisor);

/// Only such a dim can be divided by.
inline bool is_one_term(const Dim& dim) { return dim.terms().size() + (dim.offset() != 0 ? 1 : 0) == 1; }
/// If `dim` is a % b, the atom a / b, and otherwise null.
const Atom* remainder_quotient(const Dim& dim);

/// Rebuilds `dim` from the inside out. `replace` sees each atom after its operands were rebuilt.
Dim transform(const Dim& dim, const std::function<Dim(const Dim& atom)>& replace);
/// Replaces atoms all at once. What is put in is not searched again.
using Substitution = std::map<Dim, Dim>;
Dim substitute(const Dim& dim, const Substitution& substitution);
Dim substitute(const Dim& dim, const Bindings& bindings);
/// `dim` at `bindings`, which must cover its symbols.
int64_t evaluate(const Dim& dim, const Bindings& bindings);

/// Calls `visit` on every atom, at any depth, but not within the extents of variables.
void for_each_atom(const Dim& dim, const std::function<void(const Dim& atom)>& visit);
bool depends_on(const Dim& dim, const Dim& atom);
bool has_variables(const Dim& dim);
/// The names of the symbols in `dims`, each once, in order of appearance.
std::vector<std::string> symbols_in(std::span<const Dim> dims);

/// Computes `dim` in another number type, which has `+` and `*`.
template <class FromConstant, class FromAtom>
auto fold(const Dim& dim, FromConstant&& from_constant, FromAtom&& from_atom) {
  std::optional<decltype(from_constant(int64_t{}))> sum;
  for (const Term& term : dim.terms()) {
    auto value = from_atom(*term.factors.front());
    for (const AtomPtr& factor : std::span(term.factors).subspan(1)) value = value * from_atom(*factor);
    if (term.coefficient != 1) value = value * from_constant(term.coefficient);
    sum = sum ? *sum + value : value;
  }
  if (!sum) return from_constant(dim.offset());
  return dim.offset() == 0 ? *sum : *sum + from_constant(dim.offset());
}

/// Row-major strides, flat offsets, and back.
Shape dense_strides(const Shape& shape);
Dim dot(const Index& index, const Shape& strides);
Dim flatten(const Index& index, const Shape& shape);
Index unflatten(const Dim& offset, const Shape& shape);

std::string to_string(const Dim& dim);
std::string to_string(const Shape& shape);
std::string to_string(const Bindings& bindings);

}  // namespace gamut
