#include <gamut/runtime/internal/crew.h>
#include <gamut/support/builtins.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>

namespace gamut {
namespace {

/// What precedes each block of scratch, in a line of its own. Halide may read a little past either end of a block.
struct alignas(line_bytes) BlockHeader {
  char* previous_block;
  bool live;
};

/// No exception may pass through generated code.
int32_t status_of(auto step) {
  try {
    step();
    return 0;
  } catch (const std::exception&) {
    return 1;
  }
}

template <class Task>
void run_tasks(Team& team, int64_t count, const Task& task) {
  team.run(
      count,
      [](const void* context, int thread, int64_t index) { (*static_cast<const Task*>(context))(thread, index); },
      &task);
}

}  // namespace

Crew::Crew(int threads, Cells& cells) : cells_(cells), team_(std::make_unique<Team>(threads)) {
  static constexpr abi::Services services{launch, parallel, report, allocate, release, builtin, reserve, swap, copy};
  members_.assign(threads, Member{{&services}, this});
}

int32_t Crew::call(abi::HostFunction function, void* const* pointers, const int64_t* sizes, char* scratch,
                   int64_t scratch_bytes) {
  Team::revive(team_);
  for (Member& member : members_) {
    member.scratch = member.top = scratch;
    member.scratch_end = scratch += scratch_bytes;
    member.last_block = nullptr;
  }
  int32_t status = function(members_.data(), pointers, sizes, 0);
  team_->rest();
  return status;
}

void Crew::launch(abi::Worker* worker, abi::HostFunction function, void* const* pointers, const int64_t* sizes,
                  int64_t call) {
  const auto& observer = static_cast<Member*>(worker)->crew->observer;
  if (!observer) {
    function(worker, pointers, sizes, 0);
    return;
  }
  auto start = std::chrono::steady_clock::now();
  function(worker, pointers, sizes, 0);
  observer({static_cast<size_t>(call), std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
            pointers, sizes + 1});
}

int64_t Crew::parallel(abi::Worker* worker, abi::HostFunction function, void* const* pointers, const int64_t* sizes,
                       int64_t count) {
  Crew& crew = *static_cast<Member*>(worker)->crew;
  run_tasks(*crew.team_, count, [=, members = crew.members_.data()](int thread, int64_t index) {
    function(members + thread, pointers, sizes, index);
  });
  return crew.spoiled_ && crew.spoiled_.exchange(false) ? 1 : 0;
}

int32_t Crew::report(abi::Worker* worker, int32_t spoiled) {
  if (spoiled != 0) static_cast<Member*>(worker)->crew->spoiled_ = true;
  return 0;
}

int32_t Crew::builtin(abi::Worker* worker, void* const* pointers, const int64_t* sizes) {
  Crew& crew = *static_cast<Member*>(worker)->crew;
  const BuiltinCall call{sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]};
  constexpr int64_t grain = 1 << 12;
  int64_t tasks = std::min({call.rows, call.rows * call.n * call.width / grain + 1, 4 * std::ssize(crew.members_)});
  std::atomic<int32_t> status = 0;
  run_tasks(*crew.team_, tasks, [&](int /*thread*/, int64_t task) {
    status |= status_of([&] { run_builtin(call, pointers, call.rows * task / tasks, call.rows * (task + 1) / tasks); });
  });
  return status;
}

int32_t Crew::reserve(abi::Worker* worker, void* const* /*pointers*/, const int64_t* sizes) {
  return status_of([&] { static_cast<Member*>(worker)->crew->cells_.reserve(sizes[0], sizes[1]); });
}

int32_t Crew::swap(abi::Worker* worker, void* const* /*pointers*/, const int64_t* sizes) {
  static_cast<Member*>(worker)->crew->cells_.swap(sizes[0], sizes[1]);
  return 0;
}

int32_t Crew::copy(abi::Worker* /*worker*/, void* const* pointers, const int64_t* sizes) {
  std::memcpy(pointers[1], pointers[0], sizes[0]);
  return 0;
}

void* Crew::allocate(abi::Worker* worker, size_t bytes) {
  Member& member = *static_cast<Member*>(worker);
  size_t needed = sizeof(BlockHeader) + (bytes + 2 * line_bytes - 1) / line_bytes * line_bytes;
  // A schedule may need more than it declared. That costs time, but is still right.
  if (std::cmp_greater(needed, member.scratch_end - member.top)) {
    return static_cast<BlockHeader*>(std::aligned_alloc(line_bytes, needed)) + 1;
  }
  auto* header = new (member.top) BlockHeader{member.last_block, true};
  member.last_block = std::exchange(member.top, member.top + needed);
  return header + 1;
}

void Crew::release(abi::Worker* worker, void* memory) {
  Member& member = *static_cast<Member*>(worker);
  auto* header = static_cast<BlockHeader*>(memory) - 1;
  if (memory < member.scratch || memory >= member.scratch_end) {
    std::free(header);
    return;
  }
  // Blocks may be released in any order, and space comes back once all above it have been.
  header->live = false;
  while (member.last_block && !reinterpret_cast<BlockHeader*>(member.last_block)->live) {
    member.top = member.last_block;
    member.last_block = reinterpret_cast<BlockHeader*>(member.top)->previous_block;
  }
}

}  // namespace gamut
