#include <gamut/passes/internal/selection.h>

namespace gamut {

std::optional<ops::Slice> fixed_selection(const Function& function, const Node& node) {
  std::optional<ops::Slice> slice = node.op.as<ops::Slice>();
  auto gather = node.op.as<ops::Gather>();
  if (!slice && !gather) return std::nullopt;
  const Shape& whole = function.nodes[node.args[0]].type.shape;
  int64_t axis = normalize_axis(slice ? slice->axis : gather->axis, std::ssize(whole));
  if (const Node& index = function.nodes[node.args.back()];
      gather && index.kind == Node::Kind::constant && index.data.size() == 1) {
    int64_t position = convert(index.data.at(0), index.data.dtype(), i64).integer;
    slice = {axis, position < 0 ? whole[axis] + position : position, 1};
  }
  if (!slice || slice->step != 1 || slice->size.constant() < 1 ||
      !function.facts.proves(at_most(0, min(slice->start, whole[axis] - slice->start - slice->size)))) {
    return std::nullopt;
  }
  return ops::Slice{axis, slice->start, slice->size};
}

}  // namespace gamut
