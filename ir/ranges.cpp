#include <gamut/ir/internal/lexer.h>
#include <gamut/ir/ranges.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include <cmath>
#include <set>

namespace gamut {
namespace {

/// A flag names something that this function lacks, though another function may have it.
class NoMatch : public Error {
 public:
  using Error::Error;
};

constexpr int64_t max_shape_values = 64;

std::string trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(' ') + 1));
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

/// Cuts at the last separator, since names may hold anything.
std::pair<std::string, std::string> cut(std::string_view text, char separator, std::string_view form) {
  size_t at = text.rfind(separator);
  if (at == std::string::npos) fail("expected {}", form);
  return {trim(text.substr(0, at)), trim(text.substr(at + 1))};
}

template <class Number>
Number number(const std::string& text) {
  if (std::optional<Number> value = parse_number<Number>(text)) return *value;
  fail("'{}' is not a valid number here", text);
}

Dim known_symbol(const Facts& facts, const std::string& name) {
  try {
    return Dim::symbol(facts.symbol(name).name);
  } catch (const Error& error) {
    throw NoMatch(error.what());
  }
}

const Input& known_input(const Function& function, const std::string& name) {
  if (const Input* input = find_named(function.inputs, name)) return *input;
  throw NoMatch(no_such("input", name, map(function.inputs, &Input::name)));
}

/// Splits `name[3]`.
std::optional<std::pair<std::string, int64_t>> subscript(const std::string& text) {
  size_t open = text.rfind('[');
  if (open == std::string::npos || !text.ends_with(']')) return std::nullopt;
  return std::pair(text.substr(0, open), number<int64_t>(text.substr(open + 1, text.size() - open - 2)));
}

Shape dims_denoted(const Function& function, const std::string& denotation) {
  Shape dims;
  std::set<std::string> known;
  for (const Input& input : function.inputs) {
    for (size_t axis = 0; axis < input.denotations.size(); ++axis) {
      if (input.denotations[axis].empty()) continue;
      known.insert(input.denotations[axis]);
      if (input.denotations[axis] == denotation) dims.push_back(input.declared.shape[axis]);
    }
  }
  if (!dims.empty()) return dims;
  throw NoMatch(
      fmt::format("no axis is denoted {}; the denotations are: {}", denotation, known.empty() ? "none" : join(known)));
}

Shape dims_named(const Function& function, const std::string& name) {
  if (function.facts.find(name)) return {Dim::symbol(name)};
  if (name.starts_with('@')) return dims_denoted(function, name.substr(1));
  auto axis = subscript(name);
  if (!axis) return {known_symbol(function.facts, name)};
  const TensorType& type = known_input(function, axis->first).declared;
  return {type.shape[normalize_axis(axis->second, type.rank())]};
}

void restrict_dim(Facts& facts, const Dim& dim, const Range& range, const std::string& origin) {
  if (dim.is_symbol()) {
    facts.restrict(dim.name(), range, origin);
    return;
  }
  for (std::optional<int64_t> size : {range.min, range.opt, range.max}) {
    if (size && size != dim.offset()) fail("the model fixes that axis at {}, so it cannot be {}", dim, *size);
  }
}

void apply_dim(Function& function, const std::string& text) {
  auto [name, range] = cut(text, '=', "NAME=min:opt:max");
  Range parsed = parse_range(range);
  for (const Dim& dim : dims_named(function, name)) restrict_dim(function.facts, dim, parsed, "--dim " + text);
}

void apply_value(Function& function, const std::string& text) {
  auto [name, range] = cut(text, '=', "INPUT=min:opt:max");
  auto one = find_named(function.inputs, name) ? std::nullopt : subscript(name);
  const Input& input = known_input(function, one ? one->first : name);
  int64_t first = one ? one->second : 0, last = one ? first : input.declared.size().constant().value_or(1) - 1;
  for (int64_t element = first; element <= last; ++element) {
    restrict_dim(function.facts, value_symbol(function.facts, input, element), parse_range(range), "--value " + text);
  }
}

void apply_requirement(Function& function, const std::string& text) {
  std::optional<std::string> unknown;
  Lexer lexer(text, "the condition");
  Condition condition = lexer.condition([&](const std::string& name) {
    if (!function.facts.find(name)) unknown = name;
    return Dim::symbol(name);
  });
  if (!lexer.at_end()) lexer.fail_expecting("the end (give each condition its own flag)");
  if (unknown) known_symbol(function.facts, *unknown);
  condition.origin = "--require";
  function.facts.require(condition);
}

/// The sizes of the symbols in `ids:1x128,mask:1x128`.
Bindings parse_input_shapes(Function& function, const std::string& text) {
  Bindings sizes;
  for (const std::string& entry : split(text, ',')) {
    auto [name, dims] = cut(entry, ':', "INPUT:1x128");
    if (name.size() > 1 && name.starts_with('\'') && name.ends_with('\'')) name = name.substr(1, name.size() - 2);
    const Input& input = known_input(function, name);
    std::vector<int64_t> given = map(split(dims == "scalar" ? "" : dims, 'x'), number<int64_t>);
    Shape targets = input.declared.shape;
    // As in TensorRT, the numbers given for an integer input of fixed shape are its values.
    if (input.declared.is_static() && is_integer(input.declared.dtype) &&
        Shape(given.begin(), given.end()) != targets && input.declared.size() == std::ssize(given)) {
      targets.clear();
      while (targets.size() < given.size()) targets.push_back(value_symbol(function.facts, input, std::ssize(targets)));
    }
    if (targets.size() != given.size()) fail("input '{}' is {}, which {} does not fit", name, input.declared, dims);
    for (size_t axis = 0; axis < given.size(); ++axis) {
      int64_t size = targets[axis].is_symbol() ? sizes.emplace(targets[axis].name(), given[axis]).first->second
                                               : targets[axis].offset();
      if (size != given[axis]) {
        fail("axis {} of input '{}' ({}) must be {}, not {}", axis, name, targets[axis], size, given[axis]);
      }
    }
  }
  return sizes;
}

void apply_profiles(Function& function, const std::vector<Profile>& profiles) {
  std::map<std::string, Range> covered;
  for (const Profile& profile : profiles) {
    Bindings low = parse_input_shapes(function, profile.min), opt = parse_input_shapes(function, profile.opt),
             high = parse_input_shapes(function, profile.max);
    for (const auto& [name, size] : opt) {
      if (low.contains(name) != high.contains(name)) {
        fail("give '{}' in all three flags, or in --optShapes alone", name);
      }
      Range range{low.emplace(name, size).first->second, size, high.emplace(name, size).first->second};
      if (range.min > size || range.max < size) fail("the sizes {} of '{}' are out of order", range, name);
      Range& all = covered.emplace(name, range).first->second;
      all = {std::min(all.min, range.min), all.opt, std::max(all.max, range.max)};
    }
    if (opt.empty() || low.size() != opt.size() || high.size() != opt.size()) {
      fail("give each dynamic input in all three flags, or in --optShapes alone");
    }
    if (profiles.size() > 1) function.typical.push_back({opt});
  }
  for (const auto& [name, range] : covered) function.facts.restrict(name, range, "--minShapes and --maxShapes");
}

/// Recorded traffic has more shapes than can be measured. In order of size, each eighth of the calls becomes its
/// commonest shape.
void condense(std::vector<TypicalShape>& shapes) {
  constexpr int most = 8;
  if (shapes.size() <= most) return;
  auto volume = [](const TypicalShape& shape) {
    auto times = [](double so_far, const auto& size) {
      return so_far * static_cast<double>(std::max<int64_t>(size.second, 1));
    };
    return std::ranges::fold_left(shape.sizes, 1.0, times);
  };
  std::ranges::stable_sort(shapes, {}, volume);
  double total = std::ranges::fold_left(map(shapes, &TypicalShape::weight), 0.0, std::plus()), before = 0;
  std::map<int, std::vector<TypicalShape>> groups;
  for (const TypicalShape& shape : shapes) {
    groups[std::min(static_cast<int>(most * (before + shape.weight / 2) / total), most - 1)].push_back(shape);
    before += shape.weight;
  }
  shapes = map(groups, [](const auto& entry) {
    return TypicalShape{std::ranges::max(entry.second, {}, &TypicalShape::weight).sizes,
                        std::ranges::fold_left(map(entry.second, &TypicalShape::weight), 0.0, std::plus())};
  });
}

void apply_flag(std::span<Function> functions, const std::string& flag, const std::function<void(Function&)>& apply) {
  size_t unmatched = 0;
  for (Function& function : functions) {
    try {
      apply(function);
    } catch (const NoMatch& error) {
      if (++unmatched == functions.size()) throw NoMatch(fmt::format("{}: {}", flag, error.what()));
    } catch (const Error& error) {
      fail("{}: {}", flag, error.what());
    }
  }
}

}  // namespace

TypicalShape parse_shape(const Facts& facts, const std::string& text) {
  TypicalShape shape;
  for (const std::string& entry : split(text, ',')) {
    auto [name, value] = cut(entry, '=', "NAME=SIZE,NAME=SIZE");
    if (name == "weight" && !facts.find(name)) {
      shape.weight = number<double>(value);
      if (shape.weight <= 0 || !std::isfinite(shape.weight)) fail("a weight must be a positive number");
    } else {
      shape.sizes[known_symbol(facts, name).name()] = number<int64_t>(value);
    }
  }
  return shape;
}

std::string range_flag(const Symbol& symbol, const std::string& range) {
  bool is_value = symbol.source && symbol.source->input == symbol.name;
  return fmt::format("--{} {}", is_value ? "value" : "dim", shell_word(symbol.name + "=" + range));
}

Dim value_symbol(Facts& facts, const Input& input, int64_t element) {
  int64_t count = input.declared.size().constant().value_or(-1);
  if (!is_integer(input.declared.dtype) || count < 0 || count > max_shape_values) {
    fail("input '{}' is {}, but only integer inputs with a fixed size of at most {} can set shapes", input.name,
         input.declared, max_shape_values);
  }
  if (element < 0 || element >= count) fail("input '{}' has no element {}", input.name, element);
  for (const Symbol& symbol : facts.symbols()) {
    if (symbol.source && symbol.source->input == input.name && symbol.source->element == element) {
      return Dim::symbol(symbol.name);
    }
  }
  std::string name = count == 1 ? input.name : fmt::format("{}[{}]", input.name, element);
  while (facts.find(name)) name += "_value";
  return facts.declare({.name = name, .bounds = {}, .source = ValueSource{input.name, element}});
}

void apply_ranges(std::span<Function> functions, const Ranges& ranges, Ranges* later) {
  if (!ranges.shape_inputs && !ranges.values.empty()) fail("--value and --no-shape-inputs contradict each other");
  auto apply_each = [&](std::string_view flag, std::vector<std::string> Ranges::* texts,
                        void (*apply)(Function&, const std::string&)) {
    for (const std::string& text : ranges.*texts) {
      try {
        apply_flag(functions, fmt::format("{} {}", flag, text), [&](Function& function) { apply(function, text); });
      } catch (const NoMatch&) {
        if (!later || texts == &Ranges::values) throw;
        (later->*texts).push_back(text);
      }
    }
  };
  apply_flag(functions, "--minShapes, --optShapes and --maxShapes",
             [&](Function& function) { apply_profiles(function, ranges.profiles); });
  apply_each("--dim", &Ranges::dims, apply_dim);
  apply_each("--value", &Ranges::values, apply_value);
  apply_each("--require", &Ranges::requirements, apply_requirement);
  apply_each("--at", &Ranges::at, [](Function& function, const std::string& text) {
    TypicalShape shape = parse_shape(function.facts, text);
    complete_shape(function.facts, shape.sizes);
    function.typical.push_back(shape);
  });
  for (Function& function : functions) condense(function.typical);
}

}  // namespace gamut
