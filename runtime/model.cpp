#include <gamut/runtime/cpu.h>
#include <gamut/runtime/model.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

#include <dlfcn.h>

#include <cstring>

namespace gamut {
namespace {

std::string_view section_of(const Mapping& file, abi::Section section) {
  if (section.offset > file.size() || section.size > file.size() - section.offset) {
    fail("it is truncated at {} bytes; copy or compile it again", file.size());
  }
  return file.bytes().substr(section.offset, section.size);
}

bool has_magic(const Mapping& file) { return file.bytes().starts_with({abi::magic.data(), abi::magic.size()}); }

abi::Header header_of(const Mapping& file) {
  abi::Header header;
  if (!has_magic(file)) fail("it is not a compiled model; make one with `gamut compile`");
  std::memcpy(&header, section_of(file, {0, sizeof header}).data(), sizeof header);
  if (header.version != abi::format_version) {
    fail("it has format version {}, and this gamut reads version {}; upgrade gamut", header.version,
         abi::format_version);
  }
  section_of(file, header.weights);
  return header;
}

template <class Read>
auto reading(const std::filesystem::path& path, Read read) {
  Mapping file = Mapping::of_file(path);
  try {
    abi::Header header = header_of(file);
    return read(file, header, decode_manifest(section_of(file, header.manifest)));
  } catch (const Error& error) {
    fail("cannot load {}: {}", path.string(), error.what());
  }
}

}  // namespace

bool is_compiled_model(const std::filesystem::path& path) {
  return path.extension() == ".gamut" || (!path.empty() && has_magic(Mapping::of_file(path)));
}

Manifest read_manifest(const std::filesystem::path& path) {
  return reading(path, [](Mapping&, const abi::Header&, Manifest manifest) { return manifest; });
}

std::shared_ptr<const Model> Model::load(const std::filesystem::path& path) {
  return reading(path, [](Mapping& file, const abi::Header& header, Manifest manifest) {
    if (!cpu_supports(manifest.isa)) {
      fail("it needs {}, which this CPU lacks; compile it here, or with another --target", manifest.isa);
    }
    std::shared_ptr<Model> model(new Model);
    model->manifest_ = std::move(manifest);
    model->weights_ = file.data() + header.weights.offset;
    // The dynamic loader reuses a library by its path, so each load gets a private copy of the code with a path of its
    // own.
    model->library_file_ = memory_file(section_of(file, header.library));
    model->file_ = std::move(file);
    // Kernels call a few functions of libm, which a host program may not have in its global scope.
    [[maybe_unused]] static void* const libm = dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
    void* library = dlopen(model->library_file_.path().c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library) fail("{}", dlerror());
    model->library_ = {library, dlclose};
    return model;
  });
}

size_t Model::function_index(std::string_view name) const {
  const std::vector<FunctionInfo>& functions = manifest_.functions;
  if (name.empty() && !functions.empty()) return 0;
  if (const FunctionInfo* found = find_named(functions, name)) return found - functions.data();
  throw Error(no_such("function", name, map(functions, &FunctionInfo::name)));
}

abi::HostFunction Model::entry(const std::string& symbol) const {
  void* address = dlsym(library_.get(), symbol.c_str());
  if (!address) fail("the compiled model is damaged: it has no {}", symbol);
  return reinterpret_cast<abi::HostFunction>(address);
}

}  // namespace gamut
