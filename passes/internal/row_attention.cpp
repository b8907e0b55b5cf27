#include <gamut/passes/internal/row_attention.h>
#include <gamut/support/functional.h>

#include <ranges>

namespace gamut {
namespace {

using Kind = Expr::Kind;

Shape scores_shape(Shape result, const Dim& keys) {
  result.back() = keys;
  return result;
}

NodeId loaded_node(const Expr& load) { return static_cast<NodeId>(argument_position(load->name).value_or(0)); }

/// What a loop captures is stored, so the views on the way to `value` are taken again within it.
Tensor capture_in_place(Builder& body, Tensor value) {
  const Node& node = value.node();
  bool is_view =
      node.args.size() == 1 && node.formula && node.formula->body.is(Kind::load) && !value.is(ops::Store::name);
  return is_view ? body.call(node.op, {capture_in_place(body, value.arg(0))}) : body.capture(value);
}

}  // namespace

KeyScores::KeyScores(const Function& function, NodeId attention, const Placement& keys, const Shape& grid,
                     Unfolder& unfolder)
    : node_(function.nodes[attention]),
      split_(scores_shape(node_.type.shape, grid[1]), keys, grid),
      parts_(map(split_.sizes, Dim::fresh_variable)) {
  Index whole = function.facts.simplify(split_.index(parts_));
  for (NodeId arg : std::span(node_.args).subspan(3)) {
    const Shape& own = function.nodes[arg].type.shape;
    Index index(whole.end() - std::ssize(own), whole.end());
    for (auto [position, size] : std::views::zip(index, own))
      position = function.facts.simplify(position * min(size - 1, 1));
    terms_.push_back(unfolder.element(arg, index));
  }
  if (terms_.empty()) return;
  Expr product = load("product", node_.type.dtype, {});
  Expr score = (terms_.size() == 3 ? select(terms_[1], product, terms_[2]) : product) + terms_[0];
  hides_padding_ = removes_key(unfolder.if_padded(score, parts_[split_.row], parts_[split_.position]));
}

std::set<NodeId> KeyScores::sources() const {
  std::set<NodeId> nodes;
  for (const Expr& term : terms_) nodes.insert_range(map(find_all(term, Kind::load), loaded_node));
  return nodes;
}

Tensor KeyScores::in_row(const Expr& term, Builder& body, const Tokens::Row& row,
                         const std::function<Tensor(NodeId)>& tensor_of) const {
  std::vector<Tensor> args{row.positions};
  Expr element = transform(term, [&](const Expr& part) {
    if (!part.is(Kind::load)) return part;
    Tensor source = body.capture(tensor_of(loaded_node(part)));
    if (!contains(args, source)) args.push_back(source);
    return load(argument_name(std::ranges::find(args, source) - args.begin()), part.dtype(), part->dims);
  });
  element = substitute(element, {{parts_[split_.row], row.number}});
  std::set<int64_t> varying;
  for (const auto& [axis, part] : std::views::zip(split_.owners, parts_)) {
    if (depends_on(element, part)) varying.insert(axis);
  }
  Index axes;
  for (const auto& [axis, part] : std::views::zip(split_.owners, parts_)) {
    if (!varying.contains(axis) || axes.size() == split_.row) {
      axes.push_back(Dim::fresh_variable(1));
    } else if (axis < node_.type.rank() - 2) {
      axes.push_back(part);
    } else {
      axes.push_back(Dim::fresh_variable(row.length));
      element = pick(load(argument_name(0), i64, {axes.back()}), part.extent(),
                     [&](const Dim& position) { return substitute(element, {{part, position}}); });
    }
  }
  Tensor cut = body.call(ops::Custom{canonical({axes, element})}, args);
  return reshape(cut, split_.merge(cut.shape()));
}

Tensor KeyScores::attend_by_row(const Tokens& tokens, std::span<const Tensor, 3> packed,
                                const std::function<Tensor(NodeId)>& tensor_of) const {
  Builder& outer = packed[0].builder();
  Builder body("row", outer);
  Tokens::Row row = tokens.declare_row(body);
  std::vector<Tensor> args;
  for (auto [whole, axis] : std::views::zip(packed, std::array{-2, -1, -2})) {
    args.push_back(call(ops::Slice{axis, row.start, row.length}, {capture_in_place(body, whole)}));
  }
  for (const Expr& term : terms_) args.push_back(in_row(term, body, row, tensor_of));

  // With the queries outermost, the results of the rows follow each other in memory.
  int64_t rank = node_.type.rank();
  Axes queries_first = axes_from(0, rank), back = queries_first;
  std::rotate(queries_first.begin(), queries_first.end() - 2, queries_first.end() - 1);
  std::rotate(back.begin(), back.begin() + 1, back.end() - 1);
  Tensor result = transpose(call(node_.op, args), queries_first);
  Shape collected = result.shape();
  collected[0] = tokens.count();
  body.output("result", result);
  std::vector<Tensor> captured = body.captured();
  Tensor loop = outer.call(
      ops::Loop{std::make_shared<const Function>(body.finish()), row.number.name(), tokens.grid()[0]}, captured);
  return transpose(call(ops::Result{0, node_.type.dtype, collected}, {loop}), back);
}

}  // namespace gamut
