#pragma once

#include <gamut/ir/program.h>

namespace gamut {

/// The axis along which `output` is `input` with more after it, if it is.
std::optional<int64_t> appended_axis(const Function& function, const Input& input, const Output& output);

/// How a session holds `input`, whose next value is `output`. Fails if it has no shape to start from.
KeptTensor plan_state(const Function& function, const Input& input, const Output& output);

}  // namespace gamut
