#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/arrays.h>
#include <gamut/tuner/internal/rig.h>

namespace gamut {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int64_t line_bytes = 64, most_weight_bytes = 256 << 20, slot_spacing = 1009 * line_bytes, slots = 8;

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

Array DataPool::view(DType dtype, int64_t start, int64_t size) {
  int64_t needed = std::min(size + (weight_bytes_ + slots * slot_spacing) / byte_size(dtype), max_elements);
  if (pools_[dtype].size() < needed) pools_[dtype] = random_array(dtype, {needed}, random);
  const Array& pool = pools_[dtype];
  start = std::min(start, (pool.size() - size) * byte_size(dtype)) / line_bytes * line_bytes;
  return {dtype, {size}, pool.data() + start, std::make_shared<Array>(pool)};
}

Array DataPool::warm(DType dtype, int64_t size, size_t slot) {
  return view(dtype, weight_bytes_ + static_cast<int64_t>(slot % slots) * slot_spacing, size);
}

Array DataPool::cold(DType dtype, int64_t size) {
  int64_t bytes = size * byte_size(dtype);
  if (cursor_bytes_ + bytes > weight_bytes_) cursor_bytes_ = 0;
  return view(dtype, std::exchange(cursor_bytes_, cursor_bytes_ + bytes), size);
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
      arrays.push_back(weights ? data_.cold(kernel_.inputs[i], size_of(buffer))
                               : data_.warm(kernel_.inputs[i], size_of(buffer), i));
    }
  }
  return arrays;
}

std::vector<Trial> Rig::screen(std::span<const Knobs> candidates, std::span<const Representative> at) {
  for (const Representative& one : at) {
    if (!checks_.contains(one.sizes)) {
      std::vector<Array> arrays = inputs(one, 1, false);
      checks_.emplace(one.sizes,
                      std::pair(arrays, SpotCheck(kernel_, std::span(arrays).subspan(1), one.sizes, data_.random)));
    }
  }
  std::vector<Trial> failures;
  std::vector<Knobs> built;
  std::vector<Build> builds;
  for (const Knobs& knobs : candidates) {
    try {
      builds.push_back(build({&knobs, 1}));
      built.push_back(knobs);
    } catch (const Error& error) {
      failures.push_back({.knobs = knobs, .status = "failed to compile", .reason = error.what()});
    }
  }
  std::vector<Compiled> compiled = compiler_.compile_each(builds);
  for (size_t i = 0; i < built.size(); ++i) {
    const std::optional<Image>& image = compiled[i].image;
    if (!image) {
      failures.push_back({.knobs = built[i], .status = "failed to compile", .reason = compiled[i].failure});
      continue;
    }
    Outcome outcome = run_isolated([&] { return first_fault(*image, at); }, time_limit(at, 1));
    if (!outcome.done()) failures.push_back(failure(built[i], outcome));
    if (outcome.done() && !outcome.text.empty()) {
      failures.push_back({.knobs = built[i], .status = "wrong", .reason = outcome.text});
    }
  }
  return failures;
}

std::string Rig::first_fault(const Image& image, std::span<const Representative> at) const {
  Session session(load_image(image), {.threads = threads_});
  for (const Representative& one : at) {
    const auto& [arrays, check] = checks_.at(one.sizes);
    if (std::optional<std::string> fault = check.judge(run(session, arrays)[0].data())) {
      return fmt::format("at {}, {}", one.sizes, *fault);
    }
  }
  return "";
}

/// The samples come round by round, and within a round call by call.
std::vector<double> Rig::time_at(Session& session, size_t calls, const Representative& at, Seconds time) const {
  constexpr size_t fewest_rounds = 3, most_rounds = 200;
  std::vector<double> samples;
  std::vector<Array> outputs = outputs_for(session, inputs(at, calls, false));
  session.observe([&](const KernelEvent& event) { samples.push_back(event.seconds); });
  auto round = [&] { session.run(views_of(inputs(at, calls, true)), views_of(outputs)); };
  round();
  samples.clear();
  for (auto start = Clock::now(); samples.size() < fewest_rounds * calls ||
                                  (samples.size() < most_rounds * calls && Clock::now() - start < time);) {
    round();
  }
  session.observe({});
  return samples;
}

std::vector<Trial> Rig::race(std::span<const Knobs> candidates, std::span<const Representative> at, Seconds time) {
  Image image = compiler_.compile(build(candidates));
  Job job = [&] {
    Session session(load_image(image), {.threads = threads_});
    std::vector<double> reply;
    for (const Representative& one : at) {
      std::vector<double> samples = time_at(session, candidates.size(), one, time);
      reply.push_back(static_cast<double>(samples.size()));
      reply.append_range(samples);
    }
    return std::string(Array::of({std::ssize(reply)}, reply).bytes());
  };
  Outcome outcome = run_isolated(job, time_limit(at, 4 * candidates.size()) + time * at.size());
  if (!outcome.done()) return map(candidates, [&](const Knobs& knobs) { return failure(knobs, outcome); });

  Array reply = Array::from_bytes(f64, {std::ssize(outcome.text) / byte_size(f64)}, outcome.text);
  std::vector<Trial> trials;
  int64_t next = 0;
  for (const Representative& one : at) {
    size_t first = trials.size(), count = static_cast<size_t>(reply.real_at(next++));
    for (const Knobs& knobs : candidates) trials.push_back({knobs, one.sizes});
    for (size_t i = 0; i < count; ++i) trials[first + i % candidates.size()].samples.push_back(reply.real_at(next++));
    for (Trial& trial : std::span(trials).subspan(first)) {
      std::vector<double> ratios;
      std::ranges::transform(trial.samples, trials[first].samples, std::back_inserter(ratios), std::divides());
      trial.relative = median(ratios);
    }
  }
  return trials;
}

}  // namespace gamut
