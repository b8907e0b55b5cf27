#include <gamut/passes/internal/tokens.h>
#include <gamut/support/functional.h>

#include <ranges>

namespace gamut {
namespace {

using Formulas = std::span<const Formula>;

Tensor total(const std::string& kind, Tensor x, Axes axes) { return call(ops::Reduce{kind, std::move(axes)}, {x}); }

/// For each element in row-major order, the sum of those before it.
Tensor sums_before(Tensor x) {
  return reshape(call(ops::Native{"running_sum", 0}, {reshape(x, {1, x.type().size(), 1})}), x.shape()) - x;
}

/// A computed dim that tuning takes to be `typical` as a rule.
Dim measure(Tensor value, const std::string& name, Interval bounds, int64_t typical) {
  if (bounds.high > max_elements) bounds.high = Interval::highest;
  Builder& builder = value.builder();
  return builder.dim(builder.measure(value, 0, name, bounds).name(),
                     {.opt = std::clamp(typical, bounds.low, bounds.high)});
}

int64_t typical(const Facts& facts, const Dim& size) {
  Bindings sizes;
  for (const Symbol& symbol : facts.symbols()) sizes[symbol.name] = symbol.typical();
  return std::min(evaluate(size, sizes), max_elements);
}

/// A call with no real position keeps the first, so that there is always a token to read.
Tensor kept_positions(Tensor real, const std::set<Dim>& also) {
  return real.builder().custom({real, total("max", real, {0, 1})}, [&](Sizes&, Formulas args) {
    return compute(real.shape(), [&](const Dim& row, const Dim& position) {
      auto is_zero = [](const Dim& index) { return apply(Prim::equal, index_value(index), 0); };
      Expr kept = select(args[1](0, 0), args[0](row, position), is_zero(row + position));
      for (const Dim& other : also) kept = apply(Prim::logical_or, kept, is_zero(position - other));
      return kept;
    });
  });
}

Dim count_tokens(Tensor lengths, const Dim& positions) {
  Builder& builder = lengths.builder();
  Interval bounds = builder.facts().bounds(positions);
  Dim count = measure(total("sum", lengths, {0}), "tokens", {std::min<int64_t>(bounds.low, 1), bounds.high},
                      typical(builder.facts(), positions));
  builder.require({Condition::Relation::at_most, count, positions, "--ignore-padding"});
  return count;
}

Tensor coordinates_of(Tensor slots, const Dim& count) {
  Dim positions = slots.type().size();
  Tensor all = slots.builder().custom({}, [&](Sizes&, Formulas) {
    return compute({slots.dim(0), slots.dim(1), 2}, [](const Dim& row, const Dim& position, const Dim& which) {
      return select(below(which, 1), index_value(row), index_value(position));
    });
  });
  all = reshape(all, {1, positions, 2});
  Tensor gathered = call(ops::Native{"scatter", 0}, {all, reshape(slots, {1, positions}), all});
  return call(ops::Slice{0, 0, count}, {reshape(gathered, {positions, 2})});
}

}  // namespace

std::optional<Placement> Placement::moved(const std::function<std::optional<Digit>(const Digit&, size_t)>& move) const {
  std::optional<Digit> new_row = row ? move(*row, 0) : std::nullopt, new_position = move(position, 1);
  if (!new_position || new_row.has_value() != row.has_value()) return std::nullopt;
  return Placement{new_row, *new_position};
}

Split::Split(const Shape& shape, const Placement& placement, const Shape& mask) {
  auto add = [&](int64_t axis, const Dim& size) {
    sizes.push_back(size);
    owners.push_back(axis);
  };
  // Outermost first.
  std::vector<std::tuple<Digit, Dim, size_t*>> digits{{placement.position, mask[1], &position}};
  if (placement.row) {
    bool is_outer = divide_terms(placement.row->inner, placement.position.inner * mask[1]).rest == 0;
    digits.emplace(is_outer ? digits.begin() : digits.end(), *placement.row, mask[0], &row);
  } else {
    add(0, 1);
  }
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    Dim rest = shape[axis];
    for (const auto& [digit, extent, part] : digits) {
      if (digit.axis != axis) continue;
      if (Dim outer = divide_terms(rest, extent * digit.inner).quotient; outer != 1) add(axis, outer);
      *part = sizes.size();
      add(axis, extent);
      rest = digit.inner;
    }
    if (rest != 1 || !contains(owners, axis)) add(axis, rest);
  }
}

Shape Split::merge(const Shape& parts) const {
  Shape shape(owners.back() + 1, 1);
  for (const auto& [axis, size] : std::views::zip(owners, parts)) shape[axis] = shape[axis] * size;
  return shape;
}

Index Split::index(const Index& parts) const {
  Index whole(owners.back() + 1, 0);
  for (const auto& [axis, size, part] : std::views::zip(owners, sizes, parts)) whole[axis] = whole[axis] * size + part;
  return whole;
}

Tokens::Tokens(Tensor mask, const std::set<Dim>& also)
    : mask_(mask),
      real_(cast(DType::boolean, mask)),
      kept_(kept_positions(real_, also)),
      lengths_(total("sum", cast(i64, kept_), {1})),
      count_(count_tokens(lengths_, mask.type().size())),
      slots_(select(kept_, sums_before(cast(i64, kept_)), scalar_like(lengths_, -1))),
      coordinates_(coordinates_of(slots_, count_)),
      starts_(sums_before(lengths_)) {}

Shape Tokens::packed_parts(const Split& split) const {
  Shape parts = split.sizes;
  parts[split.row] = 1;
  parts[split.position] = count_;
  return parts;
}

Shape Tokens::packed_shape(const Shape& padded, const Placement& placement) const {
  Split split(padded, placement, grid());
  return split.merge(packed_parts(split));
}

Tensor Tokens::pack(Tensor padded, const Placement& placement) const {
  Split split(padded.shape(), placement, grid());
  Tensor packed = padded.builder().custom({reshape(padded, split.sizes), coordinates_}, [&](Sizes&, Formulas args) {
    return compute(packed_parts(split), [&](Index index) {
      Dim token = index[split.position];
      return pick(args[1](token, 0), grid()[0], [&](const Dim& row) {
        return pick(args[1](token, 1), grid()[1], [&](const Dim& position) {
          index[split.row] = row;
          index[split.position] = position;
          return args[0](index);
        });
      });
    });
  });
  return reshape(packed, split.merge(packed.shape()));
}

Tensor Tokens::spread(Tensor packed, const Split& split, Tensor slots, Scalar filler) const {
  Tensor padded = packed.builder().custom({reshape(packed, packed_parts(split)), slots}, [&](Sizes&, Formulas args) {
    return compute(split.sizes, [&](Index index) {
      Expr slot = args[1](std::exchange(index[split.row], 0), index[split.position]);
      return select(slot < 0, literal(packed.dtype(), filler),
                    pick(
                        slot, count_,
                        [&](const Dim& token) {
                          index[split.position] = token;
                          return args[0](index);
                        }));
    });
  });
  return reshape(padded, split.merge(split.sizes));
}

Tensor Tokens::unpack(Tensor packed, const Shape& padded, const Placement& placement, Scalar filler) const {
  return spread(packed, {padded, placement, grid()}, slots_, filler);
}

Tensor Tokens::unpack_real(Tensor packed, const Shape& padded, const Placement& placement) const {
  return spread(packed, {padded, placement, grid()}, select(real_, slots_, scalar_like(slots_, -1)), {});
}

Tokens::Row Tokens::declare_row(Builder& body) const {
  Dim number = body.computed_dim("tokens.row", {.low = 0});
  body.require(at_most(number + 1, grid()[0]));
  auto own = [&](Tensor table) { return call(ops::Slice{0, number, 1}, {body.capture(table)}); };
  const Facts& facts = mask_.builder().facts();
  Dim length = measure(own(lengths_), "tokens.length", {0, facts.bounds(grid()[1]).high}, typical(facts, grid()[1]));
  body.require(at_most(length, count_));
  // The bound never bites in a call. It lets tuning give the dims any sizes.
  Dim start = min(measure(own(starts_), "tokens.start", {0, facts.bounds(count_).high}, 0), count_ - length);
  Tensor positions = call(ops::Slice{1, 1, 1}, {call(ops::Slice{0, start, length}, {body.capture(coordinates_)})});
  return {number, start, length, reshape(positions, {length})};
}

}  // namespace gamut
