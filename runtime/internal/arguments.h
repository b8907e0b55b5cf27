#pragma once

#include <gamut/runtime/manifest.h>

#include <dlpack/dlpack.h>

#include <span>

namespace gamut {

char* data_of(const DLTensor& tensor);
uint64_t bytes_of(const DLTensor& tensor);
/// Such as "axis 1 of input 'x'".
std::string place_text(const FunctionInfo& function, const DimInfo& dim);
/// The value that `source` gives a dim. Fails if that is out of range.
int64_t bound_size(const FunctionInfo& function, const DimInfo& dim, const DLTensor& source);
/// Checks a tensor's type, rank and layout.
void check_tensor(std::string_view role, const TensorInfo& wanted, const DLTensor& given);

/// Checks the inputs' types, layouts and ranges, and writes the value of each dim that they set.
void bind_dims(const FunctionInfo& function, std::span<const DLTensor> inputs, std::span<int64_t> dims);

/// Checks that the outputs have the right types, the axes in `shapes`, and memory of their own.
void check_outputs(const FunctionInfo& function, std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                   std::span<const int64_t> shapes);

/// Throws the error for a status that generated code returned.
[[noreturn]] void report_failure(const FunctionInfo& function, int32_t status, std::span<const int64_t> dims);

}  // namespace gamut
