#include <gamut/passes/internal/plan_state.h>
#include <gamut/passes/passes.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include <ranges>

namespace gamut {
namespace {

/// The names of an input and of an output, or patterns for them.
using Pair = std::pair<std::string, std::string>;

std::vector<std::string> between_stars(const std::string& pattern) {
  std::vector<std::string> parts(1);
  for (char letter : pattern) {
    if (letter == '*') {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

/// If `input` matches the first pattern, the second with the same text for each star.
std::optional<std::string> output_for(const Pair& patterns, std::string_view input) {
  std::vector<std::string> from = between_stars(patterns.first), to = between_stars(patterns.second);
  if (!input.starts_with(from[0])) return std::nullopt;
  input.remove_prefix(from[0].size());
  std::string output = to[0];
  for (size_t i = 1; i < from.size(); ++i) {
    size_t found = i + 1 == from.size() ? input.rfind(from[i]) : input.find(from[i]);
    if (found == std::string_view::npos) return std::nullopt;
    output += std::string(input.substr(0, found)) + to[i];
    input.remove_prefix(found + from[i].size());
  }
  return input.empty() ? std::optional(output) : std::nullopt;
}

Pair parse_patterns(const std::string& flag) {
  size_t equals = flag.find('=');
  Pair patterns{flag.substr(0, equals), equals == std::string::npos ? "" : flag.substr(equals + 1)};
  if (patterns.first.empty() || patterns.second.empty() ||
      std::ranges::count(patterns.first, '*') != std::ranges::count(patterns.second, '*')) {
    fail("write INPUTS=OUTPUTS, with as many stars on each side, as in 'past.*=present.*'");
  }
  return patterns;
}

template <class Port>
void move_to_end(std::vector<Port>& ports, size_t kept, const std::string& name, std::string_view kind) {
  auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) throw Error(no_such(kind, name, map(ports, &Port::name)));
  if (std::cmp_less_equal(ports.end() - found, kept)) fail("{} '{}' is state already", kind, name);
  std::rotate(found, found + 1, ports.end());
}

void apply_flag(Module& module, const Pair& patterns) {
  bool matched = false;
  for (Function& function : module.functions) {
    for (const std::string& input : map(function.inputs, &Input::name)) {
      std::optional<std::string> output = output_for(patterns, input);
      if (!output) continue;
      move_to_end(function.inputs, function.state, input, "input");
      move_to_end(function.outputs, function.state, *output, "output");
      ++function.state;
      matched = true;
    }
  }
  if (matched) return;
  fail("it matches no input; the inputs are: {}", join(module.functions, ", ", [](const Function& function) {
         return join(function.inputs, ", ", &Input::name);
       }));
}

bool looks_like_state(const Function& function, const Input& input, const Output& output) {
  if (appended_axis(function, input, output)) return !function.nodes[input.node].type.is_static();
  return (output.name.starts_with(input.name) || output.name.ends_with(input.name)) &&
         function.nodes[input.node].type == function.nodes[output.node].type;
}

/// With a star for the words that both names end in.
Pair as_patterns(const Pair& names) {
  const auto& [input, output] = names;
  size_t shared =
      std::ranges::mismatch(input.rbegin(), input.rend(), output.rbegin(), output.rend()).in1 - input.rbegin();
  size_t separator = input.find_first_of("._/", input.size() - shared);
  if (separator == std::string::npos) return names;
  size_t ending = input.size() - separator - 1;
  return {input.substr(0, input.size() - ending) + "*", output.substr(0, output.size() - ending) + "*"};
}

}  // namespace

Module keep_state(Module module, std::span<const std::string> flags) {
  for (const std::string& flag : flags) {
    try {
      apply_flag(module, parse_patterns(flag));
    } catch (const Error& error) {
      fail("--state '{}': {}", flag, error.what());
    }
  }
  if (!flags.empty()) std::ranges::for_each(module.functions, verify);
  return module;
}

std::vector<std::string> suggest_state(const Function& function) {
  if (function.state > 0 || function.inputs.size() < 2) return {};
  std::map<Pair, std::vector<Pair>> families;
  for (const Input& input : function.inputs) {
    auto next = std::ranges::find_if(function.outputs,
                                     [&](const Output& output) { return looks_like_state(function, input, output); });
    if (next == function.outputs.end()) continue;
    Pair names{input.name, next->name};
    families[as_patterns(names)].push_back(names);
  }
  std::vector<std::string> flags;
  for (const auto& [patterns, pairs] : families) {
    auto matches = [&](const Input& input) { return output_for(patterns, input.name).has_value(); };
    bool is_exact = pairs.size() > 1 && std::ranges::count_if(function.inputs, matches) == std::ssize(pairs);
    for (const auto& [input, output] : is_exact ? std::span(&patterns, 1) : pairs) {
      flags.push_back(fmt::format("{}={}", input, output));
    }
  }
  return flags;
}

}  // namespace gamut
