#include <gamut/ir/builder.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

constexpr int64_t max_rank = 16;

void check_shape(const Facts& facts, const Shape& shape) {
  if (std::ssize(shape) > max_rank) fail("a tensor may have {} axes, not {}", max_rank, shape.size());
  for (const std::string& name : symbols_in(shape)) facts.symbol(name);
  Shape sizes = shape;
  sizes.push_back(product(shape));
  for (const Dim& size : sizes) {
    if (size.constant() > max_elements || (size.is_constant() && size.offset() < 0)) {
      fail("a tensor cannot have the shape {}: it may hold 0 to {} elements", shape, max_elements);
    }
  }
}

size_t hash_of(const Node& node) {
  size_t seed = node.kind == Node::Kind::constant ? Array::Hash()(node.data) : std::hash<std::string>()(node.op.name);
  for (NodeId arg : node.args) seed = hash_combine(seed, arg);
  return seed;
}

Function without_unused_nodes(Function function) {
  std::vector<bool> used(function.nodes.size());
  for (const Input& input : function.inputs) used[input.node] = true;
  for (const Output& output : function.outputs) used[output.node] = true;
  for (size_t id = used.size(); id-- > 0;) {
    if (function.nodes[id].op.name == ops::Measure::name) used[id] = true;
    for (NodeId arg : function.nodes[id].args) used[arg] = used[arg] || used[id];
  }
  std::vector<NodeId> moved(used.size());
  std::deque<Node> kept;
  for (size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) continue;
    moved[id] = static_cast<NodeId>(kept.size());
    for (NodeId& arg : kept.emplace_back(std::move(function.nodes[id])).args) arg = moved[arg];
  }
  function.nodes = std::move(kept);
  for (Input& input : function.inputs) input.node = moved[input.node];
  for (Output& output : function.outputs) output.node = moved[output.node];
  return function;
}

}  // namespace

const Node& Tensor::node() const { return builder_->function().nodes.at(id_); }

std::vector<Tensor> Tensor::args() const {
  return map(node().args, [&](NodeId id) { return Tensor(*builder_, id); });
}

std::optional<double> Tensor::scalar() const {
  return constant() && constant()->size() == 1 ? std::optional(constant()->real_at(0)) : std::nullopt;
}

Builder::Builder(std::string name, Builder& outer)
    : function_{.name = std::move(name), .facts = outer.facts().without_stated_sizes(), .nested = true},
      origin_(outer.origin_),
      outer_(&outer),
      computed_names_(outer.computed_names_),
      sharing_(outer.sharing_) {}

Dim Builder::computed_dim(const std::string& name, Interval bounds) {
  std::string unique = name;
  for (int number = 2; facts().find(unique) || !computed_names_->insert(unique).second; ++number) {
    unique = fmt::format("{}.{}", name, number);
  }
  return function_.facts.declare({.name = unique, .bounds = bounds, .computed = true});
}

Dim Builder::measure(Tensor value, int64_t element, const std::string& name, Interval bounds) {
  if (auto found = measured_.find({own(value), element}); found != measured_.end()) return found->second;
  if (is_float(value.dtype()) || element < 0 || value.type().size().constant() <= element) {
    fail("a size cannot be element {} of {}: it takes an integer tensor of fixed size", element, value.type());
  }
  Dim size = computed_dim(name, bounds);
  call(ops::Measure{size, element}, {cast(i64, value)});
  return measured_[{value.id(), element}] = size;
}

Tensor Builder::capture(Tensor value) {
  if (&value.builder() == this || !outer_) return {*this, own(value)};
  if (value.constant()) return constant(*value.constant());
  Tensor outside = outer_->capture(value);
  size_t position = std::ranges::find(captured_, outside) - captured_.begin();
  std::string name = fmt::format("captured{}", position);
  if (position < captured_.size()) return {*this, find_named(function_.inputs, name)->node};
  captured_.push_back(outside);
  return input(name, outside.dtype(), outside.shape());
}

Dim Builder::dim(const std::string& name, const Range& range) {
  Facts facts = function_.facts;
  Dim symbol = facts.declare({.name = name});
  facts.restrict(name, range, "its declaration");
  function_.facts = std::move(facts);
  return symbol;
}

Dim Builder::value_of(Tensor input, int64_t element, const Range& range) {
  auto port = std::ranges::find(function_.inputs, own(input), &Input::node);
  if (port == function_.inputs.end()) fail("only the values of an input can set a size");
  return dim(value_symbol(function_.facts, *port, element).name(), range);
}

void Builder::require(Condition condition) {
  for (const std::string& name : symbols_in(Shape{condition.left, condition.right})) facts().symbol(name);
  if (condition.origin.empty()) condition.origin = "a requirement";
  Facts facts = function_.facts;
  facts.require(std::move(condition));
  function_.facts = std::move(facts);
}

void Builder::typical(TypicalShape shape) {
  complete_shape(facts(), shape.sizes);
  function_.typical.push_back(std::move(shape));
}

void Builder::constrain(const Ranges& ranges, Ranges* later) {
  Function constrained = function_;
  apply_ranges({&constrained, 1}, ranges, later);
  function_.facts = std::move(constrained.facts);
  function_.typical = std::move(constrained.typical);
  for (const Input& input : function_.inputs) {
    function_.nodes[input.node].type.shape = facts().simplify(input.declared.shape);
  }
}

Tensor Builder::input(const std::string& name, DType dtype, const Shape& shape, std::vector<std::string> denotations) {
  if (find_named(function_.inputs, name)) fail("there are two inputs named '{}'", name);
  if (denotations.size() > shape.size()) fail("input '{}' has more denotations than axes", name);
  check_shape(facts(), shape);
  Shape declared = shape;
  for (size_t axis = 0; axis < shape.size() && !function_.nested; ++axis) {
    if (shape[axis].is_constant() || (shape[axis].is_symbol() && !facts().symbol(shape[axis].name()).source)) continue;
    // A call sets symbols, so an expression becomes a symbol that must equal it.
    declared[axis] = dim(fmt::format("{}[{}]", name, axis));
    require({Condition::Relation::equal, declared[axis], shape[axis], fmt::format("input '{}'", name)});
  }
  Tensor value = add({.kind = Node::Kind::input, .type = {dtype, facts().simplify(declared)}, .origin = name});
  function_.inputs.push_back({name, value.id(), {dtype, declared}, std::move(denotations)});
  return value;
}

Tensor Builder::constant(Array data) {
  TensorType type = type_of(data);
  check_shape(facts(), type.shape);
  return add({.kind = Node::Kind::constant, .type = std::move(type), .data = std::move(data)});
}

Instance Builder::instantiate(const Node& node,
                              const std::function<Instance(Sizes&, std::span<const TensorType>)>& make) {
  std::vector<TensorType> types = map(node.args, [&](NodeId id) {
    const TensorType& type = function_.nodes[id].type;
    return TensorType{type.dtype, facts().simplify(type.shape)};
  });
  try {
    Facts facts = function_.facts;
    Sizes sizes(facts, node.describe());
    Instance instance = make(sizes, types);
    check_shape(facts, instance.type.shape);
    function_.facts = std::move(facts);
    return instance;
  } catch (const Error& error) {
    fail("{}{}({}): {}", node.origin.empty() ? "" : node.describe() + ": ", node.op.name, join(types), error.what());
  }
}

Tensor Builder::call(Op op, const std::vector<Tensor>& args) {
  Node node{
      .type = {}, .op = std::move(op), .args = map(args, [&](Tensor arg) { return own(arg); }), .origin = origin_};
  if (std::optional<Tensor> earlier = find_equal(node)) return *earlier;
  Instance instance = instantiate(
      node, [&](Sizes& sizes, std::span<const TensorType> types) { return node.op.instantiate(sizes, types); });
  node.type = std::move(instance.type);
  node.formula = std::move(instance.formula);
  return add(std::move(node));
}

Tensor Builder::custom(const std::vector<Tensor>& args, const Definition& define) {
  Node sketch{
      .type = {}, .op = ops::Custom{}, .args = map(args, [&](Tensor arg) { return own(arg); }), .origin = origin_};
  Instance instance = instantiate(sketch, [&](Sizes& sizes, std::span<const TensorType> types) {
    Formula formula = define(sizes, arguments(types));
    return Instance{formula.type(), std::make_shared<const Formula>(canonical(formula))};
  });
  return call(ops::Custom{*instance.formula}, args);
}

void Builder::output(const std::string& name, Tensor value) {
  if (find_named(function_.outputs, name)) fail("there are two outputs named '{}'", name);
  function_.outputs.push_back({name, own(value)});
}

Function Builder::finish() {
  if (!function_.nested) verify(function_);  // a body is verified with the function around it
  by_hash_.clear();
  measured_.clear();
  return std::exchange(function_, {});
}

std::optional<Tensor> Builder::find_equal(const Node& node) {
  if (!sharing_ || node.kind == Node::Kind::input) return std::nullopt;
  auto identity = [](const Node& one) { return std::tie(one.kind, one.args, one.op, one.data); };
  for (auto [entry, end] = by_hash_.equal_range(hash_of(node)); entry != end; ++entry) {
    if (identity(function_.nodes[entry->second]) == identity(node)) return Tensor(*this, entry->second);
  }
  return std::nullopt;
}

Tensor Builder::add(Node node) {
  if (std::optional<Tensor> earlier = find_equal(node)) return *earlier;
  if (sharing_) by_hash_.emplace(hash_of(node), function_.nodes.size());
  function_.nodes.push_back(std::move(node));
  return {*this, static_cast<NodeId>(function_.nodes.size() - 1)};
}

NodeId Builder::own(Tensor value) const {
  if (&value.builder() != this || value.id() >= std::ssize(function_.nodes)) {
    fail("a tensor of one function cannot be used in another; only constants' arrays can be shared");
  }
  return value.id();
}

Function rewrite(const Function& function, const std::function<Tensor(Tensor)>& replace, RewriteOptions options) {
  Builder builder(function.name);
  builder.function_ = {function.name,   function.facts, function.typical, function.inputs, function.outputs, {},
                       function.nested, function.state};
  builder.sharing_ = options.share_equal_nodes;
  std::map<NodeId, Tensor> inputs;
  for (Input& input : builder.function_.inputs) {
    Node copy = function.nodes[input.node];
    if (options.infer_again) copy.type.shape = builder.facts().simplify(copy.type.shape);
    input.node = inputs.emplace(input.node, builder.add(std::move(copy))).first->second.id();
  }
  std::vector<Tensor> copies;
  for (const Node& old : function.nodes) {
    if (old.kind == Node::Kind::input) {
      copies.push_back(inputs.at(static_cast<NodeId>(copies.size())));
      continue;
    }
    builder.name_calls(old.origin);
    std::vector<Tensor> args = map(old.args, [&](NodeId id) { return copies[id]; });
    bool same_types = std::ranges::equal(args, old.args,
                                         [&](Tensor arg, NodeId id) { return arg.type() == function.nodes[id].type; });
    if (old.kind == Node::Kind::call && (options.infer_again || !same_types)) {
      copies.push_back(replace(builder.call(old.op, args)));
      continue;
    }
    Node copy = old;
    copy.args = map(args, &Tensor::id);
    copies.push_back(replace(builder.add(std::move(copy))));
  }
  for (Output& output : builder.function_.outputs) output.node = copies[output.node].id();
  return without_unused_nodes(std::move(builder.function_));
}

Tensor call(Op op, const std::vector<Tensor>& args) {
  if (args.empty()) fail("a call with no arguments needs a builder: use Builder::call");
  return args.front().builder().call(std::move(op), args);
}

}  // namespace gamut
