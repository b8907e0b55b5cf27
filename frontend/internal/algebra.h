#pragma once

#include <gamut/ir/builder.h>

#include <limits>

/// The vocabulary in which translations are written. Axes may count from the end.
namespace gamut::onnx {

using Tensors = std::vector<Tensor>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// A number or a size takes the dtype of the tensor that it meets.
class Term {
 public:
  Term(Tensor tensor) : value_(tensor) {}      // NOLINT(google-explicit-constructor)
  Term(double number) : value_(number) {}      // NOLINT(google-explicit-constructor)
  Term(Dim size) : value_(std::move(size)) {}  // NOLINT(google-explicit-constructor)
  Tensor like(Tensor other) const;

 private:
  std::variant<Tensor, double, Dim> value_;
};

inline Tensor operator-(Tensor a) { return call("neg", {a}); }
inline Tensor operator-(Tensor a, double b) { return a - scalar_like(a, b); }
inline Tensor operator-(double a, Tensor b) { return scalar_like(b, a) - b; }
inline Tensor operator/(Tensor a, double b) { return a / scalar_like(a, b); }
inline Tensor operator/(double a, Tensor b) { return scalar_like(b, a) / b; }
inline Tensor operator!(Tensor a) { return call("not", {a}); }
inline Tensor operator&(Tensor a, Tensor b) { return call("and", {a, b}); }
inline Tensor operator|(Tensor a, Tensor b) { return call("or", {a, b}); }
inline Tensor operator<(Tensor a, const Term& b) { return call("less", {a, b.like(a)}); }
inline Tensor operator>(Tensor a, const Term& b) { return call("less", {b.like(a), a}); }
inline Tensor operator<=(Tensor a, const Term& b) { return call("less_equal", {a, b.like(a)}); }
inline Tensor operator>=(Tensor a, const Term& b) { return call("less_equal", {b.like(a), a}); }
inline Tensor equals(Tensor a, const Term& b) { return call("equal", {a, b.like(a)}); }
inline Tensor smaller(Tensor a, const Term& b) { return call("min", {a, b.like(a)}); }
inline Tensor larger(Tensor a, const Term& b) { return call("max", {a, b.like(a)}); }
inline Tensor clip(Tensor x, const Term& low, const Term& high) { return smaller(larger(x, low), high); }
inline Tensor power(Tensor a, const Term& b) { return call("pow", {a, b.like(a)}); }
/// `x` where `condition` holds, and elsewhere `otherwise`.
inline Tensor where(Tensor condition, Tensor x, const Term& otherwise) {
  return select(condition, x, otherwise.like(x));
}
/// A size as a scalar that can meet `other`.
inline Tensor size_like(Tensor other, const Dim& size) { return Term(size).like(other); }
/// The remainder that has the sign of `divisor`.
Tensor modulo(Tensor x, const Term& divisor);

/// Sizes as an i64 vector.
inline Tensor vector_of(Builder& builder, const Shape& sizes) { return builder.call(ops::DimValues{sizes}, {}); }
/// 0, 1, ..., `size` - 1, followed by `trailing` axes of size 1.
Tensor iota(Builder& builder, const Dim& size, int64_t trailing = 0, DType dtype = i64);
inline Tensor expand(Tensor x, const Shape& shape) { return call(ops::Expand{shape}, {x}); }
inline Tensor zeros(Tensor like, const Shape& shape) { return expand(scalar_like(like, 0), shape); }

/// The sizes of the axes from `first` up to `last`.
Shape sizes_of(Tensor x, int64_t first, std::optional<int64_t> last = {});
Shape concatenated(std::initializer_list<Shape> parts);
/// `x` without, or with new, axes of size 1 at `axes`.
Tensor squeeze(Tensor x, const Axes& axes);
Tensor unsqueeze(Tensor x, const Axes& axes);
inline Tensor flat(Tensor x) { return reshape(x, {x.type().size()}); }
/// `x` as [before, `axis`, after].
Tensor around_axis(Tensor x, int64_t axis);
Tensor move_axis(Tensor x, int64_t from, int64_t to);
/// A vector, or a scalar, shaped to broadcast along `axis` of `like`.
Tensor along_axis(Tensor values, Tensor like, int64_t axis);

Tensor slice(Tensor x, int64_t axis, const Dim& start, const Dim& size, int64_t step = 1);
/// One position of an axis, which is dropped.
inline Tensor element(Tensor x, int64_t axis, const Dim& index) { return squeeze(slice(x, axis, index, 1), {axis}); }
/// The element of a sequence from around a loop for one of its iterations, even if the sequence is always empty.
Tensor element_in(Builder& body, Tensor sequence, int64_t axis, const Dim& iteration);
inline Tensor reversed(Tensor x, int64_t axis) { return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }
inline Tensor concat(const Tensors& parts, int64_t axis) { return call(ops::Concat{axis}, parts); }
/// Joins tensors of one shape along a new axis.
Tensor stack(const Tensors& parts, int64_t axis);
/// A negative amount crops.
Tensor pad(Tensor x, int64_t axis, const Dim& before, const Dim& after, const Term& fill = 0);
inline Tensor gather(Tensor x, Tensor indices, int64_t axis = 0) { return call(ops::Gather{axis}, {x, indices}); }
/// `indices` broadcast over the other axes of `x`.
Tensor gather_along(Tensor x, Tensor indices, int64_t axis);

/// The axes stay, with size 1.
inline Tensor reduce(const std::string& kind, Tensor x, const Axes& axes) { return call(ops::Reduce{kind, axes}, {x}); }
inline Tensor reduce_all(const std::string& kind, Tensor x) { return reshape(reduce(kind, flat(x), {0}), {}); }
/// `kind` is running_sum or running_product.
Tensor accumulate(const std::string& kind, Tensor x, int64_t axis);
/// `x` with `updates` put at `positions` among its elements, or among its runs of `width` elements. `kind` names one of
/// the builtin scatters, or is scatter_mean.
Tensor scatter(const std::string& kind, Tensor x, Tensor positions, Tensor updates, const Dim& width = 1);

}  // namespace gamut::onnx
