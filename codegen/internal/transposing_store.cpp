#include <gamut/codegen/internal/transposing_store.h>

#include <bit>
#include <ranges>

namespace gamut {
namespace {

namespace H = Halide;
namespace I = Halide::Internal;

/// The even blocks of `size` lanes, or the odd ones, taken from `a` and `b` in turn.
H::Expr alternate(const H::Expr& a, const H::Expr& b, int size, bool odd) {
  int lanes = a.type().lanes();
  std::vector<int> indices(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    indices[lane] = (lane & size ? lanes : 0) + (lane & ~size) + (odd ? size : 0);
  }
  return I::Shuffle::make({a, b}, indices);
}

}  // namespace

std::optional<I::Stmt> transposing_store(const I::Store& store) {
  std::vector<std::pair<std::string, H::Expr>> lets;
  H::Expr value = store.value;
  for (const I::Let* let = nullptr; (let = value.as<I::Let>()); value = let->body) {
    lets.emplace_back(let->name, let->value);
  }
  const auto* shuffle = value.as<I::Shuffle>();
  const auto* ramp = store.index.as<I::Ramp>();
  if (!shuffle || !shuffle->is_interleave() || !ramp || !I::is_const_one(ramp->stride) ||
      !I::is_const_one(store.predicate)) {
    return std::nullopt;
  }
  int count = static_cast<int>(shuffle->vectors.size()), lanes = shuffle->vectors[0].type().lanes();
  if (count <= 2 || !std::has_single_bit<unsigned>(lanes)) return std::nullopt;
  auto named = [&](const H::Expr& vector) {
    return I::Variable::make(vector.type(), lets.emplace_back(I::unique_name("shuffled"), vector).first);
  };

  // Each group of rows is transposed in squares, of which a vector holds one row each.
  std::vector<I::Stmt> stores;
  for (int first = 0; first < count; first += lanes) {
    int used = std::min(lanes, count - first), side = static_cast<int>(std::bit_ceil<unsigned>(used));
    std::vector<H::Expr> rows(side);
    for (int row = 0; row < side; ++row) {
      rows[row] = row < used ? named(shuffle->vectors[first + row]) : rows[used - 1];
    }
    for (int size = 1; size < side; size *= 2) {
      for (int row = 0; row < side; ++row) {
        if (row & size) continue;
        H::Expr a = rows[row], b = rows[row + size];
        rows[row] = named(alternate(a, b, size, false));
        rows[row + size] = named(alternate(a, b, size, true));
      }
    }
    for (int lane = 0; lane < lanes; ++lane) {
      H::Expr start = ramp->base + (lane * count + first);
      stores.push_back(
          I::Store::make(store.name, I::Shuffle::make_slice(rows[lane % side], lane / side * side, 1, used),
                         used > 1 ? I::Ramp::make(start, 1, used) : start, store.param, I::const_true(used), {}));
    }
  }
  I::Stmt result = I::Block::make(stores);
  for (const auto& [name, vector] : std::views::reverse(lets)) result = I::LetStmt::make(name, vector, result);
  return result;
}

}  // namespace gamut
