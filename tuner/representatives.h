#pragma once

#include <gamut/schedule/template.h>

namespace gamut {

/// A call of a kernel at sizes that the model can really take.
struct Representative {
  const Routine* routine;
  const KernelCall* call;
  /// The values of the routine's symbols, and of the kernel's.
  Bindings shape, sizes;
  int64_t feature = 0, work = 0;
  /// How much of the traffic it stands for, beside 1 for an ordinary size.
  double weight = 1;

  bool is_typical() const { return weight > 1; }
};

/// The shapes that a function is expected to get most: its `typical` ones, or else the opt of every dim.
std::vector<TypicalShape> typical_shapes(const Function& function);
/// The smallest or largest shape that a function takes. An unbounded dim stays at its typical size in the largest.
Bindings smallest_shape(const Facts& facts);
Bindings largest_shape(const Facts& facts);
/// Shapes from the smallest, through each typical one, to the largest, spaced geometrically.
std::vector<Bindings> shapes_across(const Function& function, int steps);

/// The names of the unbounded dims of the model that reach a kernel. If there are any, it must not be measured.
std::vector<std::string> unbounded_dims(const Program& program, size_t kernel);
Interval feature_range(const Kernel& kernel, const Space& space);
/// The feature in terms of the model's dims, as the kernel's first call has it.
std::string feature_text(const Program& program, size_t kernel, const Space& space);

/// Where each kernel is measured, in order of feature: the ends of its range, the typical shapes, and sizes spaced
/// geometrically between them, which seldom fall on a whole number of tiles. An unbounded kernel has none.
std::vector<std::vector<Representative>> representatives(const Program& program, std::span<const Space> spaces);

/// Sizes between the representatives: nearly every small one, where a tile fits or not from one to the next, and ever
/// fewer of the larger ones.
class FineSizes {
 public:
  explicit FineSizes(const Program& program) : program_(program) {}
  /// In order of feature. The kernel must be bounded.
  std::vector<Representative> of(size_t kernel, const Space& space);

 private:
  const Program& program_;
  std::map<const Routine*, std::vector<Bindings>> shapes_;
};

}  // namespace gamut
