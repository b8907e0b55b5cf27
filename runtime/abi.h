#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

/// The contract between a `.gamut` file and the runtime. Any change to it needs a new `format_version`.
///
/// The file is a `Header`, the manifest as JSON, a shared library, and the weights.
namespace gamut::abi {

inline constexpr uint64_t format_version = 1;
inline constexpr std::array<char, 8> magic{'\x89', 'G', 'A', 'M', 'U', 'T', '\r', '\n'};
inline constexpr uint64_t page_bytes = 4096;

struct Section {
  uint64_t offset = 0, size = 0;
};

struct Header {
  std::array<char, 8> signature = magic;
  uint64_t version = format_version;
  Section manifest{}, library{}, weights{};
};

struct Worker;

/// Every generated host function has this type. It returns 0, or 1 + the index of a failure in the manifest.
/// `sizes[0]` is the number of threads.
using HostFunction = int32_t (*)(Worker* worker, void* const* pointers, const int64_t* sizes, int64_t task);

/// A service that returns 0, or 1 if memory ran out.
using Request = int32_t (*)(Worker*, void* const* pointers, const int64_t* sizes);

/// All that generated code may ask of the runtime.
struct Services {
  /// Calls `function` once, as the kernel call with the number `call`.
  void (*launch)(Worker*, HostFunction function, void* const* pointers, const int64_t* sizes, int64_t call);
  /// Calls `function` for each task below `count`, on any threads. Gives 1 if any reported a spoiled result, or 0.
  int64_t (*parallel)(Worker*, HostFunction function, void* const* pointers, const int64_t* sizes, int64_t count);
  /// Says whether the task's result is spoiled. Gives 0.
  int32_t (*report)(Worker*, int32_t spoiled);
  /// A kernel's scratch memory.
  void* (*allocate)(Worker*, size_t bytes);
  void (*release)(Worker*, void* memory);
  /// The sizes are a `BuiltinCall`.
  Request builtin;
  /// Makes the run function's pointer number sizes[0] hold sizes[1] bytes, keeping its contents.
  Request reserve;
  /// Exchanges the memory of its pointers number sizes[0] and sizes[1].
  Request swap;
  /// Copies sizes[0] bytes from pointers[0] to pointers[1].
  Request copy;
};

/// One thread's part in a call.
struct Worker {
  const Services* services;
};

/// Checks the conditions. Its sizes are the symbols' values, and its one pointer gets the results below.
inline std::string plan_symbol(size_t function) { return "gamut_plan_" + std::to_string(function); }
enum PlanResult : uint8_t { buffer_bytes, scratch_bytes_per_thread, first_output_dim };

/// Does the work. It takes the same sizes, and these pointers, where the outputs follow the inputs and the cells
/// follow those. The state is among both, last. It writes computed dims to `dims`, and the output axes that the plan
/// gave as -1 to `results`.
inline std::string run_symbol(size_t function) { return "gamut_run_" + std::to_string(function); }
enum RunPointer : uint8_t { weights, buffers, dims, results, first_input };

}  // namespace gamut::abi
