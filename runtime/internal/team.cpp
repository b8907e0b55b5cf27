#include <gamut/runtime/internal/pool.h>
#include <gamut/runtime/internal/team.h>

#include <immintrin.h>

#include <thread>
#include <utility>

namespace gamut {
namespace {

/// Long enough to span the gaps between kernels and between calls in a loop. Waking a thread costs about a tenth of it.
constexpr std::chrono::microseconds spin_time{500};
/// After this long, a call lets those that wait for a core go first.
constexpr std::chrono::milliseconds turn_time{50};

/// Waits for `done`, or until `deadline`, and says which. It yields now and then, in case threads outnumber cores.
template <class Done>
bool spin_until(Done done, std::chrono::steady_clock::time_point deadline) {
  constexpr int spins_between_yields = 256;
  for (;;) {
    for (int spin = 0; spin < spins_between_yields; ++spin) {
      if (done()) return true;
      _mm_pause();
    }
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
}

/// Claims the first or the last task of a queue, or gives -1.
int64_t claim(std::atomic<uint64_t>& queue, bool first) {
  for (uint64_t tasks = queue.load();;) {
    uint64_t next = tasks >> 32, end = tasks & UINT32_MAX;
    if (next >= end) return -1;
    if (queue.compare_exchange_weak(tasks, first ? tasks + (uint64_t{1} << 32) : tasks - 1)) {
      return static_cast<int64_t>(first ? next : end - 1);
    }
  }
}

}  // namespace

Team::Team(int threads) : queues_(threads), generation_(Pool::generation()), manned_(threads) {
  if (threads == 1) return;
  pool_ = Pool::of_process();
  pool_->enrol(*this);
}

Team::~Team() {
  if (pool_) pool_->dismiss(*this);
}

void Team::take_turn() {
  if (turn_start_ && (!pool_->has_waiting() || Clock::now() - *turn_start_ < turn_time)) return;
  rest();
  pool_->enter(*this);
  turn_start_ = Clock::now();
}

void Team::rest() {
  if (std::exchange(turn_start_, std::nullopt)) pool_->leave(*this);
}

void Team::run(int64_t count, Task task, const void* context) {
  if (count <= 1 || !pool_) {
    for (int64_t index = 0; index < count; ++index) task(context, 0, index);
    return;
  }
  take_turn();
  task_ = task;
  context_ = context;
  unfinished_.store(count, std::memory_order_relaxed);
  int share = share_;
  auto start = [&](uint64_t thread) { return (count * thread + share - 1) / share; };
  for (int thread = 0; thread < share; ++thread) {
    queues_[thread].tasks.store(start(thread) << 32 | start(thread + 1), std::memory_order_release);
  }
  ++round_;
  if (helpers_ + 1 < share) pool_->summon(*this);
  work(0);
  spin_until([&] { return unfinished_ == 0; }, Clock::time_point::max());
}

void Team::work(int thread) {
  int64_t done = 0;
  for (size_t step = 0; step < queues_.size(); ++step) {
    std::atomic<uint64_t>& queue = queues_[(thread + step) % queues_.size()].tasks;
    for (int64_t index = 0; thread < share_ && (index = claim(queue, step == 0)) >= 0; ++done) {
      task_(context_, thread, index);
    }
  }
  if (done > 0) unfinished_ -= done;
}

uint32_t Team::assist(int thread) {
  for (;;) {
    uint32_t seen = round_;
    work(thread);
    auto has_news = [&] { return round_ != seen || thread >= share_; };
    if (!spin_until(has_news, Clock::now() + spin_time) || thread >= share_) return seen;
  }
}

void Team::revive(std::unique_ptr<Team>& team) {
  if (team->generation_ == Pool::generation()) return;
  auto fresh = std::make_unique<Team>(team->threads());
  dispose(team);
  team = std::move(fresh);
}

void Team::dispose(std::unique_ptr<Team>& team) {
  if (team->generation_ != Pool::generation()) std::ignore = team.release();
  team.reset();
}

}  // namespace gamut
