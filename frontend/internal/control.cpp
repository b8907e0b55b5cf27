#include <gamut/frontend/internal/translations.h>
#include <gamut/ir/control.h>

namespace gamut::onnx {
namespace {

Tensors exact_inputs(const Call& node, int64_t first, int64_t last) {
  return map(axes_from(first, last), [&](int64_t position) { return node.exact(static_cast<int>(position)); });
}

Tensors translate_if(const Call& node) {
  Dim taken = node.dim(0);
  if (taken.is_constant()) return node.import_graph(taken != 0 ? "then_branch" : "else_branch", node.scope());
  auto side = [&](const std::string& name) {
    return [&node, name](Builder& body) {
      Scope scope(body, node.scope());
      return node.import_graph(name, scope);
    };
  };
  return branch(node.builder(), node.name(), taken, side("then_branch"), side("else_branch"));
}

/// The outputs of the node's body for one iteration.
Tensors import_body(const Call& node, Builder& body, const Dim& iteration, const Tensors& inputs) {
  Scope scope(body, node.scope());
  scope.iterations.push_back(iteration);
  return node.import_graph("body", scope, inputs);
}

Tensors translate_loop(const Call& node) {
  Tensor yes = node.builder().scalar(DType::boolean, 1);
  LoopHeader header{node.name(), node.has_input(0) ? node.dim(0) : INT64_MAX, {node.input_or(1, yes)}, true};
  header.carried.append_range(exact_inputs(node, 2, node.input_count()));
  Tensors results = loop(node.builder(), header, [&](Builder& body, const Dim& iteration, Tensors inputs) {
    inputs.insert(inputs.begin(), reshape(vector_of(body, {iteration}), {}));
    Tensors outputs = import_body(node, body, iteration, inputs);
    if (outputs.empty()) fail("its body gives no condition");
    // With a count and no condition, ONNX ignores the one that the body gives.
    if (node.has_input(0) && !node.has_input(1)) outputs[0] = inputs[1];
    return outputs;
  });
  return {results.begin() + 1, results.end()};
}

/// `inputs` are the states and then the sequences.
Tensors scan(const Call& node, Builder& builder, const Tensors& inputs) {
  int64_t count = node.required("num_scan_inputs").i(), states = std::ssize(inputs) - count;
  if (count < 1 || states < 0) fail("it cannot scan {} of its {} inputs", count, inputs.size());
  auto setting = [&](const std::string& name, size_t position) {
    Axes values = node.integers(name, {});
    return position < values.size() ? values[position] : 0;
  };
  Tensors sequences;
  for (Tensor input : std::span(inputs).subspan(states)) {
    size_t i = sequences.size();
    input = move_axis(input, setting("scan_input_axes", i), 0);
    sequences.push_back(setting(node.opset() < 9 ? "directions" : "scan_input_directions", i) != 0 ? reversed(input, 0)
                                                                                                   : input);
    builder.require(
        {Condition::Relation::equal, input.dim(0), sequences[0].dim(0), fmt::format("node '{}'", node.name())});
  }
  LoopHeader header{node.name(), sequences[0].dim(0), {inputs.begin(), inputs.begin() + states}};
  Tensors results = loop(builder, header, [&](Builder& body, const Dim& iteration, Tensors given) {
    for (Tensor sequence : sequences) given.push_back(element_in(body, sequence, 0, iteration));
    return import_body(node, body, iteration, given);
  });
  for (size_t i = 0; states + i < results.size(); ++i) {
    Tensor& result = results[states + i];
    result = move_axis(setting("scan_output_directions", i) != 0 ? reversed(result, 0) : result, 0,
                       setting("scan_output_axes", i));
  }
  return results;
}

Tensors translate_scan(const Call& node) {
  if (node.opset() >= 9) return scan(node, node.builder(), exact_inputs(node, 0, node.input_count()));
  if (node.has_input(0)) fail("sequence_lens is not supported; convert the model to opset 9 or later");
  Tensors batched = exact_inputs(node, 1, node.input_count());
  return loop(node.builder(), {node.name(), node.input(1).dim(0)}, [&](Builder& body, const Dim& row, const Tensors&) {
    return scan(node, body, map(batched, [&](Tensor input) { return element_in(body, input, 0, row); }));
  });
}

}  // namespace

Translations control_translations() {
  return {
      {"If", exactly({translate_if, "Unless the ranges decide it, both branches must give the same ranks."})},
      {"Loop", exactly({translate_loop, "A carried value may change its sizes, but not its rank."})},
      {"Scan", exactly({translate_scan, "Opset 8's `sequence_lens` is refused."})},
  };
}

}  // namespace gamut::onnx
