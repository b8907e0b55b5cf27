#include <gamut/runtime/cpu.h>
#include <gamut/runtime/internal/arguments.h>
#include <gamut/runtime/internal/crew.h>
#include <gamut/runtime/internal/kept_state.h>
#include <gamut/runtime/session.h>
#include <gamut/support/format.h>

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <ranges>

namespace gamut {
namespace {

constexpr int64_t huge_page = 2 << 20;

/// Scratch for each thread, then the buffers. It starts on a huge page, so that a small call touches only one.
class Arena {
 public:
  void reserve(int64_t bytes) {
    if (bytes <= size_ && data_) return;
    pages_ = Mapping::reserve(bytes + 2 * huge_page);
    madvise(pages_.data(), pages_.size(), MADV_HUGEPAGE);
    data_ = pages_.data() + (-reinterpret_cast<uintptr_t>(pages_.data()) & (huge_page - 1));
    size_ = (bytes + huge_page - 1) / huge_page * huge_page;
  }

  char* data() const { return data_; }
  int64_t size() const { return size_; }

 private:
  Mapping pages_;
  char* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace

struct Session::Parts {
  Parts(std::shared_ptr<const Model> loaded, size_t index, int threads)
      : model(std::move(loaded)),
        function(model->manifest().functions[index]),
        plan(model->entry(abi::plan_symbol(index))),
        run(model->entry(abi::run_symbol(index))),
        sizes(1 + function.dims.size(), threads),
        pointers(first_output() + function.outputs.size() + function.state.size() + function.cells),
        cells(pointers),
        crew(threads, cells),
        kept(function) {
    for (const TensorInfo& output : function.outputs) shape_starts.push_back(shape_starts.back() + output.axes.size());
    for (const StateInfo& one : function.state) shape_starts.push_back(shape_starts.back() + one.output.axes.size());
    planned.resize(shape_starts.back());
    pointers[abi::weights] = model->weights_;
    pointers[abi::dims] = dims().data();
    pointers[abi::results] = planned.data();
  }

  int64_t threads() const { return sizes[0]; }
  std::span<int64_t> dims() { return std::span(sizes).subspan(1); }

  size_t first_output() const { return abi::first_input + function.inputs.size() + function.state.size(); }
  std::span<const int64_t> output_shape(size_t output) const {
    return std::span(planned).first(shape_starts.at(output + 1)).subspan(shape_starts[output]);
  }

  void point_at_state() {
    for (const auto& [i, one] : std::views::enumerate(function.state)) {
      size_t output = function.outputs.size() + i;
      pointers[abi::first_input + function.inputs.size() + i] = kept.view(i).data;
      if (!one.output.computed) pointers[first_output() + output] = kept.next(i, output_shape(output));
    }
  }

  /// State whose size depends on data is computed in a cell, which the next call needs again.
  void collect_state() {
    for (const auto& [i, one] : std::views::enumerate(function.state)) {
      if (!one.output.computed) continue;
      size_t output = function.outputs.size() + i;
      DLTensor value = tensor_view(pointers[first_output() + output], one.output.dtype, output_shape(output));
      std::memcpy(kept.next(i, output_shape(output)), value.data, bytes_of(value));
    }
  }

  std::shared_ptr<const Model> model;
  const FunctionInfo& function;
  abi::HostFunction plan, run;
  Arena arena;
  std::vector<int64_t> sizes;
  std::vector<void*> pointers;
  Cells cells;
  Crew crew;
  KeptState kept;
  /// Whether a run has succeeded since the last plan.
  bool has_results = false;
  /// The results of `plan`, and where each output's shape starts among them.
  std::vector<int64_t> planned;
  std::vector<size_t> shape_starts{abi::first_output_dim};
};

Session::Session(std::shared_ptr<const Model> model, const SessionOptions& options) {
  size_t index = model->function_index(options.function);
  parts_ = std::make_unique<Parts>(std::move(model), index, thread_count(options.threads));
  if (function().max_buffer_bytes >= 0 && function().max_scratch_bytes_per_thread >= 0) {
    parts_->arena.reserve(function().max_buffer_bytes + function().max_scratch_bytes_per_thread * parts_->threads());
  }
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const FunctionInfo& Session::function() const { return parts_->function; }

void Session::plan(std::span<const DLTensor> inputs) {
  Parts& parts = *parts_;
  parts.has_results = false;
  parts.kept.check_room();
  bind_dims(parts.function, inputs, parts.dims());
  parts.kept.bind(parts.dims());
  void* results = parts.planned.data();
  if (int32_t status = parts.plan(nullptr, &results, parts.sizes.data(), 0)) {
    report_failure(parts.function, status, parts.dims());
  }
}

std::span<const int64_t> Session::output_shape(size_t output) const { return parts_->output_shape(output); }

std::span<const int64_t> Session::dims() const { return parts_->dims(); }

int64_t Session::arena_bytes() const {
  return parts_->planned[abi::buffer_bytes] + parts_->planned[abi::scratch_bytes_per_thread] * parts_->threads();
}

int64_t Session::reserved_bytes() const { return parts_->arena.size() + parts_->cells.bytes(); }

void Session::run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs) {
  rehearse(inputs, outputs);
  parts_->kept.commit();
}

void Session::rehearse(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs) {
  Parts& parts = *parts_;
  plan(inputs);
  check_outputs(parts.function, inputs, outputs, std::span(parts.planned).subspan(abi::first_output_dim));
  parts.arena.reserve(arena_bytes());

  int64_t scratch = parts.planned[abi::scratch_bytes_per_thread];
  parts.pointers[abi::buffers] = parts.arena.data() + scratch * parts.threads();
  auto address = [&](const DLTensor& tensor) { return tensor.data ? data_of(tensor) : parts.arena.data(); };
  std::span<void*> pointers = parts.pointers;
  for (size_t cell = parts.first_output(); cell < pointers.size(); ++cell) parts.cells.attach(cell, parts.arena.data());
  std::ranges::transform(inputs, pointers.begin() + abi::first_input, address);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!parts.function.outputs[i].computed) pointers[parts.first_output() + i] = address(outputs[i]);
  }
  parts.point_at_state();
  if (int32_t status =
          parts.crew.call(parts.run, parts.pointers.data(), parts.sizes.data(), parts.arena.data(), scratch)) {
    report_failure(parts.function, status, parts.dims());
  }
  parts.collect_state();
  parts.has_results = true;
}

DLTensor Session::result(size_t output) const {
  const TensorInfo& about = function().outputs.at(output);
  if (!about.computed) {
    fail("output '{}' is in the caller's memory, since its shape does not depend on data", about.name);
  }
  if (!parts_->has_results) fail("output '{}' exists only after a run that succeeded", about.name);
  return tensor_view(parts_->pointers[parts_->first_output() + output], about.dtype, output_shape(output));
}

void Session::reset() { parts_->kept.reset(); }

void Session::truncate(std::span<const NamedSize> sizes) { parts_->kept.truncate(sizes); }

Session Session::copy() const {
  Session other(parts_->model, {static_cast<int>(parts_->threads()), function().name});
  other.parts_->kept.assign(parts_->kept);
  return other;
}

int64_t Session::state_size(std::string_view dim) const { return parts_->kept.size_of(dim); }

DLTensor Session::state(size_t tensor) const {
  if (tensor >= function().state.size())
    fail("the state has {} tensors, so none is number {}", function().state.size(), tensor);
  return parts_->kept.view(tensor);
}

void Session::set_state(std::span<const DLTensor> tensors) { parts_->kept.assign(tensors); }

void Session::observe(std::function<void(const KernelEvent&)> observer) { parts_->crew.observer = std::move(observer); }

}  // namespace gamut
