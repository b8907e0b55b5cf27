#pragma once

#include <gamut/ir/graph.h>
#include <gamut/ir/stages.h>
#include <gamut/support/builtins.h>

#include <string>
#include <vector>

namespace gamut {

/// Stages over flat input buffers, with sizes of their own, s0, s1, ... A dense layer sees one number of rows where
/// the model has batch * length, so equal layers share a kernel, as do equal layers of different models.
struct Kernel {
  Stages stages;
  /// Where the last stage's elements go in the output buffer.
  Shape strides;
  std::vector<DType> inputs;
  /// With bounds that cover every call.
  std::vector<Symbol> sizes;
  /// The operators that it computes, for people.
  std::string summary;
  /// The inputs that hold dense, learned-looking constants, with which a product may round as a fast algorithm does.
  std::vector<size_t> learned{};
  /// Those of them that are packed matrices, with rows and columns all of about one size.
  std::vector<size_t> balanced{};

  const Formula& output() const { return stages.back().formula; }
  /// What it computes, as text. Kernels with equal structure are interchangeable.
  std::string structure() const;
  /// A rough count of arithmetic operations.
  Dim work() const;
  /// Roughly how many bytes it reads and writes, counting each once.
  Dim traffic() const;
};

struct Buffer {
  enum class Kind : uint8_t { input, output, constant, temporary, view };
  Kind kind;
  /// Its place among the function's inputs or outputs, or among the program's constants. For a view, the buffer that it
  /// is part of.
  size_t index = 0;
  TensorType type;
  /// Whether its memory comes from `step::Reserve`, and is not planned on entry.
  bool grows = false;
  /// Of a view, in elements.
  Dim offset{};

  Dim bytes() const { return type.size() * byte_size(type.dtype); }
};

struct KernelCall {
  size_t kernel = 0;
  /// For each of the kernel's sizes, its value in terms of the function's symbols.
  Shape sizes{};
  std::vector<size_t> inputs{};
  size_t output = 0;
  /// In elements.
  Dim output_offset{};
  std::string origin{};
  /// If not empty, the kernel gives one bool, and the call fails with this message unless that is true.
  std::string failure{};
  /// The call is made only if this holds.
  Condition when{};
  /// What is known where it is made, which in the body of a loop is more than the routine's facts say.
  std::shared_ptr<const Facts> facts{};
};

/// What a routine does, in order. Buffers and calls are given by their places in it.
namespace step {

struct Launch {
  size_t call;
};

struct Native {
  Builtin builtin;
  DType dtype;
  Shape sizes;
  /// The arguments, then the result.
  std::vector<size_t> buffers;
};

/// Ends the call with `message` unless the condition holds.
struct Check {
  Condition condition;
  std::string message;
};

/// Gives all the symbols new values at once.
struct Set {
  Shape symbols, values;
};

/// Sets a symbol to an element of an i64 buffer.
struct Read {
  Dim symbol;
  size_t buffer;
  int64_t element;
};

/// Fills an i64 buffer.
struct Write {
  size_t buffer;
  Shape values;
};

/// Makes room in a buffer that grows, keeping what it holds.
struct Reserve {
  size_t buffer;
  Dim elements;
};

struct Copy {
  size_t from, to;
  Dim elements;
};

/// Exchanges the memory of two buffers that grow.
struct Swap {
  size_t a, b;
};

/// Repeats the steps up to its `End`.
struct While {
  Condition condition;
};

struct End {};

using Any = std::variant<Launch, Native, Check, Set, Read, Write, Reserve, Copy, Swap, While, End>;

}  // namespace step

/// Space that is left along one axis of a tensor, so that it can grow there without moving.
struct Room {
  int64_t axis, capacity;

  Shape around(Shape shape) const {
    shape[axis] = capacity;
    return shape;
  }
  bool operator==(const Room&) const = default;
};

/// A tensor that a session keeps from call to call.
struct KeptTensor {
  /// The shape of the zeros that it starts as. Each size is a number, or a symbol that the caller's inputs set.
  Shape first;
  /// Whether a call only adds to its end. It then does so in place, given room.
  bool appended = false;
  std::optional<Room> room{};
};

/// A function as a sequence of kernel calls and the steps between them.
struct Routine {
  /// The function's name, inputs and sizes, those of its loops included, without its calls.
  Function signature;
  std::vector<std::pair<std::string, TensorType>> outputs{};
  std::vector<Buffer> buffers{};
  std::vector<KernelCall> calls{};
  /// Made before any memory is given.
  std::vector<step::Check> entry_checks{};
  std::vector<step::Any> steps{};
  /// For each of the signature's kept inputs.
  std::vector<KeptTensor> state{};

  size_t base_of(size_t buffer) const {
    return buffers[buffer].kind == Buffer::Kind::view ? buffers[buffer].index : buffer;
  }
};

struct Program {
  std::vector<Kernel> kernels;
  std::vector<Array> constants;
  std::vector<Routine> routines;
};

/// Where a routine's temporary buffers lie in its arena. Slots follow each other at the sizes of the actual call, so
/// that a small call uses only the start of the arena.
struct MemoryPlan {
  static constexpr int64_t alignment = 64;
  /// The size of each slot in bytes, a multiple of the alignment.
  Shape slots;
  /// By buffer, for the temporary ones. For one that grows, it is a cell outside the arena.
  std::vector<size_t> slot_of;
  size_t cells = 0;

  Dim bytes() const;
};

/// A dim over the kernel's sizes as one over the symbols of the function that makes this call.
Dim in_call(const Dim& dim, const Kernel& kernel, const KernelCall& call);
/// The kernel's sizes in this call, when the function's symbols have the values `sizes`.
Bindings sizes_of_call(const Kernel& kernel, const KernelCall& call, const Bindings& sizes);

}  // namespace gamut
