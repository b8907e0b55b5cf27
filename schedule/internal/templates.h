#pragma once

#include <gamut/schedule/template.h>

namespace gamut {

// The built-in templates. Together the last three match every kernel.

/// Scores, softmax and the mix of values for a tile of queries at a time.
std::optional<Space> match_attention(const Kernel& kernel, const Target& target);
/// One sum of products, in register tiles, with any pointwise work after it. A convolution is one, with a row for each
/// pixel.
std::optional<Space> match_matmul(const Kernel& kernel, const Target& target);
/// A 3x3 convolution with learned weights, with a quarter of the multiplications wherever the image is large enough.
std::optional<Space> match_winograd(const Kernel& kernel, const Target& target);
/// A depthwise convolution or a pool, with channels innermost.
std::optional<Space> match_window(const Kernel& kernel, const Target& target);
/// No reduction.
std::optional<Space> match_elementwise(const Kernel& kernel, const Target& target);
/// Reductions with a result for each position on the last axis, vectorized along that axis.
std::optional<Space> match_columns(const Kernel& kernel, const Target& target);
/// Reductions that are vectorized along their own length, one row at a time.
std::optional<Space> match_rows(const Kernel& kernel, const Target& target);

// What they share.

struct Factors {
  Expr left, right;
};
/// If the kernel is one sum of products for each output, in which only `right` varies along the last axis.
std::optional<Factors> factors_of(const Kernel& kernel);

/// Whether `kernel`, with rows merged, is a product that `paired_shortcut` takes.
bool can_pair(const Kernel& kernel, const Factors& factors, int64_t lanes);
/// The product with two multiplications for every three terms, in tiles of `vectors` across.
Variant paired_shortcut(const Kernel& kernel, const Factors& factors, const Target& target, int64_t vectors,
                        int64_t block_rows);

inline bool is_stage_load(const Expr& expr) { return expr.is(Expr::Kind::load) && !argument_position(expr->name); }
/// How far `index` moves when `variable` goes up by one, apart from any division or clamp of it.
Dim stride_along(const Dim& index, const Dim& variable);
/// The loads of the kernel's inputs in `expr`.
std::vector<Expr> input_loads(const Expr& expr);
/// Whether some input is read contiguously as `variable` goes up.
bool contiguous_along(const Expr& expr, const Dim& variable);

/// How many of the widest of the kernel's results fit in a vector.
int64_t lanes_for(const Kernel& kernel, const Target& target);

int64_t largest_divisor(int64_t number, int64_t limit);
/// A knob that starts at the largest of `values` that is not above `wanted`.
Knob knob_near(std::string name, std::vector<int64_t> values, int64_t wanted);

/// A cut into those of `tiles` that the extent can have a use for. They must end in 1.
Cut shifting_cut(const Facts& facts, const Dim& extent, std::vector<int64_t> tiles);
/// A cut into tiles of `height`, and a few shorter ones for what remains.
Cut ladder_cut(const Facts& facts, const Dim& extent, int64_t height);
/// A cut with `one_run`, into tiles of up to `height`.
Cut single_run_cut(const Facts& facts, const Dim& extent, int64_t height);
/// A cut of a vectorized axis into tiles of `width`, and narrower ones for what remains.
Cut vector_cut(const Facts& facts, const Dim& extent, int64_t width, int64_t lanes);

/// Widens blocks, from the last axis outwards, until a task has `grain` operations. Less would not pay for a thread.
void grow_blocks(std::vector<Cut>& cuts, const Kernel& kernel, const Dim& grain);

inline constexpr int64_t default_grain = 1 << 16;
Knob grain_knob();
/// That knob's value, or more if each thread still gets several tasks, since each task has its set-up to do.
Dim grain_for(const Kernel& kernel, const Knobs& knobs);

/// Runs `loop`, which has `width` iterations, as unrolled vectors. Gives the loops that it becomes, outermost first.
std::vector<std::string> vectorize(std::vector<Step>& steps, const std::string& loop, int64_t width, int64_t lanes);
/// Runs `loop`, of any length, as vectors with a masked tail.
void vectorize_guarded(std::vector<Step>& steps, const std::string& loop, int64_t lanes);
/// Makes a stage hold a register tile: `width` elements of the axis `across`, and if given all of the axis `down`,
/// innermost and unrolled, within the loops of its reduction. With no `at`, it is computed once for the box.
std::vector<Step> register_tile(const Stage& stage, std::optional<ComputeAt> at, const std::string& down,
                                const std::string& across, int64_t width, int64_t lanes);

/// For a stage that copies `width` elements of `across`, which its input has with a stride, to where they are adjacent.
std::vector<Step> transposing_tile(const Stage& stage, const ComputeAt& at, const std::string& across, int64_t width,
                                   int64_t lanes);

/// Where the loops over the output's `axes` are, for those that are neither split nor aligned.
Substitution loop_positions(const Index& axes);
/// Where the loop "column_tile" is on `axis` of the output.
Dim column_tile_start(const Cut& columns, size_t axis, int64_t width);
/// Fetches a tile's part of a residual as its sum starts, since the processor cannot see that far ahead. The output's
/// axis `down` must be tiled by a loop "row_tile".
std::vector<Step> epilogue_prefetches(const Kernel& kernel, const Variant& variant, size_t down,
                                      const std::vector<int64_t>& tiles, const std::string& loop);
/// The last stage of a kernel that has one other, with the result of that found another way.
Stage output_from(const Kernel& kernel, const Expr& sum);

/// Rewrites reductions so that each lane of a few vectors has its own partial result, which a tree then combines. The
/// stages that this adds end in an axis named "lane".
Stages split_into_lanes(const Stages& stages, int64_t lanes, int64_t vectors);
/// Keeps one of those stages in registers. Any other stage gets no steps.
std::vector<Step> lane_steps(const Stage& stage, int64_t lanes);

/// `element` of 0, 1 and so on.
std::vector<Expr> first_few(int64_t count, const std::function<Expr(int64_t)>& element);
/// One of `choices`, which costs nothing where `place` is unrolled.
Expr choose(const Dim& place, const std::vector<Expr>& choices);

/// The bytes of the stages other than the output, if each holds `held[name]` of an axis so named and all of any other.
Dim scratch_for(const Stages& stages, const std::map<std::string, Dim>& held);

/// Puts `part` of the stage `user` in a new stage over `axes`, just before it, and has `user` load it from there.
void stage_out(Stages& stages, const std::string& user, const Expr& part, const Index& axes, const std::string& name);

}  // namespace gamut
