#pragma once

#include <gamut/schedule/steps.h>

#include <Halide.h>

namespace gamut {

/// `nest`, followed by a report to the runtime of whether any watched stage held a NaN or an infinity.
/// `zero` is a 32-bit zero that the compiler cannot see through.
Halide::Internal::Stmt with_watch(const Halide::Internal::Stmt& nest, const Schedule& schedule,
                                  const Halide::Expr& zero);

}  // namespace gamut
