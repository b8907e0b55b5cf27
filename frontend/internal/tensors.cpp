#include <gamut/frontend/internal/tensors.h>
#include <gamut/support/files.h>
#include <gamut/support/format.h>
#include <gamut/support/text.h>

namespace gamut::onnx {
namespace {

size_t parse_offset(const std::string& text) {
  if (std::optional<size_t> value = parse_number<size_t>(text)) return *value;
  fail("'{}' is not an offset or a length", text);
}

Array read_external(const TensorProto& tensor, DType dtype, const std::vector<int64_t>& shape,
                    const std::filesystem::path& folder) {
  std::map<std::string, std::string> fields;
  for (const StringStringEntryProto& entry : tensor.external_data()) fields[entry.key()] = entry.value();
  // Judged by its spelling, not by where links lead: download caches link every file to another folder.
  std::filesystem::path location = std::filesystem::path(fields["location"]).lexically_normal();
  if (location.empty() || location.is_absolute() || *location.begin() == "..") {
    fail("its data is said to be at '{}', outside the model's folder", fields["location"]);
  }
  Mapping file = Mapping::of_file(folder / location);
  size_t offset = fields.contains("offset") ? parse_offset(fields["offset"]) : 0;
  size_t length = fields.contains("length") ? parse_offset(fields["length"]) : file.size() - offset;
  if (offset > file.size() || length > file.size() - offset) {
    fail("its data runs past the end of {}, which may be truncated", location.string());
  }
  return Array::from_bytes(dtype, shape, file.bytes().substr(offset, length));
}

template <class Field>
Array from_field(const Field& field, DType dtype, const std::vector<int64_t>& shape) {
  using T = Field::value_type;
  Array stored = Array::of(shape, std::vector<T>(field.begin(), field.end())), array(dtype, shape);
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, stored.at(i));
  return array;
}

}  // namespace

DType to_dtype(int64_t element_type) {
  switch (element_type) {
    case TensorProto::BOOL: return DType::boolean;
    case TensorProto::INT8: return DType::i8;
    case TensorProto::INT16: return DType::i16;
    case TensorProto::INT32: return DType::i32;
    case TensorProto::INT64: return DType::i64;
    case TensorProto::UINT8: return DType::u8;
    case TensorProto::UINT16: return DType::u16;
    case TensorProto::UINT32: return DType::u32;
    case TensorProto::UINT64: return DType::u64;
    case TensorProto::FLOAT: return DType::f32;
    case TensorProto::DOUBLE: return DType::f64;
    case TensorProto::FLOAT16: return DType::f16;
    case TensorProto::BFLOAT16: return DType::bf16;
    default: break;
  }
  auto code = static_cast<int>(element_type);
  fail("the element type {} is not supported; the types are bool, integers of 8 to 64 bits, and floats of 16 to 64",
       TensorProto::DataType_IsValid(code) ? TensorProto::DataType_Name(code) : std::to_string(element_type));
}

Array to_array(const TensorProto& tensor, const std::filesystem::path& folder) try {
  DType dtype = to_dtype(tensor.data_type());
  std::vector<int64_t> shape(tensor.dims().begin(), tensor.dims().end());
  if (tensor.data_location() == TensorProto::EXTERNAL) return read_external(tensor, dtype, shape, folder);
  if (tensor.has_raw_data()) return Array::from_bytes(dtype, shape, tensor.raw_data());
  switch (dtype) {
    case DType::f32: return from_field(tensor.float_data(), dtype, shape);
    case DType::f64: return from_field(tensor.double_data(), dtype, shape);
    case DType::i64: return from_field(tensor.int64_data(), dtype, shape);
    case DType::u32:
    case DType::u64: return from_field(tensor.uint64_data(), dtype, shape);
    case DType::f16:
    case DType::bf16:
      return Array::from_bytes(dtype, shape, from_field(tensor.int32_data(), DType::u16, shape).bytes());
    default: return from_field(tensor.int32_data(), dtype, shape);
  }
} catch (const Error& error) {
  fail("tensor '{}': {}", tensor.name(), error.what());
}

Array to_array(const SparseTensorProto& tensor, const std::filesystem::path& folder) {
  Array values = to_array(tensor.values(), folder), indices = to_array(tensor.indices(), folder);
  Array dense(values.dtype(), {tensor.dims().begin(), tensor.dims().end()});
  std::vector<int64_t> extents = indices.shape().size() == 1 ? std::vector{dense.size()} : dense.shape();
  auto malformed = [&] { fail("the indices of the sparse tensor '{}' do not fit it", tensor.values().name()); };
  if (indices.size() != values.size() * std::ssize(extents)) malformed();
  for (int64_t i = 0, next = 0; i < values.size(); ++i) {
    int64_t offset = 0;
    for (int64_t extent : extents) {
      int64_t index = indices.at(next++).integer;
      if (index < 0 || index >= extent) malformed();
      offset = offset * extent + index;
    }
    dense.set(offset, values.at(i));
  }
  return dense;
}

}  // namespace gamut::onnx
