#pragma once

#include <gamut/ir/array.h>

namespace gamut {

/// Whether these are many floats, dense and of many values, as training leaves them. Products with others, such as a
/// permutation or a blur, are often exact, and a fast algorithm would lose that.
bool looks_learned(const Array& weights);

/// Whether `panels`, [..., panels, rows, width], pack a matrix with no row or column far smaller than the rest,
/// and with elements whose products do not underflow.
bool is_balanced(const Array& panels);

/// f32 `weights` as bf16 or f16 if that changes none of them, and otherwise as they are.
Array narrowest(const Array& weights);

}  // namespace gamut
