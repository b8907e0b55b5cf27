#pragma once

#include <gamut/ir/graph.h>
#include <gamut/ir/ops.h>
#include <gamut/ir/ranges.h>

#include <functional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace gamut {

class Builder;

/// A tensor in the function that a builder is making. It is valid as long as the builder is.
class Tensor {
 public:
  Tensor(Builder& builder, NodeId id) : builder_(&builder), id_(id) {}

  Builder& builder() const { return *builder_; }
  NodeId id() const { return id_; }
  const Node& node() const;
  const TensorType& type() const { return node().type; }
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  const Dim& dim(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

  /// Whether it is a call of the operator `name`.
  bool is(std::string_view name) const { return node().op.name == name; }
  template <Operator T>
  std::optional<T> as() const {
    return node().op.as<T>();
  }
  Tensor arg(size_t position) const { return {*builder_, node().args.at(position)}; }
  std::vector<Tensor> args() const;
  /// Its elements if it is a constant, or null.
  const Array* constant() const { return node().kind == Node::Kind::constant ? &node().data : nullptr; }
  /// Its value if it is a constant with one element.
  std::optional<double> scalar() const;

  bool operator==(const Tensor&) const = default;

 private:
  Builder* builder_;
  NodeId id_;
};

struct RewriteOptions {
  /// Works out every type anew from today's facts.
  bool infer_again = false;
  bool share_equal_nodes = false;
};

/// Makes one function. Each step checks its arguments, and a step that fails changes nothing.
class Builder {
 public:
  explicit Builder(std::string name = "main") { function_.name = std::move(name); }
  /// For the body of a loop in the function that `outer` is making.
  Builder(std::string name, Builder& outer);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// A size that varies from call to call. With no max it is unbounded.
  Dim dim(const std::string& name, const Range& range = {});
  /// A size that is the value of one element of an integer input.
  Dim value_of(Tensor input, int64_t element = 0, const Range& range = {});
  /// A size that is one element of an integer tensor, known from this point of a call on. It gets a name like `name`.
  /// A call fails if the value is outside `bounds`.
  Dim measure(Tensor value, int64_t element, const std::string& name, Interval bounds = {.low = 0});
  /// Declares a size, with a name like `name`, that a `measure` or a loop will set.
  Dim computed_dim(const std::string& name, Interval bounds);
  /// A relation between sizes, checked on each call and used for planning and tuning.
  void require(Condition condition);
  void typical(TypicalShape shape);
  /// Applies flags to the dims and inputs declared so far. With `later`, flags that name others are put there.
  void constrain(const Ranges& ranges, Ranges* later = nullptr);

  Tensor input(const std::string& name, DType dtype, const Shape& shape, std::vector<std::string> denotations = {});
  Tensor constant(Array data);
  Tensor scalar(DType dtype, double value) { return constant(Array::scalar(dtype, value)); }
  /// A tensor of this function, or of one around it, as one of this function.
  Tensor capture(Tensor value);
  /// The tensors of the function around this one that have become its last inputs.
  const std::vector<Tensor>& captured() const { return captured_; }
  Tensor call(Op op, const std::vector<Tensor>& args);
  /// Calls an operator of one's own, which `define` gives as a formula over the formulas of `args`.
  using Definition = std::function<Formula(Sizes& sizes, std::span<const Formula> args)>;
  Tensor custom(const std::vector<Tensor>& args, const Definition& define);
  void output(const std::string& name, Tensor value);

  /// Has a session keep the last `count` inputs, and put the last outputs in their places after each call.
  void keep_state(size_t count) { function_.state = count; }

  /// Gives the calls that follow a name for messages and reports.
  void name_calls(std::string origin) { origin_ = std::move(origin); }
  /// From now on, a call or a constant that equals an earlier one is that one.
  void share_equal_nodes() { sharing_ = true; }

  /// The function so far.
  const Function& function() const { return function_; }
  const Facts& facts() const { return function_.facts; }
  /// Verifies the function and hands it over.
  Function finish();

 private:
  friend Function rewrite(const Function& function, const std::function<Tensor(Tensor)>& replace,
                          RewriteOptions options);

  Tensor add(Node node);
  std::optional<Tensor> find_equal(const Node& node);
  NodeId own(Tensor value) const;
  Instance instantiate(const Node& node, const std::function<Instance(Sizes&, std::span<const TensorType>)>& make);

  Function function_;
  std::string origin_;
  Builder* outer_ = nullptr;
  std::vector<Tensor> captured_;
  /// Computed dims have distinct names throughout a function and its bodies.
  std::shared_ptr<std::set<std::string>> computed_names_ = std::make_shared<std::set<std::string>>();
  std::map<std::pair<NodeId, int64_t>, Dim> measured_;
  bool sharing_ = false;
  std::unordered_multimap<size_t, NodeId> by_hash_;
};

/// Copies `function` node by node, putting `replace(copy)` in the place of each, and drops what is then unused.
/// A replacement must have the same elements. The inputs are copied first.
Function rewrite(const Function& function, const std::function<Tensor(Tensor)>& replace, RewriteOptions options = {});

/// Calls an operator in the builder of its arguments: `call(ops::Softmax{}, {x})`, or by name, `call("exp", {x})`.
Tensor call(Op op, const std::vector<Tensor>& args);
inline Tensor call(std::string_view name, const std::vector<Tensor>& args) { return call(Op(name), args); }

/// A constant of the same dtype as `like`.
inline Tensor scalar_like(Tensor like, double value) { return like.builder().scalar(like.dtype(), value); }

inline Tensor operator+(Tensor a, Tensor b) { return call("add", {a, b}); }
inline Tensor operator-(Tensor a, Tensor b) { return call("sub", {a, b}); }
inline Tensor operator*(Tensor a, Tensor b) { return call("mul", {a, b}); }
inline Tensor operator/(Tensor a, Tensor b) { return call("div", {a, b}); }
inline Tensor operator+(Tensor a, double b) { return a + scalar_like(a, b); }
inline Tensor operator*(Tensor a, double b) { return a * scalar_like(a, b); }
inline Tensor relu(Tensor x) { return call("relu", {x}); }
inline Tensor gelu(Tensor x) { return call("gelu", {x}); }
inline Tensor select(Tensor condition, Tensor yes, Tensor no) { return call("select", {condition, yes, no}); }
inline Tensor matmul(Tensor a, Tensor b) { return call(ops::MatMul{}, {a, b}); }
inline Tensor softmax(Tensor x, int64_t axis = -1) { return call(ops::Softmax{.axes = {axis}}, {x}); }
inline Tensor layer_norm(Tensor x, double epsilon = 1e-5) { return call(ops::LayerNorm{.epsilon = epsilon}, {x}); }
inline Tensor transpose(Tensor x, Axes order) { return call(ops::Transpose{std::move(order)}, {x}); }
inline Tensor cast(DType to, Tensor x) { return x.dtype() == to ? x : call(ops::Cast{to}, {x}); }
inline Tensor reshape(Tensor x, const Shape& shape) { return x.shape() == shape ? x : call(ops::Reshape{shape}, {x}); }

}  // namespace gamut
