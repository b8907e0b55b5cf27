#include <gamut/passes/internal/placement.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

bool divides(const Dim& part, const Dim& whole) { return is_one_term(part) && divide_terms(whole, part).rest == 0; }

std::optional<Digit> after_reshape(const Shape& from, const Shape& to, const Digit& digit, const Dim& extent) {
  Dim stride = digit.inner * product(std::span(from).subspan(digit.axis + 1));
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    Dim step = product(std::span(to).subspan(axis + 1));
    if (step != stride && !divides(step, stride)) continue;
    Dim inner = step == stride ? 1 : divide_terms(stride, step).quotient;
    if (divides(inner * extent, to[axis])) return Digit{axis, inner};
  }
  return std::nullopt;
}

/// Whether the call reads its argument's axis `from` at just the index that it writes on its own axis `to`.
bool follows(const Function& function, const Node& call, size_t arg, int64_t from, int64_t to) {
  const Dim& variable = call.formula->axes[to];
  std::vector<Expr> reads = reads_of(call, arg);
  auto is_own = [&](const Expr& read) {
    return read->dims[from] == variable &&
           std::ranges::count_if(read->dims, [&](const Dim& index) { return depends_on(index, variable); }) == 1;
  };
  return !reads.empty() && function.nodes[call.args[arg]].type.shape[from] == variable.extent() &&
         std::ranges::all_of(reads, is_own);
}

std::optional<Digit> first_axis(int64_t rank, const Dim& inner, const std::function<bool(int64_t)>& suits) {
  Axes axes = axes_from(0, rank);
  auto found = std::ranges::find_if(axes, suits);
  return found == axes.end() ? std::nullopt : std::optional(Digit{*found, inner});
}

}  // namespace

std::vector<Expr> reads_of(const Node& call, size_t arg) {
  std::vector<Expr> reads = find_all(call.formula->body, Expr::Kind::load);
  std::erase_if(reads, [&](const Expr& read) { return argument_position(read->name) != arg; });
  return reads;
}

bool varies(const Expr& part, const Node& call, const Placement& placement) {
  const Index& axes = call.formula->axes;
  return depends_on(part, axes[placement.position.axis]) ||
         (placement.row && depends_on(part, axes[placement.row->axis]));
}

std::optional<Placement> placement_by_shape(const Shape& shape, const Shape& grid) {
  Placement leading{grid[0] == 1 ? std::nullopt : std::optional(Digit{0}), {1}};
  if (grid[1].is_constant() || grid[0] == grid[1]) {
    return std::ranges::starts_with(shape, grid) ? std::optional(leading) : std::nullopt;
  }
  if (std::ranges::count(shape, grid[1]) != 1) return std::nullopt;
  return leading.moved([&](const Digit&, size_t which) {
    return first_axis(std::ssize(shape), 1, [&](int64_t axis) { return shape[axis] == grid[which]; });
  });
}

std::optional<Placement> placement_after(const Function& function, const Node& call, size_t arg,
                                         const Placement& placement, const Shape& grid) {
  if (!call.formula) return std::nullopt;
  return placement.moved([&](const Digit& digit, size_t which) {
    if (call.op.name == ops::Reshape::name) {
      return after_reshape(function.nodes[call.args[arg]].type.shape, call.type.shape, digit, grid[which]);
    }
    return first_axis(call.type.rank(), digit.inner,
                      [&](int64_t to) { return follows(function, call, arg, digit.axis, to); });
  });
}

std::optional<Placement> placement_before(const Function& function, const Node& call, size_t arg,
                                          const Placement& placement) {
  return placement.moved([&](const Digit& digit, size_t /*which*/) {
    return first_axis(function.nodes[call.args[arg]].type.rank(), digit.inner,
                      [&](int64_t from) { return follows(function, call, arg, from, digit.axis); });
  });
}

}  // namespace gamut
