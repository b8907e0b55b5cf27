#include <gamut/ir/builder.h>
#include <gamut/passes/internal/kernel_calls.h>
#include <gamut/passes/internal/make_kernel.h>
#include <gamut/passes/internal/plan_state.h>
#include <gamut/passes/lower.h>
#include <gamut/support/format.h>

#include <ranges>

namespace gamut {
namespace {

/// Operators with no formula read plain buffers. A store that turns out to move nothing costs nothing.
Function with_stored_arguments(const Function& function) {
  return rewrite(function, [](Tensor value) {
    if (!value.is(ops::Native::name) && !value.is(ops::Loop::name)) return value;
    return value.builder().call(value.node().op,
                                map(value.args(), [](Tensor arg) { return call(ops::Store{}, {arg}); }));
  });
}

/// Adds the steps of a function, or of the body of a loop, to a routine.
class Lowering {
 public:
  Lowering(const Function& function, Pools& pools, Routine& routine, const Lowering* outer)
      : function_(with_stored_arguments(function)),
        facts_(std::make_shared<const Facts>(function.facts)),
        pools_(pools),
        routine_(routine),
        outer_(outer) {}

  void lower_whole() {
    for (const Symbol& symbol : facts_->symbols()) {
      if (!symbol.computed) known_.insert(symbol.name);
    }
    bounded_ = known_;
    add_checks(routine_.entry_checks);
    for (const auto& [input, output] : std::views::zip(function_.kept_inputs(), function_.kept_outputs())) {
      routine_.state.push_back(plan_state(function_, input, output));
    }
    for (size_t i = 0; i < function_.inputs.size(); ++i) {
      NodeId id = function_.inputs[i].node;
      TensorType type{function_.nodes[id].type.dtype, orders_[id].held(function_.nodes[id].type.shape)};
      buffers_[id] = add_buffer({Buffer::Kind::input, i, type});
      limit(type.size());
    }
    lower(map(function_.outputs, [&](const Output& output) {
      size_t position = routine_.outputs.size(), from_end = function_.outputs.size() - position;
      TensorType type = routine_.outputs.emplace_back(output.name, function_.nodes[output.node].type).second;
      if (from_end <= function_.state && routine_.state[function_.state - from_end].room) {
        buffers_[output.node] = buffers_.at(function_.nodes[output.node].args[0]);
        return output.node;
      }
      NodeId id = writer_of(output);
      buffers_[id] = add_buffer({Buffer::Kind::output, position, type, facts_->is_computed(type.shape)});
      return id;
    }));
  }

 private:
  static constexpr std::string_view check_name = "check_indices";

  // Steps

  template <class Step>
  void add(Step step) {
    routine_.steps.emplace_back(std::move(step));
  }

  /// Checks the conditions and the bounds whose symbols have just become known.
  template <class Steps>
  void add_checks(Steps& steps) {
    auto is_known = [&](const std::string& name) { return known_.contains(name); };
    for (const Condition& condition : facts_->conditions()) {
      if (std::ranges::all_of(symbols_in(Shape{condition.left, condition.right}), is_known) &&
          checked_.insert(&condition).second && !(outer_ && outer_->facts_->proves(condition))) {
        steps.emplace_back(step::Check{condition, condition.demand()});
      }
    }
    for (const Symbol& symbol : facts_->symbols()) {
      const Symbol* outside = outer_ ? outer_->facts_->find(symbol.name) : nullptr;
      if (!is_known(symbol.name) || !bounded_.insert(symbol.name).second) continue;
      Interval given = outside ? outside->bounds : Interval{};
      std::string message = fmt::format("'{}' must be {}{}", symbol.name, symbol.bounds,
                                        symbol.origin.empty() ? "" : ", as set by " + symbol.origin);
      Dim size = Dim::symbol(symbol.name);
      if (symbol.bounds.low > given.low) steps.emplace_back(step::Check{at_most(symbol.bounds.low, size), message});
      if (symbol.bounds.high < given.high) steps.emplace_back(step::Check{at_most(size, symbol.bounds.high), message});
    }
  }

  void require(const Condition& condition, const std::string& message) {
    if (!facts_->proves(condition)) add(step::Check{condition, message});
  }

  /// Kernels hold sizes in 32 bits.
  void limit(const Dim& size) {
    if (!limited_.insert(size).second) return;
    for (const Condition& fits : {at_most(size, max_elements), at_most(-max_elements, size)}) {
      if (facts_->proves(fits)) continue;
      step::Check check{
          fits, fmt::format("a tensor may hold {} elements, and one of this call's would hold {}", max_elements, size)};
      if (outer_ || facts_->is_computed({&size, 1})) {
        add(check);
      } else {
        routine_.entry_checks.push_back(check);
      }
    }
  }

  // Buffers

  size_t add_buffer(Buffer buffer) {
    routine_.buffers.push_back(std::move(buffer));
    return routine_.buffers.size() - 1;
  }

  size_t add_growing(DType dtype) { return add_buffer({Buffer::Kind::temporary, 0, {dtype, {0}}, true}); }

  size_t buffer_of(NodeId id) {
    if (buffers_.contains(id)) return buffers_.at(id);
    const Node& node = function_.nodes[id];
    if (node.kind == Node::Kind::constant) {
      return buffers_[id] = add_buffer({Buffer::Kind::constant, pools_.add(node.data), node.type});
    }
    // A body that does not run may have any sizes, so its buffers cannot be planned on entry.
    return buffers_[id] =
               add_buffer({Buffer::Kind::temporary, 0, node.type, outer_ || facts_->is_computed(node.type.shape)});
  }

  /// The node's buffer, with room for it.
  size_t reserve(NodeId id) {
    size_t index = buffer_of(id);
    const Buffer& buffer = routine_.buffers[index];
    Dim end = buffer.offset + buffer.type.size();
    limit(end);
    if (routine_.buffers[routine_.base_of(index)].grows) add(step::Reserve{routine_.base_of(index), end});
    return index;
  }

  // Calls

  NodeId add_call(std::string_view name, const Formula& formula, const std::vector<NodeId>& args,
                  const std::string& origin) {
    Node node{
        .type = formula.type(), .args = args, .origin = origin, .formula = std::make_shared<const Formula>(formula)};
    node.op = ops::Store{};
    if (name == check_name) node.op.name = name;
    function_.nodes.push_back(std::move(node));
    return static_cast<NodeId>(function_.nodes.size() - 1);
  }

  /// The output's own node if that can be computed straight into the output's buffer, and otherwise a copy.
  NodeId writer_of(const Output& output) {
    NodeId id = output.node;
    if (function_.nodes[id].formula && orders_[id].is_plain() && !buffers_.contains(id)) return id;
    TensorType type = function_.nodes[output.node].type;
    return add_call(ops::Store::name, arguments({&type, 1}).front(), {output.node}, output.name);
  }

  /// Computes the `required` nodes, whose buffers are given.
  void lower(std::vector<NodeId> required) {
    // Each call that indexes by data gets another that says whether the indices are in range.
    std::map<NodeId, NodeId> checks;
    for (NodeId id = 0, count = static_cast<NodeId>(function_.nodes.size()); id < count; ++id) {
      const Node& node = function_.nodes[id];
      std::optional<Formula> in_range = node.formula ? picks_in_range(*node.formula) : std::nullopt;
      if (in_range) required.push_back(checks[id] = add_call(check_name, *in_range, node.args, node.origin));
      if (node.op.name == ops::Measure::name) required.push_back(id);
    }
    fusion_ = plan_fusion(function_, required);
    for (NodeId id = 0; id < std::ssize(function_.nodes); ++id) {
      const Node& node = function_.nodes[id];
      if (checks.contains(id)) emit_kernels(checks.at(id), node.index_error());
      if (!fusion_.pieces.contains(id) || node.op.name == check_name) continue;
      if (node.formula) emit_kernels(id, "");
      if (auto native = node.op.as<ops::Native>()) emit_native(id, *native);
      if (auto measure = node.op.as<ops::Measure>()) emit_measure(id, *measure);
      if (auto loop = node.op.as<ops::Loop>()) emit_loop(id, *loop);
      if (auto result = node.op.as<ops::Result>()) emit_result(id, *result);
    }
  }

  void emit_kernels(NodeId id, const std::string& failure) {
    const std::vector<Piece>& pieces = fusion_.pieces.at(id);
    std::optional<size_t> output;
    for (const Piece& piece : pieces) {
      const TensorType& type = function_.nodes[piece.source].type;
      if (type.size() == 0) continue;
      Inliner inliner(function_, fusion_, id, [&](NodeId arg) { return buffer_of(arg); });
      Formula formula = compute(type.shape, [&](const Index& index) { return inliner.element(piece.source, index); });
      bool changes_nothing = pieces.size() == 1 && formula.body.is(Expr::Kind::load) &&
                             facts_->simplify(formula.body->dims[0] - dot(formula.axes, piece.strides)) == 0;
      if (changes_nothing && !buffers_.contains(id)) {
        buffers_[id] = inliner.inputs()[argument_position(formula.body->name).value_or(0)];
        return;
      }
      if (!output) output = reserve(id);
      formula.axes = piece.loops.arrange(formula.axes);
      const std::set<NodeId>& calls = inliner.calls();
      std::string origin = function_.nodes[calls.empty() ? id : *calls.begin()].origin;
      for (const auto& [when, facts] : cases_for(formula, *facts_)) {
        auto [kernel, sizes] = make_kernel(formula, piece.loops.arrange(piece.strides), facts);
        kernel.inputs = map(inliner.inputs(), [&](size_t buffer) { return routine_.buffers[buffer].type.dtype; });
        kernel.summary =
            calls.empty() ? "copy" : join(calls, " ", [&](NodeId call) { return function_.nodes[call].op.name; });
        pools_.judge_weights(kernel, routine_, inliner.inputs());
        add_kernel_call(
            {pools_.add(kernel), sizes, inliner.inputs(), *output, piece.offset, origin, failure, when, facts_});
      }
    }
  }

  void add_kernel_call(const KernelCall& call) {
    for (const Dim& size : call.sizes) limit(size);
    const Kernel& kernel = pools_.kernel(call.kernel);
    for (const Stage& stage : kernel.stages) {
      if (stage.reduces()) limit(in_call(product(map(stage.body()->dims, &Dim::extent)), kernel, call));
    }
    add(step::Launch{routine_.calls.size()});
    routine_.calls.push_back(call);
  }

  std::vector<TensorType> argument_types(NodeId id) const {
    return map(function_.nodes[id].args, [&](NodeId arg) { return function_.nodes[arg].type; });
  }

  void emit_native(NodeId id, const ops::Native& native) {
    const Node& node = function_.nodes[id];
    std::vector<size_t> tensors = map(node.args, [&](NodeId arg) { return buffer_of(arg); });
    tensors.push_back(reserve(id));
    add(step::Native{native.builtin(), routine_.buffers[tensors[0]].type.dtype, native.sizes(argument_types(id)),
                     tensors});
  }

  void emit_measure(NodeId id, const ops::Measure& measure) {
    const Node& node = function_.nodes[id];
    size_t source = buffer_of(node.args[0]);
    add(step::Read{measure.size, source, measure.element});
    known_.insert(measure.size.name());
    add_checks(routine_.steps);
    buffers_[id] = add_view(source, node.type, measure.element);
  }

  size_t add_view(size_t buffer, const TensorType& type, const Dim& offset = 0) {
    return add_buffer(
        {Buffer::Kind::view, routine_.base_of(buffer), type, false, routine_.buffers[buffer].offset + offset});
  }

  // Loops

  /// Where a loop keeps one output of its body, and the symbol that says how many elements that is.
  struct Kept {
    size_t buffer;
    Dim elements;
  };

  /// A variable of the host code, which no kernel's facts know.
  Dim add_variable(const Dim& value) {
    Dim variable = Dim::symbol(fmt::format("\n{}", routine_.steps.size()));
    add(step::Set{{variable}, {value}});
    return variable;
  }

  void emit_loop(NodeId id, const ops::Loop& loop) {
    Lowering body(*loop.body, pools_, routine_, this);
    for (const Symbol& symbol : loop.body->facts.symbols()) routine_.signature.facts.declare(symbol);
    const std::vector<NodeId>& args = function_.nodes[id].args;
    std::vector<TensorType> first = argument_types(id);
    Shape own = loop.own_sizes(*facts_), values = loop.values_of(own, first);
    values.insert(values.begin(), 0);
    add(step::Set{own, values});

    std::vector<size_t> inputs = map(args, [&](NodeId arg) { return buffer_of(arg); }), targets;
    std::vector<Kept>& kept = kept_[id];
    for (int64_t i = 0; i < std::ssize(loop.body->outputs); ++i) {
      DType dtype = loop.body->nodes[loop.body->outputs[i].node].type.dtype;
      add(step::Reserve{targets.emplace_back(add_growing(dtype)), 0});
      if (i >= loop.carried) {
        kept.push_back({targets.back(), add_variable(0)});
        continue;
      }
      kept.push_back({add_growing(dtype), loop.body->inputs[i].declared.size()});
      add(step::Reserve{kept.back().buffer, first[i].size()});
      add(step::Copy{std::exchange(inputs[i], kept.back().buffer), kept.back().buffer, first[i].size()});
    }
    Dim go = add_variable(1);
    auto read_condition = [&] {
      if (loop.conditional) add(step::Read{go, inputs[0], 0});
    };
    read_condition();
    add(step::While{at_most(1, min(loop.limit - own[0], go))});
    body.lower_body(loop, own, inputs, targets, kept);
    for (int64_t i = 0; i < loop.carried; ++i) add(step::Swap{inputs[i], targets[i]});
    read_condition();
    add(step::End{});
    add(step::Write{reserve(id), own});
  }

  void lower_body(const ops::Loop& loop, const Shape& own, const std::vector<size_t>& inputs,
                  const std::vector<size_t>& targets, const std::vector<Kept>& kept) {
    known_ = outer_->known_;
    for (const Dim& size : own) known_.insert(size.name());
    add_checks(routine_.steps);
    for (size_t i = 0; i < inputs.size(); ++i) {
      NodeId id = function_.inputs[i].node;
      buffers_[id] = add_view(inputs[i], function_.nodes[id].type);
    }
    std::vector<TensorType> next;
    lower(map(function_.outputs, [&](const Output& output) {
      NodeId id = writer_of(output);
      size_t i = next.size();
      next.push_back(function_.nodes[id].type);
      buffers_[id] = add_view(targets[i], next[i], std::cmp_less(i, loop.carried) ? 0 : kept[i].elements);
      return id;
    }));
    step::Set advance{own, loop.values_of(own, next)};
    advance.values.insert(advance.values.begin(), own[0] + 1);
    for (int64_t i = 0; i < std::ssize(next); ++i) {
      if (i >= loop.carried) {
        advance.symbols.push_back(kept[i].elements);
        advance.values.push_back(kept[i].elements + next[i].size());
        continue;
      }
      const TensorType& declared = function_.inputs[i].declared;
      for (int64_t axis = 0; axis < declared.rank(); ++axis) {
        if (contains(own, declared.shape[axis])) continue;
        require(equal(declared.shape[axis], next[i].shape[axis]),
                fmt::format("the loop '{}' must carry {} in the same shape", function_.name, declared));
      }
    }
    add(advance);
  }

  void emit_result(NodeId id, const ops::Result& result) {
    const Node& node = function_.nodes[id];
    const Kept& kept = kept_.at(node.args[0])[result.output];
    for (const Dim& size : node.type.shape) require(at_most(0, size), node.describe() + " cannot have a negative size");
    require(equal(kept.elements, node.type.size()), fmt::format("{} must give {}", node.describe(), node.type));
    buffers_[id] = add_view(kept.buffer, node.type);
  }

  Function function_;
  std::vector<MemoryOrder> orders_ = choose_memory_orders(function_);
  std::shared_ptr<const Facts> facts_;
  Pools& pools_;
  Routine& routine_;
  const Lowering* outer_;
  Fusion fusion_;
  std::map<NodeId, size_t> buffers_;
  std::map<NodeId, std::vector<Kept>> kept_;
  /// The symbols that have values so far, and what has been checked so far.
  std::set<std::string> known_, bounded_;
  std::set<const Condition*> checked_;
  std::set<Dim> limited_;
};

}  // namespace

Program lower(const Module& module, Algorithms algorithms) {
  Program program;
  Pools pools(program, algorithms);
  for (const Function& function : module.functions) {
    Routine routine{{function.name, function.facts, function.typical, function.inputs}};
    routine.signature.state = function.state;
    Lowering(function, pools, routine, nullptr).lower_whole();
    program.routines.push_back(std::move(routine));
  }
  return program;
}

}  // namespace gamut
