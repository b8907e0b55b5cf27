#include <gamut/codegen/internal/watch.h>

#include <bit>
#include <limits>

namespace gamut {
namespace {

namespace H = Halide;
namespace I = Halide::Internal;

/// Each lane of this buffer keeps the largest magnitude so far, as bits. That takes no branch.
constexpr const char* largest = "largest_watched";
constexpr int most_lanes = 16;

H::Expr lanes_from_zero(int lanes) { return lanes > 1 ? I::Ramp::make(0, 1, lanes) : H::Expr(0); }
H::Expr load_largest(int lanes) {
  return I::Load::make(H::UInt(32, lanes), largest, lanes_from_zero(lanes), {}, {}, I::const_true(lanes), {});
}
I::Stmt store_largest(const H::Expr& value) {
  int lanes = value.type().lanes();
  return I::Store::make(largest, value, lanes_from_zero(lanes), {}, I::const_true(lanes), {});
}

class Watcher : public I::IRMutator {
 public:
  Watcher(const Schedule& schedule, H::Expr zero) : schedule_(schedule), zero_(std::move(zero)) {}

 protected:
  using I::IRMutator::visit;

  I::Stmt visit(const I::Store* store) override {
    if (!has_step<Watch>(schedule_, store->name.substr(0, store->name.find('$')))) return store;
    H::Type type = store->value.type(), word = H::UInt(32, type.lanes());
    H::Expr stored =
        I::Load::make(type, store->name, store->index, {}, store->param, store->predicate, store->alignment);
    // With the mask hidden, LLVM cannot tell that this is a test for what it takes not to happen.
    H::Expr magnitude = H::reinterpret(word, stored) & H::cast(word, zero_ + H::Expr(uint32_t{INT32_MAX}));
    I::Stmt result = store;
    for (int first = 0; first < type.lanes(); first += most_lanes) {
      int lanes = std::min(most_lanes, type.lanes() - first);
      H::Expr part = lanes == type.lanes() ? magnitude : I::Shuffle::make_slice(magnitude, first, 1, lanes);
      result = I::Block::make(result, store_largest(H::max(load_largest(lanes), part)));
    }
    return result;
  }

 private:
  const Schedule& schedule_;
  H::Expr zero_;
};

}  // namespace

I::Stmt with_watch(const I::Stmt& nest, const Schedule& schedule, const H::Expr& zero) {
  I::Stmt watched = Watcher(schedule, zero).mutate(nest);
  if (watched.same_as(nest)) return nest;
  H::Expr worst = I::VectorReduce::make(I::VectorReduce::Max, load_largest(most_lanes), 1);
  H::Expr spoiled = worst >= H::Expr(std::bit_cast<uint32_t>(std::numeric_limits<float>::infinity()));
  H::Expr report =
      I::Call::make(H::Int(32), "gamut_report",
                    {I::Variable::make(H::Handle(), "__user_context"), H::cast<int32_t>(spoiled)}, I::Call::Extern);
  I::Stmt body = I::Block::make({store_largest(I::make_zero(H::UInt(32, most_lanes))), watched,
                                 I::Evaluate::make(report), I::Free::make(largest)});
  return I::Allocate::make(largest, H::UInt(32), H::MemoryType::Stack, {most_lanes}, I::const_true(), body);
}

}  // namespace gamut
