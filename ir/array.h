#pragma once

#include <gamut/ir/dim.h>
#include <gamut/support/dtype.h>

#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace gamut {

/// One element, whose dtype is known from elsewhere. Floats are held as doubles; integers and bools as int64.
struct Scalar {
  int64_t integer = 0;

  static Scalar of_real(double value) { return {std::bit_cast<int64_t>(value)}; }
  double real() const { return std::bit_cast<double>(integer); }
  bool operator==(const Scalar&) const = default;
};

/// `value` in another dtype. Floats round to nearest, and become integers by truncating and saturating.
Scalar convert(Scalar value, DType from, DType to);
/// The value of another dtype, of the same size, that has the same bits.
Scalar reinterpret(Scalar value, DType from, DType to);
std::string to_string(Scalar value, DType dtype);

template <class T>
constexpr DType dtype_of() {
  NumberKind integer_kind = std::is_signed_v<T> ? NumberKind::signed_integer : NumberKind::unsigned_integer;
  for (const DTypeInfo& entry : dtypes) {
    if (entry.bytes == sizeof(T) && entry.kind == (std::is_floating_point_v<T> ? NumberKind::floating : integer_kind)) {
      return entry.dtype;
    }
  }
  return DType::boolean;
}

/// A dense, row-major tensor in memory. Copies share the elements.
class Array {
 public:
  Array() = default;
  /// Filled with zeros.
  Array(DType dtype, std::vector<int64_t> shape);
  /// Over elements that `owner` keeps alive. With no owner, the caller does.
  Array(DType dtype, std::vector<int64_t> shape, const void* data, const std::shared_ptr<const void>& owner);

  static Array from_bytes(DType dtype, std::vector<int64_t> shape, std::string_view bytes);
  template <class T>
  static Array of(std::vector<int64_t> shape, const std::vector<T>& elements) {
    return from_bytes(dtype_of<T>(), std::move(shape),
                      {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)});
  }
  /// A tensor of rank 0.
  static Array scalar(DType dtype, double value);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const { return size_; }
  char* data() const { return data_.get(); }
  std::string_view bytes() const { return {data(), static_cast<size_t>(size_ * byte_size(dtype_))}; }

  Scalar at(int64_t offset) const;
  double real_at(int64_t offset) const { return convert(at(offset), dtype_, f64).real(); }
  void set(int64_t offset, Scalar value);
  Array reshaped(std::vector<int64_t> shape) const { return {dtype_, std::move(shape), data(), data_}; }

  bool operator==(const Array& other) const;

  /// Looks at only a few elements.
  struct Hash {
    size_t operator()(const Array& array) const;
  };

 private:
  DType dtype_ = f32;
  std::vector<int64_t> shape_;
  int64_t size_ = 0;
  std::shared_ptr<char> data_;
};

struct TensorType {
  DType dtype = f32;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  Dim size() const { return product(shape); }
  bool is_static() const;
  bool operator==(const TensorType&) const = default;
};

TensorType type_of(const Array& array);
std::vector<int64_t> evaluate(const Shape& shape, const Bindings& bindings);
std::string to_string(const TensorType& type);

}  // namespace gamut
