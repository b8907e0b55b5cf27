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
  Pipeline pipeline(load(source, options), options);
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
  Pipeline pipeline(load(source, options), options);
  if (!cpu_supports(pipeline.target.isa)) fail("this CPU cannot run {}, so it cannot tune for it", pipeline.target.isa);
  std::string name = source.path().empty() ? pipeline.program.routines[0].signature.name : source.path().string();
  Log log(options.log, pipeline.machine(), {name, options.seed, options.budget, start});
  Compiler compiler(pipeline.target);

  Build defaults = pipeline.defaults();
  Seconds budget = options.budget;
  if (!options.output.empty()) {
    // Any kernel may keep its default or the log's choice. With those compiled, only linking and writing are left.
    compiler.compile(defaults);
    auto before = Clock::now();
    CompileSummary unused;
    compiler.compile(pipeline.build(unused));
    constexpr double bytes_written_in_a_second = 1e9;
    constexpr Seconds longest_linking{1.5};
    budget -= std::min<Seconds>(Clock::now() - before, longest_linking) +
              Seconds(static_cast<double>(pipeline.weight_bytes()) / bytes_written_in_a_second);
  }
  TuningLimits limits{start, budget, options.trials, options.seed, thread_count(options.threads), options.progress};
  TuneSummary summary{tune_kernels(defaults, pipeline.spaces, compiler, log, limits), {}};
  summary.warnings.append_range(log.warnings());
  if (!options.output.empty()) summary.compiled = write_model(pipeline, compiler, options.output);
  summary.elapsed = Clock::now() - start;
  return summary;
}

Module optimize(const Source& source, const Options& options, const std::optional<std::vector<std::string>>& passes) {
  std::vector<Pass> standard = passes_for(options);
  std::vector<Pass> chosen = passes ? passes_named(standard, *passes) : standard;
  return run_passes(load(source, options), chosen);
}

}  // namespace gamut
