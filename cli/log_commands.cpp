#include <gamut/support/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "table.h"

namespace gamut::cli {
namespace {

using Json = nlohmann::json;

void print_model(const Json& model) {
  fmt::print("{} on {}: {} trials in {:.0f} s\n", model["model"].get<std::string>(),
             Machine{model["cpu"], model["isa"], model["threads"]}, model["trials"].dump(),
             model["seconds"].get<double>());
  std::vector<Row> rows{{"kernel", "calls", "trials", "failed", "gain", "template", "operators, and knobs"}};
  for (const Json& kernel : model["kernels"]) {
    const Json& failures = kernel["failures"];
    auto failed = std::ranges::count_if(failures, [](const Json& one) { return one["status"] != "unbounded"; });
    rows.push_back({kernel["id"].dump(), kernel["calls"].dump(), kernel["trials"].dump(), std::to_string(failed),
                    kernel["speedup"].is_null() ? "-" : fmt::format("{:.2f}x", kernel["speedup"].get<double>()),
                    kernel["template"], kernel["summary"]});
    auto add_line = [&](const std::string& line) { rows.push_back({"", "", "", "", "", "", "  " + line}); };
    if (kernel["points"].empty() && !failures.empty()) add_line(failures.back()["reason"]);
    for (const Json& choice : kernel["choices"]) {
      if (choice["default"]) continue;
      add_line(fmt::format("{} for {} from {} to {}", choice["knobs"].get<std::string>(),
                           kernel["feature"].get<std::string>(), choice["low"].dump(), choice["high"].dump()));
    }
  }
  print_table(">>>>><<", rows, "  ");
}

}  // namespace

void log_show_command(const Arguments& arguments) {
  std::string text = summarize_log(arguments.options.log);
  const Json summary = Json::parse(text);
  print_warnings(summary["warnings"]);
  if (arguments.json) {
    fmt::print("{}\n", text);
    return;
  }
  for (const Json& model : summary["models"]) print_model(model);
  if (summary["models"].empty()) fmt::print("the log is empty\n");
}

void log_export_command(const Arguments& arguments) {
  export_log(arguments.options.log, [](const std::string& line) { fmt::print("{}\n", line); });
}

void log_merge_command(const Arguments& arguments) {
  const std::filesystem::path& target = arguments.options.output;
  fmt::print("added {} trials to {}\n", merge_logs(arguments.logs, target), target.string());
}

void log_report_command(const Arguments& arguments) {
  const Options& options = arguments.options;
  std::filesystem::path page = options.output.empty() ? auto(options.log).replace_extension(".html") : options.output;
  report_log(options.log, page);
  fmt::print("wrote {}\n", page.string());
}

}  // namespace gamut::cli
