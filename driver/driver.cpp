#include <gamut/driver/internal/pipeline.h>
#include <gamut/frontend/onnx.h>
#include <gamut/ir/text.h>
#include <gamut/runtime/cpu.h>
#include <gamut/runtime/model.h>
#include <gamut/support/files.h>
#include <gamut/support/format.h>

#include <strings.h>

namespace gamut {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

void refuse_to_overwrite(const fs::path& written, const fs::path& read) {
  if (written.empty() || read.empty()) return;
  std::error_code ignored;
  if (equivalent(written, read, ignored) || absolute(written).lexically_normal() == absolute(read).lexically_normal()) {
    fail("writing {} would destroy {}; choose another name", written.string(), read.string());
  }
}

/// Finds out before any long work whether the output can be written.
void check_output(const fs::path& output, const Source& source, const Options& options) {
  refuse_to_overwrite(output, source.path());
  refuse_to_overwrite(output, options.log);
  OutputFile trial(output);
}

CompileSummary write_model(const Pipeline& pipeline, Compiler& compiler, const fs::path& output) {
  CompileSummary summary;
  Image image = compiler.compile(pipeline.build(summary));
  OutputFile file(output);
  image.write([&](std::string_view bytes) { file.write(bytes); });
  file.commit();
  return summary;
}

void refuse_shape_inputs(const Module& module) {
  for (const Function& function : module.functions) {
    for (const Node& node : function.nodes) {
      if (node.op.name == ops::Measure::name) {
        fail("{} takes a size from data, which --no-shape-inputs forbids", node.describe());
      }
      for (const std::string& name : node.formula ? symbols_in(*node.formula) : std::vector<std::string>()) {
        const std::optional<ValueSource>& source = function.facts.symbol(name).source;
        if (source) {
          fail("{} depends on the values of the input '{}' for a size, which --no-shape-inputs forbids",
               node.describe(), source->input);
        }
      }
    }
  }
}

}  // namespace

fs::path Source::path() const {
  return std::holds_alternative<fs::path>(model_) ? std::get<fs::path>(model_) : fs::path();
}

Module Source::load(const Ranges& ranges) const {
  const Module* given = std::get_if<Module>(&model_);
  if (!given && is_compiled_model(path())) {
    fail("{} is already compiled; give the model that it came from", path().string());
  }
  if (!given && strcasecmp(path().extension().c_str(), ".gir") != 0) return import_onnx(path(), ranges);
  Module module = given ? *given : parse(Mapping::of_file(path()).bytes(), path().string());
  if (module.functions.empty()) fail("the module has no function");
  apply_ranges(module.functions, ranges);
  if (!ranges.shape_inputs) refuse_shape_inputs(module);
  return module;
}

CompileSummary compile(const Source& source, const fs::path& output, const Options& options) {
  check_output(output, source, options);
  Pipeline pipeline(source.load(options.ranges), options);
  Compiler compiler(pipeline.target);
  return write_model(pipeline, compiler, output);
}

TuneSummary tune(const Source& source, const Options& options) {
  auto start = Clock::now();
  if (options.log.empty()) fail("tuning needs a log to write to");
  if (!(options.budget.count() > 0)) fail("the budget must be a positive time");
  if (options.trials < 0 && options.trials) fail("the number of trials cannot be negative");
  refuse_to_overwrite(options.log, source.path());
  if (!options.output.empty()) check_output(options.output, source, options);
  Pipeline pipeline(source.load(options.ranges), options);
  if (!cpu_supports(pipeline.target.isa)) fail("this CPU cannot run {}, so it cannot tune for it", pipeline.target.isa);
  Log log(options.log, pipeline.machine(), true);
  Compiler compiler(pipeline.target);

  CompileSummary unused;
  Build defaults = pipeline.build(unused, false);
  Seconds budget = options.budget;
  if (!options.output.empty()) {
    // Any kernel may end up with its default, so those come first, which leaves only linking and writing for the end.
    compiler.compile(defaults);
    constexpr Seconds time_to_write{0.5};
    budget -= time_to_write;
  }
  TuningLimits limits{start, budget, options.trials, options.seed, thread_count(options.threads), options.progress};
  TuneSummary summary{tune_kernels(defaults, pipeline.spaces, compiler, log, limits), {}};
  if (!options.output.empty()) summary.compiled = write_model(pipeline, compiler, options.output);
  summary.elapsed = Clock::now() - start;
  return summary;
}

std::map<std::string, std::string> supported_operators() { return onnx_operators(); }

Module optimize(const Source& source, const Options& options, const std::optional<std::vector<std::string>>& passes) {
  std::vector<Pass> standard = standard_passes(resolve_target(options), options.passes);
  std::vector<Pass> chosen = passes ? passes_named(standard, *passes) : standard;
  return run_passes(source.load(options.ranges), chosen);
}

}  // namespace gamut
