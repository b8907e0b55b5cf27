#include <gamut/frontend/internal/translations.h>

namespace gamut::onnx {

const std::string& name_of(const NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

std::optional<int64_t> default_opset(const google::protobuf::RepeatedPtrField<OperatorSetIdProto>& opsets) {
  for (const OperatorSetIdProto& opset : opsets) {
    if (!opset.domain().empty() && opset.domain() != "ai.onnx") continue;
    if (opset.version() >= oldest_opset && opset.version() <= newest_opset) return opset.version();
    fail("it uses opset {}, and gamut reads {} to {}; convert it with onnx.version_converter", opset.version(),
         oldest_opset, newest_opset);
  }
  return std::nullopt;
}

Importer::Importer(const Source& source, Scope& scope, int64_t opset, const Importer* around, const Call* caller,
                   const FunctionProto* function)
    : source_(source), scope_(scope), opset_(opset), around_(around), caller_(caller), function_(function) {}

Tensor Importer::Value::exact() const {
  return wide.is(ops::Cast::name) && is_half(dtype) && wide.arg(0).dtype() == dtype ? wide.arg(0) : cast(dtype, wide);
}

void Importer::define(const std::string& name, Tensor value) {
  values_.insert_or_assign(name, Value{is_half(value.dtype()) ? cast(f32, value) : value, value.dtype()});
}

Tensors Importer::import(const GraphProto& graph) {
  for (const TensorProto& tensor : graph.initializer()) {
    define(tensor.name(), scope_.builder.constant(to_array(tensor, source_.folder)));
  }
  for (const SparseTensorProto& tensor : graph.sparse_initializer()) {
    define(tensor.values().name(), scope_.builder.constant(to_array(tensor, source_.folder)));
  }
  for (const NodeProto& node : graph.node()) import(node);
  return map(graph.output(), [&](const ValueInfoProto& declared) { return output(declared.name()); });
}

void Importer::import(const NodeProto& node) {
  Call call(*this, node);
  try {
    scope_.builder.name_calls(call.name());
    std::optional<Translation> translation = find_translation(source_.model, node);
    if (!translation) fail("gamut does not support this operator");
    Tensors results = (*translation)(call);
    if (std::ssize(results) < call.output_count()) fail("only its first {} outputs are supported", results.size());
    // A result of floats has the type of the first input that is one.
    int first = 0;
    while (first < call.input_count() && !(call.has_input(first) && is_float(call.dtype(first)))) ++first;
    bool narrow = !translation->exact && first < call.input_count() && is_half(call.dtype(first));
    for (int i = 0; i < call.output_count(); ++i) {
      if (narrow && results[i].dtype() == f32) {
        values_.insert_or_assign(node.output(i), Value{results[i], call.dtype(first)});
      } else {
        define(node.output(i), results[i]);
      }
    }
  } catch (const Error& error) {
    std::string subject = fmt::format("node '{}'", call.name());
    if (std::string_view(error.what()).starts_with(subject)) throw;
    fail("{}: {}: {}", subject, node.op_type(), error.what());
  }
}

std::optional<Importer::Value> Importer::value(const std::string& name) const {
  for (const Importer* importer = this; importer; importer = importer->around_) {
    auto found = importer->values_.find(name);
    if (found == importer->values_.end()) continue;
    std::optional<Value> value = found->second;
    if (value) value->wide = scope_.capture(value->wide, importer->scope_);
    return value;
  }
  fail("nothing defines '{}' before it is used", name);
}

Tensor Importer::output(const std::string& name) const {
  if (std::optional<Value> found = value(name)) return found->exact();
  fail("its output '{}' is an input that was left out", name);
}

std::string Call::name() const {
  const Call* caller = importer_.caller_;
  if (!caller) return name_of(node_);
  return importer_.function_->domain().empty() ? caller->name() : caller->name() + "/" + name_of(node_);
}

void Call::require(Condition condition) const {
  condition.origin = fmt::format("node '{}'", name());
  builder().require(std::move(condition));
}

int Call::output_count() const {
  int count = node_.output_size();
  while (count > 0 && node_.output(count - 1).empty()) --count;
  return count;
}

bool Call::has_input(int position) const {
  return position < input_count() && !node_.input(position).empty() && importer_.value(node_.input(position));
}

Importer::Value Call::value(int position) const {
  bool named = position < input_count() && !node_.input(position).empty();
  if (auto found = named ? importer_.value(node_.input(position)) : std::nullopt) return *found;
  fail("its input {} is missing", position);
}

Tensors Call::inputs() const {
  Tensors all{input(0)};
  for (int i = 1; i < input_count(); ++i) all.push_back(input(i));
  return all;
}

Dim Call::dim(Tensor size, Interval bounds) const {
  if (size.type().size() != 1) size = reshape(size, {});
  return dims(size, bounds)[0];
}

Axes Call::integers(int position) const {
  return map(dims(position), [&](const Dim& dim) {
    if (dim.is_constant()) return dim.offset();
    fail("'{}' must be known when compiling, but it {}", node_.input(position),
         facts().is_computed({&dim, 1}) ? "depends on data; make it a constant"
                                        : fmt::format("holds {}; pin that", dim));
  });
}

std::optional<Axes> Call::attribute_or_input(const std::string& name, int position, int64_t since) const {
  if (opset() >= since) return has_input(position) ? std::optional(integers(position)) : std::nullopt;
  return attribute(name) ? std::optional(integers(name, {})) : std::nullopt;
}

const AttributeProto* Call::attribute(const std::string& name) const {
  auto among = [](const auto& attributes, const std::string& wanted) -> const AttributeProto* {
    auto found = std::ranges::find(attributes, wanted, [](const AttributeProto& entry) { return entry.name(); });
    return found == attributes.end() ? nullptr : &*found;
  };
  const AttributeProto* own = among(node_.attribute(), name);
  if (!own || own->ref_attr_name().empty() || !importer_.caller_) return own;
  const AttributeProto* given = importer_.caller_->attribute(own->ref_attr_name());
  return given ? given : among(importer_.function_->attribute_proto(), own->ref_attr_name());
}

const AttributeProto& Call::required(const std::string& name) const {
  if (const AttributeProto* found = attribute(name)) return *found;
  fail("its attribute '{}' is missing", name);
}

int64_t Call::integer(const std::string& name, int64_t otherwise) const {
  return attribute(name) ? required(name).i() : otherwise;
}

double Call::real(const std::string& name, double otherwise) const {
  return attribute(name) ? required(name).f() : otherwise;
}

std::string Call::choice(const std::string& name, const std::vector<std::string_view>& allowed) const {
  if (!attribute(name) || required(name).s().empty()) return std::string(allowed.front());
  const std::string& text = required(name).s();
  if (!contains(allowed, text)) fail("its {} must be one of {}, not '{}'", name, join(allowed), text);
  return text;
}

Axes Call::integers(const std::string& name, const Axes& otherwise) const {
  return attribute(name) ? Axes(required(name).ints().begin(), required(name).ints().end()) : otherwise;
}

DType Call::dtype(const std::string& name, DType otherwise) const {
  return integer(name, 0) == 0 ? otherwise : to_dtype(integer(name, 0));
}

Array Call::tensor(const AttributeProto& attribute) const {
  const std::filesystem::path& folder = importer_.source_.folder;
  return attribute.has_sparse_tensor() ? to_array(attribute.sparse_tensor(), folder) : to_array(attribute.t(), folder);
}

Tensors Call::import_graph(const std::string& name, Scope& into, const Tensors& inputs) const {
  const GraphProto& graph = required(name).g();
  if (graph.input_size() < std::ssize(inputs)) {
    fail("its {} must take {} inputs, not {}", name, inputs.size(), graph.input_size());
  }
  Importer inner(importer_.source_, into, opset(), &importer_, importer_.caller_, importer_.function_);
  inner.depth_ = importer_.depth_;
  for (int i = 0; i < std::ssize(inputs); ++i) inner.define(graph.input(i).name(), inputs[i]);
  Tensors outputs = inner.import(graph);
  into.builder.name_calls(this->name());
  builder().name_calls(this->name());
  return outputs;
}

Tensors Call::expand(const FunctionProto& function, bool exact) const {
  constexpr int most_depth = 64;
  Importer inner(importer_.source_, scope(), default_opset(function.opset_import()).value_or(opset()), nullptr, this,
                 &function);
  inner.depth_ = importer_.depth_ + 1;
  if (inner.depth_ > most_depth) fail("functions may nest {} deep, and may not call themselves", most_depth);
  for (int i = 0; i < function.input_size(); ++i) {
    auto& given = inner.values_[function.input(i)];
    if (has_input(i)) given = Importer::Value{input(i), exact ? dtype(i) : input(i).dtype()};
  }
  for (const NodeProto& node : function.node()) inner.import(node);
  return map(function.output(), [&](const std::string& name) { return inner.output(name); });
}

Tensor Call::apply(const std::string& op, const Tensors& inputs, const std::map<std::string, double>& reals) const {
  Scope own(inputs.at(0).builder(), scope());
  Importer inner(importer_.source_, own, newest_opset);
  NodeProto node;
  node.set_name(name());
  node.set_op_type(op);
  node.add_output("result");
  for (Tensor tensor : inputs) {
    std::string label = std::to_string(node.input_size());
    node.add_input(label);
    inner.define(label, tensor);
  }
  for (const auto& [key, value] : reals) {
    AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(key);
    attribute.set_f(static_cast<float>(value));
  }
  inner.import(node);
  return inner.output("result");
}

}  // namespace gamut::onnx
