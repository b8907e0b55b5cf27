#include <gamut/frontend/internal/tensors.h>
#include <gamut/frontend/internal/translations.h>
#include <gamut/frontend/onnx.h>
#include <gamut/support/files.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <set>

namespace gamut {
namespace {

using namespace onnx;

bool parse_message(const Mapping& file, google::protobuf::MessageLite& message) {
  return file.size() <= INT32_MAX && message.ParseFromArray(file.data(), static_cast<int>(file.size()));
}

ModelProto read_model(const std::filesystem::path& path) {
  Mapping file = Mapping::of_file(path);
  if (file.bytes().starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`", path.string());
  }
  ModelProto model;
  if (!parse_message(file, model) || !model.has_graph()) {
    fail("{} is not an ONNX model, or is truncated ({} bytes); export or download it again", path.string(),
         file.size());
  }
  return model;
}

/// For each operator that has no translation, the nodes that use it.
using Unsupported = std::map<std::string, std::vector<std::string>>;

void find_unsupported(const ModelProto& model, const google::protobuf::RepeatedPtrField<NodeProto>& nodes,
                      Unsupported& found) {
  for (const NodeProto& node : nodes) {
    if (!find_translation(model, node)) found[operator_name(node)].push_back(name_of(node));
    for (const AttributeProto& attribute : node.attribute()) find_unsupported(model, attribute.g().node(), found);
  }
}

void check_operators(const ModelProto& model) {
  Unsupported found;
  find_unsupported(model, model.graph().node(), found);
  if (found.empty()) return;
  fail("it uses operators that are not among those that `gamut operators` lists:{}",
       join(found, "", [](const auto& entry) {
         const auto& [name, nodes] = entry;
         return fmt::format("\n  {} (node '{}'{})", name, nodes.front(),
                            nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "");
       }));
}

Tensor import_input(Builder& builder, const ValueInfoProto& input) try {
  if (!input.type().has_tensor_type()) fail("only tensors are supported, not sequences, maps or optionals");
  const TypeProto::Tensor& type = input.type().tensor_type();
  if (!type.has_shape()) fail("it has no declared rank; give it a shape when exporting");
  Shape shape;
  std::vector<std::string> denotations;
  for (const TensorShapeProto::Dimension& dim : type.shape().dim()) {
    // Exporters give these names to sizes that have nothing to do with each other.
    bool unnamed = contains(std::array<std::string_view, 4>{"", "?", "None", "-1"}, dim.dim_param());
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      shape.emplace_back(dim.dim_value());
    } else {
      shape.push_back(builder.dim(unnamed ? fmt::format("{}[{}]", input.name(), shape.size()) : dim.dim_param()));
    }
    denotations.push_back(dim.denotation());
  }
  return builder.input(input.name(), to_dtype(type.elem_type()), shape, denotations);
} catch (const Error& error) {
  fail("input '{}': {}", input.name(), error.what());
}

Function import_model(const ModelProto& model, const std::filesystem::path& folder, const Ranges& ranges) {
  const GraphProto& graph = model.graph();
  check_operators(model);
  Builder builder;
  builder.share_equal_nodes();
  if (model.opset_import().empty()) fail("it names no opset, so it may be truncated; export or download it again");
  Source source{model, folder};
  Scope scope(builder, ranges.shape_inputs);
  Importer importer(source, scope, default_opset(model.opset_import()).value_or(newest_opset));
  std::set<std::string> constants;
  for (const TensorProto& tensor : graph.initializer()) constants.insert(tensor.name());
  for (const ValueInfoProto& input : graph.input()) {
    if (!constants.contains(input.name())) importer.define(input.name(), import_input(builder, input));
  }
  for (const StringStringEntryProto& entry : model.metadata_props()) {
    constexpr std::string_view prefix = "gamut.dim.";
    std::string name = entry.key().starts_with(prefix) ? entry.key().substr(prefix.size()) : "";
    if (builder.facts().find(name)) builder.dim(name, parse_range(entry.value()));
  }
  Ranges on_computed_dims;
  builder.constrain(ranges, &on_computed_dims);
  Tensors outputs = importer.import(graph);
  for (int i = 0; i < graph.output_size(); ++i) {
    const std::string& name = graph.output(i).name();
    if (!find_named(builder.function().outputs, name)) builder.output(name, outputs[i]);
  }
  builder.constrain(on_computed_dims);
  return builder.finish();
}

/// Says which range the graph cannot serve, and which it can. A failed import cannot: a pinned dim is just a number
/// to it, and it stops at the first node that objects.
std::optional<std::string> conflict_with_graph(const ModelProto& model, const std::filesystem::path& folder,
                                               const Ranges& ranges) {
  if (ranges.dims.empty() && ranges.profiles.empty()) return std::nullopt;
  std::optional<Function> unconstrained;
  try {
    unconstrained = import_model(model, folder, {.shape_inputs = ranges.shape_inputs});
    apply_ranges({&*unconstrained, 1}, ranges);
  } catch (const Error& error) {
    if (unconstrained) return error.what();
  }
  return std::nullopt;
}

}  // namespace

Array read_onnx_tensor(const std::filesystem::path& path) {
  Mapping file = Mapping::of_file(path);
  try {
    TensorProto tensor;
    if (!parse_message(file, tensor) || !tensor.has_data_type())
      fail("it is not an ONNX tensor; write one with onnx.save_tensor");
    return to_array(tensor, path.parent_path());
  } catch (const Error& error) {
    fail("cannot read {}: {}", path.string(), error.what());
  }
}

Function import_onnx(const std::filesystem::path& path, const Ranges& ranges) {
  ModelProto model = read_model(path);
  try {
    return import_model(model, path.parent_path(), ranges);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), conflict_with_graph(model, path.parent_path(), ranges).value_or(error.what()));
  }
}

}  // namespace gamut
