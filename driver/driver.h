#pragma once

#include <gamut/ir/builder.h>
#include <gamut/passes/passes.h>
#include <gamut/tuner/log_tools.h>
#include <gamut/tuner/tuner.h>

#include <filesystem>

/// The library's main calls. Each throws `Error` for bad input.
namespace gamut {

/// A model: a module, or the path of an ONNX file or of text IR (`.gir`).
class Source {
 public:
  // NOLINTBEGIN(google-explicit-constructor): any of these is a model
  Source(Module module) : model_(std::move(module)) {}
  Source(Function function) : model_(Module(std::move(function))) {}
  Source(std::filesystem::path path) : model_(std::move(path)) {}
  Source(const std::string& path) : model_(std::filesystem::path(path)) {}
  Source(const char* path) : model_(std::filesystem::path(path)) {}
  // NOLINTEND(google-explicit-constructor)

  /// The module, narrowed to `ranges`.
  Module load(const Ranges& ranges = {}) const;
  /// Empty for a module.
  std::filesystem::path path() const;

 private:
  std::variant<Module, std::filesystem::path> model_;
};

struct Options {
  /// The tuning log. `tune` needs one; without one, `compile` uses the default schedules.
  std::filesystem::path log{};
  /// Wall time for all of `tune`.
  Seconds budget{60};
  /// The most schedules that `tune` tries.
  std::optional<int64_t> trials{};
  uint64_t seed = 0;
  /// If given, `tune` also compiles to this file.
  std::filesystem::path output{};
  Ranges ranges{};
  /// What to tune for, and whose choices to take from the log. 0 for every core that the process may use.
  int threads = 0;
  /// "host", "avx2" or "avx512".
  std::string target = "host";
  std::string precision = "f32";
  /// Rules out algorithms that save multiplications, and so round differently.
  bool classic = false;
  /// Inputs that the session keeps, each with the output that replaces it, as in `past.*=present.*`.
  std::vector<std::string> state{};
  /// An input, [batch, length], that is 0 at the positions whose outputs are unused. Those come back as zeros.
  std::string ignore_padding{};
  /// Passes of one's own, which run after the built-in patterns are recognized.
  std::vector<Pass> passes{};
  /// Templates of one's own, which are tried before the built-in ones.
  std::vector<Template> templates{};
  std::function<void(const Progress&)> progress{};
};

/// Where the kernels' schedules came from.
struct CompileSummary {
  int64_t from_log = 0, defaults = 0;
  std::vector<std::string> warnings{};
};

struct TuneSummary {
  Tuning tuning;
  Seconds elapsed;
  /// If `Options::output` was given.
  std::optional<CompileSummary> compiled{};
  std::vector<std::string> warnings{};
};

/// Writes one `.gamut` file, whole or not at all. It measures nothing.
CompileSummary compile(const Source& source, const std::filesystem::path& output, const Options& options = {});

/// Measures schedules across the ranges, and adds the trials and the choices to the log.
TuneSummary tune(const Source& source, const Options& options);

struct CheckedShape {
  std::string function;
  Bindings shape;
  /// Whether the outputs were compared too, with the graph as it was before any pass. Only small calls are.
  bool end_to_end = false;
};

/// Compiles the model and runs it across its range, comparing each kernel with the reference evaluator at sampled
/// points. Fails, naming the first kernel or output that differs.
std::vector<CheckedShape> check(const Source& source, const Options& options = {});

/// Describes a model or a `.gamut` file, as JSON that docs/command-line.md explains.
std::string inspect(const Source& source, const Options& options = {});

/// The module after the passes of these names, or with no list after all the standard ones.
Module optimize(const Source& source, const Options& options = {},
                const std::optional<std::vector<std::string>>& passes = {});

/// The inputs, ranges and conditions of a compiled model's function, with nothing that it computes.
Function signature_of(const Manifest& manifest, size_t function);

std::string to_json(const TuneSummary& summary);

}  // namespace gamut
