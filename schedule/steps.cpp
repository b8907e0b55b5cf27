#include <gamut/schedule/steps.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <ranges>
#include <set>

namespace gamut {
namespace {

struct Loop {
  std::string name;
  bool reduces = false;
  /// Whether its extent is a number by the time that code is made.
  bool fixed = false;
};
using Loops = std::vector<Loop>;

const Loop& loop_named(const Loops& loops, const std::string& name) {
  if (const Loop* loop = find_named(loops, name)) return *loop;
  fail("there is no loop '{}'; the loops are: {}", name, join(loops, ", ", &Loop::name));
}

class Validator {
 public:
  Validator(const Stage& stage, const std::map<std::string, Loops>& consumers) : stage_(stage), consumers_(consumers) {
    // The output's extents are those of a box. Another stage's follow from where it is computed.
    for (const Dim& axis : stage.axes()) loops_.push_back({axis.name(), false, !consumers.empty()});
    if (!stage.reduces()) return;
    for (const Dim& variable : stage.body()->dims) {
      loops_.push_back({variable.name(), true, variable.extent().is_constant()});
    }
  }

  const Loops& loops() const { return loops_; }

  void operator()(const Split& split) {
    Loop whole = loop_named(loops_, split.loop);
    std::erase_if(loops_, [&](const Loop& loop) { return loop.name == split.loop; });
    if (split.factor < 1) fail("its factor must be positive");
    if (split.outer == split.inner || find_named(loops_, split.outer) || find_named(loops_, split.inner)) {
      fail("its loops need new names");
    }
    if (split.tail == Tail::pad && (consumers_.empty() || whole.reduces)) {
      fail("only a stage's own storage can be padded; use guard");
    }
    if (split.tail == Tail::shift && stage_.reduces()) fail("a shifted tile would be added twice; use guard");
    loops_.append_range(Loops{{split.outer, whole.reduces, whole.fixed}, {split.inner, whole.reduces, true}});
  }
  void operator()(const Reorder& reorder) const {
    for (const std::string& name : reorder.loops) loop_named(loops_, name);
  }
  void operator()(const Unroll& unroll) const {
    if (!loop_named(loops_, unroll.loop).fixed) fail("the loop's extent varies; split it, and use the inner loop");
  }
  void operator()(const Vectorize& vectorize) const {
    (*this)(Unroll{vectorize.loop});
    if (loop_named(loops_, vectorize.loop).reduces) {
      fail("the loop's iterations add into one element; vectorize an axis instead");
    }
  }
  void operator()(const ComputeAt& at) const {
    if (!consumers_.contains(at.stage)) fail("'{}' is not a later stage", at.stage);
    loop_named(consumers_.at(at.stage), at.loop);
  }
  void operator()(const StoreInnermost& store) const {
    if (consumers_.empty()) fail("the output's layout is fixed");
    if (!contains(map(stage_.axes(), &Dim::name), store.axis)) fail("the stage has no axis '{}'", store.axis);
  }
  void operator()(const Prefetch& prefetch) const {
    loop_named(loops_, prefetch.loop);
    if (!argument_position(prefetch.input)) fail("only an input can be prefetched");
  }
  void operator()(Loosen /*loosen*/) const {}
  void operator()(Watch /*watch*/) const {
    if (stage_.formula.dtype() != f32 || stage_.reduces()) fail("only a stage of f32 with no reduction can be watched");
  }

 private:
  const Stage& stage_;
  const std::map<std::string, Loops>& consumers_;
  Loops loops_;
};

}  // namespace

std::span<const Step> steps_of(const Schedule& schedule, const std::string& stage) {
  auto found = schedule.find(stage);
  return found == schedule.end() ? std::span<const Step>() : found->second;
}

void validate(const Stages& stages, const Schedule& schedule) {
  for (const auto& entry : schedule) {
    if (!find_named(stages, entry.first)) {
      fail("there is no stage '{}'; the stages are: {}", entry.first, join(stages, ", ", &Stage::name));
    }
  }
  std::map<std::string, Loops> consumers;
  for (const Stage& stage : std::views::reverse(stages)) {
    Validator validator(stage, consumers);
    for (const Step& step : steps_of(schedule, stage.name)) {
      try {
        std::visit(validator, step);
      } catch (const Error& error) {
        fail("stage '{}', step '{}': {}", stage.name, to_string(step), error.what());
      }
    }
    consumers[stage.name] = validator.loops();
  }
}

Stages clamp_padded_axes(Stages stages, const Schedule& schedule) {
  std::set<std::pair<std::string, size_t>> read_padded;
  for (Stage& stage : std::views::reverse(stages)) {
    Substitution clamps;
    for (size_t i = 0; i < stage.axes().size(); ++i) {
      const Dim& axis = stage.axes()[i];
      auto pads = [&](const Step& step) {
        const auto* split = std::get_if<Split>(&step);
        return split && split->tail == Tail::pad && split->loop == axis.name();
      };
      if (read_padded.contains({stage.name, i}) || std::ranges::any_of(steps_of(schedule, stage.name), pads)) {
        clamps.emplace(axis, min(axis, axis.extent() - 1));
      }
    }
    if (clamps.empty()) continue;
    stage.formula.body = transform(stage.body(), [&](const Expr& node) {
      if (!node.is(Expr::Kind::load)) return node;
      if (argument_position(node->name)) return substitute(node, clamps);
      for (size_t i = 0; i < node->dims.size(); ++i) {
        if (clamps.contains(node->dims[i])) read_padded.emplace(node->name, i);
      }
      return node;
    });
  }
  return stages;
}

std::string to_string(const Step& step) {
  constexpr std::array tails{"exact", "shift", "guard", "pad"};
  Overloaded show{[&](const Split& s) {
                    return fmt::format("split {} into {} {} by {} {}", s.loop, s.outer, s.inner, s.factor,
                                       tails.at(static_cast<size_t>(s.tail)));
                  },
                  [](const Reorder& s) { return "reorder " + join(s.loops, " "); },
                  [](const Unroll& s) { return "unroll " + s.loop; },
                  [](const Vectorize& s) { return "vectorize " + s.loop; },
                  [](const ComputeAt& s) { return fmt::format("compute at {} {}", s.stage, s.loop); },
                  [](const StoreInnermost& s) { return fmt::format("store {} innermost", s.axis); },
                  [](const Prefetch& s) { return fmt::format("prefetch {}[{}] in {}", s.input, s.index, s.loop); },
                  [](Loosen) { return std::string("loosen"); },
                  [](Watch) { return std::string("watch"); }};
  return std::visit(show, step);
}

std::string to_string(const Schedule& schedule) {
  return join(schedule, "",
              [](const auto& entry) { return fmt::format("{}: {}\n", entry.first, join(entry.second, "; ")); });
}

}  // namespace gamut
