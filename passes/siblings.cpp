#include <gamut/passes/internal/rewrite_nodes.h>
#include <gamut/passes/internal/weights.h>
#include <gamut/passes/passes.h>
#include <gamut/support/functional.h>

#include <cstring>

namespace gamut {
namespace {

/// By node, the calls that take it.
using Users = std::vector<std::vector<NodeId>>;

/// A product by constant panels, with its bias if it has one.
struct Projection {
  NodeId result;
  Array panels;
  std::optional<Array> bias;

  int64_t columns() const { return panels.shape()[0] * panels.shape()[2]; }
};

/// If the node is a product that is next split into heads. Any other could take in the work after it.
std::optional<Projection> as_projection(const Function& function, const Users& users, NodeId id) {
  auto product = function.nodes[id].op.as<ops::PackedMatMul>();
  if (!product || users[id].size() != 1) return std::nullopt;
  const Node& panels = function.nodes[function.nodes[id].args[1]];
  Projection found{id, panels.data, {}};
  if (panels.kind != Node::Kind::constant || found.columns() != product->columns) return std::nullopt;
  if (const Node& user = function.nodes[users[id][0]]; user.op.name == "add") {
    const Node& bias = function.nodes[user.args[user.args[0] == id ? 1 : 0]];
    if (bias.kind != Node::Kind::constant || bias.type.shape != Shape{product->columns}) return std::nullopt;
    found = {users[id][0], panels.data, bias.data};
  }
  const std::vector<NodeId>& next = users[found.result];
  bool splits = next.size() == 1 && function.nodes[next[0]].op.name == ops::Reshape::name;
  return splits ? std::optional(found) : std::nullopt;
}

/// Along the first axis.
Array concatenated(const std::vector<Array>& parts) {
  std::vector<int64_t> shape = parts.front().shape();
  shape[0] = 0;
  for (const Array& part : parts) shape[0] += part.shape()[0];
  Array whole(parts.front().dtype(), shape);
  for (size_t offset = 0; const Array& part : parts) {
    std::memcpy(whole.data() + offset, part.data(), part.bytes().size());
    offset += part.bytes().size();
  }
  return whole;
}

/// Nothing if that would cost the siblings their paired products.
std::optional<Projection> merge(const std::vector<Projection>& siblings) {
  std::vector<Array> panels = map(siblings, &Projection::panels), biases;
  Projection whole{siblings.front().result, concatenated(panels), {}};
  if (!is_balanced(whole.panels) && std::ranges::all_of(panels, is_balanced)) return std::nullopt;
  for (const Projection& one : siblings) {
    if (one.bias) biases.push_back(*one.bias);
  }
  if (!biases.empty()) whole.bias = concatenated(biases);
  return whole;
}

}  // namespace

Function merge_sibling_products(const Function& function) {
  Users users(function.nodes.size());
  for (NodeId id = 0; id < std::ssize(users); ++id) {
    for (NodeId arg : function.nodes[id].args) users[arg].push_back(id);
  }
  std::map<std::tuple<NodeId, DType, int64_t, bool>, std::vector<Projection>> families;
  for (NodeId id = 0; id < std::ssize(users); ++id) {
    std::optional<Projection> one = as_projection(function, users, id);
    if (!one) continue;
    NodeId input = function.nodes[id].args[0];
    families[{input, one->panels.dtype(), one->panels.shape()[2], one->bias.has_value()}].push_back(*one);
  }
  // For each sibling's result, the merged product and where its own columns start.
  std::map<NodeId, std::pair<Projection, int64_t>> places;
  for (const auto& [key, siblings] : families) {
    std::optional<Projection> whole = siblings.size() > 1 ? merge(siblings) : std::nullopt;
    if (!whole) continue;
    for (int64_t start = 0; const Projection& one : siblings) {
      places.emplace(one.result, std::pair(*whole, std::exchange(start, start + one.columns())));
    }
  }
  std::map<NodeId, Tensor> made;
  return rewrite_nodes(function, [&](NodeId id, Tensor value) {
    if (!places.contains(id)) return value;
    const auto& [whole, start] = places.at(id);
    if (!made.contains(whole.result)) {
      Builder& builder = value.builder();
      Tensor own = whole.bias ? value.arg(value.arg(0).constant() ? 1 : 0) : value;
      Tensor all = call(ops::PackedMatMul{whole.columns()}, {own.arg(0), builder.constant(whole.panels)});
      made.emplace(whole.result, whole.bias ? all + builder.constant(*whole.bias) : all);
    }
    return call(ops::Slice{-1, start, value.dim(-1)}, {made.at(whole.result)});
  });
}

}  // namespace gamut
