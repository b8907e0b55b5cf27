#include <gamut/ir/dim.h>
#include <gamut/ir/internal/lexer.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <atomic>
#include <numeric>

namespace gamut {
namespace {

using Kind = Atom::Kind;

constexpr size_t max_terms = 4096;

// The lowest int64 counts as an overflow, so that every number can be negated.
int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum) || sum == INT64_MIN) fail("the size {} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || result == INT64_MIN) fail("the size {} * {} overflows 64 bits", a, b);
  return result;
}

std::strong_ordering compare(const AtomPtr& a, const AtomPtr& b) {
  return a == b ? std::strong_ordering::equal : *a <=> *b;
}
bool precedes(const AtomPtr& a, const AtomPtr& b) { return compare(a, b) < 0; }

std::strong_ordering compare_factors(const Term& a, const Term& b) {
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                                                compare);
}

Dim make_atom(Kind kind, std::string name, Dim a = 0, Dim b = 0) {
  return Dim(std::make_shared<const Atom>(Atom{kind, std::move(name), std::move(a), std::move(b)}));
}

bool is_kind(const Dim& dim, Kind kind) { return dim.atom() && dim.atom()->kind == kind; }

Dim divide_by_constant(const Dim& dividend, int64_t divisor) {
  if (divisor < 0) return divide_by_constant(-dividend, -divisor);
  auto [quotient, rest] = divide_terms(dividend, divisor);
  int64_t carry = combine(Kind::quotient, rest.offset(), divisor);
  quotient = quotient + carry;
  rest = rest - Dim(carry) * divisor;
  if (rest.is_constant()) return quotient;

  int64_t common = divisor;
  for (const Term& term : rest.terms()) common = std::gcd(common, term.coefficient);
  rest = divide_terms(rest - rest.offset(), common).quotient + rest.offset() / common;
  divisor /= common;

  Dim nested = rest - rest.offset();
  if (is_kind(nested, Kind::quotient) && nested.atom()->b.constant() > 0) {
    const Atom& inner = *nested.atom();
    return quotient + (inner.a + inner.b * rest.offset()) / (inner.b * divisor);
  }
  return quotient + make_atom(Kind::quotient, "", rest, divisor);
}

Dim extremum(Kind kind, const Dim& a, const Dim& b) {
  if (std::optional<int64_t> excess = (a - b).constant()) return (*excess < 0) == (kind == Kind::min) ? a : b;
  return make_atom(kind, "", std::max(a, b), std::min(a, b));
}

/// Rebuilds the polynomial, sharing it when `rebuild_atom` changes nothing.
Dim map_atoms(const Dim& dim, const std::function<Dim(const Dim&)>& rebuild_atom) {
  Dim result = dim.offset();
  std::vector<Term> unchanged;
  for (const Term& term : dim.terms()) {
    std::vector<Dim> factors = map(term.factors, [&](const AtomPtr& factor) { return rebuild_atom(Dim(factor)); });
    if (std::ranges::equal(factors, term.factors, {}, &Dim::atom, &AtomPtr::get)) {
      unchanged.push_back(term);
    } else {
      result = result + product(factors) * term.coefficient;
    }
  }
  return unchanged.size() == dim.terms().size() ? dim : result + Dim(0, std::move(unchanged));
}

Dim with_operands(const Dim& original, const std::function<Dim(const Dim&)>& rebuild) {
  const Atom& atom = *original.atom();
  Dim a = rebuild(atom.a), b = rebuild(atom.b);
  if (a == atom.a && b == atom.b) return original;
  return atom.kind == Kind::variable ? Dim::variable(atom.name, a) : combine(atom.kind, a, b);
}

std::string operand_text(const Dim& dim) {
  bool simple = dim.constant() >= 0 || (dim.atom() && !is_kind(dim, Kind::quotient));
  return simple ? to_string(dim) : fmt::format("({})", dim);
}

std::string atom_text(const Atom& atom, bool alone) {
  switch (atom.kind) {
    case Kind::quotient: {
      std::string text = fmt::format("{} / {}", operand_text(atom.a), operand_text(atom.b));
      return alone ? text : fmt::format("({})", text);
    }
    case Kind::min: return fmt::format("min({}, {})", atom.a, atom.b);
    case Kind::max: return fmt::format("max({}, {})", atom.a, atom.b);
    case Kind::broadcast: return fmt::format("broadcast({}, {})", atom.a, atom.b);
    default: return quote_if_needed(atom.name);
  }
}

}  // namespace

Dim::Dim(AtomPtr atom) : terms_(std::make_shared<const std::vector<Term>>(1, Term{1, {std::move(atom)}})) {}

Dim::Dim(int64_t offset, std::vector<Term> terms) : offset_(offset) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      offset_ = checked_add(offset_, term.coefficient);
    } else if (!merged.empty() && compare_factors(merged.back(), term) == 0) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.size() > max_terms) fail("a size has more than {} terms, which is gamut's limit", max_terms);
  if (!merged.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Dim Dim::symbol(std::string name) { return make_atom(Kind::symbol, std::move(name)); }
Dim Dim::variable(std::string name, Dim extent) {
  return make_atom(Kind::variable, std::move(name), std::move(extent));
}

Dim Dim::fresh_variable(Dim extent) {
  // A fixed width keeps names in order of creation, whatever was created before.
  static std::atomic<uint64_t> count;
  return variable(fmt::format("_{:012x}", count++), std::move(extent));
}

const Atom* Dim::atom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

bool Dim::is_variable() const { return is_kind(*this, Kind::variable); }
bool Dim::is_symbol() const { return is_kind(*this, Kind::symbol); }

const std::string& Dim::name() const {
  if (!is_variable() && !is_symbol()) bug("{} has no name", *this);
  return atom()->name;
}

const Dim& Dim::extent() const {
  if (!is_variable()) bug("{} is not a variable", *this);
  return atom()->a;
}

size_t Dim::hash() const {
  size_t seed = offset_;
  for (const Term& term : terms()) {
    seed = hash_combine(seed, term.coefficient);
    for (const AtomPtr& atom : term.factors) {
      size_t own =
          atom->is_leaf() ? std::hash<std::string>()(atom->name) : hash_combine(atom->a.hash(), atom->b.hash());
      seed = hash_combine(seed, own);
    }
  }
  return seed;
}

std::strong_ordering operator<=>(const Dim& a, const Dim& b) {
  if (a.terms_ == b.terms_) return a.offset_ <=> b.offset_;
  std::span<const Term> left = a.terms(), right = b.terms();
  auto order = std::lexicographical_compare_three_way(
      left.begin(), left.end(), right.begin(), right.end(), [](const Term& x, const Term& y) {
        auto by_factors = compare_factors(x, y);
        return by_factors != 0 ? by_factors : x.coefficient <=> y.coefficient;
      });
  return order != 0 ? order : a.offset_ <=> b.offset_;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a == 0) return b;
  if (b == 0) return a;
  std::vector<Term> terms(a.terms().begin(), a.terms().end());
  terms.append_range(b.terms());
  return {checked_add(a.offset(), b.offset()), std::move(terms)};
}

Dim operator-(const Dim& a) { return a * -1; }
Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  for (const Term& x : a.terms()) {
    if (b.offset() != 0) terms.push_back({checked_multiply(x.coefficient, b.offset()), x.factors});
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(Term{checked_multiply(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), precedes);
    }
  }
  for (const Term& y : b.terms()) {
    if (a.offset() != 0) terms.push_back({checked_multiply(y.coefficient, a.offset()), y.factors});
  }
  return {checked_multiply(a.offset(), b.offset()), std::move(terms)};
}

Dim operator/(const Dim& a, const Dim& b) {
  if (a == 0 || b == 0) return 0;
  return b.is_constant() ? divide_by_constant(a, b.offset()) : make_atom(Kind::quotient, "", a, b);
}

Dim operator%(const Dim& a, const Dim& b) { return a - a / b * b; }
Dim min(const Dim& a, const Dim& b) { return extremum(Kind::min, a, b); }
Dim max(const Dim& a, const Dim& b) { return extremum(Kind::max, a, b); }

Dim broadcast(const Dim& a, const Dim& b) {
  auto absorbs = [](const Dim& x, const Dim& y) {
    if (is_kind(x, Kind::broadcast)) return x.atom()->a == y || x.atom()->b == y;
    return x.is_constant() && x != 1;
  };
  if (a == b || b == 1 || absorbs(a, b)) return a;
  if (a == 1 || absorbs(b, a)) return b;
  return make_atom(Kind::broadcast, "", std::min(a, b), std::max(a, b));
}

Dim combine(Kind kind, const Dim& a, const Dim& b) {
  if (kind == Kind::quotient) return a / b;
  return kind == Kind::broadcast ? broadcast(a, b) : extremum(kind, a, b);
}

int64_t combine(Kind kind, int64_t a, int64_t b) {
  switch (kind) {
    case Kind::quotient: return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Kind::min: return std::min(a, b);
    case Kind::max: return std::max(a, b);
    default: return a == 1 ? b : a;
  }
}

Dim product(std::span<const Dim> dims) { return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies()); }

Division divide_terms(const Dim& whole, const Dim& divisor) {
  if (!is_one_term(divisor)) return {0, whole};
  Term unit = divisor.is_constant() ? Term{divisor.offset(), {}} : divisor.terms().front();
  std::vector<Term> terms(whole.terms().begin(), whole.terms().end()), quotient, rest;
  terms.push_back({whole.offset(), {}});
  for (Term& term : terms) {
    if (term.coefficient % unit.coefficient == 0 && std::ranges::includes(term.factors, unit.factors, precedes)) {
      Term& part = quotient.emplace_back(Term{term.coefficient / unit.coefficient, {}});
      std::ranges::set_difference(term.factors, unit.factors, std::back_inserter(part.factors), precedes);
    } else {
      rest.push_back(std::move(term));
    }
  }
  return {{0, std::move(quotient)}, {0, std::move(rest)}};
}

const Atom* remainder_quotient(const Dim& dim) {
  for (const Term& term : dim.terms()) {
    const Atom& last = *term.factors.back();
    if (last.kind == Kind::quotient && dim == last.a % last.b) return &last;
  }
  return nullptr;
}

Dim transform(const Dim& dim, const std::function<Dim(const Dim&)>& replace) {
  return map_atoms(dim, [&](const Dim& atom) {
    Dim rebuilt = with_operands(atom, [&](const Dim& operand) { return transform(operand, replace); });
    return rebuilt.atom() == atom.atom() ? replace(rebuilt) : map_atoms(rebuilt, replace);
  });
}

Dim substitute(const Dim& dim, const Substitution& substitution) {
  return map_atoms(dim, [&](const Dim& atom) {
    auto found = substitution.find(atom);
    if (found != substitution.end()) return found->second;
    return with_operands(atom, [&](const Dim& operand) { return substitute(operand, substitution); });
  });
}

Dim substitute(const Dim& dim, const Bindings& bindings) {
  return transform(dim, [&](const Dim& atom) {
    auto found = atom.is_symbol() ? bindings.find(atom.name()) : bindings.end();
    return found == bindings.end() ? atom : Dim(found->second);
  });
}

int64_t evaluate(const Dim& dim, const Bindings& bindings) {
  int64_t sum = dim.offset();
  for (const Term& term : dim.terms()) {
    int64_t value = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      if (atom->is_leaf() && !bindings.contains(atom->name)) bug("'{}' has no value in {}", atom->name, dim);
      value = checked_multiply(
          value, atom->is_leaf() ? bindings.at(atom->name)
                                 : combine(atom->kind, evaluate(atom->a, bindings), evaluate(atom->b, bindings)));
    }
    sum = checked_add(sum, value);
  }
  return sum;
}

void for_each_atom(const Dim& dim, const std::function<void(const Dim&)>& visit) {
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      visit(Dim(atom));
      if (atom->is_leaf()) continue;
      for_each_atom(atom->a, visit);
      for_each_atom(atom->b, visit);
    }
  }
}

bool depends_on(const Dim& dim, const Dim& atom) {
  bool found = false;
  for_each_atom(dim, [&](const Dim& other) { found = found || other == atom; });
  return found;
}

bool has_variables(const Dim& dim) {
  bool found = false;
  for_each_atom(dim, [&](const Dim& atom) { found = found || atom.is_variable(); });
  return found;
}

std::vector<std::string> symbols_in(std::span<const Dim> dims) {
  std::vector<std::string> names;
  for (const Dim& dim : dims) {
    for_each_atom(dim, [&](const Dim& atom) {
      if (atom.is_symbol() && !contains(names, atom.name())) names.push_back(atom.name());
    });
  }
  return names;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Dim dot(const Index& index, const Shape& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), Dim(0));
}

Dim flatten(const Index& index, const Shape& shape) { return dot(index, dense_strides(shape)); }

Index unflatten(const Dim& offset, const Shape& shape) {
  Index index(shape.size());
  Dim rest = offset;
  for (size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = axis == 0 ? rest : rest % shape[axis];
    rest = rest / shape[axis];
  }
  return index;
}

std::string to_string(const Dim& dim) {
  if (const Atom* quotient = remainder_quotient(dim)) {
    return fmt::format("{} % {}", operand_text(quotient->a), operand_text(quotient->b));
  }
  std::string text;
  auto add = [&](int64_t coefficient, const std::string& factors) {
    if (coefficient < 0) text += text.empty() ? "-" : " - ";
    if (coefficient > 0 && !text.empty()) text += " + ";
    uint64_t magnitude = coefficient < 0 ? -static_cast<uint64_t>(coefficient) : coefficient;
    if (magnitude != 1 || factors.empty()) text += fmt::format("{}{}", magnitude, factors.empty() ? "" : "*");
    text += factors;
  };
  for (const Term& term : dim.terms()) {
    bool alone = term.coefficient == 1 && term.factors.size() == 1;
    add(term.coefficient, join(term.factors, "*", [&](const AtomPtr& atom) { return atom_text(*atom, alone); }));
  }
  if (dim.offset() != 0 || text.empty()) add(dim.offset(), "");
  return text;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", join(shape)); }

std::string to_string(const Bindings& bindings) {
  return join(bindings, ",", [](const auto& entry) { return fmt::format("{}={}", entry.first, entry.second); });
}

}  // namespace gamut
