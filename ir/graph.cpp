#include <gamut/ir/graph.h>
#include <gamut/ir/ops.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <ranges>
#include <set>

namespace gamut {
namespace {

/// Walks a function and its bodies in the order that they run.
class Verifier {
 public:
  /// `known` are the symbols that have values when it starts.
  void verify(const Function& function, std::set<std::string> known) {
    Facts facts = function.facts;
    for (NodeId id = 0; id < std::ssize(function.nodes); ++id) {
      const Node& node = function.nodes[id];
      try {
        if (node.kind == Node::Kind::call) verify_call(function, id, facts, known);
        if (node.kind == Node::Kind::constant && type_of(node.data) != node.type) fail("its data is not {}", node.type);
        require_known(symbols_in(node.type.shape), facts, known);
      } catch (const Error& error) {
        fail("{}: {}", node.describe(), error.what());
      }
    }
  }

 private:
  static void require_known(const std::vector<std::string>& names, const Facts& facts,
                            const std::set<std::string>& known) {
    for (const std::string& name : names) {
      if (!known.contains(facts.symbol(name).name)) fail("it uses the dim '{}' before that is measured", name);
    }
  }

  void define(const Dim& symbol, std::set<std::string>& known) {
    if (!defined_.insert(symbol.name()).second) fail("the dim {} is set in two places", symbol);
    known.insert(symbol.name());
  }

  void verify_call(const Function& function, NodeId id, Facts& facts, std::set<std::string>& known) {
    const Node& node = function.nodes[id];
    std::vector<TensorType> arguments = map(node.args, [&](NodeId arg) {
      if (arg < 0 || arg >= id) fail("it uses a value that is not defined before it");
      return function.nodes[arg].type;
    });
    Sizes sizes(facts, node.describe());
    Instance instance = node.op.instantiate(sizes, arguments);
    if (!same_type(facts, instance.type, node.type)) {
      fail("it has the type {}, but its operator gives {}", node.type, instance.type);
    }
    if (instance.formula) require_known(symbols_in(*instance.formula), facts, known);
    if (auto native = node.op.as<ops::Native>()) require_known(symbols_in({&native->count, 1}), facts, known);
    if (auto measure = node.op.as<ops::Measure>()) define(measure->size, known);
    if (auto loop = node.op.as<ops::Loop>()) {
      require_known(symbols_in({&loop->limit, 1}), facts, known);
      std::set<std::string> inside = known;
      for (const Dim& size : loop->own_sizes(facts)) define(size, inside);
      verify(*loop->body, inside);
    }
    if (auto result = node.op.as<ops::Result>()) {
      Body body = function.nodes[node.args[0]].op.as<ops::Loop>().value_or(ops::Loop{}).body;
      if (!body || result->output < 0 || result->output >= std::ssize(body->outputs) ||
          body->nodes[body->outputs[result->output].node].type.dtype != result->dtype) {
        fail("its argument is not a loop whose output {} is {}", result->output, result->dtype);
      }
    }
  }

  std::set<std::string> defined_;
};

void verify_signature(const Function& function) {
  if (function.outputs.empty()) fail("the function '{}' has no output", function.name);
  Shape axes;
  for (const Input& input : function.inputs) axes.append_range(input.declared.shape);
  for (const Symbol& symbol : function.facts.symbols()) {
    if (!symbol.source && !symbol.computed && !contains(axes, Dim::symbol(symbol.name))) {
      fail("the dim '{}' is not the size of any input's axis, so no call can set it", symbol.name);
    }
  }
  for (const TypicalShape& shape : function.typical) complete_shape(function.facts, shape.sizes);
}

void verify_state(const Function& function) {
  if (function.state > std::min(function.inputs.size(), function.outputs.size())) {
    fail("the function '{}' has too few inputs or outputs to keep {} as state", function.name, function.state);
  }
  for (const auto& [input, output] : std::views::zip(function.kept_inputs(), function.kept_outputs())) {
    const TensorType &before = function.nodes[input.node].type, &after = function.nodes[output.node].type;
    auto fits = [](const Dim& a, const Dim& b) { return !a.is_constant() || a == b; };
    if (before.dtype != after.dtype || !std::ranges::equal(before.shape, function.facts.simplify(after.shape), fits)) {
      fail("output '{}' is {}, so it cannot be kept as input '{}', which is {}", output.name, after, input.name,
           before);
    }
  }
}

}  // namespace

std::string Node::describe() const {
  return origin.empty() ? fmt::format("a call of {}", op.name) : fmt::format("node '{}'", origin);
}

std::string Node::index_error() const {
  std::vector<Expr> picks = find_all(formula->body, Expr::Kind::pick);
  return fmt::format("{} got an index that is out of range for an axis of size {}", describe(),
                     join(picks, " or ", [](const Expr& pick) { return pick->dims[1]; }));
}

bool same_type(const Facts& facts, const TensorType& a, const TensorType& b) {
  auto same = [&](const Dim& x, const Dim& y) { return x == y || facts.proves(equal(x, y)); };
  return a.dtype == b.dtype && std::ranges::equal(a.shape, b.shape, same);
}

void Module::add(Function function) {
  if (find_named(functions, function.name)) fail("the module already has a function named '{}'", function.name);
  functions.push_back(std::move(function));
}

void verify(const Function& function) {
  verify_signature(function);
  verify_state(function);
  std::set<std::string> known;
  for (const Symbol& symbol : function.facts.symbols()) {
    if (!symbol.computed) known.insert(symbol.name);
  }
  Verifier().verify(function, known);
}

Bindings bind_inputs(const Function& function, std::span<const Array> inputs) {
  if (inputs.size() != function.inputs.size()) {
    fail("'{}' takes {} inputs, not {}", function.name, function.inputs.size(), inputs.size());
  }
  Bindings bindings;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Input& input = function.inputs[i];
    const Shape& declared = input.declared.shape;
    const std::vector<int64_t>& shape = inputs[i].shape();
    for (size_t axis = 0; axis < std::min(shape.size(), declared.size()); ++axis) {
      if (declared[axis].is_symbol()) bindings.emplace(declared[axis].name(), shape[axis]);
    }
    if (inputs[i].dtype() != input.declared.dtype || shape.size() != declared.size() ||
        shape != evaluate(declared, bindings)) {
      fail("input '{}' must be {}, not {}", input.name, input.declared, type_of(inputs[i]));
    }
    for (const Symbol& symbol : function.facts.symbols()) {
      if (symbol.source && symbol.source->input == input.name) {
        bindings[symbol.name] = inputs[i].at(symbol.source->element).integer;
      }
    }
  }
  if (!function.facts.admits(bindings)) fail("'{}' does not take the sizes {}", function.name, bindings);
  return bindings;
}

Bindings complete_shape(const Facts& facts, const Bindings& fixed, const Bindings& wanted) {
  Facts narrowed = facts.without_stated_sizes();
  Bindings sizes = fixed;
  // A long search is for multiples, whose conditions are short. Long polynomials make each attempt dear.
  int64_t terms = 1;
  for (const Condition& condition : facts.conditions()) {
    terms = std::max(terms, std::ssize((condition.left - condition.right).terms()));
  }
  constexpr int64_t short_condition = 16;
  int64_t attempts = terms <= short_condition ? 512 : 8;
  for (const auto& [name, size] : fixed) narrowed.restrict(name, {size, size, size}, fmt::format("{}={}", name, size));
  for (const Symbol& symbol : facts.symbols()) {
    Interval bounds = narrowed.symbol(symbol.name).bounds;
    int64_t aim =
        std::clamp(wanted.contains(symbol.name) ? wanted.at(symbol.name) : symbol.typical(), bounds.low, bounds.high);
    for (int64_t attempt = 0; attempt < attempts && !sizes.contains(symbol.name); ++attempt) {
      int64_t size = aim + (attempt % 2 == 0 ? -attempt / 2 : (attempt + 1) / 2);
      try {
        Facts trial = narrowed;
        trial.restrict(symbol.name, {size, size, size}, symbol.origin);
        narrowed = std::move(trial);
        sizes[symbol.name] = size;
      } catch (const Error&) {
        continue;  // a condition rules this size out
      }
    }
    if (symbol.computed) sizes.emplace(symbol.name, aim);
    if (!sizes.contains(symbol.name)) fail("found no size of '{}' that goes with {}; give one", symbol.name, sizes);
  }
  for (const Condition& condition : facts.conditions()) {
    if (!facts.is_computed(Shape{condition.left, condition.right}) && !condition.holds(sizes)) {
      fail("the sizes {} do not work: {}", sizes, condition.demand());
    }
  }
  return sizes;
}

}  // namespace gamut
