#include <gamut/ir/evaluate.h>
#include <gamut/tuner/spot_check.h>

#include <atomic>

#include "harness.h"

namespace {
std::atomic<int64_t> allocations;
}

// These take the place of the C library's allocator for the whole process, to count its calls.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
extern "C" {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
[[gnu::visibility("default")]] void __sanitizer_malloc_hook(const volatile void*, size_t) { ++allocations; }
#else
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_memalign(size_t, size_t);
[[gnu::visibility("default")]] void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
[[gnu::visibility("default")]] void* calloc(size_t count, size_t size) noexcept {
  return ++allocations, __libc_calloc(count, size);
}
[[gnu::visibility("default")]] void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return ++allocations, __libc_memalign(alignment, size);
}
#endif
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)

namespace gamut {

int64_t allocation_count() { return allocations; }

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "gamut-test-XXXXXX";
  REQUIRE(mkdtemp(name.data()));
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  remove_all(path_, ignored);
}

std::shared_ptr<const Model> compile_and_load(const Module& module, const Options& options) {
  TemporaryFolder folder;
  compile(module, folder / "model.gamut", options);
  return Model::load(folder / "model.gamut");
}

void check_against_evaluator(const Function& function, Session& session, std::span<const Array> inputs) {
  INFO(to_string(bind_inputs(function, inputs)));
  std::vector<Array> got = run(session, inputs), expected = evaluate(function, inputs);
  for (size_t i = 0; i < got.size(); ++i) {
    std::optional<std::string> fault = first_difference(got[i], expected[i]);
    CHECK_MESSAGE(!fault, fmt::format("{}: {}", function.outputs[i].name, fault.value_or("")));
  }
}

}  // namespace gamut
