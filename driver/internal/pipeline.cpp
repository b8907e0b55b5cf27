#include <gamut/driver/internal/pipeline.h>
#include <gamut/passes/lower.h>
#include <gamut/runtime/cpu.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>
#include <gamut/tuner/representatives.h>

namespace gamut {

Target resolve_target(const Options& options) {
  if (options.precision != "f32") {
    fail("the precision '{}' is not supported; the precisions are: f32", options.precision);
  }
  if (options.target != "host") return target_named(options.target);
  Target host = target_named(host_isa());
  host.spare_adders = cpu_has_spare_adders();
  return host;
}

Module load(const Source& source, const Options& options) {
  Module module = keep_state(source.load(options.ranges), options.state);
  auto has_mask = [&](const Function& function) { return find_named(function.inputs, options.ignore_padding); };
  if (!options.ignore_padding.empty() && std::ranges::none_of(module.functions, has_mask)) {
    fail("--ignore-padding: {}",
         no_such("input", options.ignore_padding, map(module.functions.front().inputs, &Input::name)));
  }
  return module;
}

std::vector<Pass> passes_for(const Options& options) {
  return standard_passes(resolve_target(options), options.passes, options.ignore_padding);
}

Pipeline::Pipeline(Module module, const Options& given)
    : options(given),
      target(resolve_target(options)),
      suggestions(map(module.functions, suggest_state)),
      program(lower(run_passes(std::move(module), passes_for(options)),
                    options.classic ? Algorithms::classic : Algorithms::fast)),
      spaces(map(program.kernels, [&](const Kernel& kernel) { return space_for(kernel, target, options.templates); })) {
}

Machine Pipeline::machine() const { return {cpu_name(), target.isa, thread_count(options.threads)}; }

int64_t Pipeline::weight_bytes() const {
  int64_t bytes = 0;
  for (const Array& constant : program.constants) bytes += std::ssize(constant.bytes());
  return bytes;
}

Build Pipeline::build_with(std::span<const std::optional<Dispatch>> dispatches) const {
  Build result{program, {}, map(program.routines, plan_memory)};
  for (size_t i = 0; i < spaces.size(); ++i) {
    result.implementations.push_back(
        implement(spaces[i], dispatches[i].value_or(Dispatch{{Interval::highest, spaces[i].initial()}})));
  }
  return result;
}

Build Pipeline::defaults() const { return build_with(std::vector<std::optional<Dispatch>>(spaces.size())); }

Build Pipeline::build(CompileSummary& summary) const {
  std::vector<std::optional<Dispatch>> dispatches(spaces.size());
  if (!options.log.empty()) {
    Log log(options.log, machine());
    for (size_t i = 0; i < spaces.size(); ++i) {
      dispatches[i] = log.dispatch(program.kernels[i], spaces[i], feature_range(program.kernels[i], spaces[i]));
      if (dispatches[i]) ++summary.from_log;
    }
    summary.warnings.append_range(log.warnings());
    if (summary.from_log == 0 && !log.other_machines().empty()) {
      summary.warnings.push_back(fmt::format("the log has no choices for this machine ({}), only for: {}", machine(),
                                             join(log.other_machines(), "; ")));
    }
  }
  for (const Routine& routine : program.routines) {
    auto copied = std::ranges::find_if(routine.state, [](const KeptTensor& one) { return one.appended && !one.room; });
    if (copied == routine.state.end()) continue;
    summary.warnings.push_back(fmt::format(
        "each call copies the state '{}'; to append to it in place, give a max to its length and to what a call adds",
        routine.signature.kept_inputs()[copied - routine.state.begin()].name));
  }
  summary.defaults = std::ssize(spaces) - summary.from_log;
  Build result = build_with(dispatches);
  result.notes = describe(*this, result, dispatches);
  return result;
}

}  // namespace gamut
