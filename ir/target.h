#pragma once

#include <gamut/support/dtype.h>

#include <string>

namespace gamut {

/// The kind of machine that code is made for.
struct Target {
  /// "avx2" or "avx512".
  std::string isa;
  int64_t vector_bytes = 0;
  int64_t vector_registers = 0;
  /// For one core.
  int64_t l2_bytes = 0;
  /// Whether additions have pipes of their own, beside those that multiply and add.
  bool spare_adders = false;

  int64_t lanes(DType dtype) const { return vector_bytes / byte_size(dtype); }
};

/// Fails, listing the names, if there is no such instruction set.
Target target_named(const std::string& isa);

}  // namespace gamut
