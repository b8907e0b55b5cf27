#include <gamut/support/format.h>
#include <gamut/support/text.h>

#include <algorithm>
#include <numeric>

namespace gamut {
namespace {

/// How many letters must be added, dropped, changed or swapped with a neighbour.
size_t slips_between(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1), last = before, row = before;
  std::ranges::iota(last, 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      bool same = (a[i - 1] | ' ') == (b[j - 1] | ' ');
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (same ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], before[j - 2] + 1);
    }
    before.swap(last);
    last.swap(row);
  }
  return last.back();
}

}  // namespace

std::string shell_word(std::string_view text) {
  auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_=:,./-").contains(static_cast<char>(letter));
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return "'" + join(text, "", [](char letter) { return letter == '\'' ? R"('\'')" : std::string(1, letter); }) + "'";
}

std::string did_you_mean(std::string_view typed, std::span<const std::string> names) {
  constexpr size_t longest = 256, letters_for_a_slip = 3;
  if (typed.size() > longest || names.empty()) return "";
  auto slips = [&](const std::string& name) {
    bool is_start = typed.size() >= letters_for_a_slip && name.starts_with(typed);
    return is_start ? 1 : slips_between(typed, std::string_view(name).substr(0, longest));
  };
  const std::string& nearest = *std::ranges::min_element(names, {}, slips);
  return slips(nearest) <= std::min(typed.size() / letters_for_a_slip, 2UZ)
             ? fmt::format(" Did you mean '{}'?", nearest)
             : "";
}

std::string no_such(std::string_view kind, std::string_view typed, std::span<const std::string> names) {
  std::string hint = did_you_mean(typed, names);
  return fmt::format("there is no {0} '{1}'; the {0}{2} are: {3}{4}{5}", kind, typed, kind.ends_with('s') ? "es" : "s",
                     names.empty() ? "none" : join(names), hint.empty() ? "" : ".", hint);
}

}  // namespace gamut
