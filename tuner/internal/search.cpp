#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/internal/search.h>
#include <gamut/tuner/internal/splitting.h>
#include <gamut/tuner/statistics.h>

#include <ranges>

namespace gamut {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int64_t batch_size = 4;
constexpr size_t most_finalists = 4;
constexpr Seconds time_for_a_batch{0.02}, time_for_a_final{0.1};
/// In logarithms of time: what a candidate must gain to displace the default, and to earn a variant of its own.
constexpr double margin = 0.01, variant_cost = 0.04;
/// How many runs of each candidate a race takes at least, counting its check and its page faults.
constexpr double least_runs = 6;
/// A trial from another range stands for a representative whose sizes are all within this factor of its own.
constexpr double near_enough = 1.5;

/// The search widens each time that it finds nothing more to try.
struct Breadth {
  /// How many values away along a knob it looks.
  int64_t reach;
  /// Sizes at which the default takes longer are kept for later.
  double seconds, seconds_if_typical;
};
constexpr std::array breadths{Breadth{1, 2.5e-3, 10e-3}, Breadth{INT32_MAX, 2.5e-3, 10e-3}, Breadth{1, 20e-3, 100e-3}};

std::vector<Knobs> neighbours(const Space& space, const Knobs& knobs, int64_t reach) {
  std::vector<Knobs> found;
  for (const Knob& knob : space.knobs) {
    int64_t place = std::ranges::find(knob.values, knobs.at(knob.name)) - knob.values.begin();
    for (auto [other, value] : std::views::enumerate(knob.values)) {
      if (other != place && std::abs(other - place) <= reach) found.emplace_back(knobs)[knob.name] = value;
    }
  }
  return found;
}

/// At least 1.
double factor_between(int64_t a, int64_t b) {
  return static_cast<double>(std::max({a, b, int64_t{1}})) / static_cast<double>(std::max<int64_t>(std::min(a, b), 1));
}

}  // namespace

Search::Search(const Kernel& kernel, const Space& space, std::vector<Representative> representatives, Workshop& shop,
               Log& log, uint64_t seed)
    : kernel_(kernel),
      space_(space),
      representatives_(std::move(representatives)),
      rig_(kernel, space, shop, representatives_[(representatives_.size() - 1) / 2]),
      improvements_(shop.improvements[space.name]),
      log_(log),
      random_(seed) {
  learn(log.trials(kernel, space));
}

void Search::start() {
  constexpr int64_t surely_cheap = 1 << 28;
  int64_t limit = std::max(surely_cheap, std::ranges::min(representatives_, {}, &Representative::work).work);
  Places places;
  for (size_t place = 0; place < representatives_.size(); ++place) {
    if (representatives_[place].work <= limit && !default_rates_.contains(place)) places.push_back(place);
  }
  if (!places.empty()) measure("baseline", {}, places, time_for_a_batch / 4);
}

void Search::record(const std::string& stage, std::vector<Trial> trials) {
  for (Trial& trial : trials) {
    trial.stage = stage;
    if (trial.status != "ok" && trial.knobs == default_) failure_ = fmt::format("{}: {}", trial.status, trial.reason);
  }
  log_.add(kernel_, space_, trials);
  learn(trials);
  trial_count_ += std::ssize(trials);
}

void Search::measure(const std::string& stage, std::vector<Knobs> candidates, const Places& places, Seconds time) {
  candidates.insert(candidates.begin(), default_);
  auto keep = std::bind_front(&Search::record, this, stage);
  std::vector<Knobs> unchecked;
  for (const Knobs& knobs : candidates) {
    size_t before = checked_[knobs].size();
    checked_[knobs].insert_range(places);
    if (checked_[knobs].size() > before) unchecked.push_back(knobs);
  }
  std::vector<Representative> at = map(places, [&](size_t place) { return representatives_[place]; });
  rig_.screen(unchecked, at, keep);
  size_t dropped = std::erase_if(candidates, [&](const Knobs& knobs) { return rejected_.contains(knobs); });
  if (failure_.empty() && (candidates.size() > 1 || dropped == 0)) rig_.race(candidates, at, time, keep);
}

void Search::measure_missing(const std::string& stage, std::span<const Knobs> candidates, const Places& places,
                             Seconds time) {
  std::map<Places, std::vector<Knobs>> races;
  for (const Knobs& knobs : candidates) {
    Places missing = places;
    std::erase_if(missing,
                  [&](size_t place) { return ratio(stage == "final" ? finals_ : searched_, knobs, place) < infinity; });
    if (!missing.empty()) races[missing].push_back(knobs);
  }
  for (const auto& [missing, entrants] : races) {
    if (failure_.empty()) measure(stage, entrants, missing, time);
  }
}

std::optional<size_t> Search::place_of(const Bindings& sizes) const {
  auto distance = [&](const Representative& one) {
    double most = 1;
    for (const auto& [name, size] : one.sizes) most = std::max(most, factor_between(size, sizes.at(name)));
    return most > 1 && one.is_typical() ? infinity : most;
  };
  auto nearest = std::ranges::min_element(representatives_, {}, distance);
  return distance(*nearest) <= near_enough ? std::optional<size_t>(nearest - representatives_.begin()) : std::nullopt;
}

void Search::learn(std::span<const Trial> trials) {
  for (const Trial& trial : trials) {
    if (trial.status != "ok" && trial.knobs != default_) rejected_.insert(trial.knobs);
    if (trial.stage == "between") tried_between_.emplace(trial.knobs, trial.sizes);
    std::optional<size_t> place = trial.status == "ok" && !trial.confirms() ? place_of(trial.sizes) : std::nullopt;
    if (!place) continue;
    if (trial.knobs == default_) {
      default_rates_[*place] =
          median(trial.samples) / std::max(1.0, static_cast<double>(evaluate(kernel_.work(), trial.sizes)));
    } else {
      (trial.stage == "final" ? finals_ : searched_)[trial.knobs][*place].push_back(trial.relative);
    }
  }
}

double Search::ratio(const Ratios& ratios, const Knobs& knobs, size_t place) const {
  if (knobs == default_) return 1;
  auto tried = ratios.find(knobs);
  if (rejected_.contains(knobs) || tried == ratios.end() || !tried->second.contains(place)) return infinity;
  return median(tried->second.at(place));
}

double Search::score(const Knobs& knobs, size_t place) const {
  return knobs == default_ ? std::exp(-margin) : ratio(searched_, knobs, place);
}

Knobs Search::best_at(size_t place) const {
  Knobs best = default_;
  for (const Knobs& knobs : std::views::keys(searched_)) {
    if (score(knobs, place) < score(best, place)) best = knobs;
  }
  return best;
}

double Search::default_seconds(size_t place) const {
  int64_t work = representatives_[place].work;
  return default_rates_.contains(place) ? default_rates_.at(place) * static_cast<double>(work)
                                        : default_seconds_for(work);
}

double Search::default_seconds_for(int64_t work) const {
  auto nearest = std::ranges::min_element(
      default_rates_, {}, [&](const auto& entry) { return factor_between(representatives_[entry.first].work, work); });
  return nearest == default_rates_.end() ? 0 : nearest->second * static_cast<double>(work);
}

Search::Places Search::places_under(double seconds, double seconds_if_typical) const {
  auto places = std::views::iota(0UZ, representatives_.size()) | std::ranges::to<Places>();
  std::ranges::stable_sort(places, {}, [&](size_t place) { return representatives_[place].work; });
  std::erase_if(places, [&, cheapest = places.front()](size_t place) {
    return place != cheapest &&
           default_seconds(place) > (representatives_[place].is_typical() ? seconds_if_typical : seconds);
  });
  return places;
}

int64_t Search::step(int64_t limit) {
  for (const Breadth& breadth : breadths) {
    if (!failure_.empty()) break;
    Places places = places_under(breadth.seconds, breadth.seconds_if_typical);
    // A candidate is the more promising the more of the range its neighbour wins.
    std::map<Knobs, double> promise;
    for (size_t place : places) {
      std::vector<Knobs> next = neighbours(space_, best_at(place), breadth.reach);
      // A size that has just come within reach has not met the winner beside it.
      if (place > 0) next.push_back(best_at(place - 1));
      // What helped other kernels is likely to help this one, and counts once for each of them.
      for (Knobs changed : std::views::values(improvements_)) {
        changed.insert_range(best_at(place));
        if (space_.contains(changed)) next.push_back(changed);
      }
      for (const Knobs& knobs : next) {
        if (score(knobs, place) < infinity || rejected_.contains(knobs)) continue;
        promise[knobs] += representatives_[place].weight * (1 + std::generate_canonical<double, 32>(random_));
      }
    }
    auto batch = std::views::keys(promise) | std::ranges::to<std::vector>();
    std::ranges::sort(batch, std::greater(), [&](const Knobs& knobs) { return promise.at(knobs); });
    batch.resize(std::min({std::ssize(batch), batch_size, limit}));
    if (batch.empty()) continue;
    measure_missing("search", batch, places, time_for_a_batch);
    if (std::vector<Knobs> best = finalists(); !best.empty()) {
      std::erase_if(best.front(), [&](const auto& knob) { return default_.at(knob.first) == knob.second; });
      improvements_[&kernel_] = best.front();
    }
    return std::ssize(batch);
  }
  return 0;
}

/// Each is the candidate that adds the most to those before it.
std::vector<Knobs> Search::finalists() const {
  std::vector<Knobs> chosen;
  std::vector<double> best(representatives_.size(), std::exp(-margin));
  while (chosen.size() < most_finalists) {
    std::pair<double, Knobs> most{margin, {}};
    for (const Knobs& knobs : std::views::keys(searched_)) {
      double gain = 0;
      for (size_t i = 0; i < best.size(); ++i) {
        gain += representatives_[i].weight * std::max(0.0, std::log(best[i] / score(knobs, i)));
      }
      if (gain > most.first) most = {gain, knobs};
    }
    if (most.second.empty()) break;
    chosen.push_back(most.second);
    for (size_t i = 0; i < best.size(); ++i) best[i] = std::min(best[i], score(most.second, i));
  }
  return chosen;
}

void Search::race_finalists(Seconds time) {
  std::vector<Knobs> candidates = finalists();
  double limit = time.count() / 2 / (static_cast<double>(candidates.size() + 2) * least_runs);
  Places places = places_under(limit, 2 * limit);
  measure_missing("final", candidates, places, std::min(time / 3 / places.size(), time_for_a_final));
}

void Search::try_between(const Dispatch& dispatch, std::span<const Representative> sizes) {
  std::map<Knobs, std::vector<Representative>> races;
  for (const Representative& at : sizes) {
    const Knobs& knobs = dispatch[entry_for(dispatch, at.feature)].knobs;
    if (knobs != default_ && default_seconds_for(at.work) <= breadths.front().seconds &&
        !tried_between_.contains({knobs, at.sizes})) {
      races[knobs].push_back(at);
    }
  }
  for (const auto& [knobs, at] : races) {
    rig_.race(std::array{default_, knobs}, at, time_for_a_batch / 4, std::bind_front(&Search::record, this, "between"));
  }
}

std::vector<Choice> Search::choices() const {
  if (!failure_.empty() || (searched_.empty() && rejected_.empty() && !neighbours(space_, default_, 1).empty())) {
    return {};
  }
  // Fresh times alone decide, since a winner of many noisy trials owes part of its lead to luck.
  std::vector<Knobs> candidates{default_};
  candidates.append_range(std::views::keys(finals_));
  bool contested = !finalists().empty();
  Places places;
  std::vector<std::vector<double>> costs;
  std::vector<double> switch_costs;
  for (const auto& [place, at] : std::views::enumerate(representatives_)) {
    std::vector<double> own = map(candidates, [&](const Knobs& knobs) {
      return knobs == default_ ? 0 : at.weight * (std::log(ratio(finals_, knobs, place)) + margin);
    });
    bool raced = std::ranges::count(own, infinity) + 1 < std::ssize(own);
    if (contested ? !raced : !default_rates_.contains(place)) continue;
    switch_costs.push_back(!places.empty() && representatives_[places.back()].feature == at.feature ? infinity
                                                                                                    : variant_cost);
    places.push_back(place);
    costs.push_back(own);
  }
  if (places.empty()) return {};
  std::vector<int64_t> features = map(representatives_, &Representative::feature);
  std::vector<Choice> cells;
  for (auto [place, winner] : std::views::zip(places, cheapest_path(costs, switch_costs))) {
    cells.push_back({cell_around(features[place], features, feature_range(kernel_, space_)), candidates[winner]});
  }
  return cells;
}

double Search::typical_seconds() const {
  double total = 0, traffic = 0;
  for (const auto& [place, at] : std::views::enumerate(representatives_)) {
    // The rest of the range counts only for a kernel that no typical shape runs.
    double share = at.is_typical() ? at.weight - 1 : 1e-9;
    total += share * default_seconds(place);
    traffic += share;
  }
  return failure_.empty() ? total / traffic : 0;
}

Seconds Search::finishing_time() const {
  std::vector<Knobs> candidates = failure_.empty() ? finalists() : std::vector<Knobs>();
  double runs = least_runs * static_cast<double>(candidates.size() + 2);
  Seconds total{};
  for (size_t place = 0; place < representatives_.size(); ++place) {
    auto waits = [&](const Knobs& knobs) { return ratio(finals_, knobs, place) == infinity; };
    if (std::ranges::any_of(candidates, waits)) total += time_for_a_final + Seconds(2 * runs * default_seconds(place));
  }
  return total;
}

double Search::estimated_speedup() const {
  return 1 / geometric_mean(map(places_under(infinity, infinity),
                                [&](size_t place) { return ratio(searched_, best_at(place), place); }));
}

double Search::speedup(const Dispatch& dispatch) const {
  std::vector<double> ratios;
  for (const auto& [place, at] : std::views::enumerate(representatives_)) {
    ratios.push_back(ratio(finals_, dispatch[entry_for(dispatch, at.feature)].knobs, place));
  }
  std::erase(ratios, infinity);
  return 1 / geometric_mean(ratios);
}

}  // namespace gamut
