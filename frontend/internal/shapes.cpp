#include <gamut/frontend/internal/translations.h>

#include <numeric>

namespace gamut::onnx {
namespace {

Tensor translate_constant(const Call& node) {
  Builder& builder = node.builder();
  if (node.attribute("value_string") || node.attribute("value_strings")) fail("strings are not supported");
  if (node.attribute("value_float")) return builder.scalar(f32, node.real("value_float", 0));
  if (node.attribute("value_int")) return builder.constant(Array::of({}, Axes{node.integer("value_int", 0)}));
  if (const AttributeProto* list = node.attribute("value_floats")) {
    return builder.constant(
        Array::of({list->floats_size()}, std::vector<float>(list->floats().begin(), list->floats().end())));
  }
  if (const AttributeProto* list = node.attribute("value_ints")) {
    return builder.constant(Array::of({list->ints_size()}, node.integers("value_ints", {})));
  }
  return builder.constant(node.tensor(node.required(node.attribute("sparse_value") ? "sparse_value" : "value")));
}

Tensor translate_constant_of_shape(const Call& node) {
  const AttributeProto* value = node.attribute("value");
  Tensor fill = node.builder().constant(value ? node.tensor(*value) : Array::scalar(f32, 0));
  return call(ops::Expand{node.dims(0)}, {reshape(fill, {})});
}

Tensor translate_shape(const Call& node) {
  const Shape& shape = node.input().shape();
  int64_t rank = std::ssize(shape);
  auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  int64_t start = place(node.integer("start", 0)), end = std::max(start, place(node.integer("end", rank)));
  return vector_of(node.builder(), {shape.begin() + start, shape.begin() + end});
}

Tensor translate_range(const Call& node) {
  Tensor start = reshape(node.input(0), {}), span = reshape(node.input(1), {}) - start,
         step = reshape(node.input(2), {});
  std::optional<Shape> whole = node.scope().known_dims(span), by = node.scope().known_dims(step);
  Tensor steps = is_float(span.dtype()) ? call("ceil", {span / step}) : (span + modulo(-span, step)) / step;
  Dim count = whole && by ? max(-(-whole->at(0) / by->at(0)), 0) : node.dim(larger(steps, 0), {.low = 0});
  return iota(node.builder(), node.facts().simplify(count), 0, start.dtype()) * step + start;
}

/// A target whose entries come from the caller, so that any may turn out to be 0 or -1.
Shape resolve_when_called(const Call& node, Shape target, bool zero_copies) {
  const Shape& from = node.input().shape();
  for (const Dim& size : target) node.require(at_most(-1, size));
  Shape negative = map(target, [](const Dim& size) { return positive(-size); }), known;
  node.require(at_most(std::accumulate(negative.begin(), negative.end(), Dim(0)), 1));
  for (size_t axis = 0; axis < target.size(); ++axis) {
    Dim& size = target[axis];
    if (zero_copies && axis < from.size()) size = max(size, (1 - positive(max(size, -size))) * from[axis]);
    known.push_back(max(size, negative[axis]));
  }
  Dim inferred = product(from) / product(known);
  for (size_t axis = 0; axis < target.size(); ++axis) target[axis] = max(target[axis], negative[axis] * inferred);
  return target;
}

/// What the -1 in `target` stands for.
Dim remaining_size(Shape from, const Shape& target) {
  // Sizes on both sides cancel first, since a sum such as past + seq cannot be divided out of a product.
  Dim others = -1;
  for (const Dim& size : target) {
    auto same = std::ranges::find(from, size);
    if (same == from.end()) {
      others = others * size;
    } else {
      from.erase(same);
    }
  }
  Division exact = divide_terms(product(from), others);
  return exact.rest == 0 ? exact.quotient : product(from) / others;
}

Tensor translate_reshape(const Call& node) {
  Tensor x = node.input();
  Shape target = node.dims(1);
  bool zero_copies = !node.flag("allowzero");
  if (std::ranges::count(target, Dim(-1)) > 1) fail("its target {} has more than one -1", target);
  if (!zero_copies && contains(target, Dim(0)) && contains(target, Dim(-1))) {
    fail("with allowzero, its target cannot hold both 0 and -1");
  }
  auto from_caller = [&](const Dim& size) {
    auto is_value = [&](const std::string& name) { return node.facts().symbol(name).is_from_data(); };
    return std::ranges::any_of(symbols_in({&size, 1}), is_value) && !contains(x.shape(), size) &&
           !node.facts().proves(at_most(node.facts().is_computed({&size, 1}) ? 0 : 1, size));
  };
  if (std::ranges::any_of(target, from_caller)) {
    return reshape(x, node.facts().simplify(resolve_when_called(node, target, zero_copies)));
  }
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (zero_copies && target[axis] == 0) target[axis] = x.dim(static_cast<int64_t>(axis));
  }
  if (auto unknown = std::ranges::find(target, Dim(-1)); unknown != target.end()) {
    *unknown = remaining_size(x.shape(), target);
  }
  return reshape(x, target);
}

Tensor translate_flatten(const Call& node) {
  Tensor x = node.input();
  int64_t axis = node.integer("axis", 1);
  if (axis != x.rank()) axis = normalize_axis(axis, x.rank());
  std::span<const Dim> shape = x.shape();
  return reshape(x, {product(shape.first(axis)), product(shape.subspan(axis))});
}

Tensor translate_squeeze(const Call& node) {
  Tensor x = node.input();
  if (std::optional<Axes> axes = node.attribute_or_input("axes", 1, 13)) return squeeze(x, *axes);
  Shape kept;
  for (const Dim& size : x.shape()) {
    if (size == 1) continue;
    if (!node.facts().refutes(equal(size, 1))) {
      fail("its rank depends on whether {} is 1; give a range that decides it", size);
    }
    kept.push_back(size);
  }
  return reshape(x, kept);
}

Tensor translate_transpose(const Call& node) {
  Axes reversed = axes_from(0, node.input().rank());
  std::ranges::reverse(reversed);
  return transpose(node.input(), node.integers("perm", reversed));
}

/// An end of a slice, which may count from the end of the axis, as a position from `low` to `high`.
Dim slice_position(const Facts& facts, const Dim& given, const Dim& size, const Dim& low, const Dim& high) {
  if (given.constant() >= max_elements) return high;
  if (given.is_constant() && given.offset() <= -max_elements) return low;
  Dim near = facts.simplify(clamp(given, -size - 1, size));
  if (facts.proves(at_most(given, -1))) return clamp(given + size, low, high);
  if (facts.proves(at_most(0, given))) return clamp(given, low, high);
  return clamp(near + positive(-near) * size, low, high);
}

Tensor translate_slice(const Call& node) {
  Tensor x = node.input();
  auto ends_given = [&](const std::string& name, int position) {
    Axes listed = node.integers(name, {});
    return node.opset() < 10 ? Shape(listed.begin(), listed.end()) : node.dims(position);
  };
  Shape starts = ends_given("starts", 1), ends = ends_given("ends", 2);
  Axes axes = node.attribute_or_input("axes", 3, 10).value_or(axes_from(0, std::ssize(starts)));
  Axes steps = node.has_input(4) ? node.integers(4) : Axes(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail("its starts, ends, axes and steps differ in length");
  }
  const Facts& facts = node.facts();
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim size = x.dim(axes[i]), last = steps[i] > 0 ? size : size - 1;
    int64_t step = std::clamp(steps[i], -max_elements, max_elements);
    Dim start = facts.simplify(slice_position(facts, starts[i], size, 0, last));
    Dim end = facts.simplify(slice_position(facts, ends[i], size, step > 0 ? 0 : -1, last));
    Dim count = facts.simplify(clamp(-((start - end) / step), 0, size));
    if (count != size || step != 1) x = call(ops::Slice{axes[i], start, count, count == 1 ? 1 : step}, {x});
  }
  return x;
}

Tensors translate_split(const Call& node) {
  Tensor x = node.input();
  int64_t axis = node.integer("axis", 0), count = node.integer("num_outputs", node.output_count());
  Axes listed = node.integers("split", {});
  Shape sizes = node.has_input(1) ? node.dims(1) : Shape(listed.begin(), listed.end());
  if (sizes.empty()) {
    if (count < 1 || count > max_elements >> 16) fail("it cannot have {} outputs", count);
    sizes.assign(count, node.opset() < 18 ? x.dim(axis) / count : ceil_div(x.dim(axis), count));
    if (node.opset() >= 18) sizes.back() = x.dim(axis) - sizes.front() * (count - 1);
  }
  Dim start = 0;
  Tensors parts = map(
      sizes, [&](const Dim& size) { return call(ops::Slice{axis, std::exchange(start, start + size), size}, {x}); });
  node.require(equal(start, x.dim(axis)));
  return parts;
}

Tensor translate_tile(const Call& node) {
  Tensor x = node.input();
  Shape repeats = node.dims(1), spaced, repeated, result;
  if (std::ssize(repeats) != x.rank()) fail("it needs one count for each axis");
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    spaced.append_range(Shape{1, x.dim(axis)});
    repeated.append_range(Shape{repeats[axis], x.dim(axis)});
    result.push_back(repeats[axis] * x.dim(axis));
  }
  return reshape(call(ops::Expand{repeated}, {reshape(x, spaced)}), result);
}

/// How far each element of a matrix lies above the main diagonal.
Tensor diagonals(Tensor x) { return iota(x.builder(), x.dim(-1)) - iota(x.builder(), x.dim(-2), 1); }

Tensor translate_trilu(const Call& node) {
  Tensor x = node.input(), above = diagonals(x), diagonal = reshape(node.input_or(1, scalar_like(above, 0)), {});
  return where(node.flag("upper", true) ? above >= diagonal : above <= diagonal, x, 0);
}

Tensor translate_eye_like(const Call& node) {
  return cast(node.dtype("dtype", node.dtype()), equals(diagonals(node.input()), Dim(node.integer("k", 0))));
}

Tensor translate_depth_to_space(const Call& node) {
  Tensor x = node.input();
  Dim block = node.required("blocksize").i(), channels = x.dim(1) / (block * block);
  Tensor spread =
      node.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x, {x.dim(0), block, block, channels, x.dim(2), x.dim(3)}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {x.dim(0), channels, block, block, x.dim(2), x.dim(3)}), {0, 1, 4, 2, 5, 3});
  return reshape(spread, {x.dim(0), channels, x.dim(2) * block, x.dim(3) * block});
}

Tensor translate_space_to_depth(const Call& node) {
  Tensor x = node.input();
  Dim block = node.required("blocksize").i(), height = x.dim(2) / block, width = x.dim(3) / block;
  for (int64_t axis : {2, 3}) node.require(equal(x.dim(axis) % block, 0));
  Tensor blocks = reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  Axes order = node.choice("mode", {"DCR", "CRD"}) == "DCR" ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  return reshape(transpose(blocks, order), {x.dim(0), x.dim(1) * block * block, height, width});
}

}  // namespace

Translations shape_translations() {
  return {
      {"Concat", [](const Call& node) { return call(ops::Concat{node.required("axis").i()}, node.inputs()); }},
      {"Constant", translate_constant},
      {"ConstantOfShape", translate_constant_of_shape},
      {"DepthToSpace", translate_depth_to_space},
      {"Expand", [](const Call& node) { return call(ops::Expand{node.dims(1)}, {node.input()}); }},
      {"EyeLike", exactly(translate_eye_like)},
      {"Flatten", translate_flatten},
      {"Range", translate_range},
      {"Reshape", translate_reshape},
      {"Shape", translate_shape},
      {"Size", [](const Call& node) { return reshape(vector_of(node.builder(), {node.input().type().size()}), {}); }},
      {"Slice", translate_slice},
      {"SpaceToDepth", translate_space_to_depth},
      {"Split", translate_split},
      {"Squeeze", {translate_squeeze, "With no axes, the ranges must decide which sizes are 1."}},
      {"Tile", translate_tile},
      {"Transpose", translate_transpose},
      {"Trilu", translate_trilu},
      {"Unsqueeze",
       [](const Call& node) {
         return unsqueeze(node.input(), node.attribute_or_input("axes", 1, 13).value_or(Axes{}));
       }},
  };
}

}  // namespace gamut::onnx
