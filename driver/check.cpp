#include <gamut/driver/internal/pipeline.h>
#include <gamut/ir/evaluate.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/arrays.h>
#include <gamut/tuner/representatives.h>
#include <gamut/tuner/spot_check.h>

namespace gamut {
namespace {

constexpr int steps_across_the_range = 3;
/// What the evaluator does in a few seconds.
constexpr int64_t most_work_end_to_end = 100'000'000;

/// Leaves each row of a mask a real position, since an empty row's results are arbitrary. Gives the share of padding.
double fill_empty_rows(Array& mask) {
  int64_t padded = 0;
  for (int64_t i = 0; i < mask.size(); ++i) {
    if ((i + 1) % mask.shape()[1] == 0) mask.set(i, convert({1}, i64, mask.dtype()));
    padded += mask.real_at(i) == 0 ? 1 : 0;
  }
  return static_cast<double>(padded) / static_cast<double>(std::max<int64_t>(mask.size(), 1));
}

/// `expected`, with zeros where `got` has them, for up to this share of its elements.
Array with_padding_of(const Array& got, const Array& expected, double share) {
  Array result = Array::from_bytes(expected.dtype(), expected.shape(), expected.bytes());
  int64_t left = std::llround(share * static_cast<double>(result.size()));
  for (int64_t i = 0; i < std::min(got.size(), result.size()); ++i) {
    if (got.real_at(i) == 0 && result.real_at(i) != 0 && left-- > 0) result.set(i, {});
  }
  return result;
}

class Checker {
 public:
  Checker(const Program& program, size_t index, Session session, uint64_t seed)
      : program_(program), routine_(program.routines[index]), session_(std::move(session)), random_(seed) {}

  CheckedShape check(const Function& original, const Bindings& shape, const std::string& padding_mask) {
    std::vector<Array> inputs = random_inputs(routine_.signature, shape, random_());
    const Input* mask = find_named(original.inputs, padding_mask);
    double padding = mask ? fill_empty_rows(inputs[mask - original.inputs.data()]) : 0;
    std::optional<std::string> fault;
    int64_t work = 0;
    session_.observe([&](const KernelEvent& event) {
      if (!fault) fault = check_kernel(event, work);
    });
    std::vector<Array> outputs = run(session_, inputs);
    bool end_to_end = work <= most_work_end_to_end;
    if (!fault && end_to_end) fault = check_outputs(original, inputs, outputs, padding);
    if (fault) fail("at {}, {}", shape.empty() ? "its fixed shape" : to_string(shape), *fault);
    return {original.name, shape, end_to_end};
  }

 private:
  std::optional<std::string> check_kernel(const KernelEvent& event, int64_t& work) try {
    const KernelCall& call = routine_.calls[event.call];
    const Kernel& kernel = program_.kernels[call.kernel];
    Bindings sizes;
    for (const Symbol& size : kernel.sizes) sizes.emplace(size.name, event.sizes[sizes.size()]);
    work += evaluate(kernel.work(), sizes);
    Bindings dims;
    for (const DimInfo& dim : session_.function().dims) dims.emplace(dim.name, session_.dims()[dims.size()]);
    void* const* pointer = event.buffers;
    std::vector<Array> args = map(call.inputs, [&](size_t buffer) {
      const TensorType& type = routine_.buffers[buffer].type;
      return Array(type.dtype, {evaluate(type.size(), dims)}, *pointer++, nullptr);
    });
    std::optional<std::string> fault = SpotCheck(kernel, args, sizes, random_).judge(*pointer);
    if (!fault) return std::nullopt;
    return fmt::format("kernel {} ({}, node '{}') differs from the evaluator: {}", call.kernel, kernel.summary,
                       call.origin, *fault);
  } catch (const std::exception& error) {
    return error.what();  // an exception cannot pass through generated code
  }

  static std::optional<std::string> check_outputs(const Function& original, std::span<const Array> inputs,
                                                  std::span<const Array> outputs, double padding) {
    std::vector<Array> expected = evaluate(original, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::optional<std::string> fault =
              first_difference(outputs[i], with_padding_of(outputs[i], expected[i], padding))) {
        return fmt::format("every kernel is right, but output '{}' differs from the graph's: {}",
                           original.outputs[i].name, *fault);
      }
    }
    return std::nullopt;
  }

  const Program& program_;
  const Routine& routine_;
  Session session_;
  std::mt19937_64 random_;
};

}  // namespace

std::vector<CheckedShape> check(const Source& source, const Options& options) {
  Module module = load(source, options);
  Pipeline pipeline(module, options);
  CompileSummary unused;
  std::shared_ptr<const Model> model = load_image(Compiler(pipeline.target).compile(pipeline.build(unused)));
  std::vector<CheckedShape> checked;
  for (size_t i = 0; i < module.functions.size(); ++i) {
    const Function& function = module.functions[i];
    Checker checker(pipeline.program, i, Session(model, {options.threads, function.name}), options.seed);
    std::set<Bindings> shapes;
    const Function& signature = pipeline.program.routines[i].signature;
    for (const Bindings& shape : shapes_across(signature, steps_across_the_range)) {
      shapes.insert(signature.facts.without_computed(shape));
    }
    for (const Bindings& shape : shapes) checked.push_back(checker.check(function, shape, options.ignore_padding));
  }
  return checked;
}

}  // namespace gamut
