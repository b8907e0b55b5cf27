#pragma once

#include <gamut/support/dtype.h>

#include <string>
#include <string_view>
#include <vector>

namespace gamut {

/// A size that varies from call to call.
struct DimInfo {
  std::string name;
  /// Inclusive. INT64_MAX, or INT64_MIN for a value, means no bound.
  int64_t min = 0, opt = 0, max = 0;
  /// The input that sets it, and which of its axes, or which of its elements if `is_value`.
  size_t input = 0;
  int64_t position = 0;
  bool is_value = false;
  /// Whether no input sets it, because the model works it out from data.
  bool computed = false;
};

struct AxisInfo {
  /// -1 if it varies.
  int64_t size = -1;
  /// For an input, the index of its dim, or -1 if it has none.
  int64_t dim = -1;
  /// For people: a number, a name or an expression.
  std::string text{};
};

struct TensorInfo {
  std::string name;
  DType dtype = f32;
  std::vector<AxisInfo> axes{};
  /// Whether it is an output whose shape depends on data, and so is known only after the call.
  bool computed = false;
};

struct FailureInfo {
  std::string message;
  /// The dims whose values explain it.
  std::vector<size_t> dims{};
};

struct CallInfo {
  size_t kernel = 0;
  std::string origin;
};

struct FunctionInfo {
  std::string name;
  std::vector<DimInfo> dims{};
  std::vector<TensorInfo> inputs{}, outputs{};
  std::vector<FailureInfo> failures{};
  std::vector<CallInfo> calls{};
  /// For the largest call, or -1 if there is no largest.
  int64_t max_buffer_bytes = -1, max_scratch_bytes_per_thread = -1;
  /// How many buffers, outputs aside, get their memory during a call.
  size_t cells = 0;
};

/// What a compiled file says about itself.
struct Manifest {
  std::string gamut_version;
  std::string isa;
  std::vector<FunctionInfo> functions{};
  /// For tools. The runtime does not read it.
  std::string notes{};
};

std::string encode(const Manifest& manifest);
Manifest decode_manifest(std::string_view json);
/// Such as "f32[batch, 384]".
std::string type_text(const TensorInfo& tensor);

}  // namespace gamut
