#include <gamut/schedule/internal/templates.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

/// out(..., row, ..., column) = f(sum of left * right), where only `right` varies along the columns.
struct Matmul {
  Kernel kernel;
  Target target;
  int64_t lanes;
  Factors factors;
  /// An axis along which `right` is constant, so that a tile of rows shares its loads.
  std::optional<size_t> row_axis{};

  const Expr& right() const { return factors.right; }
  const Stage& sum() const { return kernel.stages.front(); }
  const Index& axes() const { return kernel.output().axes; }
  const Dim& column() const { return axes().back(); }
  Dim depth() const { return product(map(sum().body()->dims, &Dim::extent)); }
  Dim rows() const { return row_axis ? axes()[*row_axis].extent() : 1; }
  /// Along the columns. If it is not, each column tile of it is first copied to where it is.
  bool right_is_contiguous() const {
    return std::ranges::all_of(input_loads(right()), [&](const Expr& load) {
      return !depends_on(load, column()) || stride_along(load->dims[0], column()) == 1;
    });
  }

  /// Whether all rows share one `right`, which is read in place. Otherwise a second run of tiles fetches it again.
  bool has_one_right() const {
    auto is_shared_along = [&](const Dim& axis) { return axis == column() || !depends_on(right(), axis); };
    return right_is_contiguous() && std::ranges::all_of(axes(), is_shared_along);
  }

  bool streams_weights() const {
    return row_axis && has_one_right() && column().extent().is_constant() && input_loads(right()).size() == 1 &&
           find_all(right(), Expr::Kind::pick).empty();
  }

  /// Whether the weights are few enough to stay in the cache, and the rows lie end to end.
  bool streams_rows() const {
    constexpr int64_t few_columns = 64, few_weights = 1 << 14;
    const Index& loops = sum().body()->dims;
    int64_t columns = column().extent().offset(), terms = depth().constant().value_or(few_weights);
    return axes().size() == 2 && loops.size() == 1 && columns <= few_columns && columns * terms <= few_weights &&
           factors.left.is(Expr::Kind::load) && factors.left->dims[0] == axes()[0] * terms + loops[0];
  }

  /// Three make the fewest loads in a step, but weights that must be widened want more rows to share that. With few
  /// columns, a narrow tile at the end would be much of the work.
  int64_t usual_vectors() const {
    int64_t usual = std::max<int64_t>(target.vector_registers / 10, 2),
            all = column().extent().constant().value_or(0) / lanes;
    constexpr int64_t many = 16;
    if (all > many) return right().is(Expr::Kind::load) ? 3 : usual;
    if (all % usual == 0) return usual;
    return all % (usual + 1) == 0 ? usual + 1 : usual;
  }

  Variant variant(const Knobs& knobs) const;
  Variant with_shortcuts(Knobs knobs) const;
  std::vector<Knob> knobs() const;
  Schedule schedule(const Variant& variant, const std::vector<int64_t>& tiles, const Knobs& knobs) const;
  std::vector<Step> prefetches(const Cut& columns, const std::vector<int64_t>& tiles, const Knobs& knobs) const;
};

Variant Matmul::variant(const Knobs& knobs) const {
  Facts facts = facts_of(kernel);
  Variant result{kernel.stages, std::vector<Cut>(axes().size(), {.block = 1}), {}, {}, kernel.strides};
  Cut& columns = result.cuts.back() = vector_cut(facts, column().extent(), knobs.at("vectors") * lanes, lanes);
  int64_t width = columns.tiles.front(), vectors = (width + lanes - 1) / lanes;
  columns.block = width * knobs.at("block_tiles");
  std::map<std::string, Dim> held;
  for (const Dim& axis : axes()) held[axis.name()] = 1;
  held[column().name()] = width;

  if (row_axis) {
    // Besides the accumulators, a step holds a row of `right` and one element of `left`.
    constexpr int64_t most_rows = 14;
    int64_t height =
        std::min(std::min(knobs.at("accumulators"), target.vector_registers - vectors - 1) / vectors, most_rows);
    Cut& cut = result.cuts[*row_axis] =
        has_one_right() ? ladder_cut(facts, rows(), height) : single_run_cut(facts, rows(), height);
    // Even blocks that fit the cache, and more of them if threads would otherwise go idle.
    Dim blocks = max(ceil_div(rows(), knobs.at("block_rows")),
                     ceil_div(threads(), max(ceil_div(column().extent(), *columns.block), 1)));
    // Threads that divide the rows each read all the weights, but keep their rows from kernel to kernel.
    if (streams_weights()) {
      constexpr int64_t weights_for_an_activation = 4;
      Dim enough = depth() * column().extent() / ((depth() + column().extent()) * weights_for_an_activation);
      blocks = max(blocks, min(rows() / max(enough, 2 * height), threads()));
    }
    cut.block = facts.simplify(round_up(ceil_div(rows(), blocks), cut.tiles.front()));
    held[axes()[*row_axis].name()] = height;
  }
  grow_blocks(result.cuts, kernel, default_grain * 2);

  if (!right_is_contiguous()) {
    Index used = sum().axes();
    used.insert(used.end() - 1, sum().body()->dims.begin(), sum().body()->dims.end());
    std::erase_if(used, [&](const Dim& variable) { return !depends_on(right(), variable); });
    stage_out(result.stages, sum().name, right(), used, "right_panel");
  }
  result.scratch = scratch_for(result.stages, held);
  result.schedule = [self = *this, result, knobs](const auto& tiles) { return self.schedule(result, tiles, knobs); };
  return result;
}

Variant Matmul::with_shortcuts(Knobs knobs) const {
  Variant result = variant(knobs);
  if (knobs.contains("paired") && knobs.at("paired") != 0) {
    result.shortcuts.push_back(paired_shortcut(kernel, factors, target, knobs.at("paired"), knobs.at("paired_rows")));
  }
  if (!knobs.contains("few_rows") || knobs.at("few_rows") == 0) return result;
  // A few rows wait for memory. Only several streams of weights, each fetched early, keep enough loads in flight.
  int few = right().is(Expr::Kind::load) ? 7 : 8;
  for (auto [most_rows, vectors] : {std::pair(1, 6), std::pair(few, 3)}) {
    std::tie(knobs["vectors"], knobs["accumulators"], knobs["ahead"], knobs["spread"]) = std::tuple(vectors, 12, 32, 0);

    result.shortcuts.emplace_back(variant(knobs)).when = at_most(rows(), most_rows);
  }
  return result;
}

/// The machine model: three quarters of the registers accumulate, and a block of `left` takes half of L2, or more if it
/// would otherwise be too short to pay for reading the weights again.
std::vector<Knob> Matmul::knobs() const {
  constexpr int64_t depth_if_unknown = 512, fewest_rows = 128;
  int64_t terms = depth().constant().value_or(depth_if_unknown);
  int64_t registers = target.vector_registers,
          rows_in_cache = target.l2_bytes / 2 / (terms * byte_size(sum().formula.dtype()));
  std::vector<Knob> all{knob_near("vectors", {1, 2, 3, 4}, usual_vectors()),
                        knob_near("block_tiles", {1, 2, 4, 8, 16}, 1)};
  if (!row_axis) return all;
  all.push_back(knob_near("accumulators", {registers / 2, registers * 5 / 8, registers * 3 / 4, registers * 7 / 8},
                          registers * 3 / 4));
  all.push_back(knob_near("block_rows", {32, 64, 128, 256, 512, 1024}, std::max(rows_in_cache, fewest_rows)));
  if (right_is_contiguous()) all.push_back({"rows_first", {0, 1}, 0});
  // With 16 registers a step is short, and has no slots to spare for more prefetches.
  bool roomy = registers > 16;
  if (streams_weights()) {
    all.append_range(std::array{Knob{"ahead", {0, 64, 128}, roomy ? 64 : 0}, Knob{"spread", {0, 1}, 1}});
    constexpr int64_t many_vectors = 24;
    if (sum().body()->dims.size() == 1 && column().extent().offset() >= many_vectors * lanes) {
      all.push_back({"few_rows", {0, 1}, roomy ? 0 : 1});
    }
  }
  if (can_pair(kernel, factors, lanes)) {
    // With 16 registers pairs gain little, and lose it to scaling the rows unless many columns share that.
    constexpr int64_t many_columns = 512;
    bool pays = target.spare_adders && (roomy || column().extent().offset() >= many_columns);
    all.push_back(roomy ? Knob{"paired", {0, 2, 3}, pays ? 2 : 0} : Knob{"paired", {0, 3}, pays ? 3 : 0});
    all.push_back({"paired_rows", {32, 64, 128, 256}, roomy ? 128 : 256});
  }
  return all;
}

Schedule Matmul::schedule(const Variant& variant, const std::vector<int64_t>& tiles, const Knobs& knobs) const {
  const std::string row = row_axis ? axes()[*row_axis].name() : "";
  int64_t width = tiles.back();
  std::vector<std::string> order = map(axes(), &Dim::name);
  std::erase_if(order, [&](const std::string& loop) { return loop == row || loop == column().name(); });

  // A column tile of `right` stays in the cache while the block's rows pass it. With `rows_first`, the rows stay.
  std::vector<Step> out{Split{column().name(), "column_tile", "column", width, variant.cuts.back().tail()}};
  order.emplace_back("column_tile");
  if (row_axis) {
    out.append_range(std::to_array<Step>(
        {Split{row, "row_tile", "row", tiles[*row_axis], variant.cuts[*row_axis].tail()}, Unroll{"row"}}));
    order.insert(knobs.contains("rows_first") && knobs.at("rows_first") != 0 ? order.end() - 1 : order.end(),
                 "row_tile");
  }
  ComputeAt tile{"out", order.back()};
  if (row_axis) order.emplace_back("row");
  order.append_range(vectorize(out, "column", width, lanes));
  out.emplace_back(Reorder{order});

  if (row_axis) out.append_range(epilogue_prefetches(kernel, variant, *row_axis, tiles, tile.loop));

  Schedule result{{"out", out}};
  result[sum().name] = register_tile(sum(), tile, row, column().name(), width, lanes);
  if (const Stage* panel = find_named(variant.stages, "right_panel")) {
    result[panel->name] = transposing_tile(*panel, {"out", "column_tile"}, column().name(), width, lanes);
  }
  result[sum().name].append_range(prefetches(variant.cuts.back(), tiles, knobs));
  return result;
}

/// Weights come from memory, and only the first tile of rows would wait for them.
/// - With `ahead`, each vector's stream is fetched that many steps early, running on into the next column tile.
///   That suits a few rows, for which there is no second pass.
/// - With `spread`, each pass over this column tile fetches one vector's worth of the next. If it is the rows
///   that stream, a later tile of those is fetched instead.
std::vector<Step> Matmul::prefetches(const Cut& columns, const std::vector<int64_t>& tiles, const Knobs& knobs) const {
  int64_t width = tiles.back();
  if (!knobs.contains("ahead") || width % lanes != 0) return {};
  const Index& loops = sum().body()->dims;
  Shape extents = map(loops, &Dim::extent);
  Dim depth = product(extents), step = flatten(map(map(loops, &Dim::name), Dim::symbol), extents);
  Dim first = column_tile_start(columns, axes().size() - 1, width);
  Dim early = step + min(knobs.at("ahead"), depth), wraps = positive(early - depth + 1);
  Expr weights = input_loads(right()).front();
  std::vector<Step> steps;
  auto fetch = [&](const Dim& at_column, const Dim& at_step, const Dim& further = 0) {
    Substitution at{{column(), at_column}, {loops.back(), at_step}};
    for (const Dim& loop : loops) at.emplace(loop, 0);
    steps.emplace_back(Prefetch{loops.back().name(), weights->name, substitute(weights->dims[0], at) + further});
  };
  for (int64_t offset = 0; offset < width && early != step; offset += lanes) {
    fetch(first + offset + wraps * width, early - wraps * depth);
  }
  if (knobs.at("spread") == 0) return steps;
  if (const Expr& left = factors.left; streams_rows()) {
    int64_t height = tiles[*row_axis];
    Dim later = box_start(*row_axis) + (Dim::symbol("row_tile") + 2) * height;
    steps.emplace_back(
        Prefetch{loops.back().name(), left->name,
                 substitute(left->dims[0], {{axes()[*row_axis], later}, {loops.back(), step * height}})});
  } else {
    // Two passes fetch faster, to get it all. A single one does better to leave the other vectors to the processor.
    Dim passes = max(box_length(*row_axis) / tiles[*row_axis], 1), line = line_bytes / byte_size(weights.dtype());
    Dim rate = max(min(min(ceil_div(width, passes), passes * lanes), line), lanes);
    fetch(first + width, 0, (min(Dim::symbol("row_tile"), width / lanes - 1) * depth + step) * rate);
  }
  return steps;
}

/// A window of a few terms on a wide image. Its rows fill tiles as they are, and its sums are too short for divisions.
bool is_stem(const Kernel& kernel) {
  constexpr int64_t few_terms = 160, wide = 64;
  const Index &axes = kernel.output().axes, &loops = kernel.stages.front().body()->dims;
  return loops.size() > 1 && product(map(loops, &Dim::extent)).constant().value_or(few_terms) < few_terms &&
         axes.size() > 2 && facts_of(kernel).bounds(axes.end()[-2].extent()).high >= wide;
}

/// Makes one axis of neighbours that `right` does not vary along, such as the pixels of a convolution, even at the cost
/// of a division for each row. Rows then fill register tiles whatever the sizes are.
Kernel with_merged_rows(Kernel kernel, const Expr& right) {
  for (size_t inner = kernel.strides.size() - 1; inner-- > 1;) {
    Index axes = kernel.output().axes;
    Dim i = axes[inner - 1], j = axes[inner];
    if (depends_on(right, i) || depends_on(right, j) ||
        kernel.strides[inner - 1] != kernel.strides[inner] * j.extent()) {
      continue;
    }
    Dim merged = axes[inner] = Dim::variable(j.name(), i.extent() * j.extent());
    axes.erase(axes.begin() + static_cast<int64_t>(inner) - 1);
    kernel.strides.erase(kernel.strides.begin() + static_cast<int64_t>(inner) - 1);
    for (Stage& stage : kernel.stages) {
      stage.formula = {axes, transform(substitute(stage.body(), {{i, merged / j.extent()}, {j, merged % j.extent()}}),
                                       [&](const Expr& node) {
                                         return is_stage_load(node) ? load(node->name, node.dtype(), axes) : node;
                                       })};
    }
  }
  return kernel;
}

}  // namespace

std::optional<Factors> factors_of(const Kernel& kernel) {
  if (kernel.stages.size() != 2) return std::nullopt;
  const Stage& sum = kernel.stages.front();
  const Index& axes = kernel.output().axes;
  if (!sum.reduces() || sum.body()->prim != Prim::add || !sum.body()->args[0].is(Prim::mul) || sum.axes() != axes) {
    return std::nullopt;
  }
  const std::vector<Expr>& factors = sum.body()->args[0]->args;
  bool first_varies = depends_on(factors[0], axes.back());
  if (first_varies == depends_on(factors[1], axes.back())) return std::nullopt;

  return Factors{factors[first_varies ? 1 : 0], factors[first_varies ? 0 : 1]};
}

std::optional<Space> match_matmul(const Kernel& kernel, const Target& target) {
  std::optional<Factors> factors = factors_of(kernel);
  if (!factors) return std::nullopt;
  const Kernel merged = is_stem(kernel) ? kernel : with_merged_rows(kernel, factors->right);
  Matmul matmul{merged, target, lanes_for(merged, target), factors_of(merged).value_or(*factors)};
  for (size_t axis = 0; axis + 1 < matmul.axes().size(); ++axis) {
    if (!depends_on(matmul.right(), matmul.axes()[axis])) matmul.row_axis = axis;
  }
  if (!matmul.row_axis && !matmul.right_is_contiguous()) return std::nullopt;

  Space space{matmul.knobs(), matmul.rows().is_constant() ? product(merged.output().shape()) : matmul.rows(), {}};
  // In a batch of products that are each a tile or two, the best tile changes from one size to the next.
  if (int64_t lanes = matmul.lanes; !matmul.has_one_right()) {
    space.awkward = {3, 4, 5, 6, 7, lanes + 1, lanes * 3 / 2 + 1, lanes * 2 + 1, lanes * 3};
  }
  // With few rows to share a transposed copy of `right`, plain dot products may be quicker.
  std::optional<Space> dots;
  auto along_depth = [&](const Expr& factor) { return contiguous_along(factor, matmul.sum().body()->dims.back()); };
  if (!matmul.right_is_contiguous() && along_depth(factors->left) && along_depth(factors->right)) {
    constexpr int64_t few = 4;
    dots = match_rows(kernel, target);
    space.knobs.push_back({"dots", {0, 1}, facts_of(merged).bounds(matmul.rows()).high <= few ? 1 : 0});
  }
  space.make = [=](const Knobs& knobs) {
    return dots && knobs.at("dots") != 0 ? dots->make(dots->initial()) : matmul.with_shortcuts(knobs);
  };
  return space;
}

}  // namespace gamut
