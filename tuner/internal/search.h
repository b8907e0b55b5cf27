#pragma once

#include <gamut/tuner/internal/rig.h>

#include <set>

namespace gamut {

/// The search for one kernel's best knobs: a descent from the default at each cheap representative, then a final
/// race among the winners at all of them. All that it knows is in the log, so it takes up where any other left off.
/// Whatever measures may throw `OutOfTime`.
class Search {
 public:
  Search(const Kernel& kernel, const Space& space, std::vector<Representative> representatives, Workshop& shop,
         Log& log, uint64_t seed);

  /// Checks and times the default, which tells what the other steps will cost.
  void start();
  /// Tries up to `limit` more candidates, and gives how many. 0 means that there is nothing left to try.
  int64_t step(int64_t limit);
  /// Races the finalists with the default, at as many representatives as about `time` allows.
  void race_finalists(Seconds time);
  /// Races each choice of `dispatch` with the default at those of `sizes` that it serves and that are cheap, unless the
  /// log has such times. A tile may have won only because it divides the representatives.
  void try_between(const Dispatch& dispatch, std::span<const Representative> sizes);
  /// For the parts of the range that were measured.
  std::vector<Choice> choices() const;

  /// Why the kernel cannot be tuned, if its default failed.
  const std::string& failure() const { return failure_; }
  /// The default's time, summed over the typical sizes by their share of the traffic.
  double typical_seconds() const;
  /// The time that the rest of the final race takes.
  Seconds finishing_time() const;
  /// The default's time over the best seen, as a geometric mean across the range.
  double estimated_speedup() const;
  /// The same for a dispatch, by the fresh times of the final race.
  double speedup(const Dispatch& dispatch) const;
  int64_t trial_count() const { return trial_count_; }

 private:
  /// Positions among the representatives.
  using Places = std::vector<size_t>;
  /// By candidate and place: times relative to the default's.
  using Ratios = std::map<Knobs, std::map<size_t, std::vector<double>>>;

  void record(const std::string& stage, std::vector<Trial> trials);
  /// Screens the candidates and races the sound ones with the default.
  void measure(const std::string& stage, std::vector<Knobs> candidates, const Places& places, Seconds time);
  /// The same, leaving out what the stage has already measured.
  void measure_missing(const std::string& stage, std::span<const Knobs> candidates, const Places& places, Seconds time);
  void learn(std::span<const Trial> trials);
  std::optional<size_t> place_of(const Bindings& sizes) const;
  /// Time relative to the default's, or infinity if it is not known.
  double ratio(const Ratios& ratios, const Knobs& knobs, size_t place) const;
  /// The same for the search, with the default's advantage.
  double score(const Knobs& knobs, size_t place) const;
  Knobs best_at(size_t place) const;
  std::vector<Knobs> finalists() const;
  /// The default's time, from the nearest size if it was not timed here.
  double default_seconds(size_t place) const;
  double default_seconds_for(int64_t work) const;
  /// Cheapest first, and always at least one.
  Places places_under(double seconds, double seconds_if_typical) const;

  const Kernel& kernel_;
  const Space& space_;
  std::vector<Representative> representatives_;
  Rig rig_;
  /// Those of this kernel's template.
  std::map<const Kernel*, Knobs>& improvements_;
  Log& log_;
  std::mt19937_64 random_;
  const Knobs default_ = space_.initial();
  Ratios searched_, finals_;
  std::set<Knobs> rejected_;
  /// Candidates, and the places at which their output was right.
  std::map<Knobs, std::set<size_t>> checked_;
  /// Choices, and the sizes between representatives at which they have been timed.
  std::set<std::pair<Knobs, Bindings>> tried_between_;
  /// By place: the default's seconds for each operation.
  std::map<size_t, double> default_rates_;
  std::string failure_;
  int64_t trial_count_ = 0;
};

}  // namespace gamut
