#pragma once

#include <gamut/ir/ranges.h>

#include <filesystem>

namespace gamut {

/// Reads an ONNX file. The ranges come first because they decide what shape arithmetic and branches fold to.
Function import_onnx(const std::filesystem::path& path, const Ranges& ranges = {});

/// Reads a `TensorProto`, as ONNX's test data has them.
Array read_onnx_tensor(const std::filesystem::path& path);

/// The operators that it reads, each with a note for users, which may be empty.
std::map<std::string, std::string> onnx_operators();

}  // namespace gamut
