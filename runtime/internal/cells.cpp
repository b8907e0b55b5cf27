#include <gamut/runtime/internal/cells.h>
#include <gamut/support/dtype.h>

#include <sys/mman.h>

#include <algorithm>
#include <numeric>

namespace gamut {

void Cells::attach(size_t pointer, void* otherwise) {
  pointers_[pointer] = pages_[pointer].data() ? pages_[pointer].data() : otherwise;
}

void Cells::reserve(size_t pointer, size_t bytes) {
  Mapping& pages = pages_[pointer];
  if (bytes + line_bytes <= pages.size()) return;
  Mapping larger = Mapping::reserve(std::max(bytes + line_bytes, 2 * pages.size()));
  madvise(larger.data(), larger.size(), MADV_HUGEPAGE);
  std::ranges::copy(pages.bytes(), larger.data());
  pages = std::move(larger);
  pointers_[pointer] = pages.data();
}

void Cells::swap(size_t a, size_t b) {
  std::swap(pages_[a], pages_[b]);
  std::swap(pointers_[a], pointers_[b]);
}

int64_t Cells::bytes() const {
  return std::transform_reduce(pages_.begin(), pages_.end(), int64_t{}, std::plus(),
                               [](const Mapping& pages) { return std::ssize(pages.bytes()); });
}

}  // namespace gamut
