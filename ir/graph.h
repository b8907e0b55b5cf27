#pragma once

#include <gamut/ir/op.h>

#include <deque>
#include <string>
#include <vector>

namespace gamut {

/// A node's place in its function.
using NodeId = int;

struct Node {
  enum class Kind : uint8_t { input, constant, call };
  Kind kind = Kind::call;
  TensorType type;
  Op op{};
  std::vector<NodeId> args{};
  /// The user's name for it, which messages quote.
  std::string origin{};
  /// Of a constant.
  Array data{};
  /// Of a call, unless its operator has none.
  std::shared_ptr<const Formula> formula{};

  /// Such as "node 'encoder/Add_3'".
  std::string describe() const;
  /// The message for a call whose data indexes out of range.
  std::string index_error() const;
};

struct Input {
  std::string name;
  NodeId node = 0;
  /// Each axis is a number or a symbol. A pinned symbol stays here, though the node's type has its value.
  TensorType declared;
  /// ONNX's labels for the axes, such as DATA_BATCH. May be empty.
  std::vector<std::string> denotations{};
  /// What tools fill it with, if it holds integers or bools: 1, so that a mask hides nothing, unless it cannot be.
  int64_t sample = 1;
};

struct Output {
  std::string name;
  NodeId node = 0;
};

/// Sizes that calls often have, for some or all of the symbols.
struct TypicalShape {
  Bindings sizes;
  double weight = 1;
};

/// A graph of calls, in which every node comes after its arguments.
struct Function {
  std::string name = "main";
  Facts facts{};
  std::vector<TypicalShape> typical{};
  std::vector<Input> inputs{};
  std::vector<Output> outputs{};
  std::deque<Node> nodes{};
  /// Whether it is the body of a loop. That shares the symbols around it, and its inputs may have any sizes.
  bool nested = false;
  /// How many of the last inputs a session keeps. After each call, the last outputs take their places.
  size_t state = 0;

  std::span<const Input> given_inputs() const { return std::span(inputs).first(inputs.size() - state); }
  std::span<const Input> kept_inputs() const { return std::span(inputs).last(state); }
  std::span<const Output> kept_outputs() const { return std::span(outputs).last(state); }
};

/// Functions that are compiled into one file, where equal constants are stored once.
struct Module {
  std::vector<Function> functions;

  Module() = default;
  Module(Function function) { add(std::move(function)); }  // NOLINT(google-explicit-constructor)
  void add(Function function);
};

bool same_type(const Facts& facts, const TensorType& a, const TensorType& b);

/// Fails, naming the node, unless the function is well formed and each call has the type that its operator gives.
void verify(const Function& function);

/// The symbols' values on entry to a call with these inputs. Fails if the function does not take them.
Bindings bind_inputs(const Function& function, std::span<const Array> inputs);

/// Sizes for all symbols, with guesses for the computed ones, that a call may have: those in `fixed`, and the others as
/// near to `wanted`, or else to their typical sizes, as the conditions allow.
Bindings complete_shape(const Facts& facts, const Bindings& fixed, const Bindings& wanted = {});

}  // namespace gamut
