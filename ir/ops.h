#pragma once

#include <gamut/ir/op.h>
#include <gamut/support/builtins.h>

/// The operators that are not pointwise. Each `Prim` is an operator too, as are relu, sigmoid, gelu and gelu_tanh.
/// Axes may count from the end.
namespace gamut::ops {

struct Cast {
  static constexpr std::string_view name = "cast";
  DType to = f32;
  /// Whether it keeps the bits, and not the value.
  bool bits = false;
  static void fields(auto& op, auto&& f) { f("to", op.to), f("bits", op.bits); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

/// A user's own operator. An index that cannot be proved in range is checked on each call.
struct Custom {
  static constexpr std::string_view name = "custom";
  std::optional<Formula> formula;
  static void fields(auto& op, auto&& f) { f("formula", op.formula); }
  Formula operator()(Sizes& sizes, std::span<const Formula> args) const;
};

// Moving data

/// Sizes as data: an i64 vector.
struct DimValues {
  static constexpr std::string_view name = "dims";
  Shape values;
  static void fields(auto& op, auto&& f) { f("values", op.values); }
  Formula operator()(Sizes& sizes) const;
};

/// The i64 vector 0, 1, ..., `size` - 1.
struct Iota {
  static constexpr std::string_view name = "iota";
  Dim size;
  static void fields(auto& op, auto&& f) { f("size", op.size); }
  Formula operator()(Sizes& sizes) const;
};

struct Reshape {
  static constexpr std::string_view name = "reshape";
  Shape shape;
  static void fields(auto& op, auto&& f) { f("shape", op.shape); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

/// Axis `i` of the result is axis `order[i]` of the argument.
struct Transpose {
  static constexpr std::string_view name = "transpose";
  Axes order;
  static void fields(auto& op, auto&& f) { f("order", op.order); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

/// `size` elements along `axis`, from `start`, `step` apart.
struct Slice {
  static constexpr std::string_view name = "slice";
  int64_t axis = 0;
  Dim start, size;
  int64_t step = 1;
  static void fields(auto& op, auto&& f) {
    f("axis", op.axis), f("start", op.start), f("size", op.size), f("step", op.step);
  }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

/// Broadcasts its argument with `shape`.
struct Expand {
  static constexpr std::string_view name = "expand";
  Shape shape;
  static void fields(auto& op, auto&& f) { f("shape", op.shape); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

/// Its argument, in a buffer of its own. This is how a pass fixes a layout, since views are never stored.
struct Store {
  static constexpr std::string_view name = "store";
  /// The axes that come last in memory. The others keep their order.
  Axes inner;
  static void fields(auto& op, auto&& f) { f("inner", op.inner); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

struct Concat {
  static constexpr std::string_view name = "concat";
  int64_t axis = 0;
  static void fields(auto& op, auto&& f) { f("axis", op.axis); }
  Formula operator()(Sizes& sizes, std::span<const Formula> parts) const;
};

/// The three gathers have ONNX's meanings. A negative index counts from the end.
struct Gather {
  static constexpr std::string_view name = "gather";
  int64_t axis = 0;
  static void fields(auto& op, auto&& f) { f("axis", op.axis); }
  Formula operator()(Sizes& sizes, const Formula& x, const Formula& indices) const;
};

struct GatherElements {
  static constexpr std::string_view name = "gather_elements";
  int64_t axis = 0;
  static void fields(auto& op, auto&& f) { f("axis", op.axis); }
  Formula operator()(Sizes& sizes, const Formula& x, const Formula& indices) const;
};

struct GatherND {
  static constexpr std::string_view name = "gather_nd";
  int64_t batch_axes = 0;
  static void fields(auto& op, auto&& f) { f("batch_axes", op.batch_axes); }
  Formula operator()(Sizes& sizes, const Formula& x, const Formula& indices) const;
};

// Reductions and products

/// Combines the elements along `axes`, which stay with size 1. `kind` is sum, mean, product, min or max.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  std::string kind = "sum";
  Axes axes;
  static void fields(auto& op, auto&& f) { f("kind", op.kind), f("axes", op.axes); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

struct Softmax {
  static constexpr std::string_view name = "softmax";
  Axes axes{-1};
  bool log = false;
  static void fields(auto& op, auto&& f) { f("axes", op.axes), f("log", op.log); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

/// Gives `axes` a mean of 0 and a variance of 1, with no scale or bias. Without `center` it is RMS normalization.
struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  Axes axes{-1};
  double epsilon = 1e-5;
  bool center = true;
  static void fields(auto& op, auto&& f) { f("axes", op.axes), f("epsilon", op.epsilon), f("center", op.center); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

/// The product of the last two axes. The axes before them broadcast.
struct MatMul {
  static constexpr std::string_view name = "matmul";
  static void fields(auto& /*op*/, auto&& /*f*/) {}
  Formula operator()(Sizes& sizes, const Formula& a, const Formula& b) const;
};

/// Cuts [..., k, n] matrices into panels of `width` columns, [..., ceil(n / width), k, width], padded with zeros.
struct PackWeights {
  static constexpr std::string_view name = "pack_weights";
  int64_t width = 1;
  static void fields(auto& op, auto&& f) { f("width", op.width); }
  Formula operator()(Sizes& sizes, const Formula& weights) const;
};

/// `matmul` by a packed matrix that had `columns` columns, and may be stored in a narrower type.
struct PackedMatMul {
  static constexpr std::string_view name = "packed_matmul";
  int64_t columns = 0;
  static void fields(auto& op, auto&& f) { f("columns", op.columns); }
  Formula operator()(Sizes& sizes, const Formula& a, const Formula& panels) const;
};

/// softmax(scale * matmul(queries, keys) + bias) times values. The keys are [..., width, length]; bias is optional.
/// After it may come a mask and a filler, which stands for the scaled product wherever the mask is false.
struct Attention {
  static constexpr std::string_view name = "attention";
  double scale = 1;
  /// Whether a query whose softmax is NaN, as a wholly masked one's is, gives zeros.
  bool zero_if_nan = false;
  static void fields(auto& op, auto&& f) { f("scale", op.scale), f("zero_if_nan", op.zero_if_nan); }
  Formula operator()(Sizes& sizes, std::span<const Formula> args) const;
};

// Sliding windows, over tensors laid out as [batch, channels, spatial axes...]

struct Window {
  /// One for each spatial axis.
  Axes strides, dilations;
  /// Before each spatial axis, then after each.
  Shape pads;
  static void fields(auto& op, auto&& f) { f("strides", op.strides), f("dilations", op.dilations), f("pads", op.pads); }
  /// Fails unless it is valid for this many spatial axes.
  void check(size_t rank) const;
};

/// The weights are [outputs, channels / groups, window...], or with `outputs_last` [channels / groups, window...,
/// outputs].
struct Conv {
  static constexpr std::string_view name = "conv";
  Window window;
  int64_t groups = 1;
  bool outputs_last = false;
  static void fields(auto& op, auto&& f) {
    Window::fields(op.window, f), f("groups", op.groups), f("outputs_last", op.outputs_last);
  }
  Formula operator()(Sizes& sizes, const Formula& x, const Formula& weights) const;
};

/// `conv` by packed matrices [groups, window * channels / groups, columns]. It gives [batch, groups, columns, ...].
struct PackedConv {
  static constexpr std::string_view name = "packed_conv";
  Window window;
  Shape size;
  int64_t columns = 0;
  /// If not 0, the matrices' rows go through the window for this many channels at a time.
  int64_t block = 0;
  static void fields(auto& op, auto&& f) {
    Window::fields(op.window, f), f("size", op.size), f("columns", op.columns), f("block", op.block);
  }
  Formula operator()(Sizes& sizes, const Formula& x, const Formula& panels) const;
};

/// Puts zeros before each spatial axis, then after each.
struct Pad {
  static constexpr std::string_view name = "pad";
  Shape pads;
  static void fields(auto& op, auto&& f) { f("pads", op.pads); }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

/// `kind` is max, sum, mean, or padded_mean, which counts padding as zeros.
struct Pool {
  static constexpr std::string_view name = "pool";
  std::string kind = "max";
  Axes size;
  Window window;
  /// Whether a last window that overhangs the padding counts.
  bool round_up = false;
  static void fields(auto& op, auto&& f) {
    f("kind", op.kind), f("size", op.size), Window::fields(op.window, f), f("round_up", op.round_up);
  }
  Formula operator()(Sizes& sizes, const Formula& x) const;
};

// Operators with no formula

/// One of `builtin_names`. support/builtins.h says what each takes and gives.
struct Native {
  static constexpr std::string_view name = "native";
  std::string kind = "running_sum";
  Dim count;
  static void fields(auto& op, auto&& f) { f("kind", op.kind), f("count", op.count); }
  TensorType operator()(Sizes& checks, std::span<const TensorType> args) const;
  gamut::Builtin builtin() const;
  /// Those of a `BuiltinCall`.
  Shape sizes(std::span<const TensorType> args) const;
};

/// Gives the computed dim `size` the value of one element of its argument, for the calls that follow. It is never
/// dropped as unused.
struct Measure {
  static constexpr std::string_view name = "measure";
  Dim size;
  int64_t element = 0;
  static void fields(auto& op, auto&& f) { f("size", op.size), f("element", op.element); }
  TensorType operator()(Sizes& sizes, std::span<const TensorType> args) const;
};

/// Calls `body` up to `limit` times, with its dim `counter` counting from 0. The body's first `carried` outputs become
/// its inputs in the next iteration, and its other outputs are collected. It gives the last values of `own_sizes`.
struct Loop {
  static constexpr std::string_view name = "loop";
  Body body;
  std::string counter;
  Dim limit;
  int64_t carried = 0;
  /// Whether the loop also ends when its first carried value, an i64, is not positive.
  bool conditional = false;
  static void fields(auto& op, auto&& f) {
    f("counter", op.counter), f("limit", op.limit), f("carried", op.carried), f("conditional", op.conditional),
        f("body", op.body);
  }
  TensorType operator()(Sizes& sizes, std::span<const TensorType> args) const;
  /// The counter, then each axis of a carried input that is a dim of the body alone, and so may change.
  Shape own_sizes(const Facts& outer) const;
  /// What the carried `tensors` set those after the counter to.
  Shape values_of(const Shape& own, std::span<const TensorType> tensors) const;
};

/// The elements that a loop carried or collected in one of its body's outputs. Their number is checked on each call.
struct Result {
  static constexpr std::string_view name = "result";
  int64_t output = 0;
  DType dtype = f32;
  Shape shape;
  static void fields(auto& op, auto&& f) { f("output", op.output), f("dtype", op.dtype), f("shape", op.shape); }
  TensorType operator()(Sizes& sizes, std::span<const TensorType> args) const;
};

}  // namespace gamut::ops
