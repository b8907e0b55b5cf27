#include <gamut/codegen/internal/halide_scalars.h>
#include <gamut/support/format.h>

#include <cmath>
#include <limits>
#include <numbers>

namespace gamut {
namespace {

namespace H = Halide;
using H::Internal::Call;
using H::Internal::make_const;

constexpr float infinity = std::numeric_limits<float>::infinity();

// Minimax fits of relative error, lowest power first: (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2, and erf(x) / x and
// tanh(x) / x as ratios of polynomials in x^2, up to where each rounds to 1.
constexpr std::array exp_series{0.499999934F, 0.166665201F, 0.0416683943F, 0.00836878314F, 0.00138144748F};
constexpr std::array erf_top{1.12837915F,    0.190405347F,    0.0527485632F,
                             0.00376556673F, 0.000284881257F, 2.05009077e-06F};
constexpr std::array erf_bottom{1.0F, 0.502075086F, 0.114108639F, 0.0149691149F, 0.00116252278F, 3.8091676e-05F};
constexpr std::array tanh_top{1.0F, 0.133797079F, 0.00349402258F, 2.05832847e-05F, 1.3318806e-08F};
constexpr std::array tanh_bottom{1.0F, 0.467130231F, 0.0258710277F, 0.000328307324F, 7.761909e-07F};
constexpr float erf_limit = 3.92F, tanh_limit = 9.02F;

// log(2) in two parts, of which the first is short enough that its multiples are exact.
constexpr float ln2_high = 355.0F / 512, ln2_low = static_cast<float>(std::numbers::ln2 - 355.0 / 512);

H::Expr strict(Call::IntrinsicOp op, const H::Expr& a, const H::Expr& b) {
  bool compares = op == Call::strict_lt || op == Call::strict_eq;
  return Call::make(compares ? H::Bool() : a.type(), op, {a, b}, Call::PureIntrinsic);
}

H::Expr less(const H::Expr& a, const H::Expr& b) { return strict(Call::strict_lt, a, b); }
H::Expr bits_of(const H::Expr& x) { return H::reinterpret(H::UInt(x.type().bits()), x); }

/// NaN passes through.
H::Expr limited(const H::Expr& x, float low, float high) {
  H::Expr above = H::select(less(x, low), low, x);
  return H::select(less(high, above), high, above);
}

H::Expr polynomial(const H::Expr& x, std::span<const float> coefficients) {
  return coefficients.size() == 1 ? coefficients[0] : polynomial(x, coefficients.subspan(1)) * x + coefficients[0];
}

/// The trigonometric functions of f32 are computed in f64, which leaves only the error of the last rounding.
namespace wide {

// 1 / (2 pi) in parts of 29 bits, whose products with an f32 are exact. The largest f32 needs them all.
constexpr std::array turns_in_a_radian{0x145f306dp-31,  0x19391054p-60, 0x14fe13abp-89, 0x1d1f534dp-118,
                                       0x1b81b6c5p-147, 0x5664f10p-176, 0x1c820ff2p-205};

H::Expr number(double value) { return make_const(H::Float(64), value); }
H::Expr add(const H::Expr& a, const H::Expr& b) { return strict(Call::strict_add, a, b); }
H::Expr sub(const H::Expr& a, const H::Expr& b) { return strict(Call::strict_sub, a, b); }
H::Expr mul(const H::Expr& a, const H::Expr& b) { return strict(Call::strict_mul, a, b); }
H::Expr div(const H::Expr& a, const H::Expr& b) { return strict(Call::strict_div, a, b); }

/// The first `terms` of x - x^3 / divisor(3) + x^5 / divisor(5) - ...
H::Expr alternating_series(const H::Expr& x, int terms, double (*divisor)(int)) {
  H::Expr square = mul(x, x), sum = number(1 / divisor(2 * terms - 1));
  for (int power = 2 * terms - 3; power > 0; power -= 2) sum = sub(number(1 / divisor(power)), mul(square, sum));
  return mul(x, sum);
}

/// The sine of `x` radians plus `turns` of a circle.
H::Expr sine(const H::Expr& x, double turns) {
  H::Expr angle = number(turns);
  for (double part : turns_in_a_radian) {
    H::Expr product = mul(x, number(part));
    angle = add(angle, sub(product, H::round(product)));
  }
  H::Expr nearest_zero = mul(H::round(add(angle, angle)), number(0.5));
  H::Expr rising = strict(Call::strict_eq, nearest_zero, H::round(nearest_zero));
  H::Expr rest =
      mul(sub(angle, nearest_zero), H::select(rising, number(2 * std::numbers::pi), number(-2 * std::numbers::pi)));
  return alternating_series(rest, 7, [](int power) { return std::tgamma(power + 1); });
}

H::Expr arctangent(const H::Expr& x) {
  H::Expr one = number(1), sign = H::select(less(x, number(0)), number(-1), one), size = mul(x, sign);
  H::Expr steep = less(number(std::numbers::sqrt2 + 1), size), middling = less(number(std::numbers::sqrt2 - 1), size);
  H::Expr rest = div(H::select(steep, number(-1), middling, sub(size, one), size),
                     H::select(steep, size, middling, add(size, one), one));
  H::Expr base = H::select(steep, number(std::numbers::pi / 2), middling, number(std::numbers::pi / 4), number(0));
  return mul(sign, add(base, alternating_series(rest, 10, [](int power) { return static_cast<double>(power); })));
}

H::Expr trigonometric(Prim prim, const H::Expr& x) {
  H::Expr below_one = sub(number(1), x), above_minus_one = add(number(1), x);
  switch (prim) {
    case Prim::sin: return sine(x, 0);
    case Prim::cos: return sine(x, 0.25);
    case Prim::tan: return div(sine(x, 0), sine(x, 0.25));
    case Prim::asin: return arctangent(div(x, H::sqrt(mul(below_one, above_minus_one))));
    case Prim::acos: return mul(number(2), arctangent(H::sqrt(div(below_one, above_minus_one))));
    default: return arctangent(x);
  }
}

}  // namespace wide

/// Called once for each lane.
H::Expr from_libm(const std::string& name, const std::vector<H::Expr>& args) {
  return Call::make(args[0].type(), args[0].type().bits() == 32 ? name + "f" : name, args, Call::PureExtern);
}

H::Expr on_integers(Prim prim, const H::Expr& a, const H::Expr& b) {
  H::Type type = a.type();
  auto wrapped = [&](const H::Expr& bits) { return H::reinterpret(type, bits); };
  auto negated = [&] { return wrapped(make_const(bits_of(a).type(), 0) - bits_of(a)); };
  switch (prim) {
    case Prim::neg: return negated();
    case Prim::abs: return type.is_int() ? wrapped(H::abs(a)) : a;
    case Prim::add: return wrapped(bits_of(a) + bits_of(b));
    case Prim::sub: return wrapped(bits_of(a) - bits_of(b));
    case Prim::mul: return wrapped(bits_of(a) * bits_of(b));
    case Prim::div:
    case Prim::rem: {
      // The processor traps on a divisor of 0, and on -1 with the lowest dividend.
      H::Expr zero = make_const(type, 0), minus_one = type.is_int() ? b == -1 : H::Internal::const_false();
      H::Expr safe = H::select(b == 0 || minus_one, make_const(type, 1), b);
      if (prim == Prim::rem) return H::mod_round_to_zero(a, safe);
      return H::select(b == 0, zero, minus_one, negated(), H::div_round_to_zero(a, safe));
    }
    case Prim::bit_and: return a & b;
    case Prim::bit_or: return a | b;
    case Prim::bit_xor: return a ^ b;
    case Prim::shift_left:
    case Prim::shift_right: {
      H::Expr count = bits_of(b) & make_const(bits_of(b).type(), type.bits() - 1);
      H::Expr shifted = prim == Prim::shift_left ? bits_of(a) << count : bits_of(a) >> count;
      return H::select(count == bits_of(b), wrapped(shifted), make_const(type, 0));
    }
    case Prim::min: return H::min(a, b);
    case Prim::max: return H::max(a, b);
    case Prim::equal: return a == b;
    case Prim::less: return a < b;
    case Prim::less_equal: return a <= b;
    case Prim::logical_not: return !a;
    case Prim::logical_and: return a && b;
    case Prim::logical_or: return a || b;
    default: bug("{} is not defined on integers", info(prim).name);
  }
}

}  // namespace

H::Type value_type(DType dtype) { return dtype == DType::boolean ? H::Bool() : storage_type(dtype); }

H::Type storage_type(DType dtype) {
  return with_type(dtype, []<class T>(T) { return H::type_of<T>(); });
}

H::Expr HalideScalars::constant(DType dtype, Scalar value) {
  if (is_half(dtype)) return constant(DType::u16, reinterpret(value, dtype, DType::u16));
  if (is_float(dtype)) return make_const(value_type(dtype), value.real());
  return is_unsigned(dtype) ? make_const(value_type(dtype), static_cast<uint64_t>(value.integer))
                            : make_const(value_type(dtype), value.integer);
}

H::Expr HalideScalars::convert(const H::Expr& x, DType from, DType to) const {
  if (from == DType::f16) return convert(opaque(H::cast<float>(H::reinterpret(H::Float(16), x))), f32, to);
  if (from == DType::bf16) return convert(H::reinterpret<float>(H::cast<uint32_t>(x) << 16), f32, to);
  if (is_half(to)) {
    H::Expr single = opaque(convert(x, from, f32)), bits = bits_of(single);
    if (to == DType::f16) return bits_of(H::cast(H::Float(16), single));
    return H::cast<uint16_t>(H::select(H::is_nan(single), bits | 0x400000, bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
  }
  H::Expr zero = make_const(x.type(), 0);
  if (to == DType::boolean) return x.type().is_float() ? !strict(Call::strict_eq, x, zero) : x != zero;
  H::Type type = value_type(to);
  if (x.type().is_float() && !is_float(to)) {
    return H::select(H::is_nan(x), make_const(type, 0), H::saturating_cast(type, x));
  }
  // A narrowing cast to a signed type is an overflow to Halide, which it may assume away.
  if (!x.type().is_float() && type.is_int() && !type.can_represent(x.type())) {
    return H::reinterpret(type, H::cast(H::UInt(type.bits()), x));
  }
  return H::cast(type, x);
}

H::Expr HalideScalars::apply(Prim prim, std::span<const H::Expr> args) const {
  if (prim == Prim::select) return H::select(args[0], args[1], args[2]);
  return args[0].type().is_float() ? on_floats(prim, args.front(), args.back())
                                   : on_integers(prim, args.front(), args.back());
}

H::Expr HalideScalars::opaque(const H::Expr& x) const {
  return H::reinterpret(x.type(), bits_of(x) ^ H::cast(H::UInt(x.type().bits()), zero_));
}

H::Expr HalideScalars::on_floats(Prim prim, const H::Expr& a, const H::Expr& b) const {
  bool single = a.type().bits() == 32;
  H::Expr sign = make_const(bits_of(a).type(), uint64_t{1} << (a.type().bits() - 1));
  switch (prim) {
    case Prim::neg: return H::reinterpret(a.type(), bits_of(a) ^ sign);
    case Prim::abs: return H::reinterpret(a.type(), bits_of(a) & ~sign);
    case Prim::exp: return single ? exp(a) : from_libm("exp", {a});
    case Prim::log: return single ? log(a) : from_libm("log", {a});
    case Prim::erf: return single ? odd_saturating(a, erf_limit, erf_top, erf_bottom) : from_libm("erf", {a});
    case Prim::tanh: return single ? odd_saturating(a, tanh_limit, tanh_top, tanh_bottom) : from_libm("tanh", {a});
    case Prim::sin:
    case Prim::cos:
    case Prim::tan:
    case Prim::asin:
    case Prim::acos:
    case Prim::atan: {
      if (!single) return from_libm(std::string(info(prim).name), {a});
      H::Expr value = opaque(H::cast<float>(wide::trigonometric(prim, opaque(H::cast<double>(a)))));
      // The odd ones keep the sign of zero.
      return prim == Prim::cos || prim == Prim::acos ? value : H::select(strict(Call::strict_eq, a, 0.0F), a, value);
    }
    case Prim::sinh:
    case Prim::cosh:
    case Prim::asinh:
    case Prim::acosh:
    case Prim::atanh: return from_libm(std::string(info(prim).name), {a});
    case Prim::pow: return from_libm("pow", {a, b});
    case Prim::rem: return from_libm("fmod", {a, b});
    case Prim::sqrt: return H::sqrt(a);
    case Prim::floor: return H::floor(a);
    case Prim::ceil: return H::ceil(a);
    case Prim::round: return H::round(a);
    case Prim::is_nan: return H::is_nan(a);
    case Prim::add: return strict(Call::strict_add, a, b);
    case Prim::sub: return strict(Call::strict_sub, a, b);
    case Prim::mul: return strict(Call::strict_mul, a, b);
    case Prim::div: return strict(Call::strict_div, a, b);
    case Prim::min: return H::select(less(b, a) || H::is_nan(b), b, a);
    case Prim::max: return H::select(less(a, b) || H::is_nan(b), b, a);
    case Prim::larger: return H::select(less(a, b), b, a);
    case Prim::equal: return strict(Call::strict_eq, a, b);
    case Prim::less: return less(a, b);
    // Halide's own <= is true for NaN on x86.
    case Prim::less_equal: return less(a, b) || strict(Call::strict_eq, a, b);
    default: bug("{} is not defined on floats", info(prim).name);
  }
}

/// 2^k * exp(r). Results below 2e-38 become 0.
H::Expr HalideScalars::exp(const H::Expr& x) const {
  // Adding this rounds to an integer, and leaves the exponent field of 2^(k - 1) in the low bits.
  constexpr float rounder = (3 << 22) + 126;
  H::Expr bounded = limited(x, -87.3F, 89.0F);
  H::Expr rounded = bounded * std::numbers::log2e_v<float> + rounder, k = strict(Call::strict_sub, rounded, rounder);
  H::Expr r = opaque(bounded - k * ln2_high) - k * ln2_low;
  std::array<float, exp_series.size() + 2> doubled{2, 2};
  std::ranges::transform(exp_series, doubled.begin() + 2, [](float coefficient) { return 2 * coefficient; });
  return strict(Call::strict_mul, opaque(polynomial(r, doubled)), H::reinterpret<float>(bits_of(rounded) << 23));
}

/// k * log(2) + log(m), with m between the square roots of 1/2 and 2.
H::Expr HalideScalars::log(const H::Expr& x) const {
  H::Expr tiny = less(x, std::numeric_limits<float>::min());
  H::Expr bits = bits_of(H::select(tiny, strict(Call::strict_mul, x, 0x1p24F), x));
  H::Expr k = H::reinterpret<int32_t>(bits - H::Expr(std::bit_cast<uint32_t>(std::numbers::sqrt2_v<float> / 2))) >> 23;
  H::Expr m = H::reinterpret<float>(bits - (bits_of(k) << 23));
  H::Expr s = strict(Call::strict_div, strict(Call::strict_sub, m, 1.0F), strict(Call::strict_add, m, 1.0F));
  H::Expr exponent = H::cast<float>(H::select(tiny, k - 24, k));
  H::Expr small = polynomial(s * s, std::array{2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9}) * s + exponent * ln2_low;
  H::Expr finite = opaque(opaque(small) + exponent * ln2_high);
  return H::select(less(0.0F, x), H::select(less(x, infinity), finite, x),
                   H::select(strict(Call::strict_eq, x, 0.0F), -infinity, std::numeric_limits<float>::quiet_NaN()));
}

/// x * top(x^2) / bottom(x^2) below `limit`, and exactly 1 or -1 from there on.
H::Expr HalideScalars::odd_saturating(const H::Expr& x, float limit, std::span<const float> top,
                                      std::span<const float> bottom) const {
  H::Expr square = strict(Call::strict_mul, x, x);
  H::Expr ratio = strict(Call::strict_div, opaque(polynomial(square, top) * x), polynomial(square, bottom));
  return limited(H::select(less(limit * limit, square), x, ratio), -1, 1);
}

}  // namespace gamut
