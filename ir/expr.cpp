#include <gamut/ir/expr.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <set>
#include <unordered_map>
#include <unordered_set>

namespace gamut {
namespace {

using Kind = Expr::Kind;
using NodePairs = std::set<std::pair<const ExprNode*, const ExprNode*>>;

/// `seen` keeps shared subexpressions from being compared once for each path to them.
bool same(const ExprNode& a, const ExprNode& b, NodePairs& seen) {
  if (&a == &b) return true;
  auto fields = [](const ExprNode& node) {
    return std::tie(node.hash, node.kind, node.dtype, node.prim, node.value, node.name, node.dims);
  };
  if (fields(a) != fields(b)) return false;
  return !seen.emplace(&a, &b).second ||
         std::ranges::equal(a.args, b.args, [&](const Expr& x, const Expr& y) { return same(*x, *y, seen); });
}

void check_operands(const PrimInfo& prim, std::span<const Expr> args) {
  using enum PrimInfo::Operands;
  DType dtype = args.front().dtype();
  if (dtype != args.back().dtype()) {
    fail("{} needs operands of one type, not {} and {}; cast one of them", prim.name, dtype, args.back().dtype());
  }
  if (is_half(dtype) && prim.prim != Prim::select) fail("{} is not defined on {}; cast to f32", prim.name, dtype);
  bool suits = prim.operands == any || (prim.operands == integers && is_integer(dtype)) ||
               (prim.operands == floats && is_float(dtype)) ||
               (prim.operands == (dtype == DType::boolean ? bools : numbers));
  if (!suits) fail("{} is not defined on {}", prim.name, dtype);
}

}  // namespace

Expr::Expr(ExprNode node) {
  size_t hash = hash_combine(static_cast<size_t>(node.kind), static_cast<size_t>(node.prim));
  hash = hash_combine(hash_combine(hash, node.value.integer), std::hash<std::string>()(node.name));
  for (const Dim& dim : node.dims) hash = hash_combine(hash, dim.hash());
  for (const Expr& arg : node.args) hash = hash_combine(hash, arg->hash);
  node.hash = hash;
  node_ = std::make_shared<const ExprNode>(std::move(node));
}

DType Expr::dtype() const { return node_->dtype; }
bool Expr::is(Kind kind) const { return node_->kind == kind; }
bool Expr::is(Prim prim) const { return is(Kind::prim) && node_->prim == prim; }
size_t Expr::Hash::operator()(const Expr& expr) const { return expr->hash; }

bool Expr::operator==(const Expr& other) const {
  NodePairs seen;
  return same(*node_, *other, seen);
}

Expr literal(DType dtype, Scalar value) { return Expr({.kind = Kind::literal, .dtype = dtype, .value = value}); }
Expr literal(DType dtype, double value) { return literal(dtype, convert(Scalar::of_real(value), f64, dtype)); }

Expr index_value(Dim dim) {
  if (dim.is_constant()) return literal(i64, Scalar{dim.offset()});
  return Expr({.kind = Kind::index, .dtype = i64, .dims = {std::move(dim)}});
}

Expr load(std::string tensor, DType dtype, Index index) {
  return Expr({.kind = Kind::load, .dtype = dtype, .name = std::move(tensor), .dims = std::move(index)});
}

Expr apply(Prim prim, std::vector<Expr> args) {
  const PrimInfo& about = info(prim);
  if (std::ssize(args) != about.arity) fail("{} takes {} operands, not {}", about.name, about.arity, args.size());
  check_operands(about, std::span(args).subspan(prim == Prim::select ? 1 : 0));
  DType dtype = about.gives_bool ? DType::boolean : args.back().dtype();
  if (prim == Prim::select) {
    if (args[0].dtype() != DType::boolean) fail("select needs a bool condition, not {}", args[0].dtype());
    if (args[0].is(Kind::literal)) return args[args[0]->value.integer != 0 ? 1 : 2];
  } else if (args.front().is(Kind::literal) && args.back().is(Kind::literal)) {
    return literal(dtype, compute_prim(prim, args.front().dtype(), args.front()->value, args.back()->value));
  }
  if (prim == Prim::mul && args[1] == literal(dtype, 1.0)) return args[0];
  return Expr({.kind = Kind::prim, .dtype = dtype, .prim = prim, .args = std::move(args)});
}

Expr cast(DType dtype, Expr value) {
  if (value.dtype() == dtype) return value;
  if (value.is(Kind::literal)) return literal(dtype, convert(value->value, value.dtype(), dtype));
  return Expr({.kind = Kind::cast, .dtype = dtype, .args = {std::move(value)}});
}

Expr bitcast(DType dtype, Expr value) {
  if (byte_size(dtype) != byte_size(value.dtype())) fail("{} and {} differ in size", value.dtype(), dtype);
  if (dtype == DType::boolean || value.dtype() == DType::boolean) return cast(dtype, value);
  return Expr({.kind = Kind::bitcast, .dtype = dtype, .args = {std::move(value)}});
}

Expr reduce_over(Prim prim, std::vector<Dim> variables, Expr body, std::string label) {
  DType dtype = body.dtype();
  Scalar identity = identity_of(prim, dtype);
  check_operands(info(prim), {&body, 1});
  // A variable with one value has been replaced by that value.
  std::erase_if(variables, [](const Dim& variable) { return !variable.is_variable(); });
  if (contains(map(variables, &Dim::extent), Dim(0))) return literal(dtype, identity);
  if (variables.empty()) return body;
  return Expr({Kind::reduce, dtype, prim, {}, std::move(label), std::move(variables), {std::move(body)}});
}

Expr keep(Expr value, std::string label) {
  if (value.is(Kind::literal)) return value;
  DType dtype = value.dtype();
  return Expr({.kind = Kind::keep, .dtype = dtype, .name = std::move(label), .args = {std::move(value)}});
}

Expr pick(const Expr& position, const Dim& extent, const std::function<Expr(const Dim&)>& body) {
  if (!is_integer(position.dtype())) fail("an index must be an integer, not {}", position.dtype());
  Dim variable = Dim::fresh_variable(extent);
  Expr value = body(variable);
  return Expr(
      {.kind = Kind::pick, .dtype = value.dtype(), .dims = {variable, extent}, .args = {cast(i64, position), value}});
}

Expr reduce(Prim prim, const Shape& extents, const std::function<Expr(const Index&)>& body, std::string label) {
  Index variables = map(extents, Dim::fresh_variable);
  return reduce_over(prim, variables, body(variables), std::move(label));
}

Expr sum(const Dim& extent, const std::function<Expr(const Dim&)>& body, std::string label) {
  return reduce(Prim::add, {extent}, [&](const Index& index) { return body(index[0]); }, std::move(label));
}

Expr Operand::beside(const Operand& other) const {
  return expr_ ? *expr_ : literal(other.expr_ ? other.expr_->dtype() : f32, number_);
}

Expr apply(Prim prim, const Operand& a, const Operand& b) { return apply(prim, {a.beside(b), b.beside(a)}); }

Expr select(const Expr& condition, const Operand& yes, const Operand& no) {
  return apply(Prim::select, {condition, yes.beside(no), no.beside(yes)});
}

Expr below(const Dim& a, const Dim& b) { return index_value(a) < index_value(b); }

std::optional<Dim> tested_for_sign(const Expr& test) {
  if (!test.is(Prim::less) || !test->args[0].is(Kind::index)) return std::nullopt;
  const Dim& index = test->args[0]->dims[0];
  return test == below(index, 0) ? std::optional(index) : std::nullopt;
}

Expr rebuild(const Expr& expr, std::vector<Dim> dims, std::vector<Expr> args) {
  auto identical = [](const Expr& a, const Expr& b) { return &*a == &*b; };
  if (dims == expr->dims && std::ranges::equal(args, expr->args, identical)) return expr;
  switch (expr->kind) {
    case Kind::index: return index_value(dims[0]);
    case Kind::prim: return apply(expr->prim, std::move(args));
    case Kind::cast: return cast(expr.dtype(), args[0]);
    case Kind::reduce: return reduce_over(expr->prim, std::move(dims), args[0], expr->name);
    case Kind::keep: return keep(args[0], expr->name);
    default: return Expr({expr->kind, expr.dtype(), {}, {}, expr->name, std::move(dims), std::move(args)});
  }
}

Expr transform(const Expr& expr, const std::function<Expr(const Expr&)>& replace) {
  std::unordered_map<Expr, Expr, Expr::Hash> done;
  std::function<Expr(const Expr&)> visit = [&](const Expr& node) {
    if (auto found = done.find(node); found != done.end()) return found->second;
    std::vector<Expr> args = map(node->args, visit);
    Expr rebuilt = rebuild(node, node->dims, args);
    // A node may simplify to one of its operands, which must not be replaced a second time.
    bool collapsed = std::ranges::any_of(args, [&](const Expr& arg) { return &*arg == &*rebuilt; });
    return done.emplace(node, collapsed ? rebuilt : replace(rebuilt)).first->second;
  };
  return visit(expr);
}

Expr transform_dims(const Expr& expr, const std::function<Dim(const Dim&)>& replace) {
  return transform(expr, [&](const Expr& node) { return rebuild(node, map(node->dims, replace), node->args); });
}

Expr substitute(const Expr& expr, const Substitution& substitution) {
  return transform_dims(expr, [&](const Dim& dim) { return substitute(dim, substitution); });
}

void for_each_node(const Expr& expr, const std::function<void(const Expr&)>& visit) {
  std::unordered_set<Expr, Expr::Hash> seen;
  for (std::vector<Expr> pending{expr}; !pending.empty();) {
    Expr node = pending.back();
    pending.pop_back();
    if (!seen.insert(node).second) continue;
    visit(node);
    pending.insert(pending.end(), node->args.rbegin(), node->args.rend());
  }
}

std::vector<Expr> find_all(const Expr& expr, Kind kind) {
  std::vector<Expr> found;
  for_each_node(expr, [&](const Expr& node) {
    if (node.is(kind)) found.push_back(node);
  });
  return found;
}

bool depends_on(const Expr& expr, const Dim& variable) {
  bool found = false;
  for_each_node(expr, [&](const Expr& node) {
    for (const Dim& dim : node->dims) found = found || depends_on(dim, variable);
  });
  return found;
}

}  // namespace gamut
