#include <gamut/ir/program.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <numeric>
#include <ranges>

namespace gamut {

std::string Kernel::structure() const {
  return fmt::format("inputs [{}]\n{}{}strides {}\n", join(inputs),
                     learned.empty() ? "" : fmt::format("learned [{}], balanced [{}]\n", join(learned), join(balanced)),
                     stages, strides);
}

Dim Kernel::work() const {
  Dim total;
  for (const Stage& stage : stages) {
    Dim steps = product(stage.formula.shape());
    if (stage.reduces()) steps = steps * product(map(stage.body()->dims, &Dim::extent));
    int64_t operations = stage.reduces() ? 1 : 0;
    for (const Expr& node : find_all(stage.body(), Expr::Kind::prim)) {
      constexpr int64_t in_a_series = 16;
      bool series =
          (node->prim >= Prim::exp && node->prim <= Prim::atanh && node->prim != Prim::sqrt) || node->prim == Prim::pow;
      operations += series ? in_a_series : 1;
    }
    total = total + steps * std::max<int64_t>(operations, 1);
  }
  return total;
}

Dim Kernel::traffic() const {
  std::map<std::string, Dim> read;
  for (const Stage& stage : stages) {
    Index loops = stage.axes();
    if (stage.reduces()) loops.append_range(stage.body()->dims);
    for (const Expr& load : find_all(stage.body(), Expr::Kind::load)) {
      if (!argument_position(load->name)) continue;
      Substitution first, last;
      Dim reads = 1;
      for (const Dim& loop : loops) {
        first.emplace(loop, 0);
        last.emplace(loop, loop.extent() - 1);
        if (depends_on(load, loop)) reads = reads * loop.extent();
      }
      Dim start = substitute(load->dims[0], first), span = substitute(load->dims[0], last) - start;
      // Windows overlap, and a lookup may go anywhere.
      Dim elements = has_variables(start) ? product(map(loops, &Dim::extent)) : min(reads, max(span, -span) + 1);
      read.emplace(load->name, elements * byte_size(load.dtype()));
    }
  }
  return std::ranges::fold_left(std::views::values(read), product(output().shape()) * byte_size(output().dtype()),
                                std::plus());
}

Dim MemoryPlan::bytes() const { return std::accumulate(slots.begin(), slots.end(), Dim(0)); }

Dim in_call(const Dim& dim, const Kernel& kernel, const KernelCall& call) {
  Substitution sizes;
  for (size_t i = 0; i < call.sizes.size(); ++i) sizes.emplace(Dim::symbol(kernel.sizes[i].name), call.sizes[i]);
  return substitute(dim, sizes);
}

Bindings sizes_of_call(const Kernel& kernel, const KernelCall& call, const Bindings& sizes) {
  Bindings own;
  for (size_t i = 0; i < call.sizes.size(); ++i) own[kernel.sizes[i].name] = evaluate(call.sizes[i], sizes);
  return own;
}

}  // namespace gamut
