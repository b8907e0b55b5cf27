#include <gamut/passes/lower.h>
#include <gamut/schedule/template.h>
#include <gamut/support/functional.h>

#include "testing.h"

using namespace gamut;

namespace {

/// The kernel of each call, as its template and its operators.
std::string calls(std::string_view text) {
  Program program = lower(parse(text));
  return join(program.routines[0].calls, "; ", [&](const KernelCall& call) {
    const Kernel& kernel = program.kernels[call.kernel];
    return space_for(kernel, target_named("avx512")).name + ": " + kernel.summary;
  });
}

}  // namespace

TEST_CASE("pointwise work joins the reduction before it, but is not repeated within one") {
  CHECK(calls(R"(fn main(x: f32[n, 8], w: f32[8, 32], b: f32[32]) {
    e = exp(x); p = matmul(e, w); s = add(p, b); g = sigmoid(s); y = mul(s, g); z = softmax(y); return z })") ==
        "elementwise: exp; matmul: matmul add sigmoid mul; rows: softmax");
  CHECK(calls("fn main(x: f32[n, 64]) { s = mul(x, x); y = reduce(s, axes=[0]); return y }") == "columns: mul reduce");
}

TEST_CASE("views and concats cost no copy") {
  CHECK(calls(R"(fn main(q: f32[b, s, 64], w: f32[64, 16]) {
    h = reshape(q, shape=[b, s, 2, 32]); a = transpose(h, order=[0, 2, 1, 3]); k = transpose(h, order=[0, 2, 3, 1])
    o = attention(a, k, a); t = transpose(o, order=[0, 2, 1, 3]); r = reshape(t, shape=[b, s, 64])
    y = matmul(r, w); return y })") == "attention: attention; matmul: matmul");
  CHECK(calls("fn main(x: f32[n, 8]) { a = exp(x); b = neg(x); y = concat(a, b, axis=1); return y }") ==
        "elementwise: exp; elementwise: neg");
}

TEST_CASE("equal layers share a kernel, whatever the model calls its sizes") {
  Program program = lower(parse(R"(
    fn first(x: f32[batch, seq, 8], w: f32[8, 8]) { dim batch = 1:4; dim seq = 1:16; h = matmul(x, w); y = matmul(h, w); return y }
    fn second(x: f32[rows, 8], w: f32[8, 8]) { dim rows = 2:100; y = matmul(x, w); return y })"));
  REQUIRE(program.kernels.size() == 1);
  CHECK(program.kernels[0].sizes.at(0).bounds == Interval{1, 100});
  CHECK(to_string(program.routines[0].calls[1].sizes) == "[batch*seq]");
}

TEST_CASE("buffers that are never live together share a slot") {
  Program program = lower(parse(R"(fn main(x: f32[n, 16]) {
    a = softmax(x); b = softmax(a); c = softmax(b); d = softmax(c); y = softmax(d); return y })"));
  const Routine& routine = program.routines[0];
  MemoryPlan plan = plan_memory(routine);
  CHECK(plan.bytes() == 2 * 64 * Dim::symbol("n"));
  for (const KernelCall& call : std::span(routine.calls).subspan(1, 3)) {
    CHECK(plan.slot_of[call.inputs[0]] != plan.slot_of[call.output]);
  }
}

TEST_CASE("where two symbols that broadcast are equal, the kernel is the one for a single symbol") {
  Program program = lower(parse(R"(
    fn plain(a: f32[n, m], b: f32[n, m]) { y = add(a, b); return y }
    fn broadcasting(a: f32[n, m], b: f32[j, k]) { y = add(a, b); return y })"));
  auto kernels_at = [&](const Bindings& sizes) {
    std::vector<KernelCall> made = program.routines[1].calls;
    std::erase_if(made, [&](const KernelCall& call) { return !call.when.holds(sizes); });
    return join(made, " ", &KernelCall::kernel);
  };
  CHECK(program.routines[0].calls.at(0).kernel == 0);
  CHECK(kernels_at({{"n", 5}, {"m", 3}, {"j", 5}, {"k", 3}}) == "0");
  CHECK(kernels_at({{"n", 5}, {"m", 3}, {"j", 1}, {"k", 3}}) == "1");
}

TEST_CASE("an illegal step is refused, with the fix") {
  Stages stages = lower(parse("fn main(x: f32[n, 64]) { y = reduce(x, axes=[0]); return y }")).kernels[0].stages;
  auto error = [&](const Schedule& schedule) { return error_of([&] { validate(stages, schedule); }); };
  CHECK(error({{"out", {Split{"i0", "a", "b", 8}, Vectorize{"b"}}}, {"t0", {ComputeAt{"out", "a"}}}}) == "(no error)");
  check_mentions(error({{"t0", {Split{"r0", "a", "b", 8}, Vectorize{"b"}}}}),
                 {"vectorize b", "vectorize an axis instead"});
  check_mentions(error({{"out", {Unroll{"i0"}}}}), {"split it"});
  check_mentions(error({{"out", {Reorder{{"j"}}}}}), {"no loop 'j'", "i0"});
  check_mentions(error({{"out", {Split{"i0", "a", "b", 8, Tail::pad}}}}), {"use guard"});
  check_mentions(error({{"sum", {}}}), {"no stage 'sum'", "t0, out"});
}

TEST_CASE("attention over a long sequence of fixed length is one kernel") {
  Program program = lower(parse(R"(fn main(q: f32[6, 1500, 64], k: f32[6, 64, 1500], v: f32[6, 1500, 64]) {
    y = attention(q, k, v); return y })"));
  CHECK(program.kernels.size() == 1);
}
