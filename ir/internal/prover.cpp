#include <gamut/ir/internal/prover.h>
#include <gamut/support/error.h>
#include <gamut/support/functional.h>

#include <numeric>

namespace gamut {
namespace {

using Kind = Atom::Kind;
using Relation = Condition::Relation;
using Wide = __int128;

constexpr int fuel_for_a_proof = 300, conditions_in_a_proof = 2, terms_in_a_step = 8;

/// An interval in arithmetic that cannot overflow. A bound too large to keep is weakened, never strengthened.
struct Span {
  static constexpr Wide large = Wide{1} << 62, infinite = Wide{1} << 63;
  Wide low, high;

  Span(Wide from, Wide to)
      : low(from < -large ? -infinite : std::min(from, large)), high(to > large ? infinite : std::max(to, -large)) {}
  explicit Span(Interval interval) : Span(interval.low, interval.high) {}

  Interval narrow() const {
    return {static_cast<int64_t>(low), high == infinite ? Interval::highest : static_cast<int64_t>(high)};
  }
  friend Span operator+(Span a, Span b) {
    return {a.low == -infinite || b.low == -infinite ? -infinite : a.low + b.low,
            a.high == infinite || b.high == infinite ? infinite : a.high + b.high};
  }
  friend Span operator*(Span a, Span b) {
    auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    return {low, high};
  }
};

Interval quotient_interval(Interval a, Interval b) {
  if (b.low < 0) return {};
  auto divide = [](int64_t x, int64_t y) { return combine(Kind::quotient, x, std::max<int64_t>(y, 1)); };
  Interval result;
  if (a.low != Interval::lowest) result.low = divide(a.low, a.low < 0 ? b.low : b.high);
  if (a.high != Interval::highest) result.high = divide(a.high, a.high < 0 ? b.high : b.low);
  if (b.low == 0) result = {std::min<int64_t>(result.low, 0), std::max<int64_t>(result.high, 0)};
  return result;
}

/// The top-level atoms, those first whose bounds lose the least: compound ones, then variables, then symbols.
std::vector<Dim> elimination_order(const Dim& dim) {
  std::vector<Dim> atoms;
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& factor : term.factors) {
      if (!contains(atoms, Dim(factor))) atoms.emplace_back(factor);
    }
  }
  auto rank = [&](const Dim& atom) {
    if (atom.atom()->is_leaf()) return atom.is_variable() ? 2 : 3;
    bool inner = std::ranges::any_of(atoms, [&](const Dim& other) { return other != atom && depends_on(other, atom); });
    return inner ? 1 : 0;
  };
  std::multimap<int, Dim> ranked;
  for (const Dim& atom : atoms) ranked.emplace(rank(atom), atom);
  return map(ranked, [](const auto& entry) { return entry.second; });
}

/// Whether no integers make `dim` zero, because its terms share a factor that its offset lacks.
bool misses_zero(const Dim& dim) {
  int64_t common = 0;
  for (const Term& term : dim.terms()) common = std::gcd(common, term.coefficient);
  return common > 1 && dim.offset() % common != 0;
}

}  // namespace

Interval Prover::interval(const Dim& dim) const {
  return fold(
             dim, [](int64_t value) { return Span(value, value); },
             [&](const Atom& atom) { return Span(interval(atom)); })
      .narrow();
}

Interval Prover::interval(const Atom& atom) const {
  if (atom.kind == Kind::symbol) {
    const Symbol* symbol = find_named(symbols_, atom.name);
    return symbol ? symbol->bounds : Interval{};
  }
  Interval a = interval(atom.a), b = interval(atom.b);
  switch (atom.kind) {
    case Kind::variable: return {0, a.high == Interval::highest ? a.high : std::max<int64_t>(a.high - 1, 0)};
    case Kind::quotient: return quotient_interval(a, b);
    case Kind::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kind::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default: return {std::min(a.low, b.low), std::max(a.high, b.high)};
  }
}

bool Prover::nonnegative(const Dim& dim, int conditions_left) const {
  fuel_ -= static_cast<int>(dim.terms().size()) / terms_in_a_step;
  Interval range = interval(dim);
  if (range.low >= 0) return true;
  if (range.high < 0 || --fuel_ < 0) return false;
  return nonnegative_by_bounding(dim, conditions_left) ||
         (conditions_left > 0 && nonnegative_by_condition(dim, conditions_left - 1));
}

/// Replaces one atom with whichever of its bounds makes `dim` smallest.
bool Prover::nonnegative_by_bounding(const Dim& dim, int conditions_left) const {
  auto holds = [&](const Dim& smaller) { return nonnegative(smaller, conditions_left); };
  for (const Dim& chosen : elimination_order(dim)) {
    const Atom& atom = *chosen.atom();
    Division parts = divide_terms(dim, chosen);
    const Dim &slope = parts.quotient, &rest = parts.rest;
    bool rising = nonnegative(slope, 0), falling = !rising && nonnegative(-slope, 0);
    auto with = [&](const Dim& value) { return rest + slope * value; };

    if (!atom.is_leaf() && atom.kind != Kind::quotient) {
      bool either_bounds_it = (atom.kind == Kind::max && rising) || (atom.kind == Kind::min && falling);
      return either_bounds_it ? holds(with(atom.a)) || holds(with(atom.b)) : holds(with(atom.a)) && holds(with(atom.b));
    }
    if (!rising && !falling) continue;
    if (atom.kind == Kind::variable) return holds(with(rising ? Dim(0) : atom.a - 1));
    if (atom.kind == Kind::quotient && interval(atom.b).low >= 1) {
      // The quotient times b lies in (a - b, a]. An integer that exceeds -1 is not negative.
      if (holds(rest * atom.b + slope * (rising ? atom.a - atom.b + 1 : atom.a) + atom.b - 1)) return true;
    }
    int64_t bound = rising ? interval(atom).low : interval(atom).high;
    if (bound != Interval::lowest && bound != Interval::highest) return holds(with(bound));
  }
  return false;
}

/// Cancels one term of `dim` against a multiple of something known not to be negative.
bool Prover::nonnegative_by_condition(const Dim& dim, int conditions_left) const {
  for (const Condition& condition : conditions_) {
    if (condition.relation == Relation::broadcasts) continue;
    Dim known = condition.right - condition.left;
    if (known_after(known) > horizon_) continue;
    for (const Term& theirs : known.terms()) {
      if (fuel_ < 0) return false;
      Dim factors(0, {{1, theirs.factors}});
      Dim slope = divide_terms(dim, factors).quotient;
      if (slope == 0) continue;
      if (theirs.coefficient < 0) slope = -slope;
      if (condition.relation == Relation::at_most && interval(slope).low < 0) continue;
      int64_t scale = std::abs(theirs.coefficient);
      if (nonnegative(dim * scale - slope * known + (scale - 1), conditions_left)) return true;
    }
  }
  return false;
}

/// Writes each symbol that is a known multiple as one, so that the normal form can divide it.
Dim Prover::expose_multiples(const Dim& dim) const {
  Substitution multiples;
  for (const Condition& condition : conditions_) {
    if (condition.relation != Relation::equal) continue;
    Dim difference = condition.left - condition.right;
    for (const Term& term : difference.terms()) {
      const Atom& atom = *term.factors.back();
      if (atom.kind != Kind::quotient || !atom.a.is_symbol() || !atom.b.is_constant()) continue;
      Dim remainder = atom.a % atom.b;
      if (difference == remainder || difference == -remainder) multiples.emplace(atom.a, atom.a - remainder);
    }
  }
  return multiples.empty() ? dim : substitute(dim, multiples);
}

size_t Prover::known_after(const Dim& dim) const {
  size_t latest = 0;
  if (std::ranges::none_of(symbols_, &Symbol::computed)) return latest;
  for (const std::string& name : symbols_in({&dim, 1})) {
    const Symbol* symbol = find_named(symbols_, name);
    if (symbol && symbol->computed) latest = std::max<size_t>(latest, 1 + symbol - symbols_.data());
  }
  return latest;
}

bool Prover::at_most(const Dim& a, const Dim& b) const {
  try {
    Dim difference = b - a;
    // Most proofs need no condition, and trying them at every step is dear.
    fuel_ = fuel_for_a_proof;
    if (nonnegative(difference, 0)) return true;
    if (conditions_.empty()) return false;
    horizon_ = known_after(difference);
    fuel_ = fuel_for_a_proof;
    if (nonnegative_by_condition(difference, 0) || nonnegative(difference, conditions_in_a_proof)) return true;
    fuel_ = fuel_for_a_proof;
    Dim exposed = expose_multiples(difference);
    return exposed != difference && nonnegative(exposed, 0);
  } catch (const Error&) {
    return false;  // a step overflowed
  }
}

bool Prover::equal(const Dim& a, const Dim& b) const { return a == b || (at_most(a, b) && at_most(b, a)); }

bool Prover::differ(const Dim& a, const Dim& b) const {
  return misses_zero(a - b) || at_most(a + 1, b) || at_most(b + 1, a);
}

bool Prover::proves(const Condition& condition) const {
  const Dim &left = condition.left, &right = condition.right;
  for (const Condition& known : conditions_) {
    if (known.relation != condition.relation) continue;
    if (known.left == left && known.right == right) return true;
    if (known.relation != Relation::at_most && known.left == right && known.right == left) return true;
  }
  if (condition.relation == Relation::at_most) return at_most(left, right);
  if (condition.relation == Relation::equal) return equal(left, right);
  auto made_from = [](const Dim& whole, const Dim& part) {
    const Atom* atom = whole.atom();
    return atom && atom->kind == Kind::broadcast && (atom->a == part || atom->b == part);
  };
  return made_from(left, right) || made_from(right, left) || equal(left, right) || equal(left, 1) || equal(right, 1);
}

bool Prover::refutes(const Condition& condition) const {
  const Dim &left = condition.left, &right = condition.right;
  if (condition.relation == Relation::at_most) return at_most(right + 1, left);
  return differ(left, right) && (condition.relation == Relation::equal || (differ(left, 1) && differ(right, 1)));
}

}  // namespace gamut
