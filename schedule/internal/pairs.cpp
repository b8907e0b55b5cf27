#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

#include <cmath>

// Winograd's inner product (1968): x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1. The last two terms belong to a
// row and to a column, so a pair costs one multiplication and two additions. With a plain product beside each pair,
// a CPU that adds in pipes of their own has all its pipes full.
//
// The sum is taken in short stretches. A stretch's weights stay in L1 while the rows pass them, and its terms to be
// taken away cannot pile up to swamp it, as they would if the rows have a mean.

namespace gamut {
namespace {

/// A pair and a plain product.
constexpr int64_t step_terms = 3;

/// Some stretches of one length, with stages of their own. A run has a step for each lane, so its terms are whole
/// vectors.
struct Stretches {
  bool early;
  /// `stretch` is 0 if there is only one.
  Dim stretch, run;
  int64_t first, run_terms;
  std::string name = early ? "early_" : "last_";

  int64_t length() const { return run.extent().offset() * run_terms; }
  Dim term(const Dim& slot) const { return first + stretch * length() + run * run_terms + slot; }
  Expr read(const std::string& stage, Index index) const {
    if (stretch != 0) index.insert(index.begin(), stretch);
    return load(name + stage, f32, index);
  }
  Stage define(const std::string& stage, const Index& axes, const Expr& body) const {
    return {name + stage, {read(stage, axes)->dims, body}};
  }
};

struct Pairs {
  Kernel kernel;
  Factors factors;
  int64_t lanes, height;
  /// Whether a row's factors are found by adding differences to those of the row above. The weights then need no
  /// registers of their own, which leaves room for a larger tile.
  bool chained;
  /// A group is the rows of a tile.
  Dim group = Dim::variable("group", ceil_div(row().extent(), height)), member = Dim::variable("member", height);

  const Dim& row() const { return kernel.output().axes.front(); }
  const Dim& column() const { return kernel.output().axes.back(); }
  const Dim& term() const { return kernel.stages.front().body()->dims[0]; }
  int64_t depth() const { return term().extent().offset(); }
  /// Adders have no time to spare for widening weights.
  bool widens() const { return !factors.right.is(Expr::Kind::load); }
  /// The last group is filled up with the last row.
  Dim row_of(const Dim& place) const { return min(group * height + place, row().extent() - 1); }
  Expr element(const Dim& place, const Dim& at) const {
    return substitute(factors.left, {{row(), row_of(place)}, {term(), at}});
  }
  Expr of_row(const char* stage, const Dim& place) const { return load(stage, f32, {row_of(place)}); }

  /// The early ones, if there are any, and then the last. That one is computed with the output, so that the output's
  /// stores are spread among the products.
  std::vector<Stretches> stretches() const;
  Stages scale_stages() const;
  Stages row_stages(const Stretches& some) const;
  Stages tile_stages(const Stretches& some) const;
  Stages stages() const;
  Schedule schedule(const Variant& variant, int64_t width) const;
  std::vector<Step> next_weights(const Stretches& some, const Cut& columns, int64_t width) const;
};

std::vector<Stretches> Pairs::stretches() const {
  int64_t run_terms = step_terms * lanes, runs = depth() / run_terms;
  // The panels' parts may all start in one set of L1, and must leave it some ways for the rows.
  int64_t most_runs = lanes > 8 ? 4 : 5;
  int64_t count = (runs + most_runs - 1) / most_runs, each = (runs + count - 1) / count;
  int64_t early = (count - 1) * each;
  std::vector<Stretches> all;
  if (count > 1) {
    all.emplace_back(true, count > 2 ? Dim::variable("stretch", count - 1) : 0, Dim::variable("run", each), 0,
                     run_terms);
  }
  all.emplace_back(false, 0, Dim::variable("run", runs - early), early * run_terms, run_terms);
  return all;
}

/// Each row is scaled to the size of the weights, so that neither is lost in their sums.
Stages Pairs::scale_stages() const {
  auto own = [&](const char* stage) { return load(stage, f32, {row()}); };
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
  Expr size = max(sqrt(own("row_energy") * (1 / terms)), own("row_peak") * (0.5 / std::pow(terms, 0.25)));
  Expr unscale = size * static_cast<double>(samples * lanes) / load("weight_sum", f32, {});
  // A row whose squares underflow is left to the plain product.
  constexpr double least_peak = 1e-18;
  unscale = select(own("row_peak") < least_peak, select(0 < own("row_peak"), std::nan(""), 0), unscale);
  stages.append_range(Stages{{"row_unscale", {{row()}, unscale}},
                             {"row_scale", {{row()}, select(0 < own("row_unscale"), 1 / own("row_unscale"), 0)}}});
  return stages;
}

/// The scaled rows in the order that tiles read them, and each row's own term.
Stages Pairs::row_stages(const Stretches& some) const {
  Dim slot = Dim::variable("slot", some.run_terms);
  auto scaled = [&](const Dim& place) { return element(place, some.term(slot)) * of_row("row_scale", place); };
  std::vector<Expr> members = first_few(height, [&](int64_t place) {
    if (!chained || place == 0) return scaled(place);
    return scaled(place) - select(below(slot % step_terms, 2), scaled(place - 1), 0);
  });
  // Whole vectors of neighbours are multiplied, and the pairs picked out afterwards. The vectors of a run overlap by a
  // lane, so that nothing is read past the row.
  Dim third = Dim::variable("third", step_terms), across = Dim::variable("across", lanes);
  Dim at = third * (lanes - 1) + across;
  auto picked = [&](int64_t which) {
    Expr product = some.read("neighbours", {group, member, which, across});
    product = select(below(substitute(at, {{third, which}}) % step_terms, 1), product, 0);
    return which == 0 ? product : select(below(across, 1), 0, product);
  };
  Expr products = element(member, some.term(at)) * element(member, some.term(at + 1));
  Stages stages{
      some.define("neighbours", {group, member, third, across}, reduce_over(Prim::add, {some.run}, products))};
  Expr sum = reduce_over(Prim::add, {across}, picked(0) + picked(1) + picked(2));
  stages.append_range(split_into_lanes({some.define("neighbours_sum", {group, member}, sum)}, lanes, 1));
  Expr scale = of_row("row_scale", member);
  stages.append_range(
      Stages{some.define("row_term", {group, member}, some.read("neighbours_sum", {group, member}) * scale * scale),
             some.define("rows", {group, member, some.run, slot}, choose(member, members))});
  return stages;
}

Stages Pairs::tile_stages(const Stretches& some) const {
  Stages stages;
  const Dim& run = some.run;
  auto weight = [&](const Dim& slot) { return substitute(factors.right, {{term(), some.term(slot)}}); };
  if (Dim slot = Dim::variable("slot", some.run_terms); widens()) {
    stages.push_back(some.define("weights", {run, slot, column()}, weight(slot)));
  }
  Dim step = Dim::variable("step", lanes), part = Dim::variable("part", 2), at = step * step_terms;
  auto w = [&](const Dim& slot) { return widens() ? some.read("weights", {run, slot, column()}) : weight(slot); };
  auto x = [&](const Dim& slot) { return some.read("rows", {group, member, run, slot}); };
  // With a pair's operands in registers, LLVM sees that chained factors start alike, whatever the addresses look like.
  stages.append_range(Stages{some.define("elements", {group, run, step, member, part}, x(at + part)),
                             some.define("partners", {run, step, part, column()}, w(at + 1 - part))});
  // In stages, one factor is finished before the other starts, so both need only one register for their element.
  auto factor = [&](const char* name, int64_t own) {
    std::vector<Expr> members =
        first_few(height, [&](int64_t place) { return some.read("elements", {group, run, step, place, own}); });
    for (int64_t place = 0; place < height; ++place) {
      Expr base = chained && place > 0 ? members[place - 1] : some.read("partners", {run, step, own, column()});
      members[place] = base + members[place];
    }
    Index axes{group, run, step, member, column()};
    stages.push_back(some.define(name, axes, choose(member, members)));
    return some.read(name, axes);
  };
  Expr first = factor("first", 0), second = factor("second", 1);
  Expr product = choose(part, {first, x(at + 2)}) * choose(part, {second, w(at + 2)});
  stages.append_range(
      Stages{some.define("column_term", {column()}, reduce_over(Prim::add, {run, step}, w(at) * w(at + 1))),
             some.define("pairs", {group, member, column()}, reduce_over(Prim::add, {run, step, part}, product))});
  return stages;
}

Stages Pairs::stages() const {
  Stages all = scale_stages();
  Index tile{group, member, column()};
  std::vector<Expr> sums;
  for (const Stretches& some : stretches()) {
    all.append_range(row_stages(some));
    all.append_range(tile_stages(some));
    Expr own = some.read("pairs", tile) - some.read("column_term", {column()}) - some.read("row_term", {group, member});
    if (some.early) {
      all.push_back({"early", {tile, some.stretch == 0 ? own : reduce_over(Prim::add, {some.stretch}, own)}});
    }
    sums.push_back(some.early ? load("early", f32, tile) : own);
  }
  Expr total = (sums.size() > 1 ? sums[0] + sums[1] : sums[0]) * of_row("row_unscale", member);
  int64_t done = depth() - depth() % (step_terms * lanes);
  if (Dim rest = Dim::variable("rest", depth() - done); rest.extent() != 0) {
    Expr product = element(member, done + rest) * substitute(factors.right, {{term(), done + rest}});
    all.push_back({"extra", {tile, reduce_over(Prim::add, {rest}, product)}});
    total = total + load("extra", f32, tile);
  }
  all.push_back({"totals", {tile, total}});
  all.push_back(output_from(kernel, load("totals", f32, {row() / height, row() % height, column()})));
  return all;
}

Schedule Pairs::schedule(const Variant& variant, int64_t width) const {
  const std::string& j = column().name();
  Schedule result;
  for (const Stage& stage : variant.stages) {
    std::vector<Step>& steps = result[stage.name] = lane_steps(stage, lanes);
    if (stage.name.starts_with("row_peak") || stage.name.starts_with("row_energy")) {
      steps.emplace_back(ComputeAt{"row_unscale", row().name()});
    } else if (size_t end = stage.name.find("neighbours"); end != std::string::npos) {
      steps.emplace_back(ComputeAt{stage.name.substr(0, end) + "row_term", "member"});
    }
  }
  auto tile = [&](const std::string& stage, const ComputeAt& at, const std::string& down) -> std::vector<Step>& {
    return result[stage] = register_tile(*find_named(variant.stages, stage), at, down, j, width, lanes);
  };
  const ComputeAt for_columns{"out", "column_tile"}, for_totals{"totals", "group"};
  for (const Stretches& some : stretches()) {
    auto stage = [&](const char* name) { return *find_named(variant.stages, some.name + name); };
    result[some.name + "rows"] = register_tile(stage("rows"), {}, "member", "slot", some.run_terms, lanes);
    result[some.name + "neighbours"] = register_tile(stage("neighbours"), ComputeAt{some.name + "row_term", "member"},
                                                     "third", "across", lanes, lanes);

    ComputeAt for_stretch = some.stretch == 0 ? for_columns : ComputeAt{"early", "stretch"};
    if (widens()) tile(some.name + "weights", for_stretch, "");
    tile(some.name + "column_term", for_stretch, "");
    std::vector<Step>& pairs =
        tile(some.name + "pairs", some.early ? ComputeAt{"early", "group"} : for_totals, "member");
    pairs.emplace_back(Unroll{"part"});
    pairs.append_range(next_weights(some, variant.cuts.back(), width));
    const ComputeAt for_step{some.name + "pairs", "step"};
    result[some.name + "elements"] = {for_step, Unroll{"member"}, Unroll{"part"}};
    tile(some.name + "partners", for_step, "part");
    for (const char* factor : {"first", "second"}) tile(some.name + factor, {some.name + "pairs", "member"}, "");
    if (some.early) tile("early", for_columns, "member").emplace_back(Loosen{});
    if (some.stretch != 0) result["early"].emplace_back(Reorder{{"stretch", "group"}});
  }
  if (find_named(variant.stages, "extra")) tile("extra", for_totals, "member");
  tile("totals", {"out", "row_tile"}, "member").append_range(std::to_array<Step>({Loosen{}, Watch{}}));

  std::vector<Step>& out = result["out"] = {Split{j, "column_tile", "column", width, Tail::exact},
                                            Split{row().name(), "row_tile", "row", height}};
  std::vector<std::string> order{"column_tile", "row_tile", "row"};
  order.append_range(vectorize(out, "column", width, lanes));
  out.emplace_back(Reorder{order});
  out.append_range(epilogue_prefetches(kernel, variant, 0, {height, width}, "row_tile"));
  return result;
}

/// Each of the first few passes over a stretch's weights fetches a third of a panel of the next one's.
std::vector<Step> Pairs::next_weights(const Stretches& some, const Cut& columns, int64_t width) const {
  Dim pass = Dim::symbol(some.early ? "group" : "row_tile");
  Dim panel = min(pass / step_terms, std::max<int64_t>(width / lanes - 1, 0));
  Dim at = column_tile_start(columns, 1, width) + (some.early ? 0 : width) + panel * lanes;
  Dim start = some.early ? ((some.stretch == 0 ? 0 : Dim::symbol("stretch")) + 1) * some.length() : 0;
  Dim slot = pass % step_terms * (stretches().front().length() / step_terms) + Dim::symbol("run") * lanes;
  Expr weights = input_loads(factors.right).front();
  Dim first = substitute(weights->dims[0], {{term(), start + slot}, {column(), at}});
  std::vector<Step> steps;
  for (int64_t offset = 0; offset < lanes * lanes; offset += line_bytes / byte_size(weights.dtype())) {
    steps.emplace_back(Prefetch{"run", weights->name, first + offset});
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
  // Only about half the registers accumulate, since a pair also holds its factors.
  int64_t lanes = lanes_for(kernel, target), registers = target.vector_registers;
  Pairs pairs{kernel, factors, lanes, vectors == 2 ? registers / 4 : registers * 3 / 16,
              registers == 16 && vectors == 3};
  Variant result{
      pairs.stages(),
      {{.alignment = pairs.height}, vector_cut(facts_of(kernel), pairs.column().extent(), vectors * lanes, lanes)},
      {},
      {},
      kernel.strides};

  // Each block of columns scales its rows again, so threads divide the rows while each gets enough.
  constexpr int64_t enough_rows = 32;
  const Dim& rows = pairs.row().extent();
  Dim sharing = clamp(rows / enough_rows, 1, threads()), blocks = round_up(max(ceil_div(rows, block_rows), 1), sharing);
  result.cuts[0].block = ceil_div(rows, blocks);
  result.cuts[1].block = ceil_div(pairs.column().extent(), threads() / sharing + 2 * positive(threads() % sharing));
  result.scratch = scratch_for(result.stages, {{pairs.row().name(), block_rows + 2 * pairs.height},
                                               {"group", block_rows / pairs.height + 2},
                                               {"member", pairs.height},
                                               {pairs.column().name(), vectors * lanes}});
  result.schedule = [pairs, result](const auto& tiles) { return pairs.schedule(result, tiles.back()); };

  // In hundredths of a plain row. With 16 registers, loads leave less to gain, and it takes many rows to gain it.
  int64_t cost = registers > 16 ? 80 : 91, extra_rows = pairs.widens() ? 5 : 2, fewest_rows = registers > 16 ? 24 : 96;
  result.when = at_most(max((round_up(rows, pairs.height) + extra_rows) * cost, fewest_rows * 100), rows * 100);
  return result;
}

}  // namespace gamut
