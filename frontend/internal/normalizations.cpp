#include <gamut/frontend/internal/translations.h>

namespace gamut::onnx {
namespace {

double epsilon_of(const Call& node) { return node.real("epsilon", 1e-5); }

Translation layer_normalization(bool center) {
  return exactly([=](const Call& node) {
    Tensor x = node.input();
    ops::LayerNorm norm{axes_from(normalize_axis(node.integer("axis", -1), x.rank()), x.rank()), epsilon_of(node),
                        center};
    Tensors results =
        normalize(x, norm, node.input(1), node.has_input(2) ? std::optional(node.input(2)) : std::nullopt);
    DType stash = node.dtype("stash_type", f32);
    return Tensors{cast(node.dtype(1), results[0]), cast(stash, results[center ? 1 : 2]), cast(stash, results[2])};
  });
}

Tensors translate_batch_normalization(const Call& node) {
  Tensor x = node.input();
  // Before opset 9, parameters could vary along the spatial axes too.
  auto parameter = [&](int position) {
    Tensor values = cast(x.dtype(), node.input(position));
    return values.rank() > 1 ? values : along_axis(values, x, std::min<int64_t>(x.rank() - 1, 1));
  };
  auto normalized = [&](Tensor mean, Tensor variance) {
    return (x - mean) * (parameter(1) / call("sqrt", {variance + epsilon_of(node)})) + parameter(2);
  };
  if (!node.flag("training_mode")) return {normalized(parameter(3), parameter(4))};
  Axes axes = axes_from(0, x.rank());
  std::erase(axes, 1);
  Tensor mean = reduce("mean", x, axes), variance = reduce("mean", (x - mean) * (x - mean), axes);
  auto running = [&, momentum = node.real("momentum", 0.9)](int position, Tensor current) {
    return node.input(position) * momentum + flat(current) * (1 - momentum);
  };
  return {normalized(mean, variance), running(3, mean), running(4, variance)};
}

Tensor translate_instance_normalization(const Call& node) {
  Tensor x = node.input();
  return normalize(x, {axes_from(2, x.rank()), epsilon_of(node)}, along_axis(node.input(1), x, 1),
                   along_axis(node.input(2), x, 1))[0];
}

Tensor translate_group_normalization(const Call& node) {
  Tensor x = node.input();
  int64_t groups = node.required("num_groups").i();
  Tensor grouped = reshape(x, concatenated({{x.dim(0), groups, x.dim(1) / groups}, sizes_of(x, 2)}));
  // Until opset 21 there was one scale for each group, and now there is one for each channel.
  auto parameter = [&](int position) {
    Tensor values = node.input(position);
    return along_axis(reshape(values, {groups, values.type().size() / groups}), grouped, 1);
  };
  return reshape(normalize(grouped, {axes_from(2, grouped.rank()), epsilon_of(node)}, parameter(1), parameter(2))[0],
                 x.shape());
}

Tensor translate_lp_normalization(const Call& node) {
  Tensor x = node.input();
  Axes axes{node.integer("axis", -1)};
  Tensor norm =
      node.integer("p", 2) == 1 ? reduce("sum", call("abs", {x}), axes) : call("sqrt", {reduce("sum", x * x, axes)});
  return where(!equals(norm, 0), x / norm, 0);
}

Tensor translate_lrn(const Call& node) {
  Tensor x = node.input();
  int64_t size = node.required("size").i();
  ops::Window window{{1}, {1}, {(size - 1) / 2, size / 2}};
  Tensor sums = move_axis(call(ops::Pool{"sum", {size}, window}, {move_axis(around_axis(x * x, 1), 1, 2)}), 2, 1);
  Tensor base =
      reshape(sums, x.shape()) * (node.real("alpha", 1e-4) / static_cast<double>(size)) + node.real("bias", 1);
  return x * call("exp", {call("log", {base}) * -node.real("beta", 0.75)});
}

/// ONNX's function takes the variance as a difference of squares, which cancels.
Tensor translate_mean_variance_normalization(const Call& node) {
  Axes axes = node.integers("axes", {0, 2, 3});
  if (axes.empty()) axes = axes_from(0, node.input().rank());
  Tensor centered = node.input() - reduce("mean", node.input(), axes);
  return centered / (call("sqrt", {reduce("mean", centered * centered, axes)}) + node.real("epsilon", 1e-9));
}

}  // namespace

Tensors normalize(Tensor x, const ops::LayerNorm& norm, Tensor scale, std::optional<Tensor> bias) {
  Tensor scaled = cast(scale.dtype(), call(norm, {x})) * scale, mean = reduce("mean", x, norm.axes);
  Tensor centered = norm.center ? x - mean : x;
  return {bias ? scaled + *bias : scaled, mean,
          1 / call("sqrt", {reduce("mean", centered * centered, norm.axes) + norm.epsilon})};
}

Translations normalization_translations() {
  return {
      {"BatchNormalization", translate_batch_normalization},
      {"GroupNormalization", translate_group_normalization},
      {"InstanceNormalization", translate_instance_normalization},
      {"LayerNormalization", layer_normalization(true)},
      {"LpNormalization", translate_lp_normalization},
      {"LRN", translate_lrn},
      {"MeanVarianceNormalization", translate_mean_variance_normalization},
      {"RMSNormalization", layer_normalization(false)},
      // ONNX Runtime writes this one in the default domain.
      {"SimplifiedLayerNormalization", layer_normalization(false)},
      {"com.microsoft.SimplifiedLayerNormalization", layer_normalization(false)},
  };
}

}  // namespace gamut::onnx
