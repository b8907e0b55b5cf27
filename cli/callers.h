#pragma once

#include <gamut/support/isolate.h>
#include <gamut/tuner/arrays.h>

namespace gamut::cli {

/// Shapes that scatter about each dim's opt, as the lengths of real texts do about their median.
std::vector<Bindings> draw_shapes(const Function& signature);

struct Served {
  /// Of every call, waiting for a core included.
  std::vector<double> seconds;
  Seconds elapsed;
};

/// Has each of `callers` threads send the calls of `stream` to a copy of `session`, one after another, for `time`.
Served serve_callers(const Session& session, std::span<const std::vector<Array>> stream, int callers, Seconds time);

}  // namespace gamut::cli
