#pragma once

#include <gamut/frontend/internal/importer.h>

namespace gamut::onnx {

/// How one ONNX operator becomes calls.
class Translation {
 public:
  template <std::invocable<const Call&> Translate>
  // NOLINTNEXTLINE(google-explicit-constructor): tables list functions
  Translation(Translate translate, std::string remark = "")
      : note(std::move(remark)),
        translate_([translate = std::move(translate)](const Call& node) { return Tensors{translate(node)}; }) {}

  Tensors operator()(const Call& node) const { return translate_(node); }

  /// A limit or a choice that users should know of.
  std::string note;
  /// Whether it gives its results their true dtypes. Otherwise f32 results are halves if the first float input is.
  bool exact = false;

 private:
  std::function<Tensors(const Call&)> translate_;
};

inline Translation exactly(Translation translation) {
  translation.exact = true;
  return translation;
}

/// By name. Outside the default domain, that starts with the domain and a dot.
using Translations = std::map<std::string, Translation>;

Translations attention_translations();
Translations control_translations();
Translations indexing_translations();
Translations microsoft_translations();
Translations normalization_translations();
Translations pointwise_translations();
Translations product_translations();
Translations quantized_translations();
Translations random_translations();
Translations recurrent_translations();
Translations reduction_translations();
Translations resampling_translations();
Translations shape_translations();
Translations signal_translations();
Translations window_translations();

/// The name by which the tables know a node's operator.
std::string operator_name(const NodeProto& node);
/// The translation of a node's operator, or the expansion of a function of the model or of ONNX.
std::optional<Translation> find_translation(const ModelProto& model, const NodeProto& node);

// What several tables share.

/// NumPy's product, where either operand may be a vector.
Tensor multiply(Tensor a, Tensor b);
/// With the node's window attributes.
Tensor convolve(const Call& node, Tensor x, Tensor weights);
ops::Window window_of(const Call& node, const Shape& extents);
/// `x` with the first `lengths[b]` elements of each sequence reversed. It is [time, batch, ...].
Tensor reverse_sequences(Tensor x, Tensor lengths);
/// The normalized, scaled and shifted `x`, its mean, and the inverse of its deviation, over `axes`.
Tensors normalize(Tensor x, const ops::LayerNorm& norm, Tensor scale, std::optional<Tensor> bias);

}  // namespace gamut::onnx
