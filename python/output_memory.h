#pragma once

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <list>
#include <memory>

namespace gamut {

/// Memory for the arrays that calls return. What the caller has released is used again, because fresh pages can cost
/// more than the call that fills them. It keeps no more than was ever returned by one call. The GIL guards it.
class OutputMemory {
 public:
  struct Block {
    std::unique_ptr<char, decltype([](char* data) { std::free(data); })> data;
    size_t bytes;
  };

  void start_call() { taken_in_call_ = 0; }

  /// Its data is null if memory ran out.
  Block take(size_t bytes) {
    // With room to grow, as a decoder's cache does with each token.
    size_t step = std::max(std::bit_floor(bytes) / 16, alignment), rounded = (bytes / step + 1) * step;
    most_kept_ = std::max(most_kept_, taken_in_call_ += rounded);
    auto fits = std::ranges::find_if(
        kept_, [&](const Block& block) { return bytes <= block.bytes && block.bytes <= 2 * rounded; });
    if (fits == kept_.end()) return {{static_cast<char*>(std::aligned_alloc(alignment, rounded)), {}}, rounded};
    Block block = std::move(*fits);
    kept_.erase(fits);
    kept_bytes_ -= block.bytes;
    return block;
  }

  void give_back(Block block) {
    if (block.bytes < smallest_kept) return;
    kept_bytes_ += block.bytes;
    kept_.push_front(std::move(block));
    for (; kept_bytes_ > most_kept_; kept_.pop_back()) kept_bytes_ -= kept_.back().bytes;
  }

 private:
  static constexpr size_t alignment = 64, smallest_kept = 1 << 14;

  /// The warmest first.
  std::list<Block> kept_;
  size_t kept_bytes_ = 0, most_kept_ = 0, taken_in_call_ = 0;
};

}  // namespace gamut
