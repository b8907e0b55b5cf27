#include <gamut/ir/text.h>
#include <gamut/runtime/cpu.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/arrays.h>
#include <gamut/tuner/representatives.h>
#include <gamut/tuner/statistics.h>

#include <nlohmann/json.hpp>

#include <ranges>
#include <set>

#include "callers.h"
#include "commands.h"
#include "npy.h"
#include "table.h"

namespace gamut::cli {
namespace {

using Json = nlohmann::ordered_json;

struct Loaded {
  explicit Loaded(const Arguments& arguments)
      : model(Model::load(arguments.model)),
        session(model, {arguments.options.threads, arguments.function}),
        signature(signature_of(model->manifest(), model->function_index(arguments.function))) {
    signature.state = session.function().state.size();
  }

  Bindings sizes_in(const std::string& text) const {
    Bindings sizes = parse_shape(signature.facts, text).sizes;
    for (const DimInfo& dim : session.function().dims) {
      if (sizes.contains(dim.name)) check_in_range(session.function(), dim, sizes.at(dim.name));
    }
    return sizes;
  }

  std::shared_ptr<const Model> model;
  Session session;
  Function signature;
};

std::vector<Array> read_inputs(std::span<const Input> inputs, const std::vector<std::string>& flags) {
  std::string names = join(inputs, ", ", &Input::name);
  std::map<std::string, std::string> paths;
  for (const std::string& flag : flags) {
    auto input = std::ranges::find_if(inputs, [&](const Input& one) { return flag.starts_with(one.name + "="); });
    if (input == inputs.end()) {
      fail("--input {}: expected NAME=FILE.npy, where the names are: {}", flag, names);
    }
    paths[input->name] = flag.substr(input->name.size() + 1);
  }
  return map(inputs, [&](const Input& input) {
    if (!paths.contains(input.name)) fail("input '{0}' is missing; add --input {0}=FILE.npy", input.name);
    return read_npy(paths.at(input.name));
  });
}

/// An output's name may hold anything, but its file must stay in the folder, and be its own.
std::string file_name(std::string name, std::set<std::string>& taken) {
  std::ranges::replace_if(name, [](unsigned char c) { return c < ' ' || c == '/'; }, '_');
  while (!taken.insert(name).second) name += '_';
  return name + ".npy";
}

/// The shapes to time: each --at, or the typical ones, with the swept dim at its ends and the powers of two between.
std::vector<Bindings> shapes_to_time(const Loaded& loaded, const Arguments& arguments) {
  const Facts& facts = loaded.signature.facts;
  std::vector<Bindings> given = map(arguments.shapes, [&](const std::string& text) { return loaded.sizes_in(text); }),
                        shapes;
  if (given.empty() && arguments.sweep.empty()) return map(typical_shapes(loaded.signature), &TypicalShape::sizes);
  if (arguments.sweep.empty()) return map(given, [&](const Bindings& fixed) { return complete_shape(facts, fixed); });

  const Symbol& swept = facts.symbol(arguments.sweep);
  constexpr int64_t reach_if_unbounded = 8;
  int64_t last = swept.is_bounded() ? swept.bounds.high : reach_if_unbounded * swept.typical();
  std::set<int64_t> sizes{std::min(std::max<int64_t>(swept.bounds.low, 1), last), swept.typical(), last};
  for (int64_t size = 1; size < last; size *= 2) sizes.insert(std::max(size, *sizes.begin()));
  for (Bindings fixed : given.empty() ? std::vector<Bindings>(1) : given) {
    fixed.erase(swept.name);
    for (int64_t size : sizes) {
      Bindings shape = complete_shape(facts, fixed, {{swept.name, size}});
      if (!contains(shapes, shape)) shapes.push_back(shape);
    }
  }
  return shapes;
}

/// For each kernel: what it is, and what it does in one call of the model.
Json survey_kernels(Loaded& loaded, const Rehearsal& call) {
  const Json notes = Json::parse(loaded.model->manifest().notes)["kernels"];
  std::vector<std::vector<Bindings>> calls(notes.size());
  loaded.session.observe([&](const KernelEvent& event) {
    size_t kernel = loaded.session.function().calls[event.call].kernel;
    Bindings& sizes = calls[kernel].emplace_back();
    for (const Json& name : notes[kernel]["cost"]["sizes"]) sizes.emplace(name, event.sizes[sizes.size()]);
  });
  call.run();
  loaded.session.observe({});

  Json kernels = Json::array();
  for (const Json& kernel : notes) {
    const std::vector<Bindings>& own = calls[kernels.size()];
    auto in_each_call = [&](const char* figure) {
      Dim dim = parse_dim(kernel["cost"][figure].get<std::string>());
      return map(own, [&](const Bindings& sizes) { return evaluate(dim, sizes); });
    };
    auto total = [&](const char* figure) {
      return std::ranges::fold_left(in_each_call(figure), int64_t{0}, std::plus());
    };
    std::set<std::string> variants;
    for (int64_t feature : in_each_call("feature")) {
      const Json& all = kernel["variants"];
      auto takes = [&](const Json& variant) { return feature <= variant["up_to"]; };
      variants.insert(std::find_if(all.begin(), all.end() - 1, takes)->at("knobs").get<std::string>());
    }
    kernels.push_back({{"kernel", kernels.size()},
                       {"calls", own.size()},
                       {"operations", total("operations")},
                       {"bytes", total("bytes")},
                       {"template", kernel["template"]},
                       {"variants", variants},
                       {"summary", kernel["summary"]}});
  }
  return kernels;
}

Json percentiles(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  auto percentile = [&](size_t percent) { return 1e3 * seconds[seconds.size() * percent / 100]; };
  return {{"calls", seconds.size()},
          {"min_ms", percentile(0)},
          {"p50_ms", percentile(50)},
          {"p90_ms", percentile(90)},
          {"p99_ms", percentile(99)}};
}

Json time_call(Loaded& loaded, const std::vector<Array>& inputs, const Arguments& arguments) {
  Rehearsal call(loaded.session, inputs);
  call.run();
  Json kernels = arguments.kernels ? survey_kernels(loaded, call) : Json::array();
  std::vector<std::vector<double>> by_kernel(kernels.size());
  if (arguments.kernels) {
    loaded.session.observe([&](const KernelEvent& event) {
      by_kernel[loaded.session.function().calls[event.call].kernel].back() += event.seconds;
    });
  }
  constexpr size_t fewest_calls = 5;
  std::vector<double> times;
  for (auto first = Clock::now();
       times.size() < fewest_calls || Clock::now() - first < arguments.time.value_or(Seconds(0.5));) {
    for (std::vector<double>& samples : by_kernel) samples.push_back(0);
    auto start = Clock::now();
    call.run();
    times.push_back(Seconds(Clock::now() - start).count());
  }
  loaded.session.observe({});

  Json result{{"shape", Json::object()}};
  for (const auto& [dim, size] : std::views::zip(loaded.session.function().dims, loaded.session.dims())) {
    if (!dim.computed) result["shape"][dim.name] = size;
  }
  result.update(percentiles(times));
  for (size_t i = 0; i < kernels.size(); ++i) {
    kernels[i]["p50_ms"] = 1e3 * median(by_kernel[i]);
    if (kernels[i]["calls"] > 0) result["kernels"].push_back(kernels[i]);
  }
  return result;
}

Json time_stream(Loaded& loaded, const Arguments& arguments) {
  const Function& signature = loaded.signature;
  std::vector<std::vector<Array>> stream;
  if (!arguments.inputs.empty()) {
    stream.push_back(read_inputs(signature.given_inputs(), arguments.inputs));
  } else {
    bool draws = arguments.shapes.empty() && arguments.sweep.empty();
    stream = map(draws ? draw_shapes(signature) : shapes_to_time(loaded, arguments),
                 [&](const Bindings& shape) { return make_up_inputs(signature, shape); });
  }
  Served served = serve_callers(loaded.session, stream, arguments.callers, arguments.time.value_or(Seconds(5)));
  Json result{{"callers", arguments.callers},
              {"shapes", stream.size()},
              {"calls_per_second", static_cast<double>(served.seconds.size()) / served.elapsed.count()}};
  result.update(percentiles(served.seconds));
  return result;
}

std::string milliseconds(const Json& value) { return fmt::format("{:.3f}", value.get<double>()); }

void print_kernel_times(const Json& result) {
  std::vector<Row> rows{{"kernel", "calls", "ms", "share", "GFLOP/s", "GB/s", "template", "operators", "variant"}};
  for (const Json& kernel : result["kernels"]) {
    double time = kernel["p50_ms"];
    auto rate = [&](const char* figure) { return fmt::format("{:.1f}", kernel[figure].get<double>() / time / 1e6); };
    rows.push_back({kernel["kernel"].dump(), kernel["calls"].dump(), milliseconds(kernel["p50_ms"]),
                    fmt::format("{:.1f}%", 100 * time / result["p50_ms"].get<double>()), rate("operations"),
                    rate("bytes"), kernel["template"], kernel["summary"],
                    join(kernel["variants"].get<std::vector<std::string>>(), "; ")});
  }
  fmt::print("\n{}\n", result["shape"].get<Bindings>());
  print_table(">>>>>><<<", rows, "  ");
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
  std::vector<Array> inputs = arguments.inputs.empty()
                                  ? make_up_inputs(signature, shapes_to_time(loaded, arguments).front())
                                  : read_inputs(signature.given_inputs(), arguments.inputs);
  std::vector<Array> outputs = run(loaded.session, inputs);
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

void bench_command(const Arguments& arguments) {
  Loaded loaded(arguments);
  Json results = Json::array();
  if (arguments.callers > 0) {
    results.push_back(time_stream(loaded, arguments));
  } else if (arguments.inputs.empty()) {
    for (const Bindings& shape : shapes_to_time(loaded, arguments)) {
      results.push_back(time_call(loaded, make_up_inputs(loaded.signature, shape), arguments));
    }
  } else {
    results.push_back(time_call(loaded, read_inputs(loaded.signature.given_inputs(), arguments.inputs), arguments));
  }
  if (arguments.json) {
    Json report{{"cpu", cpu_name()}, {"threads", thread_count(arguments.options.threads)}, {"results", results}};
    fmt::print("{}\n", report.dump(1));
    return;
  }
  std::vector<Row> rows{{arguments.callers > 0 ? "throughput" : "shape", "p50 ms", "p90 ms", "p99 ms", "calls"}};
  for (const Json& result : results) {
    std::string subject = arguments.callers > 0
                              ? fmt::format("{:.1f} calls a second", result["calls_per_second"].get<double>())
                              : to_string(result["shape"].get<Bindings>());
    rows.push_back({subject, milliseconds(result["p50_ms"]), milliseconds(result["p90_ms"]),
                    milliseconds(result["p99_ms"]), result["calls"].dump()});
  }
  print_table("<>>>>", rows);
  for (const Json& result : results) {
    if (result.contains("kernels")) print_kernel_times(result);
  }
}

}  // namespace gamut::cli
