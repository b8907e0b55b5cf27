#include <gamut/ir/internal/indexing.h>
#include <gamut/ir/ops.h>

namespace gamut::ops {
namespace {

void require_sizes(Sizes& sizes, const Shape& shape) {
  for (const Dim& size : shape) sizes.require(at_most(0, size));
}

Expr pick_from_either_end(const Expr& position, const Dim& extent, const std::function<Expr(const Dim&)>& body) {
  if (!is_integer(position.dtype())) fail("indices must be integers, not {}", position.dtype());
  Expr wide = cast(i64, position);
  return pick(select(wide < 0, wide + index_value(extent), wide), extent, body);
}

/// `x` at `known` followed by the data-dependent `positions`, followed by `rest`.
Expr pick_each(const Formula& x, const Index& known, std::span<const Expr> positions, const Index& rest) {
  if (positions.empty()) return x(joined(known, rest));
  return pick_from_either_end(positions.front(), x.dim(std::ssize(known)), [&](const Dim& position) {
    return pick_each(x, joined(known, {position}), positions.subspan(1), rest);
  });
}

/// The element at `index`, with a run-time check on each axis from `axis` on that is not provably in range.
Expr guarded_load(Sizes& sizes, const Formula& x, const Index& index, int64_t axis, const Shape& nonempty) {
  if (axis == x.rank()) return x(index);
  const Facts& facts = sizes.facts();
  const Dim& extent = x.dim(axis);
  if (facts.proves(at_most(0, index[axis])) && facts.proves(at_most(index[axis] + 1, extent))) {
    return guarded_load(sizes, x, index, axis + 1, nonempty);
  }
  if (facts.refutes(at_most(0, index[axis])) || facts.refutes(at_most(index[axis] + 1, extent))) {
    fail("its index on axis {} of {} is always out of range", axis, x.type());
  }
  // A read that a select discards is clamped, which takes an element to land on.
  if (!contains(nonempty, extent)) sizes.require(at_most(1, extent));
  return pick(index_value(index[axis]), extent, [&](const Dim& position) {
    return guarded_load(sizes, x, with_axis(index, axis, position), axis + 1, nonempty);
  });
}

}  // namespace

Formula Cast::operator()(Sizes& /*sizes*/, const Formula& x) const {
  return {x.axes, bits ? bitcast(to, x.body) : cast(to, x.body)};
}

Formula Store::operator()(Sizes& /*sizes*/, const Formula& x) const {
  for (int64_t axis : inner) {
    if (axis < 0 || axis >= x.rank() || std::ranges::count(inner, axis) > 1) {
      fail("its inner axes must be distinct axes");
    }
  }
  return x;
}

Formula Custom::operator()(Sizes& sizes, std::span<const Formula> args) const {
  if (!formula) fail("it needs a formula");
  require_sizes(sizes, formula->shape());
  // New variables keep two calls of one formula apart when they are fused.
  Substitution fresh;
  for (const Expr& node : find_all(formula->body, Expr::Kind::reduce)) {
    for (const Dim& variable : node->dims) fresh.emplace(variable, Dim::fresh_variable(variable.extent()));
  }
  for (const Expr& node : find_all(formula->body, Expr::Kind::pick)) {
    if (node->dims[0].is_variable()) fresh.emplace(node->dims[0], Dim::fresh_variable(node->dims[1]));
  }
  return compute(formula->shape(), [&](const Index& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) fresh.emplace(formula->axes[axis], index[axis]);
    return transform(substitute(formula->body, fresh), [&](const Expr& node) {
      if (!node.is(Expr::Kind::load)) return node;
      size_t position = argument_position(node->name).value_or(args.size());
      if (position >= args.size() || args[position].dtype() != node.dtype() ||
          args[position].axes.size() != node->dims.size()) {
        fail("its formula reads {}, which matches none of its arguments", node);
      }
      return guarded_load(sizes, args[position], node->dims, 0, formula->shape());
    });
  });
}

Formula DimValues::operator()(Sizes& /*sizes*/) const {
  return compute({std::ssize(values)}, [&](const Dim& position) {
    Expr value = index_value(values.empty() ? 0 : values.back());
    for (int64_t i = std::ssize(values) - 2; i >= 0; --i) {
      value = select(below(position, i + 1), index_value(values[i]), value);
    }
    return value;
  });
}

Formula Iota::operator()(Sizes& sizes) const {
  require_sizes(sizes, {size});
  return compute({size}, index_value);
}

Formula Reshape::operator()(Sizes& sizes, const Formula& x) const {
  require_sizes(sizes, shape);
  Shape from = x.shape();
  sizes.same(product(from), product(shape));
  return compute(shape, [&](const Index& index) {
    // Runs of axes that hold the same elements are mapped on their own, which spares the prover symbolic divisions.
    Index source;
    int64_t done = 0;
    auto map_run = [&](int64_t from_end, int64_t end) {
      Dim offset = flatten(part(index, done, end), part(shape, done, end));
      source.append_range(unflatten(offset, part(from, std::ssize(source), from_end)));
      done = end;
    };
    for (int64_t end = 1; end < std::ssize(shape); ++end) {
      Dim size = product(part(shape, done, end));
      for (int64_t from_end = std::ssize(source); from_end <= x.rank(); ++from_end) {
        if (product(part(from, std::ssize(source), from_end)) != size) continue;
        map_run(from_end, end);
        break;
      }
    }
    map_run(x.rank(), std::ssize(shape));
    return x(source);
  });
}

Formula Transpose::operator()(Sizes& /*sizes*/, const Formula& x) const {
  Index axes = map(order, [&](int64_t axis) { return x.axes[normalize_axis(axis, x.rank())]; });
  if (!std::ranges::is_permutation(axes, x.axes)) fail("the order [{}] must name each axis once", join(order));
  return {axes, x.body};
}

Formula Slice::operator()(Sizes& sizes, const Formula& x) const {
  int64_t along = normalize_axis(axis, x.rank());
  if (step == 0) fail("its step cannot be 0");
  require_sizes(sizes, {size});
  Dim last = start + (size - 1) * step;
  for (const Dim& slack : {step > 0 ? start : last, x.dim(along) - 1 - (step > 0 ? last : start)}) {
    // An empty slice may start anywhere.
    if (!sizes.facts().proves(at_most(0, slack))) sizes.require(at_most(0, max(slack, -size)));
  }
  return compute(with_axis(x.shape(), along, size),
                 [&](const Index& index) { return x(with_axis(index, along, start + index[along] * step)); });
}

Formula Expand::operator()(Sizes& sizes, const Formula& x) const {
  require_sizes(sizes, shape);
  return compute(sizes.broadcast(x.shape(), shape),
                 [&](const Index& index) { return x(sizes.broadcast_index(x.shape(), index)); });
}

Formula Concat::operator()(Sizes& sizes, std::span<const Formula> parts) const {
  if (parts.empty()) fail("it needs at least one argument");
  int64_t along = normalize_axis(axis, parts[0].rank());
  Shape shape = with_axis(parts[0].shape(), along, 0), starts;
  for (const Formula& piece : parts) {
    if (piece.rank() != parts[0].rank() || piece.dtype() != parts[0].dtype()) {
      fail("its arguments differ in rank or type");
    }
    starts.push_back(shape[along]);
    for (int64_t i = 0; i < piece.rank(); ++i) {
      shape[i] = i == along ? shape[i] + piece.dim(i) : sizes.same(shape[i], piece.dim(i));
    }
  }
  return compute(shape, [&](const Index& index) {
    std::function<Expr(size_t, size_t)> among = [&](size_t first, size_t last) {
      size_t middle = (first + last) / 2;
      if (middle > first) return select(below(index[along], starts[middle]), among(first, middle), among(middle, last));
      return parts[first](with_axis(index, along, clamp(index[along] - starts[first], 0, parts[first].dim(along) - 1)));
    };
    return among(0, parts.size());
  });
}

Formula Gather::operator()(Sizes& /*sizes*/, const Formula& x, const Formula& indices) const {
  int64_t along = normalize_axis(axis, x.rank()), after = along + indices.rank();
  return compute(
      joined(part(x.shape(), 0, along), indices.shape(), part(x.shape(), along + 1)), [&](const Index& index) {
        return pick_each(x, part(index, 0, along), std::array{indices(part(index, along, after))}, part(index, after));
      });
}

Formula GatherElements::operator()(Sizes& sizes, const Formula& x, const Formula& indices) const {
  int64_t along = normalize_axis(axis, x.rank());
  if (indices.rank() != x.rank()) fail("its indices need the rank of its data");
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i != along) sizes.require(at_most(indices.dim(i), x.dim(i)));
  }
  return {indices.axes,
          pick_each(x, part(indices.axes, 0, along), std::array{indices.body}, part(indices.axes, along + 1))};
}

Formula GatherND::operator()(Sizes& sizes, const Formula& x, const Formula& indices) const {
  int64_t depth = indices.dim(-1).constant().value_or(-1), leading = indices.rank() - 1;
  if (depth < 0 || batch_axes < 0 || batch_axes > leading || batch_axes + depth > x.rank()) {
    fail("the last axis of its indices must have a fixed size that fits the rank of its data");
  }
  for (int64_t i = 0; i < batch_axes; ++i) sizes.same(x.dim(i), indices.dim(i));
  return compute(joined(part(indices.shape(), 0, leading), part(x.shape(), batch_axes + depth)),
                 [&](const Index& index) {
                   std::vector<Expr> positions;
                   positions.reserve(depth);
                   for (int64_t i = 0; i < depth; ++i) {
                     positions.push_back(indices(joined(part(index, 0, leading), {i})));
                   }
                   return pick_each(x, part(index, 0, batch_axes), positions, part(index, leading));
                 });
}

}  // namespace gamut::ops
