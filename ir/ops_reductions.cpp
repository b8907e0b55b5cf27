#include <gamut/ir/internal/indexing.h>
#include <gamut/ir/ops.h>

#include <set>

namespace gamut::ops {
namespace {

/// The slices of a tensor along some of its axes.
class Rows {
 public:
  Rows(const Formula& x, const Axes& axes) {
    for (int64_t axis : axes) axes_.insert(normalize_axis(axis, x.rank()));
    extents_ = map(axes_, [&](int64_t axis) { return x.dim(axis); });
  }

  /// `x` combined over the row that holds `index`.
  Expr reduce(Prim prim, const Formula& x, const Index& index, std::string label = "") const {
    auto element = [&](const Index& within) { return x(replaced(index, within)); };
    return gamut::reduce(prim, extents_, element, std::move(label));
  }

  Expr mean(const Formula& x, const Index& index) const {
    return reduce(Prim::add, x, index) / cast(x.dtype(), index_value(product(extents_)));
  }

  Shape collapsed(const Shape& shape) const { return replaced(shape, Shape(axes_.size(), 1)); }

 private:
  Index replaced(Index index, const Index& within) const {
    size_t next = 0;
    for (int64_t axis : axes_) index[axis] = within[next++];
    return index;
  }

  std::set<int64_t> axes_;
  Shape extents_;
};

Formula product_of(Sizes& sizes, const Formula& a, const Formula& b, const std::string& label = "") {
  require_rank(a, 2);
  require_rank(b, 2);
  Dim depth = sizes.same(a.dim(-1), b.dim(-2));
  Shape a_batch = part(a.shape(), 0, -2), b_batch = part(b.shape(), 0, -2);
  return compute(joined(sizes.broadcast(a_batch, b_batch), {a.dim(-2), b.dim(-1)}), [&](const Index& index) {
    Index batch = part(index, 0, -2);
    auto term = [&](const Dim& r) {
      return a(joined(sizes.broadcast_index(a_batch, batch), {index.end()[-2], r})) *
             b(joined(sizes.broadcast_index(b_batch, batch), {r, index.back()}));
    };
    return sum(depth, term, label);
  });
}

/// `x` less the largest element of its row, so that no exponential overflows.
Formula below_peak(const Rows& rows, const Formula& x, Prim larger = Prim::larger) {
  return {x.axes, x.body - rows.reduce(larger, x, x.axes, "peak")};
}

}  // namespace

Formula Reduce::operator()(Sizes& /*sizes*/, const Formula& x) const {
  bool bools = x.dtype() == DType::boolean;
  const std::map<std::string, Prim> prims{{"sum", Prim::add},
                                          {"product", Prim::mul},
                                          {"min", bools ? Prim::logical_and : Prim::min},
                                          {"max", bools ? Prim::logical_or : Prim::max}};
  if (kind != "mean" && !prims.contains(kind)) fail("its kind must be sum, mean, product, min or max, not '{}'", kind);
  Rows rows(x, axes);
  return compute(rows.collapsed(x.shape()), [&](const Index& index) {
    return kind == "mean" ? rows.mean(x, index) : rows.reduce(prims.at(kind), x, index);
  });
}

Formula Softmax::operator()(Sizes& /*sizes*/, const Formula& x) const {
  Rows rows(x, axes);
  Formula shifted = below_peak(rows, x);
  Formula powers{x.axes, log ? exp(shifted.body) : keep(exp(shifted.body), "powers")};
  Expr total = rows.reduce(Prim::add, powers, x.axes, "total");
  return {x.axes, log ? shifted.body - keep(gamut::log(total)) : powers.body * keep(1 / total)};
}

Formula LayerNorm::operator()(Sizes& /*sizes*/, const Formula& x) const {
  Rows rows(x, axes);
  Expr centered = center ? x.body - keep(rows.mean(x, x.axes), "mean") : x.body;
  Expr variance = rows.mean({x.axes, centered * centered}, x.axes);
  return {x.axes, centered * keep(1 / sqrt(variance + epsilon), "scale")};
}

Formula MatMul::operator()(Sizes& sizes, const Formula& a, const Formula& b) const { return product_of(sizes, a, b); }

Formula PackWeights::operator()(Sizes& /*sizes*/, const Formula& weights) const {
  if (weights.rank() < 2 || width < 1) fail("it needs a matrix and a positive width");
  const Dim& columns = weights.dim(-1);
  Shape shape = joined(part(weights.shape(), 0, -2), {ceil_div(columns, width), weights.dim(-2), width});
  return compute(shape, [&](const Index& index) {
    auto at = [&](const Dim& column) { return weights(joined(part(index, 0, -3), {index.end()[-2], column})); };
    Dim column = index.end()[-3] * width + index.back();
    return columns % width == 0 ? at(column) : select(below(column, columns), at(min(column, columns - 1)), 0);
  });
}

Formula PackedMatMul::operator()(Sizes& sizes, const Formula& a, const Formula& panels) const {
  if (panels.rank() != 3 || columns < 0) fail("it needs packed weights and a number of columns");
  const Dim& width = panels.dim(2);
  sizes.require(at_most(columns, panels.dim(0) * width));
  auto unpacked = [&](const Dim& row, const Dim& column) {
    return cast(a.dtype(), panels(column / width, row, column % width));
  };
  return product_of(sizes, a, compute({panels.dim(1), columns}, unpacked));
}

Formula Attention::operator()(Sizes& sizes, std::span<const Formula> args) const {
  if (args.size() != 3 && args.size() != 4 && args.size() != 6) {
    fail("it takes queries, keys and values, then maybe a bias, and after that maybe a mask and a filler");
  }
  Formula dots = product_of(sizes, args[0], args[1], "dots");
  Shape shape = dots.shape();
  for (const Formula& arg : args.subspan(3)) shape = sizes.broadcast(shape, arg.shape());
  Formula scores = compute(shape, [&](const Index& index) {
    auto at = [&](const Formula& x) { return x(sizes.broadcast_index(x.shape(), index)); };
    Expr score = at(dots) * scale;
    if (args.size() == 6) score = select(at(args[4]), score, at(args[5]));
    return keep(args.size() > 3 ? score + at(args[3]) : score, "scores");
  });
  Rows rows(scores, {-1});
  // With `max`, a row whose softmax is NaN has no power other than NaN and 0.
  Expr power = exp(below_peak(rows, scores, zero_if_nan ? Prim::max : Prim::larger).body);
  Formula powers{scores.axes, keep(zero_if_nan ? select(0 < power, power, 0) : power, "powers")};
  Formula totals = compute(rows.collapsed(shape), [&](const Index& index) {
    // A row's total is at least 1 unless it has no keys, and then the result must be 0.
    return keep(1 / max(rows.reduce(Prim::add, powers, index, "total"), 1), "inverse");
  });
  Formula mix = product_of(sizes, powers, args[2], "mix");
  Expr inverse = totals(sizes.broadcast_index(totals.shape(), mix.axes));
  return {mix.axes, mix.body * inverse};
}

}  // namespace gamut::ops
