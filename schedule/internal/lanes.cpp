#include <gamut/schedule/internal/templates.h>
#include <gamut/support/format.h>

namespace gamut {
namespace {

class LaneSplitter {
 public:
  LaneSplitter(int64_t lanes, int64_t vectors) : lanes_(lanes), vectors_(vectors) {}

  void add(const Stage& stage) {
    const Dim* along = stage.reduces() ? &stage.body()->dims.back() : nullptr;
    if (!along || (along->extent().is_constant() && along->extent().offset() < lanes_)) {
      stages.push_back(stage);
      return;
    }
    // What remains after whole steps is added one element at a time, so only a fixed length takes wide steps.
    const Dim& length = along->extent();
    int64_t vectors = vectors_;
    while (vectors > 1 && length / lanes_ % vectors != 0) --vectors;
    int64_t width = lanes_ * vectors;

    Dim lane = Dim::variable("lane", width), step = Dim::variable(along->name(), length / width);
    std::string previous = add_lanes(stage, lane, partial(stage, step, step * width + lane));
    for (int64_t radix = vectors > 1 ? vectors : 4; width > radix; radix = 4) {
      width /= radix;
      lane = Dim::variable("lane", width);
      previous = add_lanes(stage, lane, fold(stage, previous, lane, radix));
    }
    Expr total = fold(stage, previous, Dim::variable("lane", 1), width);
    if (Dim rest = Dim::variable(along->name(), length % (lanes_ * vectors)); rest.extent() != 0) {
      stages.push_back({stage.name + "_rest", {stage.axes(), partial(stage, rest, length - rest.extent() + rest)}});
      total = apply(stage.body()->prim, {total, load(stages.back().name, total.dtype(), stage.axes())});
    }
    stages.push_back({stage.name, {stage.axes(), total}});
  }

  Stages stages;

 private:
  /// The reduction with its last variable replaced by `variable`, and read at `position`.
  static Expr partial(const Stage& stage, const Dim& variable, const Dim& position) {
    Index variables = stage.body()->dims;
    Dim replaced = std::exchange(variables.back(), variable);
    return reduce_over(stage.body()->prim, variables, substitute(stage.body()->args[0], {{replaced, position}}));
  }

  /// Combines `radix` lanes of the stage `source` that lie `lane.extent()` apart.
  static Expr fold(const Stage& stage, const std::string& source, const Dim& lane, int64_t radix) {
    std::function<Expr(int64_t, int64_t)> between = [&](int64_t first, int64_t last) {
      int64_t middle = (first + last) / 2;
      if (middle > first) return apply(stage.body()->prim, {between(first, middle), between(middle, last)});
      Index index = stage.axes();
      index.push_back(lane.extent() == 1 ? first : lane + lane.extent() * first);
      return load(source, stage.formula.dtype(), index);
    };
    return between(0, radix);
  }

  std::string add_lanes(const Stage& stage, const Dim& lane, const Expr& body) {
    Index axes = stage.axes();
    axes.push_back(lane);
    stages.push_back({fmt::format("{}_by{}", stage.name, lane.extent()), {axes, body}});
    return stages.back().name;
  }

  int64_t lanes_, vectors_;
};

}  // namespace

Stages split_into_lanes(const Stages& stages, int64_t lanes, int64_t vectors) {
  LaneSplitter splitter(lanes, vectors);
  for (const Stage& stage : stages) splitter.add(stage);
  return splitter.stages;
}

std::vector<Step> lane_steps(const Stage& stage, int64_t lanes) {
  if (stage.axes().empty() || stage.axes().back().name() != "lane") return {};
  return register_tile(stage, {}, "", "lane", stage.axes().back().extent().offset(), lanes);
}

}  // namespace gamut
