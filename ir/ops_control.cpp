#include <gamut/ir/graph.h>
#include <gamut/ir/internal/indexing.h>
#include <gamut/ir/ops.h>

namespace gamut::ops {
namespace {

const TensorType counter_type{i64, {}};

}  // namespace

gamut::Builtin Native::builtin() const {
  const auto* found = std::ranges::find(builtin_names, kind);
  if (found == builtin_names.end()) fail("its kind must be one of {}, not '{}'", join(builtin_names), kind);
  return static_cast<gamut::Builtin>(found - builtin_names.begin());
}

Shape Native::sizes(std::span<const TensorType> args) const {
  Shape all = args.empty() ? Shape{} : args[0].shape;
  all.resize(3, 1);
  all.push_back(kind.starts_with("scatter") && args.size() == 3 ? args[1].shape.back() : count);
  return all;
}

TensorType Native::operator()(Sizes& checks, std::span<const TensorType> args) const {
  if (std::ranges::any_of(args, [](const TensorType& arg) { return arg.shape.empty() || is_half(arg.dtype); })) {
    fail("its arguments need at least one axis, and floats of 32 or 64 bits");
  }
  Shape all = sizes(args);
  const Dim &rows = all[0], &n = all[1], &width = all[2], &updates = all[3];
  DType dtype = args.empty() ? DType::u64 : args[0].dtype, real = is_float(dtype) ? dtype : f32;
  auto takes = [&](const std::vector<TensorType>& wanted) {
    auto alike = [](const TensorType& a, const TensorType& b) { return a.dtype == b.dtype && a.rank() == b.rank(); };
    if (!std::ranges::equal(args, wanted, alike)) fail("its arguments must be ({})", join(wanted));
    for (size_t i = 0; i < args.size(); ++i) {
      for (int64_t axis = 0; axis < args[i].rank(); ++axis) checks.same(args[i].shape[axis], wanted[i].shape[axis]);
    }
  };
  TensorType whole{dtype, {rows, n, width}}, positions{i64, {rows, n}};
  switch (builtin()) {
    case Builtin::running_sum:
    case Builtin::running_product: takes({whole}); return whole;
    case Builtin::sort_up:
    case Builtin::sort_down: takes({whole}); return positions;
    case Builtin::suppress: {
      Dim batches = args.size() == 3 ? args[1].shape[0] : 0;
      takes({{f32, {batches * count, n}}, {f32, {batches, n, 4}}, {f32, {3}}});
      return positions;
    }
    case Builtin::determinant: takes({{real, {rows, n, n}}}); return {dtype, {rows}};
    case Builtin::fourier: takes({{real, {rows, n, 2}}}); return whole;
    case Builtin::entropy: takes({}); return {dtype, {1}};
    default: takes({whole, {i64, {rows, updates}}, {dtype, {rows, updates, width}}}); return whole;
  }
}

TensorType Measure::operator()(Sizes& sizes, std::span<const TensorType> args) const {
  if (!size.is_symbol() || !sizes.facts().symbol(size.name()).computed) fail("{} is not a computed dim", size);
  if (args.size() != 1 || args[0].dtype != i64 || element < 0 || args[0].size().constant() <= element) {
    fail("it needs an i64 tensor of fixed size that has an element {}", element);
  }
  return counter_type;
}

Shape Loop::own_sizes(const Facts& outer) const {
  Shape own{Dim::symbol(counter)};
  for (int64_t i = 0; i < carried; ++i) {
    for (const Dim& size : body->inputs[i].declared.shape) {
      if (size.is_symbol() && !outer.find(size.name())) own.push_back(size);
    }
  }
  return own;
}

Shape Loop::values_of(const Shape& own, std::span<const TensorType> tensors) const {
  Shape values;
  for (int64_t i = 0; i < carried; ++i) {
    const Shape& declared = body->inputs[i].declared.shape;
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (contains(own, declared[axis])) values.push_back(tensors[i].shape[axis]);
    }
  }
  return values;
}

TensorType Loop::operator()(Sizes& sizes, std::span<const TensorType> args) const {
  if (!body || args.size() != body->inputs.size() || carried < (conditional ? 1 : 0) || carried > std::ssize(args) ||
      carried > std::ssize(body->outputs)) {
    fail("its body needs an input for each argument, and an output for each that is carried");
  }
  if (conditional && args[0] != counter_type) fail("its condition must be {}", counter_type);
  Shape own = own_sizes(sizes.facts());
  for (const Dim& size : own) {
    if (sizes.facts().find(size.name()) || !body->facts.symbol(size.name()).computed ||
        std::ranges::count(own, size) > 1) {
      fail("the dim {} must be a computed one of its body alone, which one axis sets", size);
    }
  }
  for (int64_t i = 0; i < std::ssize(args); ++i) {
    const TensorType& declared = body->inputs[i].declared;
    const TensorType& next = i < carried ? body->nodes[body->outputs[i].node].type : declared;
    if (args[i].dtype != declared.dtype || args[i].rank() != declared.rank() || next.dtype != declared.dtype ||
        next.rank() != declared.rank()) {
      fail("a value of type {} cannot become {}: types and ranks must stay the same", args[i], next);
    }
    for (int64_t axis = 0; axis < declared.rank(); ++axis) {
      if (i >= carried || !contains(own, declared.shape[axis])) sizes.same(args[i].shape[axis], declared.shape[axis]);
    }
  }
  return {i64, {std::ssize(own)}};
}

TensorType Result::operator()(Sizes& /*sizes*/, std::span<const TensorType> args) const {
  if (args.size() != 1) fail("it takes one loop");
  return {dtype, shape};
}

}  // namespace gamut::ops
