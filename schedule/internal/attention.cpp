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
  Expr keys, values;

  const Index& axes() const { return kernel.output().axes; }
  size_t query_axis() const { return axes().size() - 2; }
  const Dim& query() const { return axes()[query_axis()]; }
  const Dim& feature() const { return axes().back(); }

  const Stage& dots() const { return kernel.stages.front(); }
  const Stage& mix() const { return *find_named(kernel.stages, "mix"); }
  const Dim& key() const { return dots().axes().back(); }
  const Dim& depth() const { return dots().body()->dims.back(); }
  /// Whether each key and each value is whole vectors in memory.
  bool has_rows_of_vectors() const {
    return contiguous_along(keys, depth()) && contiguous_along(values, feature()) && depth().extent() % lanes == 0 &&
           feature().extent() % lanes == 0;
  }
  /// The widest part of the features that divides them evenly and takes at most this many vectors.
  int64_t feature_width(int64_t vectors) const {
    int64_t features = feature().extent().offset();
    return features % lanes == 0 ? lanes * largest_divisor(features / lanes, vectors)
                                 : largest_divisor(features, lanes);
  }

  Variant with_shortcuts(const Knobs& knobs) const;
  Variant variant(const Knobs& knobs, bool gathers) const;
  struct Group {
    size_t axis;
    int64_t size;
  };
  Group group() const;
  std::vector<Step> value_prefetches(const Group& heads) const;
  Variant by_single_queries() const;
  Schedule schedule(const Variant& variant, const std::vector<int64_t>& tiles) const;
};

/// Gives a factor of the stage `user` a stage of its own, over those of the user's loops that it varies along.
void stage_factor(Stages& stages, const Stage& user, const Expr& factor, const std::string& name) {
  Index used = user.axes();
  used.append_range(user.body()->dims);
  std::erase_if(used, [&](const Dim& variable) { return !depends_on(factor, variable); });
  stage_out(stages, user.name, factor, used, name);
}

Variant Attention::with_shortcuts(const Knobs& knobs) const {
  Variant result = variant(knobs, false);
  if (!has_rows_of_vectors()) return result;
  result.shortcuts.emplace_back(by_single_queries()).when = at_most(query().extent(), lanes / 4 + 1);
  // Rows that lie among those of other heads fall in few sets of the cache, and evict each other between tiles.
  int64_t many = 8 * lanes;
  auto is_spread = [&](const Expr& read) {
    return stride_along(read->dims[0], key()).constant() > 2 * depth().extent().offset();
  };
  if (knobs.at("gather") != 0 && std::ranges::any_of(input_loads(keys), is_spread)) {
    result.shortcuts.emplace_back(variant(knobs, true)).when = at_most(many, min(query().extent(), key().extent()));
  }
  return result;
}

/// In grouped attention, neighbouring heads have the same keys and values.
Attention::Group Attention::group() const {
  constexpr int64_t most = 4;
  for (size_t axis = query_axis() + 1; axis-- > 0;) {
    const Dim& head = axes()[axis];
    if (head == query() && !depends_on(keys, head)) continue;
    for (int64_t size = most; size > 1; --size) {
      Dim member = Dim::fresh_variable(size), first = Dim::fresh_variable(head.extent() / size) * size;
      auto is_shared = [&](const Expr& factor) {
        Expr within = substitute(factor, {{head, first + member}});
        return !depends_on(transform_dims(within, [&](const Dim& dim) { return facts_of(kernel).simplify(dim); }),
                           member);
      };
      if (head.extent() % size == 0 && is_shared(keys) && is_shared(values)) return {axis, size};
    }
  }
  return {query_axis(), 1};
}

/// The values come from memory too, and would otherwise be asked for only once all the keys have been.
std::vector<Step> Attention::value_prefetches(const Group& heads) const {
  Substitution at = loop_positions(axes());
  at[axes()[heads.axis]] = (box_start(heads.axis) + Dim::symbol("group")) * heads.size;
  at[mix().body()->dims.back()] = Dim::symbol(key().name());
  std::vector<Step> steps;
  for (const Expr& read : find_all(values, Expr::Kind::pick).empty() ? input_loads(values) : std::vector<Expr>()) {
    for (int64_t i = 0; i < feature().extent().offset(); i += line_bytes / byte_size(read.dtype())) {
      at[feature()] = i;
      steps.emplace_back(Prefetch{key().name(), read->name, substitute(read->dims[0], at)});
    }
  }
  return steps;
}

/// With too few queries for a vector, as in decoding, vectors run along the features and the keys. A group of heads
/// goes through its keys and values once.
Variant Attention::by_single_queries() const {
  Group heads = group();
  const std::string& head = axes()[heads.axis].name();
  Variant result{{}, std::vector<Cut>(axes().size(), {.block = 1}), {}};
  result.cuts[heads.axis] = {.block = heads.size, .tiles = {heads.size}, .exact = true, .alignment = heads.size};
  result.cuts.back() = {};
  grow_blocks(result.cuts, kernel, default_grain / 4);
  std::map<std::string, Dim> held;
  std::vector<std::string> order;
  for (const Dim& axis : std::span(axes()).first(axes().size() - 1)) {
    held[axis.name()] = axis.name() == head ? heads.size : 1;
    order.push_back(axis.name() == head ? "group" : axis.name());
  }
  const ComputeAt each_group{"out", order.back()};
  int64_t width = feature_width(heads.size > 1 ? accumulators / heads.size : accumulators * 2 / 3);
  std::vector<Step> out{Split{head, "group", "head", heads.size, Tail::exact}, Unroll{"head"},
                        Split{feature().name(), "feature_tile", "feature", width, Tail::exact}};
  order.append_range(std::array{"feature_tile", "head"});
  order.append_range(vectorize(out, "feature", width, lanes));
  out.emplace_back(Reorder{order});
  Schedule schedule{{"out", out}};
  for (const Stage& whole : kernel.stages) {
    bool is_dots = whole.name == dots().name;
    for (const Stage& stage :
         whole.name == mix().name ? Stages{whole} : split_into_lanes({whole}, lanes, is_dots ? 1 : 2)) {
      result.stages.push_back(stage);
      std::vector<Step>& steps = schedule[stage.name];
      const Dim& last = stage.axes().back();
      if (stage.name == mix().name) {
        steps = register_tile(stage, ComputeAt{"out", "feature_tile"}, head, last.name(), width, lanes);
      } else if (stage.name == dots().name) {
        steps = {each_group, Reorder{{key().name(), head}}, Unroll{head}};
        steps.append_range(value_prefetches(heads));
      } else if (is_dots) {
        steps = register_tile(stage, ComputeAt{whole.name, key().name()}, head, "lane", last.extent().offset(), lanes);
      } else if (stage.name != "out") {
        steps = lane_steps(stage, lanes);
        steps.emplace_back(each_group);
        if (last != query() && last.name() != "lane") vectorize_guarded(steps, last.name(), lanes);
      }
    }
  }
  result.scratch = scratch_for(result.stages, held);
  result.schedule = [=](const auto&) { return schedule; };
  return result;
}

/// If it `gathers`, each task first copies its head's keys and values together.
Variant Attention::variant(const Knobs& knobs, bool gathers) const {
  Facts facts = facts_of(kernel);
  Variant result{kernel.stages, std::vector<Cut>(axes().size(), {.block = 1}), {}};
  int64_t tile = knobs.at("vectors") * lanes;
  Cut& cut = result.cuts[query_axis()] = shifting_cut(
      facts, query().extent(),
      gathers ? std::vector<int64_t>{tile, 1} : std::vector<int64_t>{tile, lanes, lanes / 2, lanes / 4, 1});
  cut.block = cut.tiles.front() * clamp(query().extent() / (threads() * cut.tiles.front()), 1, knobs.at("block_tiles"));
  result.cuts.back() = {};
  if (gathers) {
    Dim heads = product(map(std::span(axes()).first(query_axis()), &Dim::extent));
    cut.block = ceil_div(query().extent(), ceil_div(4 * threads(), max(heads, 1)));
    stage_factor(result.stages, dots(), keys, "gathered_keys");
    stage_factor(result.stages, mix(), values, "gathered_values");
  } else {
    grow_blocks(result.cuts, kernel, default_grain);
  }
  stage_factor(result.stages, dots(), queries, "transposed_queries");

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
  int64_t tile = tiles[query_axis()], width = feature_width(accumulators / 6);
  auto rows_beside = [&](int64_t elements) {
    return std::min(accumulators / ((elements + lanes - 1) / lanes), most_rows);
  };

  int64_t rows = largest_divisor(tile, rows_beside(width));
  bool gathers = find_named(variant.stages, "gathered_keys") != nullptr;

  std::vector<Step> out{Split{q, "query_tile", "query", tile, variant.cuts[query_axis()].tail()},
                        Split{"query", "row_tile", "row", rows, Tail::exact},
                        Split{feature().name(), "feature_tile", "feature", width, Tail::exact}, Unroll{"row"}};
  std::vector<std::string> order{"query_tile", "feature_tile", "row_tile", "row"};
  order.append_range(vectorize(out, "feature", width, lanes));
  out.emplace_back(Reorder{order});

  Schedule result{{"out", out}};
  for (const Stage& stage : std::span(variant.stages).first(variant.stages.size() - 1)) {
    std::vector<Step>& steps = result[stage.name];
    if (stage.name == "mix" && gathers) {
      // A run of keys stays in L1 for all the register tiles.
      constexpr int64_t run = 64;
      steps = {ComputeAt{"out", "query_tile"},
               Split{q, "row_tile", "row", rows, Tail::exact},
               Unroll{"row"},
               Split{feature().name(), "vectors", "lane", lanes, Tail::exact},
               Vectorize{"lane"},
               Split{"vectors", "feature_tile", "vector", width / lanes, Tail::exact},
               Unroll{"vector"},
               Split{stage.body()->dims.back().name(), "run", "key", run},
               Reorder{{"run", "feature_tile", "row_tile", "key", "row", "vector", "lane"}}};
    } else if (stage.name == "mix") {
      steps = register_tile(stage, ComputeAt{"out", "row_tile"}, q, feature().name(), width, lanes);
    } else if (stage.name.starts_with("gathered_")) {
      const std::string& along = (stage.name == "gathered_keys" ? depth() : feature()).name();
      steps = {StoreInnermost{along}, Split{along, "vector", "lane", lanes, Tail::exact}, Vectorize{"lane"}};
      if (along != stage.axes().back().name()) {
        steps.emplace_back(Reorder{{stage.axes().back().name(), "vector", "lane"}});
      }
    } else if (stage.name == "transposed_queries") {
      steps = transposing_tile(stage, {"out", "query_tile"}, q, tile, lanes);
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
  if (!depends_on(factors[0], query) || !mix.reduces() || !mix.body()->args[0].is(Prim::mul)) return std::nullopt;

  Attention attention{kernel,     lanes_for(kernel, target),   target.vector_registers * 3 / 4, factors[0],
                      factors[1], mix.body()->args[0]->args[1]};
  // A single query has no axis, so that one is the heads'.
  if (depends_on(attention.keys, query)) {
    if (!attention.has_rows_of_vectors()) return std::nullopt;
    return Space{{}, attention.key().extent(), [=](const Knobs&) { return attention.by_single_queries(); }};
  }
  return Space{
      {knob_near("vectors", {1, 2, 3, 4}, 2), knob_near("block_tiles", {1, 2, 4, 16}, 4), Knob{"gather", {0, 1}, 1}},
      query.extent(),
      [=](const Knobs& knobs) { return attention.with_shortcuts(knobs); }};
}

}  // namespace gamut
