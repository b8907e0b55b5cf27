#include <gamut/support/format.h>
#include <gamut/support/text.h>
#include <gamut/tuner/internal/schema.h>

#include <cmath>

namespace gamut {
namespace {

constexpr int64_t application_id = 0x67616d75;  // "gamu"

// Each table is unique in columns that mean the same in every log, which lets a merge be repeated.
constexpr std::array schema{
    R"(CREATE TABLE machines (
  id INTEGER PRIMARY KEY,
  cpu TEXT NOT NULL,
  isa TEXT NOT NULL,
  threads INTEGER NOT NULL,
  UNIQUE (cpu, isa, threads)))",
    R"(CREATE TABLE kernels (
  id INTEGER PRIMARY KEY,
  summary TEXT NOT NULL,
  structure TEXT NOT NULL UNIQUE))",
    R"(CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  token TEXT NOT NULL UNIQUE DEFAULT (hex(randomblob(8))),
  machine INTEGER NOT NULL REFERENCES machines,
  model TEXT NOT NULL,
  seed INTEGER NOT NULL,
  budget REAL NOT NULL,
  peak_gflops REAL,
  gamut_version TEXT NOT NULL,
  started TEXT NOT NULL DEFAULT (strftime('%Y-%m-%d %H:%M:%f'))))",
    R"(CREATE TABLE uses (
  run INTEGER NOT NULL REFERENCES runs,
  kernel INTEGER NOT NULL REFERENCES kernels,
  template TEXT NOT NULL,
  defaults TEXT NOT NULL,
  feature TEXT NOT NULL,
  calls INTEGER NOT NULL,
  sizes TEXT,
  UNIQUE (run, kernel)))",
    R"(CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  race INTEGER NOT NULL,
  elapsed REAL NOT NULL,
  kernel INTEGER NOT NULL REFERENCES kernels,
  template TEXT NOT NULL,
  stage TEXT NOT NULL,
  knobs TEXT NOT NULL,
  sizes TEXT NOT NULL,
  feature INTEGER,
  operations INTEGER,
  status TEXT NOT NULL,
  reason TEXT,
  seconds REAL,
  relative REAL,
  samples TEXT,
  UNIQUE (kernel, run, race, knobs, sizes)))",
    R"(CREATE TABLE choices (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  kernel INTEGER NOT NULL REFERENCES kernels,
  template TEXT NOT NULL,
  feature TEXT NOT NULL,
  low INTEGER NOT NULL,
  high INTEGER NOT NULL,
  knobs TEXT NOT NULL,
  UNIQUE (kernel, run, low, high, knobs)))",
    R"(CREATE TABLE latencies (
  run INTEGER NOT NULL REFERENCES runs,
  function TEXT NOT NULL,
  shape TEXT NOT NULL,
  operations REAL NOT NULL,
  default_seconds REAL NOT NULL,
  tuned_seconds REAL NOT NULL,
  UNIQUE (run, function, shape)))",
    R"(CREATE VIEW timings AS
  SELECT model, cpu, threads, summary, kernel, stage, knobs, sizes, seconds, relative,
         operations / seconds / 1e9 AS gflops
  FROM trials JOIN runs ON runs.id = run JOIN machines ON machines.id = machine JOIN kernels ON kernels.id = kernel
  WHERE status = 'ok')",
};

bool is_positive(double value) { return std::isfinite(value) && value > 0; }

}  // namespace

Database open_log(const std::filesystem::path& path, bool writable) {
  if (!writable && !exists(path)) fail("the log {} does not exist; make it with `gamut tune`", path.string());
  Database log(path, writable);
  if (writable) {
    log.transaction([&] {
      if (log.integer("SELECT count(*) FROM sqlite_master") > 0) return;
      for (const char* statement : schema) log.run(statement);
      log.run(fmt::format("PRAGMA application_id = {}", application_id));
      log.run(fmt::format("PRAGMA user_version = {}", Log::format_version));
    });
  }
  if (log.integer("PRAGMA application_id") != application_id) {
    fail("{} is not a gamut log; name another file", path.string());
  }
  if (int64_t version = log.integer("PRAGMA user_version"); version != Log::format_version) {
    fail("the log {} has format version {}, and this gamut reads version {}; upgrade gamut", path.string(), version,
         Log::format_version);
  }
  return log;
}

std::vector<LoggedTrial> read_trials(const Database& log, const Subject& subject, const Complain& complain) {
  std::vector<LoggedTrial> found;
  log.run(
      "SELECT trials.id, run, elapsed, feature, operations, gamut_version, knobs, sizes, status, reason, seconds, "
      "relative, stage FROM trials JOIN runs ON runs.id = run "
      "WHERE kernel = ? AND machine = ? AND template = ? ORDER BY started, trials.id",
      {subject.kernel, subject.machine, subject.template_name}, [&](Database::Row row) {
        std::optional<Bindings> knobs = parse_bindings(row.text(6)), sizes = parse_bindings(row.text(7));
        bool timed = row.text(8) == "ok";
        if (!knobs || !sizes || (timed && !(is_positive(row.real(10)) && is_positive(row.real(11))))) {
          complain(fmt::format("skipped row {} of trials: its knobs, sizes or times cannot be read", row.integer(0)));
          return;
        }
        Trial trial{*knobs,       *sizes,      row.text(8), row.text(9), std::vector(timed ? 1 : 0, row.real(10)),
                    row.real(11), row.text(12)};
        found.push_back(
            {row.integer(0), row.integer(1), Seconds(row.real(2)), row.integer(3), row.integer(4), row.text(5), trial});
      });
  return found;
}

std::vector<LoggedChoice> read_choices(const Database& log, const Subject& subject, const Complain& complain) {
  std::vector<LoggedChoice> found;
  log.run(
      "SELECT choices.id, feature, low, high, knobs, typeof(low) = 'integer' AND typeof(high) = 'integer' "
      "FROM choices JOIN runs ON runs.id = run "
      "WHERE kernel = ? AND machine = ? AND template = ? ORDER BY started DESC, choices.id DESC",
      {subject.kernel, subject.machine, subject.template_name}, [&](Database::Row row) {
        std::optional<Knobs> knobs = parse_bindings(row.text(4));
        if (!knobs || row.integer(5) == 0 || row.integer(2) > row.integer(3)) {
          complain(fmt::format("skipped row {} of choices: its knobs or its range cannot be read", row.integer(0)));
          return;
        }
        found.push_back({row.integer(0), row.text(1), {{row.integer(2), row.integer(3)}, *knobs}});
      });
  return found;
}

std::optional<Bindings> parse_bindings(std::string_view text) {
  Bindings bindings;
  while (!text.empty()) {
    std::string_view entry = text.substr(0, text.find(','));
    text.remove_prefix(std::min(entry.size() + 1, text.size()));
    size_t equals = entry.find('=');
    auto value = equals == std::string::npos ? std::nullopt : parse_number<int64_t>(entry.substr(equals + 1));
    if (!value) return std::nullopt;
    bindings[std::string(entry.substr(0, equals))] = *value;
  }
  return bindings;
}

}  // namespace gamut
