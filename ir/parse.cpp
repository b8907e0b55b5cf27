#include <gamut/ir/builder.h>
#include <gamut/ir/internal/formula_text.h>
#include <gamut/ir/text.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

namespace gamut {
namespace {

/// A large constant. Its data comes after the functions, and fills this array in place.
struct Deferred {
  Array array;
  size_t first_use;
  bool filled = false;
};
using DeferredData = std::map<std::string, Deferred>;

class FunctionParser {
 public:
  FunctionParser(Lexer& lexer, DeferredData& data) : lexer_(lexer), data_(data), builder_(lexer.name()) {}
  FunctionParser(Lexer& lexer, DeferredData& data, Builder& outer)
      : lexer_(lexer), data_(data), builder_(lexer.name(), outer) {}

  Function parse() {
    lexer_.expect("(");
    lexer_.list(")", [&] { step(&FunctionParser::input); });
    lexer_.expect("{");
    while (!keyword("return")) step(&FunctionParser::statement);
    lexer_.list("}", [&] { step(&FunctionParser::output); });
    return builder_.finish();
  }

 private:
  void step(void (FunctionParser::*part)()) {
    lexer_.located(lexer_.position(), [&] { (this->*part)(); });
  }

  /// A keyword, unless it is being defined as a name.
  bool keyword(std::string_view word) {
    Lexer ahead = lexer_;
    return ahead.accept(word) && !ahead.at("=") && !ahead.at(":") && lexer_.accept(word);
  }

  bool keyword_before_range(std::string_view word) {
    Lexer ahead = lexer_;
    return ahead.accept(word) && ahead.accept("=") && (ahead.at_number() || ahead.at(":")) && lexer_.accept(word);
  }

  Lexer::Resolver symbols() {
    return [this](const std::string& name) { return Dim::symbol(builder_.facts().symbol(name).name); };
  }

  std::string origin() { return lexer_.accept("@") ? lexer_.name() : ""; }

  DType dtype() {
    for (const DTypeInfo& entry : dtypes) {
      if (lexer_.accept(entry.name)) return entry.dtype;
    }
    lexer_.fail_expecting(fmt::format("a type ({})", join(dtypes, ", ", &DTypeInfo::name)));
  }

  template <class Item>
  auto bracketed(Item item) {
    std::vector<decltype(item())> items;
    lexer_.expect("[");
    lexer_.list("]", [&] { items.push_back(item()); });
    return items;
  }

  Shape shape() {
    return bracketed([&] { return lexer_.dim(symbols()); });
  }

  void define(const std::string& name, Tensor value) {
    if (!values_.emplace(name, value).second) fail("'{}' is defined twice", name);
  }

  Tensor value(const std::string& name) const {
    if (!values_.contains(name)) fail("'{}' is not defined", name);
    return values_.at(name);
  }

  void input() {
    std::string name = lexer_.name();
    lexer_.expect(":");
    DType type = dtype();
    std::vector<std::string> denotations;
    Shape dims = bracketed([&] {
      Dim dim = lexer_.dim([&](const std::string& symbol) {
        return builder_.function().nested ? computed(symbol) : builder_.dim(symbol);
      });
      denotations.push_back(origin());
      return dim;
    });
    define(name, builder_.input(name, type, dims, denotations));
  }

  Dim computed(const std::string& name) {
    if (!builder_.facts().find(name) && builder_.computed_dim(name, {}).name() != name) {
      fail("there is another dim named '{}'", name);
    }
    return Dim::symbol(name);
  }

  void output() {
    std::string name = lexer_.name();
    builder_.output(name, value(lexer_.accept("=") ? lexer_.name() : name));
  }

  void statement() {
    if (keyword("dim")) {
      dim();
    } else if (keyword("require")) {
      Condition condition = lexer_.condition(symbols());
      condition.origin = origin();
      builder_.require(condition);
    } else if (keyword("at")) {
      typical();
    } else if (keyword("state")) {
      builder_.keep_state(lexer_.integer());
    } else {
      definition();
    }
    lexer_.accept(";");
  }

  void dim() {
    std::string name = lexer_.name();
    if (keyword("from")) {
      Tensor input = value(lexer_.name());
      std::vector<int64_t> element = bracketed([&] { return lexer_.integer(); });
      Dim symbol = builder_.value_of(input, element.size() == 1 ? element[0] : -1);
      if (symbol.name() != name) fail("the dim for that value is named {}", symbol);
    }
    if (keyword_before_range("computed")) computed(name);
    std::string range;
    if (lexer_.accept("=")) {
      while (lexer_.at_number() || lexer_.at(":")) range += lexer_.accept(":") ? ":" : lexer_.number_text();
    }
    builder_.dim(builder_.facts().symbol(name).name, range.empty() ? Range{} : parse_range(range));
  }

  void typical() {
    TypicalShape shape;
    lexer_.expect("(");
    lexer_.list(")", [&] {
      std::string name = lexer_.name();
      lexer_.expect("=");
      shape.sizes[name] = lexer_.integer();
    });
    if (keyword("weight")) shape.weight = lexer_.real();
    builder_.typical(shape);
  }

  void definition() {
    if (!lexer_.at_name()) lexer_.fail_expecting("a definition or 'return'");
    std::string name = lexer_.name();
    std::optional<TensorType> declared;
    if (lexer_.accept(":")) declared = TensorType{dtype(), shape()};
    lexer_.expect("=");
    if (lexer_.at("[") || lexer_.at("data")) {
      if (!declared || !declared->is_static()) {
        fail("a constant needs a type of fixed size, as in {}: f32[2] = [1, 2]", name);
      }
      define(name, builder_.constant(constant(*declared)));
      return;
    }
    Tensor result = call();
    if (declared && !same_type(builder_.facts(), *declared, result.type())) {
      fail("'{}' is declared as {}, but it is {}", name, *declared, result.type());
    }
    define(name, result);
  }

  Array constant(const TensorType& type) {
    Array array(type.dtype, evaluate(type.shape, {}));
    if (lexer_.accept("data")) {
      size_t position = lexer_.position();
      const Array& shared = data_.try_emplace(lexer_.name(), Deferred{array, position}).first->second.array;
      if (type_of(shared) != type) fail("this data was used before as {}", type_of(shared));
      return shared;
    }
    std::vector<Scalar> elements = bracketed([&] { return parse_scalar(lexer_, type.dtype); });
    if (std::ssize(elements) != array.size()) fail("{} has {} elements, not {}", type, array.size(), elements.size());
    for (int64_t i = 0; i < array.size(); ++i) array.set(i, elements[i]);
    return array;
  }

  Tensor call() {
    Op op(lexer_.name());
    std::vector<Tensor> args;
    lexer_.expect("(");
    lexer_.list(")", [&] {
      lexer_.located(lexer_.position(), [&] {
        std::string name = lexer_.name();
        if (lexer_.accept("=")) {
          attribute(op, name, args);
        } else {
          args.push_back(value(name));
        }
      });
    });
    builder_.name_calls(origin());
    return builder_.call(op, args);
  }

  void attribute(Op& op, const std::string& name, const std::vector<Tensor>& args) {
    Attribute* attribute = find_named(op.attributes, name);
    if (!attribute) {
      fail("{} has no attribute '{}'; it has [{}]", op.name, name, join(op.attributes, ", ", &Attribute::name));
    }
    std::visit(
        Overloaded{[&](bool& flag) {
                     flag = lexer_.accept("true");
                     if (!flag) lexer_.expect("false");
                   },
                   [&](int64_t& number) { number = lexer_.integer(); }, [&](double& number) { number = lexer_.real(); },
                   [&](std::string& text) { text = lexer_.name(); },
                   [&](Axes& axes) { axes = bracketed([&] { return lexer_.integer(); }); },
                   [&](Dim& dim) { dim = lexer_.dim(symbols()); }, [&](Shape& dims) { dims = shape(); },
                   [&](DType& type) { type = dtype(); },
                   [&](Body& body) {
                     lexer_.expect("fn");
                     lexer_.nested([&] {
                       body = std::make_shared<const Function>(FunctionParser(lexer_, data_, builder_).parse());
                     });
                   },
                   [&](std::optional<Formula>& formula) {
                     formula = canonical(parse_formula(lexer_, symbols(), map(args, &Tensor::type)));
                   }},
        attribute->value);
  }

  Lexer& lexer_;
  DeferredData& data_;
  Builder builder_;
  std::map<std::string, Tensor> values_;
};

void parse_data(Lexer& lexer, DeferredData& data) {
  std::string name = lexer.name();
  lexer.expect("=");
  std::string digits = lexer.name();
  if (!data.contains(name)) return;
  Deferred& target = data.at(name);
  size_t size = target.array.bytes().size();
  if (digits.size() != 2 * size) {
    fail("{} needs {} hexadecimal digits, not {}", type_of(target.array), 2 * size, digits.size());
  }
  auto* bytes = reinterpret_cast<unsigned char*>(target.array.data());
  for (size_t i = 0; i < size; ++i) {
    std::optional<unsigned char> byte = parse_number<unsigned char>(std::string_view(digits).substr(2 * i, 2), 16);
    if (!byte) fail("the data is not hexadecimal");
    bytes[i] = *byte;
  }
  target.filled = true;
}

}  // namespace

Module parse(std::string_view text, const std::string& source) {
  Lexer lexer(text, source);
  if (size_t start = lexer.position(); lexer.accept("gir")) {
    int64_t version = lexer.integer();
    if (version < 1 || version > text_version) {
      lexer.fail_at(start, fmt::format("this is version {} of the text IR, and this gamut reads up to {}", version,
                                       text_version));
    }
  }
  Module module;
  DeferredData data;
  do {
    lexer.located(lexer.position(), [&] {
      if (!module.functions.empty() && lexer.accept("data")) {
        parse_data(lexer, data);
      } else {
        lexer.expect("fn");
        module.add(FunctionParser(lexer, data).parse());
      }
    });
  } while (!lexer.at_end());
  for (const auto& [name, deferred] : data) {
    if (!deferred.filled) {
      lexer.fail_at(deferred.first_use, fmt::format("the data '{}' is missing from the end of the file", name));
    }
  }
  return module;
}

Dim parse_dim(std::string_view text) { return Lexer(text, "<dim>").dim(Dim::symbol); }

}  // namespace gamut
