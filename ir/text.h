#pragma once

#include <gamut/ir/graph.h>

#include <string>
#include <string_view>

/// The text form of the IR, as in `.gir` files. docs/text-ir.md describes it.
namespace gamut {

inline constexpr int64_t text_version = 1;

/// Text that `parse` turns back into the same module. Without `with_data` the contents of large constants are left
/// out, which is for reading only.
std::string print(const Module& module, bool with_data = true);

/// Errors give `source`, the line and the column.
Module parse(std::string_view text, const std::string& source = "<text>");

/// The reverse of `to_string`, for a dim with no loop variables.
Dim parse_dim(std::string_view text);

}  // namespace gamut
