#pragma once

#include <gamut/ir/graph.h>

#include <string>
#include <vector>

namespace gamut {

/// One of trtexec's optimization profiles. Each field is spelled like `ids:1x128,mask:1x128`.
struct Profile {
  std::string min{}, opt{}, max{};
};

/// What a user says about a model's sizes, spelled as on the command line.
struct Ranges {
  /// `seq=1:128:512`, `input_ids[1]=...` or `@DATA_BATCH=...`
  std::vector<std::string> dims{};
  /// `k=0:8:64` or `k[0]=...`, for an integer input whose values set a shape.
  std::vector<std::string> values{};
  /// `batch*seq <= 4096`
  std::vector<std::string> requirements{};
  /// `seq=1,past=256,weight=50`
  std::vector<std::string> at{};
  std::vector<Profile> profiles{};
  /// Whether the values of inputs may set shapes.
  bool shape_inputs = true;
};

/// Parses `seq=1,past=256,weight=50`, for a function with these facts.
TypicalShape parse_shape(const Facts& facts, const std::string& text);

/// The flag that gives a symbol this range, as it is typed in a shell.
std::string range_flag(const Symbol& symbol, const std::string& range);

/// The symbol for one element of an integer input, declared if need be.
Dim value_symbol(Facts& facts, const Input& input, int64_t element);

/// Narrows the sizes of each function by the ranges that concern it. A flag that concerns none is an error.
/// The types of calls are left as they were, which is right but not as simple as it could be.
/// With `later`, a --dim, --require or --at that concerns none is put there instead.
void apply_ranges(std::span<Function> functions, const Ranges& ranges, Ranges* later = nullptr);

}  // namespace gamut
