#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

namespace gamut {

template <class... Cases>
struct Overloaded : Cases... {  // NOLINT(misc-multiple-inheritance): each case is a lambda
  using Cases::operator()...;
};

/// The results of `function` on each item, in order.
template <class Range, class Function>
auto map(const Range& items, Function&& function) {
  std::vector<std::remove_cvref_t<std::invoke_result_t<Function&, decltype(*std::begin(items))>>> results;
  results.reserve(std::size(items));
  for (const auto& item : items) results.push_back(std::invoke(function, item));
  return results;
}

using std::ranges::contains;

/// The first item whose `name` member is `name`, or null.
template <class Range, class Name>
auto* find_named(Range& items, const Name& name) {
  auto found = std::find_if(std::begin(items), std::end(items), [&](const auto& item) { return item.name == name; });
  return found == std::end(items) ? nullptr : &*found;
}

/// For hash tables only: nothing stored or printed may depend on it.
inline size_t hash_combine(size_t seed, size_t value) {
  return (seed ^ (value + 0x9e3779b97f4a7c15 + (seed << 6) + (seed >> 2))) * 0xff51afd7ed558ccd;
}

}  // namespace gamut
