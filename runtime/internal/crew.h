#pragma once

#include <gamut/runtime/abi.h>
#include <gamut/runtime/internal/cells.h>
#include <gamut/runtime/internal/team.h>
#include <gamut/runtime/session.h>

#include <atomic>
#include <vector>

namespace gamut {

/// The threads of a session, as generated code sees them.
class Crew {
 public:
  Crew(int threads, Cells& cells);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() { Team::dispose(team_); }

  /// Calls `function`, giving each thread `scratch_bytes` of the memory at `scratch`.
  int32_t call(abi::HostFunction function, void* const* pointers, const int64_t* sizes, char* scratch,
               int64_t scratch_bytes);

  std::function<void(const KernelEvent&)> observer;

 private:
  struct alignas(128) Member : abi::Worker {
    Crew* crew;
    char *scratch = nullptr, *scratch_end = nullptr, *top = nullptr;
    char* last_block = nullptr;
  };

  static void launch(abi::Worker* worker, abi::HostFunction function, void* const* pointers, const int64_t* sizes,
                     int64_t call);
  static int32_t report(abi::Worker* worker, int32_t spoiled);
  static int64_t parallel(abi::Worker* worker, abi::HostFunction function, void* const* pointers, const int64_t* sizes,
                          int64_t count);
  static void* allocate(abi::Worker* worker, size_t bytes);
  static void release(abi::Worker* worker, void* memory);
  static int32_t builtin(abi::Worker* worker, void* const* pointers, const int64_t* sizes);
  static int32_t reserve(abi::Worker* worker, void* const* pointers, const int64_t* sizes);
  static int32_t swap(abi::Worker* worker, void* const* pointers, const int64_t* sizes);
  static int32_t copy(abi::Worker* worker, void* const* pointers, const int64_t* sizes);

  Cells& cells_;
  std::vector<Member> members_;
  std::atomic<bool> spoiled_ = false;
  std::unique_ptr<Team> team_;
};

}  // namespace gamut
