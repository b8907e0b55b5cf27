#include <gamut/runtime/internal/arguments.h>
#include <gamut/runtime/internal/kept_state.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <cstring>
#include <ranges>
#include <set>

namespace gamut {
namespace {

std::string_view dim_name(const FunctionInfo& function, const AxisInfo& axis) {
  return axis.dim < 0 ? std::string_view() : function.dims[axis.dim].name;
}

}  // namespace

KeptState::KeptState(const FunctionInfo& function) : function_(function), pages_(function.state.size()) {
  for (Version& version : versions_) {
    version.tensors = map(function.state, [](const StateInfo& state) {
      return Held{map(state.first, [](const AxisInfo& axis) { return std::max<int64_t>(axis.size, 0); }),
                  std::vector<int64_t>(state.first.size())};
    });
  }
}

bool KeptState::is_empty() const {
  const Version& version = versions_[current_];
  return !version.is_set ||
         std::ranges::all_of(version.tensors, [](const Held& held) { return contains(held.shape, 0); });
}

void KeptState::set_strides(Held& held, size_t tensor) const {
  const StateInfo& state = function_.state[tensor];
  for (int64_t axis = std::ssize(held.shape), stride = 1; axis-- > 0;) {
    held.strides[axis] = stride;
    if (__builtin_mul_overflow(stride, axis == state.append_axis ? state.capacity : held.shape[axis], &stride) ||
        stride > max_elements) {
      fail("the state '{}' would take over {} elements; give its dims smaller ranges", state.input.name, max_elements);
    }
  }
}

KeptState::Held& KeptState::lay_out(size_t version, size_t tensor) {
  const StateInfo& state = function_.state[tensor];
  Held& held = versions_[version].tensors[tensor];
  set_strides(held, tensor);
  int64_t outermost =
      held.shape.empty() ? 1 : held.strides[0] * (state.append_axis == 0 ? state.capacity : held.shape[0]);
  size_t bytes = outermost * byte_size(state.input.dtype) + line_bytes;
  Mapping& pages = pages_[tensor][state.append_axis < 0 ? version : 0];
  if (pages.size() < bytes) pages = Mapping::reserve(std::max(bytes, 2 * pages.size()));
  held.data = pages.data();
  return held;
}

void KeptState::check_room() const {
  if (is_empty()) return;
  for (const DimInfo& dim : function_.dims) {
    if (!function_.is_kept(dim) || dim.is_value) continue;
    int64_t size = versions_[current_].tensors[dim.input - function_.inputs.size()].shape[dim.position];
    if (size > dim.max) {
      fail(
          "the state is full: '{}' has reached {}, and a call takes at most {}; truncate or reset the state, or "
          "compile with a wider range",
          dim.name, size, dim.max);
    }
  }
}

void KeptState::bind(std::span<int64_t> dims) {
  std::vector<Held>& tensors = versions_[current_].tensors;
  if (is_empty()) {
    reset();
    for (const auto& [tensor, state] : std::views::enumerate(function_.state)) {
      std::ranges::transform(state.first, tensors[tensor].shape.begin(),
                             [&](const AxisInfo& axis) { return axis.size < 0 ? dims[axis.dim] : axis.size; });
      Held& held = lay_out(current_, tensor);
      std::memset(held.data, 0, bytes_of(view(tensor)));
    }
  }
  for (const auto& [dim, size] : std::views::zip(function_.dims, dims)) {
    if (function_.is_kept(dim)) size = bound_size(function_, dim, view(dim.input - function_.inputs.size()));
  }
  for (const auto& [state, held] : std::views::zip(function_.state, tensors)) {
    for (const auto& [axis, size] : std::views::zip(state.input.axes, held.shape)) {
      if (axis.dim < 0 || size == dims[axis.dim]) continue;
      const DimInfo& dim = function_.dims[axis.dim];
      fail("'{}' is {} in the state '{}', but {} on {}; to change it, reset the state", dim.name, size,
           state.input.name, dims[axis.dim], place_text(function_, dim));
    }
  }
}

void* KeptState::next(size_t tensor, std::span<const int64_t> shape) {
  Version& version = versions_[1 - current_];
  version.is_set = true;
  std::ranges::copy(shape, version.tensors[tensor].shape.begin());
  return lay_out(1 - current_, tensor).data;
}

DLTensor KeptState::view(size_t tensor) const {
  const Held& held = versions_[current_].tensors[tensor];
  DLTensor view = tensor_view(held.data, function_.state[tensor].input.dtype, held.shape);
  view.strides = const_cast<int64_t*>(held.strides.data());
  return view;
}

void KeptState::copy_in(size_t tensor, const DLTensor& value) {
  versions_[current_].is_set = true;
  versions_[current_].tensors[tensor].shape.assign(value.shape, value.shape + value.ndim);
  lay_out(current_, tensor);
  copy_tensor(value, view(tensor));
}

void KeptState::assign(const KeptState& other) {
  for (size_t tensor = 0; tensor < pages_.size() && !other.is_empty(); ++tensor) copy_in(tensor, other.view(tensor));
}

void KeptState::assign(std::span<const DLTensor> tensors) {
  if (tensors.size() != pages_.size()) fail("the state has {} tensors, not {}", pages_.size(), tensors.size());
  for (const auto& [state, tensor] : std::views::zip(function_.state, tensors)) {
    check_tensor("state", state.input, tensor);
    if (!tensor.data && bytes_of(tensor) > 0) fail("state '{}' has no data", state.input.name);
    for (const auto& [axis, size] : std::views::zip(state.input.axes, std::span(tensor.shape, tensor.ndim))) {
      if (axis.dim >= 0) check_in_range(function_, function_.dims[axis.dim], size);
      if (axis.dim < 0 && size != axis.size) fail("state '{}' must be {}", state.input.name, type_text(state.input));
    }
  }
  for (size_t tensor = 0; tensor < tensors.size(); ++tensor) copy_in(tensor, tensors[tensor]);
}

int64_t KeptState::size_of(std::string_view dim) const {
  std::set<std::string_view> names;
  const Version& version = versions_[current_];
  for (const auto& [state, held] : std::views::zip(function_.state, version.tensors)) {
    for (const auto& [axis, size] : std::views::zip(state.input.axes, held.shape)) {
      if (axis.dim >= 0 && dim_name(function_, axis) == dim) return version.is_set ? size : 0;
      if (axis.dim >= 0) names.insert(dim_name(function_, axis));
    }
  }
  if (function_.state.empty()) fail("this model keeps no state; compile it with --state");
  fail("the state has no dim '{}'; {}", dim, names.empty() ? "its sizes are fixed" : "its dims are: " + join(names));
}

void KeptState::truncate(std::span<const NamedSize> sizes) {
  if (sizes.empty()) fail("say what to truncate the state to, as in past=10");
  for (const auto& [name, size] : sizes) {
    int64_t now = size_of(name);
    if (size < 0 || size > now) fail("'{}' is {}, so it cannot be truncated to {}", name, now, size);
  }
  auto named = [&](const AxisInfo& axis) {
    return axis.dim < 0 ? nullptr : find_named(sizes, dim_name(function_, axis));
  };
  for (const StateInfo& state : function_.state) {
    if (std::ranges::any_of(state.input.axes, named)) continue;
    fail("the state '{}' has no axis '{}', so it would not go back with the rest; keep a copy of the session instead",
         state.input.name, sizes.front().name);
  }
  if (!versions_[current_].is_set) return;
  for (const auto& [tensor, state] : std::views::enumerate(function_.state)) {
    Held& held = versions_[current_].tensors[tensor];
    std::vector<int64_t> old_strides = held.strides;
    for (const auto& [axis, size] : std::views::zip(state.input.axes, held.shape)) {
      if (const NamedSize* wanted = named(axis)) size = std::min(size, wanted->size);
    }
    set_strides(held, tensor);
    DLTensor spread = view(tensor);
    spread.strides = old_strides.data();
    if (held.strides != old_strides) copy_tensor(spread, view(tensor));
  }
}

}  // namespace gamut
