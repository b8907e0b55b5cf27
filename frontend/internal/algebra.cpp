#include <gamut/frontend/internal/algebra.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <set>

namespace gamut::onnx {
namespace {

std::set<int64_t> normalized(const Axes& axes, int64_t rank) {
  std::set<int64_t> distinct;
  for (int64_t axis : axes) distinct.insert(normalize_axis(axis, rank));
  return distinct;
}

}  // namespace

Tensor Term::like(Tensor other) const {
  return std::visit(
      Overloaded{[](Tensor tensor) { return tensor; }, [&](double number) { return scalar_like(other, number); },
                 [&](const Dim& size) { return cast(other.dtype(), reshape(vector_of(other.builder(), {size}), {})); }},
      value_);
}

Tensor modulo(Tensor x, const Term& divisor) {
  Tensor by = divisor.like(x), rest = call("rem", {x, by});
  return select(equals(rest, 0) | equals(rest < 0, by < 0), rest, rest + by);
}

Tensor iota(Builder& builder, const Dim& size, int64_t trailing, DType dtype) {
  return cast(dtype, unsqueeze(builder.call(ops::Iota{size}, {}), axes_from(1, trailing + 1)));
}

Shape sizes_of(Tensor x, int64_t first, std::optional<int64_t> last) {
  int64_t end = last.value_or(x.rank());
  return map(axes_from(first, end < 0 ? end + x.rank() : end), [&](int64_t axis) { return x.dim(axis); });
}

Shape concatenated(std::initializer_list<Shape> parts) {
  Shape all;
  for (const Shape& part : parts) all.append_range(part);
  return all;
}

Tensor squeeze(Tensor x, const Axes& axes) {
  std::set<int64_t> dropped = normalized(axes, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!dropped.contains(axis)) shape.push_back(x.dim(axis));
  }
  return reshape(x, shape);
}

Tensor unsqueeze(Tensor x, const Axes& axes) {
  Shape shape = x.shape();
  std::set<int64_t> added = normalized(axes, x.rank() + std::ssize(axes));
  if (added.size() != axes.size()) fail("the axes [{}] repeat", join(axes));
  for (int64_t axis : added) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Tensor around_axis(Tensor x, int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  return reshape(x, {product(sizes_of(x, 0, axis)), x.dim(axis), product(sizes_of(x, axis + 1))});
}

Tensor move_axis(Tensor x, int64_t from, int64_t to) {
  Axes order = axes_from(0, x.rank());
  std::erase(order, normalize_axis(from, x.rank()));
  order.insert(order.begin() + normalize_axis(to, x.rank()), normalize_axis(from, x.rank()));
  return std::ranges::is_sorted(order) ? x : transpose(x, order);
}

Tensor along_axis(Tensor values, Tensor like, int64_t axis) {
  if (values.type().size() == 1) return reshape(values, {});
  return unsqueeze(values, axes_from(values.rank(), like.rank() - normalize_axis(axis, like.rank())));
}

Tensor slice(Tensor x, int64_t axis, const Dim& start, const Dim& size, int64_t step) {
  const Facts& facts = x.builder().facts();
  ops::Slice op{axis, facts.simplify(start), facts.simplify(size), step};
  return op.start == 0 && op.size == x.dim(axis) && step == 1 ? x : call(op, {x});
}

Tensor element_in(Builder& body, Tensor sequence, int64_t axis, const Dim& iteration) {
  Tensor x = body.capture(sequence);
  if (body.facts().bounds(x.dim(axis)).high > 0) return element(x, axis, iteration);
  return zeros(x, concatenated({sizes_of(x, 0, axis), sizes_of(x, axis + 1)}));
}

Tensor stack(const Tensors& parts, int64_t axis) {
  return concat(map(parts, [&](Tensor part) { return unsqueeze(part, {axis}); }), axis);
}

Tensor pad(Tensor x, int64_t axis, const Dim& before, const Dim& after, const Term& fill) {
  const Facts& facts = x.builder().facts();
  Dim size = x.dim(axis), total = size + before + after;
  Dim lead = facts.simplify(clamp(before, 0, total)), start = facts.simplify(clamp(-before, 0, size));
  Dim kept = facts.simplify(min(size - start, total - lead));
  auto filler = [&](const Dim& length) {
    Shape shape = x.shape();
    shape[normalize_axis(axis, x.rank())] = facts.simplify(length);
    return expand(fill.like(x), shape);
  };
  Tensors parts{filler(lead), slice(x, axis, start, kept), filler(total - lead - kept)};
  std::erase_if(parts, [&](Tensor part) { return part.dim(axis) == 0; });
  if (parts.size() < 2) return parts.empty() ? filler(0) : parts[0];
  return concat(parts, axis);
}

Tensor gather_along(Tensor x, Tensor indices, int64_t axis) {
  Shape shape = x.shape();
  shape[normalize_axis(axis, x.rank())] = 1;
  return call(ops::GatherElements{axis}, {x, expand(indices, shape)});
}

Tensor accumulate(const std::string& kind, Tensor x, int64_t axis) {
  return reshape(call(ops::Native{kind, 0}, {around_axis(x, axis)}), x.shape());
}

Tensor scatter(const std::string& kind, Tensor x, Tensor positions, Tensor updates, const Dim& width) {
  if (kind == "scatter_mean") {
    DType wide = is_float(x.dtype()) ? f64 : (is_unsigned(x.dtype()) ? DType::u64 : i64);
    auto sum = [&](Tensor first, Tensor more) { return scatter("scatter_add", first, positions, more, width); };
    Tensor one = x.builder().scalar(wide, 1), total = sum(cast(wide, x), cast(wide, updates));
    Tensor terms = sum(expand(one, x.shape()), expand(one, updates.shape()));
    return cast(x.dtype(), (wide == f64 ? total : total - modulo(total, terms)) / terms);
  }
  Dim count = positions.type().size();
  Tensor rows = reshape(x, {1, width == 1 ? x.type().size() : x.dim(0), width});
  return reshape(
      call(ops::Native{kind, 0}, {rows, reshape(positions, {1, count}), reshape(updates, {1, count, width})}),
      x.shape());
}

}  // namespace gamut::onnx
