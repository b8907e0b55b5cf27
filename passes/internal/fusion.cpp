#include <gamut/ir/ops.h>
#include <gamut/passes/internal/fusion.h>
#include <gamut/support/functional.h>

#include <numeric>

namespace gamut {
namespace {

using Kind = Expr::Kind;

// These bound the depth of recursion over a kernel's expression, and its compile time.
constexpr int max_depth = 48, max_calls = 128;

struct Group {
  int calls = 0;
  bool reduces = false;
};

/// How a node's elements are read, as seen from the kernels that end up reading them.
struct Demand {
  static constexpr int several = -1;
  int group = several;
  int uses = 1;
  int depth = 0;
  /// An element may be read more than once.
  bool repeated = false;
  /// Elements are read in the order of the kernel's output, with the same last axis.
  bool aligned = true;
  bool reshaped = false;
  bool must_store = false;

  void merge(const Demand& other) {
    *this = {group == other.group ? group : several,
             std::min(uses + other.uses, 2),
             std::max(depth, other.depth),
             repeated || other.repeated,
             aligned && other.aligned,
             reshaped || other.reshaped,
             must_store || other.must_store};
  }
};

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

bool has_stages(const Expr& body) {
  return !find_all(body, Kind::reduce).empty() || !find_all(body, Kind::keep).empty();
}

class Planner {
 public:
  Planner(const Function& function, const std::vector<NodeId>& required)
      : function_(function), demands_(function.nodes.size()), fusion_{{}, choose_memory_orders(function)} {
    for (NodeId id : required) add(id, {.must_store = true});
    for (auto id = static_cast<NodeId>(demands_.size()); id-- > 0;) {
      const std::optional<Demand>& demand = demands_[id];
      if (!demand || function.nodes[id].kind != Node::Kind::call) continue;
      if (!function.nodes[id].formula) {
        fusion_.pieces[id] = {};
        for (NodeId arg : function.nodes[id].args) add(arg, {.must_store = true});
      } else if (fuses(function.nodes[id], *demand)) {
        include(id, *demand);
      } else {
        store(id);
      }
    }
  }

  Fusion take() { return std::move(fusion_); }

 private:
  void add(NodeId id, const Demand& demand) {
    if (std::optional<Demand>& known = demands_[id]) {
      known->merge(demand);
    } else {
      known = demand;
    }
  }

  bool fuses(const Node& node, const Demand& demand) const {
    const Expr& body = node.formula->body;
    if (node.op.name == ops::Concat::name || node.op.name == ops::Store::name) return false;
    if (demand.must_store || demand.depth > max_depth) return false;
    bool reduces = has_stages(body);
    if (body.is(Kind::load) || (node.args.empty() && !reduces)) return true;
    if (demand.group == Demand::several || demand.repeated || groups_[demand.group].calls >= max_calls) return false;
    if (!reduces) return demand.uses == 1 || demand.aligned;
    // A reshape could merge the axes that a row's statistics are shared along.
    return demand.aligned && !groups_[demand.group].reduces && (!demand.reshaped || body.is(Kind::reduce));
  }

  void store(NodeId id) {
    for (const Piece& piece : fusion_.pieces[id] = pieces_of(id)) {
      Demand whole{.group = static_cast<int>(groups_.size())};
      groups_.emplace_back();
      if (piece.source == id) {
        include(id, whole);
      } else {
        whole.aligned = piece.loops == fusion_.orders[piece.source];
        add(piece.source, whole);
      }
    }
  }

  /// Concats, reshapes and transposes move no data of their own if their arguments are written in the right place.
  std::vector<Piece> pieces_of(NodeId id) const {
    const Node& node = function_.nodes[id];
    const MemoryOrder& order = fusion_.orders[id];
    Shape strides = order.strides(node.type.shape);
    auto shape_of = [&](NodeId arg) { return function_.nodes[arg].type.shape; };
    if (auto concat = node.op.as<ops::Concat>()) {
      int64_t axis = normalize_axis(concat->axis, node.type.rank());
      Dim start = 0;
      std::vector<Piece> parts = map(node.args, [&](NodeId arg) {
        return Piece{arg, std::exchange(start, start + shape_of(arg)[axis]) * strides[axis], strides, {order.axes}};
      });
      if (order.room) parts.erase(parts.begin());  // the state is there already
      return parts;
    }
    Piece whole{id, 0, strides, order};
    if (node.args.empty() || !order.is_plain() || !fusion_.orders[node.args[0]].is_plain()) return {whole};
    const MemoryOrder& plain = fusion_.orders[node.args[0]];
    if (node.op.name == ops::Reshape::name) return {{node.args[0], 0, dense_strides(shape_of(node.args[0])), plain}};
    auto transpose = node.op.as<ops::Transpose>();
    if (!transpose || strides.empty() || transpose->order.back() != node.type.rank() - 1) return {whole};
    Shape permuted(strides.size());
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      permuted[normalize_axis(transpose->order[axis], node.type.rank())] = strides[axis];
    }
    return {{node.args[0], 0, permuted, plain}};
  }

  /// Puts a call in the kernels that `demand` describes, and passes the demand on to its arguments.
  void include(NodeId id, const Demand& demand) {
    const Node& node = function_.nodes[id];
    const Expr& body = node.formula->body;
    if (demand.group != Demand::several) {
      Group& group = groups_[demand.group];
      group = {group.calls + 1, group.reduces || has_stages(body)};
    }
    std::map<NodeId, std::vector<Index>> reads;
    for (const Expr& read : find_all(body, Kind::load)) {
      std::vector<Index>& indices = reads[node.args[argument_position(read->name).value_or(0)]];
      if (!contains(indices, read->dims)) indices.push_back(read->dims);
    }
    for (const auto& [arg, indices] : reads) {
      add(arg, through(id, arg, indices, demand));
    }
  }

  Demand through(NodeId id, NodeId source, const std::vector<Index>& indices, Demand demand) const {
    const MemoryOrder& order = fusion_.orders[source];
    const Formula formula{fusion_.orders[id].arrange(function_.nodes[id].formula->axes),
                          function_.nodes[id].formula->body};
    const TensorType& arg = function_.nodes[source].type;
    const Facts& facts = function_.facts;
    std::vector<Expr> reductions = find_all(formula.body, Kind::reduce);
    Dim steps = formula.type().size();
    if (reductions.size() == 1) steps = steps * product(map(reductions[0]->dims, &Dim::extent));
    bool once = indices.size() == 1 && reductions.size() <= 1 && find_all(formula.body, Kind::pick).empty() &&
                (steps == arg.size() || facts.proves(at_most(steps, arg.size())));
    Shape from = without_ones(order.arrange(arg.shape)), to = without_ones(formula.shape());
    bool in_order = once && !has_stages(formula.body) && steps == arg.size() &&
                    (to.empty() || from.back() == to.back()) &&
                    facts.simplify(order.offset(indices[0], arg.shape) - flatten(formula.axes, formula.shape())) == 0;
    ++demand.depth;
    demand.repeated |= !once && function_.nodes[id].op.name != ops::Pad::name;
    demand.aligned &= in_order;
    demand.reshaped |= from != to;
    demand.must_store = formula.body.is(Kind::load) && divides_last_axis(formula);
    return demand;
  }

  /// A view that does would be read lane by lane, unless its argument is dense in memory, where the division cancels.
  static bool divides_last_axis(const Formula& view) {
    bool divides = false;
    for (const Dim& dim : view.body->dims) {
      for_each_atom(dim, [&](const Dim& atom) {
        divides |=
            atom.atom()->kind == Atom::Kind::quotient && !view.axes.empty() && depends_on(atom, view.axes.back());
      });
    }
    return divides;
  }

  const Function& function_;
  std::vector<std::optional<Demand>> demands_;
  std::vector<Group> groups_;
  Fusion fusion_;
};

}  // namespace

Fusion plan_fusion(const Function& function, const std::vector<NodeId>& required) {
  return Planner(function, required).take();
}

}  // namespace gamut
