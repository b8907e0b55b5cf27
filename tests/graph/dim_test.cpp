#include <gamut/ir/facts.h>

#include <random>

#include "testing.h"

using namespace gamut;

namespace {

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): that would fail the tests, as it should
const Dim n = Dim::symbol("n"), m = Dim::symbol("m");

Facts facts_with(const Range& n_range, const Range& m_range) {
  Facts facts;
  for (const auto& [name, range] : {std::pair("n", n_range), std::pair("m", m_range)}) {
    facts.declare({.name = name});
    facts.restrict(name, range, "the test");
  }
  return facts;
}

/// A random expression, and its value worked out without the normal form.
struct Sample {
  Dim dim;
  std::function<int64_t(const Bindings&)> value;
};

Sample random_dim(std::mt19937& random, int depth, std::span<const Dim> leaves) {
  if (depth == 0 || random() % 5 == 0) {
    int64_t number = static_cast<int64_t>(random() % 11) - 2;
    if (random() % 3 == 0) return {number, [=](const Bindings&) { return number; }};
    const Dim& leaf = leaves[random() % leaves.size()];
    return {leaf, [=](const Bindings& at) { return at.at(leaf.name()); }};
  }
  Sample a = random_dim(random, depth - 1, leaves), b = random_dim(random, depth - 1, leaves);
  auto both = [&](const Dim& dim, int64_t (*combine)(int64_t, int64_t)) {
    return Sample{dim, [=](const Bindings& at) { return combine(a.value(at), b.value(at)); }};
  };
  static constexpr auto floor_divide = [](int64_t x, int64_t y) {
    return y == 0 ? 0 : static_cast<int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
  };
  switch (random() % 7) {
    case 0: return both(a.dim + b.dim, [](int64_t x, int64_t y) { return x + y; });
    case 1: return both(a.dim - b.dim, [](int64_t x, int64_t y) { return x - y; });
    case 2: return both(a.dim * b.dim, [](int64_t x, int64_t y) { return x * y; });
    case 3: return both(a.dim / b.dim, floor_divide);
    case 4: return both(a.dim % b.dim, [](int64_t x, int64_t y) { return x - floor_divide(x, y) * y; });
    case 5: return both(min(a.dim, b.dim), [](int64_t x, int64_t y) { return std::min(x, y); });
    default: return both(max(a.dim, b.dim), [](int64_t x, int64_t y) { return std::max(x, y); });
  }
}

Condition random_condition(std::mt19937& random, std::span<const Dim> leaves) {
  return {static_cast<Condition::Relation>(random() % 3), random_dim(random, 2, leaves).dim,
          random_dim(random, 1, leaves).dim};
}

}  // namespace

TEST_CASE("equal polynomials have one form") {
  CHECK((n + 1) * (n - 1) == n * n - 1);
  CHECK((4 * n + 6) / 2 == 2 * n + 3);
  CHECK(n / 2 / 3 == n / 6);
  CHECK(n / 8 * 8 + n % 8 == n);
  CHECK(to_string(n % 32) == "n % 32");
  CHECK(to_string(2 * m * n - (n + 1) / 2) == "2*m*n - ((n + 1) / 2)");
}

TEST_CASE("arithmetic that overflows is an error") {
  check_mentions(error_of([] { (n * INT64_MAX) * 2; }), {"overflows"});
  check_mentions(error_of([] { evaluate(n * n * n, {{"n", INT32_MAX}}); }), {"overflows"});
}

TEST_CASE("the prover uses ranges, loop extents and conditions") {
  Facts facts = facts_with({.min = 1, .max = 32}, {.min = 1, .max = 512});
  Dim i = Dim::variable("i", n), j = Dim::variable("j", m);
  CHECK(facts.simplify((i * m + j) / m) == i);
  CHECK(facts.simplify(min(m, 512)) == m);
  CHECK(facts.proves(at_most(m, n * m)));
  CHECK_FALSE(facts.proves(at_most(n, m)));
  CHECK(facts.bounds(3 * n * m).high == 3 * 32 * 512);

  facts.require(at_most(n * m, 4096));
  CHECK(facts.bounds(3 * n * m + m).high == 3 * 4096 + 512);

  facts = facts_with({}, {});
  facts.require(equal(n % 32, 0));
  CHECK(facts.proves(equal(n / 16 * 16, n)));
  CHECK_FALSE(facts.proves(equal(n % 64, 0)));
}

TEST_CASE("conditions narrow ranges, but never past a stated size") {
  Facts facts = facts_with({}, {.min = 4, .max = 16});
  facts.require({Condition::Relation::equal, n, m, "node 'join'"});
  CHECK(facts.symbol("n").bounds == Interval{4, 16});
  CHECK(facts.simplify(m) == n);
  check_mentions(error_of([&] { facts.require({Condition::Relation::at_most, 7, m, "node 'wide'"}); }),
                 {"'m' cannot be 4", "node 'wide'", "7 to 16"});
}

TEST_CASE("the simplifier and the prover agree with brute force") {
  std::mt19937 random(7);
  int proved = 0, refuted = 0, simplified = 0;
  for (int round = 0; round < 4000; ++round) {
    int64_t n_low = random() % 4, m_low = random() % 4, n_high = n_low + random() % 7, m_high = m_low + random() % 7;
    Facts facts = facts_with({n_low, {}, n_high}, {m_low, {}, m_high}).without_stated_sizes();
    std::array leaves{n, m, Dim::variable("i", n)};
    Condition given = round % 2 == 0 ? equal(0, 0) : random_condition(random, std::span(leaves).first(2));
    bool possible = error_of([&] { facts.require(given); }) == "(no error)";

    Sample sample = random_dim(random, 3, leaves);
    Condition claim = random_condition(random, leaves);
    Dim simple = possible ? facts.simplify(sample.dim) : 0;
    Interval bounds = possible ? facts.bounds(sample.dim) : Interval{};
    bool proves = possible && facts.proves(claim), refutes = possible && facts.refutes(claim);
    proved += proves;
    refuted += refutes;
    simplified += possible && simple != sample.dim;
    INFO(fmt::format("n = {}:{}, m = {}:{}, given {}; dim {}; claim {}", n_low, n_high, m_low, m_high, given,
                     sample.dim, claim));

    bool sound = true;
    for (Bindings at{{"n", n_low}}; at["n"] <= n_high; ++at["n"]) {
      for (at["m"] = m_low; at["m"] <= m_high; ++at["m"]) {
        if (!given.holds(at)) continue;
        sound = sound && possible && facts.admits(at);
        for (at["i"] = 0; sound && at["i"] < at["n"]; ++at["i"]) {
          int64_t value = sample.value(at);
          sound = evaluate(sample.dim, at) == value && evaluate(simple, at) == value && bounds.low <= value &&
                  value <= bounds.high && !(claim.holds(at) ? refutes : proves);
        }
      }
    }
    REQUIRE(sound);
  }
  // A prover that never answered would be sound too.
  CHECK(std::min({proved, refuted, simplified}) > 500);
}
