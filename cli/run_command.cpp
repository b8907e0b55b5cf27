#include <gamut/support/format.h>

#include <set>

#include "loaded.h"
#include "npy.h"
#include "table.h"

namespace gamut::cli {
namespace {

/// An output's name may hold anything, but its file must stay in the folder, and be its own.
std::string file_name(std::string name, std::set<std::string>& taken) {
  std::ranges::replace_if(name, [](unsigned char c) { return c < ' ' || c == '/'; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

}  // namespace

void run_command(const Arguments& arguments) {
  Loaded loaded(arguments);
  const Function& signature = loaded.signature;
  if (arguments.inputs.empty() && arguments.shapes.empty()) {
    Bindings example = signature.facts.without_computed(complete_shape(signature.facts, {}));
    if (!example.empty()) {
      fail("give --input NAME=FILE.npy for each of {}, or --at {}", join(signature.given_inputs(), ", ", &Input::name),
           example);
    }
  }
  std::vector<Array> outputs = run(loaded.session, loaded.calls().front());
  outputs.resize(loaded.session.function().outputs.size());

  const std::filesystem::path& folder = arguments.options.output;
  if (std::error_code error; !folder.empty() && !create_directories(folder, error) && error) {
    fail("cannot create {}: {}", folder.string(), error.message());
  }
  std::vector<Row> rows;
  std::set<std::string> taken;
  for (const Array& output : outputs) {
    const std::string& name = loaded.session.function().outputs[rows.size()].name;
    Row& row = rows.emplace_back(Row{name, to_string(type_of(output)), ""});
    if (folder.empty()) {
      constexpr int64_t shown = 6;
      for (int64_t i = 0; i < std::min(output.size(), shown); ++i) {
        row[2] += to_string(output.at(i), output.dtype()) + " ";
      }
      row[2] += output.size() > shown ? "..." : "";
    } else {
      row[2] = folder / file_name(name, taken);
      write_npy(row[2], output);
    }
  }
  print_table("<<<", rows);
}

}  // namespace gamut::cli
