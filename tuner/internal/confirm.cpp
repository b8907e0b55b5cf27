#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/arrays.h>
#include <gamut/tuner/internal/confirm.h>
#include <gamut/tuner/log.h>
#include <gamut/tuner/representatives.h>

#include <sstream>

namespace gamut {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int steps_across_the_range = 8, fewest_rounds = 3, most_rounds = 40;
/// Long enough for the other session's threads to go to sleep.
constexpr Seconds warm_up{1e-3};

/// Each routine, then each again with the tuned kernels. One model holds both, so that they read the same weights.
Build side_by_side(Build build, std::span<const Space> spaces, std::span<const Dispatch> dispatches) {
  Program& program = build.program;
  program.kernels.append_range(std::vector(program.kernels));
  build.memory.append_range(std::vector(build.memory));
  for (size_t i = 0; i < spaces.size(); ++i) build.implementations.push_back(implement(spaces[i], dispatches[i]));
  for (Routine tuned : std::vector(program.routines)) {
    for (KernelCall& call : tuned.calls) call.kernel += spaces.size();
    program.routines.push_back(std::move(tuned));
  }
  for (size_t i = 0; i < program.routines.size(); ++i) program.routines[i].signature.name = std::to_string(i);
  return build;
}

/// The seconds that each entry takes in one call, given the entry of each kernel call.
std::map<EntryId, double> time_entries(Session& session, std::span<const Array> inputs, std::span<const Array> outputs,
                                       std::span<const EntryId> entries) {
  std::vector<DLTensor> in = views_of(inputs), out = views_of(outputs);
  for (auto start = Clock::now(); Clock::now() - start < warm_up;) session.run(in, out);
  std::vector<double> seconds(entries.size());
  session.observe([&](const KernelEvent& event) { seconds[event.call] = event.seconds; });
  session.run(in, out);
  session.observe({});
  std::map<EntryId, double> totals;
  for (size_t call = 0; call < entries.size(); ++call) {
    if (seconds[call] > 0) totals[entries[call]] += seconds[call];
  }
  return totals;
}

/// Gives a line of kernel, entry and ratio for each entry at each shape.
std::string race_routine(const Program& program, const Routine& routine, std::span<const Space> spaces,
                         std::span<const Dispatch> dispatches, std::array<Session, 2> sessions, Seconds time) {
  auto at_call = [&](const Dim& dim, const KernelCall& call, const Bindings& shape) {
    return evaluate(dim, sizes_of_call(program.kernels[call.kernel], call, shape));
  };
  Shape work = map(program.kernels, &Kernel::work);
  std::multimap<double, Bindings> by_work;
  for (const Bindings& shape : shapes_across(routine.signature, steps_across_the_range)) {
    double total = 1;
    for (const KernelCall& call : routine.calls) total += static_cast<double>(at_call(work[call.kernel], call, shape));
    by_work.emplace(total, shape);
  }

  std::string lines;
  auto end = Clock::now() + time;
  Seconds round_for_each_operation{};
  for (const auto& [operations, shape] : by_work) {
    if (round_for_each_operation * operations * fewest_rounds > end - Clock::now()) break;
    std::vector<EntryId> entries = map(routine.calls, [&, &shape = shape](const KernelCall& call) {
      const Dispatch& dispatch = dispatches[call.kernel];
      int64_t feature = at_call(spaces[call.kernel].feature, call, shape);
      auto entry = std::ranges::lower_bound(dispatch.begin(), dispatch.end() - 1, feature, {}, &DispatchEntry::up_to);
      return EntryId(call.kernel, entry - dispatch.begin());
    });
    std::vector<Array> inputs = make_up_inputs(routine.signature, shape), outputs = outputs_for(sessions[0], inputs);
    std::map<EntryId, std::vector<double>> ratios;
    auto start = Clock::now();
    int rounds = 0;
    for (; rounds < fewest_rounds || (rounds < most_rounds && Clock::now() - start < time / by_work.size()); ++rounds) {
      std::map<EntryId, double> before = time_entries(sessions[0], inputs, outputs, entries);
      for (const auto& [id, seconds] : time_entries(sessions[1], inputs, outputs, entries)) {
        ratios[id].push_back(seconds / before[id]);
      }
    }
    round_for_each_operation = Seconds(Clock::now() - start) / rounds / operations;
    for (const auto& [id, samples] : ratios) lines += fmt::format("{} {} {}\n", id.first, id.second, median(samples));
  }
  return lines;
}

}  // namespace

std::map<EntryId, std::vector<double>> time_in_model(const Build& defaults, std::span<const Space> spaces,
                                                     std::span<const Dispatch> dispatches, Compiler& compiler,
                                                     int threads, Seconds time) {
  auto end = Clock::now() + time;
  Image image = compiler.compile(side_by_side(defaults, spaces, dispatches));
  const std::vector<Routine>& routines = defaults.program.routines;
  Job job = [&] {
    std::shared_ptr<const Model> model = load_image(image);
    auto session = [&](size_t routine) { return Session(model, {threads, std::to_string(routine)}); };
    std::string lines;
    for (size_t i = 0; i < routines.size(); ++i) {
      Seconds share = Seconds(end - Clock::now()) / (routines.size() - i);
      lines += race_routine(defaults.program, routines[i], spaces, dispatches,
                            {session(i), session(routines.size() + i)}, share);
    }
    return lines;
  };
  Outcome outcome = run_isolated(job, 1.5 * time);
  std::map<EntryId, std::vector<double>> ratios;
  std::istringstream lines(outcome.done() ? outcome.text : "");
  EntryId id;
  for (double ratio = 0; lines >> id.first >> id.second >> ratio;) ratios[id].push_back(ratio);
  return ratios;
}

}  // namespace gamut
