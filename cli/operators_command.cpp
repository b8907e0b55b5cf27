#include <gamut/frontend/onnx.h>
#include <gamut/support/format.h>

#include "commands.h"

namespace gamut::cli {

void operators_command(const Arguments& /*arguments*/) {
  std::map<std::string, std::vector<std::string>> by_domain, by_note;
  for (const auto& [name, note] : onnx_operators()) {
    size_t dot = name.rfind('.');
    by_domain[dot == std::string::npos ? "" : name.substr(0, dot)].push_back(name.substr(dot + 1));
    if (!note.empty()) by_note[note].push_back(name);
  }
  fmt::print(
      "# Operators\n\n"
      "`gamut operators` prints this page from the importer's table. A model that uses any other operator gets an\n"
      "error that lists them all. [ONNX models](onnx.md) has the rules that hold for every operator.\n");
  for (const auto& [domain, names] : by_domain) {
    fmt::print("\n## {}\n\n", domain.empty() ? "The default domain" : domain);
    for (size_t i = 0; i < names.size(); ++i) {
      bool last = i + 1 == names.size();
      fmt::print("{}{}", names[i], last ? "\n" : (names[i + 1][0] == names[i][0] ? ", " : ",\n"));
    }
  }
  std::map<std::string, std::string> rows;
  for (const auto& [note, names] : by_note) rows[join(names)] = note;
  fmt::print("\n## Notes\n\n| Operator | Note |\n|---|---|\n");
  for (const auto& [names, note] : rows) fmt::print("| {} | {} |\n", names, note);
}

}  // namespace gamut::cli
