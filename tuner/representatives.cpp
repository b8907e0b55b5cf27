#include <gamut/support/functional.h>
#include <gamut/tuner/representatives.h>

#include <cmath>
#include <set>

namespace gamut {
namespace {

constexpr double weight_of_typical = 3;
constexpr int most_representatives = 10;

Bindings shape_at(const Facts& facts, const std::function<int64_t(const Symbol&)>& size) {
  Bindings wanted;
  for (const Symbol& symbol : facts.symbols()) wanted[symbol.name] = size(symbol);
  return complete_shape(facts, {}, wanted);
}

/// The model's symbols that a call's work and memory depend on.
std::vector<std::string> dims_reaching(const Routine& routine, const KernelCall& call) {
  Shape dims = call.sizes;
  for (size_t buffer : call.inputs) dims.append_range(routine.buffers[buffer].type.shape);
  dims.append_range(routine.buffers[call.output].type.shape);
  std::erase_if(dims, [&](const Dim& dim) { return routine.signature.facts.bounds(dim).high != Interval::highest; });
  return symbols_in(dims);
}

/// One call of the kernel for each distinct way that its sizes follow from the model's.
void for_each_use(const Program& program, size_t kernel,
                  const std::function<void(const Routine&, const KernelCall&)>& visit) {
  for (const Routine& routine : program.routines) {
    std::set<Shape> seen;
    for (const KernelCall& call : routine.calls) {
      if (call.kernel == kernel && seen.insert(call.sizes).second) visit(routine, call);
    }
  }
}

/// Nothing if the call has no work to do at this shape, or cannot be made.
std::optional<Representative> call_at(const Kernel& kernel, const Space& space, const Routine& routine,
                                      const KernelCall& call, const Bindings& shape) {
  if (!call.when.holds(shape) || !call.facts->admits(shape)) return std::nullopt;
  Bindings sizes = sizes_of_call(kernel, call, shape);
  auto fits = [&](size_t buffer) { return evaluate(routine.buffers[buffer].type.size(), shape) <= max_elements; };
  if (evaluate(product(kernel.output().shape()), sizes) == 0 || !fits(call.output) ||
      !std::ranges::all_of(call.inputs, fits)) {
    return std::nullopt;
  }
  return Representative{&routine, &call, shape, sizes, evaluate(space.feature, sizes), evaluate(kernel.work(), sizes)};
}

/// The shapes of a routine that its kernels' representatives are chosen from. They are dear to find.
struct Candidates {
  std::vector<TypicalShape> typical;
  std::vector<Bindings> across;
  /// With no size above the key.
  std::map<int64_t, Bindings> capped{};
};

std::vector<Representative> representatives_of(const Program& program, size_t index, const Space& space,
                                               std::map<const Routine*, Candidates>& shapes) {
  const Kernel& kernel = program.kernels[index];
  std::vector<Representative> typical, awkward, others;
  for_each_use(program, index, [&](const Routine& routine, const KernelCall& call) {
    auto add = [&](std::vector<Representative>& list, const Bindings& shape, double weight) {
      if (std::optional<Representative> one = call_at(kernel, space, routine, call, shape)) {
        list.emplace_back(*one).weight = weight;
      }
    };
    if (!shapes.contains(&routine)) {
      shapes[&routine] = {typical_shapes(routine.signature), shapes_across(routine.signature, most_representatives)};
    }
    auto& [common, across, capped] = shapes[&routine];
    double heaviest = std::ranges::max(common, {}, &TypicalShape::weight).weight;
    for (const TypicalShape& shape : common) {
      add(typical, shape.sizes, 1 + (weight_of_typical - 1) * shape.weight / heaviest);
    }
    for (const Bindings& shape : across) add(others, shape, 1);
    for (int64_t size : space.awkward) {
      auto at_most_size = [&](const Symbol& symbol) { return std::min(symbol.typical(), size); };
      if (!capped.contains(size)) capped[size] = shape_at(routine.signature.facts, at_most_size);
      add(awkward, capped[size], 1);
    }
  });

  std::vector<Representative> chosen;
  auto take = [&](const Representative& candidate, double spacing) {
    auto too_near = [&](const Representative& other) {
      auto [less, more] = std::minmax(candidate.work, other.work);
      return other.sizes == candidate.sizes || static_cast<double>(more) < spacing * static_cast<double>(less);
    };
    if (std::ranges::none_of(chosen, too_near)) chosen.push_back(candidate);
  };
  for (const Representative& candidate : typical) take(candidate, 1);
  if (others.empty()) return chosen;
  std::ranges::sort(others, {}, [](const Representative& one) { return std::tie(one.work, one.sizes); });
  take(others.front(), 1);
  take(others.back(), 1);
  double spread =
      static_cast<double>(others.back().work) / static_cast<double>(std::max<int64_t>(others.front().work, 1));
  for (const Representative& candidate : others) {
    take(candidate, std::max(2.0, std::pow(spread, 1.0 / (most_representatives + 1))));
  }
  for (const Representative& candidate : awkward) {
    if (contains(space.awkward, candidate.feature)) take(candidate, 1);
  }
  std::ranges::sort(chosen, {}, [](const Representative& one) { return std::tie(one.feature, one.sizes); });
  return chosen;
}

}  // namespace

std::vector<TypicalShape> typical_shapes(const Function& function) {
  return map(function.typical.empty() ? std::vector<TypicalShape>(1) : function.typical,
             [&](const TypicalShape& shape) {
               return TypicalShape{complete_shape(function.facts, shape.sizes), shape.weight};
             });
}

Bindings smallest_shape(const Facts& facts) {
  return shape_at(facts,
                  [](const Symbol& symbol) { return symbol.bounds.low == Interval::lowest ? 0 : symbol.bounds.low; });
}

Bindings largest_shape(const Facts& facts) {
  return shape_at(facts,
                  [](const Symbol& symbol) { return symbol.is_bounded() ? symbol.bounds.high : symbol.typical(); });
}

std::vector<Bindings> shapes_across(const Function& function, int steps) {
  const Facts& facts = function.facts;
  std::vector<Bindings> shapes{smallest_shape(facts), largest_shape(facts)};
  for (const TypicalShape& typical : typical_shapes(function)) {
    for (const Bindings& end : {shapes[0], shapes[1]}) {
      for (int step = steps; step >= 0; --step) {
        Bindings shape = shape_at(facts, [&](const Symbol& symbol) {
          auto size_in = [&](const Bindings& sizes) {
            return std::max(static_cast<double>(sizes.at(symbol.name)), 1.0);
          };
          double from = size_in(typical.sizes);
          if (step == 0 || typical.sizes.at(symbol.name) == end.at(symbol.name)) return typical.sizes.at(symbol.name);
          return static_cast<int64_t>(std::round(from * std::pow(size_in(end) / from, 1.0 * step / steps)));
        });
        if (!contains(shapes, shape)) shapes.push_back(shape);
      }
    }
  }
  return shapes;
}

std::vector<std::string> unbounded_dims(const Program& program, size_t kernel) {
  std::vector<std::string> names;
  for_each_use(program, kernel, [&](const Routine& routine, const KernelCall& call) {
    for (const std::string& name : dims_reaching(routine, call)) {
      if (!routine.signature.facts.symbol(name).is_bounded() && !contains(names, name)) names.push_back(name);
    }
  });
  return names;
}

std::string feature_text(const Program& program, size_t kernel, const Space& space) {
  std::string text;
  for_each_use(program, kernel, [&](const Routine&, const KernelCall& call) {
    if (text.empty()) text = to_string(in_call(space.feature, program.kernels[kernel], call));
  });
  return text;
}

Interval feature_range(const Kernel& kernel, const Space& space) {
  Facts facts;
  for (const Symbol& size : kernel.sizes) facts.declare(size);
  return facts.bounds(space.feature);
}

std::vector<std::vector<Representative>> representatives(const Program& program, std::span<const Space> spaces) {
  std::map<const Routine*, Candidates> shapes;
  std::vector<std::vector<Representative>> all(spaces.size());
  for (size_t kernel = 0; kernel < spaces.size(); ++kernel) {
    if (unbounded_dims(program, kernel).empty()) {
      all[kernel] = representatives_of(program, kernel, spaces[kernel], shapes);
    }
  }
  return all;
}

std::vector<Representative> FineSizes::of(size_t kernel, const Space& space) {
  constexpr int steps = 64;
  std::map<int64_t, Representative> by_feature;
  for_each_use(program_, kernel, [&](const Routine& routine, const KernelCall& call) {
    if (!shapes_.contains(&routine)) shapes_[&routine] = shapes_across(routine.signature, steps);
    for (const Bindings& shape : shapes_[&routine]) {
      if (auto one = call_at(program_.kernels[kernel], space, routine, call, shape))
        by_feature.emplace(one->feature, *one);
    }
  });
  // The gap grows with the square of the size, as what a remainder costs shrinks.
  constexpr double size_of_doubling = 512;
  std::vector<Representative> chosen;
  for (const auto& [feature, one] : by_feature) {
    auto last = static_cast<double>(chosen.empty() ? 0 : chosen.back().feature);
    if (static_cast<double>(feature) >= last * std::min(1 + last / size_of_doubling, 2.0)) chosen.push_back(one);
  }
  return chosen;
}

}  // namespace gamut
