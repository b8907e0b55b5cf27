#include <gamut/runtime/cpu.h>
#include <gamut/support/format.h>
#include <gamut/support/text.h>

#include <cpuid.h>
#include <sched.h>

#include <array>
#include <cstdio>
#include <memory>

namespace gamut {
namespace {

/// The words of one of the kernel's small files, if it is there. A stream would bring in all of C++'s locales.
std::vector<std::string> words_in(const std::filesystem::path& path) {
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  std::vector<std::string> words;
  for (std::array<char, 4096> word{}; file && std::fscanf(file.get(), "%4095s", word.data()) == 1;) {
    words.emplace_back(word.data());
  }
  return words;
}

}  // namespace

bool cpu_supports(std::string_view isa) {
  // These builtins check that the operating system saves the wide registers, too.
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (isa == "avx2") return avx2;
  return isa == "avx512" && avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}

std::string host_isa() {
  for (const char* isa : {"avx512", "avx2"}) {
    if (cpu_supports(isa)) return isa;
  }
  fail("this CPU has no AVX2, which gamut needs");
}

// CPUID has no bit for this. It holds from Zen 3 on, and no earlier CPU of AMD's has these instructions.
bool cpu_has_spare_adders() { return __builtin_cpu_is("amd") && __builtin_cpu_supports("vaes"); }

std::string cpu_name() {
  constexpr unsigned first_brand_leaf = 0x80000002;
  std::array<unsigned, 13> words{};
  for (size_t leaf = 0; leaf < 3; ++leaf) {
    unsigned* four = &words[4 * leaf];
    __get_cpuid(first_brand_leaf + leaf, four, four + 1, four + 2, four + 3);
  }
  std::string brand = reinterpret_cast<const char*>(words.data());
  brand.erase(brand.find_last_not_of(' ') + 1);
  // Virtual machines often give one brand to several generations.
  __get_cpuid(1, words.data(), &words[1], &words[2], &words[3]);
  unsigned id = words[0];
  return fmt::format("{} (family {}, model {})", brand, (id >> 8 & 0xf) + (id >> 20 & 0xff),
                     (id >> 4 & 0xf) | (id >> 12 & 0xf0));
}

int cores_in_quota(const std::filesystem::path& root) {
  int64_t cores = INT32_MAX;
  // Each line is number:controllers:path. Every group on that path may set a limit.
  for (const std::string& line : words_in(root / "proc/self/cgroup")) {
    std::filesystem::path group = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (bool top = false; !top; group = group.parent_path()) {
      top = !group.has_relative_path();
      std::vector<std::string> limit;
      if (line.starts_with("0::")) {
        limit = words_in(root / "sys/fs/cgroup" / group.relative_path() / "cpu.max");
      } else if (line.contains(":cpu,") || line.contains(":cpu:")) {
        std::filesystem::path folder = root / "sys/fs/cgroup/cpu" / group.relative_path();
        limit = words_in(folder / "cpu.cfs_quota_us");
        limit.append_range(words_in(folder / "cpu.cfs_period_us"));
      }
      if (limit.size() != 2) continue;
      int64_t quota = parse_number<int64_t>(limit[0]).value_or(0), period = parse_number<int64_t>(limit[1]).value_or(0);
      if (quota > 0 && period > 0) cores = std::min(cores, (quota + period - 1) / period);
    }
  }
  return static_cast<int>(cores);
}

int available_cores() {
  static const int quota = cores_in_quota("/");
  cpu_set_t allowed;
  return std::min(sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1, quota);
}

int thread_count(int requested) {
  constexpr int most = 1024;
  if (requested < 0 || requested > most) {
    fail("threads must be from 1 to {}, or 0 for every core, not {}", most, requested);
  }
  return requested == 0 ? available_cores() : requested;
}

}  // namespace gamut
