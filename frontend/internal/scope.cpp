#include <gamut/frontend/internal/algebra.h>
#include <gamut/frontend/internal/scope.h>
#include <gamut/ir/evaluate.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut::onnx {

std::optional<Array> Scope::constant(Tensor value) {
  if (value.constant()) return *value.constant();
  while (std::ssize(is_constant_) <= value.id()) {
    const Node& node = builder.function().nodes[is_constant_.size()];
    is_constant_.push_back(node.kind == Node::Kind::constant ||
                           (node.kind == Node::Kind::call &&
                            std::ranges::all_of(node.args, [&](NodeId arg) -> bool { return is_constant_[arg]; }) &&
                            is_worth_folding(builder.function(), node)));
  }
  if (!is_constant_[value.id()]) return std::nullopt;
  if (!values_.contains(value.id())) {
    std::vector<Array> args = map(value.args(), [&](Tensor arg) { return constant(arg).value_or(Array()); });
    values_.emplace(value.id(), evaluate(value.node(), args, {}));
  }
  return values_.at(value.id());
}

Shape Scope::dims(Tensor sizes, const std::string& name, Interval bounds) {
  constexpr int64_t most_elements = 1 << 12;
  if (sizes.dtype() == DType::boolean) bounds = {0, 1};
  if (is_float(sizes.dtype())) sizes = cast(i64, sizes);
  if (std::optional<Array> known = constant(sizes)) sizes = builder.constant(*known);
  int64_t count = builder.facts().simplify(sizes.type().size()).constant().value_or(-1);
  if (count < 0 || count > most_elements) {
    fail("it takes sizes from {}, but their number must be fixed, and at most {}", sizes.type(), most_elements);
  }
  sizes = reshape(sizes, {count});
  return map(axes_from(0, count), [&](int64_t element) {
    if (std::optional<Dim> known = contents_.of(sizes, element)) return *known;
    if (!shape_inputs_) fail("its shape depends on the values of a tensor, which --no-shape-inputs forbids");
    return builder.measure(sizes, element, name, bounds);
  });
}

Tensor Scope::capture(Tensor value, Scope& owner) {
  if (&value.builder() == &builder) return value;
  if (std::optional<Array> known = owner.constant(value)) return builder.constant(*known);
  std::optional<Shape> sizes = is_float(value.dtype()) ? std::nullopt : Contents(false).of(value);
  return sizes ? cast(value.dtype(), reshape(vector_of(builder, *sizes), value.shape())) : builder.capture(value);
}

}  // namespace gamut::onnx
