#pragma once

#include <gamut/codegen/compiler.h>
#include <gamut/support/isolate.h>
#include <gamut/tuner/log.h>

namespace gamut {

struct Progress {
  Seconds elapsed, budget;
  int64_t trials;

  /// The estimated speedup of the measured kernels over their defaults.
  double speedup;
};

struct KernelTuning {
  std::string summary;
  int64_t calls = 0;
  /// "tuned", "unbounded", "out of budget", "failed", or "not reached" if no typical shape runs it.
  std::string status = "out of budget";
  /// Why it is unbounded or failed.
  std::string reason{};
  std::vector<std::string> unbounded_dims{};
  /// Its part of the model's arithmetic at the typical shape.
  double share = 0;
  int64_t trials = 0;
  /// Over the default, as a geometric mean across its range.
  double speedup = 1;
};

/// A dim that keeps kernels from being measured.
struct UnboundedDim {
  std::string name;
  /// The flag that would bound it.
  std::string flag;
  int64_t kernels = 0;
  /// Their part of the model's arithmetic.
  double share = 0;
};

struct Tuning {
  std::vector<KernelTuning> kernels;
  std::vector<UnboundedDim> unbounded{};
  int64_t trials = 0;
  /// Whether the search ran out of promising candidates before it ran out of budget.
  bool converged = false;
};

struct TuningLimits {
  Clock::time_point start;
  /// Wall time from `start`.
  Seconds budget;
  /// The most schedules to try, over all kernels.
  std::optional<int64_t> candidates;
  uint64_t seed;
  int threads;
  /// May throw to end the run. What was measured is in the log.
  std::function<void(const Progress&)> progress;
};

/// Measures schedules for each bounded kernel of an untuned build, and writes the trials and the choices to `log`.
Tuning tune_kernels(const Build& defaults, std::span<const Space> spaces, Compiler& compiler, Log& log,
                    const TuningLimits& limits);

}  // namespace gamut
