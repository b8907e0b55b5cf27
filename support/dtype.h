#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gamut {

enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, f16, bf16 };
inline constexpr DType f32 = DType::f32, f64 = DType::f64, i32 = DType::i32, i64 = DType::i64;

/// The values are DLPack's type codes.
enum class NumberKind : uint8_t {
  signed_integer = 0,
  unsigned_integer = 1,
  floating = 2,
  brain_floating = 4,
  boolean = 6
};

struct DTypeInfo {
  DType dtype;
  std::string_view name;
  NumberKind kind;
  int bytes;
};

inline constexpr std::array<DTypeInfo, 13> dtypes{{
    {DType::boolean, "bool", NumberKind::boolean, 1},
    {DType::i8, "i8", NumberKind::signed_integer, 1},
    {DType::i16, "i16", NumberKind::signed_integer, 2},
    {DType::i32, "i32", NumberKind::signed_integer, 4},
    {DType::i64, "i64", NumberKind::signed_integer, 8},
    {DType::u8, "u8", NumberKind::unsigned_integer, 1},
    {DType::u16, "u16", NumberKind::unsigned_integer, 2},
    {DType::u32, "u32", NumberKind::unsigned_integer, 4},
    {DType::u64, "u64", NumberKind::unsigned_integer, 8},
    {DType::f32, "f32", NumberKind::floating, 4},
    {DType::f64, "f64", NumberKind::floating, 8},
    {DType::f16, "f16", NumberKind::floating, 2},
    {DType::bf16, "bf16", NumberKind::brain_floating, 2},
}};

constexpr const DTypeInfo& info(DType dtype) { return dtypes[static_cast<size_t>(dtype)]; }
constexpr int64_t byte_size(DType dtype) { return info(dtype).bytes; }
/// Halves are only stored, moved and cast. Arithmetic on them is done in f32.
constexpr bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
constexpr bool is_float(DType dtype) { return info(dtype).kind == NumberKind::floating || is_half(dtype); }
constexpr bool is_unsigned(DType dtype) { return info(dtype).kind == NumberKind::unsigned_integer; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }
inline std::string to_string(DType dtype) { return std::string(info(dtype).name); }

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (const DTypeInfo& entry : dtypes) {
    if (entry.name == name) return entry.dtype;
  }
  return std::nullopt;
}

/// Calls `function` with a zero of the C++ type that stores `dtype`, which for halves is their bits.
template <class Function>
decltype(auto) with_type(DType dtype, Function&& function) {
  switch (dtype) {
    case DType::i8: return function(int8_t{});
    case DType::i16: return function(int16_t{});
    case DType::i32: return function(int32_t{});
    case DType::i64: return function(int64_t{});
    case DType::f16:
    case DType::bf16:
    case DType::u16: return function(uint16_t{});
    case DType::u32: return function(uint32_t{});
    case DType::u64: return function(uint64_t{});
    case DType::f32: return function(float{});
    case DType::f64: return function(double{});
    default: return function(uint8_t{});
  }
}

/// The most elements that a tensor, or one of its axes, may have. Kernels index with 32 bits.
inline constexpr int64_t max_elements = INT32_MAX;
/// Of the cache. A vector load may run this far past the end of memory that gamut owns.
inline constexpr int64_t line_bytes = 64;

}  // namespace gamut
