#include <gamut/runtime/internal/arguments.h>
#include <gamut/runtime/session.h>
#include <gamut/support/format.h>

#include <cstring>
#include <numeric>

namespace gamut {
namespace {

std::span<const int64_t> shape_of(const DLTensor& tensor) { return {tensor.shape, static_cast<size_t>(tensor.ndim)}; }

std::string dtype_text(DLDataType dtype) {
  for (const DTypeInfo& entry : dtypes) {
    if (dtype.code == static_cast<int>(entry.kind) && dtype.bits == 8 * entry.bytes && dtype.lanes == 1) {
      return to_string(entry.dtype);
    }
  }
  return dtype.code == kDLFloat ? fmt::format("f{}", dtype.bits) : "another type";
}

bool is_dense(const DLTensor& tensor) {
  uint64_t stride = 1;
  for (int axis = tensor.ndim; tensor.strides && axis-- > 0; stride *= tensor.shape[axis]) {
    if (tensor.shape[axis] > 1 && std::cmp_not_equal(tensor.strides[axis], stride)) return bytes_of(tensor) == 0;
  }
  return true;
}

const TensorInfo& source_of(const FunctionInfo& function, const DimInfo& dim) {
  return function.is_kept(dim) ? function.state[dim.input - function.inputs.size()].input : function.inputs[dim.input];
}

int64_t read_value(const TensorInfo& input, const DLTensor& tensor, int64_t element) {
  if (!tensor.data) fail("input '{}' has no data, but its values set a shape", input.name);
  return with_type(input.dtype, [&]<class T>(T value) {
    std::memcpy(&value, data_of(tensor) + element * sizeof value, sizeof value);
    if (std::is_same_v<T, uint64_t> && static_cast<int64_t>(value) < 0) return INT64_MAX;
    return std::max(static_cast<int64_t>(value), -INT64_MAX);
  });
}

int64_t stride_of(const DLTensor& tensor, int axis) {
  if (tensor.strides) return tensor.strides[axis];
  return std::accumulate(tensor.shape + axis + 1, tensor.shape + tensor.ndim, int64_t{1}, std::multiplies());
}

/// The part at `position` on the first axis.
DLTensor row_of(DLTensor tensor, int64_t position) {
  tensor.byte_offset += position * stride_of(tensor, 0) * (tensor.dtype.bits / 8);
  if (tensor.strides) ++tensor.strides;
  ++tensor.shape;
  --tensor.ndim;
  return tensor;
}

bool overlap(const DLTensor& a, const DLTensor& b) {
  auto start = [](const DLTensor& tensor) { return reinterpret_cast<uintptr_t>(data_of(tensor)); };
  return a.data && b.data && std::max(start(a), start(b)) < std::min(start(a) + bytes_of(a), start(b) + bytes_of(b));
}

}  // namespace

uint64_t bytes_of(const DLTensor& tensor) {
  std::span<const int64_t> shape = shape_of(tensor);
  return std::accumulate(shape.begin(), shape.end(), uint64_t{tensor.dtype.bits / 8U}, std::multiplies());
}

void copy_tensor(const DLTensor& from, const DLTensor& to) {
  if (bytes_of(from) == 0) return;
  if (is_dense(from) && is_dense(to)) {
    std::memmove(data_of(to), data_of(from), bytes_of(from));
    return;
  }
  for (int64_t position = 0; position < from.shape[0]; ++position)
    copy_tensor(row_of(from, position), row_of(to, position));
}

std::string place_text(const FunctionInfo& function, const DimInfo& dim) {
  if (dim.computed) return "computed from the data";
  return fmt::format("{} {} of {} '{}'", dim.is_value ? "element" : "axis", dim.position,
                     function.is_kept(dim) ? "the state" : "input", source_of(function, dim).name);
}

int64_t bound_size(const FunctionInfo& function, const DimInfo& dim, const DLTensor& source) {
  int64_t size = dim.is_value ? read_value(source_of(function, dim), source, dim.position) : source.shape[dim.position];
  check_in_range(function, dim, size);
  return size;
}

void check_in_range(const FunctionInfo& function, const DimInfo& dim, int64_t size) {
  if (size >= dim.min && size <= dim.max) return;
  fail("{} is {}, outside the range of '{}', which is {}; keep to that, or compile with a wider range",
       place_text(function, dim), size, dim.name, bounds_text(dim.min, dim.max));
}

char* data_of(const DLTensor& tensor) { return static_cast<char*>(tensor.data) + tensor.byte_offset; }

void check_tensor(std::string_view role, const TensorInfo& wanted, const DLTensor& given) {
  DLDataType dtype = to_dlpack(wanted.dtype);
  if (std::memcmp(&dtype, &given.dtype, sizeof dtype) != 0) {
    fail("{} '{}' must be {}, not {}; convert it first", role, wanted.name, wanted.dtype, dtype_text(given.dtype));
  }
  if (given.ndim != std::ssize(wanted.axes)) {
    fail("{} '{}' must have {} axes, as in {}, not {}", role, wanted.name, wanted.axes.size(), type_text(wanted),
         given.ndim);
  }
  if (given.device.device_type != kDLCPU) fail("{} '{}' must be in the CPU's memory", role, wanted.name);
  if (!is_dense(given)) fail("{} '{}' must be dense and row-major; copy it first", role, wanted.name);
}

void bind_dims(const FunctionInfo& function, std::span<const DLTensor> inputs, std::span<int64_t> dims) {
  if (inputs.size() != function.inputs.size()) {
    fail("the model takes {} inputs ({}), not {}", function.inputs.size(),
         join(function.inputs, ", ", &TensorInfo::name), inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = function.inputs[i];
    check_tensor("input", input, inputs[i]);
    for (size_t axis = 0; axis < input.axes.size(); ++axis) {
      int64_t size = inputs[i].shape[axis], wanted = input.axes[axis].size;
      if (input.axes[axis].dim < 0) {
        if (size != wanted) fail("axis {} of input '{}' must be {}, not {}", axis, input.name, wanted, size);
        continue;
      }
      const DimInfo& dim = function.dims[input.axes[axis].dim];
      if (int64_t first = inputs[dim.input].shape[dim.position]; size != first) {
        fail("'{}' is {} on axis {} of input '{}', but {} on {}", dim.name, size, axis, input.name, first,
             place_text(function, dim));
      }
    }
  }
  for (size_t i = 0; i < dims.size(); ++i) {
    const DimInfo& dim = function.dims[i];
    if (!dim.computed && !function.is_kept(dim)) dims[i] = bound_size(function, dim, inputs[dim.input]);
  }
}

void check_outputs(const FunctionInfo& function, std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                   std::span<const int64_t> shapes) {
  if (outputs.size() != function.outputs.size()) {
    fail("the model has {} outputs, not {}", function.outputs.size(), outputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].data && bytes_of(inputs[i]) > 0) fail("input '{}' has no data", function.inputs[i].name);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorInfo& output = function.outputs[i];
    std::span<const int64_t> wanted = shapes.first(output.axes.size());
    shapes = shapes.subspan(wanted.size());
    if (output.computed && outputs[i].data) {
      fail("the shape of output '{}' depends on the data; give it no memory, and ask for its result after the run",
           output.name);
    }
    if (output.computed) continue;
    check_tensor("output", output, outputs[i]);
    if (!std::ranges::equal(shape_of(outputs[i]), wanted)) {
      fail("output '{}' must have the shape [{}] for these inputs, not [{}]", output.name, join(wanted),
           join(shape_of(outputs[i])));
    }
    if (!outputs[i].data && bytes_of(outputs[i]) > 0) fail("output '{}' has no memory", output.name);
    auto overlaps = [&](const DLTensor& other) { return overlap(outputs[i], other); };
    if (std::ranges::any_of(inputs, overlaps) || std::ranges::any_of(outputs.first(i), overlaps)) {
      fail("output '{}' shares memory with another tensor of the call; give it its own", output.name);
    }
  }
}

void report_failure(const FunctionInfo& function, int32_t status, std::span<const int64_t> dims) {
  const FailureInfo& failure = function.failures.at(status - 1);
  std::string values = join(failure.dims, ", ", [&](size_t i) {
    return fmt::format("'{}' is {} ({})", function.dims[i].name, dims[i], place_text(function, function.dims[i]));
  });
  fail("{}{}{}", failure.message, values.empty() ? "" : ", but ", values);
}

}  // namespace gamut
