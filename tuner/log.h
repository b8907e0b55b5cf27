#pragma once

#include <gamut/schedule/template.h>
#include <gamut/support/isolate.h>

#include <filesystem>
#include <memory>
#include <set>

namespace gamut {

/// What a time holds for. Records of one machine are never used for another.
struct Machine {
  std::string cpu, isa;
  int64_t threads = 1;
};

std::string to_string(const Machine& machine);

/// One schedule at one size.
struct Trial {
  Knobs knobs;
  Bindings sizes{};
  /// "ok", "wrong", "crashed", "timed out", "failed to compile", or "unbounded" for a kernel that was not measured.
  std::string status = "ok";
  std::string reason{};
  /// In seconds.
  std::vector<double> samples{};
  /// Its time over that of the default schedule, which ran in turn with it.
  double relative = 0;
  /// "baseline", "search", "final", or "model" for a time taken within the whole model.
  std::string stage = "baseline";

  /// Whether it only tests a choice that has been made, at a size that need not be a representative.
  bool confirms() const { return stage == "between" || stage == "model"; }
};

/// The knobs to use where a kernel's feature is within `range`.
struct Choice {
  Interval range;
  Knobs knobs;
};

/// Covers `range` with the choices, of which the first that applies wins, and with `otherwise` where none does.
Dispatch overlay(std::span<const Choice> choices, const Knobs& otherwise, Interval range);
/// The position of the entry that takes this value of the feature.
size_t entry_for(const Dispatch& dispatch, int64_t feature);
/// A dispatch over `range`, as choices.
std::vector<Choice> choices_of(const Dispatch& dispatch, Interval range);

/// One call of the tuner.
struct Run {
  std::string model;
  uint64_t seed = 0;
  Seconds budget{};
  Clock::time_point start = Clock::now();
};

/// How a run's model uses a kernel.
struct Use {
  const Kernel* kernel;
  const Space* space;
  /// The space's feature in terms of the model's dims.
  std::string feature;
  int64_t calls;
  /// At the most typical shape, if it is measured.
  std::optional<Bindings> sizes;
};

/// The time that a model's kernels take together.
struct Latency {
  std::string function;
  Bindings shape;
  double operations, default_seconds, tuned_seconds;
};

class Database;
struct Subject;

/// The tuning log, an SQLite file that docs/log.md describes. Each write is whole, or is not there at all.
class Log {
 public:
  static constexpr int64_t format_version = 1;

  /// For reading.
  Log(const std::filesystem::path& path, Machine machine);
  /// For writing too. The file is created if it is missing.
  Log(const std::filesystem::path& path, Machine machine, const Run& run);

  void add_uses(std::span<const Use> uses);
  void set_peak(double operations_per_second);
  /// Trials that ran in turn with each other.
  void add(const Kernel& kernel, const Space& space, std::span<const Trial> trials);
  /// These take precedence over earlier choices where they overlap.
  void choose(const Kernel& kernel, const Space& space, std::span<const Choice> choices);
  void add_latencies(std::span<const Latency> latencies);

  /// Those of this version of gamut, each with its median as the only sample.
  std::vector<Trial> trials(const Kernel& kernel, const Space& space);
  /// Those that bear on the feature's range, newest first.
  std::vector<Choice> choices(const Kernel& kernel, const Space& space, Interval range);
  /// Those, with the default elsewhere. Nothing if there are none.
  std::optional<Dispatch> dispatch(const Kernel& kernel, const Space& space, Interval range);
  /// The other machines that the log has choices for.
  std::vector<Machine> other_machines() const;
  /// One for each row that reading has skipped.
  const std::set<std::string>& warnings() const { return warnings_; }

 private:
  /// Adds the kernel if it is new.
  int64_t id_for(const Kernel& kernel);
  int64_t find(const Kernel& kernel) const;
  int64_t find_machine() const;
  Subject subject(const Kernel& kernel, const Space& space) const;

  std::shared_ptr<Database> database_;
  Machine machine_;
  int64_t run_ = 0, races_ = 0;
  Clock::time_point start_;
  std::set<std::string> warnings_;
};

}  // namespace gamut
