#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/arrays.h>
#include <gamut/tuner/internal/model_race.h>

#include <nlohmann/json.hpp>

#include <ranges>

namespace gamut {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(EntryTiming, id, sizes, by_default, tuned, calls)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ModelTiming, function, shape, operations, entries)

namespace {

constexpr int steps_across_the_range = 16, fewest_rounds = 3, most_rounds = 40;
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

/// One shape of one routine, and what is timed there.
struct Heat {
  size_t routine;
  ModelTiming timing;
  /// For each kernel call, its place among the timing's entries.
  std::vector<size_t> entry_of{};
};

Heat plan_heat(const Program& program, size_t routine, const Bindings& shape, std::span<const Space> spaces,
               std::span<const Dispatch> dispatches) {
  Heat heat{routine, {program.routines[routine].signature.name, shape, 1}};
  std::vector<EntryTiming>& entries = heat.timing.entries;
  for (const KernelCall& call : program.routines[routine].calls) {
    Bindings sizes = sizes_of_call(program.kernels[call.kernel], call, shape);
    EntryId id{call.kernel, entry_for(dispatches[call.kernel], evaluate(spaces[call.kernel].feature, sizes))};
    heat.entry_of.push_back(std::ranges::find(entries, id, &EntryTiming::id) - entries.begin());
    if (heat.entry_of.back() == entries.size()) entries.push_back({id, sizes});
    if (call.when.holds(shape)) {
      heat.timing.operations += static_cast<double>(evaluate(program.kernels[call.kernel].work(), sizes));
    }
  }
  return heat;
}

/// Adds one sample to each entry that runs.
void time_round(Heat& heat, Session& session, const Rehearsal& call, std::vector<double> EntryTiming::* samples,
                bool warm_first) {
  for (auto start = Clock::now(); warm_first && Clock::now() - start < warm_up;) call.run();
  std::vector<std::pair<double, int64_t>> totals(heat.timing.entries.size());
  session.observe([&](const KernelEvent& event) {
    auto& [seconds, calls] = totals[heat.entry_of[event.call]];
    seconds += event.seconds;
    ++calls;
  });
  call.run();
  session.observe({});
  for (auto [entry, total] : std::views::zip(heat.timing.entries, totals)) {
    entry.calls = total.second;
    if (entry.calls > 0) (entry.*samples).push_back(total.first / static_cast<double>(entry.calls));
  }
}

/// Gives the time of a round.
Seconds race(Heat& heat, const Function& signature, std::span<Session, 2> sessions, Seconds time) {
  std::vector<Array> inputs = make_up_inputs(signature, heat.timing.shape);
  Rehearsal by_default(sessions[0], inputs), tuned(sessions[1], inputs);
  auto start = Clock::now();
  int rounds = 0;
  for (; rounds < fewest_rounds || (rounds < most_rounds && Clock::now() - start < time); ++rounds) {
    // A long call hardly notices how it starts, once its pages are there.
    bool warm_first = rounds == 0 || (Clock::now() - start) / rounds < 100 * warm_up;
    time_round(heat, sessions[0], by_default, &EntryTiming::by_default, warm_first);
    time_round(heat, sessions[1], tuned, &EntryTiming::tuned, warm_first);
  }
  std::erase_if(heat.timing.entries,
                [](const EntryTiming& entry) { return entry.by_default.empty() || entry.tuned.empty(); });
  return Seconds(Clock::now() - start) / rounds;
}

}  // namespace

void time_in_model(const Build& defaults, std::span<const Space> spaces, std::span<const Dispatch> dispatches,
                   const std::set<EntryId>& wanted, Workshop& shop, Seconds time,
                   const std::function<void(const ModelTiming&)>& record) {
  Deadline end = Clock::now() + time;
  const std::vector<Routine>& routines = defaults.program.routines;
  std::vector<Heat> heats;
  for (size_t routine = 0; routine < routines.size(); ++routine) {
    for (const Bindings& shape : shapes_across(routines[routine].signature, steps_across_the_range)) {
      Heat heat = plan_heat(defaults.program, routine, shape, spaces, dispatches);
      auto is_wanted = [&](const EntryTiming& entry) { return wanted.contains(entry.id); };
      if (std::ranges::any_of(heat.timing.entries, is_wanted)) heats.push_back(std::move(heat));
    }
  }
  if (heats.empty()) return;
  std::ranges::sort(heats, {}, [](const Heat& heat) { return heat.timing.operations; });

  Image image = shop.compiler.compile(side_by_side(defaults, spaces, dispatches), shop.deadline);
  auto job = [&](const Send& send) {
    std::shared_ptr<const Model> model = load_image(image);
    std::vector<std::array<Session, 2>> sessions;
    auto session = [&](size_t routine) { return Session(model, {shop.threads, std::to_string(routine)}); };
    while (sessions.size() < routines.size()) {
      sessions.push_back({session(sessions.size()), session(routines.size() + sessions.size())});
    }
    Seconds round_for_each_operation{};
    for (Heat& heat : heats) {
      if (round_for_each_operation * heat.timing.operations * fewest_rounds > end - Clock::now()) break;
      try {
        Seconds round = race(heat, routines[heat.routine].signature, sessions[heat.routine], time / 2 / heats.size());
        round_for_each_operation = round / heat.timing.operations;
      } catch (const Error&) {
        continue;  // the ranges allow this shape, but the model's indices do not
      }
      send(nlohmann::json(heat.timing).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    }
  };
  auto receive = [&](const std::string& message) { record(nlohmann::json::parse(message)); };
  run_streaming(job, receive, 2 * time, shop.deadline);
}

}  // namespace gamut
