#include <gamut/ir/builder.h>

#include "testing.h"

using namespace gamut;

namespace {

/// A function with every kind of statement, attribute and formula, and awkward names.
Function everything(const std::string& name, const Array& weights) {
  Builder b(name);
  Dim n = b.dim("batch size", {.min = 2, .opt = 8, .max = 64}), open = b.dim("i0");
  Tensor x = b.input("in \"x\"\n", f32, {n, 6}, {"DATA_BATCH"});
  Tensor ids = b.input("v0", i64, {open, 2 * n});
  Dim k = b.value_of(b.input("return", i32, {1}), 0, {.min = -1, .max = 6});
  b.require(equal(n % 2, 0));
  b.typical({{{"batch size", 4}}, 2.5});
  b.name_calls("layer/0");
  Tensor y = softmax(matmul(x, b.constant(weights)) * 0.1 + std::numeric_limits<double>::infinity(), 0);
  b.output("größe", call(ops::Slice{1, 0, clamp(k, 0, 6)}, {y}));
  b.output("sum", call(ops::Reduce{"mean", {0}}, {cast(f64, ids)}));
  b.output("own", b.custom({x, ids}, [](Sizes&, std::span<const Formula> args) {
    return compute({args[1].dim(0)}, [&](const Dim& i) {
      Expr shared = pick(args[1](i, 0), 6, [&](const Dim& column) { return args[0](1, column); });
      return keep(shared * shared, "square") +
             sum(3, [&](const Dim& r) { return cast(f32, index_value(r + i + i.extent())); });
    });
  }));
  return b.finish();
}

}  // namespace

TEST_CASE("text round-trips, and shared data is written once") {
  std::vector<float> elements(36);
  std::ranges::generate(elements, [next = 0.1F] mutable { return next++; });
  Array weights = Array::of({6, 6}, elements);
  Module module = everything("main", weights);
  module.add(everything("other one", weights));

  std::string text = print(module);
  Module again = parse(text);
  CHECK(print(again) == text);
  CHECK((again.functions[0].nodes.back().op == module.functions[0].nodes.back().op));
  CHECK(text.find("data w1") == std::string::npos);
  CHECK(again.functions[1].facts.symbol("batch size").stated == Range{2, 8, 64});
  CHECK(std::ranges::count(again.functions[1].nodes, weights, &Node::data) == 1);
}

TEST_CASE("text may have a byte-order mark, CRLF and comments") {
  CHECK(print(parse("\xEF\xBB\xBFgir 1\r\n# note\r\nfn main(x: f32[n]) {\r\n  dim n = 1:\r\n  y = exp(x) # why\r\n  "
                    "return y\r\n}\r\n")) == print(parse("fn main(x: f32[n]) { dim n = 1:; y = exp(x); return y }")));
}

TEST_CASE("errors give the line and column") {
  auto error = [](const std::string& body) {
    return error_of([&] { parse("fn main(x: f32[n, 2]) {\n" + body + "\n}", "f.gir"); });
  };
  check_mentions(error("  y = exp(z)"), {"f.gir:2:11:", "'z' is not defined"});
  check_mentions(error("  y = frobnicate(x)"), {"f.gir:2:3:", "frobnicate", "matmul"});
  check_mentions(error("  y = softmax(x, axis=1)"), {"f.gir:2:18:", "axes"});
  check_mentions(error("  y: f32[n] = exp(x)"), {"f.gir:2:3:", "f32[n, 2]"});
  check_mentions(error("  y = reshape(x, shape=[m])"), {"f.gir:2:25:", "'m'"});
  check_mentions(error("  y = exp(x"), {"f.gir:3:1:", "')'"});
  check_mentions(error("  w: f32[99] = data w0\n  return w"), {"f.gir:2:21:", "missing"});
  check_mentions(error("  y = iota(size=" + std::string(100000, '(')), {"nested"});
  check_mentions(error_of([] { parse("gir 2"); }), {"version 2"});
}
