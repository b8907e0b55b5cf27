#include <gamut/ir/contents.h>
#include <gamut/support/functional.h>

#include <cmath>
#include <numeric>

namespace gamut {
namespace {

using Kind = Expr::Kind;

constexpr int64_t max_size = 256;
constexpr int max_depth = 500;

/// Ends a reading that has met something that no dim can express.
struct NotADim : std::exception {};

int64_t known_number(const Dim& dim) {
  if (!dim.is_constant()) throw NotADim();
  return dim.offset();
}

/// Whether sizes pass through this dtype unchanged.
bool holds_sizes(DType dtype) { return dtype == i64 || dtype == i32 || dtype == DType::boolean; }

/// 1 if `a` < `b`, and otherwise 0.
Dim less(const Facts& facts, const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.offset() < b.offset() ? 1 : 0;
  return facts.simplify(positive(b - a));
}

}  // namespace

std::optional<Shape> Contents::of(Tensor value) {
  int64_t size = value.type().size().constant().value_or(max_size + 1);
  if (size > max_size) return std::nullopt;
  Shape dims;
  while (std::ssize(dims) < size) {
    std::optional<Dim> dim = of(value, std::ssize(dims));
    if (!dim) return std::nullopt;
    dims.push_back(*dim);
  }
  return dims;
}

std::optional<Dim> Contents::of(Tensor value, int64_t offset) try {
  depth_ = 0;
  Dim dim = element(value, offset);
  return value.builder().facts().simplify(dim);
} catch (const NotADim&) {
  return std::nullopt;
}

Dim Contents::element(Tensor value, int64_t offset) {
  // The lowest int64 only ever means "before the start", and its neighbour can be negated.
  if (value.constant() && !is_float(value.dtype())) return std::max(value.constant()->at(offset).integer, -INT64_MAX);
  if (!holds_sizes(value.dtype())) throw NotADim();
  if (value.node().kind == Node::Kind::input) {
    if (!from_inputs_ || value.dtype() == DType::boolean || !value.type().is_static()) throw NotADim();
    return value.builder().value_of(value, offset);
  }
  if (!value.node().formula) throw NotADim();
  if (auto found = known_.find({value.id(), offset}); found != known_.end()) return found->second;
  if (++depth_ > max_depth) throw NotADim();
  Dim dim = interpret(value, (*value.node().formula)(unflatten(offset, value.shape())));
  --depth_;
  return known_[{value.id(), offset}] = dim;
}

Dim Contents::interpret(Tensor call, const Expr& expr) {
  if (!holds_sizes(expr.dtype())) throw NotADim();
  const Facts& facts = call.builder().facts();
  switch (expr->kind) {
    case Kind::literal: return expr->value.integer;
    case Kind::index: return expr->dims[0];
    case Kind::load: {
      Tensor arg = call.arg(argument_position(expr->name).value_or(0));
      return element(arg, known_number(facts.simplify(flatten(expr->dims, arg.shape()))));
    }
    case Kind::prim: return interpret_prim(call, expr);
    case Kind::cast: {
      if (is_float(expr->args[0].dtype()) && expr.dtype() != DType::boolean) {
        Fraction real = fraction(call, expr->args[0]);
        return combine(facts, Prim::div, real.top, real.bottom);
      }
      Dim value = interpret(call, expr->args[0]);
      if (value.is_constant()) return convert({value.offset()}, i64, expr.dtype()).integer;
      return expr.dtype() == DType::boolean ? 1 - combine(facts, Prim::equal, value, 0) : value;
    }
    case Kind::pick: return interpret(call, picked(call, expr));
    case Kind::reduce: {
      Shape extents = map(expr->dims, &Dim::extent);
      int64_t count = known_number(product(extents));
      if (count > max_size) throw NotADim();
      Formula terms{expr->dims, expr->args[0]};
      Dim total = interpret(call, terms(unflatten(0, extents)));
      for (int64_t i = 1; i < count; ++i) {
        total = combine(facts, expr->prim, total, interpret(call, terms(unflatten(i, extents))));
      }
      return total;
    }
    case Kind::keep: return interpret(call, expr->args[0]);
    default: throw NotADim();
  }
}

Dim Contents::interpret_prim(Tensor call, const Expr& expr) {
  const Facts& facts = call.builder().facts();
  Dim first = facts.simplify(interpret(call, expr->args[0]));
  if (!expr.is(Prim::select)) return combine(facts, expr->prim, first, interpret(call, expr->args.back()));
  if (first.is_constant()) return interpret(call, expr->args[first == 0 ? 2 : 1]);
  return first * interpret(call, expr->args[1]) + (1 - first) * interpret(call, expr->args[2]);
}

/// Exporters scale and round sizes as floats. That is followed only where f32 makes no error on sizes that images and
/// sequences have.
Contents::Fraction Contents::fraction(Tensor call, const Expr& expr) {
  const Facts& facts = call.builder().facts();
  if (is_half(expr.dtype()) || ++depth_ > max_depth) throw NotADim();
  if (expr.is(Kind::prim)) return fraction_of_prim(call, expr);
  if (expr.is(Kind::cast)) {
    return is_float(expr->args[0].dtype()) ? fraction(call, expr->args[0]) : Fraction{interpret(call, expr->args[0])};
  }
  if (expr.is(Kind::pick)) return fraction(call, picked(call, expr));
  if (expr.is(Kind::literal)) {
    constexpr double finest = 256, largest = 1 << 24;
    double scaled = expr->value.real() * finest;
    if (scaled != std::floor(scaled) || !(std::abs(scaled) < largest * finest)) throw NotADim();
    int64_t common = std::gcd(std::llround(scaled), std::llround(finest));
    return {static_cast<int64_t>(std::llround(scaled) / common), std::llround(finest) / common};
  }
  if (!expr.is(Kind::load)) throw NotADim();
  Tensor arg = call.arg(argument_position(expr->name).value_or(0));
  int64_t offset = known_number(facts.simplify(flatten(expr->dims, arg.shape())));
  if (arg.constant()) return fraction(arg, literal(arg.dtype(), arg.constant()->at(offset)));
  if (!arg.node().formula) throw NotADim();
  return fraction(arg, (*arg.node().formula)(unflatten(offset, arg.shape())));
}

Contents::Fraction Contents::fraction_of_prim(Tensor call, const Expr& expr) {
  if (expr.is(Prim::select)) {
    int64_t condition = known_number(call.builder().facts().simplify(interpret(call, expr->args[0])));
    return fraction(call, expr->args[condition == 0 ? 2 : 1]);
  }
  Fraction a = fraction(call, expr->args[0]);
  if (expr.is(Prim::floor)) return {a.top / a.bottom};
  if (expr.is(Prim::ceil)) return {ceil_div(a.top, a.bottom)};
  if (expr->args.size() != 2) throw NotADim();
  Fraction b = fraction(call, expr->args[1]);
  constexpr int64_t finest = 1 << 12;
  if (!a.exact || !b.exact || a.bottom * b.bottom > finest) throw NotADim();
  if (expr.is(Prim::mul)) return {a.top * b.top, a.bottom * b.bottom};
  if (expr.is(Prim::div)) {
    int64_t bottom = known_number(b.top * a.bottom);
    if (bottom < 1) throw NotADim();
    return {a.top * b.bottom, bottom, std::has_single_bit(static_cast<uint64_t>(bottom))};
  }
  if (!contains(std::array{Prim::add, Prim::sub, Prim::min, Prim::max}, expr->prim)) throw NotADim();
  return {combine(call.builder().facts(), expr->prim, a.top * b.bottom, b.top * a.bottom), a.bottom * b.bottom};
}

Expr Contents::picked(Tensor call, const Expr& pick) {
  const Facts& facts = call.builder().facts();
  int64_t position = known_number(facts.simplify(interpret(call, pick->args[0])));
  if (position < 0 || !facts.proves(at_most(position + 1, pick->dims[1]))) throw NotADim();
  return substitute(pick->args[1], {{pick->dims[0], position}});
}

Dim Contents::combine(const Facts& facts, Prim prim, const Dim& a, const Dim& b) const {
  switch (prim) {
    case Prim::neg: return -a;
    case Prim::abs: return max(a, -a);
    case Prim::logical_not: return 1 - a;
    case Prim::add: return a + b;
    case Prim::sub: return a - b;
    case Prim::mul:
    case Prim::logical_and: return a * b;
    case Prim::min: return min(a, b);
    case Prim::max:
    case Prim::logical_or: return max(a, b);
    case Prim::less: return less(facts, a, b);
    case Prim::less_equal: return 1 - less(facts, b, a);
    case Prim::equal: return 1 - less(facts, a, b) - less(facts, b, a);
    case Prim::div: {
      // Division truncates, and dims round down, so each sign is taken apart.
      auto by_magnitude = [&](const Dim& divisor) { return max(a, 0) / divisor - max(-a, 0) / divisor; };
      return facts.simplify(by_magnitude(facts.simplify(max(b, 0))) - by_magnitude(facts.simplify(max(-b, 0))));
    }
    case Prim::rem: return (a - combine(facts, Prim::div, a, b) * b) * (1 - combine(facts, Prim::equal, b, 0));
    default: throw NotADim();
  }
}

}  // namespace gamut
