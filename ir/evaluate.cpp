#include <gamut/ir/evaluate.h>
#include <gamut/ir/ops.h>
#include <gamut/support/files.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <numeric>
#include <unordered_map>
#include <valarray>

namespace gamut {
namespace {

using Kind = Expr::Kind;
using Integers = std::valarray<int64_t>;
using Scalars = std::vector<Scalar>;

/// Points are evaluated this many at a time, which spreads the cost of walking an expression.
constexpr int64_t batch = 2048;

/// The values of the variables at each of some points, and of the expressions worked out for them so far.
struct Points {
  size_t count;
  std::map<std::string, Integers> variables{};
  std::unordered_map<const ExprNode*, Scalars> known{};
};

class Evaluator {
 public:
  Evaluator(const Stages& stages, std::span<const Array> args, const Bindings& sizes)
      : stages_(stages), args_(args), sizes_(sizes) {}

  Scalars compute(const Stage& stage, std::span<const int64_t> offsets) {
    Scalars results;
    for (size_t first = 0; first < offsets.size(); first += batch) {
      Points points{std::min<size_t>(batch, offsets.size() - first)};
      bind(stage.axes(), Integers(&offsets[first], points.count), points);
      results.append_range(value(stage.body(), points));
    }
    return results;
  }

 private:
  /// A stage's elements and whether each is known yet, in pages that cost nothing until they are used.
  struct Memo {
    Mapping values, known;
  };

  void bind(const Index& variables, Integers offsets, Points& points) const {
    for (size_t axis = variables.size(); axis-- > 0;) {
      int64_t extent = evaluate(variables[axis].extent(), sizes_);
      points.variables[variables[axis].name()] = offsets % extent;
      offsets /= extent;
    }
  }

  Integers index(const Dim& dim, const Points& points) const {
    if (!has_variables(dim)) {
      return Integers(evaluate(dim, sizes_), points.count);  // NOLINT(modernize-return-braced-init-list)
    }
    Integers sum(dim.offset(), points.count);
    for (const Term& term : dim.terms()) {
      Integers product(term.coefficient, points.count);
      for (const AtomPtr& atom : term.factors) product *= index(*atom, points);
      sum += product;
    }
    return sum;
  }

  Integers index(const Atom& atom, const Points& points) const {
    if (atom.kind == Atom::Kind::variable) return points.variables.at(atom.name);
    if (atom.kind == Atom::Kind::symbol) return index(sizes_.at(atom.name), points);
    Integers a = index(atom.a, points), b = index(atom.b, points);
    for (size_t i = 0; i < points.count; ++i) a[i] = combine(atom.kind, a[i], b[i]);
    return a;
  }

  const Scalars& value(const Expr& expr, Points& points) {
    auto found = points.known.find(&*expr);
    if (found != points.known.end()) return found->second;
    Scalars computed = compute(expr, points);
    return points.known[&*expr] = std::move(computed);
  }

  Scalars compute(const Expr& expr, Points& points) {
    switch (expr->kind) {
      case Kind::literal: return Scalars(points.count, expr->value);  // NOLINT(modernize-return-braced-init-list)
      case Kind::index: return map(index(expr->dims[0], points), [](int64_t at) { return Scalar{at}; });
      case Kind::load: return load(expr, points);
      case Kind::prim: return apply(expr, points);
      case Kind::cast:
        return map(value(expr->args[0], points),
                   [&](Scalar x) { return convert(x, expr->args[0].dtype(), expr.dtype()); });
      case Kind::bitcast:
        return map(value(expr->args[0], points),
                   [&](Scalar x) { return reinterpret(x, expr->args[0].dtype(), expr.dtype()); });
      case Kind::reduce: return reduce(expr, points);
      case Kind::pick: return pick(expr, points);
      default: return value(expr->args[0], points);
    }
  }

  Scalars apply(const Expr& expr, Points& points) {
    Scalars a = value(expr->args.front(), points);
    const Scalars& b = value(expr->args.back(), points);
    if (expr.is(Prim::select)) {
      const Scalars& yes = value(expr->args[1], points);
      for (size_t i = 0; i < a.size(); ++i) a[i] = a[i].integer != 0 ? yes[i] : b[i];
    } else {
      DType dtype = expr->args[0].dtype();
      for (size_t i = 0; i < a.size(); ++i) a[i] = compute_prim(expr->prim, dtype, a[i], b[i]);
    }
    return a;
  }

  Scalars pick(const Expr& expr, Points& points) {
    Points inner{points.count, points.variables};
    if (expr->dims[0].is_variable()) {
      int64_t last = std::max<int64_t>(evaluate(expr->dims[1], sizes_) - 1, 0);
      const Scalars& positions = value(expr->args[0], points);
      Integers& variable = inner.variables[expr->dims[0].name()] = Integers(points.count);
      for (size_t i = 0; i < points.count; ++i) variable[i] = std::clamp<int64_t>(positions[i].integer, 0, last);
    }
    return value(expr->args[1], inner);
  }

  Scalars reduce(const Expr& expr, const Points& points) {
    DType wide = is_float(expr.dtype()) ? f64 : expr.dtype();
    Scalars totals(points.count, identity_of(expr->prim, wide));
    int64_t length = evaluate(product(map(expr->dims, &Dim::extent)), sizes_), steps = length * std::ssize(totals);
    for (int64_t first = 0; first < steps; first += batch) {
      Points inner{static_cast<size_t>(std::min(batch, steps - first))};
      std::valarray<size_t> owners(inner.count);
      Integers offsets(inner.count);
      std::ranges::iota(offsets, first);
      for (size_t i = 0; i < inner.count; ++i) owners[i] = offsets[i] / length;
      for (const auto& [name, values] : points.variables) inner.variables[name] = values[owners];
      bind(expr->dims, offsets, inner);
      const Scalars& terms = value(expr->args[0], inner);
      for (size_t i = 0; i < inner.count; ++i) {
        totals[owners[i]] = compute_prim(expr->prim, wide, totals[owners[i]], terms[i]);
      }
    }
    return map(totals, [&](Scalar total) { return convert(total, wide, expr.dtype()); });
  }

  Scalars load(const Expr& expr, const Points& points) {
    const Stage* stage = find_named(stages_, expr->name);
    const Array* arg = stage ? nullptr : &args_[argument_position(expr->name).value_or(0)];
    std::vector<int64_t> shape = stage ? evaluate(stage->formula.shape(), sizes_) : arg->shape();
    // Only a branch that a select discards can read an empty tensor.
    if (contains(shape, 0)) return Scalars(points.count);
    Integers offsets(points.count);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      Integers at = index(expr->dims.at(axis), points);
      if (at.min() < 0 || at.max() >= shape[axis]) bug("{} reads outside [{}] at {}", expr, join(shape), sizes_);
      offsets = offsets * shape[axis] + at;
    }
    return stage ? recall(*stage, offsets) : map(offsets, [&](int64_t offset) { return arg->at(offset); });
  }

  Scalars recall(const Stage& stage, const Integers& offsets) {
    Memo& memo = memos_[stage.name];
    if (!memo.known.data()) {
      size_t size = evaluate(product(stage.formula.shape()), sizes_);
      memo = {Mapping::reserve(size * sizeof(Scalar)), Mapping::reserve(size)};
    }
    auto* values = reinterpret_cast<Scalar*>(memo.values.data());
    std::vector<int64_t> missing;
    for (int64_t offset : offsets) {
      if (std::exchange(memo.known.data()[offset], 1) == 0) missing.push_back(offset);
    }
    Scalars computed = compute(stage, missing);
    for (size_t i = 0; i < missing.size(); ++i) values[missing[i]] = computed[i];
    return map(offsets, [&](int64_t offset) { return values[offset]; });
  }

  const Stages& stages_;
  std::span<const Array> args_;
  const Bindings& sizes_;
  std::map<std::string, Memo> memos_;
};

Array evaluate_all(const Formula& formula, std::span<const Array> args, const Bindings& sizes) {
  Stages stages = to_stages(formula);
  Evaluator evaluator(stages, args, sizes);
  Array result(formula.dtype(), evaluate(formula.shape(), sizes));
  for (int64_t first = 0; first < result.size(); first += batch) {
    std::vector<int64_t> offsets(std::min(batch, result.size() - first));
    std::ranges::iota(offsets, first);
    Scalars values = evaluator.compute(stages.back(), offsets);
    for (size_t i = 0; i < values.size(); ++i) result.set(offsets[i], values[i]);
  }
  return result;
}

}  // namespace

std::vector<Scalar> evaluate_at(const Stages& stages, std::span<const Array> args, const Bindings& sizes,
                                std::span<const int64_t> offsets) {
  return Evaluator(stages, args, sizes).compute(stages.back(), offsets);
}

Array evaluate(const Node& call, std::span<const Array> args, const Bindings& sizes) {
  if (std::optional<ops::Native> native = call.op.as<ops::Native>()) {
    Array result(call.type.dtype, evaluate(call.type.shape, sizes));
    std::vector<int64_t> own = evaluate(native->sizes(map(args, type_of)), sizes);
    std::vector<void*> tensors = map(args, [](const Array& arg) -> void* { return arg.data(); });
    tensors.push_back(result.data());
    DType dtype = args.empty() ? result.dtype() : args[0].dtype();
    run_builtin({static_cast<int64_t>(native->builtin()), static_cast<int64_t>(dtype), own[0], own[1], own[2], own[3]},
                tensors.data(), 0, own[0]);
    return result;
  }
  if (!call.formula) bug("{} has no value of its own", call.describe());
  std::optional<Formula> in_range = picks_in_range(*call.formula);
  if (in_range && evaluate_all(*in_range, args, sizes).at(0).integer == 0) fail("{}", call.index_error());
  return evaluate_all(*call.formula, args, sizes);
}

bool is_worth_folding(const Function& function, const Node& call) {
  std::optional<ops::Native> native = call.op.as<ops::Native>();
  bool fixed = call.formula ? symbols_in(*call.formula).empty()
                            : native && native->count.is_constant() && native->builtin() != Builtin::entropy;
  // A folded broadcast could turn one scalar into megabytes.
  constexpr int64_t negligible = 1 << 14;
  int64_t before = 0;
  for (NodeId arg : call.args) before += function.nodes[arg].type.size().offset();
  return fixed && call.type.size().offset() <= 2 * before + negligible;
}

}  // namespace gamut
