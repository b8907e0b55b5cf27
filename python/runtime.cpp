#include <gamut/runtime/session.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <deque>
#include <numeric>

#include "output_memory.h"
#include "queue.h"

namespace gamut {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using DenseArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// NumPy has no bf16 of its own, and cannot export this one, so such arrays cross as their bits.
nb::object numpy_bfloat16() { return nb::module_::import_("ml_dtypes").attr("bfloat16"); }

/// `value` itself if it is dense and aligned, and otherwise a copy that is.
DenseArray dense_array(const TensorInfo& input, nb::handle value) {
  if (input.dtype == DType::bf16 && nb::getattr(value, "dtype", nb::none()).equal(numpy_bfloat16())) {
    DenseArray bits = dense_array({input.name, DType::u16}, value.attr("view")("uint16"));
    std::vector<size_t> shape(bits.shape_ptr(), bits.shape_ptr() + bits.ndim());
    DLDataType dtype = to_dlpack(DType::bf16);
    return {bits.data(), shape.size(), shape.data(), bits.cast(), nullptr, {dtype.code, dtype.bits, dtype.lanes}};
  }
  DenseArray array;
  if (nb::try_cast(value, array, false) &&
      reinterpret_cast<uintptr_t>(array.data()) % std::max<size_t>(array.itemsize(), 1) == 0) {
    return array;
  }
  try {
    nb::object copy = nb::module_::import_("numpy").attr("require")(value, "requirements"_a = "CAE");
    if (nb::try_cast(copy, array, false)) return array;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  }
  fail("input '{}' must be an array of {} in this machine's byte order", input.name, input.dtype);
}

DLTensor view_of(const DenseArray& array) {
  DLTensor view = tensor_view(array.data(), f32, {array.shape_ptr(), array.ndim()});
  view.dtype = {array.dtype().code, array.dtype().bits, array.dtype().lanes};
  return view;
}

/// What an array owns. It may outlive its session.
struct Loan {
  OutputMemory::Block block;
  std::weak_ptr<OutputMemory> lender;

  static void end(void* pointer) noexcept {
    std::unique_ptr<Loan> loan(static_cast<Loan*>(pointer));
    if (auto lender = loan->lender.lock()) lender->give_back(std::move(loan->block));
  }
};

/// An array, and its memory.
std::pair<nb::object, std::span<char>> new_array(const TensorInfo& output, std::span<const int64_t> shape,
                                                 const std::shared_ptr<OutputMemory>& memory) {
  std::vector<size_t> extents(shape.begin(), shape.end());
  size_t bytes =
      std::accumulate(extents.begin(), extents.end(), static_cast<size_t>(byte_size(output.dtype)), std::multiplies());
  OutputMemory::Block block = memory->take(bytes);
  char* data = block.data.get();
  if (!data) fail("out of memory for the {} bytes of output '{}'", bytes, output.name);
  nb::capsule owner(new Loan{std::move(block), memory}, Loan::end);
  DLDataType dtype = to_dlpack(output.dtype == DType::bf16 ? DType::u16 : output.dtype);
  nb::object array = nb::ndarray<nb::numpy>(data, extents.size(), extents.data(), owner, nullptr,
                                            {dtype.code, dtype.bits, dtype.lanes})
                         .cast();
  if (output.dtype == DType::bf16) array = array.attr("view")(numpy_bfloat16());
  return {array, {data, bytes}};
}

/// A loaded model with as many C++ sessions as it has had calls at once, or with one if it keeps state. The GIL guards
/// the idle ones.
class PythonSession {
 public:
  explicit PythonSession(Session first)
      : idle_{&sessions_.emplace_back(std::move(first))}, function_(sessions_.front().function()) {}
  PythonSession(const std::filesystem::path& path, int threads, const std::string& function)
      : PythonSession(Session(Model::load(path), {threads, function})) {}
  PythonSession(const PythonSession&) = delete;
  PythonSession& operator=(const PythonSession&) = delete;

  nb::dict run(nb::handle feed) {
    std::vector<DenseArray> arrays = inputs_from(feed);
    std::vector<DLTensor> inputs = map(arrays, view_of), outputs;
    nb::dict results;
    Lease lease(*this);
    lease.session.plan(inputs);
    output_memory_->start_call();
    auto add_result = [&](size_t i) {
      const TensorInfo& output = function_.outputs[i];
      auto [array, memory] = new_array(output, lease.session.output_shape(i), output_memory_);
      results[nb::cast(output.name)] = array;
      return memory;
    };
    for (const TensorInfo& output : function_.outputs) {
      results[nb::cast(output.name)] = nb::none();  // fixes the order
      void* data = output.computed ? nullptr : add_result(outputs.size()).data();
      outputs.push_back(tensor_view(data, output.dtype, lease.session.output_shape(outputs.size())));
    }
    {
      nb::gil_scoped_release unlocked;
      lease.session.run(inputs, outputs);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!function_.outputs[i].computed) continue;
      std::span<char> memory = add_result(i);
      std::memcpy(memory.data(), lease.session.result(i).data, memory.size());
    }
    return results;
  }

  int64_t arena_bytes(nb::handle feed) {
    std::vector<DenseArray> arrays = inputs_from(feed);
    Lease lease(*this);
    lease.session.plan(map(arrays, view_of));
    return lease.session.arena_bytes();
  }

  void reset() { Lease(*this).session.reset(); }

  void truncate(const nb::args& positional, const nb::kwargs& keywords) {
    if (!positional.empty()) fail("name the dim to truncate, as in truncate(past=10)");
    std::vector<NamedSize> sizes;
    for (auto [name, size] : keywords) {
      NamedSize& one = sizes.emplace_back(nb::borrow<nb::str>(name).c_str(), 0);
      if (!nb::try_cast(size, one.size)) fail("'{}' must be a whole number, not {}", one.name, nb::repr(size).c_str());
    }
    Lease(*this).session.truncate(sizes);
  }

  PythonSession* copy() { return new PythonSession(Lease(*this).session.copy()); }

  nb::dict state_sizes() {
    Lease lease(*this);
    nb::dict sizes;
    for (const StateInfo& state : function_.state) {
      for (const AxisInfo& axis : state.input.axes) {
        if (axis.dim >= 0) sizes[nb::cast(axis.text)] = lease.session.state_size(function_.dims[axis.dim].name);
      }
    }
    return sizes;
  }

  const FunctionInfo& function() const { return function_; }

 private:
  struct Lease {
    explicit Lease(PythonSession& from)
        : owner(from),
          turn(from.function_.state.empty() ? std::unique_lock<std::mutex>() : from.queue_.wait()),
          session(turn ? from.sessions_.front() : from.take_idle()) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      if (!turn) owner.idle_.push_back(&session);
    }

    PythonSession& owner;
    std::unique_lock<std::mutex> turn;
    Session& session;
  };

  Session& take_idle() {
    if (idle_.empty()) return sessions_.emplace_back(sessions_.front().copy());
    Session* session = idle_.back();
    idle_.pop_back();
    return *session;
  }

  std::vector<DenseArray> inputs_from(nb::handle feed) const {
    auto names = [&] { return join(function_.inputs, ", ", &TensorInfo::name); };
    if (!nb::hasattr(feed, "keys")) fail("the inputs must be a dict of arrays by name: {}", names());
    for (nb::handle key : feed) {
      nb::str name(key);
      if (find_named(function_.inputs, name.c_str())) continue;
      auto is_it = [&](const StateInfo& state) { return state.input.name == name.c_str(); };
      if (std::ranges::any_of(function_.state, is_it))
        fail("the session keeps '{}' as state; leave it out", name.c_str());
      fail("there is no input '{}'; the inputs are: {}", name.c_str(), names());
    }
    return map(function_.inputs, [&](const TensorInfo& input) {
      nb::object key = nb::cast(input.name);
      if (PySequence_Contains(feed.ptr(), key.ptr()) != 1) {
        fail("input '{}' is missing; the inputs are: {}", input.name, names());
      }
      return dense_array(input, nb::object(feed[key]));
    });
  }

  std::deque<Session> sessions_;
  std::vector<Session*> idle_;
  Queue queue_;
  std::shared_ptr<OutputMemory> output_memory_ = std::make_shared<OutputMemory>();
  const FunctionInfo& function_;
};

nb::dict describe_tensors(const std::vector<TensorInfo>& tensors) {
  nb::dict all;
  for (const TensorInfo& tensor : tensors) {
    nb::list shape;
    for (const AxisInfo& axis : tensor.axes) shape.append(axis.size >= 0 ? nb::cast(axis.size) : nb::cast(axis.text));
    all[nb::cast(tensor.name)] = nb::make_tuple(to_string(tensor.dtype), nb::tuple(shape));
  }
  return all;
}

nb::dict describe_dims(const PythonSession& session) {
  auto bound = [](int64_t value) { return value == INT64_MAX || value == INT64_MIN ? nb::none() : nb::cast(value); };
  nb::dict all;
  for (const DimInfo& dim : session.function().dims) {
    all[nb::cast(dim.name)] = nb::make_tuple(bound(dim.min), dim.opt, bound(dim.max));
  }
  return all;
}

}  // namespace
}  // namespace gamut

NB_MODULE(_runtime, module) {  // NOLINT(performance-unnecessary-value-param): the macro's own signature
  using namespace gamut;
  nb::exception<Error> error(module, "Error");
  error.attr("__module__") = "gamut";
  error.attr("__doc__") = "Bad input. The message names the cause.";
  module.attr("version") = GAMUT_VERSION;

  nb::class_<PythonSession>(module, "Session",
                            "A loaded model. Calls from several threads overlap, or queue if it keeps state.")
      .def(nb::init<const std::filesystem::path&, int, const std::string&>(), "path"_a, "threads"_a, "function"_a)
      .def("run", &PythonSession::run, "inputs"_a.none(),
           "Calls the model. The arrays that it returns are the caller's.")
      .def("reset", &PythonSession::reset, "Empties the state.")
      .def("truncate", &PythonSession::truncate, "Keeps the first positions of the state, as in truncate(past=10).")
      .def("copy", &PythonSession::copy, nb::rv_policy::take_ownership,
           "A session that goes on from the same state, apart from this one.")
      .def_prop_ro("state_sizes", &PythonSession::state_sizes, "The size of each dim of the state.")
      .def("arena_bytes", &PythonSession::arena_bytes, "inputs"_a.none(),
           "The working memory of a call with these inputs.")
      .def_prop_ro(
          "inputs", [](const PythonSession& session) { return describe_tensors(session.function().inputs); },
          "Each input's type and shape.")
      .def_prop_ro(
          "outputs", [](const PythonSession& session) { return describe_tensors(session.function().outputs); },
          "Each output's type and shape.")
      .def_prop_ro("dims", describe_dims, "Each dim's min, opt and max. None means no bound.");
}
