#pragma once

#include <gamut/ir/target.h>

namespace gamut {

/// The f32 operations a second that this machine's multiply-adds reach, measured for a few milliseconds.
double measure_peak(const Target& target, int threads);

}  // namespace gamut
