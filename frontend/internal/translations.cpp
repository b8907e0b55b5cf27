#include <gamut/frontend/internal/translations.h>
#include <gamut/frontend/onnx.h>

namespace gamut::onnx {
namespace {

const ModelProto& onnx_functions() {
  static const ModelProto functions = [] {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): its length is the file's
    static constexpr unsigned char bytes[] = {
#include <onnx_functions.inc>
    };
    ModelProto model;
    if (!model.ParseFromArray(bytes, sizeof bytes)) bug("ONNX's functions are damaged");
    return model;
  }();
  return functions;
}

/// The version of an operator that the node's opset has, or else the oldest that is a function.
Tensors expand_version(const Call& node, const FunctionProto& oldest) {
  const FunctionProto* chosen = &oldest;
  for (const FunctionProto& function : onnx_functions().functions()) {
    if (function.name() == oldest.name() && std::stoi(function.overload()) <= node.opset()) chosen = &function;
  }
  return node.expand(*chosen, false);
}

const Translations& table() {
  static const Translations all = [] {
    Translations merged;
    for (auto part : {attention_translations, control_translations, indexing_translations, microsoft_translations,
                      normalization_translations, pointwise_translations, product_translations, quantized_translations,
                      random_translations, recurrent_translations, reduction_translations, resampling_translations,
                      shape_translations, signal_translations, window_translations}) {
      merged.merge(part());
    }
    for (const FunctionProto& function : onnx_functions().functions()) {
      merged.emplace(function.name(), [&function](const Call& node) { return expand_version(node, function); });
    }
    return merged;
  }();
  return all;
}

}  // namespace

std::string operator_name(const NodeProto& node) {
  return node.domain().empty() || node.domain() == "ai.onnx" ? node.op_type() : node.domain() + "." + node.op_type();
}

std::optional<Translation> find_translation(const ModelProto& model, const NodeProto& node) {
  for (const FunctionProto& function : model.functions()) {
    if (function.name() == node.op_type() && function.domain() == node.domain() &&
        function.overload() == node.overload()) {
      return exactly([&function](const Call& call) { return call.expand(function, true); });
    }
  }
  auto found = table().find(operator_name(node));
  return found == table().end() ? std::nullopt : std::optional(found->second);
}

}  // namespace gamut::onnx

namespace gamut {

std::map<std::string, std::string> onnx_operators() {
  std::map<std::string, std::string> notes;
  for (const auto& [name, translation] : onnx::table()) notes.emplace(name, translation.note);
  return notes;
}

}  // namespace gamut
