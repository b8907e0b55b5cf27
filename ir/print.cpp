#include <gamut/ir/internal/lexer.h>
#include <gamut/ir/text.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <unordered_map>

namespace gamut {
namespace {

constexpr int64_t max_inline_elements = 16;

std::string origin_text(const std::string& origin) { return origin.empty() ? "" : " @" + quote(origin); }

std::string input_text(const Input& input) {
  size_t axis = 0;
  std::string axes = join(input.declared.shape, ", ", [&](const Dim& dim) {
    return to_string(dim) + origin_text(axis < input.denotations.size() ? input.denotations[axis++] : "");
  });
  return fmt::format("{}: {}[{}]", quote_if_needed(input.name), input.declared.dtype, axes);
}

/// Only the stated range is written. What narrowed it is among the conditions, which narrow it again.
std::string symbol_text(const Symbol& symbol) {
  std::string text = "  dim " + quote_if_needed(symbol.name);
  if (symbol.source) text += fmt::format(" from {}[{}]", quote_if_needed(symbol.source->input), symbol.source->element);
  if (symbol.computed) {
    auto end = [](int64_t bound) {
      return bound < -max_elements || bound > max_elements ? std::nullopt : std::optional(bound);
    };
    return text +
           fmt::format(" computed = {}\n", Range{end(symbol.bounds.low), symbol.stated.opt, end(symbol.bounds.high)});
  }
  if (symbol.stated != Range{}) text += fmt::format(" = {}", symbol.stated);
  return text + "\n";
}

class Printer {
 public:
  std::string function(const Function& function) {
    const Facts* outer = std::exchange(facts_, &function.facts);
    std::string text =
        fmt::format("\nfn {}({}) {{\n", quote_if_needed(function.name), join(function.inputs, ", ", input_text));
    // A body inherits what is known around it.
    for (const Symbol& symbol : function.facts.symbols()) {
      if (!outer || !outer->find(symbol.name)) text += symbol_text(symbol);
    }
    for (const Condition& condition : function.facts.conditions()) {
      if (outer && outer->proves(condition)) continue;
      text += fmt::format("  require {}{}\n", condition, origin_text(condition.origin));
    }
    for (const TypicalShape& shape : function.typical) {
      auto size_text = [](const auto& entry) {
        return fmt::format("{} = {}", quote_if_needed(entry.first), entry.second);
      };
      text += fmt::format("  at({}) weight {}\n", join(shape.sizes, ", ", size_text), shape.weight);
    }
    if (function.state > 0) text += fmt::format("  state {}\n", function.state);
    std::vector<std::string> names(function.nodes.size());
    for (const Input& input : function.inputs) names[input.node] = quote_if_needed(input.name);
    size_t count = 0;
    for (size_t id = 0; id < names.size(); ++id) {
      const Node& node = function.nodes[id];
      if (node.kind == Node::Kind::input) continue;
      do {
        names[id] = fmt::format("v{}", count++);
      } while (find_named(function.inputs, names[id]));
      text += fmt::format("  {}: {} = {}\n", names[id],
                          TensorType{node.type.dtype, function.facts.simplify(node.type.shape)},
                          node.kind == Node::Kind::call ? call(node, names) : constant(node.data));
    }
    auto output_text = [&](const Output& output) {
      return fmt::format("{} = {}", quote_if_needed(output.name), names[output.node]);
    };
    facts_ = outer;
    return text + fmt::format("  return {}\n}}\n", join(function.outputs, ", ", output_text));
  }

  void append_data(std::string& text) const {
    for (size_t number = 0; number < data_.size(); ++number) {
      text += fmt::format("\ndata w{} = \"", number);
      for (char byte : data_[number].bytes()) {
        constexpr std::string_view digits = "0123456789abcdef";
        text += {digits[(byte >> 4) & 15], digits[byte & 15]};
      }
      text += "\"\n";
    }
  }

 private:
  std::string attribute_text(const Attribute& attribute) {
    Overloaded show{[](const std::string& text) { return quote_if_needed(text); },
                    [](const Axes& axes) { return fmt::format("[{}]", join(axes)); },
                    [](const std::optional<Formula>& formula) { return formula ? to_string(*formula) : ""; },
                    [&](const Body& body) { return function(*body); },
                    [](const auto& value) { return fmt::format("{}", value); }};
    return fmt::format("{}={}", attribute.name, std::visit(show, attribute.value));
  }

  std::string call(const Node& node, const std::vector<std::string>& names) {
    std::vector<std::string> parts = map(node.args, [&](NodeId id) { return names[id]; });
    for (const Attribute& attribute : node.op.attributes) {
      if (!contains(Op(node.op.name).attributes, attribute)) parts.push_back(attribute_text(attribute));
    }
    return fmt::format("{}({}){}", node.op.name, join(parts), origin_text(node.origin));
  }

  std::string constant(const Array& array) {
    if (array.size() > max_inline_elements) {
      auto [entry, first] = numbers_.emplace(array, data_.size());
      if (first) data_.push_back(array);
      return fmt::format("data w{}", entry->second);
    }
    std::vector<std::string> elements;
    elements.reserve(array.size());
    for (int64_t i = 0; i < array.size(); ++i) elements.push_back(to_string(array.at(i), array.dtype()));
    return fmt::format("[{}]", join(elements));
  }

  const Facts* facts_ = nullptr;
  std::vector<Array> data_;
  std::unordered_map<Array, size_t, Array::Hash> numbers_;
};

}  // namespace

std::string print(const Module& module, bool with_data) {
  Printer printer;
  std::string text = fmt::format("gir {}\n", text_version);
  for (const Function& function : module.functions) text += printer.function(function);
  if (with_data) printer.append_data(text);
  return text;
}

}  // namespace gamut
