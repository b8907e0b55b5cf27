#include <gamut/passes/internal/make_kernel.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

namespace gamut {
namespace {

using Kind = Expr::Kind;

/// A formula and the flat position that each of its elements is written to.
struct Work {
  Index axes;
  Expr body;
  Dim position;

  Work substituted(const Substitution& substitution) const {
    return {map(axes, [&](const Dim& axis) { return substitute(axis, substitution); }), substitute(body, substitution),
            substitute(position, substitution)};
  }

  Shape dims() const {
    Shape all = axes;
    all.push_back(position);
    for_each_node(body, [&](const Expr& node) { all.append_range(node->dims); });
    return all;
  }
};

/// Whether `undo` takes every dim back to what it was before `change`, so that `change` loses nothing.
bool reversible(const Shape& dims, const Substitution& change, const Substitution& undo) {
  return std::ranges::all_of(dims, [&](const Dim& dim) { return substitute(substitute(dim, change), undo) == dim; });
}

/// Merges neighbouring loops that are only ever used as one.
Work merge_loops(Work work) {
  for (size_t inner = work.axes.size(); inner-- > 1;) {
    Dim i = work.axes[inner - 1], j = work.axes[inner], merged = Dim::fresh_variable(i.extent() * j.extent());
    Substitution change{{i, 0}, {j, merged}};
    if (!reversible(Work{{}, work.body, work.position}.dims(), change, {{merged, i * j.extent() + j}})) continue;
    work = work.substituted(change);
    work.axes.erase(work.axes.begin() + static_cast<int64_t>(inner) - 1);
  }
  return work;
}

Expr merge_reduction_loops(const Expr& body) {
  return transform(body, [](const Expr& node) {
    if (!node.is(Kind::reduce) || node->dims.size() < 2) return node;
    Work merged = merge_loops({node->dims, node->args[0], 0});
    return reduce_over(node->prim, merged.axes, merged.body, node->name);
  });
}

/// Adds the largest parts of `dim` that no loop changes.
void collect_sizes(const Dim& dim, Shape& sizes) {
  for (const Term& term : dim.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (has_variables(Dim(atom))) {
        collect_sizes(atom->a, sizes);
        collect_sizes(atom->b, sizes);
      } else if (!contains(sizes, Dim(atom))) {
        sizes.emplace_back(atom);
      }
    }
  }
}

Dim own_size(size_t position) { return Dim::symbol(fmt::format("s{}", position)); }

/// Puts symbols of the kernel's own in place of the model's sizes, and gives what they stand for.
Shape take_sizes(Work& work) {
  Shape sizes;
  for (const Dim& dim : work.dims()) collect_sizes(dim, sizes);
  Substitution renaming;
  for (size_t i = 0; i < sizes.size(); ++i) renaming.emplace(sizes[i], own_size(i));
  work = work.substituted(renaming);

  // Two sizes that appear only as a product become one.
  for (size_t second = sizes.size(); second-- > 1;) {
    for (size_t first = 0; first < second; ++first) {
      Substitution change{{own_size(second), 1}};
      if (!reversible(work.dims(), change, {{own_size(first), own_size(first) * own_size(second)}})) continue;
      for (size_t later = second + 1; later < sizes.size(); ++later) {
        change.emplace(own_size(later), own_size(later - 1));
      }
      work = work.substituted(change);
      sizes[first] = sizes[first] * sizes[second];
      sizes.erase(sizes.begin() + static_cast<int64_t>(second));
      break;
    }
  }
  return sizes;
}

}  // namespace

MadeKernel make_kernel(const Formula& formula, const Shape& strides, const Facts& facts) {
  Formula simple = simplify(formula, facts);
  Work work{simple.axes, merge_reduction_loops(simple.body), facts.simplify(dot(formula.axes, strides))};
  std::erase_if(work.axes, [](const Dim& axis) { return axis.extent() == 1; });
  work = merge_loops(work);
  if (work.axes.empty()) {
    work.axes = {Dim::fresh_variable(1)};
    work.position = work.axes[0];
  }

  MadeKernel made{{}, take_sizes(work)};
  made.kernel.stages = to_stages({work.axes, work.body});
  made.kernel.strides = map(work.axes, [&](const Dim& axis) { return divide_terms(work.position, axis).quotient; });
  for (size_t i = 0; i < made.sizes.size(); ++i) {
    made.kernel.sizes.push_back({.name = own_size(i).name(), .bounds = facts.bounds(made.sizes[i])});
  }
  return made;
}

}  // namespace gamut
