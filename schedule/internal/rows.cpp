#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

Variant make_rows(const Kernel& kernel, int64_t lanes, const Knobs& knobs) {
  Variant variant{split_into_lanes(kernel.stages, lanes, knobs.at("vectors")), {}, {}};

  // A row is a position on the axes that every stage has. Work that is shared along any other is done once a row.
  std::vector<std::string> rows, within;
  std::map<std::string, Dim> held;
  for (const Dim& axis : kernel.output().axes) {
    bool everywhere =
        std::ranges::all_of(kernel.stages, [&](const Stage& stage) { return contains(stage.axes(), axis); });
    (everywhere ? rows : within).push_back(axis.name());
    variant.cuts.push_back(everywhere ? Cut{.block = 1} : Cut{});
    if (everywhere) held[axis.name()] = 1;
  }
  grow_blocks(variant.cuts, kernel, grain_for(kernel, knobs));
  variant.scratch = scratch_for(variant.stages, held);

  Schedule schedule;
  for (const Stage& stage : variant.stages) {
    std::vector<Step>& steps = schedule[stage.name] = lane_steps(stage, lanes);
    std::string last = stage.axes().empty() ? "" : stage.axes().back().name();
    if (stage.name == "out") {
      std::vector<std::string> order = rows;
      order.append_range(within);
      steps.emplace_back(Reorder{order});
    } else if (!rows.empty()) {
      steps.emplace_back(ComputeAt{"out", rows.back()});
    }
    if (last != "lane" && !last.empty() && !contains(rows, last) && !stage.reduces()) {
      vectorize_guarded(steps, last, lanes);
    }
  }
  variant.schedule = [=](const auto&) { return schedule; };
  return variant;
}

}  // namespace

std::optional<Space> match_rows(const Kernel& kernel, const Target& target) {
  return Space{{knob_near("vectors", {1, 2, 4}, 4), grain_knob()},
               product(kernel.output().shape()),
               [=, lanes = lanes_for(kernel, target)](const Knobs& knobs) { return make_rows(kernel, lanes, knobs); }};
}

}  // namespace gamut
