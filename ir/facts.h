#pragma once

#include <gamut/ir/dim.h>

#include <optional>
#include <string>
#include <vector>

namespace gamut {

/// Inclusive bounds, where the extremes of int64 stand for no bound.
struct Interval {
  static constexpr int64_t lowest = INT64_MIN, highest = INT64_MAX;
  int64_t low = lowest, high = highest;

  bool operator==(const Interval&) const = default;
};

/// What a user says about a dim. With no `max` it is unbounded.
struct Range {
  std::optional<int64_t> min{}, opt{}, max{};

  bool operator==(const Range&) const = default;
};

/// An element of an integer input whose value sets a size.
struct ValueSource {
  std::string input;
  int64_t element = 0;
};

struct Symbol {
  std::string name;
  /// The stated range, narrowed by the conditions.
  Interval bounds{.low = 0};
  Range stated{};
  /// What last set `bounds`, such as a flag or a node. Empty if nothing did.
  std::string origin{};
  /// Absent for the size of an input's axis.
  std::optional<ValueSource> source{};
  /// Whether the model works it out from data in the course of a call.
  bool computed = false;

  bool is_from_data() const { return source || computed; }
  bool is_bounded() const { return bounds.high != Interval::highest && bounds.low != Interval::lowest; }
  /// The stated opt, or else a size in the geometric middle of the bounds.
  int64_t typical() const;
};

struct Condition {
  enum class Relation : uint8_t { equal, at_most, broadcasts };
  Relation relation = Relation::equal;
  Dim left, right;
  /// Who needs it: a node or a flag.
  std::string origin{};

  bool holds(const Bindings& bindings) const;
  /// Such as "node 'join' needs n == m".
  std::string demand() const;
};

inline Condition equal(Dim a, Dim b) { return {Condition::Relation::equal, std::move(a), std::move(b)}; }
inline Condition at_most(Dim a, Dim b) { return {Condition::Relation::at_most, std::move(a), std::move(b)}; }
/// Equal, or either is 1.
inline Condition broadcasts(Dim a, Dim b) { return {Condition::Relation::broadcasts, std::move(a), std::move(b)}; }

/// All that is known about a function's sizes: each symbol's range, and the conditions, each of which is checked
/// as soon as its symbols are known.
/// Its answers are sound but not complete: "does not prove" is not "refutes".
class Facts {
 public:
  const std::vector<Symbol>& symbols() const { return symbols_; }
  const std::vector<Condition>& conditions() const { return conditions_; }
  const Symbol* find(const std::string& name) const;
  /// As `find`, but an unknown name is an error that lists the known ones.
  const Symbol& symbol(const std::string& name) const;

  /// Adds a symbol, unless there is one of that name.
  Dim declare(Symbol symbol);
  /// Narrows a symbol to a stated range.
  void restrict(const std::string& name, const Range& range, const std::string& origin);
  /// Makes `condition` hold from now on, narrowing ranges by it. Fails if it rules out every size, or a stated one.
  void require(Condition condition);

  /// The same ranges and conditions, of which any size may be ruled out without an error.
  Facts without_stated_sizes() const;

  bool proves(const Condition& condition) const;
  bool refutes(const Condition& condition) const;
  Interval bounds(const Dim& dim) const;
  /// A dim that is equal to `dim` wherever the facts hold. Pinned symbols become constants.
  Dim simplify(const Dim& dim) const;
  Shape simplify(const Shape& shape) const;
  /// Whether any of `dims` is unknown until the call is under way.
  bool is_computed(std::span<const Dim> dims) const;
  /// Those of `sizes` that a caller sets.
  Bindings without_computed(Bindings sizes) const;
  /// Whether a call may have these sizes, as far as they are given.
  bool admits(const Bindings& bindings) const { return !objection(bindings); }
  /// If not, why.
  std::optional<std::string> objection(const Bindings& bindings) const;

 private:
  bool narrow(Symbol& symbol, const Condition& condition, const Condition& cause);
  void narrow_all(const Condition& newest);
  void learn_alias(const Condition& condition);
  Dim simplify_atom(const Dim& dim) const;

  std::vector<Symbol> symbols_;
  std::vector<Condition> conditions_;
  /// Symbols that a condition equates with other dims.
  Substitution aliases_;
};

/// Parses `min:opt:max`, `min:max` or a single size. Parts may be empty.
Range parse_range(std::string_view text);
std::string to_string(const Range& range);
std::string to_string(const Interval& interval);
std::string to_string(const Condition& condition);

}  // namespace gamut
