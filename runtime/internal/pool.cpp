#include <gamut/runtime/cpu.h>
#include <gamut/runtime/internal/handover.h>
#include <gamut/runtime/internal/pool.h>
#include <gamut/support/format.h>

#include <pthread.h>

#include <algorithm>

namespace gamut {
namespace {

struct Process {
  uint64_t generation = 0;
  std::mutex mutex{};
  std::weak_ptr<Pool> pool{};
};

Process& process() {
  // Never destroyed. After a fork, its lock may be held by a thread that is gone, so it is made anew.
  static auto* current = new Process;
  [[maybe_unused]] static int registered = pthread_atfork(nullptr, nullptr, [] {
    uint64_t next = current->generation + 1;
    new (current) Process{next};
  });
  return *current;
}

}  // namespace

std::shared_ptr<Pool> Pool::of_process() {
  std::scoped_lock lock(process().mutex);
  std::shared_ptr<Pool> pool = process().pool.lock();
  if (!pool) process().pool = pool = std::make_shared<Pool>();
  return pool;
}

uint64_t Pool::generation() { return process().generation; }

void Pool::enrol(const Team& team) {
  int cores = available_cores();
  std::scoped_lock lock(mutex_);
  cores_ = std::max(cores_, cores);
  try {
    start_threads(team.threads() - 1);
  } catch (const std::system_error& error) {
    fail("cannot start {} threads: {}", team.threads(), error.what());
  }
  for (std::vector<Team*>* teams : {&waiting_, &running_, &resting_}) teams->reserve(std::bit_ceil(enrolled_ + 1));
  ++enrolled_;
}

void Pool::dismiss(Team& team) {
  std::unique_lock lock(mutex_);
  std::erase(resting_, &team);
  team.share_ = 0;
  team.changed_.wait(lock, [&] { return team.helpers_ == 0; });
  --enrolled_;
}

void Pool::enter(Team& team) {
  Handover handover;
  std::unique_lock lock(mutex_);
  team.handover_ = &handover;
  std::erase(resting_, &team);
  waiting_.push_back(&team);
  share_out();
  team.changed_.wait(lock, [&] { return std::ranges::contains(running_, &team); });
}

void Pool::leave(Team& team) {
  std::scoped_lock lock(mutex_);
  std::erase(running_, &team);
  team.summoned_ = 0;
  resting_.push_back(&team);
  if (!waiting_.empty()) waiting_.front()->handover_->bring_here();
  share_out();
}

void Pool::share_out() {
  while (!waiting_.empty() && std::ssize(running_) < cores_) {
    Team* next = waiting_.front();
    waiting_.erase(waiting_.begin());
    running_.insert(std::ranges::upper_bound(running_, next->threads(), {}, &Team::threads), next);
    next->changed_.notify_one();
  }
  if (has_waiting() == waiting_.empty()) has_waiting_ = !waiting_.empty();
  // The smallest teams come first, so that what they cannot use goes to the others.
  int left = std::max(cores_, running_.empty() ? 0 : running_.back()->threads());
  for (int teams = static_cast<int>(running_.size()); Team* team : running_) {
    team->share_ = std::min(team->threads(), left / teams--);
    left -= team->share_;
  }
  for (Team* team : waiting_) team->share_ = 0;
  std::erase_if(resting_, [](const Team* team) { return team->helpers_ == 0; });
  for (Team* team : running_.empty() ? std::span<Team*>() : resting_) {
    team->share_ = std::min<int>(team->share_, left);
    left -= team->share_;
  }
}

void Pool::summon(Team& team) {
  std::unique_lock lock(mutex_);
  int missing = team.summoned_ = team.share_ - 1 - team.helpers_, needed = 0;
  for (const Team* one : running_) needed += one->share_ - 1;
  for (const Team* one : resting_) needed += std::clamp<int>(one->share_ - 1, 0, one->helpers_);
  try {
    start_threads(needed);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the call goes on with the threads that there are
  }
  lock.unlock();
  while (missing-- > 0) summons_.notify_one();
}

void Pool::start_threads(int count) {
  while (std::ssize(threads_) < count) threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
}

void Pool::serve(const std::stop_token& stop) {
  auto wants_help = [](const Team* team) { return team->summoned_ > 0 && team->helpers_ + 1 < team->share_; };
  std::unique_lock lock(mutex_);
  while (summons_.wait(lock, stop, [&] { return std::ranges::any_of(running_, wants_help); })) {
    Team& team = **std::ranges::find_if(running_, wants_help);
    auto thread =
        static_cast<int>(std::find(team.manned_.begin() + 1, team.manned_.end(), false) - team.manned_.begin());
    team.manned_[thread] = true;
    --team.summoned_;
    ++team.helpers_;
    lock.unlock();
    uint32_t seen = team.assist(thread);
    lock.lock();
    team.manned_[thread] = false;
    --team.helpers_;
    // The team may have started a round while it still counted on this thread.
    if (team.round_ != seen) ++team.summoned_;
    team.changed_.notify_one();
  }
}

}  // namespace gamut
