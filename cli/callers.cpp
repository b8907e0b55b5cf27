#include <gamut/support/functional.h>
#include <gamut/tuner/representatives.h>

#include <future>
#include <random>

#include "callers.h"

namespace gamut::cli {
namespace {

/// Rehearsals refer to the session, so a caller stays where it is.
struct Caller {
  Caller(const Session& original, std::span<const std::vector<Array>> stream)
      : session(original.copy()),
        calls(map(stream, [&](const std::vector<Array>& inputs) { return Rehearsal(session, inputs); })) {
    for (size_t call = 0; call < calls.size(); ++call) time(call);  // touches the outputs' pages
  }

  double time(size_t call) {
    calls[call].load_state();
    auto start = Clock::now();
    calls[call].run();
    return Seconds(Clock::now() - start).count();
  }

  std::vector<double> send_until(Deadline end, size_t next) {
    std::vector<double> seconds;
    while (seconds.empty() || Clock::now() < end) seconds.push_back(time(next++ % calls.size()));
    return seconds;
  }

  Session session;
  std::vector<Rehearsal> calls;
};

}  // namespace

std::vector<Bindings> draw_shapes(const Function& signature) {
  constexpr int count = 32;
  constexpr double spread = 0.6;
  std::mt19937_64 random;
  std::lognormal_distribution<double> factor(0, spread);
  std::vector<TypicalShape> typical = typical_shapes(signature);
  std::vector<double> weights = map(typical, &TypicalShape::weight);
  std::discrete_distribution<size_t> choose(weights.begin(), weights.end());
  std::vector<Bindings> shapes;
  while (shapes.size() < count) {
    // One factor for all dims keeps a mask as long as what it masks.
    Bindings wanted = typical[choose(random)].sizes;
    for (double scale = factor(random); auto& [name, size] : wanted) {
      if (size > 1) size = std::llround(std::ceil(static_cast<double>(size) * scale));
    }
    shapes.push_back(complete_shape(signature.facts, {}, wanted));
  }
  return shapes;
}

Served serve_callers(const Session& session, std::span<const std::vector<Array>> stream, int callers, Seconds time) {
  std::deque<Caller> all;
  while (std::ssize(all) < callers) all.emplace_back(session, stream);
  auto start = Clock::now();
  std::vector<std::future<std::vector<double>>> results;
  for (Caller& caller : all) {
    size_t first = results.size() * stream.size() / callers;
    results.push_back(std::async(std::launch::async, &Caller::send_until, &caller, start + time, first));
  }
  Served served;
  for (auto& result : results) served.seconds.append_range(result.get());
  served.elapsed = Clock::now() - start;
  return served;
}

}  // namespace gamut::cli
