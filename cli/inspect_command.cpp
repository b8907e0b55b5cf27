#include <gamut/runtime/model.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "table.h"

namespace gamut::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string text(const Json& value, const std::string& if_null = "") {
  if (value.is_null()) return if_null;
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void print_section(std::string_view title, std::string_view alignments, const Json& items, Row (*row)(const Json&)) {
  if (items.empty()) return;
  fmt::print("{}\n", title);
  print_table(alignments, map(items, row), "  ");
}

Row tensor_row(const Json& tensor) {
  auto each_axis = [&](const char* key) {
    return join(tensor["shape"], ", ", [&](const Json& axis) { return text(axis[key]); });
  };
  return {text(tensor["name"]), fmt::format("{}[{}]", text(tensor["dtype"]), each_axis("size")), each_axis("kind")};
}

Row state_row(const Json& state) {
  Row row = tensor_row(state);
  row.back() = state["capacity"].is_null() ? "replaced by " + text(state["output"])
                                           : "appended in place, with room for " + text(state["capacity"]);
  return row;
}

Row dim_row(const Json& dim) {
  std::string range = dim["kind"] == "static"
                          ? text(dim["min"])
                          : fmt::format("{}:{}:{}", text(dim["min"]), text(dim["opt"]), text(dim["max"]));
  return {text(dim["name"]), range, text(dim["kind"]) + (dim["max"].is_null() ? ", unbounded" : ""),
          "from " + text(dim["from"])};
}

Row memory_row(const Json& row) {
  return {text(row["at"]), row["bytes"].is_null() ? "unbounded" : bytes_text(row["bytes"]),
          to_string(row["shape"].get<Bindings>())};
}

void print_kernels(const Json& kernels) {
  std::vector<Row> rows{{"", "calls", "template", "output", "operators, representatives (* typical) and knobs"}};
  size_t number = 0;
  for (const Json& kernel : kernels) {
    rows.push_back({std::to_string(number++), text(kernel["calls"]), text(kernel["template"]), text(kernel["shape"]),
                    text(kernel["summary"])});
    if (const Json& sizes = kernel["representatives"]; sizes.size() > 1) {
      auto feature = [](const Json& one) { return text(one["feature"]) + (one["weight"] > 1 ? "*" : ""); };
      rows.push_back(
          {"", "", "", "", fmt::format("  tuned at {} = {}", text(kernel["feature"]), join(sizes, ", ", feature))});
    }
    for (const Json& variant : kernel["schedule"] == "log" ? kernel["variants"] : Json::array()) {
      rows.push_back({"", "", "", "",
                      fmt::format("  {} for {} up to {}", text(variant["knobs"]), text(kernel["feature"]),
                                  text(variant["up_to"], "any size"))});
    }
  }
  fmt::print("kernels\n");
  print_table(">><<<", rows, "  ");
}

void print_suggestions(const Json& function, const Arguments& arguments) {
  const Ranges& ranges = arguments.options.ranges;
  if (ranges.dims.empty() && ranges.values.empty() && ranges.profiles.empty()) {
    std::string output = std::filesystem::path(arguments.model).filename().replace_extension(".gamut");
    fmt::print(
        "\nTo tune it, edit the ranges (min:opt:max) to suit your traffic, and run:\n  gamut tune {}{} --log tuning.db "
        "-o {}\n",
        shell_word(arguments.model),
        join(function["suggested_ranges"], "", [](const Json& flag) { return " " + text(flag); }), shell_word(output));
  }
  if (function["suggested_state"].empty()) return;
  fmt::print(
      "\nIf each call's outputs are the next one's inputs, keep them in the session with:\n {}\n",
      join(function["suggested_state"], "", [](const Json& flag) { return " --state " + shell_word(text(flag)); }));
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  std::string report = inspect(arguments.model, arguments.options);
  if (arguments.json) {
    fmt::print("{}\n", report);
    return;
  }
  const Json model = Json::parse(report);
  for (const Json& function : model["functions"]) {
    if (model["functions"].size() > 1) fmt::print("function {}\n", text(function["name"]));
    print_section("inputs", "<<<", function["inputs"], tensor_row);
    print_section("outputs", "<<<", function["outputs"], tensor_row);
    print_section("state", "<<<", function["state"], state_row);
    print_section("dims (min:opt:max)", "<<<<", function["dims"], dim_row);
    print_section("conditions, checked on each call", "<<", function["conditions"],
                  [](const Json& one) { return Row{text(one["condition"]), "from " + text(one["from"])}; });
    print_section(fmt::format("working memory on {} threads", text(model["threads"])), "<><", function["memory"],
                  memory_row);
  }
  print_kernels(model["kernels"]);
  fmt::print("{} of weights, for {}\n", bytes_text(model["weight_bytes"]), text(model["target"]));
  if (!is_compiled_model(arguments.model)) print_suggestions(model["functions"][0], arguments);
}

}  // namespace gamut::cli
