#include <gamut/codegen/compiler.h>
#include <gamut/codegen/internal/compile_nest.h>
#include <gamut/codegen/internal/host_program.h>
#include <gamut/codegen/internal/link.h>
#include <gamut/runtime/abi.h>
#include <gamut/runtime/cpu.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/isolate.h>

#include <set>

namespace gamut {
namespace {

constexpr Seconds time_limit{600};

uint64_t aligned(uint64_t offset, uint64_t alignment) { return (offset + alignment - 1) / alignment * alignment; }

/// Where each constant starts among the weights, and then where they end.
std::vector<int64_t> lay_out(const std::vector<Array>& constants) {
  std::vector<int64_t> offsets{0};
  for (const Array& constant : constants) {
    offsets.push_back(offsets.back() + static_cast<int64_t>(aligned(constant.bytes().size(), MemoryPlan::alignment)));
  }
  return offsets;
}

Image plan_image(const Build& build, const Target& target, HostProgram& host) {
  Image image{{GAMUT_VERSION, target.isa, {}, build.notes}, "", build.program.constants};
  for (size_t i = 0; i < build.program.kernels.size(); ++i) {
    add_launcher(host, i, build.program.kernels[i], build.implementations[i]);
  }
  std::vector<int64_t> offsets = lay_out(image.constants);
  for (size_t i = 0; i < build.program.routines.size(); ++i) {
    image.manifest.functions.push_back(add_entries(host, i, build, offsets));
  }
  return image;
}

}  // namespace

Implementation implement(const Space& space, const Dispatch& dispatch) {
  return {space.feature,
          map(dispatch, [&](const DispatchEntry& entry) { return std::pair(entry.up_to, space.make(entry.knobs)); })};
}

Dim scratch_bytes(const Build& build, size_t routine) {
  std::set<Dim> needs;
  for (const KernelCall& call : build.program.routines[routine].calls) {
    for (const auto& choice : build.implementations[call.kernel].variants) {
      auto add = [&](const Variant& variant) {
        needs.insert(in_call(variant.scratch, build.program.kernels[call.kernel], call));
      };
      add(choice.second);
      std::ranges::for_each(choice.second.shortcuts, add);
    }
  }
  const Facts& facts = build.program.routines[routine].signature.facts;
  Dim most = 0;
  // Sizes that are not known on entry are guessed. A kernel that needs more allocates it.
  Bindings guesses;
  for (const Symbol& symbol : facts.symbols()) {
    if (symbol.computed) guesses[symbol.name] = symbol.typical();
  }
  for (const Dim& exact : needs) {
    Dim need = substitute(exact, guesses);
    most = facts.proves(at_most(need, most)) ? most : (facts.proves(at_most(most, need)) ? need : max(most, need));
  }
  return round_up(most, static_cast<int64_t>(abi::page_bytes));
}

void Image::write(const std::function<void(std::string_view)>& sink) const {
  std::string json = encode(manifest);
  std::vector<int64_t> offsets = lay_out(constants);
  abi::Header header{.manifest = {sizeof(abi::Header), json.size()}};
  header.library = {header.manifest.offset + json.size(), library.size()};
  // A line after the last constant lets a vector load run past it.
  header.weights = {aligned(header.library.offset + library.size(), abi::page_bytes),
                    static_cast<uint64_t>(offsets.back() + MemoryPlan::alignment)};

  uint64_t written = 0;
  auto put = [&](uint64_t offset, std::string_view bytes) {
    sink(std::string(offset - written, '\0'));
    sink(bytes);
    written = offset + bytes.size();
  };
  put(0, {reinterpret_cast<const char*>(&header), sizeof header});
  put(header.manifest.offset, json);
  put(header.library.offset, library);
  for (size_t i = 0; i < constants.size(); ++i) put(header.weights.offset + offsets[i], constants[i].bytes());
  put(header.weights.offset + header.weights.size, "");
}

void Compiler::compile_nests(const std::map<std::string, const Nest*>& nests, Deadline deadline) {
  std::vector<Job> jobs = map(nests, [&](const auto& entry) -> Job {
    return [&] { return compile_nest(*entry.second, target_, entry.first); };
  });
  std::vector<Outcome> outcomes = run_isolated(jobs, available_cores(), time_limit, deadline);
  auto outcome = outcomes.begin();
  for (const auto& [symbol, nest] : nests) {
    bool made = outcome->done();
    objects_[symbol] = {made,
                        made ? std::move(outcome->text) : fmt::format("{}\n{}", outcome->text, nest->description())};
    ++outcome;
  }
}

std::vector<Compiled> Compiler::compile_each(std::span<const Build> builds, Deadline deadline) {
  std::vector<Compiled> results(builds.size());
  std::vector<HostProgram> hosts(builds.size());
  std::map<std::string, const Nest*> missing;
  for (size_t i = 0; i < builds.size(); ++i) {
    try {
      results[i].image = plan_image(builds[i], target_, hosts[i]);
    } catch (const Error& error) {
      results[i].failure = error.what();
      continue;
    }
    for (const auto& [symbol, nest] : hosts[i].nests) {
      if (!objects_.contains(symbol)) missing.emplace(symbol, &nest);
    }
  }
  compile_nests(missing, deadline);

  std::vector<Job> links;
  links.reserve(builds.size());
  for (size_t i = 0; i < builds.size(); ++i) {
    links.emplace_back([&, i] {
      if (!results[i].image) fail("{}", results[i].failure);
      std::string host_object = host::compile(hosts[i].functions);
      std::vector<std::string_view> objects{host_object};
      for (const auto& entry : hosts[i].nests) {
        const Object& object = objects_.at(entry.first);
        if (!object.made) fail("{}", object.bytes);
        objects.emplace_back(object.bytes);
      }
      return link_library(objects);
    });
  }
  std::vector<Outcome> outcomes = run_isolated(links, available_cores(), time_limit, deadline);
  for (size_t i = 0; i < builds.size(); ++i) {
    std::optional<Image>& image = results[i].image;
    if (image && outcomes[i].done()) {
      image->library = std::move(outcomes[i].text);
    } else {
      results[i] = {std::nullopt, outcomes[i].text};
    }
  }
  return results;
}

Image Compiler::compile(const Build& build, Deadline deadline) {
  Compiled result = std::move(compile_each({&build, 1}, deadline).front());
  if (!result.image) fail("cannot generate code: {}", result.failure);
  return std::move(*result.image);
}

}  // namespace gamut
