#pragma once

#include <gamut/runtime/manifest.h>

#include <nanobind/nanobind.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

namespace gamut {

/// Counts calls by their shapes. The GIL guards it.
class Traffic {
 public:
  explicit Traffic(const FunctionInfo& function) : function_(function) {}

  void count(std::span<const int64_t> dims) {
    shape_.assign_range(dims);
    for (auto [dim, size] : std::views::zip(function_.dims, shape_)) size = dim.computed ? 0 : size;
    if (counts_.size() < most_shapes || counts_.contains(shape_)) ++counts_[shape_];
  }

  /// A dict of sizes for each shape, with its count as "weight".
  nanobind::list shapes() const {
    std::multimap<int64_t, const std::vector<int64_t>*, std::greater<>> by_count;
    for (const auto& [shape, calls] : counts_) by_count.emplace(calls, &shape);
    nanobind::list all;
    for (const auto& [calls, shape] : by_count) {
      nanobind::dict sizes;
      sizes["weight"] = calls;
      for (const auto& [dim, size] : std::views::zip(function_.dims, *shape)) {
        if (!dim.computed) sizes[dim.name.c_str()] = size;
      }
      all.append(sizes);
    }
    return all;
  }

 private:
  /// A service's memory must not grow for ever, and by then the common shapes have been seen.
  static constexpr size_t most_shapes = 4096;

  const FunctionInfo& function_;
  std::vector<int64_t> shape_;
  std::map<std::vector<int64_t>, int64_t> counts_;
};

}  // namespace gamut
