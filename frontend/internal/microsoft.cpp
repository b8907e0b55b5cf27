#include <gamut/frontend/internal/attention.h>

namespace gamut::onnx {
namespace {

void refuse(const Call& node, std::initializer_list<const char*> flags, int first_input) {
  for (const char* flag : flags) {
    if (node.integer(flag, 0) > 0) fail("its attribute '{}' is not supported", flag);
  }
  for (int position = first_input; position < node.input_count(); ++position) {
    if (node.has_input(position)) fail("its input {} is not supported", position);
  }
}

Tensor plus_input(const Call& node, Tensor x, int position) {
  return node.has_input(position) ? x + node.input(position) : x;
}

/// Which keys count, from a mask that holds lengths, ends and then starts, or a flag for each key.
Tensor unpadded(const Call& node, Tensor mask, const Dim& batch, const Dim& keys) {
  if (mask.rank() == 2) return unsqueeze(mask, {1, 2}) > 0;
  if (mask.rank() == 3) return unsqueeze(mask, {1}) > 0;
  if (mask.rank() != 1) fail("a mask of type {} is not supported", mask.type());
  Tensor key = iota(node.builder(), keys, 0, mask.dtype());
  auto bound = [&](const Dim& start) { return unsqueeze(slice(mask, 0, start, batch), {1, 2, 3}); };
  if (mask.dim(0) == 2 * batch) return (key < bound(0)) & (key >= bound(batch));
  node.require(equal(mask.dim(0), batch));
  return key < bound(0);
}

/// What Attention and MultiHeadAttention do once they have their heads.
Tensor attend_masked(const Call& node, const Tensors& heads, int mask, int bias) {
  Tensor queries = heads[0];
  Dim length = heads[1].dim(2);
  Tensors biases;
  if (node.has_input(mask)) {
    biases.push_back(bias_unless(unpadded(node, node.input(mask), queries.dim(0), length), queries.dtype(),
                                 node.real("mask_filter_value", -10000)));
  }
  if (node.has_input(bias)) biases.push_back(node.input(bias));
  if (node.flag("unidirectional")) {
    biases.push_back(
        bias_unless(is_causal(node.builder(), queries.dim(2), length, length - queries.dim(2)), queries.dtype()));
  }
  return join_heads(attend(node, queries, heads[1], heads[2], biases).output);
}

Tensors translate_attention(const Call& node) {
  refuse(node, {"do_rotary", "past_present_share_buffer"}, 6);
  Axes stated = node.integers("qkv_hidden_sizes", {});
  Shape widths = stated.size() == 3 ? Shape(stated.begin(), stated.end()) : Shape(3, node.input(1).dim(1) / 3);
  Dim start = 0;
  Tensors heads = map(widths, [&](const Dim& width) {
    Tensor x = matmul(node.input(0), slice(node.input(1), 1, start, width));
    if (node.has_input(2)) x = x + slice(node.input(2), 0, start, width);
    start = start + width;
    return split_heads(x, node.required("num_heads").i());
  });
  for (int i = 1; i < 3 && node.has_input(4); ++i) heads[i] = concat({element(node.input(4), 0, i - 1), heads[i]}, 2);
  Tensors results{attend_masked(node, heads, 3, 5)};
  if (node.output_count() > 1) results.push_back(stack({heads[1], heads[2]}, 0));
  return results;
}

Tensors translate_multi_head_attention(const Call& node) {
  refuse(node, {}, 8);
  Tensors heads;
  Dim start = 0;
  for (int position = 0; position < 3 && heads.size() < 3; ++position) {
    Tensor x = node.input(position);
    // Five axes are [batch, length, heads, several of Q, K and V, width], and four are heads that have their bias.
    for (int64_t part = 0; part < (x.rank() == 5 ? 3 - position : 1); ++part) {
      Tensor own = x.rank() == 3 ? split_heads(x, node.required("num_heads").i())
                                 : (x.rank() == 5 ? move_axis(element(x, 3, part), 2, 1) : x);
      Dim width = own.dim(1) * own.dim(3);
      if (node.has_input(3) && x.rank() != 4) {
        own = own + reshape(slice(node.input(3), 0, start, width), {own.dim(1), 1, own.dim(3)});
      }
      start = start + width;
      heads.push_back(own);
    }
  }
  for (int i = 1; i < 3 && node.has_input(6); ++i) heads[i] = concat({node.input(5 + i), heads[i]}, 2);
  return {attend_masked(node, heads, 4, 5), heads[1], heads[2]};
}

Tensors translate_group_query_attention(const Call& node) {
  refuse(node, {"smooth_softmax", "qk_output", "kv_cache_bit_width"}, 11);
  int64_t count = node.required("num_heads").i(), shared = node.required("kv_num_heads").i();
  Tensor packed = split_heads(node.input(0), node.has_input(1) ? count : count + 2 * shared);
  Tensors heads{slice(packed, 1, 0, count)};
  for (int i = 1; i < 3; ++i) {
    heads.push_back(node.has_input(1) ? split_heads(node.input(i), shared)
                                      : slice(packed, 1, count + (i - 1) * shared, shared));
  }

  // A prompt starts at position 0, and may be padded on the right. Anything else ends where its row does.
  Builder& builder = node.builder();
  const Dim& length = packed.dim(2);
  Dim total = node.dim(6), cached = node.has_input(3) ? node.input(3).dim(2) : 0;
  Tensor ends = reshape(cast(i64, node.input(5)), {packed.dim(0), 1}) + 1, new_keys = size_like(ends, length);
  Tensor past = where(!equals(new_keys, total), ends - new_keys, 0), positions = past + iota(builder, length);
  for (int i = 0; i < 2 && node.flag("do_rotary"); ++i) {
    auto table = [&](int position) { return gather(node.input(position), node.input_or(9, positions)); };
    heads[i] = rotate(heads[i], 0, table(7), table(8), node.flag("rotary_interleaved"));
  }
  Dim capacity = node.facts().simplify(max(total, cached));
  Tensor key = iota(builder, capacity), fresh = key - past, filled = fresh < length;
  Tensor source = unsqueeze(where(filled, select(fresh < 0, key, fresh + size_like(key, cached)), 0), {1, 3});
  for (int i = 1; i < 3; ++i) {
    Tensor all = node.has_input(3) ? concat({node.input(2 + i), heads[i]}, 2) : heads[i];
    heads[i] = where(unsqueeze(filled, {1, 3}), gather_along(all, source, 2), 0);
  }
  Tensor distance = unsqueeze(positions, {1, 3}) - key, allowed = (distance >= 0) & (key < unsqueeze(ends, {1, 2}));
  if (int64_t window = node.integer("local_window_size", -1); window > 0) allowed = allowed & (distance < Dim(window));
  Tensors biases{bias_unless(allowed, packed.dtype())};
  if (node.has_input(10)) biases.push_back(pad(node.input(10), 3, 0, capacity - node.input(10).dim(3)));
  return {join_heads(attend(node, heads[0], heads[1], heads[2], biases).output), heads[1], heads[2]};
}

Tensor translate_rotary_embedding(const Call& node) {
  refuse(node, {"is_packed_batching"}, 4);
  Tensor x = node.input(0), positions = node.input(1);
  if (positions.rank() < 2) positions = reshape(positions, {1, 1}) + iota(node.builder(), x.dim(-2));
  int64_t rotated = node.integer("rotary_embedding_dim", 0), heads = node.integer("num_heads", 0);
  auto table = [&](int position) {
    return slice(gather(node.input(position), positions), -1, 0,
                 rotated > 0 ? rotated / 2 : node.input(position).dim(1));
  };
  return rotate(x, heads > 0 ? heads : x.dim(-1) / (2 * node.input(2).dim(1)), table(2), table(3),
                node.flag("interleaved"));
}

Tensors normalize_last_axis(const Call& node, Tensor x, bool center, int scale) {
  std::optional<Tensor> bias =
      center && node.has_input(scale + 1) ? std::optional(node.input(scale + 1)) : std::nullopt;
  return normalize(x, {{-1}, node.real("epsilon", 1e-12), center}, node.input(scale), bias);
}

Translation skip_normalization(bool center) {
  return [=](const Call& node) {
    Tensor sum = plus_input(node, node.input(0), center ? 4 : 3) + node.input(1);
    Tensors results = normalize_last_axis(node, sum, center, 2);
    results.push_back(sum);
    return results;
  };
}

Tensors translate_embed_layer_normalization(const Call& node) {
  Tensor ids = node.input(0);
  Tensor sum = gather(node.input(2), ids) + gather(node.input(3), node.input_or(8, iota(node.builder(), ids.dim(1))));
  if (node.has_input(1)) sum = sum + gather(node.input(4), node.input(1));
  Tensor lengths = node.has_input(7) ? flat(reduce("sum", cast(i32, equals(node.input(7), 1)), {1}))
                                     : zeros(cast(i32, ids), {ids.dim(0)});
  return {normalize_last_axis(node, sum, true, 5)[0], lengths, sum};
}

Tensor translate_fused_matmul(const Call& node) {
  auto operand = [&](int position, const std::string& side) {
    Tensor x = node.input(position);
    if (node.flag("transBatch" + side)) x = move_axis(x, 0, -2);
    return node.flag("trans" + side) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  return multiply(operand(0, "A"), operand(1, "B")) * node.real("alpha", 1);
}

}  // namespace

Translations microsoft_translations() {
  return {
      {"com.microsoft.Attention", {translate_attention, "`do_rotary` and `past_present_share_buffer` are refused."}},
      {"com.microsoft.BiasGelu", [](const Call& node) { return gelu(node.input(0) + node.input(1)); }},
      {"com.microsoft.EmbedLayerNormalization", translate_embed_layer_normalization},
      {"com.microsoft.FastGelu",
       [](const Call& node) { return call("gelu_tanh", {plus_input(node, node.input(), 1)}); }},
      {"com.microsoft.FusedMatMul", translate_fused_matmul},
      {"com.microsoft.Gelu", [](const Call& node) { return gelu(node.input()); }},
      {"com.microsoft.GroupQueryAttention",
       {translate_group_query_attention, "Head sinks, `smooth_softmax` and quantized caches are refused."}},
      {"com.microsoft.MultiHeadAttention",
       {translate_multi_head_attention, "Shared cache buffers and beam search are refused."}},
      {"com.microsoft.QuickGelu",
       [](const Call& node) { return node.input() * call("sigmoid", {node.input() * node.real("alpha", 1.702)}); }},
      {"com.microsoft.RotaryEmbedding", translate_rotary_embedding},
      {"com.microsoft.SkipLayerNormalization", skip_normalization(true)},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization(false)},
  };
}

}  // namespace gamut::onnx
