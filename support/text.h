#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gamut {

/// Nothing unless all of `text` is one number that fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text, auto... base) {
  Number value{};
  auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// Editors on Windows start a file with one.
inline std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

/// Quoted for a POSIX shell, if it needs to be.
std::string shell_word(std::string_view text);

/// " Did you mean 'x'?", if `typed` is a slip or two from one of `names`, and otherwise "".
std::string did_you_mean(std::string_view typed, std::span<const std::string> names);

/// The message for a name that is none of `names`, which are each a `kind`, such as "input".
std::string no_such(std::string_view kind, std::string_view typed, std::span<const std::string> names);

}  // namespace gamut
