#pragma once

#include <gamut/ir/builder.h>
#include <gamut/ir/contents.h>

namespace gamut::onnx {

/// A function or a loop's body that is being imported into, and what is known of its tensors' values.
class Scope {
 public:
  Scope(Builder& into, bool shape_inputs) : builder(into), shape_inputs_(shape_inputs), contents_(shape_inputs) {}
  /// For a body within `outer`.
  Scope(Builder& into, const Scope& outer)
      : builder(into), iterations(outer.iterations), shape_inputs_(outer.shape_inputs_), contents_(false) {}

  /// The value of a tensor that follows from constants alone.
  std::optional<Array> constant(Tensor value);
  /// The elements of a tensor that sets a shape. Each that depends on data is measured, as a dim named like `name`.
  Shape dims(Tensor sizes, const std::string& name, Interval bounds);
  /// The same, if that takes no measuring.
  std::optional<Shape> known_dims(Tensor sizes) { return contents_.of(sizes); }
  /// A tensor of `owner` as one of this scope. Constants and sizes stay what they are.
  Tensor capture(Tensor value, Scope& owner);

  Builder& builder;
  /// Of the loops around it.
  Shape iterations;

 private:
  bool shape_inputs_;
  Contents contents_;
  /// By node, as far as it has been needed.
  std::vector<bool> is_constant_;
  std::map<NodeId, Array> values_;
};

}  // namespace gamut::onnx
