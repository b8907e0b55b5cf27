#include <gamut/support/functional.h>
#include <gamut/tuner/internal/confirmation.h>
#include <gamut/tuner/statistics.h>

namespace gamut {

std::map<EntryId, std::vector<double>> Confirmation::logged_ratios() const {
  std::map<EntryId, std::vector<double>> ratios;
  for (size_t kernel = 0; kernel < spaces_.size(); ++kernel) {
    const Dispatch& dispatch = dispatches_[kernel];
    for (size_t entry = 0; entry < dispatch.size(); ++entry) {
      if (dispatch[entry].knobs != spaces_[kernel].initial()) ratios[{kernel, entry}];
    }
    for (const Trial& trial : log_.trials(defaults_.program.kernels[kernel], spaces_[kernel])) {
      if (trial.stage != "model" || trial.status != "ok") continue;
      size_t entry = entry_for(dispatch, evaluate(spaces_[kernel].feature, trial.sizes));
      if (dispatch[entry].knobs == trial.knobs) ratios[{kernel, entry}].push_back(trial.relative);
    }
  }
  return ratios;
}

void Confirmation::run(Workshop& shop, Seconds time, const std::function<void()>& progress) {
  std::set<EntryId> wanted;
  for (const auto& [id, ratios] : logged_ratios()) {
    if (ratios.empty()) wanted.insert(id);
  }
  if (wanted.empty()) return;
  time_in_model(defaults_, spaces_, dispatches_, wanted, shop, time, [&](const ModelTiming& timing) {
    for (const EntryTiming& entry : timings_.emplace_back(timing).entries) {
      if (!wanted.contains(entry.id)) continue;
      size_t kernel = timed_kernels_.emplace_back(entry.id.first);
      Trial trial{.knobs = dispatches_[kernel][entry.id.second].knobs,
                  .sizes = entry.sizes,
                  .samples = entry.tuned,
                  .relative = median_ratio(entry.tuned, entry.by_default),
                  .stage = "model"};
      log_.add(defaults_.program.kernels[kernel], spaces_[kernel], {&trial, 1});
    }
    progress();
  });
}

std::vector<Dispatch> Confirmation::conclude() {
  std::vector<Dispatch> confirmed = dispatches_;
  std::set<EntryId> kept;
  for (const auto& [id, ratios] : logged_ratios()) {
    if (ratios.empty() || geometric_mean(ratios) < 1) {
      kept.insert(id);
    } else {
      confirmed[id.first][id.second].knobs = spaces_[id.first].initial();
    }
  }
  log_.add_latencies(map(timings_, [&](const ModelTiming& timing) {
    Latency latency{timing.function, timing.shape, timing.operations, 0, 0};
    for (const EntryTiming& entry : timing.entries) {
      double seconds = median(entry.by_default) * static_cast<double>(entry.calls);
      latency.default_seconds += seconds;
      latency.tuned_seconds += seconds * (kept.contains(entry.id) ? median_ratio(entry.tuned, entry.by_default) : 1);
    }
    return latency;
  }));
  return confirmed;
}

}  // namespace gamut
