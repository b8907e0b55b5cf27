#include <gamut/ir/array.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <cmath>
#include <cstdlib>
#include <limits>

namespace gamut {
namespace {

template <class T>
Scalar to_scalar(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return Scalar::of_real(value);
  } else {
    return {static_cast<int64_t>(value)};
  }
}

template <class T>
T from_real(double value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_integral_v<T>) {
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
  }
  return static_cast<T>(value);
}

uint16_t half_bits(double value, DType dtype) {
  auto single = static_cast<float>(value);
  if (dtype == DType::f16) return std::bit_cast<uint16_t>(static_cast<_Float16>(single));
  auto bits = std::bit_cast<uint32_t>(single);
  return (std::isnan(single) ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

Scalar half_value(uint16_t bits, DType dtype) {
  return Scalar::of_real(dtype == DType::f16 ? static_cast<float>(std::bit_cast<_Float16>(bits))
                                             : std::bit_cast<float>(uint32_t{bits} << 16));
}

int64_t count_elements(const std::vector<int64_t>& shape) {
  Shape dims(shape.begin(), shape.end());
  int64_t size = product(dims).offset();
  if (size > max_elements || std::ranges::any_of(shape, [](int64_t n) { return n < 0 || n > max_elements; })) {
    fail("a tensor cannot have the shape {}: it may hold 0 to {} elements", dims, max_elements);
  }
  return size;
}

}  // namespace

Scalar convert(Scalar value, DType from, DType to) {
  if (to == DType::boolean) return {(is_float(from) ? value.real() != 0 : value.integer != 0) ? 1 : 0};
  if (is_half(to)) return half_value(half_bits(convert(value, from, f32).real(), to), to);
  return with_type(to, [&]<class T>(T) {
    if (is_float(from)) return to_scalar(from_real<T>(value.real()));
    return to_scalar(from == DType::u64 ? static_cast<T>(static_cast<uint64_t>(value.integer))
                                        : static_cast<T>(value.integer));
  });
}

Scalar reinterpret(Scalar value, DType from, DType to) {
  int64_t bits = 0;
  Array(from, {}, &bits, nullptr).set(0, value);
  return Array(to, {}, &bits, nullptr).at(0);
}

std::string to_string(Scalar value, DType dtype) {
  if (dtype == f32 || is_half(dtype)) return fmt::format("{}", static_cast<float>(value.real()));
  if (dtype == f64) return fmt::format("{}", value.real());
  return dtype == DType::u64 ? std::to_string(static_cast<uint64_t>(value.integer)) : std::to_string(value.integer);
}

Array::Array(DType dtype, std::vector<int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(count_elements(shape_)) {
  // Aligned to a cache line, as kernels expect of constants. calloc leaves large blocks untouched until they are used.
  constexpr size_t alignment = 64;
  size_t needed = bytes().size(), space = needed + alignment;
  std::shared_ptr<void> block(std::calloc(space, 1), std::free);
  void* start = block.get();
  if (!start) throw std::bad_alloc();
  data_ = {block, static_cast<char*>(std::align(alignment, needed, start, space))};
}

Array::Array(DType dtype, std::vector<int64_t> shape, const void* data, const std::shared_ptr<const void>& owner)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(count_elements(shape_)),
      data_(owner, static_cast<char*>(const_cast<void*>(data))) {}

Array Array::from_bytes(DType dtype, std::vector<int64_t> shape, std::string_view bytes) {
  if (int64_t needed = count_elements(shape) * byte_size(dtype); needed != std::ssize(bytes)) {
    fail("{}[{}] takes {} bytes, but its data has {}", dtype, join(shape), needed, bytes.size());
  }
  Array array(dtype, std::move(shape));
  std::ranges::copy(bytes, array.data());
  return array;
}

Array Array::scalar(DType dtype, double value) {
  Array array(dtype, {});
  array.set(0, convert(Scalar::of_real(value), f64, dtype));
  return array;
}

Scalar Array::at(int64_t offset) const {
  return with_type(dtype_, [&]<class T>(T value) {
    std::memcpy(&value, data() + offset * sizeof(T), sizeof(T));
    if (is_half(dtype_)) return half_value(static_cast<uint16_t>(value), dtype_);
    return dtype_ == DType::boolean ? Scalar{value != 0 ? 1 : 0} : to_scalar(value);
  });
}

void Array::set(int64_t offset, Scalar value) {  // NOLINT(readability-make-member-function-const): it changes elements
  if (is_half(dtype_)) value = {half_bits(value.real(), dtype_)};
  with_type(dtype_, [&]<class T>(T) {
    T stored = std::is_floating_point_v<T> ? static_cast<T>(value.real()) : static_cast<T>(value.integer);
    std::memcpy(data() + offset * sizeof(T), &stored, sizeof(T));
  });
}

size_t Array::Hash::operator()(const Array& array) const {
  std::string_view all = array.bytes();
  constexpr size_t sample = 256;
  std::hash<std::string_view> of;
  return hash_combine(hash_combine(all.size(), of(all.substr(0, sample))), of(all.substr(all.size() / 2, sample)));
}

bool Array::operator==(const Array& other) const {
  return dtype_ == other.dtype_ && shape_ == other.shape_ && (data() == other.data() || bytes() == other.bytes());
}

bool TensorType::is_static() const { return std::ranges::all_of(shape, &Dim::is_constant); }

TensorType type_of(const Array& array) { return {array.dtype(), {array.shape().begin(), array.shape().end()}}; }

std::vector<int64_t> evaluate(const Shape& shape, const Bindings& bindings) {
  return map(shape, [&](const Dim& dim) { return evaluate(dim, bindings); });
}

std::string to_string(const TensorType& type) { return fmt::format("{}{}", type.dtype, type.shape); }

}  // namespace gamut
