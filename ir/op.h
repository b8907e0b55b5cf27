#pragma once

#include <gamut/ir/formula.h>

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace gamut {

using Axes = std::vector<int64_t>;

/// `first`, `first` + 1, ..., `last` - 1.
Axes axes_from(int64_t first, int64_t last);

struct Function;
using Body = std::shared_ptr<const Function>;

struct Attribute {
  std::string name;
  std::variant<bool, int64_t, double, std::string, Axes, Dim, Shape, DType, std::optional<Formula>, Body> value;

  bool operator==(const Attribute&) const = default;
};

/// An operator's definition: a struct with a `name`, `fields` that lists its attributes, and a call operator that
/// turns the formulas of its arguments into its own. The few that have no formula turn types into a type.
template <class T>
concept Operator = requires { std::string(T::name); };

/// An operator for arguments of given types.
struct Instance {
  TensorType type;
  /// It loads the arguments by `argument_name`. Null if the operator has none.
  std::shared_ptr<const Formula> formula{};
};

/// An operator with its attributes, as plain data.
struct Op {
  std::string name;
  std::vector<Attribute> attributes;

  Op() = default;
  /// The operator of this name, with default attributes. Fails if there is none.
  explicit Op(std::string_view operator_name);
  template <Operator T>
  Op(const T& op) : name(T::name) {  // NOLINT(google-explicit-constructor): a definition is an operator
    T::fields(op, [&](const char* key, const auto& value) { attributes.push_back({key, value}); });
  }

  template <Operator T>
  std::optional<T> as() const {
    if (name != T::name) return std::nullopt;
    T op;
    size_t next = 0;
    T::fields(op, [&]<class Field>(const char*, Field& field) { field = std::get<Field>(attributes[next++].value); });
    return op;
  }

  Instance instantiate(Sizes& sizes, std::span<const TensorType> types) const;
  bool operator==(const Op&) const = default;
};

}  // namespace gamut
