#include <gamut/ir/target.h>
#include <gamut/support/format.h>
#include <gamut/support/text.h>

namespace gamut {

Target target_named(const std::string& isa) {
  if (isa == "avx512") return {.isa = isa, .vector_bytes = 64, .vector_registers = 32, .l2_bytes = 1 << 20};
  if (isa == "avx2") return {.isa = isa, .vector_bytes = 32, .vector_registers = 16, .l2_bytes = 1 << 19};
  throw Error(no_such("target", isa, std::to_array<std::string>({"host", "avx2", "avx512"})));
}

}  // namespace gamut
