#include <gamut/ir/internal/formula_text.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include <unordered_map>

namespace gamut {
namespace {

using Kind = Expr::Kind;

std::string declare(const Index& variables) {
  return join(variables, ", ", [](const Dim& variable) { return fmt::format("{} < {}", variable, variable.extent()); });
}

/// Writes a shared subexpression once, as `$1 = ...`, and then as `$1`, so that text grows no faster than the graph.
class Printer {
 public:
  explicit Printer(const Expr& root) {
    for_each_node(root, [&](const Expr& node) {
      for (const Expr& arg : node->args) ++uses_[arg];
    });
  }

  std::string operator()(const Expr& expr) {
    if (expr->args.empty() || uses_[expr] < 2) return spell(expr);
    auto [entry, first] = labels_.emplace(expr, labels_.size() + 1);
    size_t label = entry->second;
    return first ? fmt::format("${} = {}", label, spell(expr)) : fmt::format("${}", label);
  }

 private:
  std::string spell(const Expr& expr) {
    std::vector<std::string> args = map(expr->args, *this);
    std::string label = expr->name.empty() ? "" : " " + quote(expr->name);
    switch (expr->kind) {
      case Kind::literal: return fmt::format("{}({})", expr.dtype(), to_string(expr->value, expr.dtype()));
      case Kind::index: return fmt::format("index({})", expr->dims[0]);
      case Kind::load: return fmt::format("{}{}", expr->name, expr->dims);
      case Kind::prim: return fmt::format("{}({})", info(expr->prim).name, join(args));
      case Kind::cast: return fmt::format("cast {}({})", expr.dtype(), args[0]);
      case Kind::bitcast: return fmt::format("bitcast {}({})", expr.dtype(), args[0]);
      case Kind::reduce:
        return fmt::format("reduce {}{}({}: {})", info(expr->prim).name, label, declare(expr->dims), args[0]);
      case Kind::keep: return fmt::format("keep{}({})", label, args[0]);
      default: {
        std::string name = expr->dims[0].is_variable() ? expr->dims[0].name() : "_";
        return fmt::format("pick({} < {} = {}: {})", name, expr->dims[1], args[0], args[1]);
      }
    }
  }

  std::unordered_map<Expr, size_t, Expr::Hash> uses_, labels_;
};

class Parser {
 public:
  Parser(Lexer& lexer, const Lexer::Resolver& resolve_symbol, std::span<const TensorType> types)
      : lexer_(lexer), resolve_symbol_(resolve_symbol), arguments_(arguments(types)) {}

  Formula formula() {
    lexer_.expect("(");
    Index axes = variables(")");
    lexer_.expect("->");
    return {axes, expr()};
  }

 private:
  Dim dim() {
    return lexer_.dim([&](const std::string& name) {
      auto found = std::ranges::find(scope_.rbegin(), scope_.rend(), name, &Dim::name);
      return found != scope_.rend() ? *found : resolve_symbol_(name);
    });
  }

  Dim variable() {
    std::string name = lexer_.name();
    lexer_.expect("<");
    return Dim::variable(name, lexer_.dim(resolve_symbol_));
  }

  Index variables(std::string_view close) {
    Index declared;
    lexer_.list(close, [&] { declared.push_back(variable()); });
    scope_.append_range(declared);
    return declared;
  }

  /// The last operand of a construct that declared `count` variables.
  Expr body(size_t count) {
    Expr value = expr();
    lexer_.expect(")");
    scope_.resize(scope_.size() - count);
    return value;
  }

  std::string label_and_open() {
    std::string label = lexer_.at("\"") ? lexer_.name() : "";
    lexer_.expect("(");
    return label;
  }

  static Prim prim_named(const std::string& name) {
    std::span<const PrimInfo> all = prims();
    if (const PrimInfo* found = find_named(all, name)) return found->prim;
    fail("'{}' is not an operation of a formula", name);
  }

  Expr expr() {
    std::optional<Expr> result;
    lexer_.nested(
        [&] { lexer_.located(lexer_.position(), [&] { result = lexer_.accept("$") ? shared() : spelled(); }); });
    return result.value();  // NOLINT(bugprone-unchecked-optional-access): set above, or an error was thrown
  }

  Expr shared() {
    int64_t label = lexer_.integer();
    if (lexer_.accept("=")) shared_.insert_or_assign(label, expr());
    if (!shared_.contains(label)) fail("${} is not defined", label);
    return shared_.at(label);
  }

  Expr spelled() {
    std::string word = lexer_.name();
    if (std::optional<size_t> position = argument_position(word)) return element(word, *position);
    if (word == "keep") {
      std::string label = label_and_open();
      return keep(body(0), label);
    }
    if (word == "reduce") {
      Prim prim = prim_named(lexer_.name());
      std::string label = label_and_open();
      Index declared = variables(":");
      return reduce_over(prim, declared, body(declared.size()), label);
    }
    if (word == "cast" || word == "bitcast") {
      std::optional<DType> dtype = dtype_named(lexer_.name());
      if (!dtype) fail("{} needs a type, such as f32", word);
      lexer_.expect("(");
      return word == "cast" ? cast(*dtype, body(0)) : bitcast(*dtype, body(0));
    }
    lexer_.expect("(");
    if (word == "pick") return picked();
    if (std::optional<DType> dtype = dtype_named(word); dtype || word == "index") {
      Expr value = dtype ? literal(*dtype, parse_scalar(lexer_, *dtype)) : index_value(dim());
      lexer_.expect(")");
      return value;
    }
    std::vector<Expr> args;
    lexer_.list(")", [&] { args.push_back(expr()); });
    return apply(prim_named(word), args);
  }

  Expr picked() {
    Dim declared = variable();
    lexer_.expect("=");
    Expr position = cast(i64, expr());
    lexer_.expect(":");
    scope_.push_back(declared);
    Expr value = body(1);
    return Expr(
        {.kind = Kind::pick, .dtype = value.dtype(), .dims = {declared, declared.extent()}, .args = {position, value}});
  }

  Expr element(const std::string& name, size_t position) {
    if (position >= arguments_.size()) fail("there is no {}: the call has {} arguments", name, arguments_.size());
    Index index;
    lexer_.expect("[");
    lexer_.list("]", [&] { index.push_back(dim()); });
    return arguments_[position](index);
  }

  Lexer& lexer_;
  const Lexer::Resolver& resolve_symbol_;
  std::vector<Formula> arguments_;
  std::vector<Dim> scope_;
  std::map<int64_t, Expr> shared_;
};

}  // namespace

std::string to_string(const Expr& expr) { return Printer(expr)(expr); }

std::string to_string(const Formula& formula) { return fmt::format("({}) -> {}", declare(formula.axes), formula.body); }

Scalar parse_scalar(Lexer& lexer, DType dtype) {
  if (is_half(dtype)) return convert(parse_scalar(lexer, f32), f32, dtype);
  size_t start = lexer.position();
  std::string_view text = lexer.number_text();
  Array element(dtype, {});
  with_type(dtype, [&]<class T>(T) {
    std::optional<T> value = parse_number<T>(text);
    if (!value) lexer.fail_at(start, fmt::format("expected a number that fits {}", dtype));
    std::memcpy(element.data(), &*value, sizeof(T));
  });
  return element.at(0);
}

Formula parse_formula(Lexer& lexer, const Lexer::Resolver& resolve_symbol, std::span<const TensorType> arguments) {
  return Parser(lexer, resolve_symbol, arguments).formula();
}

}  // namespace gamut
