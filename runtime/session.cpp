#include <gamut/runtime/cpu.h>
#include <gamut/runtime/internal/arguments.h>
#include <gamut/runtime/internal/crew.h>
#include <gamut/runtime/session.h>
#include <gamut/support/format.h>

#include <sys/mman.h>

#include <algorithm>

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

struct Session::State {
  State(std::shared_ptr<const Model> loaded, size_t index, int threads)
      : model(std::move(loaded)),
        function(model->manifest().functions[index]),
        plan(model->entry(abi::plan_symbol(index))),
        run(model->entry(abi::run_symbol(index))),
        sizes(1 + function.dims.size(), threads),
        pointers(abi::first_input + function.inputs.size() + function.outputs.size() + function.cells),
        cells(pointers),
        crew(threads, cells) {
    for (const TensorInfo& output : function.outputs) shape_starts.push_back(shape_starts.back() + output.axes.size());
    planned.resize(shape_starts.back());
    pointers[abi::weights] = model->weights_;
    pointers[abi::dims] = dims().data();
    pointers[abi::results] = planned.data();
  }

  int64_t threads() const { return sizes[0]; }
  std::span<int64_t> dims() { return std::span(sizes).subspan(1); }

  std::shared_ptr<const Model> model;
  const FunctionInfo& function;
  abi::HostFunction plan, run;
  Arena arena;
  std::vector<int64_t> sizes;
  std::vector<void*> pointers;
  Cells cells;
  Crew crew;
  /// Whether a run has succeeded since the last plan.
  bool has_results = false;
  /// The results of `plan`, and where each output's shape starts among them.
  std::vector<int64_t> planned;
  std::vector<size_t> shape_starts{abi::first_output_dim};
};

Session::Session(std::shared_ptr<const Model> model, const SessionOptions& options) {
  size_t index = model->function_index(options.function);
  state_ = std::make_unique<State>(std::move(model), index, thread_count(options.threads));
  if (function().max_buffer_bytes >= 0 && function().max_scratch_bytes_per_thread >= 0) {
    state_->arena.reserve(function().max_buffer_bytes + function().max_scratch_bytes_per_thread * state_->threads());
  }
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const FunctionInfo& Session::function() const { return state_->function; }

void Session::plan(std::span<const DLTensor> inputs) {
  State& state = *state_;
  state.has_results = false;
  bind_dims(state.function, inputs, state.dims());
  void* results = state.planned.data();
  if (int32_t status = state.plan(nullptr, &results, state.sizes.data(), 0)) {
    report_failure(state.function, status, state.dims());
  }
}

std::span<const int64_t> Session::output_shape(size_t output) const {
  return std::span(state_->planned).subspan(state_->shape_starts.at(output), function().outputs.at(output).axes.size());
}

std::span<const int64_t> Session::dims() const { return state_->dims(); }

int64_t Session::arena_bytes() const {
  return state_->planned[abi::buffer_bytes] + state_->planned[abi::scratch_bytes_per_thread] * state_->threads();
}

int64_t Session::reserved_bytes() const { return state_->arena.size() + state_->cells.bytes(); }

void Session::run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs) {
  State& state = *state_;
  plan(inputs);
  check_outputs(state.function, inputs, outputs, std::span(state.planned).subspan(abi::first_output_dim));
  state.arena.reserve(arena_bytes());

  int64_t scratch = state.planned[abi::scratch_bytes_per_thread];
  state.pointers[abi::buffers] = state.arena.data() + scratch * state.threads();
  auto address = [&](const DLTensor& tensor) { return tensor.data ? data_of(tensor) : state.arena.data(); };
  std::ranges::transform(outputs, std::ranges::transform(inputs, &state.pointers[abi::first_input], address).out,
                         address);
  for (size_t first = abi::first_input + inputs.size(), i = 0; first + i < state.pointers.size(); ++i) {
    if (i >= outputs.size() || state.function.outputs[i].computed) state.cells.attach(first + i, state.arena.data());
  }
  if (int32_t status =
          state.crew.call(state.run, state.pointers.data(), state.sizes.data(), state.arena.data(), scratch)) {
    report_failure(state.function, status, state.dims());
  }
  state.has_results = true;
}

DLTensor Session::result(size_t output) const {
  const TensorInfo& about = function().outputs.at(output);
  if (!about.computed) {
    fail("output '{}' is in the caller's memory, since its shape does not depend on data", about.name);
  }
  if (!state_->has_results) fail("output '{}' exists only after a run that succeeded", about.name);
  return tensor_view(state_->pointers[abi::first_input + function().inputs.size() + output], about.dtype,
                     output_shape(output));
}

void Session::observe(std::function<void(const KernelEvent&)> observer) { state_->crew.observer = std::move(observer); }

}  // namespace gamut
