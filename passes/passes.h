#pragma once

#include <gamut/ir/graph.h>
#include <gamut/ir/target.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace gamut {

/// Works out every type again from the ranges, so that a pinned dim is a constant everywhere.
Function specialize(const Function& function);
Function eliminate_dead_code(const Function& function);
/// Replaces each call whose arguments are all constants with its value, unless that would be much larger than they are.
Function fold_constants(const Function& function);
/// Gives one spelling to things that have several, and drops calls that change nothing. Results keep their values,
/// except that small powers become products.
Function canonicalize(const Function& function);
Function eliminate_common_subexpressions(const Function& function);

/// Turns the checks on indices that are formulas of sizes into conditions, and notes the inputs that can only be 0.
Function study_indices(const Function& function);

// These three change rounding. They expect canonical calls with no common subexpressions.
Function recognize_layer_norm(const Function& function);
Function recognize_gelu(const Function& function);
Function recognize_attention(const Function& function);

/// Where only a few positions of a result are used, such as a sequence's first or last token, computes only those.
Function narrow_to_slices(const Function& function);

/// Lays out the weights of each product and convolution in panels one vector wide, and images with channels last.
Function pack_weights(const Function& function, const Target& target);
/// Makes one product of the packed ones that project a tensor to queries, keys and values.
Function merge_sibling_products(const Function& function);
/// Stores each attention bias or mask that varies by query with the queries innermost, as that kernel's vectors run.
Function transpose_biases(const Function& function);

// These change what a caller passes or gets.

/// Makes state of the inputs and outputs that flags such as `past.*=present.*` pair up, and moves them to the end.
Module keep_state(Module module, std::span<const std::string> flags);
/// Such flags for the pairs that look like state.
std::vector<std::string> suggest_state(const Function& function);
/// Computes only the positions at which the input `mask` is not 0, and gives zeros at the others. Fails, naming the
/// node, where it cannot prove that those others have no effect. It expects attention to be recognized.
Function ignore_padding(const Function& function, const std::string& mask);

/// A step from a function to one that gives the same results.
struct Pass {
  std::string name;
  std::function<Function(const Function&)> run;
};

/// The passes of a build, in order. `extra` ones run on the recognized graph, before layouts are chosen.
std::vector<Pass> standard_passes(const Target& target, std::span<const Pass> extra = {},
                                  const std::string& padding_mask = "");
/// Those of `available` with these names, in that order.
std::vector<Pass> passes_named(std::span<const Pass> available, std::span<const std::string> names);
/// Runs the passes on each function, and verifies the result.
Module run_passes(Module module, std::span<const Pass> passes);

}  // namespace gamut
