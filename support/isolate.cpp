#include <gamut/support/files.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/isolate.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <list>

namespace gamut {
namespace {

using PipeJob = std::function<std::string(const Descriptor& pipe)>;

// The last byte that a child writes. Unlike its exit status, it arrives even where the host program ignores SIGCHLD.
constexpr char returned = 'R', threw = 'T';

[[noreturn]] void serve(const PipeJob& job, const Descriptor& pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Ctrl-C is for the parent, and must not pass for a crash of the job.
  std::signal(SIGINT, SIG_IGN);
  std::string reply;
  try {
    reply = job(pipe) + returned;
  } catch (const std::exception& error) {
    reply = std::string(error.what()) + threw;
  }
  _exit(pipe.write(reply) ? 0 : 1);
}

class Child {
 public:
  Child(const PipeJob& job, Outcome& outcome, const Send& receive) : outcome_(outcome), receive_(receive) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot create a pipe: {}", std::strerror(errno));
    pipe_ = Descriptor(ends[0]);
    Descriptor far_end(ends[1]);
    id_ = fork();
    if (id_ < 0) fail("cannot start a process: {}", std::strerror(errno));
    if (id_ == 0) serve(job, far_end);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id_ <= 0) return;
    kill(id_, SIGKILL);
    reap();
  }

  pollfd watch() const { return {.fd = pipe_.number(), .events = POLLIN, .revents = 0}; }

  /// Takes what the child has written, and says whether it has ended.
  bool advance(bool readable, Seconds time_limit) {
    if (readable) {
      std::array<char, 1 << 16> chunk;
      ssize_t count = read(pipe_.number(), chunk.data(), chunk.size());
      if (count > 0) reply_.append(chunk.data(), count);
      for (size_t end = 0; receive_ && (end = reply_.find('\0')) != std::string::npos; reply_.erase(0, end + 1)) {
        receive_(reply_.substr(0, end));
      }
      if (count == 0) conclude(reap());
      return count == 0;
    }
    if (Clock::now() - start_ < time_limit) return false;
    outcome_ = {Outcome::Status::timed_out, fmt::format("no result after {:.1f} s", time_limit.count())};
    return true;
  }

 private:
  int reap() {
    int status = 0;
    while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
    }
    id_ = 0;
    return status;
  }

  void conclude(int status) {
    if (status != 0 || reply_.empty()) {
      outcome_ = {Outcome::Status::crashed, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it ended early"};
      return;
    }
    outcome_.status = reply_.back() == returned ? Outcome::Status::done : Outcome::Status::failed;
    reply_.pop_back();
    outcome_.text = std::move(reply_);
  }

  Outcome& outcome_;
  const Send& receive_;
  Descriptor pipe_;
  pid_t id_ = 0;
  std::string reply_;
  Clock::time_point start_ = Clock::now();
};

std::vector<Outcome> run_children(std::span<const PipeJob> jobs, int concurrency, const Send& receive,
                                  Seconds time_limit, Deadline deadline) {
  std::vector<Outcome> outcomes(jobs.size());
  std::list<Child> running;
  for (size_t next = 0; next < jobs.size() || !running.empty();) {
    Seconds left = deadline - Clock::now();
    if (left.count() <= 0) throw OutOfTime();
    for (; next < jobs.size() && std::ssize(running) < concurrency; ++next) {
      running.emplace_back(jobs[next], outcomes[next], receive);
    }
    std::vector<pollfd> watched = map(running, &Child::watch);
    constexpr Seconds longest_wait{0.1};
    poll(watched.data(), watched.size(),
         static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(std::min(left, longest_wait)).count()));
    auto child = running.begin();
    for (const pollfd& entry : watched) {
      child = child->advance(entry.revents != 0, time_limit) ? running.erase(child) : std::next(child);
    }
  }
  return outcomes;
}

}  // namespace

std::vector<Outcome> run_isolated(std::span<const Job> jobs, int concurrency, Seconds time_limit, Deadline deadline) {
  auto without_pipe = [](const Job& job) -> PipeJob { return [&job](const Descriptor&) { return job(); }; };
  return run_children(map(jobs, without_pipe), concurrency, {}, time_limit, deadline);
}

Outcome run_isolated(const Job& job, Seconds time_limit, Deadline deadline) {
  return run_isolated({&job, 1}, 1, time_limit, deadline).front();
}

Outcome run_streaming(const std::function<void(const Send&)>& job, const Send& receive, Seconds time_limit,
                      Deadline deadline) {
  PipeJob sending = [&](const Descriptor& pipe) {
    job([&](const std::string& message) {
      if (!pipe.write(message + '\0')) _exit(1);
    });
    return std::string();
  };
  return run_children({&sending, 1}, 1, receive, time_limit, deadline).front();
}

}  // namespace gamut
