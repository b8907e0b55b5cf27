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
  /// The dispatches, with the default for each entry that was no faster. It logs the model's latency with them.
  std::vector<Dispatch> conclude();
  int64_t trial_count(size_t kernel) const { return std::ranges::count(timed_kernels_, kernel); }

 private:
  /// For each entry but the defaults, the logged times of its knobs within a model, over the default's.
  std::map<EntryId, std::vector<double>> logged_ratios() const;

  const Build& defaults_;
  std::span<const Space> spaces_;
  std::vector<Dispatch> dispatches_;
  Log& log_;
  std::vector<ModelTiming> timings_;
  std::vector<size_t> timed_kernels_;
};

}  // namespace gamut
