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

/// One call. If `inputs` go on to give the state, so do the results.
std::vector<Array> run(Session& session, std::span<const Array> inputs);

/// A call that can be made again and again, for timing.
class Rehearsal {
 public:
  /// `inputs` may go on to give the state.
  Rehearsal(Session& session, std::vector<Array> inputs);
  Rehearsal(Rehearsal&&) = default;

  /// Needed again only after another rehearsal has used the session.
  void load_state() const;
  void run() const { session_.rehearse(given_, results_); }

 private:
  Session& session_;
  std::vector<Array> inputs_, outputs_;
  std::vector<DLTensor> given_, results_;
};

/// Inputs for a call at `shape`, as `random_array` makes them, except for integers that set a shape.
std::vector<Array> random_inputs(const Function& function, const Bindings& shape, uint64_t seed = 0);
/// The same with each input's `sample` for every other integer, so that the call does all its work.
std::vector<Array> make_up_inputs(const Function& function, const Bindings& shape);

}  // namespace gamut
