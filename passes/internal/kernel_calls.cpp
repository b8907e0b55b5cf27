#include <gamut/passes/internal/kernel_calls.h>
#include <gamut/passes/internal/weights.h>
#include <gamut/support/error.h>

namespace gamut {

size_t Pools::add(const Kernel& kernel) {
  auto [entry, first] = kernels_.emplace(kernel.structure(), program_.kernels.size());
  if (first) program_.kernels.push_back(kernel);
  std::vector<Symbol>& sizes = program_.kernels[entry->second].sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    Interval &all = sizes[i].bounds, own = kernel.sizes[i].bounds;
    all = {std::min(all.low, own.low), std::max(all.high, own.high)};
  }
  return entry->second;
}

size_t Pools::add(const Array& constant) {
  auto [entry, first] = constants_.emplace(constant.reshaped({constant.size()}), program_.constants.size());
  if (first) program_.constants.push_back(entry->first);
  return entry->second;
}

void Pools::judge_weights(Kernel& kernel, const Routine& routine, const std::vector<size_t>& buffers) const {
  if (algorithms_ == Algorithms::classic || !kernel.stages.front().reduces()) return;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = routine.buffers[buffers[i]];
    if (buffer.kind != Buffer::Kind::constant) continue;
    Array weights = program_.constants[buffer.index].reshaped(evaluate(buffer.type.shape, {}));
    if (!looks_learned(weights)) continue;
    kernel.learned.push_back(i);
    if (is_balanced(weights)) kernel.balanced.push_back(i);
  }
}

Expr Inliner::element(NodeId id, const Index& index) {
  auto found = known_.find({id, index});
  return found != known_.end() ? found->second : known_.emplace(std::pair(id, index), expand(id, index)).first->second;
}

Expr Inliner::expand(NodeId id, const Index& index) {
  const Node& node = function_.nodes[id];
  if (node.kind == Node::Kind::constant && node.data.size() == 1) return literal(node.type.dtype, node.data.at(0));
  if (!node.formula || (id != stored_ && fusion_.pieces.contains(id))) {
    size_t buffer = buffer_of_(id), position = std::ranges::find(inputs_, buffer) - inputs_.begin();
    if (position == inputs_.size()) inputs_.push_back(buffer);
    return load(argument_name(position), node.type.dtype, {fusion_.orders[id].offset(index, node.type.shape)});
  }
  if (!node.formula->body.is(Expr::Kind::load)) calls_.insert(id);
  return transform((*node.formula)(index), [&](const Expr& part) {
    if (!part.is(Expr::Kind::load)) return part;
    return element(node.args[argument_position(part->name).value_or(0)], function_.facts.simplify(part->dims));
  });
}

std::vector<std::pair<Condition, Facts>> cases_for(const Formula& formula, const Facts& facts) {
  std::vector<std::string> used = symbols_in(formula);
  Facts if_equal = facts.without_stated_sizes();
  Dim mismatch = 0;
  for (const Condition& condition : facts.conditions()) {
    const Dim &a = condition.left, &b = condition.right;
    auto is_used = [&](const std::string& name) { return contains(used, name); };
    if (condition.relation != Condition::Relation::broadcasts ||
        !std::ranges::all_of(symbols_in(Shape{a, b}), is_used)) {
      continue;
    }
    if (if_equal.proves(equal(a, b))) continue;
    try {
      if_equal.require(equal(a, b));
    } catch (const Error&) {
      return {{{}, facts}};  // they are never all equal
    }
    mismatch = mismatch + max(a - b, b - a);
  }
  if (mismatch == 0 || simplify(formula, if_equal) == simplify(formula, facts)) return {{{}, facts}};
  return {{equal(mismatch, 0), if_equal}, {at_most(1, mismatch), facts}};
}

}  // namespace gamut
