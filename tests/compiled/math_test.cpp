#include <gamut/ir/evaluate.h>

#include <cmath>

#include "harness.h"

using namespace gamut;

namespace {

constexpr float infinity = std::numeric_limits<float>::infinity(),
                not_a_number = std::numeric_limits<float>::quiet_NaN();

/// Special values, then floats spread evenly over all bit patterns.
Array sweep() {
  std::vector<float> values{0.0F, -0.0F, 1, -1, infinity, -infinity, not_a_number, 88.7F, 88.8F, 1e-45F};
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 9973) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  return Array::of({std::ssize(values)}, values);
}

/// The largest error in units of the last place, or infinity if a special value is wrong.
double worst_error(const std::string& name, double (*exact)(double)) {
  Session session(compile_and_load(parse(fmt::format("fn main(x: f32[n]) {{ y = {}(x); return y }}", name))));
  Array x = sweep(), y = run(session, {&x, 1})[0];
  double worst = 0;
  for (int64_t i = 0; i < x.size(); ++i) {
    double want = exact(x.real_at(i)), got = y.real_at(i);
    auto rounded = static_cast<float>(want);
    if (got == rounded || (std::isnan(got) && std::isnan(want)) || (name == "exp" && got == 0 && want < 2e-38)) {
      continue;
    }
    double error = std::abs(got - want) / (std::nextafter(std::abs(rounded), infinity) - std::abs(rounded));
    worst = std::max<double>(worst, std::isnan(error) ? infinity : error);
  }
  return worst;
}

}  // namespace

TEST_CASE("vector math is accurate over all floats") {
  CHECK(worst_error("exp", std::exp) < 2);
  CHECK(worst_error("log", std::log) < 3);
  CHECK(worst_error("erf", std::erf) < 7);
  CHECK(worst_error("tanh", std::tanh) < 7);
  CHECK(worst_error("sin", std::sin) < 1);
  CHECK(worst_error("cos", std::cos) < 1);
  CHECK(worst_error("tan", std::tan) < 1);
  CHECK(worst_error("asin", std::asin) < 1);
  CHECK(worst_error("acos", std::acos) < 1);
  CHECK(worst_error("atan", std::atan) < 1);
}

TEST_CASE("every scalar operation matches the evaluator on extreme values of every type") {
  const std::array<double, 13> extremes{0,    -0.0,  1,    -1,       2.5,       -7,          200,
                                        1e10, -1e10, 1e30, infinity, -infinity, not_a_number};
  for (const DTypeInfo& type : dtypes) {
    INFO(to_string(type.dtype));
    Builder b;
    Tensor x = b.input("x", type.dtype, {b.dim("n")}), y = b.input("y", type.dtype, x.shape());
    for (const PrimInfo& prim : prims()) {
      std::vector<Tensor> args{x, y};
      args.resize(prim.arity, x);
      // The operations that a type lacks are refused.
      if (prim.prim != Prim::larger) error_of([&] { b.output(std::string(prim.name), call(prim.name, args)); });
    }
    for (DType to : {DType::boolean, DType::i8, DType::u16, i32, i64, DType::u64, f32}) {
      b.output(to_string(to), cast(to, x));
    }
    Function function = b.finish();
    Session session(compile_and_load(function));
    // One pair at a time, so that a large value cannot hide the error in a small one.
    for (double first : extremes) {
      for (double second : extremes) {
        INFO(fmt::format("{} and {}", first, second));
        check_against_evaluator(function, session,
                                std::array{Array::scalar(type.dtype, first).reshaped({1}),
                                           Array::scalar(type.dtype, second).reshaped({1})});
      }
    }
  }
}

TEST_CASE("a NaN from a product survives the work that is fused after it") {
  Function function = parse_function(R"(fn main(a: f32[n, 3], b: f32[3, 32]) {
    p = matmul(a, b); bad = is_nan(p); r = relu(p); y = select(bad, r, r); f = cast(bad); z = add(f, y); return z })");
  Session session(compile_and_load(function));
  std::vector<Array> inputs = random_inputs(function, {{"n", 9}});
  inputs[0].set(4, Scalar::of_real(not_a_number));
  inputs[0].set(26, Scalar::of_real(infinity));
  check_against_evaluator(function, session, inputs);
}
