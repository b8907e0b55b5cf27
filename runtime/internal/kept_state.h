#pragma once

#include <gamut/runtime/session.h>
#include <gamut/support/files.h>

#include <array>

namespace gamut {

/// The tensors that a session keeps from call to call. A call writes only beyond or beside them, and they change at
/// one stroke when it is committed.
class KeptState {
 public:
  explicit KeptState(const FunctionInfo& function);

  /// Fails if the state has outgrown the ranges.
  void check_room() const;
  /// Sets the dims that it holds, and checks it against the others. An empty state takes its shape from those.
  void bind(std::span<int64_t> dims);
  /// Where a call writes a tensor's next value, which has this shape.
  void* next(size_t tensor, std::span<const int64_t> shape);
  void commit() { current_ = 1 - current_; }

  /// It has strides.
  DLTensor view(size_t tensor) const;
  /// Checks dense tensors, and takes copies of them.
  void assign(std::span<const DLTensor> tensors);
  void assign(const KeptState& other);
  void reset() { versions_[current_].is_set = false; }
  void truncate(std::span<const NamedSize> sizes);
  /// Fails unless the dim is the size of one of its axes.
  int64_t size_of(std::string_view dim) const;

 private:
  struct Held {
    std::vector<int64_t> shape, strides;
    char* data = nullptr;
  };
  struct Version {
    std::vector<Held> tensors;
    bool is_set = false;
  };

  bool is_empty() const;
  void copy_in(size_t tensor, const DLTensor& value);
  /// Gives a tensor of a version its strides and memory, for the shape that it has. It may lose its contents.
  Held& lay_out(size_t version, size_t tensor);
  void set_strides(Held& held, size_t tensor) const;

  const FunctionInfo& function_;
  std::array<Version, 2> versions_;
  size_t current_ = 0;
  /// For each tensor and version. The two versions of one that is appended in place share the first.
  std::vector<std::array<Mapping, 2>> pages_;
};

}  // namespace gamut
