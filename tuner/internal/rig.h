#pragma once

#include <gamut/codegen/compiler.h>
#include <gamut/runtime/session.h>
#include <gamut/support/isolate.h>
#include <gamut/tuner/log.h>
#include <gamut/tuner/representatives.h>
#include <gamut/tuner/spot_check.h>

namespace gamut {

/// Random data for measuring, shared by all kernels.
class DataPool {
 public:
  DataPool(const Program& program, uint64_t seed);

  /// The same memory each time, so it is as warm as an activation is. Each `slot` gets other values.
  Array warm(DType dtype, Spread spread, int64_t size, size_t slot);
  /// The next part of a region as large as the model's weights, so it is as cold as they are.
  Array cold(DType dtype, Spread spread, int64_t size);

  std::mt19937_64 random;

 private:
  Array view(DType dtype, Spread spread, int64_t start, int64_t size);

  int64_t weight_bytes_ = 0, cursor_bytes_ = 0;
  std::map<std::pair<DType, Spread>, Array> pools_;
};

/// What the rigs of all kernels share.
struct Workshop {
  Compiler& compiler;
  DataPool data;
  int threads;
  /// Work that is under way then ends with `OutOfTime`.
  Deadline deadline;
  /// By template, then by kernel: how its most useful candidate so far differs from its default.
  std::map<std::string, std::map<const Kernel*, Knobs>> improvements{};
};

/// Runs the variants of one kernel in other processes, as small compiled models.
class Rig {
 public:
  using Record = std::function<void(std::vector<Trial>)>;

  /// `sample` is where it tries which data suit the kernel.
  Rig(const Kernel& kernel, const Space& space, Workshop& shop, const Representative& sample);

  /// Compiles the candidates, and checks each one's output at these sizes. Records a trial for each that fails.
  void screen(std::span<const Knobs> candidates, std::span<const Representative> at, const Record& record);

  /// Times the candidates in turn with each other for about `time` at each size. The first is the yardstick.
  /// Records a trial for each candidate as soon as a size is done. All must have passed `screen` there.
  void race(std::span<const Knobs> candidates, std::span<const Representative> at, Seconds time, const Record& record);

 private:
  /// A model that calls each candidate once.
  Build build(std::span<const Knobs> candidates) const;
  /// Its inputs: the sizes, then the kernel's inputs for each call.
  std::vector<Array> inputs(const Representative& at, size_t calls, bool cold) const;
  /// Inputs, and what they should give.
  using Check = std::pair<std::vector<Array>, SpotCheck>;
  Check check_for(const Representative& at) const;
  std::string first_fault(const Image& image, std::span<const Representative> at) const;
  /// The samples of each call.
  std::vector<std::vector<double>> time_at(Session& session, size_t calls, const Representative& at,
                                           Seconds time) const;

  const Kernel& kernel_;
  const Space& space_;
  Workshop& shop_;
  Spread spread_;
  /// By sizes.
  std::map<Bindings, Check> checks_;
};

}  // namespace gamut
