#include <gamut/driver/driver.h>

#include <nanobind/nanobind.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace gamut {
namespace {

namespace nb = nanobind;
using Path = std::filesystem::path;

void stop_if_interrupted(const Progress& /*progress*/) {
  nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

std::string tune_model(const Path& model, Options options) {
  options.progress = stop_if_interrupted;
  return to_json(tune(model, options));
}

std::tuple<int64_t, int64_t, std::vector<std::string>> compile_model(const Path& model, const Options& options) {
  CompileSummary summary = compile(model, options.output, options);
  return {summary.from_log, summary.defaults, summary.warnings};
}

}  // namespace
}  // namespace gamut

NB_MODULE(_compiler, module) {  // NOLINT(performance-unnecessary-value-param): the macro's own signature
  using namespace gamut;
  using Strings = std::vector<std::string>;
  nb::module_::import_("gamut._runtime");  // which translates errors

  nb::class_<Profile>(module, "Profile").def(nb::init<std::string, std::string, std::string>());
  nb::class_<Ranges>(module, "Ranges").def(nb::init<Strings, Strings, Strings, Strings, std::vector<Profile>, bool>());
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def_rw("log", &Options::log)
      .def_rw("budget", &Options::budget)
      .def_rw("trials", &Options::trials)
      .def_rw("seed", &Options::seed)
      .def_rw("output", &Options::output)
      .def_rw("ranges", &Options::ranges)
      .def_rw("threads", &Options::threads)
      .def_rw("target", &Options::target)
      .def_rw("precision", &Options::precision)
      .def_rw("classic", &Options::classic)
      .def_rw("state", &Options::state)
      .def_rw("ignore_padding", &Options::ignore_padding);

  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  module.def("tune", tune_model, Unlocked());
  module.def("compile", compile_model, Unlocked());
  module.def("inspect", [](const Path& model, const Options& options) { return inspect(model, options); }, Unlocked());
  module.def("check", [](const Path& model, const Options& options) { check(model, options); }, Unlocked());
}
