#include <gamut/support/files.h>
#include <gamut/support/format.h>

#include <charconv>

#include "npy.h"

namespace gamut::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

std::string descriptor(DType dtype) {
  if (dtype == DType::bf16) return "<V2";  // as NumPy saves that of ml_dtypes
  char kind = dtype == DType::boolean ? 'b' : to_string(dtype).front();
  return fmt::format("{}{}{}", byte_size(dtype) == 1 ? '|' : '<', kind, byte_size(dtype));
}

/// The text after `key` in the header's dictionary, between `open` and `close`.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  size_t at = header.find(fmt::format("'{}'", key));
  size_t start = at == std::string::npos ? at : header.find(open, at + key.size() + 2);
  size_t end = start == std::string::npos ? start : header.find(close, start + 1);
  if (end == std::string::npos) fail("its header has no {}", key);
  return header.substr(start + 1, end - start - 1);
}

std::vector<int64_t> parse_shape(std::string_view text) {
  std::vector<int64_t> shape;
  for (size_t start = 0; (start = text.find_first_not_of(", ", start)) != std::string::npos;) {
    auto [end, error] = std::from_chars(text.data() + start, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc()) fail("its shape ({}) is malformed", text);
    start = end - text.data();
  }
  return shape;
}

Array from_column_major(const Array& stored) {
  const std::vector<int64_t>& shape = stored.shape();
  Array array(stored.dtype(), shape);
  for (int64_t from = 0; from < stored.size(); ++from) {
    int64_t to = 0, rest = from;
    for (int64_t extent : shape) to = to * extent + std::exchange(rest, rest / extent) % extent;
    array.set(to, stored.at(from));
  }
  return array;
}

Array parse_npy(std::string_view bytes) {
  constexpr size_t length_at = 8;
  if (!bytes.starts_with(magic) || bytes.size() < length_at + 4) {
    fail("it is not a .npy file; write one with numpy.save");
  }
  size_t length_bytes = bytes[magic.size()] == 1 ? 2 : 4, length = 0;
  std::memcpy(&length, &bytes[length_at], length_bytes);
  bytes.remove_prefix(length_at + length_bytes);
  if (length > bytes.size()) fail("it is truncated");
  std::string_view header = bytes.substr(0, length), type = field(header, "descr", '\'', '\'');
  auto known = std::ranges::find(dtypes, type, [](const DTypeInfo& entry) { return descriptor(entry.dtype); });
  if (known == dtypes.end()) fail("its type {} is not supported; convert it with astype", type);
  Array array = Array::from_bytes(known->dtype, parse_shape(field(header, "shape", '(', ')')), bytes.substr(length));
  return field(header, "fortran_order", ':', ',').ends_with("True") ? from_column_major(array) : array;
}

}  // namespace

Array read_npy(const std::filesystem::path& path) {
  Mapping file = Mapping::of_file(path);
  try {
    return parse_npy(file.bytes());
  } catch (const Error& error) {
    fail("cannot read {}: {}", path.string(), error.what());
  }
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  constexpr size_t prefix_bytes = 10, alignment = 64;
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descriptor(array.dtype()),
                  join(array.shape(), "", [](int64_t extent) { return fmt::format("{}, ", extent); }));
  header += std::string(alignment - 1 - (prefix_bytes + header.size()) % alignment, ' ') + '\n';
  OutputFile file(path);
  file.write(std::string(magic) +
             std::string{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)} + header);
  file.write(array.bytes());
  file.commit();
}

}  // namespace gamut::cli
