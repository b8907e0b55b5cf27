#pragma once

#include <string>
#include <vector>

namespace gamut::cli {

using Row = std::vector<std::string>;

/// Prints the rows in columns. `alignments` has a '<' or a '>' for each column.
void print_table(std::string_view alignments, const std::vector<Row>& rows, std::string_view indent = "");

/// To stderr, with the label in colour on a terminal.
void print_problem(const char* label, const char* message) noexcept;
void print_warnings(const std::vector<std::string>& warnings);

/// Such as "1.5 MiB".
std::string bytes_text(int64_t bytes);

}  // namespace gamut::cli
