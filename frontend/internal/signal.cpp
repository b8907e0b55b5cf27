#include <gamut/frontend/internal/translations.h>

namespace gamut::onnx {
namespace {

// A signal's last axis holds its real part, and may hold an imaginary one.

Tensor conjugate(Tensor x) { return select(iota(x.builder(), 2) > 0, -x, x); }

Tensor resized(Tensor x, int64_t axis, const Dim& length) { return pad(x, axis, 0, length - x.dim(axis)); }

/// Along the last axis but one.
Tensor fourier(Tensor x) {
  x = resized(x, -1, 2);
  return reshape(call(ops::Native{"fourier", 0}, {around_axis(x, -2)}), x.shape());
}

Tensor first_half(Tensor spectrum) { return slice(spectrum, -2, 0, spectrum.dim(-2) / 2 + 1); }

Tensor translate_dft(const Call& node) {
  Axes given = node.opset() < 20 ? Axes{node.integer("axis", 1)} : (node.has_input(2) ? node.integers(2) : Axes{-2});
  if (given.size() != 1) fail("it needs one axis");
  Tensor x = move_axis(node.input(), given[0], -2);
  bool one_sided = node.flag("onesided"), inverse = node.flag("inverse");
  Dim length = node.has_input(1) ? node.dim(1) : (one_sided && inverse ? 2 * x.dim(-2) - 2 : x.dim(-2));
  node.require(at_most(1, length));
  node.require(at_most(x.dim(-1), 2));
  if (!inverse) {
    x = fourier(resized(x, -2, length));
    return move_axis(one_sided ? first_half(x) : x, -2, given[0]);
  }
  x = resized(resized(x, -1, 2), -2, one_sided ? length / 2 + 1 : length);
  if (one_sided) x = concat({x, conjugate(reversed(slice(x, -2, 1, length - x.dim(-2)), -2))}, -2);
  x = conjugate(fourier(conjugate(x))) / size_like(x, length);
  return move_axis(one_sided ? slice(x, -1, 0, 1) : x, -2, given[0]);
}

Tensor translate_stft(const Call& node) {
  Tensor signal = node.input().rank() == 2 ? unsqueeze(node.input(), {2}) : node.input();
  Dim step = node.dim(1),
      length = node.has_input(3) ? node.dim(3) : (node.has_input(2) ? node.input(2).dim(0) : signal.dim(1));
  for (const Condition& condition :
       {at_most(1, step), at_most(1, length), at_most(length, signal.dim(1)), at_most(signal.dim(2), 2)}) {
    node.require(condition);
  }
  Tensor starts = iota(node.builder(), (signal.dim(1) - length) / step + 1, 1);
  Tensor frames = gather(signal, starts * size_like(starts, step) + iota(node.builder(), length), 1);
  Tensor spectra = fourier(node.has_input(2) ? frames * reshape(node.input(2), {length, 1}) : frames);
  return node.flag("onesided", true) ? first_half(spectra) : spectra;
}

Tensor translate_mel_weight_matrix(const Call& node) {
  Dim bands = node.dim(0), length = node.dim(1);
  auto real = [&](int position) { return cast(f64, reshape(node.input(position), {})); };
  // Equal steps in mels are equal ratios of 700 + hertz.
  Tensor low = real(3) + 700, steps = iota(node.builder(), bands + 2, 0, f64);
  Tensor hertz = low * power((real(4) + 700) / low, steps / size_like(steps, bands + 2)) - 700;
  Tensor edges = call("floor", {hertz * (real(1) + 1) / real(2)}), bin = iota(node.builder(), length / 2 + 1, 1, f64);
  Tensor left = slice(edges, 0, 0, bands), center = slice(edges, 0, 1, bands), right = slice(edges, 0, 2, bands);
  Tensor slope = select(bin < center, (bin - left) / (center - left), (right - bin) / (right - center));
  return cast(node.dtype("output_datatype", f32), where(!equals(bin, center), larger(slope, 0), 1));
}

}  // namespace

Translations signal_translations() {
  return {
      {"DFT", translate_dft},
      {"MelWeightMatrix", exactly(translate_mel_weight_matrix)},
      {"STFT", translate_stft},
  };
}

}  // namespace gamut::onnx
