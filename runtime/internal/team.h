#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace gamut {

class Handover;
class Pool;

/// Runs one session's numbered tasks, on its caller's thread and on those that the process's `Pool` lends it.
///
/// Each thread starts on its own run of neighbouring tasks, so it keeps the same rows from kernel to kernel, and then
/// takes from the ends of the others'. A join waits for tasks, not threads: one that is asleep or descheduled holds
/// nobody up.
class Team {
 public:
  using Task = void (*)(const void* context, int thread, int64_t task);

  /// `threads` is the most that it uses at once.
  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// The caller is thread 0. `count` must be below 2^32. The first run with tasks to share waits for a core.
  void run(int64_t count, Task task, const void* context);
  /// Ends a call, which lets others have its cores.
  void rest();

  /// A team that works in this process: `team`, unless its threads were left behind by a fork.
  static void revive(std::unique_ptr<Team>& team);
  /// Destroys the team, unless its threads are in another process and so cannot be waited for.
  static void dispose(std::unique_ptr<Team>& team);

 private:
  friend class Pool;
  using Clock = std::chrono::steady_clock;

  /// The next task in the high half and the end in the low half, so that one exchange claims from either side.
  struct alignas(128) Queue {
    std::atomic<uint64_t> tasks{0};
  };

  int threads() const { return static_cast<int>(queues_.size()); }
  void take_turn();
  /// Works until there is nothing to do for a while, or the thread is wanted elsewhere. Gives the last round it saw.
  uint32_t assist(int thread);
  void work(int thread);

  std::vector<Queue> queues_;
  /// Null for a single thread.
  std::shared_ptr<Pool> pool_;
  uint64_t generation_;
  std::optional<Clock::time_point> turn_start_;

  // The pool changes these, under its lock.
  /// How many cores it may use, the caller's included, and how many other threads have come.
  std::atomic<int> share_{0}, helpers_{0};
  /// How many more have been woken for it.
  int summoned_ = 0;
  /// By thread number, whether a thread has it.
  std::vector<bool> manned_;
  std::condition_variable changed_;
  /// While its caller waits for a core.
  Handover* handover_ = nullptr;

  // Only a thread that holds a task reads these two, and they cannot change until that task is done.
  alignas(128) Task task_ = nullptr;
  const void* context_ = nullptr;
  std::atomic<uint32_t> round_{0};
  alignas(128) std::atomic<int64_t> unfinished_{0};
};

}  // namespace gamut
