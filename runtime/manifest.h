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
  /// The input that sets it, and which of its axes, or which of its elements if `is_value`. The state counts
  /// as inputs after the caller's.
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

/// A tensor that the session keeps: an input of the model, and the output that takes its place after each call.
struct StateInfo {
  TensorInfo input, output;
  /// The shape of the zeros that it starts as: fixed sizes, and dims that the caller's inputs set.
  std::vector<AxisInfo> first{};
  /// If calls add to it in place, along which axis, and how many positions its strides leave room for. Otherwise -1.
  int64_t append_axis = -1, capacity = 0;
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
  /// What the caller passes and gets.
  std::vector<TensorInfo> inputs{}, outputs{};
  std::vector<StateInfo> state{};
  std::vector<FailureInfo> failures{};
  std::vector<CallInfo> calls{};
  /// For the largest call, or -1 if there is no largest.
  int64_t max_buffer_bytes = -1, max_scratch_bytes_per_thread = -1;
  /// How many buffers, outputs aside, get their memory during a call.
  size_t cells = 0;

  /// Whether the state sets the dim, and no input of the caller's does.
  bool is_kept(const DimInfo& dim) const { return !dim.computed && dim.input >= inputs.size(); }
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
