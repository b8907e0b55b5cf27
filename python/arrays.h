#pragma once

#include <gamut/runtime/session.h>

#include <nanobind/ndarray.h>

#include "output_memory.h"

namespace gamut {

using DenseArray = nanobind::ndarray<nanobind::ro, nanobind::c_contig, nanobind::device::cpu>;

/// `value` itself if it is dense and aligned, and otherwise a copy that is.
DenseArray input_array(const TensorInfo& input, nanobind::handle value);
/// Fails unless `value` is dense, aligned and writable.
DenseArray output_array(const TensorInfo& output, nanobind::handle value);
DLTensor view_of(const DenseArray& array);

/// An array, and its memory.
std::pair<nanobind::object, std::span<char>> new_array(const TensorInfo& output, std::span<const int64_t> shape,
                                                       const std::shared_ptr<OutputMemory>& memory);

}  // namespace gamut
