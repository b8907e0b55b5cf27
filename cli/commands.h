#pragma once

#include <gamut/driver/driver.h>

/// Each command prints its results to stdout, and its progress and warnings to stderr.
namespace gamut::cli {

/// What the command line said. Each command reads the parts that it has flags for.
struct Arguments {
  std::string model;
  Options options;
  bool json = false;
  // tune
  bool progress_bar = false;
  // log merge
  std::vector<std::filesystem::path> logs;
  // opt
  std::optional<std::vector<std::string>> passes;
  bool without_data = false;
  // run and bench
  std::string function;
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::string sweep;
  std::filesystem::path plot;
  bool kernels = false;
  int callers = 0;
  std::optional<Seconds> time;
};

void inspect_command(const Arguments& arguments);
void tune_command(const Arguments& arguments);
void compile_command(const Arguments& arguments);
void check_command(const Arguments& arguments);
void opt_command(const Arguments& arguments);
void run_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void operators_command(const Arguments& arguments);
void log_show_command(const Arguments& arguments);
void log_export_command(const Arguments& arguments);
void log_merge_command(const Arguments& arguments);
void log_report_command(const Arguments& arguments);

}  // namespace gamut::cli
