#pragma once

#include <gamut/codegen/compiler.h>
#include <gamut/runtime/session.h>

namespace gamut {

/// Loads an image without it touching the disk.
std::shared_ptr<const Model> load_image(const Image& image);

/// Views that last as long as the arrays do.
std::vector<DLTensor> views_of(std::span<const Array> arrays);

/// Zeroed arrays for the results of a call with these inputs. Those whose shapes depend on data have no memory.
std::vector<Array> outputs_for(Session& session, std::span<const Array> inputs);

/// One call.
std::vector<Array> run(Session& session, std::span<const Array> inputs);

/// Inputs for a call at `shape`, as `random_array` makes them, except for integers that set a shape.
std::vector<Array> random_inputs(const Function& function, const Bindings& shape, uint64_t seed = 0);
/// The same with every other integer 1, so that masks hide nothing and the call does all its work.
std::vector<Array> make_up_inputs(const Function& function, const Bindings& shape);

}  // namespace gamut
