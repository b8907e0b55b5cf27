#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/arrays.h>
#include <gamut/tuner/internal/rig.h>
#include <gamut/tuner/statistics.h>

#include <nlohmann/json.hpp>

namespace gamut {
namespace {

constexpr int64_t most_weight_bytes = 256 << 20, slot_spacing = 1009 * line_bytes, slots = 8;

/// Far more than any sound schedule needs.
Seconds time_limit(std::span<const Representative> at, size_t runs) {
  constexpr double slowest_rate = 1e9, start_up = 5;
  double work = 0;
  for (const Representative& one : at) work += static_cast<double>(one.work * runs);
  return Seconds(start_up + work / slowest_rate);
}

Trial failure(const Knobs& knobs, const Outcome& outcome) {
  bool timed_out = outcome.status == Outcome::Status::timed_out;
  return {.knobs = knobs, .status = timed_out ? "timed out" : "crashed", .reason = outcome.text};
}

}  // namespace

DataPool::DataPool(const Program& program, uint64_t seed) : random(seed) {
  for (const Routine& routine : program.routines) {
    int64_t streamed = 0;
    for (const KernelCall& call : routine.calls) {
      // A table that is looked up in is mostly not read.
      if (!find_all(program.kernels[call.kernel].output().body, Expr::Kind::pick).empty()) continue;
      for (size_t buffer : call.inputs) {
        if (routine.buffers[buffer].kind == Buffer::Kind::constant) {
          streamed += routine.buffers[buffer].bytes().offset();
        }
      }
    }
    weight_bytes_ = std::max(weight_bytes_, std::min(streamed, most_weight_bytes));
  }
}

Array DataPool::view(DType dtype, Spread spread, int64_t start, int64_t size) {
  int64_t needed = std::min(size + (weight_bytes_ + slots * slot_spacing) / byte_size(dtype), max_elements);
  Array& pool = pools_[{dtype, spread}];
  // With room to spare, since checks keep the pools that they were made from.
  if (pool.size() < needed) pool = random_array(dtype, {std::min(needed + size / 2, max_elements)}, random, spread);
  start = std::min(start, (pool.size() - size) * byte_size(dtype)) / line_bytes * line_bytes;
  return {dtype, {size}, pool.data() + start, std::make_shared<Array>(pool)};
}

Array DataPool::warm(DType dtype, Spread spread, int64_t size, size_t slot) {
  return view(dtype, spread, weight_bytes_ + static_cast<int64_t>(slot % slots) * slot_spacing, size);
}

Array DataPool::cold(DType dtype, Spread spread, int64_t size) {
  int64_t bytes = size * byte_size(dtype);
  if (cursor_bytes_ + bytes > weight_bytes_) cursor_bytes_ = 0;
  return view(dtype, spread, std::exchange(cursor_bytes_, cursor_bytes_ + bytes), size);
}

Rig::Rig(const Kernel& kernel, const Space& space, Workshop& shop, const Representative& sample)
    : kernel_(kernel), space_(space), shop_(shop) {
  // Roots, logarithms and the like need narrower data, or they would be timed and checked on NaNs.
  for (Spread spread : {Spread(-1, 1), Spread(0.25, 1), Spread(1, 2), Spread(-1, 1)}) {
    spread_ = spread;
    if (!check_for(sample).second.expects_nan()) break;
  }
}

Build Rig::build(std::span<const Knobs> candidates) const {
  Routine routine;
  Function& signature = routine.signature;
  signature.inputs.push_back({"sizes", 0, {i64, {std::ssize(kernel_.sizes) + 1}}});
  auto given_size = [&](const std::string& name, Interval bounds) {
    return signature.facts.declare(
        {.name = name, .bounds = bounds, .source = ValueSource{"sizes", std::ssize(signature.facts.symbols())}});
  };
  Shape sizes = map(kernel_.sizes, [&](const Symbol& size) { return given_size(size.name, size.bounds); });
  routine.outputs = {{"out", {kernel_.output().dtype(), {given_size("out", {.low = 0})}}}};
  routine.buffers = {{Buffer::Kind::output, 0, routine.outputs[0].second}};

  Build result{{}, {}, {MemoryPlan{}}};
  for (const Knobs& knobs : candidates) {
    routine.steps.emplace_back(step::Launch{routine.calls.size()});
    KernelCall& call = routine.calls.emplace_back(KernelCall{result.program.kernels.size(), sizes});
    for (DType dtype : kernel_.inputs) {
      std::string name = argument_name(signature.inputs.size());
      TensorType type{dtype, {signature.facts.declare({.name = name})}};
      call.inputs.push_back(routine.buffers.size());
      routine.buffers.push_back({Buffer::Kind::input, signature.inputs.size(), type});
      signature.inputs.push_back({name, 0, type});
    }
    result.program.kernels.push_back(kernel_);
    result.implementations.push_back(implement(space_, {{Interval::highest, knobs}}));
  }
  result.program.routines = {routine};
  return result;
}

std::vector<Array> Rig::inputs(const Representative& at, size_t calls, bool cold) const {
  auto size_of = [&](size_t buffer) { return evaluate(at.routine->buffers[buffer].type.size(), at.shape); };
  std::vector<int64_t> sizes = evaluate(at.call->sizes, at.shape);
  sizes.push_back(size_of(at.call->output));
  std::vector<Array> arrays{Array::of({std::ssize(sizes)}, sizes)};
  for (size_t call = 0; call < calls; ++call) {
    for (size_t i = 0; i < kernel_.inputs.size(); ++i) {
      size_t buffer = at.call->inputs[i];
      bool weights = cold && at.routine->buffers[buffer].kind == Buffer::Kind::constant;
      arrays.push_back(weights ? shop_.data.cold(kernel_.inputs[i], spread_, size_of(buffer))
                               : shop_.data.warm(kernel_.inputs[i], spread_, size_of(buffer), i));
    }
  }
  return arrays;
}

Rig::Check Rig::check_for(const Representative& at) const {
  std::vector<Array> arrays = inputs(at, 1, false);
  return {arrays, SpotCheck(kernel_, std::span(arrays).subspan(1), at.sizes, shop_.data.random)};
}

void Rig::screen(std::span<const Knobs> candidates, std::span<const Representative> at, const Record& record) {
  for (const Representative& one : at) {
    if (Clock::now() > shop_.deadline) throw OutOfTime();
    if (!checks_.contains(one.sizes)) checks_.emplace(one.sizes, check_for(one));
  }
  std::vector<Knobs> built;
  std::vector<Build> builds;
  for (const Knobs& knobs : candidates) {
    try {
      builds.push_back(build({&knobs, 1}));
      built.push_back(knobs);
    } catch (const Error& error) {
      record({{.knobs = knobs, .status = "failed to compile", .reason = error.what()}});
    }
  }
  std::vector<Compiled> compiled = shop_.compiler.compile_each(builds, shop_.deadline);
  for (size_t i = 0; i < built.size(); ++i) {
    const std::optional<Image>& image = compiled[i].image;
    if (!image) {
      record({{.knobs = built[i], .status = "failed to compile", .reason = compiled[i].failure}});
      continue;
    }
    Outcome outcome = run_isolated([&] { return first_fault(*image, at); }, time_limit(at, 1), shop_.deadline);
    if (!outcome.done()) record({failure(built[i], outcome)});
    if (outcome.done() && !outcome.text.empty()) {
      record({{.knobs = built[i], .status = "wrong", .reason = outcome.text}});
    }
  }
}

std::string Rig::first_fault(const Image& image, std::span<const Representative> at) const {
  Session session(load_image(image), {.threads = shop_.threads});
  for (const Representative& one : at) {
    const auto& [arrays, check] = checks_.at(one.sizes);
    if (std::optional<std::string> fault = check.judge(run(session, arrays)[0].data())) {
      return fmt::format("at {}, {}", one.sizes, *fault);
    }
  }
  return "";
}

std::vector<std::vector<double>> Rig::time_at(Session& session, size_t calls, const Representative& at,
                                              Seconds time) const {
  constexpr size_t fewest_rounds = 3, most_rounds = 200;
  std::vector<std::vector<double>> samples(calls);
  for (std::vector<double>& own : samples) own.reserve(most_rounds);
  std::vector<Array> outputs = outputs_for(session, inputs(at, calls, false));
  session.observe([&](const KernelEvent& event) { samples[event.call].push_back(event.seconds); });
  for (auto start = Clock::now();
       samples[0].size() < fewest_rounds || (samples[0].size() < most_rounds && Clock::now() - start < time);) {
    session.run(views_of(inputs(at, calls, true)), views_of(outputs));
  }
  session.observe({});
  return samples;
}

void Rig::race(std::span<const Knobs> candidates, std::span<const Representative> at, Seconds time,
               const Record& record) {
  // The first call of a round pays for cold caches and idle threads, so it is an extra one that does not count.
  std::vector<Knobs> calls{candidates.front()};
  calls.append_range(candidates);
  Image image = shop_.compiler.compile(build(calls), shop_.deadline);
  auto job = [&](const Send& send) {
    Session session(load_image(image), {.threads = shop_.threads});
    for (const Representative& one : at) send(nlohmann::json(time_at(session, calls.size(), one, time)).dump());
  };
  auto next = at.begin();
  auto receive = [&](const std::string& message) {
    std::vector<std::vector<double>> samples = nlohmann::json::parse(message);
    std::vector<Trial> trials;
    for (size_t i = 1; i < calls.size(); ++i) {
      trials.push_back({.knobs = calls[i],
                        .sizes = next->sizes,
                        .samples = samples[i],
                        .relative = median_ratio(samples[i], samples[1])});
    }
    ++next;
    record(trials);
  };
  Outcome outcome = run_streaming(job, receive, time_limit(at, 4 * calls.size()) + time * at.size(), shop_.deadline);
  // There is no telling which is to blame, but the yardstick has been through more races.
  if (!outcome.done()) {
    record(map(candidates.subspan(candidates.size() > 1 ? 1 : 0),
               [&](const Knobs& knobs) { return failure(knobs, outcome); }));
  }
}

}  // namespace gamut
