#include <gamut/passes/internal/rewrite_nodes.h>
#include <gamut/passes/internal/selection.h>
#include <gamut/passes/passes.h>
#include <gamut/support/functional.h>

#include <ranges>

namespace gamut {
namespace {

/// `size` positions from `start` in every `period` along an axis. The period is the whole axis, unless a reshape has
/// merged it with those before.
struct Part {
  int64_t axis;
  Dim period, start, size;

  bool operator==(const Part&) const = default;
  Dim repeats(const Shape& whole) const { return divide_terms(whole[axis], period).quotient; }
  Shape shape_in(Shape whole) const {
    whole[axis] = repeats(whole) * size;
    return whole;
  }
};

/// Nothing stands for the whole tensor.
using Need = std::optional<Part>;

Tensor take(Tensor whole, const Part& part) {
  Shape split = whole.shape();
  split[part.axis] = part.period;
  split.insert(split.begin() + part.axis, part.repeats(whole.shape()));
  Tensor taken = call(ops::Slice{part.axis + 1, part.start, part.size}, {reshape(whole, split)});
  return reshape(taken, part.shape_in(whole.shape()));
}

Need selection(const Function& function, const Node& node) {
  std::optional<ops::Slice> slice = fixed_selection(function, node);
  if (!slice) return std::nullopt;
  const Dim& whole = function.nodes[node.args[0]].type.shape[slice->axis];
  if (slice->size == whole || !is_one_term(whole)) return std::nullopt;
  return Part{slice->axis, whole, slice->start, slice->size};
}

Need before_reshape(const Shape& from, const Shape& to, Part part) {
  Dim inner = product(std::span(to).subspan(part.axis + 1));
  for (part.axis = 0; part.axis < std::ssize(from); ++part.axis) {
    if (product(std::span(from).subspan(part.axis + 1)) == inner &&
        divide_terms(from[part.axis], part.period).rest == 0) {
      return part;
    }
  }
  return std::nullopt;
}

/// The parts of its arguments on which the same operator gives `part` of the call, if there are such parts.
std::optional<std::vector<Need>> parts_of_arguments(const Function& function, const Node& node, const Part& part) {
  if (!node.formula) return std::nullopt;
  if (node.op.name == ops::Reshape::name) {
    Need need = before_reshape(function.nodes[node.args[0]].type.shape, node.type.shape, part);
    return need ? std::optional(std::vector{need}) : std::nullopt;
  }
  // The others have sizes among their attributes.
  constexpr std::array any_size{ops::Cast::name,    ops::Transpose::name, ops::Reduce::name,
                                ops::Softmax::name, ops::LayerNorm::name, ops::Attention::name};
  if (!node.op.attributes.empty() && !contains(any_size, node.op.name)) return std::nullopt;

  const Dim& along = node.formula->axes[part.axis];
  std::map<size_t, Need> needs;
  for (const Expr& read : find_all(node.formula->body, Expr::Kind::load)) {
    size_t position = argument_position(read->name).value_or(0);
    Need need;
    for (const auto& [axis, index] : std::views::enumerate(read->dims)) {
      if (!depends_on(index, along)) continue;
      if (need || index != along || function.nodes[node.args[position]].type.shape[axis] != along.extent()) {
        return std::nullopt;
      }
      need = {axis, part.period, part.start, part.size};
    }
    if (needs.emplace(position, need).first->second != need) return std::nullopt;
  }
  if (!depends_on(node.formula->body, along)) return std::nullopt;
  return map(std::views::iota(0UZ, node.args.size()), [&](size_t position) { return needs[position]; });
}

}  // namespace

Function narrow_to_slices(const Function& function) {
  // What all the users of a node need of it, and then, for each call that can give just that, what it needs.
  std::map<NodeId, Need> needs;
  std::map<NodeId, std::vector<Need>> narrowed;
  auto add = [&](NodeId id, const Need& need) {
    if (Need& known = needs.emplace(id, need).first->second; known != need) known.reset();
  };
  for (const Output& output : function.outputs) add(output.node, {});
  for (auto id = static_cast<NodeId>(function.nodes.size()); id-- > 0;) {
    const Node& node = function.nodes[id];
    std::vector<Need> parts(node.args.size());
    const Need& own = needs[id];
    if (Need taken = selection(function, node)) {
      parts[0] = taken;
    } else if (auto found = own ? parts_of_arguments(function, node, *own) : std::nullopt) {
      parts = narrowed[id] = *found;
    }
    for (const auto& [arg, part] : std::views::zip(node.args, parts)) add(arg, part);
  }
  if (narrowed.empty()) return function;

  // The whole calls stay until `rewrite` finds that nothing uses them.
  std::map<NodeId, Tensor> parts;
  return fold_constants(rewrite_nodes(function, [&](NodeId id, Tensor value) {
    const Node& node = function.nodes[id];
    if (selection(function, node) && parts.contains(node.args[0])) {
      return reshape(parts.at(node.args[0]), value.shape());
    }
    const Need& own = needs.at(id);
    if (!own || !narrowed.contains(id)) return value;
    std::vector<Tensor> args;
    for (const auto& [arg, whole, part] : std::views::zip(node.args, value.args(), narrowed.at(id))) {
      args.push_back(parts.contains(arg) ? parts.at(arg) : (part ? take(whole, *part) : whole));
    }
    Op op = value.is(ops::Reshape::name) ? ops::Reshape{own->shape_in(node.type.shape)} : node.op;
    parts.emplace(id, call(op, args));
    return value;
  }));
}

}  // namespace gamut
