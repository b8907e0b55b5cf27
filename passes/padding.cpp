#include <gamut/passes/internal/placement.h>
#include <gamut/passes/internal/rewrite_nodes.h>
#include <gamut/passes/internal/row_attention.h>
#include <gamut/passes/internal/selection.h>
#include <gamut/passes/passes.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <ranges>

namespace gamut {
namespace {

using Kind = Expr::Kind;

/// Exports may give each input's axes their own names, and join them only by broadcasting.
Function with_one_name_for(Function function, const Shape& grid) {
  size_t before = function.facts.conditions().size();
  for (const Condition& condition : std::vector(function.facts.conditions())) {
    Shape sides = function.facts.simplify(Shape{condition.left, condition.right});
    auto is_masks = [&](const Dim& side) { return contains(function.facts.simplify(grid), side); };
    if (condition.relation == Condition::Relation::broadcasts && std::ranges::all_of(sides, &Dim::is_symbol) &&
        std::ranges::any_of(sides, is_masks)) {
      function.facts.require({Condition::Relation::equal, sides[0], sides[1], "--ignore-padding"});
    }
  }
  return function.facts.conditions().size() == before ? function : with_one_name_for(specialize(function), grid);
}

/// Puts a copy at each output, since an output is padded with zeros and the node's other users may need otherwise.
Function with_own_output_nodes(Function function) {
  for (Output& output : function.outputs) {
    TensorType type = function.nodes[output.node].type;
    function.nodes.push_back({.type = type,
                              .op = ops::Store{},
                              .args = {output.node},
                              .formula = std::make_shared<const Formula>(arguments({&type, 1}).front())});
    output.node = static_cast<NodeId>(function.nodes.size() - 1);
  }
  return function;
}

bool is_pointwise(const Node& call) { return call.op.attributes.empty() && call.op.name != ops::MatMul::name; }

/// A node is *placed* if it has a value for each position of the mask that only matters at the real ones. It is then
/// computed packed. Any other node keeps all its values, and so may read a placed one only where those are known.
class Packer {
 public:
  Packer(const Function& function, size_t mask_input, std::set<Dim> also)
      : function_(function),
        mask_input_(mask_input),
        grid_(function.nodes[mask()].type.shape),
        unfolder_(function, mask()),
        also_(std::move(also)) {
    // Integers are exact and cheap, so packing starts with the first floats that come from the caller's data.
    std::vector<bool> from_data;
    for (const auto& [id, node] : std::views::enumerate(function.nodes)) {
      auto is_data = [&](NodeId arg) { return from_data[arg]; };
      auto is_float_data = [&](NodeId arg) { return from_data[arg] && is_float(function.nodes[arg].type.dtype); };
      from_data.push_back(node.kind == Node::Kind::input ? id != mask() : std::ranges::any_of(node.args, is_data));
      bool starts = from_data.back() && is_float(node.type.dtype) && std::ranges::none_of(node.args, is_float_data);
      placements_.push_back(starts ? placement_by_shape(node.type.shape, grid_) : std::nullopt);
    }
  }

  Function run() {
    return rewrite_nodes(function_, [&](NodeId id, Tensor value) {
      builder_ = &value.builder();
      bool is_output = id >= std::ssize(function_.nodes) - std::ssize(function_.outputs);
      return padded_.emplace(id, is_output ? output(function_.nodes[id].args[0]) : replace(id, value)).first->second;
    });
  }

  /// The positions that the function reads whether or not they are real, as a classifier does the first.
  const std::set<Dim>& fixed_positions() const { return fixed_positions_; }
  bool packed_any() const { return tokens_.has_value(); }

 private:
  NodeId mask() const { return function_.inputs[mask_input_].node; }

  const Tokens& tokens() {
    if (!tokens_) tokens_.emplace(padded(mask()), also_);
    return *tokens_;
  }

  Tensor padded(NodeId id) const {
    if (padded_.contains(id)) return padded_.at(id);
    auto position = std::ranges::find(function_.inputs, id, &Input::node) - function_.inputs.begin();
    return {*builder_, builder_->function().inputs[position].node};
  }

  Tensor packed(NodeId id, const Placement& placement) {
    if (placements_[id] != placement) return tokens().pack(padded(id), placement);
    if (!packed_.contains(id)) packed_.emplace(id, tokens().pack(padded(id), placement));
    return packed_.at(id);
  }

  Tensor output(NodeId id) {
    const Shape& shape = function_.nodes[id].type.shape;
    std::optional<Placement> placement = placements_[id];
    // A fixed size may equal the mask's length by chance.
    if (!placement && !grid_[1].is_constant()) placement = placement_by_shape(shape, grid_);
    return placement ? tokens().unpack_real(packed(id, *placement), shape, *placement) : padded(id);
  }

  Tensor replace(NodeId id, Tensor value) {
    const Node& node = function_.nodes[id];
    std::vector<std::optional<Placement>> results;
    for (const auto& [position, arg] : std::views::enumerate(node.args)) {
      if (const auto& own = placements_[arg])
        results.push_back(placement_after(function_, node, position, *own, grid_));
    }
    if (!results.empty()) {
      if (!results[0] || std::ranges::count(results, results[0]) < std::ssize(results))
        return across_positions(id, value);
      placements_[id] = results[0];
    }
    const std::optional<Placement>& placement = placements_[id];
    std::optional<Tensor> result = placement ? call_packed(node, *placement) : std::nullopt;
    return result ? adopt(id, *result, *placement) : value;
  }

  Tensor adopt(NodeId id, Tensor result, const Placement& placement) {
    placements_[id] = placement;
    packed_.emplace(id, result);
    return tokens().unpack(result, function_.nodes[id].type.shape, placement);
  }

  // Calls that keep positions apart

  /// Nothing if it has to run on padded tensors.
  std::optional<Tensor> call_packed(const Node& node, const Placement& placement) {
    if (!node.formula) return std::nullopt;
    Shape shape = tokens().packed_shape(node.type.shape, placement);
    if (node.op.name == ops::Reshape::name) {
      const std::optional<Placement>& before = placements_[node.args[0]];
      return before ? std::optional(reshape(packed(node.args[0], *before), shape)) : std::nullopt;
    }
    auto is_varying = [&](const Expr& part) { return varies(part, node, placement); };
    if (std::ranges::any_of(find_all(node.formula->body, Kind::index), is_varying)) return std::nullopt;
    std::vector<Tensor> args;
    for (const auto& [position, arg] : std::views::enumerate(node.args)) {
      if (std::optional<Placement> before = placement_before(function_, node, position, placement)) {
        args.push_back(packed(arg, *before));
      } else if (std::ranges::none_of(reads_of(node, position), is_varying)) {
        args.push_back(padded(arg));
      } else if (is_pointwise(node)) {
        args.push_back(
            tokens().pack(call(ops::Expand{spanning(node.type.shape, placement)}, {padded(arg)}), placement));
      } else {
        return std::nullopt;
      }
    }
    Tensor result = call(with_shape(node, shape), args);
    return result.shape() == shape ? std::optional(result) : std::nullopt;
  }

  /// 1 on each axis that holds neither rows nor positions.
  static Shape spanning(const Shape& shape, const Placement& placement) {
    Shape ones(shape.size(), 1);
    for (const Digit& digit : {placement.row.value_or(placement.position), placement.position})
      ones[digit.axis] = shape[digit.axis];
    return ones;
  }

  static Op with_shape(const Node& node, const Shape& shape) {
    if (node.op.name == ops::Expand::name) return ops::Expand{shape};
    std::optional<Formula> own = node.op.as<ops::Custom>().value_or(ops::Custom{}).formula;
    return own ? ops::Custom{canonical(compute(shape, *own))} : node.op;
  }

  // Calls that do not

  Tensor across_positions(NodeId id, Tensor value) {
    const Node& node = function_.nodes[id];
    if (node.op.name == ops::Attention::name) return attention(id, value);
    if (takes_fixed_positions(node)) return value;
    std::vector<Tensor> args = value.args();
    for (const auto& [position, arg] : std::views::enumerate(node.args)) {
      const std::optional<Placement>& placement = placements_[arg];
      if (!placement) continue;
      if (std::optional<Scalar> filler = value_at_padding(arg, *placement)) {
        args[position] = tokens().unpack(packed(arg, *placement), args[position].shape(), *placement, *filler);
      } else if (!weighs_padding_zero(id, position, *placement)) {
        refuse(node, "it combines the values of several positions, which are not masked first");
      }
    }
    return call(node.op, args);
  }

  bool takes_fixed_positions(const Node& node) {
    std::optional<ops::Slice> slice = fixed_selection(function_, node);
    const std::optional<Placement>& placement = placements_[node.args[0]];
    constexpr int64_t most = 16;
    if (!slice || !placement || placement->position.axis != slice->axis || slice->size.offset() > most ||
        function_.nodes[node.args[0]].type.shape[slice->axis] != grid_[1] ||
        function_.facts.is_computed({&slice->start, 1})) {
      return false;
    }
    for (int64_t i = 0; i < slice->size.offset(); ++i) fixed_positions_.insert(slice->start + i);
    return true;
  }

  std::optional<Scalar> value_at_padding(NodeId id, const Placement& placement) {
    Split split(function_.nodes[id].type.shape, placement, grid_);
    Index parts = map(split.sizes, Dim::fresh_variable);
    Expr element = unfolder_.element(id, function_.facts.simplify(split.index(parts)));
    Expr there = unfolder_.if_padded(element, parts[split.row], parts[split.position]);
    return there.is(Kind::literal) ? std::optional(there->value) : std::nullopt;
  }

  /// As a product with the mask does.
  bool weighs_padding_zero(NodeId id, size_t arg, const Placement& placement) {
    const Node& node = function_.nodes[id];
    std::vector<Expr> reads = node.formula ? reads_of(node, arg) : std::vector<Expr>();
    if (reads.size() != 1 || !node.formula->body.is(Kind::reduce)) return false;
    auto index = [&](const Digit& digit, const Dim& extent) {
      return reads[0]->dims[digit.axis] / digit.inner % extent;
    };
    Expr term =
        unfolder_.if_padded(unfolder_.within(id, node.formula->body->args[0]),
                            placement.row ? index(*placement.row, grid_[0]) : 0, index(placement.position, grid_[1]));
    return term.is(Kind::literal);
  }

  Tensor attention(NodeId id, Tensor value) {
    const Node& node = function_.nodes[id];
    // Where each of the queries, the keys and the values puts the mask in the scores, if it has it on its usual axis.
    std::array<std::optional<Placement>, 3> in_scores;
    for (auto [arg, usual, result] : std::views::zip(node.args, std::array{-2, -1, -2}, in_scores)) {
      const std::optional<Placement>& own = placements_[arg];
      if (!own) continue;
      const TensorType& type = function_.nodes[arg].type;
      if (own->position.axis != type.rank() + usual || type.shape[own->position.axis] != grid_[1] ||
          (own->row && own->row->axis >= type.rank() - 2)) {
        refuse(node, "its sequences are not the mask's rows");
      }
      result = {own->row, {node.type.rank() - 1}};
      if (result->row) result->row->axis += node.type.rank() - type.rank();
    }
    const auto& [queries, keys, values] = in_scores;
    std::optional<Placement> shared = keys ? keys : values;
    auto differs = [&](const std::optional<Placement>& one) { return one && one != shared; };
    if (!shared || std::ranges::any_of(in_scores, differs)) refuse(node, "its sequences are not the mask's rows");
    KeyScores scores(function_, id, *shared, grid_, unfolder_);
    if (std::ranges::any_of(scores.sources(), [&](NodeId source) { return placements_[source].has_value(); })) {
      refuse(node, "its bias comes from the values at those positions");
    }
    if (!scores.hides_padding()) refuse(node, "the mask does not lower the scores of padded keys by 10000 or more");
    Placement result{shared->row, {node.type.rank() - 2}};
    if (queries) placements_[id] = result;
    if (!queries || !keys || !values) return value;
    auto own = [&](size_t arg) { return packed(node.args[arg], placements_[node.args[arg]].value_or(result)); };
    return adopt(id,
                 scores.attend_by_row(tokens(), std::array{own(0), own(1), own(2)},
                                      [&](NodeId source) { return padded(source); }),
                 result);
  }

  [[noreturn]] void refuse(const Node& node, std::string_view reason) const {
    fail("--ignore-padding {}: padded positions may reach real ones at {} ({}): {}; compile without the flag",
         function_.inputs[mask_input_].name, node.describe(), node.op.name, reason);
  }

  const Function& function_;
  size_t mask_input_;
  Shape grid_;
  Unfolder unfolder_;
  std::set<Dim> also_, fixed_positions_;
  std::vector<std::optional<Placement>> placements_;
  Builder* builder_ = nullptr;
  std::optional<Tokens> tokens_;
  /// The new tensors, by old node. A placed node's padded one has zeros for padding, and is dropped unless it is used.
  std::map<NodeId, Tensor> padded_, packed_;
};

}  // namespace

Function ignore_padding(const Function& function, const std::string& mask) {
  const Input* input = function.nested ? nullptr : find_named(function.inputs, mask);
  if (!input) return function;
  const TensorType& type = function.nodes[input->node].type;
  if (type.rank() != 2 || type.shape[1].constant().value_or(2) < 2 || type.shape[0] == 0) {
    fail("--ignore-padding {}: a mask must be [batch, length], with room for padding, not {}", mask, type);
  }
  Function prepared = with_own_output_nodes(with_one_name_for(function, type.shape));
  for (std::set<Dim> also;;) {
    Packer packer(prepared, input - function.inputs.data(), also);
    Function packed = packer.run();
    if (!packer.packed_any()) {
      fail("--ignore-padding {}: no tensor has a value for each position of {}, so there is nothing to skip", mask,
           type);
    }
    if (packer.fixed_positions() == also) return packed;
    also = packer.fixed_positions();
  }
}

}  // namespace gamut
