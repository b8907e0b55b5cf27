#include <gamut/codegen/internal/host_program.h>
#include <gamut/runtime/abi.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <ranges>
#include <set>

namespace gamut {
namespace {

using namespace host;

TensorInfo describe_tensor(const std::string& name, const TensorType& type, const Facts& facts) {
  auto describe_axis = [&](const Dim& dim) {
    int64_t symbol = dim.is_symbol() ? &facts.symbol(dim.name()) - facts.symbols().data() : -1;
    return AxisInfo{facts.simplify(dim).constant().value_or(-1), symbol, to_string(dim)};
  };
  return {name, type.dtype, map(type.shape, describe_axis), facts.is_computed(type.shape)};
}

DimInfo describe_dim(const Symbol& symbol, const gamut::Function& signature) {
  DimInfo dim{symbol.name, symbol.bounds.low, symbol.typical(), symbol.bounds.high};
  dim.is_value = symbol.source.has_value();
  dim.computed = symbol.computed;
  if (dim.computed) return dim;
  for (; dim.input < signature.inputs.size(); ++dim.input) {
    const Input& input = signature.inputs[dim.input];
    const Shape& shape = input.declared.shape;
    dim.position =
        symbol.source ? symbol.source->element : std::ranges::find(shape, Dim::symbol(symbol.name)) - shape.begin();
    if (symbol.source ? symbol.source->input == input.name : dim.position < std::ssize(shape)) return dim;
  }
  bug("no input sets '{}'", symbol.name);
}

class Entries {
 public:
  Entries(const Build& build, size_t index, std::span<const int64_t> constant_offsets)
      : build_(build), index_(index), constant_offsets_(constant_offsets), info_{routine_.signature.name} {
    for (const Symbol& symbol : facts_.symbols()) {
      // The user's names could clash with those of the host program.
      sizes_.push_back(fmt::format("dim{}", sizes_.size()));
      renaming_.emplace(Dim::symbol(symbol.name), Dim::symbol(sizes_.back()));
      info_.dims.push_back(describe_dim(symbol, routine_.signature));
    }
    for (const Input& input : routine_.signature.inputs) {
      info_.inputs.push_back(describe_tensor(input.name, input.declared, facts_));
    }
    for (const auto& [name, type] : routine_.outputs) info_.outputs.push_back(describe_tensor(name, type, facts_));
    set_state_apart();
  }

  host::Function plan() {
    host::Function function{abi::plan_symbol(index_), sizes_, {}, true};
    function.overflow_status = overflow_failure();
    for (const step::Check& check : routine_.entry_checks) translate(check, function.body);
    Shape results{memory_.bytes(), scratch_bytes(build_, index_)};
    auto largest = [&](const Dim& bytes) {
      // Beyond this, reserving address space for the largest call could fail where the actual calls would fit.
      constexpr int64_t most_reserved = int64_t{1} << 38;
      int64_t most = facts_.bounds(bytes).high;
      return most > most_reserved ? -1 : most;
    };
    info_.max_buffer_bytes = largest(results[abi::buffer_bytes]);
    info_.max_scratch_bytes_per_thread = largest(results[abi::scratch_bytes_per_thread]);
    for (const Dim& size : output_axes()) results.push_back(facts_.is_computed({&size, 1}) ? -1 : size);
    for (int64_t i = 0; i < std::ssize(results); ++i) function.body.emplace_back(Store{{0, 8 * i}, own(results[i])});
    return function;
  }

  host::Function run() {
    host::Function function{abi::run_symbol(index_), sizes_, {}, true};
    Dim offset = 0;
    for (size_t slot = 0; slot < memory_.slots.size(); ++slot) {
      function.body.emplace_back(Let{slot_offset(slot).name(), offset});
      offset = slot_offset(slot) + own(memory_.slots[slot]);
    }
    if (std::ranges::any_of(facts_.symbols(), &Symbol::computed)) function.overflow_status = overflow_failure();
    size_t next = 0;
    function.body.append_range(translate_steps(next));
    int64_t position = abi::first_output_dim;
    for (const Dim& size : output_axes()) {
      if (facts_.is_computed({&size, 1})) function.body.emplace_back(Store{{abi::results, 8 * position}, own(size)});
      ++position;
    }
    info_.cells = memory_.cells;
    info_.calls = map(routine_.calls, [](const KernelCall& call) { return CallInfo{call.kernel, call.origin}; });
    return function;
  }

  const FunctionInfo& info() const { return info_; }

 private:
  static Dim slot_offset(size_t slot) { return Dim::symbol(fmt::format("slot{}", slot)); }
  void set_state_apart() {
    size_t count = routine_.state.size();
    for (const auto& [kept, input, output] :
         std::views::zip(routine_.state, std::span(info_.inputs).last(count), std::span(info_.outputs).last(count))) {
      Room room = kept.room.value_or(Room{-1, 0});
      info_.state.push_back(
          {input, output, describe_tensor("", {f32, kept.first}, facts_).axes, room.axis, room.capacity});
    }
    info_.inputs.resize(info_.inputs.size() - count);
    info_.outputs.resize(info_.outputs.size() - count);
  }

  Dim own(const Dim& dim) const { return substitute(dim, renaming_); }
  Condition own(const Condition& test) const { return {test.relation, own(test.left), own(test.right)}; }

  /// Gives the status for a new failure, which the symbols in `dims` explain.
  int32_t add_failure(std::string message, const Shape& dims) {
    FailureInfo& failure = info_.failures.emplace_back(FailureInfo{std::move(message)});
    for (const std::string& name : symbols_in(dims)) {
      if (const Symbol* symbol = facts_.find(name)) failure.dims.push_back(symbol - facts_.symbols().data());
    }
    return static_cast<int32_t>(info_.failures.size());
  }

  int32_t overflow_failure() {
    Shape given;
    for (const Symbol& symbol : facts_.symbols()) {
      if (!symbol.computed) given.push_back(Dim::symbol(symbol.name));
    }
    return add_failure("the sizes of this call must fit in 64 bits", given);
  }

  Shape output_axes() const {
    Shape axes;
    for (const auto& output : routine_.outputs) axes.append_range(output.second.shape);
    return axes;
  }

  /// From `next` up to the end of the routine or of the loop.
  Block translate_steps(size_t& next) {
    Block block;
    while (next < routine_.steps.size()) {
      const auto& current = routine_.steps[next++];
      if (std::holds_alternative<step::End>(current)) break;
      std::visit(Overloaded{[&](const step::While& loop) {
                              block.emplace_back(While{own(loop.condition), translate_steps(next)});
                            },
                            [](const step::End&) {}, [&](const auto& other) { translate(other, block); }},
                 current);
    }
    return block;
  }

  void translate(const step::Launch& launch, Block& block) {
    const KernelCall& call = routine_.calls[launch.call];
    Invoke invoke{
        false, launcher_name(call.kernel), addresses(call.inputs), {threads()}, static_cast<int64_t>(launch.call)};
    invoke.pointers.push_back(address(call.output, call.output_offset));
    for (const Dim& size : call.sizes) invoke.sizes.push_back(own(size));
    Block steps{invoke};
    if (!call.failure.empty()) steps.emplace_back(CheckFlag{invoke.pointers.back(), add_failure(call.failure, {})});
    block.emplace_back(If{own(call.when), steps, {}});
  }

  void translate(const step::Check& check, Block& block) {
    const Condition& condition = check.condition;
    block.emplace_back(Check{own(condition), add_failure(check.message, {condition.left, condition.right})});
  }

  void translate(const step::Set& set, Block& block) const {
    auto pending = [](size_t i) { return fmt::format("pending{}", i); };
    for (size_t i = 0; i < set.values.size(); ++i) block.emplace_back(Let{pending(i), own(set.values[i])});
    for (size_t i = 0; i < set.values.size(); ++i) {
      block.emplace_back(Let{own(set.symbols[i]).name(), Dim::symbol(pending(i))});
      publish(set.symbols[i], block);
    }
  }

  void translate(const step::Read& read, Block& block) const {
    block.emplace_back(Load{own(read.symbol).name(), address(read.buffer, read.element)});
    publish(read.symbol, block);
  }

  /// Lets the runtime quote the symbol's value.
  void publish(const Dim& symbol, Block& block) const {
    const Symbol* known = facts_.find(symbol.name());
    if (known) block.emplace_back(Store{{abi::dims, 8 * (known - facts_.symbols().data())}, own(symbol)});
  }

  void translate(const step::Write& write, Block& block) const {
    for (int64_t i = 0; i < std::ssize(write.values); ++i) {
      block.emplace_back(Store{address(write.buffer, i), own(write.values[i])});
    }
  }

  void translate(const step::Native& native, Block& block) {
    Shape sizes{static_cast<int64_t>(native.builtin), static_cast<int64_t>(native.dtype)};
    sizes.append_range(native.sizes);
    request(offsetof(abi::Services, builtin), native.buffers, sizes, block);
  }

  void translate(const step::Reserve& reserve, Block& block) {
    request(offsetof(abi::Services, reserve), {}, {cell(reserve.buffer), bytes(reserve.buffer, reserve.elements)},
            block);
  }

  void translate(const step::Copy& copy, Block& block) {
    request(offsetof(abi::Services, copy), {copy.from, copy.to}, {bytes(copy.to, copy.elements)}, block);
  }

  void translate(const step::Swap& swap, Block& block) {
    request(offsetof(abi::Services, swap), {}, {cell(swap.a), cell(swap.b)}, block);
  }

  void request(size_t service, const std::vector<size_t>& buffers, const Shape& sizes, Block& block) {
    if (out_of_memory_ == 0) out_of_memory_ = add_failure("this call ran out of memory", {});
    block.emplace_back(
        Request{service, addresses(buffers), map(sizes, [&](const Dim& size) { return own(size); }), out_of_memory_});
  }

  Dim bytes(size_t buffer, const Dim& elements) const {
    return elements * byte_size(routine_.buffers[buffer].type.dtype);
  }
  int64_t cell(size_t buffer) const { return static_cast<int64_t>(address(buffer, 0).pointer); }
  std::vector<Address> addresses(const std::vector<size_t>& buffers) const {
    return map(buffers, [&](size_t buffer) { return address(buffer, 0); });
  }

  Address address(size_t index, const Dim& elements) const {
    const Buffer& buffer = routine_.buffers[index];
    Dim offset = own(bytes(index, elements));
    size_t first_output = abi::first_input + routine_.signature.inputs.size();
    switch (buffer.kind) {
      case Buffer::Kind::input: return {abi::first_input + buffer.index, offset};
      case Buffer::Kind::output: return {first_output + buffer.index, offset};
      case Buffer::Kind::constant: return {abi::weights, offset + constant_offsets_[buffer.index]};
      case Buffer::Kind::view: return address(buffer.index, buffer.offset + elements);
      default:
        if (buffer.grows) return {first_output + routine_.outputs.size() + memory_.slot_of[index], offset};
        return {abi::buffers, offset + slot_offset(memory_.slot_of[index])};
    }
  }

  const Build& build_;
  size_t index_;
  const Routine& routine_ = build_.program.routines[index_];
  const MemoryPlan& memory_ = build_.memory[index_];
  const Facts& facts_ = routine_.signature.facts;
  std::span<const int64_t> constant_offsets_;
  FunctionInfo info_;
  std::vector<std::string> sizes_{threads().name()};
  Substitution renaming_;
  int32_t out_of_memory_ = 0;
};

}  // namespace

FunctionInfo add_entries(HostProgram& program, size_t index, const Build& build,
                         std::span<const int64_t> constant_offsets) {
  Entries entries(build, index, constant_offsets);
  program.functions.push_back(entries.plan());
  program.functions.push_back(entries.run());
  return entries.info();
}

}  // namespace gamut
