#include <gamut/ir/ops.h>
#include <gamut/passes/internal/unfolder.h>
#include <gamut/passes/passes.h>
#include <gamut/support/error.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

/// What keeps a pick in range, if its position is a formula of indices that is largest where they all are.
std::optional<Condition> condition_for(const Expr& pick, const Facts& facts) {
  if (!pick->args[0].is(Expr::Kind::index)) return std::nullopt;
  const Dim& position = pick->args[0]->dims[0];
  Dim last = transform(position, [](const Dim& atom) { return atom.is_variable() ? atom.extent() - 1 : atom; });
  return facts.proves(at_most(position, last)) ? std::optional(at_most(last + 1, pick->dims[1])) : std::nullopt;
}

void allow_only_zeros(Function& function, NodeId indices) {
  while (function.nodes[indices].args.size() == 1) indices = function.nodes[indices].args[0];
  auto input = std::ranges::find(function.inputs, indices, &Input::node);
  if (input != function.inputs.end()) input->sample = 0;
}

}  // namespace

Function study_indices(const Function& function) {
  Function result = function;
  Unfolder unfolder(function);
  for (NodeId id = 0; id < std::ssize(function.nodes); ++id) {
    const Node& node = function.nodes[id];
    if (function.nested || !node.op.name.starts_with(ops::Gather::name)) continue;
    std::vector<Expr> picks = find_all(unfolder.within(id, node.formula->body), Expr::Kind::pick);
    if (picks.size() == 1 && picks[0]->dims[1] == 1) allow_only_zeros(result, node.args[1]);
    // An empty result reads nothing.
    if (!function.facts.proves(at_most(1, node.type.size()))) continue;
    for (const Expr& pick : picks) {
      std::optional<Condition> condition = condition_for(pick, function.facts);
      if (!condition || function.facts.is_computed(Shape{condition->left, condition->right})) continue;
      condition->origin = node.describe();
      try {
        Facts narrowed = result.facts;
        narrowed.require(*condition);
        for (const TypicalShape& shape : function.typical) complete_shape(narrowed, shape.sizes);
        result.facts = std::move(narrowed);
      } catch (const Error&) {
        continue;  // it rules out a size that the user stated, so it is left to the check on each index
      }
    }
  }
  return result;
}

}  // namespace gamut
