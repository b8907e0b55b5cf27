#include <gamut/passes/lower.h>
#include <gamut/runtime/cpu.h>
#include <gamut/support/functional.h>
#include <gamut/tuner/internal/confirmation.h>
#include <gamut/tuner/internal/database.h>
#include <gamut/tuner/internal/search.h>
#include <gamut/tuner/internal/splitting.h>

#include <unistd.h>

#include <fstream>

#include "harness.h"

using namespace gamut;

namespace {

const char* const two_branches = R"(fn main(x: f32[n, 64], w: f32[64, 96], z: f32[m, 64]) {
  dim n = 1:20:300; y = matmul(x, w); s = softmax(z); return y, s })";

/// Knob 0 is the default, and each of the others fails in its own way.
Template faulty_template() {
  return {"faulty", [](const Kernel& kernel, const Target& target) {
            Space sound = space_for(kernel, target);
            auto make = [=](const Knobs& knobs) {
              Variant variant = sound.make(sound.initial());
              Expr& body = variant.stages.back().formula.body;
              if (knobs.at("wrong") != 0) body = body + 0.01;
              if (knobs.at("illegal") != 0) {
                variant.schedule = [](const auto&) { return Schedule{{"out", {Unroll{"nothing"}}}}; };
              }
              if (knobs.at("crash") != 0) body = load("in0", f32, {kernel.output().axes[0] + 2'000'000'000});
              return variant;
            };
            return Space{{{"wrong", {0, 1}, 0}, {"illegal", {0, 1}, 0}, {"crash", {0, 1}, 0}}, sound.feature, make};
          }};
}

}  // namespace

TEST_CASE("representatives cover the ends, the typical shapes and the sizes between, within the conditions") {
  Program program = lower(parse(R"(fn main(x: f32[batch, seq, 64], w: f32[64, 64]) {
    dim batch = 1:1:32; dim seq = 1:128:512; require batch*seq <= 4096; y = matmul(x, w); return y })"));
  std::vector<Representative> chosen =
      representatives(program, std::array{space_for(program.kernels[0], target_named("avx2"))})[0];
  std::vector<int64_t> rows = map(chosen, &Representative::feature);
  INFO(join(rows));
  CHECK(rows.front() == 1);
  CHECK(rows.back() == 4096);
  CHECK(contains(rows, 128));
  CHECK(std::ranges::adjacent_find(rows, [](int64_t a, int64_t b) { return b > 6 * a; }) == rows.end());
  CHECK(std::ranges::any_of(rows, [](int64_t size) { return size > 8 && size % 8 != 0; }));
  for (const Representative& one : chosen) CHECK(program.routines[0].signature.facts.admits(one.shape));
}

TEST_CASE("a range is split only where that pays") {
  using Path = std::vector<size_t>;
  CHECK(cheapest_path({{0, -0.3}, {0, -0.2}, {0, 0.2}, {0, 0.3}}, {0, 0.1, 0.1, 0.1}) == Path{1, 1, 0, 0});
  CHECK(cheapest_path({{0, 0.1}, {0, -0.1}, {0, 0.1}}, {0, 0.1, 0.1}) == Path{0, 0, 0});
  CHECK(cheapest_path({{0, 0}, {0, 0}}, {0, 0.1}) == Path{0, 0});
}

TEST_CASE("tuning logs every trial, and never times a kernel that an unbounded dim reaches") {
  TemporaryFolder folder;
  Options options{.log = folder / "log.db", .trials = 4};
  TuneSummary summary = tune(parse(two_branches), options);
  CHECK(summary.tuning.kernels[0].status == "tuned");
  CHECK(summary.tuning.kernels[1].status == "unbounded");
  CHECK(summary.tuning.kernels[1].unbounded_dims == std::vector<std::string>{"m"});

  Database log(options.log, false);
  CHECK(log.integer("SELECT count(*) FROM trials WHERE template = 'matmul' AND seconds > 0") == summary.tuning.trials);
  CHECK(log.integer("SELECT count(DISTINCT knobs) FROM trials WHERE template = 'matmul'") == 5);
  CHECK(log.integer("SELECT count(DISTINCT sizes) FROM trials WHERE sizes IN ('s0=1', 's0=20', 's0=300')") == 3);
  CHECK(log.integer("SELECT count(*) FROM trials WHERE template = 'rows'") == 1);
  CHECK(log.integer(
            "SELECT count(*) FROM trials WHERE status = 'unbounded' AND seconds IS NULL AND reason LIKE '% m'") == 1);

  SUBCASE("compiling takes the choices, measures nothing and repeats itself") {
    CompileSummary compiled = compile(parse(two_branches), folder / "a.gamut", options);
    compile(parse(two_branches), folder / "b.gamut", options);
    CHECK(compiled.from_log == 1);
    CHECK(compiled.defaults == 1);
    CHECK(log.integer("SELECT count(*) FROM trials") == summary.tuning.trials + 1);
    CHECK((Mapping::of_file(folder / "a.gamut").bytes() == Mapping::of_file(folder / "b.gamut").bytes()));
  }
  SUBCASE("another thread count does not take them") {
    options.threads = 77;
    CompileSummary compiled = compile(parse(two_branches), folder / "a.gamut", options);
    CHECK(compiled.from_log == 0);
    check_mentions(compiled.warnings.at(0), {"no choices for this machine", "--threads 77"});
  }
  SUBCASE("tuning again goes on to new candidates") {
    tune(parse(two_branches), options);
    CHECK(log.integer("SELECT count(DISTINCT knobs) FROM trials WHERE template = 'matmul'") > 5);
    CHECK(log.integer("SELECT count(*) FROM trials WHERE run = 2 AND stage = 'baseline'") == 0);
  }
  SUBCASE("another model times only the part of the range that is new") {
    options.trials = 0;
    tune(parse("fn main(a: f32[k, 64], b: f32[64, 96]) { dim k = 1:20:3000; c = matmul(a, b); return c }"), options);
    std::string baselines = "SELECT count(*) FROM trials WHERE run = 2 AND stage = 'baseline' AND ";
    CHECK(log.integer(baselines + "feature <= 300") == 0);
    CHECK(log.integer(baselines + "feature > 300") > 0);
  }
}

TEST_CASE("a candidate that is wrong, illegal or crashes is logged, and the run goes on") {
  TemporaryFolder folder;
  Options options{.log = folder / "log.db", .templates = {faulty_template()}};
  CHECK(tune(parse("fn main(x: f32[n]) { dim n = 1:100; y = exp(x); return y }"), options).tuning.kernels[0].status ==
        "tuned");
  std::map<std::string, std::string> outcomes;
  Database log(options.log, false);
  log.run("SELECT knobs, status || ': ' || reason FROM trials WHERE seconds IS NULL", {},
          [&](Database::Row row) { outcomes[row.text(0)] = row.text(1); });
  check_mentions(outcomes["crash=0,illegal=0,wrong=1"], {"wrong: at s0=", "element"});
  check_mentions(outcomes["crash=0,illegal=1,wrong=0"], {"failed to compile", "nothing"});
  check_mentions(outcomes["crash=1,illegal=0,wrong=0"], {"crashed"});
  CHECK(log.integer("SELECT count(*) FROM choices WHERE knobs = 'crash=0,illegal=0,wrong=0'") == 1);
}

TEST_CASE("each variant is timed within the model, at the sizes that it serves") {
  Module module = parse("fn main(x: f32[n]) { dim n = 1:100000; y = exp(x); return y }");
  Target target = target_named("avx2");
  Build defaults{lower(module), {}, {MemoryPlan{}}};
  Space space = space_for(defaults.program.kernels[0], target);
  defaults.implementations = {implement(space, {{Interval::highest, space.initial()}})};
  Dispatch dispatch{{0, space.initial()}, {50, {{"grain", 4096}}}, {100000, space.initial()}};
  Compiler compiler(target);
  Workshop shop{compiler, DataPool(defaults.program, 0), 2, never};
  size_t shapes = 0;
  time_in_model(defaults, {&space, 1}, {&dispatch, 1}, {{0, 0}, {0, 1}, {0, 2}}, shop, Seconds(60),
                [&](const ModelTiming& timing) {
                  ++shapes;
                  REQUIRE(timing.entries.size() == 1);
                  const EntryTiming& entry = timing.entries[0];
                  CHECK(entry.id.second == (timing.shape.at("n") <= 50 ? 1 : 2));
                  CHECK(std::min(entry.by_default.at(2), entry.tuned.at(2)) > 0);
                });
  CHECK(shapes == shapes_across(module.functions[0], 16).size());
}

TEST_CASE("a shape at which the model's indices fail does not keep later ones from being timed") {
  Module module = parse(R"(fn main(x: f32[n]) {
    dim n = 1:100; at: i64[] = [9]; e = gather(x, at); y = add(x, e); return y })");
  Target target = target_named("avx2");
  Program program = lower(module);
  Build defaults{program, {}, {plan_memory(program.routines[0])}};
  std::vector<Space> spaces = map(program.kernels, [&](const Kernel& kernel) { return space_for(kernel, target); });
  std::vector<Dispatch> dispatches;
  for (const Space& space : spaces) {
    defaults.implementations.push_back(implement(space, dispatches.emplace_back(Dispatch{{100, space.initial()}})));
  }
  Compiler compiler(target);
  Workshop shop{compiler, DataPool(program, 0), 2, never};
  std::vector<int64_t> timed;
  time_in_model(defaults, spaces, dispatches, {{0, 0}}, shop, Seconds(60),
                [&](const ModelTiming& timing) { timed.push_back(timing.shape.at("n")); });
  REQUIRE_FALSE(timed.empty());
  CHECK(timed.front() == 10);
  CHECK(timed.back() == 100);
}

TEST_CASE("a choice is tried at every small size that it serves, and only once") {
  TemporaryFolder folder;
  Program program = lower(parse("fn main(x: f32[n]) { dim n = 1:100:100000; y = exp(x); return y }"));
  Target target = target_named("avx2");
  Space space = space_for(program.kernels[0], target);
  std::vector<Representative> sizes = FineSizes(program).of(0, space);
  CHECK(sizes.size() < 60);
  Compiler compiler(target);
  Workshop shop{compiler, DataPool(program, 0), 2, never};
  Log log(folder / "log.db", {}, {});
  for (int run = 0; run < 2; ++run) {
    Search search(program.kernels[0], space, representatives(program, {&space, 1})[0], shop, log, 0);
    search.try_between({{3, space.initial()}, {12, {{"grain", 4096}}}, {100000, space.initial()}}, sizes);
  }
  std::vector<int64_t> tried;
  for (const Trial& trial : log.trials(program.kernels[0], space)) {
    if (trial.knobs != space.initial()) tried.push_back(trial.sizes.at("s0"));
  }
  CHECK(tried == std::vector<int64_t>{4, 5, 6, 7, 8, 9, 10, 11, 12});
}

TEST_CASE("a choice goes back to the default where it was no faster, within a model or between representatives") {
  TemporaryFolder folder;
  Build defaults{lower(parse("fn main(x: f32[n]) { dim n = 1:100; y = exp(x); return y }")), {}, {}};
  const Kernel& kernel = defaults.program.kernels[0];
  Space space = space_for(kernel, target_named("avx2"));
  Knobs other{{"grain", 4096}};
  Log log(folder / "log.db", {}, {});
  auto timed = [&](int64_t size, double relative) {
    return Trial{other, {{"s0", size}}, "ok", "", {1}, relative, "model"};
  };
  log.add(kernel, space, std::array{timed(5, 0.9), timed(64, 1.2), timed(81, 0.95), timed(90, 1.001), timed(99, 0.95)});
  Confirmation confirmation(defaults, {&space, 1}, {{{10, other}, {50, space.initial()}, {100, other}}}, log);
  CHECK((confirmation.conclude()[0] == Dispatch{{10, other}, {72, space.initial()}, {100, other}}));
  log.add(kernel, space, std::array{Trial{other, {{"s0", 8}}, "ok", "", {1}, 1.1, "between"}});
  CHECK((confirmation.conclude()[0] == Dispatch{{6, other}, {72, space.initial()}, {100, other}}));
}

TEST_CASE("a kernel is checked on data that its functions accept") {
  TemporaryFolder folder;
  Options options{.log = folder / "log.db", .templates = {faulty_template()}};
  // On NaNs, the wrong candidate would pass.
  tune(parse("fn main(x: f32[n]) { dim n = 1:100; y = acosh(x); return y }"), options);
  CHECK(Database(options.log, false).integer("SELECT count(*) FROM trials WHERE status = 'wrong'") == 1);
}

TEST_CASE("later choices win where they overlap, gaps get the default, and each variant is right") {
  TemporaryFolder folder;
  Function function =
      parse_function("fn main(x: f32[n, 8], w: f32[8, 40]) { dim n = 1:60; y = matmul(x, w); return y }");
  Kernel kernel = lower(function).kernels[0];
  Space space = space_for(kernel, target_named("avx2"));
  Knobs older = space.initial(), newer = older;
  older["vectors"] = 1;
  newer["vectors"] = 3;
  Options options{.log = folder / "log.db", .threads = 2, .target = "avx2"};
  Log log(options.log, {cpu_name(), "avx2", 2}, {});
  CHECK_FALSE(log.dispatch(kernel, space, {1, 60}));
  log.choose(kernel, space,
             std::array{Choice{{5, 30}, older}, Choice{{20, 40}, newer}, Choice{{1, 60}, {{"gone", 1}}}});
  CHECK((log.dispatch(kernel, space, {1, 60}) ==
         Dispatch{{4, space.initial()}, {19, older}, {40, newer}, {60, space.initial()}}));
  check_mentions(join(log.warnings()), {"skipped row 3 of choices"});

  Session session(compile_and_load(function, options));
  for (int64_t n : {4, 5, 19, 20, 40, 41}) {
    check_against_evaluator(function, session, random_inputs(function, {{"n", n}}));
  }
}

TEST_CASE("a file that is not a gamut log is refused and left alone") {
  TemporaryFolder folder;
  std::ofstream(folder / "notes.txt") << "some notes that must survive";
  Database(folder / "other.db", true).run("CREATE TABLE people (name)");
  check_mentions(error_of([&] { Log(folder / "notes.txt", {}, {}); }), {"notes.txt", "not a database"});
  check_mentions(error_of([&] { Log(folder / "other.db", {}, {}); }), {"other.db", "not a gamut log"});
  check_mentions(error_of([&] { Log(folder / "missing.db", {}); }), {"missing.db", "gamut tune"});
  CHECK(Mapping::of_file(folder / "notes.txt").bytes().ends_with("must survive"));
  CHECK(Database(folder / "other.db", false).integer("SELECT count(*) FROM sqlite_master") == 1);
}

TEST_CASE("a job that hangs is stopped, and the others finish") {
  std::array<Job, 2> jobs{[] { return std::to_string(pause()); }, [] { return "result"; }};
  std::vector<Outcome> outcomes = run_isolated(jobs, 2, Seconds(1));
  CHECK((outcomes[0].status == Outcome::Status::timed_out));
  CHECK(outcomes[1].text == "result");
}

TEST_CASE("what a job sent before its deadline is kept") {
  std::vector<std::string> received;
  auto job = [](const Send& send) {
    send("first");
    send(std::string(100'000, 'x'));
    pause();
  };
  auto receive = [&](const std::string& message) { received.push_back(message); };
  CHECK_THROWS_AS(run_streaming(job, receive, Seconds(60), Clock::now() + Seconds(1)), OutOfTime);
  CHECK(received == std::vector<std::string>{"first", std::string(100'000, 'x')});
}
