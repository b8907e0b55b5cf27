#pragma once

#include <gamut/frontend/internal/translations.h>

/// The parts that ONNX's attention operators and Microsoft's are made of. Heads are [batch, heads, length, width].
namespace gamut::onnx {

/// From [batch, length, heads * width], and back.
Tensor split_heads(Tensor x, const Dim& heads);
Tensor join_heads(Tensor x);

/// 0 where `allowed`, and `otherwise` elsewhere.
Tensor bias_unless(Tensor allowed, DType dtype, double otherwise = -infinity);
/// For each query and key, whether the key comes no later. The first query is at the position `past`.
Tensor is_causal(Builder& builder, const Dim& queries, const Dim& keys, const Dim& past);

struct Attended {
  Tensor output;
  /// The scores as they are scaled, capped, biased, and normalized.
  Tensors stages;
};

/// With the node's `scale` and `softcap`. There may be fewer heads of keys and values than of queries.
Attended attend(const Call& node, Tensor queries, Tensor keys, Tensor values, const Tensors& biases);

/// Turns pairs of features by angles, whose cosines and sines are [batch, length, pairs]. `x` is heads, or else
/// [batch, length, features] in `heads` heads.
Tensor rotate(Tensor x, const Dim& heads, Tensor cosines, Tensor sines, bool interleaved);

}  // namespace gamut::onnx
