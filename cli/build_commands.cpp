#include <gamut/ir/text.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <unistd.h>

#include "commands.h"
#include "table.h"

namespace gamut::cli {
namespace {

/// A bar that is redrawn on a terminal, and a line every few seconds elsewhere.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(bool bar) : bar_(bar || isatty(STDERR_FILENO) != 0) {}
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() {
    if (bar_) std::fputs("\r\033[K", stderr);
  }

  void show(const Progress& progress) {
    std::string status =
        fmt::format("{:.0f} s left, {} trials, estimated gain {:.2f}x",
                    std::max(0.0, (progress.budget - progress.elapsed).count()), progress.trials, progress.speedup);
    if (bar_) {
      constexpr size_t width = 24;
      auto done = static_cast<size_t>(std::clamp(progress.elapsed / progress.budget, 0.0, 1.0) * width);
      fmt::print(stderr, "\r\033[Ktuning [{:.<{}}] {}", std::string(done, '#'), width, status);
    } else if (progress.elapsed >= next_line_) {
      fmt::print(stderr, "tuning: {}\n", status);
      next_line_ = progress.elapsed + Seconds(5);
    }
  }

 private:
  bool bar_;
  Seconds next_line_{};
};

void print_compiled(const CompileSummary& summary, const std::filesystem::path& output, std::FILE* stream) {
  print_warnings(summary.warnings);
  fmt::print(stream, "wrote {} ({}): {} kernels from the log, {} with defaults\n", output.string(),
             bytes_text(static_cast<int64_t>(file_size(output))), summary.from_log, summary.defaults);
}

void print_tuning(const TuneSummary& summary) {
  std::vector<Row> rows{{"kernel", "calls", "share", "trials", "gain", "status", "operators"}};
  for (const KernelTuning& kernel : summary.tuning.kernels) {
    rows.push_back({std::to_string(rows.size() - 1), std::to_string(kernel.calls),
                    fmt::format("{:.1f}%", 100 * kernel.share), std::to_string(kernel.trials),
                    kernel.status == "tuned" ? fmt::format("{:.2f}x", kernel.speedup) : "-", kernel.status,
                    kernel.summary});
  }
  print_table(">>>>><<", rows);
  for (const UnboundedDim& dim : summary.tuning.unbounded) {
    fmt::print(
        "'{}' is unbounded, so {} kernels ({:.0f}% of the arithmetic) were not measured and keep their defaults; "
        "to tune them, add {}\n",
        dim.name, dim.kernels, 100 * dim.share, dim.flag);
  }
  fmt::print("{} trials in {:.1f} s{}\n", summary.tuning.trials, summary.elapsed.count(),
             summary.tuning.converged ? "; ended early, as no promising schedule was left to try" : "");
}

}  // namespace

void tune_command(const Arguments& arguments) {
  TuneSummary summary = [&] {
    ProgressDisplay display(arguments.progress_bar);
    Options options = arguments.options;
    options.progress = [&](const Progress& progress) { display.show(progress); };
    return tune(arguments.model, options);
  }();
  for (const KernelTuning& kernel : summary.tuning.kernels) {
    if (kernel.status == "failed") {
      print_warnings({fmt::format("the default schedule of '{}' is in doubt: {}", kernel.summary, kernel.reason)});
    }
  }
  print_warnings(summary.warnings);
  if (summary.compiled) {
    std::erase_if(summary.compiled->warnings, [&](const std::string& one) { return contains(summary.warnings, one); });
  }
  if (arguments.json) {
    fmt::print("{}\n", to_json(summary));
  } else {
    print_tuning(summary);
  }
  if (summary.compiled) print_compiled(*summary.compiled, arguments.options.output, arguments.json ? stderr : stdout);
}

void compile_command(const Arguments& arguments) {
  const Options& options = arguments.options;
  CompileSummary summary = compile(arguments.model, options.output, options);
  print_compiled(summary, options.output, arguments.json ? stderr : stdout);
  if (arguments.json) fmt::print("{{\"from_log\": {}, \"defaults\": {}}}\n", summary.from_log, summary.defaults);
}

void check_command(const Arguments& arguments) {
  std::vector<CheckedShape> checked = check(arguments.model, arguments.options);
  print_table("<<<", map(checked, [](const CheckedShape& one) {
                return Row{one.function, to_string(one.shape),
                           one.end_to_end ? "every kernel and the outputs agree" : "every kernel agrees"};
              }));
  fmt::print("compiled code agrees with the reference evaluator at {} shapes\n", checked.size());
}

void opt_command(const Arguments& arguments) {
  fmt::print("{}", print(optimize(arguments.model, arguments.options, arguments.passes), !arguments.without_data));
}

}  // namespace gamut::cli
