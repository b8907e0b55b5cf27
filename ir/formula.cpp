#include <gamut/ir/formula.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

namespace gamut {

using Kind = Expr::Kind;

Shape Formula::shape() const { return map(axes, &Dim::extent); }
const Dim& Formula::dim(int64_t axis) const { return axes[normalize_axis(axis, rank())].extent(); }

Expr Formula::operator()(const Index& index) const {
  if (index.size() != axes.size()) fail("{} takes {} indices, not {}", type(), axes.size(), index.size());
  Substitution substitution;
  for (size_t axis = 0; axis < axes.size(); ++axis) substitution.emplace(axes[axis], index[axis]);
  return substitute(body, substitution);
}

std::string argument_name(size_t position) { return fmt::format("in{}", position); }

std::optional<size_t> argument_position(std::string_view name) {
  return name.starts_with("in") ? parse_number<size_t>(name.substr(2)) : std::nullopt;
}

std::vector<Formula> arguments(std::span<const TensorType> types) {
  size_t position = 0;
  return map(types, [&](const TensorType& type) {
    return compute(type.shape, [&](const Index& index) { return load(argument_name(position++), type.dtype, index); });
  });
}

Formula simplify(const Formula& formula, const Facts& facts) {
  return {map(formula.axes, [&](const Dim& axis) { return Dim::variable(axis.name(), facts.simplify(axis.extent())); }),
          transform_dims(formula.body, [&](const Dim& dim) { return facts.simplify(dim); })};
}

Formula canonical(const Formula& formula) {
  Substitution names;
  std::vector<std::string> symbols = symbols_in(formula);
  auto rename = [&](const Dim& variable, char prefix) {
    if (!variable.is_variable() || names.contains(variable)) return;
    std::string name = fmt::format("{}{}", prefix, names.size());
    while (contains(symbols, name)) name += '_';  // in text, a variable would hide the symbol
    names.emplace(variable, Dim::variable(name, variable.extent()));
  };
  for (const Dim& axis : formula.axes) rename(axis, 'i');
  for_each_node(formula.body, [&](const Expr& node) {
    if (node.is(Kind::pick)) rename(node->dims[0], 'p');
    if (node.is(Kind::reduce)) std::ranges::for_each(node->dims, [&](const Dim& variable) { rename(variable, 'r'); });
  });
  return {map(formula.axes, [&](const Dim& axis) { return names.at(axis); }), substitute(formula.body, names)};
}

std::optional<Formula> picks_in_range(const Formula& formula) {
  if (find_all(formula.body, Kind::pick).empty()) return std::nullopt;
  const Expr yes = literal(DType::boolean, 1.0);
  auto both = [&](const Expr& a, const Expr& b) {
    return a == yes ? b : (b == yes ? a : apply(Prim::logical_and, a, b));
  };
  auto for_all = [&](Index variables, const Expr& condition) {
    std::erase_if(variables, [&](const Dim& variable) { return !depends_on(condition, variable); });
    return reduce_over(Prim::logical_and, variables, condition);
  };
  std::function<Expr(const Expr&)> in_range = [&](const Expr& node) {
    Expr all = yes;
    if (find_all(node, Kind::pick).empty()) return all;
    if (node.is(Kind::reduce)) return for_all(node->dims, in_range(node->args[0]));
    if (node.is(Prim::select)) {
      return both(in_range(node->args[0]), select(node->args[0], in_range(node->args[1]), in_range(node->args[2])));
    }
    if (!node.is(Kind::pick)) {
      for (const Expr& arg : node->args) all = both(all, in_range(arg));
      return all;
    }
    const Expr& position = node->args[0];
    all = both(in_range(position), both(-1 < position, position < index_value(node->dims[1])));
    Expr inner = in_range(node->args[1]);
    if (!depends_on(inner, node->dims[0])) return both(all, inner);
    return both(all,
                Expr({.kind = Kind::pick, .dtype = DType::boolean, .dims = node->dims, .args = {position, inner}}));
  };
  return Formula{{}, for_all(formula.axes, in_range(formula.body))};
}

std::vector<std::string> symbols_in(const Formula& formula) {
  Shape dims = formula.shape();
  for_each_node(formula.body, [&](const Expr& node) {
    dims.append_range(node.is(Kind::reduce) ? map(node->dims, &Dim::extent) : node->dims);
  });
  return symbols_in(dims);
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis {} in a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

void Sizes::require(Condition condition) {
  condition.origin = origin_;
  facts_.require(std::move(condition));
}

Dim Sizes::same(const Dim& a, const Dim& b) {
  if (a != b) require(equal(a, b));
  return b.is_constant() ? b : a;
}

Shape Sizes::broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape result = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    Dim& size = result[a.size() - b.size() + axis];
    if (size == b[axis] || b[axis] == 1) continue;
    if (size != 1) require(broadcasts(size, b[axis]));
    size = facts_.simplify(gamut::broadcast(facts_.simplify(size), facts_.simplify(b[axis])));
  }
  return result;
}

Index Sizes::broadcast_index(const Shape& shape, const Index& index) const {
  Index result(index.end() - std::ssize(shape), index.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Dim& position = result[axis];
    const Dim& size = shape[axis];
    if (size == position.extent()) continue;
    if (size == 1) {
      position = 0;
    } else if (!facts_.proves(equal(size, position.extent()))) {
      position = position * min(size - 1, 1);  // a stride of 0 or 1, which is cheaper than a clamp
    }
  }
  return result;
}

}  // namespace gamut
