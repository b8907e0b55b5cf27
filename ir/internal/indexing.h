#pragma once

#include <gamut/ir/formula.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut {

/// The dims from `first` up to `last`, where a negative `last` counts from the end.
inline Index part(const Index& dims, int64_t first, std::optional<int64_t> last = {}) {
  int64_t size = std::ssize(dims), end = last < 0 && last ? size + *last : last.value_or(size);
  return {dims.begin() + first, dims.begin() + end};
}

inline Index joined(Index first, const Index& second, const Index& third = {}) {
  first.append_range(second);
  first.append_range(third);
  return first;
}

inline Index with_axis(Index dims, int64_t axis, Dim value) {
  dims[axis] = std::move(value);
  return dims;
}

inline void require_rank(const Formula& x, int64_t least) {
  if (x.rank() < least) fail("it needs a tensor with at least {} axes, not {}", least, x.type());
}

}  // namespace gamut
