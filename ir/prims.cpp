#include <gamut/ir/expr.h>
#include <gamut/support/format.h>

#include <cmath>
#include <limits>

namespace gamut {
namespace {

using enum PrimInfo::Operands;

constexpr auto table = std::to_array<PrimInfo>({
    {Prim::neg, "neg", 1, numbers},
    {Prim::abs, "abs", 1, numbers},
    {Prim::exp, "exp", 1, floats},
    {Prim::log, "log", 1, floats},
    {Prim::sqrt, "sqrt", 1, floats},
    {Prim::erf, "erf", 1, floats},
    {Prim::tanh, "tanh", 1, floats},
    {Prim::sin, "sin", 1, floats},
    {Prim::cos, "cos", 1, floats},
    {Prim::tan, "tan", 1, floats},
    {Prim::asin, "asin", 1, floats},
    {Prim::acos, "acos", 1, floats},
    {Prim::atan, "atan", 1, floats},
    {Prim::sinh, "sinh", 1, floats},
    {Prim::cosh, "cosh", 1, floats},
    {Prim::asinh, "asinh", 1, floats},
    {Prim::acosh, "acosh", 1, floats},
    {Prim::atanh, "atanh", 1, floats},
    {Prim::floor, "floor", 1, floats},
    {Prim::ceil, "ceil", 1, floats},
    {Prim::round, "round", 1, floats},
    {Prim::is_nan, "is_nan", 1, floats, true},
    {Prim::logical_not, "not", 1, bools},
    {Prim::add, "add", 2, numbers},
    {Prim::sub, "sub", 2, numbers},
    {Prim::mul, "mul", 2, numbers},
    {Prim::div, "div", 2, numbers},
    {Prim::rem, "rem", 2, numbers},
    {Prim::pow, "pow", 2, floats},
    {Prim::min, "min", 2, numbers},
    {Prim::max, "max", 2, numbers},
    {Prim::larger, "larger", 2, floats},
    {Prim::bit_and, "bit_and", 2, integers},
    {Prim::bit_or, "bit_or", 2, integers},
    {Prim::bit_xor, "bit_xor", 2, integers},
    {Prim::shift_left, "shift_left", 2, integers},
    {Prim::shift_right, "shift_right", 2, integers},
    {Prim::equal, "equal", 2, any, true},
    {Prim::less, "less", 2, numbers, true},
    {Prim::less_equal, "less_equal", 2, numbers, true},
    {Prim::logical_and, "and", 2, bools},
    {Prim::logical_or, "or", 2, bools},
    {Prim::select, "select", 3, any},
});

double on_reals(Prim prim, double a, double b) {
  switch (prim) {
    case Prim::neg: return -a;
    case Prim::abs: return std::abs(a);
    case Prim::exp: return std::exp(a);
    case Prim::log: return std::log(a);
    case Prim::sqrt: return std::sqrt(a);
    case Prim::erf: return std::erf(a);
    case Prim::tanh: return std::tanh(a);
    case Prim::sin: return std::sin(a);
    case Prim::cos: return std::cos(a);
    case Prim::tan: return std::tan(a);
    case Prim::asin: return std::asin(a);
    case Prim::acos: return std::acos(a);
    case Prim::atan: return std::atan(a);
    case Prim::sinh: return std::sinh(a);
    case Prim::cosh: return std::cosh(a);
    case Prim::asinh: return std::asinh(a);
    case Prim::acosh: return std::acosh(a);
    case Prim::atanh: return std::atanh(a);
    case Prim::floor: return std::floor(a);
    case Prim::ceil: return std::ceil(a);
    case Prim::round: return std::nearbyint(a);
    case Prim::add: return a + b;
    case Prim::sub: return a - b;
    case Prim::mul: return a * b;
    case Prim::div: return a / b;
    case Prim::rem: return std::fmod(a, b);
    case Prim::pow: return std::pow(a, b);
    case Prim::min: return b < a || std::isnan(b) ? b : a;
    case Prim::max: return a < b || std::isnan(b) ? b : a;
    case Prim::larger: return a < b ? b : a;
    default: bug("{} is not defined on floats", info(prim).name);
  }
}

/// Wide enough for any result, which the caller then wraps.
using Wide = __int128;

Wide on_integers(Prim prim, Wide a, Wide b, int64_t bits) {
  Wide pattern = a & ((Wide{1} << bits) - 1);
  switch (prim) {
    case Prim::neg: return -a;
    case Prim::abs: return a < 0 ? -a : a;
    case Prim::logical_not: return 1 - a;
    case Prim::add: return a + b;
    case Prim::sub: return a - b;
    case Prim::mul: return static_cast<Wide>(static_cast<unsigned __int128>(a) * static_cast<unsigned __int128>(b));
    case Prim::div: return b == 0 ? 0 : a / b;
    case Prim::rem: return b == 0 ? 0 : a % b;
    case Prim::bit_and: return a & b;
    case Prim::bit_or: return a | b;
    case Prim::bit_xor: return a ^ b;
    case Prim::shift_left: return b < 0 || b >= bits ? 0 : pattern << b;
    case Prim::shift_right: return b < 0 || b >= bits ? 0 : pattern >> b;
    case Prim::min:
    case Prim::logical_and: return std::min(a, b);
    case Prim::max:
    case Prim::logical_or: return std::max(a, b);
    default: bug("{} is not defined on integers", info(prim).name);
  }
}

template <class T>
Scalar test(Prim prim, T a, T b) {
  bool result = prim == Prim::equal ? a == b : (prim == Prim::less ? a < b : a <= b);
  return {result ? 1 : 0};
}

}  // namespace

std::span<const PrimInfo> prims() { return table; }
const PrimInfo& info(Prim prim) { return table[static_cast<size_t>(prim)]; }

Scalar identity_of(Prim prim, DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  auto of = [&](double value) { return convert(Scalar::of_real(value), f64, dtype); };
  switch (prim) {
    case Prim::add:
    case Prim::logical_or: return of(0);
    case Prim::mul:
    case Prim::logical_and: return of(1);
    case Prim::min: return of(infinity);
    case Prim::max:
    case Prim::larger: return of(-infinity);
    default: fail("'{}' cannot be a reduction: use add, mul, min, max, and, or", info(prim).name);
  }
}

Scalar compute_prim(Prim prim, DType dtype, Scalar a, Scalar b) {
  if (is_float(dtype)) {
    if (prim == Prim::is_nan) return {std::isnan(a.real()) ? 1 : 0};
    if (info(prim).gives_bool) return test(prim, a.real(), b.real());
    double result = on_reals(prim, a.real(), b.real());
    return Scalar::of_real(dtype == f32 ? static_cast<float>(result) : result);
  }
  auto widen = [&](Scalar x) { return dtype == DType::u64 ? Wide{static_cast<uint64_t>(x.integer)} : Wide{x.integer}; };
  if (info(prim).gives_bool) return test(prim, widen(a), widen(b));
  return convert({static_cast<int64_t>(on_integers(prim, widen(a), widen(b), 8 * byte_size(dtype)))}, i64, dtype);
}

}  // namespace gamut
