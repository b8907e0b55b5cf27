#pragma once

#include <gamut/ir/array.h>
#include <gamut/ir/dim.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace gamut {

/// The scalar operations. Floats follow IEEE 754, `min` and `max` pass NaN on, integers wrap, and `div` and `rem`
/// truncate, with 0 for a zero divisor.
enum class Prim : uint8_t {
  neg,
  abs,
  exp,
  log,
  sqrt,
  erf,
  tanh,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
  floor,
  ceil,
  round,
  is_nan,
  logical_not,
  add,
  sub,
  mul,
  div,
  rem,
  pow,
  min,
  max,
  larger,  ///< as `max` but quicker, with either operand as the result when one is NaN
  bit_and,
  bit_or,
  bit_xor,
  shift_left,  ///< both shifts act on the bits as unsigned, and give 0 for a count outside their width
  shift_right,
  equal,
  less,
  less_equal,
  logical_and,
  logical_or,
  select,
};

struct PrimInfo {
  enum class Operands : uint8_t { any, numbers, floats, integers, bools };
  Prim prim;
  std::string_view name;
  int arity;
  Operands operands;
  bool gives_bool = false;
};
std::span<const PrimInfo> prims();
const PrimInfo& info(Prim prim);
/// What a reduction by `prim` gives over no elements.
Scalar identity_of(Prim prim, DType dtype);
/// The reference meaning of `prim` on operands of `dtype`, other than `select`.
Scalar compute_prim(Prim prim, DType dtype, Scalar a, Scalar b);

struct ExprNode;

/// The value of one element of a tensor. Immutable, and compared by structure.
class Expr {
 public:
  enum class Kind : uint8_t {
    literal,  ///< `value`
    index,    ///< `dims[0]`, as an i64
    load,     ///< the element of the tensor `name` at `dims`
    prim,     ///< `prim` of `args`
    cast,     ///< `args[0]` in another dtype
    bitcast,  ///< the bits of `args[0]` as another dtype of their size
    reduce,   ///< `args[0]` combined by `prim` over the variables `dims`
    pick,     ///< `args[1]`, with the variable `dims[0]` set to `args[0]`, which must be below `dims[1]`
    keep,     ///< `args[0]`, computed once and stored, however often it is read
  };

  explicit Expr(ExprNode node);
  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  DType dtype() const;
  bool is(Kind kind) const;
  bool is(Prim prim) const;
  bool operator==(const Expr& other) const;

  struct Hash {
    size_t operator()(const Expr& expr) const;
  };

 private:
  std::shared_ptr<const ExprNode> node_;
};

struct ExprNode {
  Expr::Kind kind;
  DType dtype;
  Prim prim{};
  Scalar value{};
  /// For `reduce` and `keep`, a label that becomes the name of their stage.
  std::string name{};
  std::vector<Dim> dims{};
  std::vector<Expr> args{};
  size_t hash = 0;
};

Expr literal(DType dtype, Scalar value);
Expr literal(DType dtype, double value);
Expr index_value(Dim dim);
Expr load(std::string tensor, DType dtype, Index index);
/// Fails if the operands' dtypes do not suit `prim`.
Expr apply(Prim prim, std::vector<Expr> args);
Expr cast(DType dtype, Expr value);
Expr bitcast(DType dtype, Expr value);
Expr reduce_over(Prim prim, std::vector<Dim> variables, Expr body, std::string label = "");
Expr keep(Expr value, std::string label = "");
/// Indexes by data: `body` gets `position` as an index. A position outside [0, extent) makes the call fail.
Expr pick(const Expr& position, const Dim& extent, const std::function<Expr(const Dim&)>& body);
Expr reduce(Prim prim, const Shape& extents, const std::function<Expr(const Index&)>& body, std::string label = "");
Expr sum(const Dim& extent, const std::function<Expr(const Dim&)>& body, std::string label = "");

/// A number that takes the dtype of the expression that it meets.
class Operand {
 public:
  Operand(Expr expr) : expr_(std::move(expr)) {}  // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}     // NOLINT(google-explicit-constructor)
  Expr beside(const Operand& other) const;

 private:
  std::optional<Expr> expr_;
  double number_ = 0;
};
Expr apply(Prim prim, const Operand& a, const Operand& b);

template <class A, class B>
concept ExprOperands = (std::same_as<A, Expr> || std::same_as<B, Expr>) && std::convertible_to<A, Operand> &&
                       std::convertible_to<B, Operand>;
template <class A, class B>
  requires ExprOperands<A, B>
Expr operator+(const A& a, const B& b) {
  return apply(Prim::add, a, b);
}
template <class A, class B>
  requires ExprOperands<A, B>
Expr operator-(const A& a, const B& b) {
  return apply(Prim::sub, a, b);
}
template <class A, class B>
  requires ExprOperands<A, B>
Expr operator*(const A& a, const B& b) {
  return apply(Prim::mul, a, b);
}
template <class A, class B>
  requires ExprOperands<A, B>
Expr operator/(const A& a, const B& b) {
  return apply(Prim::div, a, b);
}
template <class A, class B>
  requires ExprOperands<A, B>
Expr operator<(const A& a, const B& b) {
  return apply(Prim::less, a, b);
}
template <class A, class B>
  requires ExprOperands<A, B>
Expr min(const A& a, const B& b) {
  return apply(Prim::min, a, b);
}
template <class A, class B>
  requires ExprOperands<A, B>
Expr max(const A& a, const B& b) {
  return apply(Prim::max, a, b);
}
inline Expr operator-(const Expr& x) { return apply(Prim::neg, {x}); }
inline Expr exp(const Expr& x) { return apply(Prim::exp, {x}); }
inline Expr log(const Expr& x) { return apply(Prim::log, {x}); }
inline Expr sqrt(const Expr& x) { return apply(Prim::sqrt, {x}); }
inline Expr erf(const Expr& x) { return apply(Prim::erf, {x}); }
inline Expr tanh(const Expr& x) { return apply(Prim::tanh, {x}); }
Expr select(const Expr& condition, const Operand& yes, const Operand& no);
/// Whether one index is below another.
Expr below(const Dim& a, const Dim& b);
/// If `test` is `below(index, 0)`, as a window's test for padding is: that index.
std::optional<Dim> tested_for_sign(const Expr& test);

/// `expr` with other operands and dims, simplified.
Expr rebuild(const Expr& expr, std::vector<Dim> dims, std::vector<Expr> args);
/// Rebuilds `expr` from the leaves up, passing each distinct node to `replace` once.
Expr transform(const Expr& expr, const std::function<Expr(const Expr&)>& replace);
/// Applies `replace` to every dim, the variables of reductions included.
Expr transform_dims(const Expr& expr, const std::function<Dim(const Dim&)>& replace);
Expr substitute(const Expr& expr, const Substitution& substitution);
/// Visits each distinct node once, parents first.
void for_each_node(const Expr& expr, const std::function<void(const Expr&)>& visit);
std::vector<Expr> find_all(const Expr& expr, Expr::Kind kind);
/// Whether the variable is used anywhere in `expr`.
bool depends_on(const Expr& expr, const Dim& variable);

std::string to_string(const Expr& expr);

}  // namespace gamut
