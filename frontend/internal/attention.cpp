#include <gamut/frontend/internal/attention.h>

#include <numeric>

namespace gamut::onnx {
namespace {

Tensor repeat_heads(Tensor x, const Dim& heads) {
  if (x.dim(1) == heads) return x;
  Tensor repeated = expand(unsqueeze(x, {2}), {heads / x.dim(1), 1, 1});
  return reshape(repeated, {x.dim(0), heads, x.dim(2), x.dim(3)});
}

Tensors translate_attention(const Call& node) {
  auto heads = [&](int position, const std::string& count) {
    Tensor x = node.input(position);
    return x.rank() == 3 ? split_heads(x, node.required(count).i()) : x;
  };
  auto with_past = [&](int position) {
    Tensor x = heads(position, "kv_num_heads");
    return node.has_input(position + 3) ? concat({node.input(position + 3), x}, 2) : x;
  };
  Tensor queries = heads(0, "q_num_heads"), keys = with_past(1), values = with_past(2);
  DType dtype = queries.dtype();
  Dim length = keys.dim(2);
  Tensors biases;
  if (node.has_input(3)) {
    Tensor mask = node.input(3), bias = mask.dtype() == DType::boolean ? bias_unless(mask, dtype) : cast(dtype, mask);
    node.require(at_most(mask.dim(-1), length));
    biases.push_back(pad(bias, -1, 0, length - mask.dim(-1), -infinity));
  }
  // How far each key lies after each query, where the queries follow the cache.
  Tensor ahead = iota(node.builder(), length) - iota(node.builder(), queries.dim(2), 1);
  if (node.has_input(4)) {
    ahead = ahead - size_like(ahead, node.input(4).dim(2));
  } else if (node.has_input(6)) {
    ahead = ahead - unsqueeze(node.input(6), {1, 2, 3}) + size_like(ahead, queries.dim(2));
  }
  int64_t left = node.integer("left_window_size", -1);
  int64_t right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
  if (left >= 0) biases.push_back(bias_unless(ahead >= Dim(-left), dtype));
  if (right >= 0) biases.push_back(bias_unless(ahead <= Dim(right), dtype));
  if (node.has_input(6)) {
    biases.push_back(bias_unless(iota(node.builder(), length) < unsqueeze(node.input(6), {1, 2, 3}), dtype));
  }
  auto [output, stages] = attend(node, queries, keys, values, biases);
  int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode >= std::ssize(stages)) fail("its qk_matmul_output_mode cannot be {}", mode);
  return {node.input().rank() == 3 ? join_heads(output) : output, keys, values, stages[mode]};
}

Tensor translate_rotary_embedding(const Call& node) {
  auto table = [&](int position) {
    Tensor rows = node.has_input(3) ? gather(node.input(position), node.input(3)) : node.input(position);
    int64_t rotated = node.integer("rotary_embedding_dim", 0);
    return rotated > 0 ? slice(rows, -1, 0, rotated / 2) : rows;
  };
  return rotate(node.input(), node.integer("num_heads", 0), table(1), table(2), node.flag("interleaved"));
}

}  // namespace

Tensor split_heads(Tensor x, const Dim& heads) {
  if (heads.constant() < 1 && heads.is_constant()) fail("it needs a positive number of heads");
  return move_axis(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), 2, 1);
}

Tensor join_heads(Tensor x) { return reshape(move_axis(x, 1, 2), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)}); }

Tensor bias_unless(Tensor allowed, DType dtype, double otherwise) {
  return where(allowed, allowed.builder().scalar(dtype, 0), otherwise);
}

Tensor is_causal(Builder& builder, const Dim& queries, const Dim& keys, const Dim& past) {
  return iota(builder, keys) - iota(builder, queries, 1) <= past;
}

Attended attend(const Call& node, Tensor queries, Tensor keys, Tensor values, const Tensors& biases) {
  Tensor scale = node.real("scale", 0) != 0 ? scalar_like(queries, node.real("scale", 0))
                                            : 1 / call("sqrt", {size_like(queries, queries.dim(3))});
  Tensors stages{matmul(queries, move_axis(repeat_heads(keys, queries.dim(1)), 2, 3)) * scale};
  double cap = node.real("softcap", 0);
  stages.push_back(cap > 0 ? call("tanh", {stages.back() / cap}) * cap : stages.back());
  stages.push_back(biases.empty() ? stages.back()
                                  : stages.back() + std::accumulate(biases.begin() + 1, biases.end(), biases[0]));
  // A query whose keys are all masked gives zeros.
  Tensor weights = softmax(stages.back());
  stages.push_back(biases.empty() ? weights : select(call("is_nan", {weights}), scalar_like(weights, 0), weights));
  return {matmul(cast(values.dtype(), stages.back()), repeat_heads(values, queries.dim(1))), stages};
}

Tensor rotate(Tensor x, const Dim& heads, Tensor cosines, Tensor sines, bool interleaved) {
  if (x.rank() == 3) return join_heads(rotate(split_heads(x, heads), heads, cosines, sines, interleaved));
  const Dim& pairs = cosines.dim(-1);
  int64_t step = interleaved ? 2 : 1;
  Tensor a = slice(x, 3, 0, pairs, step), b = slice(x, 3, interleaved ? 1 : pairs, pairs, step);
  Tensor cosine = unsqueeze(cosines, {-3}), sine = unsqueeze(sines, {-3});
  Tensors parts{a * cosine - b * sine, a * sine + b * cosine};
  if (interleaved) parts = {reshape(stack(parts, 4), concatenated({sizes_of(x, 0, 3), {2 * pairs}}))};
  if (x.dim(3) != 2 * pairs) parts.push_back(slice(x, 3, 2 * pairs, x.dim(3) - 2 * pairs));
  return concat(parts, 3);
}

Translations attention_translations() {
  return {
      {"Attention",
       {translate_attention, "`softcap` applies before the mask, and a query whose keys are all masked gives zeros."}},
      {"RotaryEmbedding", translate_rotary_embedding},
  };
}

}  // namespace gamut::onnx
