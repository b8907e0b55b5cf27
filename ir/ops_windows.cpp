#include <gamut/ir/internal/indexing.h>
#include <gamut/ir/ops.h>

namespace gamut::ops {
namespace {

/// A window of given extents that slides over the spatial axes of a tensor.
class Slider {
 public:
  Slider(Sizes& sizes, const Formula& x, const Window& window, Shape extents, bool round_up)
      : facts_(sizes.facts()), x_(x), window_(window), extents_(std::move(extents)) {
    size_t rank = extents_.size();
    if (x.axes.size() != rank + 2) fail("its window must match the spatial axes of {}", x.type());
    window.check(rank);
    for (size_t axis = 0; axis < rank; ++axis) {
      int64_t stride = window.strides[axis];
      sizes.require(at_most(1, extents_[axis]));
      const Dim &size = length(axis), &before = window.pads[axis];
      Dim reach = (extents_[axis] - 1) * window.dilations[axis] + 1, padded = size + before + window.pads[rank + axis];
      sizes.require(at_most(1, size));
      sizes.require(at_most(reach, padded + (round_up ? stride - 1 : 0)));
      // A window may overhang the padding, but not start in it.
      positions_.push_back(round_up ? min(ceil_div(padded - reach, stride) + 1, ceil_div(size + before, stride))
                                    : (padded - reach) / stride + 1);
    }
  }

  const Shape& positions() const { return positions_; }
  const Shape& extents() const { return extents_; }

  /// The element under `tap` of the window at `position`, or `padding`.
  Expr read(const Index& leading, const Index& position, const Index& tap, const Expr& padding) const {
    Index index = leading;
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      index.push_back(clamp(place(axis, position, tap), 0, length(axis) - 1));
    }
    Expr value = x_(index);
    // One test for all axes keeps it out of the loop over channels.
    std::optional<Dim> margin;
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      Dim at = place(axis, position, tap);
      for (const Dim& room : {at, length(axis) - 1 - at}) {
        if (!facts_.proves(at_most(0, room))) margin = margin ? min(*margin, room) : room;
      }
    }
    return margin ? select(below(*margin, 0), padding, value) : value;
  }

  /// How many taps of the window at `position` land on the tensor, or on it and its padding.
  Dim taps_inside(const Index& position, bool with_padding) const {
    Dim count = 1;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      Dim start = place(axis, position, Index(position.size(), 0));
      auto taps_before = [&](const Dim& end) {
        return clamp(ceil_div(end - start, window_.dilations[axis]), 0, extents_[axis]);
      };
      count = count * (with_padding ? taps_before(length(axis) + window_.pads[position.size() + axis])
                                    : taps_before(length(axis)) - taps_before(0));
    }
    return count;
  }

 private:
  const Dim& length(size_t axis) const { return x_.axes[axis + 2].extent(); }
  Dim place(size_t axis, const Index& position, const Index& tap) const {
    return position[axis] * window_.strides[axis] + tap[axis] * window_.dilations[axis] - window_.pads[axis];
  }

  const Facts& facts_;
  const Formula& x_;
  const Window& window_;
  Shape extents_, positions_;
};

}  // namespace

void Window::check(size_t rank) const {
  if (strides.size() != rank || dilations.size() != rank || pads.size() != 2 * rank) {
    fail("its strides, dilations and pads must match its {} spatial axes", rank);
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    if (strides[axis] < 1 || dilations[axis] < 1) fail("its strides and dilations must be positive");
  }
}

Formula Conv::operator()(Sizes& sizes, const Formula& x, const Formula& weights) const {
  require_rank(weights, 3);
  if (groups < 1) fail("it needs at least one group");
  Formula filters{outputs_last ? joined({weights.axes.back()}, part(weights.axes, 0, -1)) : weights.axes, weights.body};
  Slider slider(sizes, x, window, part(filters.shape(), 2), false);
  const Dim &outputs = filters.dim(0), &inputs = filters.dim(1);
  sizes.same(x.dim(1), inputs * groups);
  sizes.same(outputs % groups, 0);
  return compute(joined({x.dim(0), outputs}, slider.positions()), [&](const Index& index) {
    return reduce(Prim::add, part(filters.shape(), 1), [&](const Index& r) {
      Dim channel = index[1] / (outputs / groups) * inputs + r[0];
      return slider.read({index[0], channel}, part(index, 2), part(r, 1), literal(x.dtype(), 0.0)) *
             filters(joined({index[1]}, r));
    });
  });
}

Formula PackedConv::operator()(Sizes& sizes, const Formula& x, const Formula& panels) const {
  if (panels.rank() != 4 || columns < 0) fail("it needs packed weights and a number of columns");
  Slider slider(sizes, x, window, size, false);
  const Dim &groups = panels.dim(0), &width = panels.dim(3);
  Dim channels = x.dim(1) / groups, run = block > 0 ? block : channels;
  if (block > 0) sizes.same(channels % block, 0);
  Shape patch = joined({block > 0 ? channels / block : 1}, joined(size, {run}));
  sizes.same(panels.dim(2), product(patch));
  sizes.require(at_most(columns, panels.dim(1) * width));
  return compute(joined({x.dim(0), groups, columns}, slider.positions()), [&](const Index& index) {
    return reduce(Prim::add, patch, [&](const Index& r) {
      Index leading{index[0], index[1] * channels + r[0] * run + r.back()};
      return slider.read(leading, part(index, 3), part(r, 1, -1), literal(x.dtype(), 0.0)) *
             panels(index[1], index[2] / width, flatten(r, patch), index[2] % width);
    });
  });
}

Formula Pad::operator()(Sizes& sizes, const Formula& x) const {
  Axes ones(pads.size() / 2, 1);
  return Pool{"sum", ones, {ones, ones, pads}}(sizes, x);
}

Formula Pool::operator()(Sizes& sizes, const Formula& x) const {
  if (kind != "max" && kind != "sum" && kind != "mean" && kind != "padded_mean") {
    fail("its kind must be max, sum, mean or padded_mean");
  }
  Slider slider(sizes, x, window, {size.begin(), size.end()}, round_up);
  Prim prim = kind == "max" ? Prim::max : Prim::add;
  Expr nothing = literal(x.dtype(), identity_of(prim, x.dtype()));
  return compute(joined(part(x.shape(), 0, 2), slider.positions()), [&](const Index& index) {
    Index position = part(index, 2);
    Expr combined = reduce(prim, slider.extents(),
                           [&](const Index& tap) { return slider.read(part(index, 0, 2), position, tap, nothing); });
    if (!kind.ends_with("mean")) return combined;
    return combined / cast(x.dtype(), index_value(slider.taps_inside(position, kind == "padded_mean")));
  });
}

}  // namespace gamut::ops
