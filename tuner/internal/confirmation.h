#pragma once

#include <gamut/tuner/internal/model_race.h>

namespace gamut {

/// Puts a dispatch for each kernel to the test of the whole model.
class Confirmation {
 public:
  Confirmation(const Build& defaults, std::span<const Space> spaces, std::vector<Dispatch> dispatches, Log& log)
      : defaults_(defaults), spaces_(spaces), dispatches_(std::move(dispatches)), log_(log) {}

  /// Times and logs the entries that the log has no such times for. It calls `progress` after each shape.
  void run(Workshop& shop, Seconds time, const std::function<void()>& progress);
  /// The dispatches, with the default wherever an entry was no faster. It logs the model's latency with them.
  std::vector<Dispatch> conclude();
  int64_t trial_count(size_t kernel) const { return std::ranges::count(timed_kernels_, kernel); }

 private:
  /// By feature: times within a model or between representatives, over the default's.
  using Ratios = std::map<int64_t, std::vector<double>>;

  /// Those that the log has for each entry but the defaults.
  std::map<EntryId, Ratios> logged_ratios(bool only_in_model) const;
  /// The parts of an entry's range that keep its knobs.
  std::vector<Choice> upheld(const EntryId& id, const Ratios& ratios) const;
  Interval range_of(size_t kernel) const { return feature_range(defaults_.program.kernels[kernel], spaces_[kernel]); }

  const Build& defaults_;
  std::span<const Space> spaces_;
  std::vector<Dispatch> dispatches_;
  Log& log_;
  std::vector<ModelTiming> timings_;
  std::vector<size_t> timed_kernels_;
};

}  // namespace gamut
