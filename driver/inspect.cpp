#include <gamut/driver/internal/pipeline.h>
#include <gamut/ir/ranges.h>
#include <gamut/ir/text.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/arrays.h>
#include <gamut/tuner/representatives.h>

#include <nlohmann/json.hpp>

#include <ranges>

namespace gamut {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) { return json.dump(1, ' ', false, Json::error_handler_t::replace); }
Json bound(int64_t value) { return value == Interval::lowest || value == Interval::highest ? Json() : Json(value); }

Json describe_tensor(const std::string& name, const TensorType& type, const Facts& facts) {
  auto describe_axis = [&](const Dim& declared) {
    Dim size = facts.simplify(declared);
    auto from_data = [&](const std::string& symbol) { return facts.symbol(symbol).is_from_data(); };
    const char* kind = std::ranges::any_of(symbols_in({&size, 1}), from_data) ? "data-dependent" : "symbolic";
    return Json{{"size", size.is_constant() ? Json(size.offset()) : Json(to_string(declared))},
                {"kind", size.is_constant() ? "static" : kind}};
  };
  return {{"name", name}, {"dtype", to_string(type.dtype)}, {"shape", map(type.shape, describe_axis)}};
}

Json describe_dim(const Symbol& symbol) {
  return {{"name", symbol.name},
          {"min", bound(symbol.bounds.low)},
          {"opt", symbol.typical()},
          {"max", bound(symbol.bounds.high)},
          {"kind", symbol.bounds.low == symbol.bounds.high ? "static"
                                                           : (symbol.is_from_data() ? "data-dependent" : "symbolic")},
          {"from", symbol.origin.empty() ? "the default" : symbol.origin}};
}

/// The function with nothing to compute, as text IR.
std::string signature_text(Function signature) {
  for (Input& input : signature.inputs) {
    input.node = static_cast<NodeId>(signature.nodes.size());
    signature.nodes.push_back({Node::Kind::input, input.declared});
  }
  signature.state = 0;
  signature.outputs = {{"nothing", static_cast<NodeId>(signature.nodes.size())}};
  signature.nodes.push_back({.kind = Node::Kind::constant, .type = {f32, {0}}, .data = Array(f32, {0})});
  return print(signature);
}

Json memory_row(const std::string& label, const Bindings& shape, Json bytes) {
  return {{"at", label}, {"shape", shape}, {"bytes", std::move(bytes)}};
}

Json describe_memory(const Build& build, size_t index, int64_t threads) {
  const Function& signature = build.program.routines[index].signature;
  const Facts& facts = signature.facts;
  Dim buffers = build.memory[index].bytes(), scratch = scratch_bytes(build, index);
  auto row = [&](const std::string& label, const Bindings& shape) {
    return memory_row(label, facts.without_computed(shape), evaluate(buffers + scratch * threads, shape));
  };
  std::vector<Json> rows;
  try {
    rows.push_back(row("min", smallest_shape(facts)));
    if (signature.typical.empty()) rows.push_back(row("opt", typical_shapes(signature).front().sizes));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The search for such shapes can miss under tangled conditions, and the model runs without them.
  }
  if (!signature.typical.empty()) {
    for (const TypicalShape& shape : typical_shapes(signature)) rows.push_back(row("--at", shape.sizes));
  }
  // Under a relation, no one shape need be the largest for every buffer.
  constexpr int64_t large = int64_t{1} << 50;
  int64_t most_buffers = facts.bounds(buffers).high, most_scratch = facts.bounds(scratch).high;
  rows.push_back(memory_row(
      "max", {}, std::max(most_buffers, most_scratch) > large ? Json() : Json(most_buffers + most_scratch * threads)));
  return rows;
}

/// A guess to start from, of sizes that the conditions allow. A first axis is taken for a batch, and a size that a call
/// adds to for a cache.
std::vector<std::string> suggest_ranges(const Routine& routine) try {
  const Facts& facts = routine.signature.facts;
  std::array<Bindings, 3> shapes;
  for (const Symbol& symbol : facts.symbols()) {
    Dim size = Dim::symbol(symbol.name);
    auto leads = [&](const Input& input) { return input.declared.rank() > 1 && input.declared.shape[0] == size; };
    auto adds = [&](const Dim& axis) { return axis.terms().size() > 1 && depends_on(axis, size); };
    bool is_batch = std::ranges::any_of(routine.signature.inputs, leads);
    bool grows = std::ranges::any_of(
        routine.outputs, [&](const auto& output) { return std::ranges::any_of(output.second.shape, adds); });
    shapes[0][symbol.name] = grows ? 0 : 1;
    shapes[1][symbol.name] = is_batch ? 1 : symbol.typical();
    shapes[2][symbol.name] = symbol.is_bounded() ? symbol.bounds.high : (is_batch ? 32 : 8 * symbol.typical());
  }
  for (Bindings& shape : shapes) shape = complete_shape(facts, {}, shape);
  std::vector<std::string> flags;
  for (const Symbol& symbol : facts.symbols()) {
    if (symbol.computed || facts.simplify(Dim::symbol(symbol.name)) != Dim::symbol(symbol.name)) continue;
    std::vector<int64_t> sizes = map(shapes, [&](const Bindings& shape) { return shape.at(symbol.name); });
    std::ranges::sort(sizes);
    flags.push_back(range_flag(symbol, join(sizes, ":")));
  }
  return flags;
} catch (const Error&) {
  return {};  // as for the shapes of the memory figures
}

Json describe_state(const Routine& routine) {
  Json all = Json::array();
  for (const auto& [kept, input, output] : std::views::zip(routine.state, routine.signature.kept_inputs(),
                                                           std::span(routine.outputs).last(routine.state.size()))) {
    all.push_back(describe_tensor(input.name, input.declared, routine.signature.facts));
    all.back()["output"] = output.first;
    all.back()["capacity"] = kept.room ? Json(kept.room->capacity) : Json();
  }
  return all;
}

Json describe_routine(const Build& build, size_t index, int64_t threads) {
  const Routine& routine = build.program.routines[index];
  const Facts& facts = routine.signature.facts;
  return {{"name", routine.signature.name},
          {"inputs", map(routine.signature.given_inputs(),
                         [&](const Input& input) { return describe_tensor(input.name, input.declared, facts); })},
          {"outputs", map(std::span(routine.outputs).first(routine.outputs.size() - routine.state.size()),
                          [&](const auto& output) { return describe_tensor(output.first, output.second, facts); })},
          {"state", describe_state(routine)},
          {"dims", map(facts.symbols(), describe_dim)},
          {"conditions",
           map(facts.conditions(),
               [](const Condition& one) { return Json{{"condition", to_string(one)}, {"from", one.origin}}; })},
          {"memory", describe_memory(build, index, threads)},
          {"suggested_ranges", suggest_ranges(routine)},
          {"samples", map(routine.signature.inputs, &Input::sample)},
          {"signature", signature_text(routine.signature)}};
}

Json describe_kernel(const Pipeline& pipeline, size_t index, const std::optional<Dispatch>& dispatch) {
  const Kernel& kernel = pipeline.program.kernels[index];
  const Space& space = pipeline.spaces[index];
  Json json{{"summary", kernel.summary}, {"template", space.name}, {"calls", 0}};
  for (const Routine& routine : pipeline.program.routines) {
    for (const KernelCall& call : routine.calls) {
      if (call.kernel != index) continue;
      json["calls"] = json["calls"].get<int>() + 1;
      if (json.contains("shape")) continue;
      json["shape"] =
          to_string(map(kernel.output().shape(), [&](const Dim& extent) { return in_call(extent, kernel, call); }));
    }
  }
  json["feature"] = feature_text(pipeline.program, index, space);
  json["cost"] = {{"sizes", map(kernel.sizes, &Symbol::name)},
                  {"operations", to_string(kernel.work())},
                  {"bytes", to_string(kernel.traffic())},
                  {"feature", to_string(space.feature)}};
  json["unbounded"] = unbounded_dims(pipeline.program, index);
  json["schedule"] = dispatch ? "log" : "default";
  json["variants"] = map(dispatch.value_or(Dispatch{{feature_range(kernel, space).high, space.initial()}}),
                         [](const DispatchEntry& entry) {
                           return Json{{"up_to", bound(entry.up_to)}, {"knobs", to_string(entry.knobs)}};
                         });
  return json;
}

std::string inspect_compiled(const std::filesystem::path& path, const Options& options) {
  const Ranges& ranges = options.ranges;
  if (!ranges.dims.empty() || !ranges.values.empty() || !ranges.requirements.empty() || !ranges.profiles.empty()) {
    fail("{} is compiled, so its ranges are fixed; only --at applies to it", path.string());
  }
  Json json = Json::parse(read_manifest(path).notes);
  for (const std::string& text : ranges.at) {
    std::shared_ptr<const Model> model = Model::load(path);
    Function signature = signature_of(model->manifest(), 0);
    Bindings shape = complete_shape(signature.facts, parse_shape(signature.facts, text).sizes);
    Session session(model, {.threads = json["threads"]});
    Rehearsal planned(session, make_up_inputs(signature, shape));
    json["functions"][0]["memory"].push_back(
        memory_row("--at", signature.facts.without_computed(shape), session.arena_bytes()));
  }
  return dump(json);
}

}  // namespace

std::string describe(const Pipeline& pipeline, const Build& build,
                     std::span<const std::optional<Dispatch>> dispatches) {
  int64_t threads = pipeline.machine().threads;
  Json json{{"gamut", GAMUT_VERSION},
            {"target", pipeline.target.isa},
            {"threads", threads},
            {"weight_bytes", pipeline.weight_bytes()},
            {"kernels", Json::array()}};
  for (size_t i = 0; i < build.program.routines.size(); ++i) {
    json["functions"].push_back(describe_routine(build, i, threads));
    json["functions"].back()["suggested_state"] = pipeline.suggestions[i];
  }
  std::vector<std::vector<Representative>> sizes(dispatches.size());
  try {
    sizes = representatives(pipeline.program, pipeline.spaces);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): as for the shapes of the memory figures
  }
  for (size_t i = 0; i < dispatches.size(); ++i) {
    json["kernels"].push_back(describe_kernel(pipeline, i, dispatches[i]));
    json["kernels"].back()["representatives"] = map(sizes[i], [](const Representative& one) {
      return Json{{"feature", one.feature},
                  {"weight", one.weight},
                  {"shape", one.routine->signature.facts.without_computed(one.shape)}};
    });
  }
  return dump(json);
}

std::string inspect(const Source& source, const Options& options) {
  if (is_compiled_model(source.path())) return inspect_compiled(source.path(), options);
  CompileSummary unused;
  return Pipeline(load(source, options), options).build(unused).notes;
}

Function signature_of(const Manifest& manifest, size_t function) {
  const Json notes = Json::parse(manifest.notes).at("functions").at(function);
  Function signature = parse(notes.at("signature").get<std::string>()).functions.at(0);
  for (auto [input, sample] : std::views::zip(signature.inputs, notes.at("samples"))) input.sample = sample;
  signature.state = manifest.functions.at(function).state.size();
  return signature;
}

std::string to_json(const TuneSummary& summary) {
  auto describe_tuning = [](const KernelTuning& kernel) {
    return Json{{"summary", kernel.summary},
                {"calls", kernel.calls},
                {"status", kernel.status},
                {"reason", kernel.reason},
                {"unbounded", kernel.unbounded_dims},
                {"share", kernel.share},
                {"trials", kernel.trials},
                {"speedup", kernel.speedup}};
  };
  return dump(
      {{"seconds", summary.elapsed.count()},
       {"trials", summary.tuning.trials},
       {"converged", summary.tuning.converged},
       {"unbounded", map(summary.tuning.unbounded,
                         [](const UnboundedDim& dim) {
                           return Json{
                               {"dim", dim.name}, {"kernels", dim.kernels}, {"share", dim.share}, {"flag", dim.flag}};
                         })},
       {"warnings", summary.warnings},
       {"kernels", map(summary.tuning.kernels, describe_tuning)}});
}

}  // namespace gamut
