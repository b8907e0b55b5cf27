#pragma once

#include <gamut/runtime/model.h>

#include <dlpack/dlpack.h>

#include <functional>
#include <memory>
#include <span>

namespace gamut {

inline DLDataType to_dlpack(DType dtype) {
  return {static_cast<uint8_t>(info(dtype).kind), static_cast<uint8_t>(8 * byte_size(dtype)), 1};
}

/// A dense tensor in the CPU's memory. It owns neither `data` nor `shape`.
inline DLTensor tensor_view(const void* data, DType dtype, std::span<const int64_t> shape) {
  return {const_cast<void*>(data),
          {kDLCPU, 0},
          static_cast<int>(shape.size()),
          to_dlpack(dtype),
          const_cast<int64_t*>(shape.data()),
          nullptr,
          0};
}

/// Copies between tensors of one type and shape, with any strides. They may overlap if no element moves up in memory.
void copy_tensor(const DLTensor& from, const DLTensor& to);

/// Fails, naming the input, the axis and the range, unless a call may have this size.
void check_in_range(const FunctionInfo& function, const DimInfo& dim, int64_t size);

struct SessionOptions {
  /// The most that one call uses. 0 for every core that the process may use.
  int threads = 0;
  /// Empty for the model's first function.
  std::string function{};
};

/// A kernel call that has just ended.
struct KernelEvent {
  /// Its index in `FunctionInfo::calls`.
  size_t call;
  double seconds;
  /// Its inputs, then its output.
  void* const* buffers;
  /// The values of the kernel's own sizes.
  const int64_t* sizes;
};

struct NamedSize {
  std::string_view name;
  int64_t size;
};

/// Memory and state for one call at a time. Calls on different sessions share the process's cores.
/// After it is made, calls within bounded ranges allocate nothing, except to grow the state, the buffers of loops and
/// those whose sizes depend on data.
/// Tensors come in the order of `function().inputs` and `function().outputs`. After an `Error` it is still usable,
/// and its state is as it was.
class Session {
 public:
  explicit Session(std::shared_ptr<const Model> model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  const FunctionInfo& function() const;

  /// Checks a call with these inputs, without running it. It reads the data only of inputs whose values set shapes.
  void plan(std::span<const DLTensor> inputs);
  /// An output's shape for the inputs last planned or run. The view lasts as long as the session. After a plan, an
  /// axis that depends on data is -1.
  std::span<const int64_t> output_shape(size_t output) const;
  /// The values of `function().dims` in the call that is under way, or else in the last.
  std::span<const int64_t> dims() const;
  /// The working memory that those inputs need.
  int64_t arena_bytes() const;
  /// The address space that the session holds. With bounded ranges it never changes.
  int64_t reserved_bytes() const;

  /// Writes the results into `outputs`. The entry for a `computed` output must have no data.
  void run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs);

  /// The same, but the state stays as it was.
  void rehearse(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs);
  /// A `computed` output of the last run. The session owns its memory, which holds until the next plan or run.
  DLTensor result(size_t output) const;
  /// Empties the state. The next call starts from zeros, at any batch size.
  void reset();
  /// Keeps the first positions of the state along these dims. Each of its tensors must have one of them.
  void truncate(std::span<const NamedSize> sizes);
  /// A session that goes on from the same state, apart from this one.
  Session copy() const;
  /// The size that a dim has in the state, which is 0 after a reset.
  int64_t state_size(std::string_view dim) const;
  /// A strided view of one of `function().state`, after a run. It holds until the session next changes.
  DLTensor state(size_t tensor) const;
  /// Replaces the state with copies of these dense tensors.
  void set_state(std::span<const DLTensor> tensors);

  /// Has `observer`, which must neither throw nor run a session, called after each kernel of later runs. An empty one
  /// stops that.
  void observe(std::function<void(const KernelEvent&)> observer);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace gamut
