#include <gamut/runtime/cpu.h>
#include <gamut/support/isolate.h>
#include <gamut/tuner/internal/peak.h>

#include <array>
#include <future>

namespace gamut {
namespace {

/// Enough independent sums to fill two pipes.
constexpr int chains = 12, steps = 1 << 18;

template <class Vector>
[[gnu::always_inline]] inline float multiply_add(float seed) {
  std::array<Vector, chains> sums{};
  for (int i = 0; i < chains; ++i) sums[i] += seed * static_cast<float>(i);
  for (int step = 0; step < steps; ++step) {
#pragma GCC unroll chains
    for (Vector& sum : sums) sum = sum * seed + seed;
  }
  float total = 0;
  for (const Vector& sum : sums) total += sum[0] + sum[1];
  return total;
}

using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

[[gnu::target("avx2,fma")]] float narrow(float seed) { return multiply_add<Floats8>(seed); }
[[gnu::target("avx512f")]] float wide(float seed) { return multiply_add<Floats16>(seed); }

}  // namespace

double measure_peak(const Target& target, int threads) {
  auto one_core = [&] {
    constexpr int rounds = 40;
    volatile float value = 0.5F;
    Seconds best = Seconds::max();
    for (int round = 0; round < rounds; ++round) {
      auto start = Clock::now();
      value = (target.isa == "avx512" ? wide : narrow)(value) * 0 + 0.5F;
      best = std::min<Seconds>(best, Clock::now() - start);
    }
    return 2.0 * chains * steps * static_cast<double>(target.lanes(f32)) / best.count();
  };
  std::vector<std::future<double>> cores(std::min(threads, available_cores()));
  for (std::future<double>& core : cores) core = std::async(std::launch::async, one_core);
  double total = 0;
  for (std::future<double>& core : cores) total += core.get();
  return total;
}

}  // namespace gamut
