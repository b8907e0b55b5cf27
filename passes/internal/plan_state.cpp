#include <gamut/ir/ops.h>
#include <gamut/passes/internal/plan_state.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

/// An axis of the caller's inputs that `size` goes with. Exports often give one batch size several names.
std::optional<Dim> given_size_for(const Function& function, const Dim& size) {
  const Facts& facts = function.facts;
  for (const Input& input : function.given_inputs()) {
    for (const Dim& given : input.declared.shape) {
      auto joins = [&](const Condition& one) {
        return one.relation == Condition::Relation::broadcasts &&
               std::ranges::is_permutation(Shape{one.left, one.right}, facts.simplify(Shape{size, given}));
      };
      if (given.is_symbol() &&
          (facts.simplify(given) == facts.simplify(size) || std::ranges::any_of(facts.conditions(), joins))) {
        return given;
      }
    }
  }
  return std::nullopt;
}

Dim first_size(const Function& function, const Input& input, const Dim& size, bool grows) {
  Interval bounds = function.facts.bounds(size);
  if (bounds.low == bounds.high) return bounds.low;
  if (std::optional<Dim> given = grows ? std::nullopt : given_size_for(function, size)) return *given;
  if (bounds.low > 0) {
    fail("the state '{}' starts empty, but {} must be {}; let its range start at 0, or pin it", input.name, size,
         bounds);
  }
  return 0;
}

}  // namespace

std::optional<int64_t> appended_axis(const Function& function, const Input& input, const Output& output) {
  const Node& node = function.nodes[output.node];
  std::optional<ops::Concat> concat = node.op.as<ops::Concat>();
  if (!concat || node.args[0] != input.node) return std::nullopt;
  return normalize_axis(concat->axis, node.type.rank());
}

KeptTensor plan_state(const Function& function, const Input& input, const Output& output) {
  std::optional<int64_t> axis = appended_axis(function, input, output);
  const Shape& next = function.nodes[output.node].type.shape;
  KeptTensor kept{{}, axis && !function.facts.is_computed(next)};
  for (const Dim& size : input.declared.shape) {
    kept.first.push_back(first_size(function, input, size, axis == std::ssize(kept.first)));
  }
  if (!axis || !kept.appended) return kept;
  Room room{*axis, function.facts.bounds(next[*axis]).high};
  if (room.capacity <= max_elements && !function.facts.refutes(at_most(product(room.around(next)), max_elements))) {
    kept.room = room;
  }
  return kept;
}

}  // namespace gamut
