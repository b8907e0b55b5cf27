#pragma once

#include <gamut/ir/program.h>

namespace gamut {

/// Whether products with learned weights may take algorithms that round differently from the textbook's.
enum class Algorithms : uint8_t { classic, fast };

/// Fuses each function's calls into kernels. Equal kernels and equal constants are kept once for the whole module.
Program lower(const Module& module, Algorithms algorithms = Algorithms::fast);

/// Gives temporary buffers that are never live together the same slot.
MemoryPlan plan_memory(const Routine& routine);

}  // namespace gamut
