#include <gamut/ir/builder.h>
#include <gamut/ir/evaluate.h>
#include <gamut/support/functional.h>

#include <cmath>
#include <random>

#include "harness.h"

using namespace gamut;

namespace {

using Element = std::function<double(int64_t offset)>;

double noise() {
  static std::mt19937 random(1);
  return std::normal_distribution()(random);
}

Array filled(const std::vector<int64_t>& shape, const Element& element) {
  Array array(f32, shape);
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, Scalar::of_real(element(i)));
  return array;
}

Array learned(const std::vector<int64_t>& shape) {
  return filled(shape, [](int64_t) { return noise() / 50; });
}

/// A product of rows by a matrix, or a convolution of images, whichever the weights are for.
Function layer(const Array& weights) {
  Builder b;
  Dim n = b.dim("n");
  if (weights.shape().size() == 2) {
    b.output("y", matmul(b.input("x", f32, {n, weights.shape()[0]}), b.constant(weights)));
  } else {
    Tensor x = b.input("x", f32, {n, weights.shape()[1], b.dim("h"), b.dim("w")});
    b.output("y", call(ops::Conv{{{1, 1}, {1, 1}, {1, 1, 1, 1}}}, {x, b.constant(weights)}));
  }
  return b.finish();
}

/// A layer, compiled with fast algorithms wherever they are allowed, and with none.
struct Layer {
  explicit Layer(const Array& weights, const Knobs& knobs = {{"paired", 3}})
      : function(layer(weights)),
        fast(compile_and_load(function, {.templates = {with_knobs(knobs)}}), {.threads = 3}),
        classic(compile_and_load(function, {.classic = true, .templates = {with_knobs(knobs)}})) {}

  static Template with_knobs(const Knobs& knobs) {
    return {"set", [=](const Kernel& kernel, const Target& target) {
              Space space = space_for(kernel, target);
              for (Knob& knob : space.knobs) {
                knob.initial = knobs.contains(knob.name) ? knobs.at(knob.name) : knob.initial;
              }
              return space;
            }};
  }

  bool is_classic_on(const Array& x) { return run(fast, {&x, 1})[0].bytes() == run(classic, {&x, 1})[0].bytes(); }

  /// The largest relative L2 error of a row or an image. The classic result's own is a few times 1e-7.
  double error_on(const Array& x) {
    Array got = run(fast, {&x, 1})[0], expected = run(classic, {&x, 1})[0];
    double worst = 0;
    for (int64_t length = got.size() / x.shape()[0], start = 0; start < got.size(); start += length) {
      double error = 0, size = 0;
      for (int64_t i = start; i < start + length; ++i) {
        error += std::pow(got.real_at(i) - expected.real_at(i), 2);
        size += std::pow(expected.real_at(i), 2);
      }
      if (error != 0) worst = std::isfinite(error) ? std::max(worst, std::sqrt(error / size)) : INFINITY;
    }
    return worst;
  }

  Function function;
  Session fast, classic;
};

/// `spacing` is how far apart in `shape` the features are.
void check_accuracy(const Array& weights, const std::vector<int64_t>& shape, int64_t spacing) {
  Layer built(weights);
  int64_t features = shape[1], length = features * spacing;
  auto feature = [&](int64_t offset) { return offset / spacing % features; };
  const std::map<std::string, Element> inputs{
      {"plain", [](int64_t) { return noise(); }},
      {"after a ReLU", [](int64_t) { return std::max(noise(), 0.0); }},
      {"all but constant", [](int64_t) { return 100 + noise(); }},
      {"one outlier", [&](int64_t i) { return noise() * (feature(i) == 9 ? 1e4 : 1); }},
      {"a pair of outliers", [&](int64_t i) { return noise() + (feature(i) < 2 ? 1e3 : 0); }},
      {"scales from 1e-15 to 1e15", [&](int64_t i) { return noise() * std::pow(1e15, i / length % 3 - 1); }},
      {"some all zeros", [&](int64_t i) { return i / length % 2 == 0 ? 0 : noise(); }}};
  for (const auto& [name, element] : inputs) {
    INFO(name);
    Array x = filled(shape, element);
    CHECK(built.error_on(x) < 1e-5);
    CHECK_FALSE(built.is_classic_on(x));
  }
  for (double scale : {1e-30, 1e30}) {
    CHECK(built.error_on(filled(shape, [&](int64_t) { return noise() * scale; })) < 1e-5);
  }
  for (double special : {NAN, INFINITY, -INFINITY}) {
    CHECK(built.is_classic_on(filled(shape, [&](int64_t i) { return i == length + 7 ? special : noise(); })));
  }
  CHECK_FALSE(built.is_classic_on(learned(shape)));
}

void check_shapes(const Array& weights, const Knobs& knobs, const std::vector<std::vector<int64_t>>& shapes) {
  Layer built(weights, knobs);
  for (const std::vector<int64_t>& shape : shapes) {
    INFO(join(shape));
    Array x = learned(shape);
    CHECK(built.error_on(x) < 1e-5);
    std::vector<Array> outputs = outputs_for(built.fast, {&x, 1});
    std::vector<DLTensor> in = views_of({&x, 1}), out = views_of(outputs);
    int64_t before = allocation_count();
    built.fast.run(in, out);
    int64_t after = allocation_count();
    CHECK_MESSAGE(after == before, "the template declared too little scratch");
  }
  Array smallest = learned(shapes.front());
  check_against_evaluator(built.function, built.classic, {&smallest, 1});
}

}  // namespace

TEST_CASE("paired products keep their error under 1e-5, and leave NaNs and infinities to the plain product") {
  // The outlier meets a row of weights that is as small as it may be.
  check_accuracy(filled({3072, 256}, [](int64_t i) { return noise() / (i / 256 == 9 ? 200 : 50); }), {192, 3072}, 1);
}

TEST_CASE("Winograd convolution keeps its error under 1e-5, and leaves NaNs and infinities to the plain one") {
  check_accuracy(learned({32, 256, 3, 3}), {3, 256, 14, 15}, 14L * 15);
}

TEST_CASE("fast algorithms are right at the edges of their tiles and blocks") {
  check_shapes(learned({203, 277}), {{"paired", 3}, {"paired_rows", 32}}, {{1, 203}, {47, 203}, {97, 203}, {301, 203}});
  Array halves = filled({200, 264}, [](int64_t) { return convert(Scalar::of_real(noise()), f64, DType::bf16).real(); });
  check_shapes(halves, {{"paired", 3}}, {{2, 200}, {131, 200}, {203, 200}});
  check_shapes(learned({192, 256}), {{"paired", 3}}, {{1, 192}, {64, 192}, {193, 192}});
  check_shapes(learned({610, 259}), {{"paired", 3}}, {{1, 610}, {65, 610}, {521, 610}});
  check_shapes(learned({43, 48, 3, 3}), {{"patches", 24}, {"vectors", 3}},
               {{1, 48, 1, 1}, {1, 48, 7, 7}, {9, 48, 5, 6}, {2, 48, 23, 37}, {1, 48, 6, 131}, {1, 48, 150, 3}});
}

TEST_CASE("weights that do not look learned take the plain product") {
  const std::map<std::string, Element> kinds{
      {"identity", [](int64_t i) { return i % 257 == 0 ? 1 : 0; }},
      {"sparse", [](int64_t) { return noise() > 1 ? noise() : 0; }},
      {"few values", [](int64_t) { return std::round(4 * noise()) / 7; }},
      {"all tiny", [](int64_t) { return noise() * 1e-25; }},
      {"a tiny row", [](int64_t i) { return noise() * (i / 256 == 9 ? 1e-2 : 1); }},
      {"a tiny column", [](int64_t i) { return noise() * (i % 256 == 9 ? 1e-2 : 1); }}};
  for (const auto& [name, element] : kinds) {
    INFO(name);
    CHECK(Layer(filled({256, 256}, element)).is_classic_on(learned({192, 256})));
  }
  CHECK(Layer(filled({32, 32, 3, 3}, kinds.at("few values"))).is_classic_on(learned({1, 32, 20, 20})));
}
