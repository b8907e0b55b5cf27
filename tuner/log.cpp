#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/internal/schema.h>
#include <gamut/tuner/statistics.h>

namespace gamut {
namespace {

using Value = Database::Value;

/// From `feature` to `samples`, which only a timed trial has.
std::vector<Value> measurements(const Kernel& kernel, const Space& space, const Trial& trial) {
  if (trial.samples.empty()) return std::vector<Value>(5);
  std::string samples = join(trial.samples, ",", [](double seconds) { return fmt::format("{:.4g}", seconds); });
  return {evaluate(space.feature, trial.sizes), evaluate(kernel.work(), trial.sizes), median(trial.samples),
          trial.relative, "[" + samples + "]"};
}

}  // namespace

Dispatch overlay(std::span<const Choice> choices, const Knobs& otherwise, Interval range) {
  std::set<int64_t> ends{range.high};
  for (const Choice& choice : choices) {
    if (choice.range.low > range.low) ends.insert(std::min(choice.range.low - 1, range.high));
    if (choice.range.high >= range.low) ends.insert(std::min(choice.range.high, range.high));
  }
  Dispatch dispatch;
  for (int64_t end : ends) {
    auto choice =
        std::ranges::find_if(choices, [&](const Choice& one) { return one.range.low <= end && end <= one.range.high; });
    const Knobs& knobs = choice == choices.end() ? otherwise : choice->knobs;
    if (!dispatch.empty() && dispatch.back().knobs == knobs) dispatch.pop_back();
    dispatch.push_back({end, knobs});
  }
  return dispatch;
}

size_t entry_for(const Dispatch& dispatch, int64_t feature) {
  return std::ranges::lower_bound(dispatch.begin(), dispatch.end() - 1, feature, {}, &DispatchEntry::up_to) -
         dispatch.begin();
}

std::vector<Choice> choices_of(const Dispatch& dispatch, Interval range) {
  std::vector<Choice> choices;
  for (const DispatchEntry& entry : dispatch) {
    choices.push_back({{choices.empty() ? range.low : choices.back().range.high + 1, entry.up_to}, entry.knobs});
  }
  return choices;
}

Log::Log(const std::filesystem::path& path, Machine machine)
    : database_(std::make_shared<Database>(open_log(path, false))), machine_(std::move(machine)) {}

Log::Log(const std::filesystem::path& path, Machine machine, const Run& run)
    : database_(std::make_shared<Database>(open_log(path, true))), machine_(std::move(machine)), start_(run.start) {
  database_->transaction([&] {
    database_->run("INSERT OR IGNORE INTO machines (cpu, isa, threads) VALUES (?, ?, ?)",
                   {machine_.cpu, machine_.isa, machine_.threads});
    run_ = database_->integer(
        "INSERT INTO runs (machine, model, seed, budget, gamut_version) VALUES (?, ?, ?, ?, ?) RETURNING id",
        {find_machine(), run.model, static_cast<int64_t>(run.seed), run.budget.count(), GAMUT_VERSION});
  });
}

int64_t Log::find(const Kernel& kernel) const {
  return database_->integer("SELECT id FROM kernels WHERE structure = ?", {kernel.structure()});
}

int64_t Log::id_for(const Kernel& kernel) {
  database_->run("INSERT OR IGNORE INTO kernels (summary, structure) VALUES (?, ?)",
                 {kernel.summary, kernel.structure()});
  return find(kernel);
}

int64_t Log::find_machine() const {
  return database_->integer("SELECT id FROM machines WHERE cpu = ? AND isa = ? AND threads = ?",
                            {machine_.cpu, machine_.isa, machine_.threads});
}

Subject Log::subject(const Kernel& kernel, const Space& space) const {
  return {find(kernel), find_machine(), space.name};
}

void Log::add_uses(std::span<const Use> uses) {
  database_->transaction([&] {
    for (const Use& use : uses) {
      database_->run("INSERT OR IGNORE INTO uses VALUES (?, ?, ?, ?, ?, ?, ?)",
                     {run_, id_for(*use.kernel), use.space->name, to_string(use.space->initial()), use.feature,
                      use.calls, use.sizes ? to_string(*use.sizes) : Value()});
    }
  });
}

void Log::set_peak(double operations_per_second) {
  database_->run("UPDATE runs SET peak_gflops = ? WHERE id = ?", {operations_per_second / 1e9, run_});
}

void Log::add(const Kernel& kernel, const Space& space, std::span<const Trial> trials) {
  if (trials.empty()) return;
  ++races_;
  database_->transaction([&] {
    int64_t id = id_for(kernel);
    for (const Trial& trial : trials) {
      std::vector<Value> values{run_,
                                races_,
                                Seconds(Clock::now() - start_).count(),
                                id,
                                space.name,
                                trial.stage,
                                to_string(trial.knobs),
                                to_string(trial.sizes),
                                trial.status,
                                trial.reason.empty() ? Value() : trial.reason};
      values.append_range(measurements(kernel, space, trial));
      database_->run(
          "INSERT INTO trials (run, race, elapsed, kernel, template, stage, knobs, sizes, status, reason, feature, "
          "operations, seconds, relative, samples) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
          values);
    }
  });
}

void Log::choose(const Kernel& kernel, const Space& space, std::span<const Choice> choices) {
  database_->transaction([&] {
    int64_t id = id_for(kernel);
    for (const Choice& choice : choices) {
      database_->run(
          "REPLACE INTO choices (run, kernel, template, feature, low, high, knobs) VALUES (?, ?, ?, ?, ?, ?, ?)",
          {run_, id, space.name, to_string(space.feature), choice.range.low, choice.range.high,
           to_string(choice.knobs)});
    }
  });
}

void Log::add_latencies(std::span<const Latency> latencies) {
  database_->transaction([&] {
    for (const Latency& one : latencies) {
      database_->run(
          "REPLACE INTO latencies VALUES (?, ?, ?, ?, ?, ?)",
          {run_, one.function, to_string(one.shape), one.operations, one.default_seconds, one.tuned_seconds});
    }
  });
}

std::vector<Trial> Log::trials(const Kernel& kernel, const Space& space) {
  std::vector<Trial> found;
  auto complain = [&](const std::string& message) { warnings_.insert(message); };
  for (LoggedTrial& row : read_trials(*database_, subject(kernel, space), complain)) {
    if (row.version != GAMUT_VERSION) continue;
    auto is_given = [&](const Symbol& size) { return row.trial.sizes.contains(size.name); };
    if (space.contains(row.trial.knobs) && (row.trial.samples.empty() || std::ranges::all_of(kernel.sizes, is_given))) {
      found.push_back(std::move(row.trial));
    } else {
      complain(fmt::format("skipped row {} of trials: its knobs or sizes are not its kernel's", row.id));
    }
  }
  return found;
}

std::vector<Choice> Log::choices(const Kernel& kernel, const Space& space, Interval range) {
  std::vector<Choice> found;
  auto complain = [&](const std::string& message) { warnings_.insert(message); };
  for (const auto& [id, feature, choice] : read_choices(*database_, subject(kernel, space), complain)) {
    if (!space.contains(choice.knobs) || feature != to_string(space.feature)) {
      complain(
          fmt::format("skipped row {} of choices: the template '{}' has no such knobs or feature", id, space.name));
    } else if (choice.range.low <= range.high && choice.range.high >= range.low) {
      found.push_back(choice);
    }
  }
  return found;
}

std::optional<Dispatch> Log::dispatch(const Kernel& kernel, const Space& space, Interval range) {
  std::vector<Choice> found = choices(kernel, space, range);
  return found.empty() ? std::nullopt : std::optional(overlay(found, space.initial(), range));
}

std::vector<Machine> Log::other_machines() const {
  std::vector<Machine> machines;
  database_->run(
      "SELECT cpu, isa, threads FROM machines "
      "WHERE id != ? AND id IN (SELECT machine FROM choices JOIN runs ON runs.id = run)",
      {find_machine()}, [&](Database::Row row) { machines.push_back({row.text(0), row.text(1), row.integer(2)}); });
  return machines;
}

std::string to_string(const Machine& machine) {
  return fmt::format("{}, {}, --threads {}", machine.cpu, machine.isa, machine.threads);
}

}  // namespace gamut
