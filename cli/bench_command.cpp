#include <gamut/ir/text.h>
#include <gamut/runtime/cpu.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/statistics.h>

#include <nlohmann/json.hpp>

#include <ranges>
#include <set>

#include "callers.h"
#include "loaded.h"
#include "plot.h"
#include "table.h"

namespace gamut::cli {
namespace {

using Json = nlohmann::ordered_json;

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

Json time_stream(const Loaded& loaded, const Arguments& arguments) {
  bool draws = arguments.inputs.empty() && arguments.shapes.empty() && arguments.sweep.empty();
  auto make_up = [&](const Bindings& shape) { return make_up_inputs(loaded.signature, shape); };
  std::vector<std::vector<Array>> stream = draws ? map(draw_shapes(loaded.signature), make_up) : loaded.calls();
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

/// A curve for each --at.
std::string plot_sweep(const Json& results, const std::string& swept) {
  std::vector<Curve> curves;
  for (const Json& result : results) {
    Bindings others = result["shape"];
    auto size = static_cast<double>(std::max<int64_t>(others.extract(swept).mapped(), 1));
    if (curves.empty() || size < curves.back().points.back().first) curves.emplace_back(to_string(others));
    curves.back().points.emplace_back(size, result["p50_ms"]);
  }
  return plot(curves, swept, "median milliseconds a call");
}

}  // namespace

void bench_command(const Arguments& arguments) {
  Loaded loaded(arguments);
  std::optional<OutputFile> picture;
  if (!arguments.plot.empty()) {
    if (arguments.plot.extension() != ".svg") fail("--plot writes SVG; give it a name that ends in .svg");
    picture.emplace(arguments.plot);
  }
  Json results = Json::array();
  if (arguments.callers > 0) {
    results.push_back(time_stream(loaded, arguments));
  } else {
    for (const std::vector<Array>& inputs : loaded.calls()) results.push_back(time_call(loaded, inputs, arguments));
  }
  if (picture) {
    picture->write(plot_sweep(results, arguments.sweep));
    picture->commit();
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
