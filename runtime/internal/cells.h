#pragma once

#include <gamut/support/files.h>

#include <span>
#include <vector>

namespace gamut {

/// Memory for the buffers whose sizes become known only during a call. A cell stands behind one of the call's pointers.
/// It only ever grows, so calls soon stop allocating.
class Cells {
 public:
  explicit Cells(std::span<void*> pointers) : pointers_(pointers), pages_(pointers.size()) {}

  /// Sets a pointer to its cell, or to `otherwise` if that has no memory yet.
  void attach(size_t pointer, void* otherwise);
  /// Keeps the contents.
  void reserve(size_t pointer, size_t bytes);
  void swap(size_t a, size_t b);
  int64_t bytes() const;

 private:
  std::span<void*> pointers_;
  std::vector<Mapping> pages_;
};

}  // namespace gamut
