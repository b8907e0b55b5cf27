#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

#include <cmath>

// Winograd's inner product (1968): x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1. The last two terms belong to a
// row and to a column, so a pair costs one multiplication and two additions. With a plain product beside each pair,
// a CPU that adds in pipes of their own has all its pipes full.
//
// In every second run of a few steps, a pair is (w1 - x0)(x1 - w0) + x0 x1 + w0 w1 instead. If the rows have a mean, as
// after a ReLU, the terms to be taken away then cancel along the sum, and do not pile up to swamp it.

namespace gamut {
namespace {

/// A pair and a plain product.
constexpr int64_t step_terms = 3;
constexpr int64_t longest_stretch = 768;

struct Pairs {
  Kernel kernel;
  Factors factors;
  int64_t lanes, height;

  const Dim& row() const { return kernel.output().axes.front(); }
  const Dim& column() const { return kernel.output().axes.back(); }
  const Dim& term() const { return kernel.stages.front().body()->dims[0]; }
  int64_t depth() const { return term().extent().offset(); }
  /// A run has a step for each lane, so its terms are whole vectors. A lap is a run of each sign.
  int64_t run_terms() const { return step_terms * lanes; }
  /// Laps are summed in stretches, since the terms to be taken away make a long sum lose more than a plain one.
  int64_t stretches() const { return (depth() + longest_stretch - 1) / longest_stretch; }
  int64_t laps() const { return depth() / (2 * run_terms() * stretches()); }
  int64_t stepped() const { return stretches() * laps() * 2 * run_terms(); }
  /// Adders have no time to spare for widening weights.
  bool widens() const { return !factors.right.is(Expr::Kind::load); }

  Stages row_stages() const;
  Stages tile_stages() const;
  Schedule schedule(const Variant& variant, int64_t width) const;
  std::vector<Step> next_weights(const Cut& columns, int64_t width) const;
};

/// Scales each row to the size of the weights, so that neither is lost in their sums, and finds the row's own term.
Stages Pairs::row_stages() const {
  auto of_row = [&](const char* stage) { return load(stage, f32, {row()}); };
  auto magnitude = [](const Expr& x) { return apply(Prim::abs, {x}); };
  const Expr& x = factors.left;

  // The weights are balanced, so a diagonal of vectors gives their size.
  constexpr int64_t samples = 32;
  Dim sample = Dim::variable("sample", samples), within = Dim::variable("within", lanes);
  Expr weight =
      substitute(factors.right, {{term(), sample * depth() / samples},
                                 {column(), sample * (column().extent() / lanes) / samples * lanes + within}});
  Stages stages = split_into_lanes({{"weight_sum", {{}, reduce_over(Prim::add, {sample, within}, magnitude(weight))}},
                                    {"row_peak", {{row()}, reduce_over(Prim::larger, {term()}, magnitude(x))}},
                                    {"row_energy", {{row()}, reduce_over(Prim::add, {term()}, x * x)}}},
                                   lanes, 4);
  // Two outliers in a pair make a term as large as the square of the peak, so that is bounded too.
  auto terms = static_cast<double>(depth());
  Expr size = max(sqrt(of_row("row_energy") * (1 / terms)), of_row("row_peak") * (0.5 / std::pow(terms, 0.25)));
  Expr unscale = size * static_cast<double>(samples * lanes) / load("weight_sum", f32, {});
  // A row whose squares underflow is left to the plain product.
  constexpr double least_peak = 1e-18;
  unscale = select(of_row("row_peak") < least_peak, select(0 < of_row("row_peak"), std::nan(""), 0), unscale);
  Expr scale = select(0 < of_row("row_unscale"), 1 / of_row("row_unscale"), 0);
  Dim k = Dim::variable("k", depth());
  stages.append_range(Stages{{"row_unscale", {{row()}, unscale}},
                             {"row_scale", {{row()}, scale}},
                             {"scaled", {{row(), k}, substitute(x, {{term(), k}}) * of_row("row_scale")}}});

  // Whole vectors of neighbours are multiplied, and the pairs picked out by signs. Every third vector starts one early,
  // so that nothing is read past the row.
  Dim slot = Dim::variable("slot", stepped()), in_run = slot % run_terms(), at = slot - in_run / (2 * lanes);
  Expr repeats = apply(Prim::equal, {index_value(in_run), index_value(2 * lanes)});
  Expr sign = select(repeats, 0, select(below(at % step_terms, 1), select(below(slot / run_terms() % 2, 1), 1, -1), 0));
  Expr neighbours = load("scaled", f32, {row(), at}) * (load("scaled", f32, {row(), at + 1}) * sign);
  stages.append_range(
      split_into_lanes({{"row_term", {{row()}, reduce_over(Prim::add, {slot}, neighbours)}}}, lanes, 2 * step_terms));
  return stages;
}

Stages Pairs::tile_stages() const {
  Stages stages;
  Dim k = Dim::variable("k", depth());
  if (widens()) stages.push_back({"wide_weights", {{k, column()}, substitute(factors.right, {{term(), k}})}});
  auto x = [&](const Dim& at) { return load("scaled", f32, {row(), at}); };
  auto w = [&](const Dim& at) {
    return widens() ? load("wide_weights", f32, {at, column()}) : substitute(factors.right, {{term(), at}});
  };
  Dim lap = Dim::variable("lap", laps()), run = Dim::variable("run", 2), step = Dim::variable("step", lanes),
      part = Dim::variable("part", 2);
  Dim stretch = Dim::variable("stretch", stretches());
  Dim at = (stretch * laps() + lap) * 2 * run_terms() + step * step_terms, later = at + run_terms();
  Expr pair =
      choose(run, {(x(at) + w(at + 1)) * (x(at + 1) + w(at)), (w(later + 1) - x(later)) * (x(later + 1) - w(later))});
  Dim third = at + run * run_terms() + 2;
  Index tile{row(), column()}, of_column{stretch, column()}, of_tile{stretch, row(), column()};
  stages.append_range(Stages{
      {"column_term", {of_column, reduce_over(Prim::add, {lap, step}, w(at) * w(at + 1) - w(later) * w(later + 1))}},
      {"pairs", {of_tile, reduce_over(Prim::add, {lap, run, step, part}, choose(part, {pair, x(third) * w(third)}))}},
      {"stretches",
       {tile, reduce_over(Prim::add, {stretch}, load("pairs", f32, of_tile) - load("column_term", f32, of_column))}}});
  Expr sum = load("stretches", f32, tile) - load("row_term", f32, {row()});
  if (Dim rest = Dim::variable("rest", depth() - stepped()); rest.extent() != 0) {
    stages.push_back({"last_terms", {tile, reduce_over(Prim::add, {rest}, x(stepped() + rest) * w(stepped() + rest))}});
    sum = sum + load("last_terms", f32, tile);
  }
  stages.append_range(
      Stages{{kernel.stages.front().name, {tile, sum * load("row_unscale", f32, {row()})}}, kernel.stages.back()});
  return stages;
}

Schedule Pairs::schedule(const Variant& variant, int64_t width) const {
  const std::string &i = row().name(), &j = column().name(), &sums = kernel.stages.front().name;
  Schedule result;
  for (const Stage& stage : variant.stages) {
    std::vector<Step>& steps = result[stage.name];
    std::string last = stage.axes().empty() ? "" : stage.axes().back().name();
    if (last == "lane") steps = register_tile(stage, {}, "", last, stage.axes().back().extent().offset(), lanes);
    if (stage.name == "scaled") {
      steps = {Split{i, "group", "member", height, Tail::pad}};
      vectorize_guarded(steps, last, lanes);
    } else if (stage.name.starts_with("row_term_")) {
      steps.emplace_back(ComputeAt{"row_term", i});
    } else if (stage.name.starts_with("row_peak") || stage.name.starts_with("row_energy")) {
      steps.emplace_back(ComputeAt{"row_unscale", i});
    } else if (stage.name == "wide_weights" || stage.name == "column_term") {
      steps = register_tile(stage, ComputeAt{"out", "column_tile"}, "", j, width, lanes);
    } else if (stage.name == "pairs") {
      steps = register_tile(stage, ComputeAt{"stretches", "stretch"}, i, j, width, lanes);
    } else if (stage.name == "stretches" || stage.name == "last_terms") {
      steps = register_tile(stage, ComputeAt{sums, "row_tile"}, i, j, width, lanes);
    }
  }
  result["pairs"].append_range(std::array{Unroll{"run"}, Unroll{"part"}});
  result["pairs"].append_range(next_weights(variant.cuts.back(), width));

  std::vector<Step>& tile = result[sums] = {ComputeAt{"out", "column_tile"},
                                            Split{i, "row_tile", "row", height, Tail::pad}, Unroll{"row"}, Watch{}};
  vectorize(tile, j, width, lanes);
  for (const char* stage : {"pairs", "column_term", "stretches", sums.c_str()}) result[stage].emplace_back(Loosen{});
  std::vector<Step>& out = result["out"] = {Split{j, "column_tile", "column", width, Tail::exact}};
  std::vector<std::string> order{"column_tile", i};
  order.append_range(vectorize(out, "column", width, lanes));
  out.emplace_back(Reorder{order});
  return result;
}

/// The next column tile's weights lie together. Each of the first few passes over this one fetches its share of them.
/// Both runs of a lap fetch the same lines.
std::vector<Step> Pairs::next_weights(const Cut& columns, int64_t width) const {
  constexpr int64_t passes = 6;
  Expr weights = input_loads(factors.right).front();
  int64_t line = line_bytes / byte_size(weights.dtype()),
          in_a_step = (2 * step_terms * width + passes * line - 1) / (passes * line);
  Dim next = box_start(1) * columns.alignment + (Dim::symbol("column_tile") + 1) * width;
  Dim step =
      flatten({min(Dim::symbol("row_tile"), passes), Dim::symbol("stretch"), Dim::symbol("lap"), Dim::symbol("step")},
              {passes, stretches(), laps(), lanes});
  std::vector<Step> steps;
  while (std::ssize(steps) < in_a_step) {
    Dim offset = (step * in_a_step + std::ssize(steps)) * line;
    steps.emplace_back(
        Prefetch{"step", weights->name, substitute(weights->dims[0], {{term(), 0}, {column(), next}}) + offset});
  }
  return steps;
}

}  // namespace

bool can_pair(const Kernel& kernel, const Factors& factors, int64_t lanes) {
  // Scaling a row costs as much as a few vectors of columns, and a column's term as much as a row or two.
  constexpr int64_t least_depth = 192;
  const Index &axes = kernel.output().axes, &terms = kernel.stages.front().body()->dims;
  std::vector<Expr> weights = input_loads(factors.right);
  return axes.size() == 2 && terms.size() == 1 && factors.right.dtype() == f32 &&
         terms[0].extent().constant() >= least_depth && axes[1].extent().constant() >= 16 * lanes &&
         contiguous_along(factors.left, terms[0]) && !depends_on(factors.right, axes[0]) && weights.size() == 1 &&
         factors.right == cast(f32, weights[0]) && stride_along(weights[0]->dims[0], terms[0]) == lanes &&
         contains(kernel.balanced, argument_position(weights[0]->name));
}

Variant paired_shortcut(const Kernel& kernel, const Factors& factors, const Target& target, int64_t vectors,
                        int64_t block_rows) {
  // Only about half the registers accumulate, since a pair also holds two rows of weights, two elements and two sums.
  int64_t lanes = lanes_for(kernel, target), registers = target.vector_registers;
  Pairs pairs{kernel, factors, lanes, vectors == 2 ? registers / 4 : registers * 3 / 16};
  Variant result{pairs.row_stages(),
                 {{}, vector_cut(facts_of(kernel), pairs.column().extent(), vectors * lanes, lanes)},
                 {},
                 {},
                 kernel.strides};
  result.stages.append_range(pairs.tile_stages());

  // Each block of columns scales its rows again, so threads divide the rows while each gets enough.
  constexpr int64_t enough_rows = 32;
  const Dim& rows = pairs.row().extent();
  Dim sharing = clamp(rows / enough_rows, 1, threads()), blocks = round_up(max(ceil_div(rows, block_rows), 1), sharing);
  result.cuts[0].block = round_up(ceil_div(rows, blocks), pairs.height);
  result.cuts[1].block = ceil_div(pairs.column().extent(), threads() / sharing + 2 * positive(threads() % sharing));
  result.scratch = scratch_for(
      result.stages, {{pairs.row().name(), block_rows + 2 * pairs.height}, {pairs.column().name(), vectors * lanes}});
  result.schedule = [pairs, result](const auto& tiles) { return pairs.schedule(result, tiles.back()); };

  // In hundredths of a plain row. With 16 registers, loads leave less to gain.
  int64_t cost = registers > 16 ? 80 : 91, extra_rows = pairs.widens() ? 7 : 3;
  result.when = at_most(max((round_up(rows, pairs.height) + extra_rows) * cost, 2400), rows * 100);
  return result;
}

}  // namespace gamut
