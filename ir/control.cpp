#include <gamut/ir/control.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <set>

namespace gamut {
namespace {

using Tensors = std::vector<Tensor>;

/// Makes a loop, finding out by trial which sizes change from one iteration to the next.
class LoopMaker {
 public:
  LoopMaker(Builder& outer, const LoopHeader& header) : outer_(outer), header_(header) {}

  Tensors make(const LoopBody& step) {
    for (;;) {
      Builder body(header_.name, outer_);
      Dim iteration = body.computed_dim(header_.name + ".iteration", {.low = 0});
      Condition within = at_most(iteration + 1, header_.limit);
      if (header_.limit.constant() <= max_elements && !body.facts().refutes(within)) body.require(within);
      Tensors inputs = add_inputs(body), outputs = step(body, iteration, inputs);
      if (outputs.size() < inputs.size()) fail("its body gives fewer values than the {} it carries", inputs.size());
      // Captured tensors follow the carried ones, so a size that proves to be carried needs a fresh body.
      if (!find_varying(body, inputs, outputs)) return finish(body, iteration, outputs);
    }
  }

 private:
  /// A position among the body's outputs, and an axis.
  using Place = std::pair<size_t, int64_t>;

  size_t carried() const { return header_.carried.size(); }

  Tensors add_inputs(Builder& body) {
    Tensors inputs;
    sizes_.clear();
    for (Tensor first : header_.carried) {
      Shape shape = first.shape();
      for (int64_t axis = 0; axis < first.rank(); ++axis) {
        if (varying_.contains({inputs.size(), axis})) shape[axis] = add_size(body);
      }
      DType dtype = header_.conditional && inputs.empty() ? i64 : first.dtype();
      inputs.push_back(body.input(fmt::format("carried{}", inputs.size()), dtype, shape));
    }
    // The size of a collected tensor leaves the loop as that of an empty carried one.
    while (sizes_.size() < varying_.size()) {
      body.input(fmt::format("size{}", sizes_.size()), i64, {0, add_size(body)});
    }
    if (header_.conditional) inputs[0] = body.scalar(DType::boolean, 1);
    return inputs;
  }

  Dim add_size(Builder& body) { return sizes_.emplace_back(body.computed_dim(header_.name + ".size", {.low = 0})); }

  bool find_varying(const Builder& body, const Tensors& inputs, const Tensors& outputs) {
    size_t before = varying_.size();
    for (size_t i = header_.conditional ? 1 : 0; i < outputs.size(); ++i) {
      if (i < carried() && outputs[i].rank() != inputs[i].rank()) {
        fail("it carries {} into {}, but a rank cannot change", inputs[i].type(), outputs[i].type());
      }
      for (int64_t axis = 0; axis < outputs[i].rank(); ++axis) {
        const Dim& size = outputs[i].dim(axis);
        bool steady = i < carried()
                          ? body.facts().proves(equal(size, inputs[i].dim(axis)))
                          : std::ranges::all_of(
                                symbols_in({&size, 1}),
                                [&](const std::string& name) { return outer_.facts().find(name) != nullptr; });
        if (!steady) varying_.emplace(i, axis);
      }
    }
    return varying_.size() > before;
  }

  static Tensor empty(Builder& builder, const Dim& size) {
    return call(ops::Expand{{0, size}}, {builder.scalar(i64, 0)});
  }

  Tensors finish(Builder& body, const Dim& iteration, Tensors outputs) {
    Tensors args = header_.carried, next(outputs.begin(), outputs.begin() + std::ssize(args));
    bool may_stop = header_.conditional && !(args[0].scalar() == 1 && next[0].scalar() == 1);
    if (header_.conditional) {
      for (Tensor* flag : {args.data(), next.data()}) *flag = cast(i64, reshape(*flag, {}));
    }
    size_t index = 0;
    for (const auto& [position, axis] : varying_) {
      const Dim& before = sizes_[index++];
      if (position < carried()) continue;
      Dim size = outputs[position].dim(axis);
      body.require({Condition::Relation::equal, min(iteration, 1) * (size - before), 0,
                    fmt::format("'{}', whose iterations must give results of one shape,", header_.name)});
      args.push_back(empty(outer_, 0));
      next.push_back(empty(body, size));
    }
    int64_t all_carried = std::ssize(next);
    next.append_range(std::span(outputs).subspan(carried()));
    for (Tensor output : next) body.output(fmt::format("next{}", body.function().outputs.size()), output);
    args.append_range(body.captured());
    std::vector<TensorType> types = map(outputs, &Tensor::type);
    Tensor whole = outer_.call(ops::Loop{std::make_shared<const Function>(body.finish()), iteration.name(),
                                         header_.limit, all_carried, may_stop},
                               args);
    return results(whole, types, may_stop, all_carried);
  }

  Tensors results(Tensor whole, const std::vector<TensorType>& types, bool may_stop, int64_t all_carried) {
    Dim count = outer_.facts().simplify(max(header_.limit, 0));
    if (may_stop) {
      count = outer_.measure(whole, 0, header_.name + ".iterations", {0, outer_.facts().bounds(count).high});
    }
    Tensors all;
    for (const TensorType& type : types) {
      size_t position = all.size();
      bool collected = position >= carried();
      Shape shape = collected ? type.shape : header_.carried[position].shape();
      for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        auto found = varying_.find({position, axis});
        // Where the body never runs, its sizes may be negative.
        shape[axis] = found == varying_.end() ? (collected ? max(shape[axis], 0) : shape[axis])
                                              : outer_.measure(whole, 1 + std::distance(varying_.begin(), found),
                                                               header_.name + ".last_size", {.low = 0});
      }
      if (collected) shape.insert(shape.begin(), count);
      int64_t output = static_cast<int64_t>(position) + (collected ? all_carried - std::ssize(header_.carried) : 0);
      DType stored = header_.conditional && position == 0 ? i64 : type.dtype;
      all.push_back(cast(type.dtype, call(ops::Result{output, stored, outer_.facts().simplify(shape)}, {whole})));
    }
    return all;
  }

  Builder& outer_;
  const LoopHeader& header_;
  std::set<Place> varying_;
  /// The body's dim for each of those.
  Shape sizes_;
};

}  // namespace

Tensors loop(Builder& builder, const LoopHeader& header, const LoopBody& step) {
  return LoopMaker(builder, header).make(step);
}

/// Each side is a loop that runs once or not at all, so what the two collect, put together, is the result.
Tensors branch(Builder& builder, const std::string& name, const Dim& condition, const BranchBody& yes,
               const BranchBody& no) {
  auto side = [&](const Dim& runs, const BranchBody& body) {
    return loop(builder, {name, runs}, [&](Builder& inner, const Dim&, const Tensors&) { return body(inner); });
  };
  Tensors first = side(condition, yes), second = side(1 - condition, no), results;
  if (first.size() != second.size()) fail("its branches give {} and {} results", first.size(), second.size());
  for (size_t i = 0; i < first.size(); ++i) {
    Shape shape(first[i].shape().begin() + 1, first[i].shape().end());
    Shape other(second[i].shape().begin() + 1, second[i].shape().end());
    if (first[i].dtype() != second[i].dtype() || shape.size() != other.size()) {
      fail(
          "its branches give {} and {}, but a dtype or a rank cannot vary; the choice depends on {}, so give a range "
          "that decides it",
          TensorType{first[i].dtype(), shape}, TensorType{second[i].dtype(), other}, join(symbols_in({&condition, 1})));
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == other[axis]) continue;
      Tensor size = builder.call(ops::DimValues{{condition * shape[axis] + (1 - condition) * other[axis]}}, {});
      Interval a = builder.facts().bounds(shape[axis]), b = builder.facts().bounds(other[axis]);
      shape[axis] = builder.measure(size, 0, name + ".size", {std::min(a.low, b.low), std::max(a.high, b.high)});
    }
    auto flat = [&](Tensor collected, const Dim& runs) {
      ops::Result result = collected.as<ops::Result>().value_or(ops::Result{});
      result.shape = {runs * product(shape)};
      return call(result, collected.args());
    };
    results.push_back(reshape(call(ops::Concat{}, {flat(first[i], condition), flat(second[i], 1 - condition)}), shape));
  }
  return results;
}

}  // namespace gamut
