#include <gamut/frontend/onnx.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>
#include <gamut/tuner/representatives.h>

#include <set>

#include "loaded.h"
#include "npy.h"

namespace gamut::cli {
namespace {

Bindings sizes_in(const Loaded& loaded, const std::string& text) {
  Bindings sizes = parse_shape(loaded.signature.facts, text).sizes;
  for (const DimInfo& dim : loaded.session.function().dims) {
    if (sizes.contains(dim.name)) check_in_range(loaded.session.function(), dim, sizes.at(dim.name));
  }
  return sizes;
}

std::vector<Array> read_inputs(std::span<const Input> inputs, const std::vector<std::string>& flags) {
  std::map<std::string, std::filesystem::path> paths;
  for (const std::string& flag : flags) {
    auto input = std::ranges::find_if(inputs, [&](const Input& one) { return flag.starts_with(one.name + "="); });
    if (input == inputs.end()) {
      fail("--input {}: expected NAME=FILE.npy, but {}", flag,
           no_such("input", flag.substr(0, flag.find('=')), map(inputs, &Input::name)));
    }
    paths[input->name] = flag.substr(input->name.size() + 1);
  }
  return map(inputs, [&](const Input& input) {
    if (!paths.contains(input.name)) fail("input '{0}' is missing; add --input {0}=FILE.npy", input.name);
    const std::filesystem::path& path = paths.at(input.name);
    return strcasecmp(path.extension().c_str(), ".pb") == 0 ? read_onnx_tensor(path) : read_npy(path);
  });
}

}  // namespace

Loaded::Loaded(const Arguments& given)
    : arguments(given),
      model(Model::load(arguments.model)),
      session(model, {arguments.options.threads, arguments.function}),
      signature(signature_of(model->manifest(), model->function_index(arguments.function))) {}

std::vector<Bindings> Loaded::shapes() const {
  const Facts& facts = signature.facts;
  std::vector<Bindings> given = map(arguments.shapes, [&](const std::string& text) { return sizes_in(*this, text); }),
                        shapes;
  if (given.empty() && arguments.sweep.empty()) return map(typical_shapes(signature), &TypicalShape::sizes);
  if (arguments.sweep.empty()) return map(given, [&](const Bindings& fixed) { return complete_shape(facts, fixed); });

  const Symbol& swept = facts.symbol(arguments.sweep);
  if (swept.computed) fail("the model computes '{}', so it cannot be swept", swept.name);
  constexpr int64_t reach_if_unbounded = 8;
  int64_t last = swept.is_bounded() ? swept.bounds.high : reach_if_unbounded * swept.typical();
  std::set<int64_t> sizes{std::min(std::max<int64_t>(swept.bounds.low, 1), last), swept.typical(), last};
  for (int64_t size = 1; size < last; size *= 2) sizes.insert(std::max(size, *sizes.begin()));
  for (Bindings fixed : given.empty() ? std::vector<Bindings>(1) : given) {
    fixed.erase(swept.name);
    for (int64_t size : sizes) {
      Bindings shape = complete_shape(facts, fixed, {{swept.name, size}});
      if (!contains(shapes, shape)) shapes.push_back(shape);
    }
  }
  return shapes;
}

std::vector<std::vector<Array>> Loaded::calls() const {
  if (!arguments.inputs.empty()) return {read_inputs(signature.given_inputs(), arguments.inputs)};
  return map(shapes(), [&](const Bindings& shape) { return make_up_inputs(signature, shape); });
}

}  // namespace gamut::cli
