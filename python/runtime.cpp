#include <gamut/runtime/cpu.h>
#include <gamut/runtime/session.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <deque>

#include "arrays.h"
#include "queue.h"
#include "traffic.h"

namespace gamut {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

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

  nb::dict run(nb::handle feed, nb::handle out) {
    std::vector<DenseArray> arrays = inputs_from(feed);
    std::vector<DLTensor> inputs = map(arrays, view_of), outputs;
    if (!out.is_none()) check_names(out, function_.outputs, "output");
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
      nb::object name = nb::cast(output.name);
      if (!out.is_none() && PySequence_Contains(out.ptr(), name.ptr()) == 1) {
        results[name] = out[name];
        outputs.push_back(view_of(arrays.emplace_back(output_array(output, nb::object(out[name])))));
        continue;
      }
      results[name] = nb::none();  // fixes the order
      void* data = output.computed ? nullptr : add_result(outputs.size()).data();
      outputs.push_back(tensor_view(data, output.dtype, lease.session.output_shape(outputs.size())));
    }
    {
      nb::gil_scoped_release unlocked;
      lease.session.run(inputs, outputs);
    }
    traffic_.count(lease.session.dims());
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

  nb::list traffic() const { return traffic_.shapes(); }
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

  void check_names(nb::handle arrays, const std::vector<TensorInfo>& tensors, std::string_view kind) const {
    if (!nb::hasattr(arrays, "keys"))
      fail("the {}s must be a dict of arrays by name: {}", kind, join(tensors, ", ", &TensorInfo::name));
    for (nb::handle key : arrays) {
      nb::str name(key);
      if (find_named(tensors, name.c_str())) continue;
      auto is_it = [&](const StateInfo& state) { return state.input.name == name.c_str(); };
      if (std::ranges::any_of(function_.state, is_it))
        fail("the session keeps '{}' as state; leave it out", name.c_str());
      throw Error(no_such(kind, name.c_str(), map(tensors, &TensorInfo::name)));
    }
  }

  std::vector<DenseArray> inputs_from(nb::handle feed) const {
    check_names(feed, function_.inputs, "input");
    return map(function_.inputs, [&](const TensorInfo& input) {
      nb::object key = nb::cast(input.name);
      if (PySequence_Contains(feed.ptr(), key.ptr()) != 1) {
        fail("input '{}' is missing; the inputs are: {}", input.name, join(function_.inputs, ", ", &TensorInfo::name));
      }
      return input_array(input, nb::object(feed[key]));
    });
  }

  std::deque<Session> sessions_;
  std::vector<Session*> idle_;
  Queue queue_;
  std::shared_ptr<OutputMemory> output_memory_ = std::make_shared<OutputMemory>();
  const FunctionInfo& function_;
  Traffic traffic_{function_};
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
  module.def(
      "machine",
      [](int threads) { return fmt::format("{}, {}, {} threads", cpu_name(), host_isa(), thread_count(threads)); },
      "All that a build for this machine depends on.");

  nb::class_<PythonSession>(module, "Session",
                            "A loaded model. Calls from several threads overlap, or queue if it keeps state.")
      .def(nb::init<const std::filesystem::path&, int, const std::string&>(), "path"_a, "threads"_a, "function"_a)
      .def(
          "run", &PythonSession::run, "inputs"_a.none(), nb::kw_only(), "out"_a = nb::none(),
          "Calls the model. The arrays that it returns are the caller's. `out` may give arrays to write into, by name.")
      .def("traffic", &PythonSession::traffic,
           "The shapes of the calls so far, the commonest first, for `tune(at=...)`.")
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
