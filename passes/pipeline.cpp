#include <gamut/passes/passes.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>
#include <gamut/support/text.h>

namespace gamut {

namespace {

Function run_with_bodies(Function function, const Pass& pass) {
  for (Node& node : function.nodes) {
    for (Attribute& attribute : node.op.attributes) {
      Body* body = std::get_if<Body>(&attribute.value);
      if (body) *body = std::make_shared<const Function>(run_with_bodies(**body, pass));
    }
  }
  return pass.run(function);
}

}  // namespace

std::vector<Pass> standard_passes(const Target& target, std::span<const Pass> extra, const std::string& padding_mask) {
  std::vector<Pass> passes{
      {"dead-code", eliminate_dead_code},
      {"specialize", specialize},
      {"fold-constants", fold_constants},
      {"canonicalize", canonicalize},
      {"common-subexpressions", eliminate_common_subexpressions},
      {"indices", study_indices},
      {"layer-norm", recognize_layer_norm},
      {"gelu", recognize_gelu},
      {"attention", recognize_attention},
      {"narrow", narrow_to_slices},
  };
  passes.append_range(extra);
  passes.push_back({"pack-weights", [=](const Function& function) { return pack_weights(function, target); }});
  passes.push_back({"merge-siblings", merge_sibling_products});
  if (!padding_mask.empty()) {
    passes.push_back(
        {"ignore-padding", [=](const Function& function) { return ignore_padding(function, padding_mask); }});
  }
  passes.push_back({"transpose-biases", transpose_biases});
  return passes;
}

std::vector<Pass> passes_named(std::span<const Pass> available, std::span<const std::string> names) {
  return map(names, [&](const std::string& name) {
    if (const Pass* pass = find_named(available, name)) return *pass;
    throw Error(no_such("pass", name, map(available, &Pass::name)));
  });
}

Module run_passes(Module module, std::span<const Pass> passes) {
  for (Function& function : module.functions) {
    for (const Pass& pass : passes) function = run_with_bodies(std::move(function), pass);
    verify(function);
  }
  return module;
}

}  // namespace gamut
