#include <gamut/ir/op.h>
#include <gamut/ir/ops.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include <numbers>
#include <numeric>

namespace gamut {
namespace {

using Arguments = std::span<const Formula>;

struct Definition {
  std::vector<Attribute> defaults;
  std::function<Formula(const Op&, Sizes&, Arguments)> formula;
  /// In place of a formula.
  std::function<TensorType(const Op&, Sizes&, std::span<const TensorType>)> type{};
};
using Definitions = std::map<std::string, Definition, std::less<>>;

void check_arity(Arguments args, size_t arity) {
  if (args.size() != arity) fail("it takes {} arguments, not {}", arity, args.size());
}

template <Operator T>
Formula call_definition(const Op& op, Sizes& sizes, Arguments args) {
  T definition = op.as<T>().value_or(T{});
  if constexpr (std::is_invocable_v<T, Sizes&, Arguments>) {
    return definition(sizes, args);
  } else if constexpr (std::is_invocable_v<T, Sizes&>) {
    check_arity(args, 0);
    return definition(sizes);
  } else if constexpr (std::is_invocable_v<T, Sizes&, Formula>) {
    check_arity(args, 1);
    return definition(sizes, args[0]);
  } else {
    check_arity(args, 2);
    return definition(sizes, args[0], args[1]);
  }
}

template <Operator T>
Definition define_one() {
  if constexpr (std::is_invocable_v<T, Sizes&, std::span<const TensorType>>) {
    return {Op(T{}).attributes, {}, [](const Op& op, Sizes& sizes, std::span<const TensorType> types) {
              return op.as<T>().value_or(T{})(sizes, types);
            }};
  } else {
    return {Op(T{}).attributes, call_definition<T>};
  }
}

template <Operator... Ts>
Definitions define() {
  return {{std::string(Ts::name), define_one<Ts>()}...};
}

/// An operator that applies `element` to its arguments, broadcast to one shape.
Definition pointwise(size_t arity, const std::function<Expr(std::vector<Expr>)>& element) {
  return {
      {}, [=](const Op&, Sizes& sizes, Arguments args) {
        check_arity(args, arity);
        Shape shape;
        for (const Formula& arg : args) shape = sizes.broadcast(shape, arg.shape());
        return compute(shape, [&](const Index& index) {
          return element(map(args, [&](const Formula& arg) { return arg(sizes.broadcast_index(arg.shape(), index)); }));
        });
      }};
}

Definition unary(Expr (*element)(const Expr&)) {
  return pointwise(1, [=](const std::vector<Expr>& args) { return element(args[0]); });
}

Definitions define_all() {
  using namespace ops;
  Definitions all = define<Attention, Cast, Concat, Conv, Custom, DimValues, Expand, Gather, GatherElements, GatherND,
                           Iota, LayerNorm, Loop, MatMul, Measure, Native, PackedConv, PackedMatMul, PackWeights, Pad,
                           Pool, Reduce, Reshape, Result, Slice, Softmax, Store, Transpose>();
  for (const PrimInfo& prim : prims()) {
    all.emplace(prim.name,
                pointwise(prim.arity, [&](std::vector<Expr> args) { return apply(prim.prim, std::move(args)); }));
  }
  all["relu"] = unary([](const Expr& x) { return select(x < 0, 0, x); });
  all["sigmoid"] = unary([](const Expr& x) { return 1 / (1 + exp(-x)); });
  all["gelu"] = unary([](const Expr& x) { return x * 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2))); });
  all["gelu_tanh"] = unary([](const Expr& x) {
    constexpr double root_of_two_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x * 0.5 * (1 + tanh((x + x * x * x * 0.044715) * root_of_two_over_pi));
  });
  return all;
}

const Definition& definition_of(std::string_view name) {
  static const Definitions all = define_all();
  auto found = all.find(name);
  if (found == all.end()) {
    throw Error(no_such("operator", name, map(all, &Definitions::value_type::first)));
  }
  return found->second;
}

}  // namespace

Axes axes_from(int64_t first, int64_t last) {
  Axes axes(std::max<int64_t>(last - first, 0));
  std::ranges::iota(axes, first);
  return axes;
}

Op::Op(std::string_view operator_name) : name(operator_name), attributes(definition_of(name).defaults) {}

Instance Op::instantiate(Sizes& sizes, std::span<const TensorType> types) const {
  const Definition& definition = definition_of(name);
  if (definition.type) {
    TensorType type = definition.type(*this, sizes, types);
    return {{type.dtype, sizes.facts().simplify(type.shape)}};
  }
  Formula formula = simplify(definition.formula(*this, sizes, arguments(types)), sizes.facts());
  return {formula.type(), std::make_shared<const Formula>(formula)};
}

}  // namespace gamut
