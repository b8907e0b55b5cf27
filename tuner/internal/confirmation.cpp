#include <gamut/support/functional.h>
#include <gamut/tuner/internal/confirmation.h>
#include <gamut/tuner/internal/splitting.h>
#include <gamut/tuner/statistics.h>

#include <ranges>

namespace gamut {

std::map<EntryId, Confirmation::Ratios> Confirmation::logged_ratios(bool only_in_model) const {
  std::map<EntryId, Ratios> ratios;
  for (size_t kernel = 0; kernel < spaces_.size(); ++kernel) {
    const Dispatch& dispatch = dispatches_[kernel];
    for (size_t entry = 0; entry < dispatch.size(); ++entry) {
      if (dispatch[entry].knobs != spaces_[kernel].initial()) ratios[{kernel, entry}];
    }
    for (const Trial& trial : log_.trials(defaults_.program.kernels[kernel], spaces_[kernel])) {
      if (!(only_in_model ? trial.stage == "model" : trial.confirms()) || trial.status != "ok") continue;
      int64_t feature = evaluate(spaces_[kernel].feature, trial.sizes);
      size_t entry = entry_for(dispatch, feature);
      bool within = range_of(kernel).low <= feature && feature <= range_of(kernel).high;
      if (within && dispatch[entry].knobs == trial.knobs) ratios[{kernel, entry}][feature].push_back(trial.relative);
    }
  }
  return ratios;
}

void Confirmation::run(Workshop& shop, Seconds time, const std::function<void()>& progress) {
  std::set<EntryId> wanted;
  for (const auto& [id, ratios] : logged_ratios(true)) {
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

std::vector<Choice> Confirmation::upheld(const EntryId& id, const Ratios& ratios) const {
  // In logarithms of time. A loss counts for more than a gain, and noise alone should not split an entry.
  constexpr double weight_of_a_loss = 3, switch_cost = 0.02;
  Choice whole = choices_of(dispatches_[id.first], range_of(id.first))[id.second];
  if (ratios.empty()) return {whole};
  auto features = std::views::keys(ratios) | std::ranges::to<std::vector>();
  std::vector<std::vector<double>> costs = map(ratios, [](const auto& entry) {
    double cost = std::log(geometric_mean(entry.second));
    return std::vector{0, std::max(cost, weight_of_a_loss * cost)};
  });
  std::vector<Choice> parts;
  for (auto [feature, winner] :
       std::views::zip(features, cheapest_path(costs, std::vector(costs.size(), switch_cost)))) {
    if (winner == 1) parts.push_back({cell_around(feature, features, whole.range), whole.knobs});
  }
  return parts;
}

std::vector<Dispatch> Confirmation::conclude() {
  std::vector<std::vector<Choice>> kept(spaces_.size());
  for (const auto& [id, ratios] : logged_ratios(false)) kept[id.first].append_range(upheld(id, ratios));
  std::vector<Dispatch> confirmed;
  for (auto [kernel, space] : std::views::enumerate(spaces_)) {
    confirmed.push_back(overlay(kept[kernel], space.initial(), range_of(kernel)));
  }

  log_.add_latencies(map(timings_, [&](const ModelTiming& timing) {
    Latency latency{timing.function, timing.shape, timing.operations, 0, 0};
    for (const EntryTiming& entry : timing.entries) {
      const auto& [kernel, position] = entry.id;
      const Dispatch& dispatch = confirmed[kernel];
      bool as_timed = dispatch[entry_for(dispatch, evaluate(spaces_[kernel].feature, entry.sizes))].knobs ==
                      dispatches_[kernel][position].knobs;
      double seconds = median(entry.by_default) * static_cast<double>(entry.calls);
      latency.default_seconds += seconds;
      latency.tuned_seconds += seconds * (as_timed ? median_ratio(entry.tuned, entry.by_default) : 1);
    }
    return latency;
  }));
  return confirmed;
}

}  // namespace gamut
