#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/internal/confirm.h>
#include <gamut/tuner/internal/search.h>
#include <gamut/tuner/tuner.h>

#include <cmath>
#include <list>

namespace gamut {
namespace {

using Clock = std::chrono::steady_clock;

/// The most of the time that final races may take from the search.
constexpr double finals_part = 0.3;
/// The part of the budget that is kept for confirming the choices in the model, and the most that this takes.
constexpr double confirming_part = 0.1;
constexpr Seconds longest_confirming{5};

double geometric_mean(std::span<const double> values) {
  double total = 0;
  for (double value : values) total += std::log(value);
  return std::exp(total / static_cast<double>(values.size()));
}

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

/// Gives each kernel's search a part of the budget that follows its part of the model's time.
class Tuner {
 public:
  Tuner(const Build& defaults, std::span<const Space> spaces, Compiler& compiler, Log& log, const TuningLimits& limits)
      : defaults_(defaults),
        spaces_(spaces),
        compiler_(compiler),
        log_(log),
        limits_(limits),
        data_(program_, limits.seed) {}

  Tuning run() {
    std::vector<size_t> order;
    for (size_t kernel = 0; kernel < spaces_.size(); ++kernel) {
      if (!log_if_unbounded(kernel)) order.push_back(kernel);
    }
    std::ranges::sort(order, {}, [&](size_t kernel) { return std::pair(-result_.kernels[kernel].share, kernel); });
    // Running the model would time its unbounded kernels too.
    if (order.size() == spaces_.size()) reserved_ = std::min(limits_.budget * confirming_part, longest_confirming);
    // Starting a search costs time too, and the smallest kernels are the ones to go without.
    Seconds starting_time = left() * finals_part;
    size_t started = 0;
    for (auto first = Clock::now(); started < order.size() && Clock::now() - first < starting_time;) {
      start(order[started++]);
    }
    result_.converged = search() && started == order.size();
    finish();
    if (started == spaces_.size()) confirm();
    return std::move(result_);
  }

 private:
  struct Entry {
    KernelTuning& report;
    Search search;
    Seconds spent{};
    bool exhausted = false;

    double seconds() const { return search.typical_seconds() * static_cast<double>(report.calls); }
  };

  Seconds left() const { return limits_.budget - reserved_ - elapsed(); }
  Seconds elapsed() const { return Clock::now() - limits_.start; }

  bool log_if_unbounded(size_t kernel) {
    KernelTuning& report = result_.kernels[kernel];
    report.unbounded_dims = unbounded_dims(program_, kernel);
    if (report.unbounded_dims.empty()) return false;
    report.status = "unbounded";
    report.reason = fmt::format("not measured, because there is no upper bound on {}", join(report.unbounded_dims));
    const Space& space = spaces_[kernel];
    if (!contains(map(log_.trials(program_.kernels[kernel], space), &Trial::reason), report.reason)) {
      log_.add(program_.kernels[kernel], space,
               std::array{Trial{.knobs = space.initial(), .status = report.status, .reason = report.reason}});
    }
    return true;
  }

  void start(size_t index) {
    const Kernel& kernel = program_.kernels[index];
    const Space& space = spaces_[index];
    std::vector<Representative> sizes = representatives(program_, index, space);
    if (sizes.empty()) {
      result_.kernels[index].status = "not reached";
      return;
    }
    Rig rig(kernel, space, compiler_, data_, limits_.threads);
    Entry& entry = entries_.emplace_back(
        Entry{result_.kernels[index], Search(kernel, space, sizes, rig, log_, limits_.seed + index)});
    entry.search.start();
    report(entry);
  }

  Seconds finishing_time() const {
    Seconds total{};
    for (const Entry& entry : entries_) total += entry.search.finishing_time();
    return total;
  }

  /// Says whether every search ran out of candidates.
  bool search() {
    Seconds most_for_finals = left() * finals_part, longest_step{};
    // Even the smallest kernel gets a turn, once the others have had many.
    double least_weight = 0;
    for (const Entry& entry : entries_) least_weight += entry.seconds() / 50;
    for (int64_t allowed = limits_.candidates.value_or(INT64_MAX); allowed > 0;) {
      auto next = std::ranges::min_element(entries_, {}, [&](const Entry& entry) {
        return std::pair(entry.exhausted, (entry.spent.count() + 0.5) / (entry.seconds() + least_weight));
      });
      if (next == entries_.end() || next->exhausted) return true;
      if (left() < longest_step + std::min(finishing_time(), most_for_finals)) break;
      auto before = Clock::now();
      int64_t tried = next->search.step(allowed);
      Seconds took = Clock::now() - before;
      allowed -= tried;
      next->exhausted = tried == 0;
      next->spent += took;
      longest_step = std::max(longest_step, took);
      report(*next);
    }
    return false;
  }

  void finish() {
    entries_.sort([](const Entry& a, const Entry& b) { return a.seconds() > b.seconds(); });
    Seconds wanted = finishing_time();
    for (Entry& entry : entries_) {
      Seconds own = entry.search.finishing_time();
      constexpr Seconds shortest{0.2};
      if (left() > shortest && entry.search.has_result()) {
        entry.search.finish(
            std::clamp(left() * (own / std::max(wanted, shortest)), shortest, std::max(4 * own, shortest)));
        entry.report.status = "tuned";
        entry.report.speedup = entry.search.speedup();
      }
      wanted -= own;
      entry.report.reason = entry.search.failure();
      if (!entry.report.reason.empty()) entry.report.status = "failed";
      report(entry);
    }
  }

  /// Takes back each choice that is no faster than the default within the whole model.
  void confirm() {
    std::vector<Interval> ranges;
    std::vector<Dispatch> dispatches;
    bool any_changed = false;
    for (const Space& space : spaces_) {
      const Kernel& kernel = program_.kernels[ranges.size()];
      Interval range = ranges.emplace_back(feature_range(kernel, space));
      Dispatch plain{{range.high, space.initial()}};
      any_changed |= dispatches.emplace_back(log_.dispatch(kernel, space, range).value_or(plain)) != plain;
    }
    if (!any_changed) return;

    std::map<size_t, std::vector<double>> kept;
    for (const auto& [id, ratios] :
         time_in_model(defaults_, spaces_, dispatches, compiler_, limits_.threads, reserved_)) {
      const auto& [kernel, entry] = id;
      const Dispatch& dispatch = dispatches[kernel];
      bool is_default = dispatch[entry].knobs == spaces_[kernel].initial(), slower = geometric_mean(ratios) >= 1;
      kept[kernel].append_range(is_default || slower ? std::vector<double>(ratios.size(), 1) : ratios);
      if (is_default || !slower) continue;
      Interval sizes{entry == 0 ? ranges[kernel].low : dispatch[entry - 1].up_to + 1, dispatch[entry].up_to};
      log_.choose(program_.kernels[kernel], spaces_[kernel], std::array{Choice{sizes, spaces_[kernel].initial()}});
    }
    for (const auto& [kernel, ratios] : kept) result_.kernels[kernel].speedup = 1 / geometric_mean(ratios);
  }

  void report(Entry& latest) {
    result_.trials += latest.search.trial_count() - std::exchange(latest.report.trials, latest.search.trial_count());
    double before = 0, after = 0;
    for (const Entry& entry : entries_) {
      before += entry.seconds();
      after += entry.seconds() / entry.search.speedup();
    }
    if (limits_.progress) {
      limits_.progress(
          {elapsed(), limits_.budget, result_.trials, latest.report.summary, after > 0 ? before / after : 1});
    }
  }

  const Build& defaults_;
  const Program& program_ = defaults_.program;
  std::span<const Space> spaces_;
  Compiler& compiler_;
  Log& log_;
  const TuningLimits& limits_;
  DataPool data_;
  Tuning result_{survey(program_)};
  std::list<Entry> entries_;
  Seconds reserved_{};
};

}  // namespace

Tuning tune_kernels(const Build& defaults, std::span<const Space> spaces, Compiler& compiler, Log& log,
                    const TuningLimits& limits) {
  return Tuner(defaults, spaces, compiler, log, limits).run();
}

}  // namespace gamut
