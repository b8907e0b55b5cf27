#pragma once

#include <gamut/driver/driver.h>

namespace gamut {

Target resolve_target(const Options& options);
/// The module with the ranges and the state of `options`.
Module load(const Source& source, const Options& options);
std::vector<Pass> passes_for(const Options& options);

/// A model on its way to code: the order of the steps, written once.
struct Pipeline {
  Pipeline(Module module, const Options& given);

  Machine machine() const;
  int64_t weight_bytes() const;
  /// With every kernel's default schedule, and no notes.
  Build defaults() const;
  /// With the choices in `Options::log`, if there is one, and the defaults elsewhere.
  Build build(CompileSummary& summary) const;

  const Options& options;
  Target target;
  /// For each function, the --state flags that would suit it.
  std::vector<std::vector<std::string>> suggestions;
  Program program;
  /// For each kernel.
  std::vector<Space> spaces;

 private:
  /// Nothing stands for the default.
  Build build_with(std::span<const std::optional<Dispatch>> dispatches) const;
};

/// What `inspect` reports. `dispatches` has nothing for a kernel that the log has no choice for.
std::string describe(const Pipeline& pipeline, const Build& build, std::span<const std::optional<Dispatch>> dispatches);

}  // namespace gamut
