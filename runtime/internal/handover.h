#pragma once

#include <pthread.h>
#include <sched.h>

namespace gamut {

/// Lets a thread that gives up its core wake a waiting one on that very core. With every core busy, Linux otherwise
/// often queues it behind another call, and the freed core idles until the next tick.
class Handover {
 public:
  /// On the thread that waits.
  Handover() = default;
  Handover(const Handover&) = delete;
  Handover& operator=(const Handover&) = delete;
  ~Handover() {
    if (moved_) pthread_setaffinity_np(thread_, sizeof allowed_, &allowed_);
  }

  /// On the thread that leaves.
  void bring_here() {
    int core = sched_getcpu();
    if (pthread_getaffinity_np(thread_, sizeof allowed_, &allowed_) != 0 || !CPU_ISSET(core, &allowed_)) return;
    cpu_set_t here{};
    CPU_SET(core, &here);
    moved_ = pthread_setaffinity_np(thread_, sizeof here, &here) == 0;
  }

 private:
  pthread_t thread_ = pthread_self();
  cpu_set_t allowed_{};
  bool moved_ = false;
};

}  // namespace gamut
