#pragma once

#include <Halide.h>

#include <optional>

namespace gamut {

/// If `store` writes several vectors interleaved, the same as a network of shuffles that each are an instruction or
/// two. LLVM takes several times as many for Halide's own form.
std::optional<Halide::Internal::Stmt> transposing_store(const Halide::Internal::Store& store);

}  // namespace gamut
