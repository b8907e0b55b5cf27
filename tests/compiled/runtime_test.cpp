#include <gamut/runtime/cpu.h>
#include <gamut/runtime/gamut.h>
#include <gamut/support/functional.h>

#include <fstream>
#include <random>
#include <ranges>
#include <thread>

#include "harness.h"

using namespace gamut;

namespace {

Function encoder(const std::string& more = "") {
  return parse_function(fmt::format(R"(fn main(x: f32[batch, seq, 32], w: f32[32, 32]) {{
    dim batch = 1:8; dim seq = 1:16:200; {}
    q = matmul(x, w); k = transpose(q, order=[0, 2, 1]); a = attention(q, k, x); s = add(a, x); n = layer_norm(s)
    y = matmul(n, w); return y }})",
                                    more));
}

const std::shared_ptr<const Model>& encoder_model() {
  static const std::shared_ptr<const Model> model = compile_and_load(encoder());
  return model;
}

std::vector<Array> inputs_at(int64_t batch, int64_t seq) {
  return random_inputs(encoder(), {{"batch", batch}, {"seq", seq}});
}

}  // namespace

TEST_CASE("1,000 calls of shuffled shapes allocate nothing") {
  Session session(encoder_model(), {.threads = 2});
  int64_t reserved = session.reserved_bytes();
  std::vector<Array> inputs = inputs_at(8, 200), outputs = outputs_for(session, inputs);
  std::array<int64_t, 3> shape{0, 0, 32};
  std::array in{tensor_view(inputs[0].data(), f32, shape), views_of(inputs)[1]};
  std::array out{tensor_view(outputs[0].data(), f32, shape)};
  std::mt19937 random(1);

  int64_t before = allocation_count(), largest = 0;
  for (int call = 0; call < 1000; ++call) {
    shape = {static_cast<int64_t>(1 + random() % 8), static_cast<int64_t>(1 + random() % 200), 32};
    session.run(in, out);
    largest = std::max(largest, session.arena_bytes());
  }
  CHECK(allocation_count() == before);
  CHECK(session.reserved_bytes() == reserved);
  CHECK(largest <= reserved);

  std::vector<char> control(1000);
  CHECK(allocation_count() > before);
}

TEST_CASE("memory follows the actual shape, and a requirement shrinks the most that it can be") {
  Session session(encoder_model(), {.threads = 1});
  session.plan(views_of(inputs_at(1, 4)));
  int64_t small = session.arena_bytes();
  session.plan(views_of(inputs_at(8, 200)));
  CHECK(small * 10 < session.arena_bytes());
  CHECK(session.arena_bytes() == session.function().max_buffer_bytes + session.function().max_scratch_bytes_per_thread);
  CHECK(Session(compile_and_load(encoder("require batch*seq <= 400"))).function().max_buffer_bytes * 4 ==
        session.function().max_buffer_bytes);
}

TEST_CASE("a bad call is refused before any work, and the next one works") {
  Session session(encoder_model());
  int kernels_run = 0;
  session.observe([&](const KernelEvent&) { ++kernels_run; });
  std::vector<Array> good = inputs_at(2, 5), outputs = outputs_for(session, good);
  auto error = [&](const std::vector<Array>& in, const std::vector<Array>& out) {
    return error_of([&] { session.run(views_of(in), views_of(out)); });
  };
  check_mentions(error({Array(f32, {2, 201, 32}), good[1]}, outputs),
                 {"axis 1 of input 'x' is 201", "'seq'", "1 to 200"});
  check_mentions(error({Array(f32, {2, 5, 31}), good[1]}, outputs), {"axis 2 of input 'x' must be 32"});
  check_mentions(error({Array(f64, {2, 5, 32}), good[1]}, outputs), {"'x' must be f32, not f64"});
  check_mentions(error({good[0]}, outputs), {"x, w"});
  check_mentions(error(good, {Array(f32, {2, 4, 32})}), {"'y'", "[2, 5, 32]"});
  check_mentions(error(good, {good[0]}), {"'y' shares memory"});
  CHECK(kernels_run == 0);
  check_against_evaluator(encoder(), session, good);
  CHECK(kernels_run > 0);
}

TEST_CASE("a tensor past 2^31 elements is refused, even between kernels") {
  Session session(compile_and_load(parse(R"(fn main(a: f32[n, 1], b: f32[1, n]) {
    outer = add(a, b); s = softmax(outer); y = reduce(s, axes=[0, 1]); return y })")));
  check_mentions(error_of([&] { run(session, std::array{Array(f32, {50000, 1}), Array(f32, {1, 50000})}); }),
                 {"2147483647", "n*n", "50000"});
  CHECK(run(session, std::array{Array(f32, {500, 1}), Array(f32, {1, 500})})[0].real_at(0) ==
        doctest::Approx(500).epsilon(1e-3));
}

TEST_CASE("sessions share a model, and give the same bits at any thread count") {
  std::vector<Array> inputs = inputs_at(3, 77);
  Session single(encoder_model(), {.threads = 1});
  Array expected = run(single, inputs)[0];
  std::array<bool, 3> same{};
  {
    std::vector<std::jthread> callers;
    callers.reserve(same.size());
    for (size_t i = 0; i < same.size(); ++i) {
      callers.emplace_back([&, i] {
        Session session(encoder_model(), {.threads = 2 + 3 * static_cast<int>(i)});
        same[i] = true;
        for (int call = 0; call < 50; ++call) same[i] = same[i] && run(session, inputs)[0] == expected;
      });
    }
  }
  CHECK(same == std::array{true, true, true});
}

TEST_CASE("sessions share the process's threads, and callers beyond the cores keep their own affinity") {
  auto thread_count = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); };
  std::vector<Array> inputs = inputs_at(3, 77);
  int cores = available_cores();
  Session first(encoder_model(), {.threads = std::max(cores, 2)});
  Array expected = run(first, inputs)[0];
  int64_t before = thread_count();
  std::vector<Session> sessions;
  while (std::ssize(sessions) < 2 * cores + 1) sessions.push_back(first.copy());
  CHECK(thread_count() <= before);

  std::atomic<int> faults = 0;
  {
    std::vector<std::jthread> callers = map(std::views::iota(0UZ, sessions.size()), [&](size_t i) {
      return std::jthread([&, i] {
        for (int call = 0; call < 100; ++call) faults += run(sessions[i], inputs)[0] == expected ? 0 : 1;
        faults += available_cores() == cores ? 0 : 1;
      });
    });
  }
  CHECK(faults == 0);
}

TEST_CASE("a damaged or foreign file is refused with the reason") {
  TemporaryFolder folder;
  compile(parse("fn main(x: f32[n]) { y = neg(x); return y }"), folder / "good.gamut", {.target = "avx2"});
  const std::string good(Mapping::of_file(folder / "good.gamut").bytes());
  auto error = [&](const std::string& bytes) {
    std::ofstream(folder / "bad.gamut", std::ios::binary) << bytes;
    return error_of([&] { Model::load(folder / "bad.gamut"); });
  };
  CHECK(error(good) == "(no error)");
  check_mentions(error(good.substr(0, good.size() - 1)), {"bad.gamut", "truncated"});
  check_mentions(error(good.substr(0, 20)), {"truncated"});
  check_mentions(error("<html>"), {"not a compiled model"});
  check_mentions(error(std::string(good).replace(offsetof(abi::Header, version), 1, "\2")), {"format version 2"});
  check_mentions(error(std::string(good).replace(good.find("\"avx2\""), 6, "\"neon\"")), {"needs neon"});
}

TEST_CASE("compiling over a loaded file leaves its sessions alone, and loading again gives the new model") {
  TemporaryFolder folder;
  Array x = Array::of({1}, std::vector{2.0F});
  compile(parse("fn main(x: f32[n]) { y = neg(x); return y }"), folder / "model.gamut");
  Session first(Model::load(folder / "model.gamut"));
  compile(parse("fn main(x: f32[n]) { y = mul(x, x); return y }"), folder / "model.gamut");
  Session second(Model::load(folder / "model.gamut"));
  CHECK(run(first, {&x, 1})[0].real_at(0) == -2);
  CHECK(run(second, {&x, 1})[0].real_at(0) == 4);
}

TEST_CASE("the C interface describes, plans and runs a call, and reports errors") {
  TemporaryFolder folder;
  compile(encoder(), folder / "model.gamut");
  CHECK_FALSE(gamut_model_load((folder / "missing.gamut").c_str()));
  check_mentions(gamut_last_error(), {"missing.gamut"});
  GamutModel* model = gamut_model_load((folder / "model.gamut").c_str());
  CHECK_FALSE(gamut_session_create(model, "other", 0));
  check_mentions(gamut_last_error(), {"other", "main"});
  GamutSession* session = gamut_session_create(model, nullptr, 0);
  gamut_model_free(model);

  GamutTensorInfo info{};
  GamutRange range{};
  CHECK(gamut_input_count(session) == 2);
  CHECK(gamut_output_count(session) == 1);
  REQUIRE(gamut_output_info(session, 0, &info) + gamut_input_range(session, 0, 1, &range) == 0);
  CHECK(fmt::format("{} {} {} {}:{}:{}", info.name, info.ndim, range.name, range.min, range.opt, range.max) ==
        "y 3 seq 1:16:200");
  CHECK(gamut_input_info(session, 2, &info) != 0);

  std::vector<Array> inputs = inputs_at(2, 9);
  std::vector<DLTensor> in = views_of(inputs);
  DLTensor out = tensor_view(nullptr, f32, {});
  int64_t bytes = 0;
  REQUIRE(gamut_plan(session, in.data(), 2, &out, 1, &bytes) == 0);
  CHECK(bytes > 0);
  CHECK(gamut_run(session, in.data(), 2, &out, 1) != 0);
  check_mentions(gamut_last_error(), {"'y' has no memory"});
  Array result(f32, {out.shape, out.shape + out.ndim});
  out.data = result.data();
  CHECK(gamut_run(session, in.data(), 2, &out, 1) == 0);
  Session same(encoder_model());
  CHECK((result == run(same, inputs)[0]));
  gamut_session_free(session);
}

TEST_CASE("the C interface resets, truncates and copies state, and appends without allocating") {
  TemporaryFolder folder;
  Function function = parse_function(R"(fn main(x: f32[2, 1], past: f32[2, n]) { dim n = 0:3
    present = concat(past, x, axis=1); y = reduce(present, axes=[0, 1]); return y, present
    })");
  Module kept = optimize(function, {.state = {"past=present"}}, std::vector<std::string>());
  compile(parse(print(kept)), folder / "model.gamut");
  GamutModel* model = gamut_model_load((folder / "model.gamut").c_str());
  GamutSession* session = gamut_session_create(model, nullptr, 0);
  gamut_model_free(model);
  auto total_after = [](GamutSession* which, float value) {
    std::array x{value, value};
    float y = -1;
    const std::array<int64_t, 2> x_shape{2, 1}, y_shape{1, 1};
    DLTensor in = tensor_view(x.data(), f32, x_shape), out = tensor_view(&y, f32, y_shape);
    return gamut_run(which, &in, 1, &out, 1) == 0 ? y / 2 : -1;
  };
  CHECK(total_after(session, 1) == 1);
  int64_t allocations = allocation_count();
  std::array totals{total_after(session, 2), total_after(session, 4), total_after(session, 8)};
  CHECK(allocation_count() == allocations);
  CHECK(totals == std::array<float, 3>{3, 7, 15});
  CHECK(total_after(session, 16) == -1);
  check_mentions(gamut_last_error(), {"the state is full", "'n'"});

  CHECK(gamut_session_truncate(session, "past", 2) != 0);
  check_mentions(gamut_last_error(), {"its dims are: n"});
  CHECK(gamut_session_truncate(session, "n", 2) == 0);
  GamutSession* copy = gamut_session_copy(session);
  CHECK(gamut_session_reset(session) == 0);
  CHECK(total_after(session, 32) == 32);
  gamut_session_free(session);
  CHECK(total_after(copy, 64) == 67);
  int64_t size = 0;
  CHECK(gamut_state_size(copy, "n", &size) == 0);
  CHECK(size == 3);
  gamut_session_free(copy);
}

TEST_CASE("the tightest CPU quota on the path to the process's control group bounds its cores") {
  auto cores = [](const std::map<std::string, std::string>& files) {
    TemporaryFolder root;
    for (const auto& [name, text] : files) {
      create_directories((root / name).parent_path());
      std::ofstream(root / name) << text;
    }
    return cores_in_quota(root / "");
  };
  CHECK(cores({}) == INT32_MAX);
  CHECK(cores({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}) == INT32_MAX);
  CHECK(cores({{"proc/self/cgroup", "0::/pod/app\n"},
               {"sys/fs/cgroup/pod/cpu.max", "250000 100000\n"},
               {"sys/fs/cgroup/pod/app/cpu.max", "800000 100000\n"}}) == 3);
  CHECK(cores({{"proc/self/cgroup", "5:memory:/a\n4:cpu,cpuacct:/docker/a\n"},
               {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n"},
               {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}) == 1);
}
