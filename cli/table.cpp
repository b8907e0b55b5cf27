#include <gamut/support/format.h>

#include <unistd.h>

#include <array>

#include "table.h"

namespace gamut::cli {

void print_table(std::string_view alignments, const std::vector<Row>& rows, std::string_view indent) {
  std::vector<size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      line += alignments[i] == '<' ? fmt::format("{:<{}}  ", row[i], widths[i])
                                   : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_problem(const char* label, const char* message) noexcept {
  const char* opt_out = std::getenv("NO_COLOR");
  bool colours = isatty(STDERR_FILENO) != 0 && (!opt_out || *opt_out == '\0');
  const char* colour = std::string_view(label) == "warning" ? "\033[1;33m" : "\033[1;31m";
  std::fflush(stdout);
  // NOLINTNEXTLINE(modernize-use-std-print): it throws if stderr is closed, and nothing is left to catch that
  std::fprintf(stderr, "%s%s:%s %s\n", colours ? colour : "", label, colours ? "\033[0m" : "", message);
}

void print_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) print_problem("warning", warning.c_str());
}

std::string bytes_text(int64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  auto amount = static_cast<double>(bytes);
  for (; amount >= 1024 && unit + 1 < units.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}f} {}", amount, unit == 0 ? 0 : 1, units.at(unit));
}

}  // namespace gamut::cli
