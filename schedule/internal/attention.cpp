#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

/// Vectors run across queries, so the softmax needs no reduction across lanes, a padding mask is one number for a
/// whole vector, and keys and values are read in place. Only a tile of queries is transposed.
struct Attention {
  Kernel kernel;
  int64_t lanes, accumulators;
  /// The factor of the dot products that holds the queries.
  Expr queries;

  const Index& axes() const { return kernel.output().axes; }
  size_t query_axis() const { return axes().size() - 2; }
  const Dim& query() const { return axes()[query_axis()]; }
  const Dim& feature() const { return axes().back(); }

  Variant variant(const Knobs& knobs) const;
  Schedule schedule(const Variant& variant, const std::vector<int64_t>& tiles) const;
};

Variant Attention::variant(const Knobs& knobs) const {
  Facts facts = facts_of(kernel);
  Variant result{kernel.stages, std::vector<Cut>(axes().size(), {.block = 1}), {}};
  Cut& cut = result.cuts[query_axis()] =
      shifting_cut(facts, query().extent(), {knobs.at("vectors") * lanes, lanes, lanes / 2, lanes / 4, 1});
  cut.block = cut.tiles.front() * clamp(query().extent() / (threads() * cut.tiles.front()), 1, knobs.at("block_tiles"));
  result.cuts.back() = {};
  grow_blocks(result.cuts, kernel, default_grain);

  const Stage& dots = kernel.stages.front();
  Index used = dots.axes();
  used.append_range(dots.body()->dims);
  std::erase_if(used, [&](const Dim& variable) { return !depends_on(queries, variable); });
  stage_out(result.stages, dots.name, queries, used, "transposed_queries");

  std::map<std::string, Dim> held;
  for (const Dim& axis : std::span(axes()).first(query_axis())) held[axis.name()] = 1;
  held[query().name()] = cut.tiles.front();
  result.scratch = scratch_for(result.stages, held);
  result.schedule = [self = *this, result](const auto& tiles) { return self.schedule(result, tiles); };
  return result;
}

Schedule Attention::schedule(const Variant& variant, const std::vector<int64_t>& tiles) const {
  constexpr int64_t most_rows = 8;
  const std::string& q = query().name();
  int64_t tile = tiles[query_axis()], features = feature().extent().offset();
  int64_t width = features % lanes == 0 ? lanes * largest_divisor(features / lanes, accumulators / 6)
                                        : largest_divisor(features, lanes);
  auto rows_beside = [&](int64_t elements) {
    return std::min(accumulators / ((elements + lanes - 1) / lanes), most_rows);
  };

  std::vector<Step> out{Split{q, "query_tile", "query", tile, variant.cuts[query_axis()].tail()},
                        Split{"query", "row_tile", "row", largest_divisor(tile, rows_beside(width)), Tail::exact},
                        Split{feature().name(), "feature_tile", "feature", width, Tail::exact}, Unroll{"row"}};
  std::vector<std::string> order{"query_tile", "feature_tile", "row_tile", "row"};
  order.append_range(vectorize(out, "feature", width, lanes));
  out.emplace_back(Reorder{order});

  Schedule result{{"out", out}};
  for (const Stage& stage : std::span(variant.stages).first(variant.stages.size() - 1)) {
    std::vector<Step>& steps = result[stage.name];
    if (stage.name == "mix") {
      steps = register_tile(stage, ComputeAt{"out", "row_tile"}, q, feature().name(), width, lanes);
    } else if (stage.name == "dots") {
      steps = register_tile(stage, ComputeAt{"scores", "key_tile"}, stage.axes().back().name(), q, tile, lanes);
    } else {
      steps = register_tile(stage, ComputeAt{"out", "query_tile"}, "", q, tile, lanes);
    }
    if (stage.name != "scores") continue;
    steps.append_range(std::to_array<Step>(
        {Split{stage.axes().back().name(), "key_tile", "key", rows_beside(tile), Tail::pad}, Unroll{"key"}}));
  }
  return result;
}

}  // namespace

std::optional<Space> match_attention(const Kernel& kernel, const Target& target) {
  const Stages& stages = kernel.stages;
  const Index& axes = kernel.output().axes;
  const std::vector<std::string> names{"dots", "scores", "peak", "powers", "mix", "total", "inverse", "out"};
  if (!std::ranges::is_permutation(map(stages, &Stage::name), names) || stages.front().name != "dots") {
    return std::nullopt;
  }
  const Stage &dots = stages.front(), &mix = *find_named(stages, "mix");
  if (axes.size() < 2 || !axes.back().extent().is_constant() || mix.axes() != axes) return std::nullopt;
  const Dim& query = axes.end()[-2];
  auto per_query = [&](const Stage& stage) {
    return contains(stage.axes(), query) &&
           (&stage == &mix || stage.name == "out" || !contains(stage.axes(), axes.back()));
  };
  if (!std::ranges::all_of(stages, per_query) || contains(axes, dots.axes().back())) return std::nullopt;
  if (!dots.reduces() || !dots.body()->args[0].is(Prim::mul)) return std::nullopt;
  const std::vector<Expr>& factors = dots.body()->args[0]->args;
  if (!depends_on(factors[0], query) || depends_on(factors[1], query)) return std::nullopt;

  Attention attention{kernel, lanes_for(kernel, target), target.vector_registers * 3 / 4, factors[0]};
  return Space{{knob_near("vectors", {1, 2, 3, 4}, 2), knob_near("block_tiles", {1, 2, 4, 16}, 4)},
               query.extent(),
               [=](const Knobs& knobs) { return attention.variant(knobs); }};
}

}  // namespace gamut
