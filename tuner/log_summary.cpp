#include <gamut/support/files.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/internal/schema.h>
#include <gamut/tuner/log_tools.h>
#include <gamut/tuner/statistics.h>

#include <nlohmann/json.hpp>

namespace gamut {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view report_page =
#include <report_page.inc>
    ;

/// A kernel as one model uses it, with all that one machine has logged for it.
struct History {
  Json head;
  Knobs defaults;
  int64_t calls;
  std::optional<Bindings> typical;
  std::vector<LoggedTrial> trials;
  std::vector<Choice> choices;

  /// The trials that timed it alone at these sizes.
  std::vector<LoggedTrial> at(const Bindings& sizes) const {
    std::vector<LoggedTrial> found = trials;
    std::erase_if(found, [&](const LoggedTrial& row) {
      return row.trial.samples.empty() || row.trial.stage == "model" || row.trial.sizes != sizes;
    });
    return found;
  }

  std::optional<double> default_seconds(const Bindings& sizes) const {
    std::vector<double> seconds;
    for (const LoggedTrial& row : at(sizes)) seconds.push_back(row.trial.samples[0] / row.trial.relative);
    return seconds.empty() ? std::nullopt : std::optional(median(seconds));
  }

  /// The time of the choice over the default's, from the fresh times of its final race.
  std::optional<double> relative(const Bindings& sizes, int64_t feature) const {
    Knobs chosen = overlay(choices, defaults, {feature, feature}).front().knobs;
    if (chosen == defaults) return 1;
    std::vector<double> ratios;
    for (const LoggedTrial& row : at(sizes)) {
      if (row.trial.knobs == chosen && row.trial.stage == "final") ratios.push_back(row.trial.relative);
    }
    return ratios.empty() ? std::nullopt : std::optional(median(ratios));
  }
};

Json describe_choices(const History& history) {
  if (history.choices.empty()) return Json::array();
  Interval range = history.choices.front().range;
  for (const Choice& choice : history.choices) {
    range = {std::min(range.low, choice.range.low), std::max(range.high, choice.range.high)};
  }
  return map(choices_of(overlay(history.choices, history.defaults, range), range), [&](const Choice& choice) {
    return Json{{"low", choice.range.low},
                {"high", choice.range.high},
                {"knobs", to_string(choice.knobs)},
                {"default", choice.knobs == history.defaults}};
  });
}

Json describe_kernel(const History& history) {
  Json json = history.head;
  json.update({{"calls", history.calls},
               {"trials", history.trials.size()},
               {"choices", describe_choices(history)},
               {"failures", Json::array()},
               {"points", Json::array()},
               {"typical", nullptr}});
  std::map<std::pair<int64_t, Bindings>, int64_t> operations;
  for (const LoggedTrial& row : history.trials) {
    const Trial& trial = row.trial;
    if (trial.samples.empty()) {
      json["failures"].push_back(
          {{"knobs", to_string(trial.knobs)}, {"status", trial.status}, {"reason", trial.reason}});
    } else if (!trial.confirms()) {
      operations[{row.feature, trial.sizes}] = row.operations;
    }
  }
  std::vector<double> ratios;
  for (const auto& [place, count] : operations) {
    const auto& [feature, sizes] = place;
    double seconds = history.default_seconds(sizes).value_or(0);
    std::optional<double> relative = history.relative(sizes, feature);
    json["points"].push_back({{"sizes", to_string(sizes)},
                              {"feature", feature},
                              {"operations", count},
                              {"default_seconds", seconds},
                              {"tuned_seconds", relative ? Json(seconds * *relative) : Json()}});
    if (relative) ratios.push_back(*relative);
    if (sizes == history.typical) json["typical"] = json["points"].back();
  }
  json["speedup"] = ratios.empty() ? Json() : Json(1 / geometric_mean(ratios));
  return json;
}

/// The kernels' time at the typical shape, with the best schedules seen so far, against the time spent tuning.
Json describe_progress(std::span<const History> histories, const std::map<int64_t, Seconds>& run_starts) {
  std::multimap<Seconds, double> savings;
  double total = 0;
  for (const History& history : histories) {
    if (!history.typical) continue;
    double seconds = history.default_seconds(*history.typical).value_or(0) * static_cast<double>(history.calls),
           best = 1;
    total += seconds;
    for (const LoggedTrial& row : history.at(*history.typical)) {
      if (row.trial.stage != "search" || row.trial.relative >= best) continue;
      // What another model's run found was there from the start.
      Seconds when = run_starts.contains(row.run) ? run_starts.at(row.run) + row.elapsed : Seconds();
      savings.emplace(when, seconds * (std::exchange(best, row.trial.relative) - row.trial.relative));
    }
  }
  Json points = Json::array();
  if (total > 0) points.push_back({{"elapsed", 0}, {"seconds", total}});
  for (const auto& [when, saved] : savings) points.push_back({{"elapsed", when.count()}, {"seconds", total -= saved}});
  return points;
}

class Summary {
 public:
  explicit Summary(const std::filesystem::path& path) : log_(open_log(path, false)) {}

  Json json() {
    Json models = Json::array();
    log_.run(
        "SELECT machine, model, cpu, isa, threads, max(peak_gflops) "
        "FROM runs JOIN machines ON machines.id = machine GROUP BY machine, model ORDER BY min(started)",
        {}, [&](Database::Row row) {
          Json model{{"model", row.text(1)},
                     {"cpu", row.text(2)},
                     {"isa", row.text(3)},
                     {"threads", row.integer(4)},
                     {"peak_gflops", row.real(5) > 0 ? Json(row.real(5)) : Json()}};
          model.update(describe_model(row.integer(0), row.text(1)));
          models.push_back(model);
        });
    return {{"format_version", Log::format_version}, {"models", models}, {"warnings", warnings_}};
  }

 private:
  Json describe_model(int64_t machine, const std::string& model) {
    std::map<int64_t, Seconds> run_starts;
    Seconds spent{};
    int64_t trials = 0, latest = 0;
    log_.run(
        "SELECT runs.id, max(elapsed), count(elapsed), EXISTS (SELECT * FROM uses WHERE uses.run = runs.id) "
        "FROM runs LEFT JOIN trials ON runs.id = run WHERE machine = ? AND model = ? GROUP BY runs.id ORDER BY started",
        {machine, model}, [&](Database::Row row) {
          run_starts[row.integer(0)] = std::exchange(spent, spent + Seconds(row.real(1)));
          trials += row.integer(2);
          if (row.integer(3) != 0) latest = row.integer(0);
        });
    std::vector<History> histories = histories_of(latest, machine);
    return {{"runs", run_starts.size()},
            {"trials", trials},
            {"seconds", spent.count()},
            {"kernels", map(histories, describe_kernel)},
            {"progress", describe_progress(histories, run_starts)},
            {"latencies", latencies_of(machine, model)}};
  }

  std::vector<History> histories_of(int64_t run, int64_t machine) {
    std::vector<History> histories;
    Complain complain = [&](const std::string& message) { warnings_.insert(message); };
    log_.run(
        "SELECT kernel, summary, template, feature, defaults, calls, sizes, sizes IS NULL "
        "FROM uses JOIN kernels ON kernels.id = kernel WHERE run = ? ORDER BY uses.rowid",
        {run}, [&](Database::Row row) {
          Subject subject{row.integer(0), machine, row.text(2)};
          histories.push_back(
              {{{"id", subject.kernel}, {"summary", row.text(1)}, {"template", row.text(2)}, {"feature", row.text(3)}},
               parse_bindings(row.text(4)).value_or(Knobs{}),
               row.integer(5),
               row.integer(7) != 0 ? std::nullopt : parse_bindings(row.text(6)),
               read_trials(log_, subject, complain),
               map(read_choices(log_, subject, complain), &LoggedChoice::choice)});
        });
    return histories;
  }

  Json latencies_of(int64_t machine, const std::string& model) const {
    Json points = Json::array();
    // SQLite takes the other columns from the row that has the maximum.
    log_.run(
        "SELECT function, shape, operations, default_seconds, tuned_seconds, max(started) "
        "FROM latencies JOIN runs ON runs.id = run WHERE machine = ? AND model = ? GROUP BY function, shape ORDER BY "
        "operations",
        {machine, model}, [&](Database::Row row) {
          points.push_back({{"function", row.text(0)},
                            {"shape", row.text(1)},
                            {"operations", row.real(2)},
                            {"default_seconds", row.real(3)},
                            {"tuned_seconds", row.real(4)}});
        });
    return points;
  }

  Database log_;
  std::set<std::string> warnings_;
};

}  // namespace

std::string summarize_log(const std::filesystem::path& log) {
  return Summary(log).json().dump(1, ' ', false, Json::error_handler_t::replace);
}

void report_log(const std::filesystem::path& log, const std::filesystem::path& page) {
  refuse_to_overwrite(page, log);
  std::string data;
  // No name in the data may end the script element that holds it.
  for (char character : summarize_log(log)) data += character == '<' ? "\\u003c" : std::string(1, character);
  constexpr std::string_view slot = "THE_SUMMARY";
  OutputFile file(page);
  file.write(std::string(report_page).replace(report_page.find(slot), slot.size(), data));
  file.commit();
}

}  // namespace gamut
