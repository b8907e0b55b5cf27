#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace gamut {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Deadline = std::chrono::time_point<Clock, Seconds>;
inline constexpr Deadline never{Seconds::max()};

/// Work was stopped at its deadline, through no fault of its own.
struct OutOfTime : std::exception {};

/// How a job that ran in its own process ended.
struct Outcome {
  enum class Status : uint8_t { done, failed, crashed, timed_out };
  Status status = Status::failed;
  /// What the job returned if it is `done`, and otherwise why it is not.
  std::string text;

  bool done() const { return status == Status::done; }
};

using Job = std::function<std::string()>;

/// Runs each job in a child process of its own, `concurrency` at a time, so that a crash or a hang ends only that job.
/// `time_limit` is for each job. At `deadline`, all are stopped and `OutOfTime` is thrown.
std::vector<Outcome> run_isolated(std::span<const Job> jobs, int concurrency, Seconds time_limit,
                                  Deadline deadline = never);
Outcome run_isolated(const Job& job, Seconds time_limit, Deadline deadline = never);

using Send = std::function<void(const std::string& message)>;

/// The same for a job that sends results as it goes, which `receive` gets at once. They cannot hold a zero byte.
Outcome run_streaming(const std::function<void(const Send&)>& job, const Send& receive, Seconds time_limit,
                      Deadline deadline);

}  // namespace gamut
