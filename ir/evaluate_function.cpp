#include <gamut/ir/evaluate.h>
#include <gamut/ir/ops.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

using Arrays = std::vector<Array>;

class Interpreter {
 public:
  Interpreter(const Function& function, Bindings sizes) : function_(function), sizes_(std::move(sizes)) {}

  Arrays run(std::span<const Array> inputs) {
    check_sizes();
    Arrays values = map(function_.nodes, &Node::data);
    for (size_t i = 0; i < inputs.size(); ++i) values[function_.inputs[i].node] = inputs[i];
    auto value_of = [&](NodeId id) { return values[id]; };
    for (NodeId id = 0; id < std::ssize(values); ++id) {
      const Node& node = function_.nodes[id];
      if (node.kind == Node::Kind::call) values[id] = call(id, map(node.args, value_of));
    }
    return map(map(function_.outputs, &Output::node), value_of);
  }

 private:
  void check_sizes() const {
    if (std::optional<std::string> why = function_.facts.objection(sizes_)) {
      fail("{}, but the sizes are {}", *why, sizes_);
    }
  }

  Array call(NodeId id, const Arrays& args) {
    const Node& node = function_.nodes[id];
    if (auto measure = node.op.as<ops::Measure>()) {
      int64_t size = sizes_[measure->size.name()] = args[0].at(measure->element).integer;
      check_sizes();
      return Array::of({}, std::vector{size});
    }
    if (auto loop = node.op.as<ops::Loop>()) return iterate(*loop, args, loop_bytes_[id]);
    if (auto result = node.op.as<ops::Result>()) {
      return Array::from_bytes(result->dtype, evaluate(node.type.shape, sizes_),
                               loop_bytes_[node.args[0]][result->output]);
    }
    return evaluate(node, args, sizes_);
  }

  Array iterate(const ops::Loop& loop, Arrays args, std::vector<std::string>& bytes) const {
    Shape own = loop.own_sizes(function_.facts);
    bytes.resize(loop.body->outputs.size());
    Bindings inside = sizes_;
    for (int64_t count = 0;; ++count) {
      std::vector<int64_t> values = evaluate(loop.values_of(own, map(args, type_of)), {});
      values.insert(values.begin(), count);
      for (size_t i = 0; i < own.size(); ++i) inside[own[i].name()] = values[i];
      for (int64_t i = 0; i < loop.carried; ++i) {
        const TensorType& declared = loop.body->inputs[i].declared;
        if (args[i].shape() != evaluate(declared.shape, inside)) {
          fail("{} cannot become {}", declared, type_of(args[i]));
        }
      }
      if (count >= evaluate(loop.limit, sizes_) || (loop.conditional && args[0].at(0).integer < 1)) {
        for (int64_t i = 0; i < loop.carried; ++i) bytes[i] = args[i].bytes();
        return Array::of({std::ssize(values)}, values);
      }
      Arrays outputs = Interpreter(*loop.body, inside).run(args);
      std::ranges::copy_n(outputs.begin(), loop.carried, args.begin());
      for (size_t i = loop.carried; i < outputs.size(); ++i) bytes[i] += outputs[i].bytes();
    }
  }

  const Function& function_;
  Bindings sizes_;
  /// For each loop, what each output of its body carried or collected.
  std::map<NodeId, std::vector<std::string>> loop_bytes_;
};

}  // namespace

Arrays evaluate(const Function& function, std::span<const Array> inputs) {
  return Interpreter(function, bind_inputs(function, inputs)).run(inputs);
}

}  // namespace gamut
