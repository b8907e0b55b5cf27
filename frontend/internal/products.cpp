#include <gamut/frontend/internal/translations.h>

namespace gamut::onnx {
namespace {

Tensor translate_gemm(const Call& node) {
  auto operand = [&](int position, const std::string& flag) {
    Tensor x = node.input(position);
    return node.flag(flag) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  auto scaled = [&](Tensor x, const std::string& name) { return node.real(name, 1) == 1 ? x : x * node.real(name, 1); };
  Tensor result = scaled(multiply(operand(0, "transA"), operand(1, "transB")), "alpha");
  return node.has_input(2) && node.real("beta", 1) != 0 ? result + scaled(node.input(2), "beta") : result;
}

Tensor translate_grouped_matmul(const Call& node) {
  Tensor groups = node.input(2), weights = node.flag("transB") ? move_axis(node.input(1), 1, 2) : node.input(1);
  Tensor result = squeeze(matmul(unsqueeze(node.input(), {1, 2}), gather(weights, groups)), {2});
  return node.has_input(3) ? result + gather(node.input(3), groups) : result;
}

Tensor translate_det(const Call& node) {
  Tensor x = node.input();
  Shape batch = sizes_of(x, 0, -2);
  return reshape(call(ops::Native{"determinant", 0}, {reshape(x, {product(batch), x.dim(-2), x.dim(-1)})}), batch);
}

/// A tensor with a letter for each axis. The axes of an ellipsis get the characters from 1 up, counting from its end.
struct Labelled {
  Tensor tensor;
  std::string labels;

  Shape sizes(const std::string& some) const {
    return map(some, [&](char label) { return tensor.dim(static_cast<int64_t>(labels.find(label))); });
  }
  Tensor arranged(const std::string& order) const {
    return transpose(tensor, map(order, [&](char label) { return static_cast<int64_t>(labels.find(label)); }));
  }
};

std::string spell_ellipsis(std::string term, int64_t axes) {
  size_t at = term.find("...");
  if (at == std::string::npos) return term;
  term.erase(at, 3);
  for (int64_t axis = 1; axis <= axes; ++axis) term.insert(at, 1, static_cast<char>(axis));
  return term;
}

/// The distinct labels of `labels` that are, or are not, among `others`.
std::string filtered(const std::string& labels, const std::string& others, bool among = true) {
  std::string kept;
  for (char label : labels) {
    if (contains(others, label) == among && !contains(kept, label)) kept += label;
  }
  return kept;
}

/// Takes diagonals, and sums over the labels that are not `needed`.
Labelled simplified(const Labelled& x, const std::string& needed) {
  Labelled result{x.tensor, filtered(x.labels, x.labels)};
  if (result.labels != x.labels) {
    result.tensor = x.tensor.builder().custom({x.tensor}, [&](Sizes& sizes, std::span<const Formula> args) {
      std::ranges::for_each(axes_from(0, x.tensor.rank()),
                            [&](int64_t axis) { sizes.same(x.tensor.dim(axis), x.sizes(x.labels)[axis]); });
      return compute(x.sizes(result.labels), [&](const Index& index) {
        return args[0](map(x.labels, [&](char label) { return index[result.labels.find(label)]; }));
      });
    });
  }
  Axes summed = map(filtered(result.labels, needed, false),
                    [&](char label) { return static_cast<int64_t>(result.labels.find(label)); });
  return {summed.empty() ? result.tensor : squeeze(reduce("sum", result.tensor, summed), summed),
          filtered(result.labels, needed)};
}

/// A batched product over the shared labels that are not `needed`.
Labelled contract(const Labelled& a, const Labelled& b, const std::string& needed) {
  std::string shared = filtered(a.labels, b.labels), batch = filtered(shared, needed),
              inner = filtered(shared, needed, false);
  std::string rows = filtered(a.labels, shared, false), columns = filtered(b.labels, shared, false);
  auto matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    return reshape(x.arranged(batch + down + across),
                   concatenated({x.sizes(batch), {product(x.sizes(down)), product(x.sizes(across))}}));
  };
  Tensor result = matmul(matrices(a, rows, inner), matrices(b, inner, columns));
  return {reshape(result, concatenated({sizes_of(result, 0, -2), a.sizes(rows), b.sizes(columns)})),
          batch + rows + columns};
}

Tensor translate_einsum(const Call& node) {
  std::string equation = node.required("equation").s(), all;
  std::erase(equation, ' ');
  size_t arrow = equation.find("->");
  std::string terms = equation.substr(0, arrow) + ',';
  if (std::ranges::count(terms, ',') != node.input_count()) {
    fail("its equation '{}' needs a term for each input", equation);
  }
  std::vector<Labelled> operands;
  int64_t ellipsis = 0;
  for (Tensor input : node.inputs()) {
    std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    int64_t unnamed = input.rank() - std::ssize(spell_ellipsis(term, 0));
    operands.push_back({input, spell_ellipsis(term, unnamed)});
    if (std::ssize(operands.back().labels) != input.rank()) fail("the term '{}' does not fit {}", term, input.type());
    ellipsis = std::max(ellipsis, unnamed);
    all += operands.back().labels;
  }
  std::string output = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
  for (char label = 'A'; label <= 'z' && arrow == std::string::npos; ++label) {
    if (std::ranges::count(all, label) == 1) output += label;
  }
  output = spell_ellipsis(output, ellipsis);
  if (filtered(output, all) != output) fail("the result of '{}' must name distinct axes of its inputs", equation);
  std::optional<Labelled> result;
  for (const Labelled& operand : operands) {
    all.erase(0, operand.labels.size());
    Labelled next = simplified(operand, output + all + (result ? result->labels : ""));
    result = result ? contract(*result, next, output + all) : next;
  }
  return result.value().arranged(output);  // NOLINT(bugprone-unchecked-optional-access): there is always an input
}

}  // namespace

Tensor multiply(Tensor a, Tensor b) {
  Tensor result = matmul(a.rank() == 1 ? unsqueeze(a, {0}) : a, b.rank() == 1 ? unsqueeze(b, {1}) : b);
  if (a.rank() == 1) result = squeeze(result, {-2});
  return b.rank() == 1 ? squeeze(result, {-1}) : result;
}

Translations product_translations() {
  return {
      {"Det", translate_det},
      {"Einsum", translate_einsum},
      {"Gemm", translate_gemm},
      {"GroupedMatMul",
       {translate_grouped_matmul, "Each row reads its weights by itself, which is slow for many rows."}},
      {"MatMul", [](const Call& node) { return multiply(node.input(0), node.input(1)); }},
  };
}

}  // namespace gamut::onnx
