#include <gamut/passes/lower.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

class Slots {
 public:
  explicit Slots(const Facts& facts) : facts_(facts) {}

  /// Prefers a slot of the same size, then one that is large enough, then one that it can grow to fit. Among equals
  /// the last freed is the warmest.
  size_t take(const Dim& bytes) {
    auto first = [&](auto suits) {
      return std::ranges::find_if(free_, [&](size_t slot) { return suits(sizes_[slot]); });
    };
    auto found = first([&](const Dim& size) { return size == bytes; });
    if (found == free_.end()) found = first([&](const Dim& size) { return covers(size, bytes); });
    if (found == free_.end()) found = first([&](const Dim& size) { return covers(bytes, size); });
    if (found == free_.end()) {
      sizes_.push_back(bytes);
      return sizes_.size() - 1;
    }
    size_t slot = *found;
    free_.erase(found);
    if (!covers(sizes_[slot], bytes)) sizes_[slot] = bytes;
    return slot;
  }

  void release(size_t slot) { free_.push_front(slot); }
  const Shape& sizes() const { return sizes_; }

 private:
  bool covers(const Dim& larger, const Dim& smaller) {
    auto [entry, first] = covers_.emplace(std::pair(larger, smaller), false);
    if (first) entry->second = facts_.proves(at_most(smaller, larger));
    return entry->second;
  }

  const Facts& facts_;
  Shape sizes_;
  std::deque<size_t> free_;
  std::map<std::pair<Dim, Dim>, bool> covers_;
};

std::vector<size_t> buffers_used(const Routine& routine, const step::Any& any) {
  using Buffers = std::vector<size_t>;
  return std::visit(Overloaded{[&](const step::Launch& launch) {
                                 Buffers used = routine.calls[launch.call].inputs;
                                 used.push_back(routine.calls[launch.call].output);
                                 return used;
                               },
                               [](const step::Native& native) { return native.buffers; },
                               [](const step::Copy& copy) { return Buffers{copy.from, copy.to}; },
                               [](const step::Swap& swap) { return Buffers{swap.a, swap.b}; },
                               [](const auto& other) {
                                 if constexpr (requires { other.buffer; }) return Buffers{other.buffer};
                                 return Buffers{};
                               }},
                    any);
}

/// For each temporary buffer, the first and the last step that needs it.
std::map<size_t, std::pair<size_t, size_t>> lifetimes(const Routine& routine) {
  std::map<size_t, std::pair<size_t, size_t>> lives;
  std::vector<size_t> open_loops;
  for (size_t at = 0; at < routine.steps.size(); ++at) {
    for (size_t used : buffers_used(routine, routine.steps[at])) {
      size_t buffer = routine.base_of(used);
      if (routine.buffers[buffer].kind == Buffer::Kind::temporary) {
        lives.try_emplace(buffer, at, at).first->second.second = at;
      }
    }
    if (std::holds_alternative<step::While>(routine.steps[at])) open_loops.push_back(at);
    if (!std::holds_alternative<step::End>(routine.steps[at])) continue;
    // What a loop takes from outside, it needs again in its next iteration.
    for (auto& [buffer, life] : lives) {
      if (life.first < open_loops.back() && life.second > open_loops.back()) life.second = at;
    }
    open_loops.pop_back();
  }
  return lives;
}

}  // namespace

MemoryPlan plan_memory(const Routine& routine) {
  std::vector<std::vector<size_t>> starting(routine.steps.size()), ending(routine.steps.size());
  for (const auto& [buffer, life] : lifetimes(routine)) {
    starting[life.first].push_back(buffer);
    ending[life.second].push_back(buffer);
  }
  // Cells grow as needed, so they are slots of one size.
  Slots slots(routine.signature.facts), cells(routine.signature.facts);
  std::vector<size_t> slot_of(routine.buffers.size());
  for (size_t at = 0; at < routine.steps.size(); ++at) {
    for (size_t index : starting[at]) {
      const Buffer& buffer = routine.buffers[index];
      slot_of[index] = buffer.grows ? cells.take(0) : slots.take(buffer.bytes());
    }
    for (size_t index : ending[at]) (routine.buffers[index].grows ? cells : slots).release(slot_of[index]);
  }
  return {map(slots.sizes(), [](const Dim& bytes) { return round_up(bytes, MemoryPlan::alignment); }), slot_of,
          cells.sizes().size()};
}

}  // namespace gamut
