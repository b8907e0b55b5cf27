#include <gamut/runtime/cpu.h>

#include <random>

#include "harness.h"

using namespace gamut;

namespace {

/// The built-in templates with their knobs set at random. It notes which of them were used.
Template at_random(std::mt19937& random, std::string& used) {
  return {"random", [&](const Kernel& kernel, const Target& target) {
            Space space = space_for(kernel, target);
            for (Knob& knob : space.knobs) knob.initial = knob.values[random() % knob.values.size()];
            used += space.name + " ";
            return space;
          }};
}

/// Runs the function with default and random knobs, for each instruction set, at sizes around the tiles' edges and at
/// `more` shapes.
void check_template(std::string_view expected, std::string_view text, const std::vector<Bindings>& more = {}) {
  constexpr std::array sizes{0, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 31, 33, 47, 50, 64, 67};
  Function function = parse_function(text);
  std::mt19937 random(3);
  std::string used;
  for (const char* isa : {"avx2", "avx512"}) {
    for (int round = 0; cpu_supports(isa) && round < 2; ++round) {
      INFO(fmt::format("{}, round {}: {}", isa, round, text));
      Options options{.target = isa};
      if (round > 0) options.templates = {at_random(random, used)};
      Session session(compile_and_load(function, options), {.threads = 1 + 2 * round});
      std::vector<Bindings> shapes = more;
      for (int size : sizes) {
        Bindings& shape = shapes.emplace_back();
        for (const Symbol& symbol : function.facts.symbols()) {
          shape[symbol.name] = std::clamp<int64_t>(shape.empty() ? size : sizes[random() % sizes.size()],
                                                   symbol.bounds.low, symbol.bounds.high);
        }
      }
      for (const Bindings& shape : shapes) {
        std::vector<Array> inputs = random_inputs(function, complete_shape(function.facts, {}, shape), random());
        check_against_evaluator(function, session, inputs);

        std::vector<Array> outputs = outputs_for(session, inputs);
        std::vector<DLTensor> in = views_of(inputs), out = views_of(outputs);
        int64_t before = allocation_count();
        session.run(in, out);
        CHECK_MESSAGE(allocation_count() == before, "the template declared too little scratch");
      }
    }
  }
  check_mentions(used, {expected});
}

}  // namespace

TEST_CASE("matmul") {
  check_template("matmul", R"(fn main(x: f32[n, 19], b: f32[117]) {
    r = iota(size=2223); f = cast(r); s = sin(f); w = reshape(s, shape=[19, 117])
    p = matmul(x, w); q = add(p, b); y = gelu(q); return y })");
  check_template(
      "matmul",
      "fn main(a: f32[n, k], b: f32[k, m], c: f32[j]) { dim m = 2:; p = matmul(a, b); y = add(p, c); return y }");
  check_template(
      "matmul",
      "fn main(a: f64[2, n, 5], b: f64[2, m, 5]) { t = transpose(b, order=[0, 2, 1]); y = matmul(a, t); return y }");
  check_template("matmul",
                 "fn main(a: f32[n, k], b: f32[m, k]) { dim n = 0:4; t = transpose(b, order=[1, 0]); y = matmul(a, t); "
                 "return y }");
}

TEST_CASE("a matmul that is wide enough to have tiles for a few rows") {
  check_template("matmul", "fn main(x: f32[n, 37], w: f32[37, 395]) { dim n = 0:9; y = matmul(x, w); return y }");
}

TEST_CASE("a matmul whose right side is transposed by shuffles") {
  check_template(
      "matmul", "fn main(a: f32[3, 16], b: f32[m, 16]) { t = transpose(b, order=[1, 0]); y = matmul(a, t); return y }");
  check_template(
      "matmul",
      "fn main(a: f32[n, 32], b: f32[23, 32]) { t = transpose(b, order=[1, 0]); y = matmul(a, t); return y }");
}

TEST_CASE("attention") {
  check_template("attention", R"(fn main(q: f32[2, n, 32], k: f32[2, 32, m], v: f32[2, m, 32], mask: f32[m]) {
    y = attention(q, k, v, mask, scale=0.3); return y })");
  check_template("attention", R"(fn main(q: f32[3, n, 5], k: f32[5, n], v: f32[n, 12], mask: f32[n, n]) {
    y = attention(q, k, v, mask, zero_if_nan=true); return y })");
  // Long enough, with the heads interleaved, for the keys and values to be gathered.
  check_template("attention", R"(fn main(q: f32[n, 3, 16], k: f32[m, 3, 16], mask: f32[m]) {
    queries = transpose(q, order=[1, 0, 2]); keys = transpose(k, order=[1, 2, 0]); values = transpose(k, order=[1, 0, 2])
    y = attention(queries, keys, values, mask, zero_if_nan=true); return y })",
                 {{{"n", 197}, {"m", 193}}, {{"n", 225}, {"m", 200}}, {{"n", 1}, {"m", 200}}});
}

TEST_CASE("attention whose heads share keys and values") {
  check_template("attention",
                 R"(fn main(q: f32[b, 6, n, 16], k: f32[b, 2, 1, m, 16], one: f32[b, 6, 1, 16], mask: f32[n, m]) {
    dim b = 1:2; e = expand(k, shape=[b, 2, 3, m, 16]); v = reshape(e, shape=[b, 6, m, 16]); t = transpose(v, order=[0, 1, 3, 2])
    first = slice(v, axis=1, size=1); all = transpose(first, order=[0, 1, 3, 2])
    y = attention(q, t, v, mask); z = attention(one, t, v); w = attention(q, all, first); return y, z, w })",
                 {{{"b", 2}, {"n", 1}, {"m", 37}},
                  {{"b", 1}, {"n", 3}, {"m", 8}},
                  {{"b", 2}, {"n", 2}, {"m", 1}},
                  {{"b", 2}, {"n", 9}, {"m", 5}}});
}

TEST_CASE("attention whose mask replaces scores") {
  check_template("attention",
                 R"(fn main(q: f32[2, n, 8], k: f32[2, 8, m], v: f32[2, m, 8], hide: bool[n, m], b: f32[m]) {
    low: f32[] = [-3]; d = matmul(q, k); s = add(d, b); t = select(hide, low, s); p = softmax(t); y = matmul(p, v)
    return y })");
}

TEST_CASE("attention from merged products, of which only the last query is used") {
  check_template("attention", R"(fn main(x: f32[b, n, 5]) { dim b = 1:3; dim n = 1:
    r = iota(size=576); f = cast(r); s = sin(f); all = reshape(s, shape=[18, 32])
    wq = slice(all, start=0, size=5); wk = slice(all, start=5, size=5); wv = slice(all, start=10, size=5)
    rk = slice(all, start=16, size=1); bk = reshape(rk, shape=[32]); rv = slice(all, start=17, size=1)
    bv = reshape(rv, shape=[32]); pk = matmul(x, wk); pv = matmul(x, wv)
    q = matmul(x, wq); k = add(pk, bk); v = add(bv, pv)
    hq = reshape(q, shape=[b, n, 2, 16]); hk = reshape(k, shape=[b, n, 2, 16]); hv = reshape(v, shape=[b, n, 2, 16])
    tq = transpose(hq, order=[0, 2, 1, 3]); tk = transpose(hk, order=[0, 2, 3, 1]); tv = transpose(hv, order=[0, 2, 1, 3])
    a = attention(tq, tk, tv, scale=0.2); t = transpose(a, order=[0, 2, 1, 3]); flat = reshape(t, shape=[b*n, 32])
    g = gelu(flat); h = reshape(g, shape=[b, n, 32]); y = slice(h, axis=1, start=n - 1, size=1); return y })");
}

TEST_CASE("rows") {
  check_template("rows", "fn main(x: f32[n, 200], g: f32[200]) { a = layer_norm(x); y = mul(a, g); return y }");
  check_template("rows", R"(fn main(x: f32[m, n], ids: i32[m, n]) {
    a = softmax(x); b = softmax(x, log=true, axes=[0, 1]); c = reduce(x, kind=max, axes=[1]); d = reduce(ids, axes=[0, 1])
    return a, b, c, d })");
}

TEST_CASE("columns") {
  check_template(
      "columns",
      "fn main(x: f32[2, m, n]) { a = softmax(x, axes=[1]); b = reduce(x, kind=min, axes=[0]); return a, b }");
}

TEST_CASE("convolution") {
  check_template("matmul", R"(fn main(x: f32[2, 6, 3, n], w: f32[38, 3, 2, 3]) {
    y = conv(x, w, strides=[1, 2], dilations=[1, 2], pads=[1, 2, 0, 2], groups=2); return y })");
}

TEST_CASE("window") {
  check_template("window", R"(fn main(x: f32[1, 19, n], w: f32[19, 1, 3]) {
    a = pool(x, kind=mean, size=[3], strides=[2], dilations=[1], pads=[1, 1], round_up=true)
    b = conv(x, w, strides=[1], dilations=[2], pads=[2, 2], groups=19); return a, b })");
  // The last windows of `b` lie wholly in the padding.
  check_template("window", R"(fn main(x: f32[1, 16, 3, n]) {
    r = iota(size=144); f = cast(r); s = sin(f); w = reshape(s, shape=[16, 1, 3, 3])
    a = conv(x, w, strides=[2, 2], dilations=[1, 1], pads=[1, 1, 1, 1], groups=16)
    b = conv(x, w, strides=[1, 3], dilations=[1, 1], pads=[0, 4, 1, 7], groups=16); return a, b })");
}

TEST_CASE("elementwise") {
  check_template("elementwise", R"(fn main(x: f32[n, m], ids: i64[n], flags: bool[m], table: f32[2, m]) {
    rows = gather(table, ids); a = select(flags, x, rows); t = transpose(a, order=[1, 0])
    c = concat(x, a, axis=1); return t, c })");
  check_template("elementwise", "fn main(x: f32[n, k], z: f32[m, j]) { y = add(x, z); return y }");
}

TEST_CASE("calls that a constant reduces to one of their arguments") {
  check_template("elementwise", R"(fn main(a: f32[n], b: f32[n], c: f32[n]) {
    no: bool[1] = [0]; one: f32[1, 1] = [1]; s = select(no, a, b); x = sub(c, s); p = mul(b, one); y = sub(a, p)
    return x, y })");
}
