#pragma once

#include <gamut/ir/builder.h>

#include <set>

namespace gamut {

/// Where a tensor's elements vary with one of a mask's axes: along `axis`, in steps of `inner` elements. The step is 1
/// and the axis is all its own, unless a reshape has merged it with others.
struct Digit {
  int64_t axis;
  Dim inner = 1;

  bool operator==(const Digit&) const = default;
};

/// Which of a tensor's elements belong to which position of a mask [rows, length].
struct Placement {
  /// Absent if there is only one row.
  std::optional<Digit> row;
  Digit position;

  bool operator==(const Placement&) const = default;
  /// Nothing if `move` gives nothing for a digit. It is also told which axis of the mask that is.
  std::optional<Placement> moved(const std::function<std::optional<Digit>(const Digit&, size_t)>& move) const;
};

/// A shape, cut so that the rows and the positions have axes of their own.
struct Split {
  Split(const Shape& shape, const Placement& placement, const Shape& mask);

  /// The tensor's shape if its parts had these sizes.
  Shape merge(const Shape& parts) const;
  /// The tensor's index for a variable on each part.
  Index index(const Index& parts) const;

  Shape sizes;
  /// For each part, the tensor's axis that it is cut from.
  Axes owners;
  size_t row = 0, position = 0;
};

/// The positions of a mask that are computed, packed row after row along one computed dim. A packed tensor has 1 where
/// the padded one has its rows, and that dim where it has its positions.
class Tokens {
 public:
  /// Besides the real positions, every row keeps `also`.
  Tokens(Tensor mask, const std::set<Dim>& also);

  Shape packed_shape(const Shape& padded, const Placement& placement) const;
  Tensor pack(Tensor padded, const Placement& placement) const;
  /// With `filler` at the positions that were not kept.
  Tensor unpack(Tensor packed, const Shape& padded, const Placement& placement, Scalar filler = {}) const;
  /// With zeros at all but the real positions.
  Tensor unpack_real(Tensor packed, const Shape& padded, const Placement& placement) const;

  /// What the body of a loop over the rows knows of its own.
  struct Row {
    Dim number, start, length;
    /// Where in the row each of its tokens is.
    Tensor positions;
  };
  Row declare_row(Builder& body) const;

  const Dim& count() const { return count_; }
  const Shape& grid() const { return mask_.shape(); }

 private:
  Shape packed_parts(const Split& split) const;
  Tensor spread(Tensor packed, const Split& split, Tensor slots, Scalar filler) const;

  Tensor mask_, real_, kept_;
  /// For each row, how many tokens it has.
  Tensor lengths_;
  Dim count_;
  /// For each position, its token or -1.
  Tensor slots_;
  /// For each token, its row and its position.
  Tensor coordinates_;
  /// For each row, where its tokens start.
  Tensor starts_;
};

}  // namespace gamut
