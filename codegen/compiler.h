#pragma once

#include <gamut/runtime/manifest.h>
#include <gamut/schedule/template.h>
#include <gamut/support/isolate.h>

#include <functional>
#include <map>

namespace gamut {

/// A kernel's variants, each for the values of `feature` up to a bound. The last takes all the rest.
struct Implementation {
  Dim feature;
  std::vector<std::pair<int64_t, Variant>> variants;
};

Implementation implement(const Space& space, const Dispatch& dispatch);

/// All that a compiled file is made from.
struct Build {
  Program program;
  /// For each kernel.
  std::vector<Implementation> implementations;
  /// For each routine.
  std::vector<MemoryPlan> memory;
  std::string notes{};
};

/// The scratch memory that each thread needs in a routine, in terms of its symbols.
Dim scratch_bytes(const Build& build, size_t routine);

/// The contents of a `.gamut` file.
struct Image {
  Manifest manifest;
  std::string library;
  std::vector<Array> constants;

  /// Passes the bytes of the file to `sink`, piece by piece.
  void write(const std::function<void(std::string_view)>& sink) const;
};

/// An image, or why its code could not be made.
struct Compiled {
  std::optional<Image> image;
  std::string failure;
};

/// Turns builds into machine code, on all cores. It keeps each object that it makes, so that what was measured is
/// what is linked.
class Compiler {
 public:
  explicit Compiler(Target target) : target_(std::move(target)) {}

  /// One result for each build. A build that fails does not affect the others.
  std::vector<Compiled> compile_each(std::span<const Build> builds, Deadline deadline = never);
  /// Fails if the code cannot be made.
  Image compile(const Build& build, Deadline deadline = never);

  const Target& target() const { return target_; }

 private:
  struct Object {
    bool made;
    /// Or why it was not.
    std::string bytes;
  };

  void compile_nests(const std::map<std::string, const Nest*>& nests, Deadline deadline);

  Target target_;
  std::map<std::string, Object> objects_;
};

}  // namespace gamut
