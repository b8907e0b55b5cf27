#include <gamut/codegen/internal/compile_nest.h>
#include <gamut/codegen/internal/halide_scalars.h>
#include <gamut/codegen/internal/llvm_object.h>
#include <gamut/codegen/internal/transposing_store.h>
#include <gamut/codegen/internal/watch.h>
#include <gamut/support/files.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <ranges>
#include <unordered_map>

namespace gamut {
namespace {

namespace H = Halide;
namespace I = Halide::Internal;
using Kind = Expr::Kind;

/// The values of symbols and variables, by name.
using Scope = std::map<std::string, H::Expr>;

H::Expr lower_dim(const Dim& dim, const Scope& scope, H::Type type = H::Int(32)) {
  // Halide can bound a remainder only if it is written as one.
  if (const Atom* quotient = remainder_quotient(dim); quotient && quotient->b.is_constant()) {
    return lower_dim(quotient->a, scope, type) % lower_dim(quotient->b, scope, type);
  }
  auto lower_atom = [&](const Atom& atom) {
    if (atom.is_leaf()) return H::cast(type, scope.at(atom.name));
    H::Expr a = lower_dim(atom.a, scope, type), b = lower_dim(atom.b, scope, type);
    if (atom.kind == Atom::Kind::quotient) return a / b;
    if (atom.kind == Atom::Kind::broadcast) return H::select(a == 1, b, a);
    return atom.kind == Atom::Kind::min ? H::min(a, b) : H::max(a, b);
  };
  return fold(dim, [&](int64_t value) { return I::make_const(type, value); }, lower_atom);
}

bool is_linear(const Dim& dim) {
  return std::ranges::all_of(dim.terms(), [](const Term& term) {
    const Atom& atom = *term.factors.front();
    return term.factors.size() == 1 && (atom.is_leaf() || (is_linear(atom.a) && is_linear(atom.b)));
  });
}

/// For an f32 that is a constant where some index is negative, as padding is: that index.
std::optional<Dim> padding_margin(const Expr& expr) {
  if (!expr.is(Prim::select) || expr.dtype() != f32 || !expr->args[1].is(Kind::literal)) return std::nullopt;
  std::optional<Dim> margin = tested_for_sign(expr->args[0]);
  // A product of sizes might not fit 32 bits.
  return margin && is_linear(*margin) ? margin : std::nullopt;
}

/// Has the lowered code take plain pointers for buffers, speeds up transposes, and adds prefetches, which Halide's own
/// directive can only give for whole regions.
class Finisher : public I::IRMutator {
 public:
  Finisher(const Nest& nest, Scope parameters) : nest_(nest), scope_(std::move(parameters)) {}

 protected:
  using I::IRMutator::visit;

  H::Expr visit(const I::Call* call) override {
    if (call->name == I::Call::buffer_get_host) return H::reinterpret(call->type, call->args[0]);
    if (!call->name.starts_with("_halide_buffer_")) return I::IRMutator::visit(call);
    // Halide substitutes a constraint on the output only if it is a plain name or number. The others are answered here.
    const auto* buffer = call->args[0].as<I::Variable>();
    std::optional<int64_t> dimension = I::as_const_int(call->args.back());
    if (buffer && buffer->name == "out.buffer" && dimension) {
      size_t axis = nest_.box.size() - 1 - *dimension;
      if (call->name == I::Call::buffer_get_min) return lower_dim(nest_.box[axis].origin, scope_);
      if (call->name == I::Call::buffer_get_extent) return lower_dim(nest_.box[axis].extent, scope_);
      if (call->name == I::Call::buffer_get_stride) return lower_dim(nest_.strides[axis], scope_);
    }
    bug("a nest still calls {}", call->name);
  }

  I::Stmt visit(const I::Store* store) override {
    I::Stmt plain = I::IRMutator::visit(store);
    return transposing_store(*plain.as<I::Store>()).value_or(plain);
  }

  /// A loop is named stage.definition.parents.loop, and the stage's name may have a suffix after a '$'. Halide
  /// has made each loop start at 0, and marked the names of those that did not.
  I::Stmt visit(const I::For* loop) override {
    std::string path = loop->name.substr(0, loop->name.rfind(".rebased"));
    std::string stage = path.substr(0, path.find_first_of(".$")), name = path.substr(path.rfind('.') + 1);
    Scope outside = scope_;
    scope_[name] = I::Variable::make(H::Int(32), loop->name);
    I::Stmt body = mutate(loop->body);
    for (const Step& step : steps_of(nest_.schedule, stage)) {
      const auto* prefetch = std::get_if<Prefetch>(&step);
      if (prefetch && prefetch->loop == name) body = I::Block::make(lower_prefetch(*prefetch), body);
    }
    scope_ = outside;
    return I::For::make(loop->name, loop->min, loop->extent, loop->for_type, loop->partition_policy, loop->device_api,
                        body);
  }

 private:
  I::Stmt lower_prefetch(const Prefetch& prefetch) {
    // Halide has removed any loop that runs once.
    for (const std::string& name : symbols_in({&prefetch.index, 1})) scope_.emplace(name, 0);
    H::Type type = storage_type(nest_.inputs.at(argument_position(prefetch.input).value_or(0)));
    std::vector<H::Expr> args{I::Variable::make(H::Handle(), prefetch.input), lower_dim(prefetch.index, scope_), 1, 1};
    return I::Evaluate::make(I::Call::make(type, I::Call::prefetch, args, I::Call::Intrinsic));
  }

  const Nest& nest_;
  Scope scope_;
};

/// A lowering pass that is a function of the whole statement.
class WholePass : public I::IRMutator {
 public:
  explicit WholePass(std::function<I::Stmt(const I::Stmt&)> change) : change_(std::move(change)) {}
  using I::IRMutator::mutate;
  I::Stmt mutate(const I::Stmt& whole) override { return change_(whole); }

 private:
  std::function<I::Stmt(const I::Stmt&)> change_;
};

/// A stage as a Halide function, with its loops by name.
struct Definition {
  H::Func func;
  bool reduces = false;
  /// Whether it was computed with Halide's fast arithmetic.
  bool fast = false;
  std::map<std::string, H::VarOrRVar> loops{};

  /// Applies `step` to the initial definition, unless `loop` is a reduced one, and to the update.
  template <class Apply>
  void on(const std::string& loop, Apply step) {
    if (!loops.at(loop).is_rvar) step(H::Stage(func));
    if (reduces) step(func.update());
  }
};

class Translator {
 public:
  explicit Translator(const Nest& nest) : nest_(nest), scalars_(zero_) {
    for (DType dtype : nest.inputs) {
      H::ImageParam& input = inputs_.emplace_back(storage_type(dtype), 1, argument_name(inputs_.size()));
      input.dim(0).set_min(0);
      arguments_.emplace_back(input);
    }
    for (const std::string& name : nest.parameters) {
      H::Param<int32_t> parameter(name);
      parameters_[name] = parameter;
      arguments_.emplace_back(parameter);
    }
    arguments_.emplace_back(zero_);
    for (const Stage& stage : nest.stages) define(stage);
    for (const Stage& stage : std::views::reverse(nest.stages)) schedule(stage);
  }

  H::Module lower(const H::Target& target, const std::string& symbol) {
    H::Func out = definitions_.at(nest_.stages.back().name).func;
    for (size_t axis = 0; axis < nest_.box.size(); ++axis) {
      out.output_buffer()
          .dim(static_cast<int>(nest_.box.size() - 1 - axis))
          .set_bounds(lower_dim(nest_.box[axis].origin, parameters_), lower_dim(nest_.box[axis].extent, parameters_))
          .set_stride(lower_dim(nest_.strides[axis], parameters_));
    }
    H::Pipeline pipeline(out);
    WholePass finish([&](const I::Stmt& whole) {
      return Finisher(nest_, parameters_).mutate(with_watch(whole, nest_.schedule, zero_));
    });
    pipeline.add_custom_lowering_pass(&finish, [] {});
    H::Module module = pipeline.compile_to_module(arguments_, symbol, target, H::LinkageType::External);
    module.set_any_strict_float(true);
    return module;
  }

 private:
  using Known = std::unordered_map<const ExprNode*, H::Expr>;

  void define(const Stage& stage) {
    loose_ = has_step<Loosen>(nest_.schedule, stage.name);
    Definition definition{H::Func(stage.name), stage.reduces(), loose_};
    Scope scope = parameters_;
    // Halide lists axes innermost first.
    std::vector<H::Var> axes;
    for (const Dim& axis : std::views::reverse(stage.axes())) {
      scope[axis.name()] = axes.emplace_back(axis.name());
      definition.loops.emplace(axis.name(), axes.back());
    }
    Known known;
    if (stage.reduces()) {
      define_reduction(stage.body(), axes, scope, definition);
    } else {
      H::Expr value = lower(stage.body(), scope, known);
      definition.func(axes) =
          &stage == &nest_.stages.back() ? H::cast(storage_type(stage.formula.dtype()), value) : value;
    }
    definitions_.emplace(stage.name, definition);
  }

  void define_reduction(const Expr& reduction, const std::vector<H::Var>& axes, Scope& scope, Definition& definition) {
    H::Func& func = definition.func;
    func(axes) = HalideScalars::constant(reduction.dtype(), identity_of(reduction->prim, reduction.dtype()));
    std::vector<I::ReductionVariable> variables;
    for (const Dim& variable : std::views::reverse(reduction->dims)) {
      variables.push_back({variable.name(), 0, lower_dim(variable.extent(), scope)});
    }
    I::ReductionDomain domain(variables);
    for (int i = 0; i < std::ssize(variables); ++i) {
      H::RVar variable(domain, i);
      scope[variable.name()] = variable;
      definition.loops.emplace(variable.name(), variable);
    }
    Known known;
    const Expr& term = reduction->args[0];
    H::Expr so_far = func(axes), next;
    if (reduction->prim == Prim::add && term.is(Prim::mul) && is_float(term.dtype())) {
      definition.fast = true;
      next = so_far + lower(term->args[0], scope, known) * lower(term->args[1], scope, known);
    } else if (loose_ && reduction->prim == Prim::add && is_float(term.dtype())) {
      next = so_far + lower(term, scope, known);
    } else {
      next = scalars_.apply(reduction->prim, std::array{so_far, lower(term, scope, known)});
    }
    // The domain is named outright, since a term that ignores its variables must still be counted for each.
    func.function().define_update({axes.begin(), axes.end()}, {next}, domain);
  }

  H::Expr lower(const Expr& expr, const Scope& scope, Known& known) {
    auto found = known.find(&*expr);
    if (found != known.end()) return found->second;
    H::Expr value = lower_node(expr, scope, known);
    return known[&*expr] = value;
  }

  H::Expr lower_node(const Expr& expr, const Scope& scope, Known& known) {
    auto operand = [&](const Expr& arg) { return lower(arg, scope, known); };
    switch (expr->kind) {
      case Kind::literal: return HalideScalars::constant(expr.dtype(), expr->value);
      case Kind::index: return lower_dim(expr->dims[0], scope, H::Int(64));
      case Kind::load: return lower_load(expr, scope);
      case Kind::prim: {
        if (loose_ && is_float(expr.dtype())) {
          if (expr.is(Prim::add)) return operand(expr->args[0]) + operand(expr->args[1]);
          if (expr.is(Prim::sub)) return operand(expr->args[0]) - operand(expr->args[1]);
          if (expr.is(Prim::mul)) return operand(expr->args[0]) * operand(expr->args[1]);
        }
        std::optional<Dim> margin = padding_margin(expr);
        if (!margin) return scalars_.apply(expr->prim, map(expr->args, operand));
        // A mask made by a shift costs one broadcast. One made from a comparison costs five instructions.
        H::Expr mask = H::reinterpret<uint32_t>(lower_dim(*margin, scope) >> 31);
        auto bits = [&](size_t arg) { return H::reinterpret<uint32_t>(operand(expr->args[arg])); };
        return H::reinterpret<float>((bits(1) & mask) | (bits(2) & ~mask));
      }
      case Kind::cast: return scalars_.convert(operand(expr->args[0]), expr->args[0].dtype(), expr.dtype());
      case Kind::bitcast: return H::reinterpret(value_type(expr.dtype()), operand(expr->args[0]));
      case Kind::pick: {
        if (!expr->dims[0].is_variable()) return operand(expr->args[1]);
        // Another kernel reports a position that is out of range. This one only has to stay in bounds.
        Scope inner = scope;
        H::Expr position = scalars_.convert(operand(expr->args[0]), i64, i32);
        inner[expr->dims[0].name()] = H::max(H::min(position, lower_dim(expr->dims[1] - 1, scope)), 0);
        Known within;
        return lower(expr->args[1], inner, within);
      }
      default: bug("{} should have been given a stage", expr);
    }
  }

  H::Expr lower_load(const Expr& load, const Scope& scope) {
    std::vector<H::Expr> index =
        map(std::views::reverse(load->dims), [&](const Dim& dim) { return lower_dim(dim, scope); });
    if (std::optional<size_t> position = argument_position(load->name)) {
      H::Expr stored = inputs_.at(*position)(index);
      return load.dtype() == DType::boolean ? stored != 0 : stored;
    }
    const Definition& source = definitions_.at(load->name);
    H::Expr value = source.func(index);
    return source.fast && !loose_ ? scalars_.opaque(value) : value;
  }

  void schedule(const Stage& stage) {
    Definition& definition = definitions_.at(stage.name);
    definition.func.compute_root();
    if (definition.reduces) definition.func.update().unscheduled();
    for (const Step& step : steps_of(nest_.schedule, stage.name)) {
      std::visit([&](const auto& one) { apply(definition, one); }, step);
    }
  }

  static void apply(Definition& stage, const Split& split) {
    H::VarOrRVar whole = stage.loops.at(split.loop), outer(split.outer, whole.is_rvar),
                 inner(split.inner, whole.is_rvar);
    H::TailStrategy tail = split.tail == Tail::shift ? H::TailStrategy::ShiftInwards : H::TailStrategy::RoundUp;
    if (split.tail == Tail::guard || whole.is_rvar) tail = H::TailStrategy::GuardWithIf;
    stage.on(split.loop, [&](H::Stage definition) {
      definition.split(whole, outer, inner, static_cast<int>(split.factor), tail);
      // A shifted tile costs one min, far less than a second copy of the loop.
      if (split.tail != Tail::guard) definition.partition(outer, H::Partition::Never);
    });
    stage.loops.insert_or_assign(split.outer, outer);
    stage.loops.insert_or_assign(split.inner, inner);
  }

  static void apply(Definition& stage, const Reorder& reorder) {
    std::vector<H::VarOrRVar> loops =
        map(std::views::reverse(reorder.loops), [&](const std::string& name) { return stage.loops.at(name); });
    if (stage.reduces && loops.size() > 1) stage.func.update().reorder(loops);
    std::erase_if(loops, [](const H::VarOrRVar& loop) { return loop.is_rvar; });
    if (loops.size() > 1) stage.func.reorder(loops);
  }

  static void apply(Definition& stage, const Unroll& unroll) {
    stage.on(unroll.loop, [&](H::Stage definition) { definition.unroll(stage.loops.at(unroll.loop)); });
  }

  static void apply(Definition& stage, const Vectorize& vectorize) {
    stage.on(vectorize.loop, [&](H::Stage definition) { definition.vectorize(stage.loops.at(vectorize.loop)); });
  }

  static void apply(Definition& stage, const StoreInnermost& store) {
    std::vector<H::Var> axes = stage.func.args();
    auto chosen = std::ranges::find(axes, store.axis, &H::Var::name);
    std::rotate(axes.begin(), chosen, chosen + 1);
    if (axes.size() > 1) stage.func.reorder_storage(axes);
  }

  void apply(Definition& stage, const ComputeAt& at) const {
    const Definition& consumer = definitions_.at(at.stage);
    stage.func.compute_at(H::LoopLevel(consumer.func, consumer.loops.at(at.loop)));
  }

  static void apply(Definition& /*stage*/, const auto& /*step*/) {}  // the others change no loop

  const Nest& nest_;
  H::Param<uint32_t> zero_{"opaque_zero"};
  HalideScalars scalars_;
  std::vector<H::ImageParam> inputs_;
  std::vector<H::Argument> arguments_;
  Scope parameters_;
  std::map<std::string, Definition> definitions_;
  /// Of the stage that is being defined.
  bool loose_ = false;
};

H::Target halide_target(const Target& target) {
  std::string features = target.isa == "avx512" ? "-avx512-avx512_skylake" : "";
  return H::Target("x86-64-linux-sse41-avx-f16c-fma-avx2" + features +
                   "-no_runtime-no_asserts-no_bounds_query-user_context");
}

}  // namespace

std::string compile_nest(const Nest& nest, const Target& target, const std::string& symbol) try {
  Descriptor file = memory_file();
  Translator(nest).lower(halide_target(target), symbol).compile({{H::OutputFileType::assembly, file.path()}});
  // Halide's only prefetch is the non-temporal one, whose lines leave the cache before a second pass can use them.
  std::string assembly(Mapping::of_file(file.path()).bytes());
  constexpr std::string_view passing = "prefetchnta", lasting = "prefetcht0";
  for (size_t at = 0; (at = assembly.find(passing, at)) != std::string::npos;) {
    assembly.replace(at, passing.size(), lasting);
  }
  return assemble(assembly);
} catch (const H::Error& error) {
  fail("{}", error.what());
}

}  // namespace gamut
