#include <gamut/passes/passes.h>
#include <gamut/support/functional.h>

#include "testing.h"

using namespace gamut;

namespace {

std::string canonical_text(std::string_view text) { return print(parse(text)); }
std::string after(Function (*pass)(const Function&), std::string_view text) {
  return print(pass(parse_function(text)));
}

/// The operators that are left after all passes.
std::string operators(const std::string& text) {
  Module module = run_passes(parse(text), standard_passes(target_named("avx2")));
  std::vector<std::string> names = map(module.functions[0].nodes, [](const Node& node) { return node.op.name; });
  std::erase(names, "");
  return join(names, " ");
}

}  // namespace

TEST_CASE("fold_constants evaluates constant calls, unless that inflates them") {
  CHECK(after(fold_constants, "fn main(x: f32[n, 2]) { a: f32[2] = [1, 2]; s = add(a, a); y = mul(x, s); return y }") ==
        canonical_text("fn main(x: f32[n, 2]) { s: f32[2] = [2, 4]; y = mul(x, s); return y }"));
  const char* broadcast = "fn main() { a: f32[] = [1]; y = expand(a, shape=[1000, 1000]); return y }";
  CHECK(after(fold_constants, broadcast) == canonical_text(broadcast));
}

TEST_CASE("common subexpressions and dead code go") {
  CHECK(after(eliminate_common_subexpressions,
              "fn main(x: f32[n]) { a = exp(x); b = exp(x); c = neg(x); y = add(a, b); return y }") ==
        canonical_text("fn main(x: f32[n]) { a = exp(x); y = add(a, a); return y }"));
  const char* differing = "fn main(x: f32[n, n]) { a = softmax(x); b = softmax(x, axes=[0]); return a, b }";
  CHECK(after(eliminate_common_subexpressions, differing) == canonical_text(differing));
}

TEST_CASE("canonicalize merges views and spells a square as a product") {
  CHECK(operators(R"(fn main(x: f32[n, 6]) {
    a = transpose(x, order=[1, 0]); b = transpose(a, order=[-1, 0])
    c = reshape(b, shape=[6*n]); d = reshape(c, shape=[n, 6])
    two: f32[] = [2]; y = pow(d, two); return y })") == "mul");
}

TEST_CASE("a pinned dim is a constant everywhere") {
  Function function = specialize(
      parse_function("fn main(x: f32[n, m]) { a = exp(x); y = reshape(a, shape=[n*m]); dim n = 3; return y }"));
  for (const Node& node : function.nodes) CHECK_FALSE(contains(symbols_in(node.type.shape), "n"));
  CHECK(to_string(function.nodes.back().type) == "f32[3*m]");
}

TEST_CASE("layer norm is recognized however it is spelled, and near misses are not") {
  auto spelled = [](const std::string& variance_axes, const std::string& ending) {
    return operators(fmt::format(R"(fn main(x: f32[8, 8]) {{
      one: f32[] = [1]; two: f32[] = [2]; epsilon: f32[] = [1e-5]
      mean = reduce(x, kind=mean, axes=[1]); centered = sub(x, mean); squares = pow(centered, two)
      variance = reduce(squares, kind=mean, axes={}); shifted = add(epsilon, variance); root = sqrt(shifted)
      {}; return y }})",
                                 variance_axes, ending));
  };
  CHECK(spelled("[-1]", "y = div(centered, root)") == "layer_norm");
  CHECK(spelled("[-1]", "inverse = div(one, root); y = mul(inverse, centered)") == "layer_norm");
  CHECK(spelled("[0]", "y = div(centered, root)") == "reduce sub layer_norm");
  CHECK(spelled("[-1]", "y = div(x, root)") == "reduce sub mul reduce add sqrt div");
}

TEST_CASE("GELU is recognized in any order of its products, and only with its own constants") {
  auto spelled = [](const std::string& root, const std::string& ending) {
    return operators(fmt::format(R"(fn main(x: f32[n]) {{
      one: f32[] = [1]; half: f32[] = [0.5]; root: f32[] = [{}]
      scaled = div(x, root); error = erf(scaled); gate = add(one, error); {}; return y }})",
                                 root, ending));
  };
  CHECK(spelled("1.4142135", "a = mul(x, gate); y = mul(a, half)") == "gelu");
  CHECK(spelled("1.4142135", "a = mul(half, x); y = mul(gate, a)") == "gelu");
  CHECK(spelled("1.4142135", "a = mul(half, gate); y = mul(x, a)") == "gelu");
  CHECK(spelled("1.414", "a = mul(x, gate); y = mul(a, half)") == "div erf add mul mul");
}

TEST_CASE("attention is recognized with its scale and bias anywhere") {
  auto spelled = [](const std::string& body) {
    return operators(
        fmt::format("fn main(q: f32[n, 4], k: f32[4, n], v: f32[n, 4], bias: f32[n]) {{ "
                    "c: f32[] = [2]; zero: f32[] = [0]; {}; y = matmul(p, v); return y }}",
                    body));
  };
  CHECK(spelled("d = matmul(q, k); p = softmax(d)") == "attention");
  CHECK(spelled("d = matmul(q, k); s = div(d, c); b = add(bias, s); p = softmax(b, axes=[1])") == "attention");
  CHECK(spelled("a = mul(q, c); b = mul(c, k); d = matmul(a, b); w = softmax(d); bad = is_nan(w); p = select(bad, "
                "zero, w)") == "attention");
  CHECK(spelled("d = matmul(q, k); p = softmax(d, axes=[0])") == "matmul softmax matmul");
  const std::string masked = "d = matmul(q, k); m = less(bias, c); ";
  CHECK(spelled(masked + "s = select(m, d, c); b = add(s, bias); p = softmax(b)") == "less attention");
  CHECK(spelled(masked + "b = add(d, bias); s = select(m, c, b); p = softmax(s)") == "less not select attention");
}

TEST_CASE("only the positions that a slice keeps are computed") {
  auto shapes = [](const std::string& ending) {
    Function narrowed = narrow_to_slices(parse_function(fmt::format(R"(fn main(x: f32[b, n, 4], w: f32[4, 4]) {{
      dim n = 1:; first: i64[] = [0]; flat = reshape(x, shape=[b*n, 4]); p = matmul(flat, w)
      h = reshape(p, shape=[b, n, 4]); s = add(h, x); t = layer_norm(s); {} }})",
                                                                    ending)));
    std::erase_if(narrowed.nodes,
                  [](const Node& node) { return node.op.name != "matmul" && node.op.name != "layer_norm"; });
    return join(narrowed.nodes, " ", [](const Node& node) { return to_string(node.type); });
  };
  CHECK(shapes("y = slice(t, axis=1, start=n - 1, size=1); return y") == "f32[b, 4] f32[b, 1, 4]");
  CHECK(shapes("y = gather(t, first, axis=1); return y") == "f32[b, 4] f32[b, 1, 4]");
  CHECK(shapes("y = gather(t, first, axis=1); return y, h") == "f32[b*n, 4] f32[b, 1, 4]");
  CHECK(shapes("y = gather(t, first, axis=2); return y") == "f32[b*n, 4] f32[b, n, 4]");
}

TEST_CASE("products of one tensor are merged if they are split into heads") {
  auto with = [](const std::string& second) {
    return operators(fmt::format(R"(fn main(x: f32[n, 1]) {{
      u: f32[1, 8] = [1, 2, 3, 4, 5, 6, 7, 8]; w: f32[1, 8] = [8, 7, 6, 5, 4, 3, 2, 1]
      p = matmul(x, u); q = matmul(x, w); a = reshape(p, shape=[n, 2, 4]); b = {}; return a, b }})",
                                 second));
  };
  CHECK(with("reshape(q, shape=[n, 2, 4])") == "packed_matmul slice slice reshape reshape");
  CHECK(with("relu(q)") == "packed_matmul packed_matmul reshape relu");
}

TEST_CASE("a bias that varies by query is stored transposed, once for all layers") {
  CHECK(operators("fn main(x: f32[n, n], bias: f32[n, n]) { h = attention(x, x, x, bias); y = attention(h, x, x, "
                  "bias); return y }") == "transpose store transpose attention attention");
}

TEST_CASE("constant weights are packed into panels one vector wide") {
  Function packed = pack_weights(fold_constants(parse_function(R"(fn main(x: f32[n, 3]) {
    tenth: f32[] = [0.1]; w = expand(tenth, shape=[3, 20]); y = matmul(x, w); return y })")),
                                 target_named("avx2"));
  REQUIRE(packed.nodes.size() == 3);
  CHECK(to_string(packed.nodes[1].type) == "f32[3, 3, 8]");
  CHECK(packed.nodes[1].data.real_at(2 * 24 + 3) == 0.1F);
  CHECK(packed.nodes[1].data.real_at(2 * 24 + 4) == 0);
  CHECK(to_string(packed.nodes[2].type) == "f32[n, 20]");
}

TEST_CASE("weights are stored in a narrower type only if that changes none of them") {
  for (auto [last, dtype] : {std::pair("1e30", f32), {"-0.09375", DType::bf16}, {"1025", DType::f16}, {"2049", f32}}) {
    std::string text = fmt::format(
        "fn main(x: f32[n, 1]) {{ w: f32[1, 8] = [0, 1, 2, 3, 4, 5, 6, {}]; y = matmul(x, w); return y }}", last);
    Function packed = pack_weights(parse_function(text), target_named("avx2"));
    CHECK(packed.nodes.at(1).type.dtype == dtype);
    CHECK(packed.nodes.at(1).data.real_at(7) == std::stof(last));
  }
}
