#include <gamut/passes/internal/unfolder.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

using Kind = Expr::Kind;

std::optional<Dim> as_dim(const Expr& expr) {
  if (expr.is(Kind::index)) return expr->dims[0];
  bool is_small = expr.is(Kind::literal) && expr.dtype() == i64 && expr->value.integer >= -max_elements &&
                  expr->value.integer <= max_elements;
  return is_small ? std::optional<Dim>(expr->value.integer) : std::nullopt;
}

bool is_number(const Expr& expr, double number) {
  return expr.is(Kind::literal) && convert(expr->value, expr.dtype(), f64).real() == number;
}

}  // namespace

Unfolder::Unfolder(const Function& function, NodeId mask) : function_(function), mask_(mask) {
  constexpr int max_depth = 48;
  struct Trail {
    bool from_mask, only_indices;
    int depth = 0;
  };
  std::vector<Trail> trails;
  for (const Node& node : function.nodes) {
    bool is_plain = node.formula && find_all(node.formula->body, Kind::reduce).empty() &&
                    find_all(node.formula->body, Kind::keep).empty();
    Trail own{false, !is_float(node.type.dtype)};
    for (NodeId arg : node.args) {
      const Trail& other = trails[arg];
      own = {own.from_mask || other.from_mask, own.only_indices && other.only_indices,
             std::max(own.depth, other.depth + 1)};
    }
    transparent_.push_back(is_plain && own.depth <= max_depth && (own.from_mask || own.only_indices));
    bool is_scalar = node.kind == Node::Kind::constant && node.data.size() == 1;
    trails.push_back(transparent_.back() ? own : Trail{std::ssize(trails) == mask, is_scalar});
  }
}

Expr Unfolder::element(NodeId id, const Index& index) {
  const Node& node = function_.nodes[id];
  if (node.kind == Node::Kind::constant && node.data.size() == 1) return literal(node.type.dtype, node.data.at(0));
  if (!transparent_[id]) return load(argument_name(id), node.type.dtype, index);
  if (auto found = known_.find({id, index}); found != known_.end()) return found->second;
  return known_.emplace(std::pair(id, index), within(id, (*node.formula)(index))).first->second;
}

Expr Unfolder::within(NodeId call, const Expr& part) {
  return transform(part, [&](const Expr& node) {
    if (!node.is(Kind::load)) return fold(node);
    return element(function_.nodes[call].args[argument_position(node->name).value_or(0)],
                   function_.facts.simplify(node->dims));
  });
}

Expr Unfolder::if_padded(const Expr& expr, const Dim& row, const Dim& position) const {
  const Facts& facts = function_.facts;
  return transform(expr, [&](const Expr& node) {
    bool is_there = node.is(Kind::load) && node->name == argument_name(mask_) &&
                    facts.simplify(node->dims) == facts.simplify(Index{row, position});
    if (is_there) return literal(node.dtype(), 0.0);
    for (size_t side = 0; node.is(Prim::mul) && side < 2; ++side) {
      if (is_number(node->args[side], 0)) return node->args[side];
    }
    return fold(node);
  });
}

Expr Unfolder::fold(const Expr& expr) const {
  const Facts& facts = function_.facts;
  const std::vector<Expr>& args = expr->args;
  if (expr.is(Kind::pick)) {
    std::optional<Dim> position = as_dim(args[0]);
    if (!position || !facts.proves(at_most(0, *position)) || !facts.proves(at_most(*position + 1, expr->dims[1]))) {
      return expr;
    }
    if (!expr->dims[0].is_variable()) return args[1];
    Expr picked = substitute(args[1], {{expr->dims[0], *position}});
    return transform(transform_dims(picked, [&](const Dim& dim) { return facts.simplify(dim); }),
                     [&](const Expr& node) { return fold(node); });
  }
  if (!expr.is(Kind::prim) || args.size() != 2) return expr;
  for (size_t side = 0; side < 2 && (expr.is(Prim::logical_and) || expr.is(Prim::logical_or)); ++side) {
    if (args[side].is(Kind::literal))
      return args[is_number(args[side], 0) == expr.is(Prim::logical_and) ? side : 1 - side];
  }
  std::optional<Dim> a = as_dim(args[0]), b = as_dim(args[1]);
  return a && b ? fold_indices(expr, *a, *b) : expr;
}

Expr Unfolder::fold_indices(const Expr& expr, const Dim& a, const Dim& b) const {
  auto decided = [&](const Condition& condition) {
    if (function_.facts.proves(condition)) return literal(DType::boolean, 1.0);
    return function_.facts.refutes(condition) ? literal(DType::boolean, 0.0) : expr;
  };
  switch (expr->prim) {
    case Prim::add: return index_value(a + b);
    case Prim::sub: return index_value(a - b);
    case Prim::mul: return index_value(a * b);
    case Prim::less: return decided(at_most(a + 1, b));
    case Prim::less_equal: return decided(at_most(a, b));
    case Prim::equal: return decided(equal(a, b));
    default: return expr;
  }
}

bool removes_key(const Expr& score) {
  constexpr double low_enough = -10000;
  if (score.is(Kind::literal)) return convert(score->value, score.dtype(), f64).real() <= low_enough;
  const std::vector<Expr>& args = score->args;
  if (score.is(Kind::cast)) return is_float(args[0].dtype()) && removes_key(args[0]);
  if (score.is(Prim::add) || score.is(Prim::min)) return std::ranges::any_of(args, removes_key);
  if (score.is(Prim::sub) && args[1].is(Kind::literal)) return removes_key(-args[1]) || removes_key(args[0]);
  return (score.is(Prim::select) || score.is(Prim::max)) && std::ranges::all_of(std::span(args).last(2), removes_key);
}

}  // namespace gamut
