#include <gamut/frontend/internal/translations.h>
#include <gamut/ir/control.h>

#include <strings.h>

namespace gamut::onnx {
namespace {

struct Activation {
  std::string op;
  std::map<std::string, double> attributes{};
};

/// Those of all directions. Each takes the next alpha, and the next beta, if it has a use for them.
std::vector<Activation> activations_of(const Call& node, const std::vector<std::string>& defaults, int64_t directions) {
  static const std::map<std::string, int> parameter_counts{
      {"Affine", 2},  {"Elu", 1},      {"HardSigmoid", 2}, {"LeakyRelu", 1}, {"Relu", 0},           {"ScaledTanh", 2},
      {"Sigmoid", 0}, {"Softplus", 0}, {"Softsign", 0},    {"Tanh", 0},      {"ThresholdedRelu", 1}};
  std::vector<std::string> names;
  if (const AttributeProto* given = node.attribute("activations")) names.append_range(given->strings());
  if (names.empty()) names = defaults;
  if (names.size() == defaults.size()) names.append_range(std::vector(names));
  if (names.size() < defaults.size() * directions) fail("it needs {} activations for each direction", defaults.size());
  std::map<std::string, int> used;
  return map(names, [&](const std::string& name) {
    auto known = std::ranges::find_if(
        parameter_counts, [&](const auto& entry) { return strcasecmp(entry.first.c_str(), name.c_str()) == 0; });
    if (known == parameter_counts.end()) fail("'{}' is not one of ONNX's activations", name);
    Activation activation{known->first};
    for (int i = 0; i < known->second; ++i) {
      std::string key = i == 0 ? "alpha" : "beta";
      const AttributeProto* values = node.attribute("activation_" + key);
      if (values && used[key] < values->floats_size()) activation.attributes[key] = values->floats(used[key]++);
    }
    return activation;
  });
}

/// One direction of a recurrent node, within the body of its loop.
class Cell {
 public:
  Cell(const Call& node, Builder& body, int64_t direction, std::span<const Activation> activations)
      : node_(node), body_(body), direction_(direction), activations_(activations) {}

  const Call& node() const { return node_; }
  /// This direction's part of an input. It is cut out within the body, where it can be folded and packed.
  Tensor parameter(int position) const {
    return element(Scope(body_, node_.scope()).capture(node_.input(position), node_.scope()), 0, direction_);
  }
  Tensor gates(Tensor x, int64_t first, int64_t count = 1) const {
    return slice(x, -1, size() * first, size() * count);
  }
  /// `state` times the recurrent weights of some gates, plus their bias.
  Tensor recur(Tensor state, int64_t first, int64_t count) const {
    Tensor result = matmul(state, gates(transpose(parameter(2), {1, 0}), first, count));
    return node_.has_input(3) ? result + gates(slice(parameter(3), 0, all_gates(), all_gates()), first, count) : result;
  }
  Tensor activate(size_t which, Tensor x, bool clips = true) const {
    if (clips && node_.attribute("clip")) x = clip(x, -node_.real("clip", 0), node_.real("clip", 0));
    const auto& [op, attributes] = activations_[which];
    auto value = [&attributes = attributes](const std::string& key, double otherwise) {
      return attributes.contains(key) ? attributes.at(key) : otherwise;
    };
    if (op == "Affine") return x * value("alpha", 1) + value("beta", 0);
    if (op == "ScaledTanh") return call("tanh", {x * value("beta", 1)}) * value("alpha", 1);
    return node_.apply(op, {x}, attributes);
  }

 private:
  Dim size() const { return node_.input(2).dim(2); }
  Dim all_gates() const { return node_.input(2).dim(1); }

  const Call& node_;
  Builder& body_;
  int64_t direction_;
  std::span<const Activation> activations_;
};

/// The next states, given the last ones and the input's share of all the gates.
using Step = Tensors (*)(const Cell& cell, Tensor x, const Tensors& states);

Tensors rnn_step(const Cell& cell, Tensor x, const Tensors& states) {
  return {cell.activate(0, x + cell.recur(states[0], 0, 1))};
}

Tensors gru_step(const Cell& cell, Tensor x, const Tensors& states) {
  Tensor h = states[0];
  bool linear_first = cell.node().flag("linear_before_reset");
  Tensor recurrent = cell.recur(h, 0, linear_first ? 3 : 2);
  auto gate = [&](int64_t which) { return cell.activate(0, cell.gates(x, which) + cell.gates(recurrent, which)); };
  Tensor update = gate(0), reset = gate(1);
  Tensor candidate = cell.activate(
      1, cell.gates(x, 2) + (linear_first ? reset * cell.gates(recurrent, 2) : cell.recur(reset * h, 2, 1)));
  return {(1 - update) * candidate + update * h};
}

Tensors lstm_step(const Cell& cell, Tensor x, const Tensors& states) {
  Tensor all = cell.recur(states[0], 0, 4) + x;
  auto gate = [&](int64_t which, Tensor memory) {
    Tensor sum = cell.gates(all, which);
    return cell.activate(0, cell.node().has_input(7) ? sum + cell.gates(cell.parameter(7), which) * memory : sum);
  };
  Tensor input = gate(0, states[1]), forget = cell.node().flag("input_forget") ? 1 - input : gate(2, states[1]);
  Tensor memory = forget * states[1] + input * cell.activate(1, cell.gates(all, 3));
  return {gate(1, memory) * cell.activate(2, memory, false), memory};
}

/// The outputs of one direction: that of each step, then the last states.
Tensors run_direction(const Call& node, Step step, int64_t direction, bool backwards, Tensor x, const Tensors& first,
                      std::span<const Activation> activations) {
  auto in_order = [&](Tensor sequence) {
    if (!backwards) return sequence;
    return node.has_input(4) ? reverse_sequences(sequence, node.input(4)) : reversed(sequence, 0);
  };
  Tensor weights = transpose(element(node.input(1), 0, direction), {1, 0}), projected = matmul(x, weights);
  if (node.has_input(3)) projected = projected + slice(element(node.input(3), 0, direction), 0, 0, weights.dim(1));
  projected = in_order(projected);
  Tensors results =
      loop(node.builder(), {node.name(), x.dim(0), first}, [&](Builder& body, const Dim& time, const Tensors& states) {
        Tensors next = step(Cell(node, body, direction, activations), element_in(body, projected, 0, time), states);
        next.push_back(next[0]);
        if (!node.has_input(4)) return next;
        Tensor running = unsqueeze(body.capture(node.input(4)), {1}) > time;
        for (size_t i = 0; i < next.size(); ++i) {
          next[i] = where(running, next[i], i < states.size() ? Term(states[i]) : 0);
        }
        return next;
      });
  std::ranges::rotate(results, results.end() - 1);
  results[0] = in_order(results[0]);
  return results;
}

Translation recurrent(Step step, int states, const std::vector<std::string>& defaults) {
  return [=](const Call& node) {
    std::string way = node.choice("direction", {"forward", "reverse", "bidirectional"});
    int64_t directions = way == "bidirectional" ? 2 : 1;
    std::vector<Activation> activations = activations_of(node, defaults, directions);
    auto swapped = [&](Tensor x) { return node.flag("layout") ? move_axis(x, 1, 0) : x; };
    Tensor x = swapped(node.input());
    Shape state_shape{x.dim(1), node.input(2).dim(2)};
    std::vector<Tensors> outputs(1 + states);
    for (int64_t direction = 0; direction < directions; ++direction) {
      Tensors first;
      for (int position = 5; position < 5 + states; ++position) {
        first.push_back(node.has_input(position)
                            ? reshape(element(swapped(node.input(position)), 0, direction), state_shape)
                            : zeros(x, state_shape));
      }
      Tensors results = run_direction(node, step, direction, direction == 1 || way == "reverse", x, first,
                                      std::span(activations).subspan(direction * defaults.size()));
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(results[i]);
    }
    Tensors results{node.flag("layout") ? move_axis(stack(outputs[0], 1), 2, 0) : stack(outputs[0], 1)};
    for (const Tensors& last : std::span(outputs).subspan(1)) results.push_back(swapped(stack(last, 0)));
    return results;
  };
}

Tensors translate_causal_conv(const Call& node) {
  Tensor x = node.input(), weights = node.input(1);
  int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1) fail("its dilation must be positive");
  Dim history = (weights.dim(2) - 1) * dilation;
  Tensor past = node.has_input(3) ? node.input(3) : zeros(x, {x.dim(0), x.dim(1), history});
  for (const Condition& fits : {equal(past.dim(2), history), equal(weights.dim(0), x.dim(1))}) node.require(fits);
  Tensor all = concat({past, x}, 2);
  // Conv would refuse an empty input.
  Tensor y = node.builder().custom({all, weights}, [&](Sizes&, std::span<const Formula> args) {
    return compute(x.shape(), [&](const Index& at) {
      return gamut::reduce(Prim::add, {weights.dim(2)}, [&](const Index& tap) {
        return args[0](at[0], at[1], at[2] + tap[0] * dilation) * args[1](at[1], Dim(0), tap[0]);
      });
    });
  });
  if (node.has_input(2)) y = y + along_axis(node.input(2), y, 1);
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = y * call("sigmoid", {y});
  return {y, slice(all, 2, x.dim(2), history)};
}

Tensors translate_linear_attention(const Call& node) {
  std::string rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  int64_t query_heads = node.required("q_num_heads").i(), key_heads = node.required("kv_num_heads").i();
  int64_t heads = std::max(node.integer("v_num_heads", 0), key_heads), outputs = std::max(heads, query_heads);
  if (std::min(query_heads, key_heads) < 1 || heads % key_heads + outputs % heads + outputs % query_heads != 0) {
    fail("its numbers of heads must be positive, and divide one another");
  }
  Dim batch = node.input().dim(0), length = node.input().dim(1);
  // [batch, time, wanted, size], with each head repeated as needed.
  auto split = [&](int position, const Dim& given, int64_t wanted) {
    Tensor x = node.input(position);
    node.require(equal(x.dim(0), batch));
    node.require(equal(x.dim(1), length));
    Dim size = x.dim(2) / given;
    return reshape(expand(reshape(x, {batch, length, given, 1, size}), {batch, length, given, wanted / given, size}),
                   {batch, length, wanted, size});
  };
  Tensor queries = split(0, query_heads, outputs), keys = split(1, key_heads, heads), values = split(2, heads, heads);
  Dim key_size = keys.dim(3), value_size = values.dim(3);
  queries = reshape(queries, {batch, length, heads, outputs / heads, key_size});
  std::optional<Tensor> decay, rate;
  if (rule.starts_with("gated")) decay = unsqueeze(call("exp", {split(4, heads, heads)}), {4});
  if (rule.ends_with("delta")) rate = unsqueeze(node.input(5), {3, 4});

  Tensor first = node.has_input(3) ? node.input(3) : zeros(keys, {batch, heads, key_size, value_size});
  Tensors results =
      loop(node.builder(), {node.name(), length, {first}}, [&](Builder& body, const Dim& time, const Tensors& carried) {
        auto now = [&](Tensor x) { return element_in(body, x, 1, time); };
        Tensor state = decay ? carried[0] * now(*decay) : carried[0], update = unsqueeze(now(values), {2});
        if (rate) update = now(*rate) * (update - matmul(unsqueeze(now(keys), {2}), state));
        state = state + unsqueeze(now(keys), {3}) * update;
        Tensors next{state, matmul(now(queries), state)};
        if (node.output_count() > 2) next.push_back(state);
        return next;
      });
  Tensor y = reshape(move_axis(results[1], 0, 1), {batch, length, outputs * value_size});
  y = node.real("scale", 0) != 0 ? y * node.real("scale", 0) : y / call("sqrt", {size_like(y, key_size)});
  DType kept = node.dtype(node.has_input(3) ? 3 : 0);
  Tensors all{cast(node.dtype(), y), cast(kept, results[0])};
  if (results.size() > 2) all.push_back(cast(kept, move_axis(results[2], 0, 1)));
  return all;
}

}  // namespace

Translations recurrent_translations() {
  return {
      {"CausalConvWithState", translate_causal_conv},
      {"LinearAttention", exactly(translate_linear_attention)},
      {"GRU", recurrent(gru_step, 1, {"Sigmoid", "Tanh"})},
      {"LSTM", recurrent(lstm_step, 2, {"Sigmoid", "Tanh", "Tanh"})},
      {"RNN", recurrent(rnn_step, 1, {"Tanh"})},
  };
}

}  // namespace gamut::onnx
