#pragma once

#include <gamut/frontend/internal/algebra.h>
#include <gamut/frontend/internal/scope.h>
#include <gamut/frontend/internal/tensors.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <unordered_map>

namespace gamut::onnx {

inline constexpr int64_t oldest_opset = 7, newest_opset = 29;

/// What the whole import shares.
struct Source {
  const ModelProto& model;
  std::filesystem::path folder;
};

class Call;

/// Turns the nodes of one graph or function into calls.
class Importer {
 public:
  /// `around` has the names that a subgraph may read besides its own. `caller` has the attributes that a function's
  /// nodes refer to.
  Importer(const Source& source, Scope& scope, int64_t opset, const Importer* around = nullptr,
           const Call* caller = nullptr, const FunctionProto* function = nullptr);

  void define(const std::string& name, Tensor value);
  /// Adds the graph's constants and nodes, and gives its outputs.
  Tensors import(const GraphProto& graph);

 private:
  friend class Call;

  /// Halves are computed in f32, and rounded only where the graph casts or returns them.
  struct Value {
    Tensor wide;
    DType dtype;
    Tensor exact() const;
  };

  void import(const NodeProto& node);
  /// Nothing for an input that the function's caller left out.
  std::optional<Value> value(const std::string& name) const;
  Tensor output(const std::string& name) const;

  const Source& source_;
  Scope& scope_;
  int64_t opset_;
  const Importer* around_;
  const Call* caller_;
  const FunctionProto* function_;
  int depth_ = 0;
  std::unordered_map<std::string, std::optional<Value>> values_;
};

/// One node, as its translation sees it.
class Call {
 public:
  Call(const Importer& importer, const NodeProto& node) : importer_(importer), node_(node) {}

  Scope& scope() const { return importer_.scope_; }
  Builder& builder() const { return scope().builder; }
  const Facts& facts() const { return builder().facts(); }
  int64_t opset() const { return importer_.opset_; }
  /// For messages and for the dims that it computes. Within a function, it starts with the caller's.
  std::string name() const;
  void require(Condition condition) const;

  /// The number of outputs up to the last that has a name.
  int output_count() const;
  int input_count() const { return node_.input_size(); }
  bool has_input(int position) const;
  /// A half comes as f32.
  Tensor input(int position = 0) const { return value(position).wide; }
  Tensor input_or(int position, Tensor otherwise) const { return has_input(position) ? input(position) : otherwise; }
  Tensors inputs() const;
  /// An input, and its dtype, as the graph has them.
  Tensor exact(int position = 0) const { return value(position).exact(); }
  DType dtype(int position = 0) const { return value(position).dtype; }

  /// The elements of a tensor that sets a shape. Those that depend on data become computed dims within `bounds`.
  Shape dims(Tensor sizes, Interval bounds = {}) const { return scope().dims(sizes, name(), bounds); }
  Shape dims(int position) const { return dims(input(position)); }
  /// The same for a tensor with one element.
  Dim dim(Tensor size, Interval bounds = {}) const;
  Dim dim(int position) const { return dim(input(position)); }
  /// The elements of an input that must be known when compiling.
  Axes integers(int position) const;
  /// Integers that are an attribute in early opsets, and from `since` on an input. Nothing if they are not given.
  std::optional<Axes> attribute_or_input(const std::string& name, int position, int64_t since) const;

  const AttributeProto* attribute(const std::string& name) const;
  const AttributeProto& required(const std::string& name) const;
  int64_t integer(const std::string& name, int64_t otherwise) const;
  bool flag(const std::string& name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }
  double real(const std::string& name, double otherwise) const;
  /// The text of an attribute, which must be one of `allowed`. The first is the default.
  std::string choice(const std::string& name, const std::vector<std::string_view>& allowed) const;
  Axes integers(const std::string& name, const Axes& otherwise) const;
  DType dtype(const std::string& name, DType otherwise) const;
  Array tensor(const AttributeProto& attribute) const;

  /// The outputs of the subgraph in an attribute, imported into `into`.
  Tensors import_graph(const std::string& name, Scope& into, const Tensors& inputs = {}) const;
  /// The outputs of a function for this node's inputs and attributes. Without `exact`, halves are passed as f32.
  Tensors expand(const FunctionProto& function, bool exact) const;
  /// The first output of another operator of the newest opset, in the builder of its inputs.
  Tensor apply(const std::string& op, const Tensors& inputs, const std::map<std::string, double>& reals = {}) const;

 private:
  Importer::Value value(int position) const;

  const Importer& importer_;
  const NodeProto& node_;
};

/// The node's name, or else that of its first output.
const std::string& name_of(const NodeProto& node);

/// The version of the default domain in a model's or a function's list. Fails unless gamut reads it.
std::optional<int64_t> default_opset(const google::protobuf::RepeatedPtrField<OperatorSetIdProto>& opsets);

}  // namespace gamut::onnx
