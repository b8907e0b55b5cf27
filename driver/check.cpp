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

class Checker {
 public:
  Checker(const Program& program, size_t index, Session session, uint64_t seed)
      : program_(program), routine_(program.routines[index]), session_(std::move(session)), random_(seed) {}

  CheckedShape check(const Function& original, const Bindings& shape) {
    std::vector<Array> inputs = random_inputs(original, shape, random_());
    std::optional<std::string> fault;
    int64_t work = 0;
    session_.observe([&](const KernelEvent& event) {
      if (!fault) fault = check_kernel(event, work);
    });
    std::vector<Array> outputs = run(session_, inputs);
    bool end_to_end = work <= most_work_end_to_end;
    if (!fault && end_to_end) fault = check_outputs(original, inputs, outputs);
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
                                                  std::span<const Array> outputs) {
    std::vector<Array> expected = evaluate(original, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (std::optional<std::string> fault = first_difference(outputs[i], expected[i])) {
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
    for (const Bindings& shape : shapes_across(function, steps_across_the_range)) {
      shapes.insert(function.facts.without_computed(shape));
    }
    for (const Bindings& shape : shapes) checked.push_back(checker.check(function, shape));
  }
  return checked;
}

}  // namespace gamut
