#pragma once

#include <gamut/tuner/internal/database.h>
#include <gamut/tuner/log.h>

#include <array>

/// The log's tables, and the readers that its users share.
namespace gamut {

/// Each comes after those that it refers to.
inline constexpr std::array log_tables{"machines", "kernels", "runs", "uses", "trials", "choices", "latencies"};

/// Fails unless the file is a log of this format. Only a `writable` one is created if it is missing.
Database open_log(const std::filesystem::path& path, bool writable);

/// A kernel's records on one machine.
struct Subject {
  int64_t kernel, machine;
  std::string template_name;
};

/// Says why a row is skipped.
using Complain = std::function<void(const std::string&)>;

/// A trial as it was logged, with the median as its only sample.
struct LoggedTrial {
  int64_t id, run;
  Seconds elapsed;
  int64_t feature, operations;
  std::string version;
  Trial trial;
};

/// Oldest first.
std::vector<LoggedTrial> read_trials(const Database& log, const Subject& subject, const Complain& complain);

struct LoggedChoice {
  int64_t id;
  std::string feature;
  Choice choice;
};

/// Newest first.
std::vector<LoggedChoice> read_choices(const Database& log, const Subject& subject, const Complain& complain);

/// Reads `rows=8,vectors=3`, and gives nothing for other text.
std::optional<Bindings> parse_bindings(std::string_view text);

}  // namespace gamut
