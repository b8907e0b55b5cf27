#pragma once

#include <gamut/ir/array.h>

#include <onnx.pb.h>

#include <filesystem>

namespace gamut::onnx {

/// Fails, naming the type, if gamut does not have it.
DType to_dtype(int64_t element_type);

/// The tensor's elements, which may be in a file in `folder`.
Array to_array(const TensorProto& tensor, const std::filesystem::path& folder);
Array to_array(const SparseTensorProto& tensor, const std::filesystem::path& folder);

}  // namespace gamut::onnx
