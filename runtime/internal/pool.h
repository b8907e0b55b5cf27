#pragma once

#include <gamut/runtime/internal/team.h>

#include <mutex>
#include <thread>

namespace gamut {

/// The cores of a process, and the threads that all its sessions share.
///
/// A call alone gets as many cores as its session has threads. Calls that overlap get equal shares, and once there is
/// one on each core, the others wait in order. So no more threads work than there are cores, unless one session asks
/// for more.
class Pool {
 public:
  /// It lasts as long as any team holds it. A forked process gets a new one.
  static std::shared_ptr<Pool> of_process();
  /// How many forks lie between the first process and this one.
  static uint64_t generation();

  /// Starts the threads that the team needs when it is alone, so that its calls allocate nothing.
  void enrol(const Team& team);
  /// Waits until no thread is in the team.
  void dismiss(Team& team);

  /// Waits until the team has a core.
  void enter(Team& team);
  void leave(Team& team);
  /// Wakes threads for the rest of the team's share.
  void summon(Team& team);
  bool has_waiting() const { return has_waiting_.load(std::memory_order_relaxed); }

 private:
  void share_out();
  void start_threads(int count);
  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any summons_;
  int cores_ = 1;
  size_t enrolled_ = 0;
  /// A resting team is between calls. It keeps its threads awake unless others need the cores.
  std::vector<Team*> waiting_, running_, resting_;
  alignas(128) std::atomic<bool> has_waiting_{false};
  std::vector<std::jthread> threads_;
};

}  // namespace gamut
