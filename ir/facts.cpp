#include <gamut/ir/facts.h>
#include <gamut/ir/internal/prover.h>
#include <gamut/support/dtype.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include <cmath>

namespace gamut {
namespace {

using Kind = Atom::Kind;
using Relation = Condition::Relation;

/// The last `n` in [0, limit] for which `holds(n)`, given that it holds at 0 and never again once it has failed.
int64_t last_that_holds(int64_t limit, const std::function<bool(int64_t)>& holds) {
  int64_t good = 0, step = 1;
  for (; good + step <= limit && holds(good + step); step *= 2) good += step;
  for (; step > 0; step /= 2) {
    if (good + step <= limit && holds(good + step)) good += step;
  }
  return good;
}

std::vector<std::string> symbols_of(const Condition& condition) {
  return symbols_in(Shape{condition.left, condition.right});
}

/// `a / b` with the terms that cannot reach a multiple of the divisor dropped.
std::optional<Dim> simplify_quotient(const Prover& prover, const Dim& a, const Dim& b) {
  auto within = [&](const Dim& x, const Dim& limit) { return prover.at_most(0, x) && prover.at_most(x + 1, limit); };
  Division parts = divide_terms(a, b);
  if (within(parts.rest, b)) return parts.quotient;
  if (parts.quotient != 0 && prover.at_most(1, b)) return parts.quotient + parts.rest / b;
  if (!b.is_constant()) return std::nullopt;
  for (const Term& term : a.terms()) {
    int64_t unit = std::abs(term.coefficient);
    if (unit == 1 || b.offset() % unit != 0) continue;
    parts = divide_terms(a, unit);
    if (within(parts.rest, unit)) return parts.quotient / (b.offset() / unit);
  }
  return std::nullopt;
}

/// Drops the stride of 0 or 1 that a broadcast puts on a variable, where it is 0 only if the variable is.
Dim without_idle_strides(const Dim& dim) {
  Dim result = dim;
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& factor : term.factors) {
      if (factor->kind != Kind::variable || term.factors.size() < 2) continue;
      Dim variable(factor), stride = min(variable.extent() - 1, 1);
      Division parts = divide_terms(result, variable * stride);
      if (stride.atom()) result = parts.quotient * variable + parts.rest;
    }
  }
  return result;
}

}  // namespace

int64_t Symbol::typical() const {
  if (stated.opt) return *stated.opt;
  constexpr int64_t middle_of_unbounded = 64;
  if (!is_bounded()) return std::clamp(middle_of_unbounded, bounds.low, bounds.high);
  double middle =
      std::sqrt(std::max(1.0, static_cast<double>(bounds.low)) * std::max(0.0, static_cast<double>(bounds.high)));
  return std::clamp<int64_t>(std::llround(middle), bounds.low, bounds.high);
}

bool Condition::holds(const Bindings& bindings) const {
  int64_t a = evaluate(left, bindings), b = evaluate(right, bindings);
  if (relation == Relation::at_most) return a <= b;
  return a == b || (relation == Relation::broadcasts && (a == 1 || b == 1));
}

std::string Condition::demand() const { return fmt::format("{} needs {}", origin, *this); }

const Symbol* Facts::find(const std::string& name) const { return find_named(symbols_, name); }

const Symbol& Facts::symbol(const std::string& name) const {
  if (const Symbol* found = find(name)) return *found;
  if (symbols_.empty()) fail("there is no dim '{}': every size of this model is fixed", name);
  throw Error(no_such("dim", name, map(symbols_, &Symbol::name)));
}

Dim Facts::declare(Symbol symbol) {
  Dim dim = Dim::symbol(symbol.name);
  if (!find(symbol.name)) symbols_.push_back(std::move(symbol));
  return dim;
}

void Facts::restrict(const std::string& name, const Range& range, const std::string& origin) {
  Symbol& target = symbols_[&symbol(name) - symbols_.data()];
  std::vector<int64_t> given;
  for (std::optional<int64_t> size : {range.min, range.opt, range.max}) {
    if (size) given.push_back(*size);
  }
  if (!std::ranges::is_sorted(given)) fail("the range {} of '{}' is out of order: write min:opt:max", range, name);
  for (int64_t size : given) {
    if (size > max_elements || size < -max_elements) {
      fail("'{}' cannot be {}: the limit is {}", name, size, max_elements);
    }
    if (size >= target.bounds.low && size <= target.bounds.high) continue;
    if (target.origin.empty()) fail("'{}' is a size, so it cannot be {}", name, size);
    std::string needs = join(conditions_, "", [&](const Condition& condition) {
      bool limits = condition.origin == target.origin && contains(symbols_of(condition), name);
      return limits ? fmt::format("; it needs {}", condition) : "";
    });
    fail("'{}' cannot be {}: {} limits it to {}{}", name, size, target.origin, target.bounds, needs);
  }
  target.bounds = {range.min.value_or(target.bounds.low), range.max.value_or(target.bounds.high)};
  std::optional<int64_t> opt = range.opt ? range.opt : target.stated.opt;
  if (opt < target.bounds.low || opt > target.bounds.high) opt.reset();
  target.stated = {range.min ? range.min : target.stated.min, opt, range.max ? range.max : target.stated.max};
  if (range.min || range.max) target.origin = origin;
  for (const Condition& condition : conditions_) narrow_all(condition);
}

void Facts::require(Condition condition) {
  Condition simple{condition.relation, simplify(condition.left), simplify(condition.right), condition.origin};
  Prover prover(symbols_, conditions_);
  if (prover.proves(simple)) return;
  if (prover.refutes(simple)) {
    std::string ranges = join(symbols_of(condition), "", [&](const std::string& name) {
      return fmt::format("; '{}' is {}", name, symbol(name).bounds);
    });
    fail("it needs {}, which never holds{}", condition, ranges);
  }
  narrow_all(simple);
  learn_alias(simple);
  conditions_.push_back(std::move(simple));
}

void Facts::narrow_all(const Condition& newest) {
  // Conditions can narrow each other in steps of one for ever, so the rounds are limited. The checks on entry remain.
  constexpr int rounds = 4;
  std::vector<const Condition*> pending{&newest};
  for (int round = 0; round < rounds && !pending.empty(); ++round) {
    bool changed = false;
    for (const Condition* condition : pending) {
      for (const std::string& name : symbols_of(*condition)) {
        changed |= narrow(*find_named(symbols_, name), *condition, newest);
      }
    }
    pending = {};
    if (!changed) break;
    pending = map(conditions_, [](const Condition& condition) { return &condition; });
    pending.push_back(&newest);
  }
}

/// Cuts from both ends of the symbol's range the sizes at which `condition` fails, whatever the other symbols are.
bool Facts::narrow(Symbol& symbol, const Condition& condition, const Condition& cause) {
  std::vector<Symbol> trial = symbols_;
  Interval& assumed = find_named(trial, symbol.name)->bounds;
  auto impossible = [&](int64_t low, int64_t high) {
    assumed = {low, high};
    Condition at = condition;
    if (low == high) {
      at.left = substitute(at.left, Bindings{{symbol.name, low}});
      at.right = substitute(at.right, Bindings{{symbol.name, low}});
    }
    return Prover(trial, {}).refutes(at);
  };
  Interval kept = symbol.bounds;
  // A condition such as a multiple rules sizes out one at a time.
  constexpr int max_cuts = 1024;
  for (int cut = 0; cut < max_cuts && kept.low <= kept.high; ++cut) {
    Interval finite{std::max(kept.low, -max_elements), std::min(kept.high, max_elements)};
    int64_t width = finite.high - finite.low;
    if (impossible(kept.low, finite.low)) {
      kept.low =
          finite.low + 1 + last_that_holds(width, [&](int64_t n) { return impossible(kept.low, finite.low + n); });
    } else if (impossible(finite.high, kept.high)) {
      kept.high =
          finite.high - 1 - last_that_holds(width, [&](int64_t n) { return impossible(finite.high - n, kept.high); });
    } else {
      break;
    }
  }
  auto need = [&] { return condition.demand() + (&cause == &condition ? "" : ", and " + cause.demand()); };
  if (kept.low > kept.high) fail("no size of '{}' ({}) works: {}", symbol.name, symbol.bounds, need());
  for (std::optional<int64_t> size : {symbol.stated.min, symbol.stated.opt, symbol.stated.max}) {
    if (size && (*size < kept.low || *size > kept.high || impossible(*size, *size))) {
      fail("'{}' cannot be {}: {}. Choose sizes that meet this, within {}", symbol.name, *size, need(), kept);
    }
  }
  if (kept == symbol.bounds) return false;
  symbol.bounds = kept;
  symbol.origin = condition.origin;
  return true;
}

void Facts::learn_alias(const Condition& condition) {
  if (condition.relation != Relation::equal) return;
  // The latest symbol gives way, so that sizes are spelled in terms of the first inputs.
  for (size_t i = symbols_.size(); i-- > 0;) {
    Dim symbol = Dim::symbol(symbols_[i].name);
    if (symbol != condition.left && symbol != condition.right) continue;
    const Dim& value = symbol == condition.left ? condition.right : condition.left;
    Prover prover(symbols_, {});
    if (value.is_constant() || depends_on(value, symbol) || prover.known_after(value) > prover.known_after(symbol)) {
      continue;
    }
    for (auto& alias : aliases_) alias.second = substitute(alias.second, Substitution{{symbol, value}});
    aliases_.emplace(symbol, value);
    return;
  }
}

Facts Facts::without_stated_sizes() const {
  Facts copy = *this;
  for (Symbol& symbol : copy.symbols_) symbol.stated = {};
  return copy;
}

bool Facts::proves(const Condition& condition) const {
  Prover prover(symbols_, conditions_);
  return prover.proves({condition.relation, simplify(condition.left), simplify(condition.right)}) ||
         (!aliases_.empty() && prover.proves(condition));
}

bool Facts::refutes(const Condition& condition) const {
  return Prover(symbols_, conditions_)
      .refutes({condition.relation, simplify(condition.left), simplify(condition.right)});
}

Interval Facts::bounds(const Dim& dim) const {
  Prover prover(symbols_, conditions_);
  Dim simple = simplify(dim);
  Interval range = prover.interval(simple);
  constexpr int64_t large = int64_t{1} << 52;
  if (range.low < -large || range.low == range.high) return range;
  if (range.high > large) {
    if (!prover.at_most(simple, large)) return range;
    range.high = large;
  }
  range.high -=
      last_that_holds(range.high - range.low, [&](int64_t n) { return prover.at_most(simple, range.high - n); });
  return range;
}

Dim Facts::simplify(const Dim& dim) const {
  if (dim.is_constant()) return dim;
  return without_idle_strides(transform(aliases_.empty() ? dim : substitute(dim, aliases_),
                                        [&](const Dim& atom) { return simplify_atom(atom); }));
}

Shape Facts::simplify(const Shape& shape) const {
  return map(shape, [&](const Dim& dim) { return simplify(dim); });
}

Dim Facts::simplify_atom(const Dim& dim) const {
  Prover prover(symbols_, conditions_);
  const Atom& atom = *dim.atom();
  if (atom.kind == Kind::variable) return atom.a == 1 ? 0 : dim;
  if (Interval range = prover.interval(dim); range.low == range.high) return range.low;
  switch (atom.kind) {
    case Kind::quotient: return simplify_quotient(prover, atom.a, atom.b).value_or(dim);
    case Kind::min:
    case Kind::max:
      if (prover.at_most(atom.a, atom.b)) return atom.kind == Kind::min ? atom.a : atom.b;
      if (prover.at_most(atom.b, atom.a)) return atom.kind == Kind::min ? atom.b : atom.a;
      return dim;
    case Kind::broadcast:
      if (prover.refutes(equal(atom.a, 1)) || prover.proves(equal(atom.a, atom.b))) return atom.a;
      return prover.refutes(equal(atom.b, 1)) ? atom.b : dim;
    default: return dim;
  }
}

Bindings Facts::without_computed(Bindings sizes) const {
  std::erase_if(sizes, [&](const auto& entry) { return symbol(entry.first).computed; });
  return sizes;
}

bool Facts::is_computed(std::span<const Dim> dims) const {
  Prover prover(symbols_, {});
  return std::ranges::any_of(dims, [&](const Dim& dim) { return prover.known_after(dim) > 0; });
}

std::optional<std::string> Facts::objection(const Bindings& bindings) const {
  auto given = [&](const std::string& name) { return bindings.contains(name); };
  for (const Condition& condition : conditions_) {
    if (std::ranges::all_of(symbols_of(condition), given) && !condition.holds(bindings)) return condition.demand();
  }
  for (const auto& [name, size] : bindings) {
    const Symbol* symbol = find(name);
    if (symbol && (size < symbol->bounds.low || size > symbol->bounds.high)) {
      return fmt::format("'{}' must be {}", name, symbol->bounds);
    }
  }
  return std::nullopt;
}

Range parse_range(std::string_view text) {
  auto malformed = [&] { fail("'{}' is not a range: write min:opt:max, min:max, min: or one size", text); };
  std::vector<std::optional<int64_t>> parts;
  for (size_t start = 0; start <= text.size();) {
    std::string_view part = text.substr(start, text.find(':', start) - start);
    start += part.size() + 1;
    parts.push_back(parse_number<int64_t>(part));
    if (!part.empty() && !parts.back()) malformed();
  }
  if (text.empty() || parts.size() > 3) malformed();
  return {parts.front(), parts.size() == 2 ? std::nullopt : parts[parts.size() / 2], parts.back()};
}

std::string to_string(const Range& range) {
  auto part = [](std::optional<int64_t> size) { return size ? std::to_string(*size) : ""; };
  if (range.min && range.min == range.max) return part(range.min);
  return fmt::format("{}:{}{}{}", part(range.min), part(range.opt), range.opt ? ":" : "", part(range.max));
}

std::string to_string(const Interval& interval) { return bounds_text(interval.low, interval.high); }

std::string to_string(const Condition& condition) {
  const Dim &left = condition.left, &right = condition.right;
  if (condition.relation == Relation::broadcasts) return fmt::format("{} broadcasts with {}", left, right);
  if (condition.relation == Relation::equal) return fmt::format("{} == {}", left, right);
  return left.is_constant() ? fmt::format("{} >= {}", right, left) : fmt::format("{} <= {}", left, right);
}

}  // namespace gamut
