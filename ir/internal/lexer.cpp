#include <gamut/ir/internal/lexer.h>
#include <gamut/support/format.h>
#include <gamut/support/text.h>

#include <algorithm>

namespace gamut {
namespace {

constexpr int max_nesting = 200;

/// An error that already says where it is.
class LocatedError : public Error {
 public:
  using Error::Error;
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
// Bytes past ASCII are parts of UTF-8 letters.
bool starts_name(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (c & 0x80) != 0; }
bool continues_name(char c) { return starts_name(c) || is_digit(c); }

template <class Number>
Number read_number(Lexer& lexer, std::string_view what) {
  size_t start = lexer.position();
  if (std::optional<Number> value = parse_number<Number>(lexer.number_text())) return *value;
  lexer.fail_at(start, fmt::format("expected {}", what));
}

}  // namespace

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += static_cast<unsigned char>(c) < ' ' ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return quoted + '"';
}

std::string quote_if_needed(std::string_view name) {
  bool plain = !name.empty() && starts_name(name.front()) && std::ranges::all_of(name, continues_name);
  return plain ? std::string(name) : quote(name);
}

Lexer::Lexer(std::string_view text, std::string source)
    : text_(without_byte_order_mark(text)), source_(std::move(source)) {}

size_t Lexer::position() {
  for (;;) {
    position_ = std::min(text_.find_first_not_of(" \t\r\n", position_), text_.size());
    if (!text_.substr(position_).starts_with('#')) return position_;
    position_ = std::min(text_.find_first_of("\r\n", position_), text_.size());
  }
}

bool Lexer::at_end() { return position() == text_.size(); }
char Lexer::peek() { return at_end() ? '\0' : text_[position_]; }
bool Lexer::at_name() { return starts_name(peek()) || peek() == '"'; }
bool Lexer::at_number() { return is_digit(peek()) || peek() == '-'; }

bool Lexer::at(std::string_view token) {
  std::string_view rest = text_.substr(position());
  if (!rest.starts_with(token)) return false;
  return !continues_name(token.back()) || rest.size() == token.size() || !continues_name(rest[token.size()]);
}

bool Lexer::accept(std::string_view token) {
  if (!at(token)) return false;
  position_ += token.size();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) fail_expecting(fmt::format("'{}'", token));
}

std::string Lexer::name() {
  if (!at_name()) fail_expecting("a name");
  size_t start = position_;
  if (!accept("\"")) {
    while (position_ < text_.size() && continues_name(text_[position_])) ++position_;
    return std::string(text_.substr(start, position_ - start));
  }
  std::string value;
  for (;;) {
    if (position_ >= text_.size() || text_[position_] == '\n') fail_at(start, "this string has no closing quote");
    char c = text_[position_++];
    if (c == '"') return value;
    if (c == '\\' && position_ < text_.size()) {
      c = text_[position_++];
      if (c == 'x') {
        std::string_view digits = text_.substr(position_, 2);
        unsigned char byte = 0;
        position_ += std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr - digits.data();
        c = static_cast<char>(byte);
      }
    }
    value += c;
  }
}

std::string_view Lexer::number_text() {
  size_t start = position();
  auto continues = [&](char c) {
    bool signs = position_ == start || (text_[position_ - 1] | 0x20) == 'e';
    return continues_name(c) || c == '.' || (signs && (c == '-' || c == '+'));
  };
  while (position_ < text_.size() && continues(text_[position_])) ++position_;
  return text_.substr(start, position_ - start);
}

int64_t Lexer::integer() { return read_number<int64_t>(*this, "a whole number of at most 64 bits"); }
double Lexer::real() { return read_number<double>(*this, "a number"); }

void Lexer::list(std::string_view close, const std::function<void()>& item) {
  if (accept(close)) return;
  do {
    item();
  } while (accept(","));
  if (!accept(close)) fail_expecting(fmt::format("',' or '{}'", close));
}

Dim Lexer::dim(const Resolver& resolve) {
  Dim value = dim_term(resolve);
  for (;;) {
    if (accept("+")) {
      value = value + dim_term(resolve);
    } else if (accept("-")) {
      value = value - dim_term(resolve);
    } else {
      return value;
    }
  }
}

Dim Lexer::dim_term(const Resolver& resolve) {
  Dim value = dim_factor(resolve);
  for (;;) {
    if (accept("*")) {
      value = value * dim_factor(resolve);
    } else if (accept("//") || accept("/")) {
      value = value / dim_factor(resolve);
    } else if (accept("%")) {
      value = value % dim_factor(resolve);
    } else {
      return value;
    }
  }
}

Dim Lexer::dim_factor(const Resolver& resolve) {
  Dim value;
  nested([&] {
    size_t start = position();
    if (accept("-")) {
      value = -dim_factor(resolve);
    } else if (accept("(")) {
      value = dim(resolve);
      expect(")");
    } else if (at_number()) {
      value = integer();
    } else if (!at_name()) {
      fail_expecting("a size");
    } else if (std::string word = name(); (word == "min" || word == "max" || word == "broadcast") && accept("(")) {
      Dim a = dim(resolve);
      expect(",");
      Dim b = dim(resolve);
      expect(")");
      value = word == "broadcast" ? broadcast(a, b) : (word == "min" ? min(a, b) : max(a, b));
    } else {
      located(start, [&] { value = resolve(word); });
    }
  });
  return value;
}

Condition Lexer::condition(const Resolver& resolve) {
  Dim left = dim(resolve);
  if (accept("==")) return equal(left, dim(resolve));
  if (accept("<=")) return at_most(left, dim(resolve));
  if (accept(">=")) return at_most(dim(resolve), left);
  if (accept("<")) return at_most(left + 1, dim(resolve));
  if (accept(">")) return at_most(dim(resolve) + 1, left);
  if (!accept("broadcasts")) fail_expecting("one of ==, <=, >=, < and >");
  expect("with");
  return broadcasts(left, dim(resolve));
}

void Lexer::fail_at(size_t position, std::string_view message) const {
  std::string_view before = text_.substr(0, position);
  size_t line = std::ranges::count(before, '\n') + 1;
  size_t column = position - (before.rfind('\n') + 1) + 1;
  throw LocatedError(fmt::format("{}:{}:{}: {}", source_, line, column, message));
}

void Lexer::fail_expecting(std::string_view what) {
  std::string_view rest = text_.substr(position(), 20);
  rest = rest.substr(0, rest.find_first_of(" \t\r\n"));
  fail_at(position_, fmt::format("expected {}, found {}", what, rest.empty() ? "the end" : quote(rest)));
}

void Lexer::located(size_t position, const std::function<void()>& step) const {
  try {
    step();
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    fail_at(position, error.what());
  }
}

void Lexer::nested(const std::function<void()>& step) {
  if (++depth_ > max_nesting) fail_at(position(), fmt::format("nested more than {} deep", max_nesting));
  step();
  --depth_;
}

}  // namespace gamut
