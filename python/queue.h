#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <mutex>
#include <utility>

namespace gamut {

/// A lock for threads that hold the GIL, which it releases while they wait.
class Queue {
 public:
  std::unique_lock<std::mutex> wait() {
    // The thread that held it at a fork is not in the child.
    if (pid_t now = getpid(); std::exchange(process_, now) != now) new (&mutex_) std::mutex;
    std::unique_lock turn(mutex_, std::try_to_lock);
    if (!turn) {
      nanobind::gil_scoped_release unlocked;
      turn.lock();
    }
    return turn;
  }

 private:
  std::mutex mutex_;
  pid_t process_ = getpid();
};

}  // namespace gamut
