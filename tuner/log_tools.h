#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>

/// Work on whole logs, which needs no model. docs/log.md describes the formats.
namespace gamut {

/// Each model on each machine, with its kernels' times and choices, as JSON.
std::string summarize_log(const std::filesystem::path& log);
/// Draws the same as one self-contained HTML page.
void report_log(const std::filesystem::path& log, const std::filesystem::path& page);
/// Passes each row to `sink`, as a line of JSON.
void export_log(const std::filesystem::path& log, const std::function<void(const std::string&)>& sink);
/// Adds to `target`, which is created if it is missing, the rows that it lacks. Gives how many trials those are.
int64_t merge_logs(std::span<const std::filesystem::path> sources, const std::filesystem::path& target);

}  // namespace gamut
