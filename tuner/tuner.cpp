#include <gamut/ir/ranges.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/internal/confirmation.h>
#include <gamut/tuner/internal/peak.h>
#include <gamut/tuner/internal/search.h>
#include <gamut/tuner/tuner.h>

#include <list>
#include <ranges>

namespace gamut {
namespace {

/// The most of the time that starting the searches, and their final races, may each take from the searches.
constexpr double starting_part = 0.3, finals_part = 0.3;
/// The parts of the budget that are kept for confirming the choices between representatives and in the model, and the
/// most that each takes.
constexpr double between_part = 0.06, confirming_part = 0.12;
constexpr Seconds longest_confirming{30};

std::vector<KernelTuning> survey(const Program& program) {
  std::vector<KernelTuning> kernels =
      map(program.kernels, [](const Kernel& kernel) { return KernelTuning{kernel.summary}; });
  Shape work = map(program.kernels, &Kernel::work);
  double total = 0;
  for (const Routine& routine : program.routines) {
    Bindings shape = typical_shapes(routine.signature).front().sizes;
    for (const KernelCall& call : routine.calls) {
      auto operations =
          static_cast<double>(evaluate(work[call.kernel], sizes_of_call(program.kernels[call.kernel], call, shape)));
      ++kernels[call.kernel].calls;
      if (!call.when.holds(shape)) continue;
      kernels[call.kernel].share += operations;
      total += operations;
    }
  }
  for (KernelTuning& kernel : kernels) kernel.share /= std::max(total, 1.0);
  return kernels;
}

std::string flag_to_bound(const Program& program, const std::string& dim) {
  auto has_it = [&](const Routine& routine) { return routine.signature.facts.find(dim) != nullptr; };
  return range_flag(std::ranges::find_if(program.routines, has_it)->signature.facts.symbol(dim), "MIN:OPT:MAX");
}

/// Gives each kernel's search a part of the budget that follows its part of the model's time.
class Tuner {
 public:
  Tuner(const Build& defaults, std::span<const Space> spaces, Compiler& compiler, Log& log, const TuningLimits& limits)
      : defaults_(defaults),
        spaces_(spaces),
        log_(log),
        limits_(limits),
        shop_{compiler, DataPool(program_, limits.seed), limits.threads, end_} {}

  Tuning run() {
    std::vector<std::vector<Representative>> sizes = representatives(program_, spaces_);
    std::vector<size_t> order = note_kernels(sizes);
    // Running the model would time its unbounded kernels too.
    Seconds confirming =
        result_.unbounded.empty() ? std::min(limits_.budget * confirming_part, longest_confirming) : Seconds();
    Deadline chosen = end_ - confirming - std::min(limits_.budget * between_part, longest_confirming);
    until(chosen, [&] {
      if (order.empty()) return;
      // All at once, on all cores. Confirming needs even those of kernels that are not tuned.
      if (result_.unbounded.empty()) shop_.compiler.compile(defaults_, shop_.deadline);
      log_.set_peak(measure_peak(shop_.compiler.target(), limits_.threads));
      result_.converged = search(order, sizes);
    });
    race_finalists(chosen);
    try_between(end_ - confirming / 2);
    choose(confirming);
    return std::move(result_);
  }

 private:
  struct Entry {
    size_t kernel;
    Search search;
    Seconds spent{};
    bool exhausted = false;
    std::vector<Choice> choices{};
  };

  void until(Deadline deadline, const std::function<void()>& work) try {
    shop_.deadline = deadline;
    work();
  } catch (const OutOfTime&) {  // NOLINT(bugprone-empty-catch): what was measured is in the log
  }

  Seconds left() const { return shop_.deadline - Clock::now(); }
  double seconds_of(const Entry& entry) const {
    return entry.search.typical_seconds() * static_cast<double>(result_.kernels[entry.kernel].calls);
  }

  /// Logs how the model uses each kernel, and gives those to measure, the largest first.
  std::vector<size_t> note_kernels(const std::vector<std::vector<Representative>>& sizes) {
    std::vector<Use> uses;
    std::vector<size_t> order;
    for (size_t kernel = 0; kernel < spaces_.size(); ++kernel) {
      uses.push_back({&program_.kernels[kernel],
                      &spaces_[kernel],
                      feature_text(program_, kernel, spaces_[kernel]),
                      result_.kernels[kernel].calls,
                      {}});
      if (sizes[kernel].empty()) {
        note_unmeasured(kernel);
        continue;
      }
      uses.back().sizes = std::ranges::max(sizes[kernel], {}, &Representative::weight).sizes;
      order.push_back(kernel);
    }
    log_.add_uses(uses);
    std::ranges::sort(order, {}, [&](size_t kernel) { return std::pair(-result_.kernels[kernel].share, kernel); });
    return order;
  }

  void note_unmeasured(size_t kernel) {
    KernelTuning& report = result_.kernels[kernel];
    report.unbounded_dims = unbounded_dims(program_, kernel);
    report.status = report.unbounded_dims.empty() ? "not reached" : "unbounded";
    if (report.unbounded_dims.empty()) return;
    for (const std::string& name : report.unbounded_dims) {
      UnboundedDim* dim = find_named(result_.unbounded, name);
      if (!dim) dim = &result_.unbounded.emplace_back(name, flag_to_bound(program_, name));
      ++dim->kernels;
      dim->share += report.share;
    }
    report.reason = fmt::format("not measured, because there is no upper bound on {}", join(report.unbounded_dims));
    const Space& space = spaces_[kernel];
    if (!contains(log_.trials(program_.kernels[kernel], space), report.reason, &Trial::reason)) {
      log_.add(program_.kernels[kernel], space,
               std::array{Trial{.knobs = space.initial(), .status = report.status, .reason = report.reason}});
    }
  }

  Seconds finishing_time() const {
    Seconds total{};
    for (const Entry& entry : entries_) total += entry.search.finishing_time();
    return total;
  }

  /// Says whether every search ran out of candidates.
  bool search(std::span<const size_t> order, const std::vector<std::vector<Representative>>& sizes) {
    // Starting a search costs time too, and the smallest kernels are the ones to wait.
    auto start_some = [&, end = Clock::now() + left() * starting_part](bool regardless) {
      while (entries_.size() < order.size() && (std::exchange(regardless, false) || Clock::now() < end)) {
        size_t kernel = order[entries_.size()];
        Entry& entry = entries_.emplace_back(kernel, Search(program_.kernels[kernel], spaces_[kernel], sizes[kernel],
                                                            shop_, log_, limits_.seed + kernel));
        entry.search.start();
        report();
      }
    };
    start_some(true);
    Deadline end = shop_.deadline;
    Seconds most_for_finals = left() * finals_part;
    // Even the smallest kernel gets a turn, once the others have had many.
    double least_weight = 0;
    for (const Entry& entry : entries_) least_weight += seconds_of(entry) / 200;
    for (int64_t allowed = limits_.candidates.value_or(INT64_MAX); allowed > 0;) {
      shop_.deadline = end - std::min(finishing_time(), most_for_finals);
      auto next = std::ranges::min_element(entries_, {}, [&](const Entry& entry) {
        return std::pair(entry.exhausted, (entry.spent.count() + 0.5) / (seconds_of(entry) + least_weight));
      });
      if (next->exhausted) {
        if (entries_.size() == order.size()) return true;
        start_some(true);
        continue;
      }
      auto before = Clock::now();
      int64_t tried = next->search.step(allowed);
      allowed -= tried;
      next->exhausted = tried == 0;
      next->spent += Clock::now() - before;
      report();
    }
    return false;
  }

  void race_finalists(Deadline end) {
    entries_.sort([&](const Entry& a, const Entry& b) { return seconds_of(a) > seconds_of(b); });
    Seconds wanted = finishing_time();
    until(end, [&] {
      for (Entry& entry : entries_) {
        Seconds own = entry.search.finishing_time();
        if (own == Seconds()) continue;
        constexpr Seconds shortest{0.5};
        entry.search.race_finalists(
            std::clamp(left() * (own / std::max(wanted, own)), shortest, std::max(4 * own, shortest)));
        wanted -= own;
        report();
      }
    });
  }

  /// The search's choices, over those that the log has.
  Dispatch proposal(size_t kernel) const {
    auto entry = std::ranges::find(entries_, kernel, &Entry::kernel);
    std::vector<Choice> all = entry == entries_.end() ? std::vector<Choice>() : entry->choices;
    all.append_range(log_.choices(program_.kernels[kernel], spaces_[kernel], range_of(kernel)));
    return overlay(all, spaces_[kernel].initial(), range_of(kernel));
  }

  /// Takes each search's choices, if there is time to try them between its representatives.
  void try_between(Deadline end) {
    FineSizes sizes(program_);
    for (Entry& entry : entries_) {
      const Space& space = spaces_[entry.kernel];
      entry.choices = entry.search.choices();
      if (std::ranges::all_of(entry.choices, [&](const Choice& one) { return one.knobs == space.initial(); })) continue;
      Dispatch dispatch = proposal(entry.kernel);
      entry.choices.clear();
      until(end, [&] {
        if (left() <= Seconds()) return;
        entry.search.try_between(dispatch, sizes.of(entry.kernel, space));
        entry.choices = entry.search.choices();
        report();
      });
    }
  }

  /// Logs the searches' choices, but for where they were no faster than the default, alone or within the whole model.
  void choose(Seconds confirming) {
    std::vector<Dispatch> dispatches =
        map(std::views::iota(0UZ, spaces_.size()), [&](size_t kernel) { return proposal(kernel); });
    Confirmation confirmation(defaults_, spaces_, dispatches, log_);
    if (confirming > Seconds() && !entries_.empty()) {
      until(end_, [&] { confirmation.run(shop_, std::min(left(), 2 * confirming), [&] { report(); }); });
    }
    dispatches = confirmation.conclude();
    for (const Entry& entry : entries_) {
      conclude(entry, dispatches[entry.kernel]);
      result_.trials += result_.kernels[entry.kernel].trials =
          entry.search.trial_count() + confirmation.trial_count(entry.kernel);
    }
  }

  Interval range_of(size_t kernel) const { return feature_range(program_.kernels[kernel], spaces_[kernel]); }

  void conclude(const Entry& entry, const Dispatch& dispatch) {
    bool decided = !entry.choices.empty();
    const Kernel& kernel = program_.kernels[entry.kernel];
    const Space& space = spaces_[entry.kernel];
    Interval range = range_of(entry.kernel);
    if (decided && log_.dispatch(kernel, space, range) != dispatch) {
      log_.choose(kernel, space, choices_of(dispatch, range));
    }
    KernelTuning& report = result_.kernels[entry.kernel];
    report.reason = entry.search.failure();
    if (decided || !report.reason.empty()) report.status = decided ? "tuned" : "failed";
    report.speedup = entry.search.speedup(dispatch);
  }

  void report() const {
    if (!limits_.progress) return;
    double before = 0, after = 0;
    int64_t trials = 0;
    for (const Entry& entry : entries_) {
      before += seconds_of(entry);
      after += seconds_of(entry) / entry.search.estimated_speedup();
      trials += entry.search.trial_count();
    }
    limits_.progress({Clock::now() - limits_.start, limits_.budget, trials, after > 0 ? before / after : 1});
  }

  const Build& defaults_;
  const Program& program_ = defaults_.program;
  std::span<const Space> spaces_;
  Log& log_;
  const TuningLimits& limits_;
  Deadline end_ = limits_.start + limits_.budget;
  Workshop shop_;
  Tuning result_{survey(program_)};
  std::list<Entry> entries_;
};

}  // namespace

Tuning tune_kernels(const Build& defaults, std::span<const Space> spaces, Compiler& compiler, Log& log,
                    const TuningLimits& limits) {
  return Tuner(defaults, spaces, compiler, log, limits).run();
}

}  // namespace gamut
