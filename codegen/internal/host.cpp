#include <gamut/codegen/internal/host.h>
#include <gamut/codegen/internal/llvm_object.h>
#include <gamut/runtime/abi.h>
#include <gamut/support/format.h>
#include <gamut/support/functional.h>

#include <llvm-c/Core.h>

namespace gamut::host {
namespace {

using Value = LLVMValueRef;
using Type = LLVMTypeRef;

/// An LLVM module and the builder that fills it.
class Emitter {
 public:
  Emitter(LLVMModuleRef module, LLVMBuilderRef builder) : module_(module), b_(builder) {}

  /// Nests call these with the worker and one argument, which is just what the runtime's services take.
  void define_thunk(const char* name, size_t service, Type result, Type argument) {
    function_ = declare(name, result, {pointer_, argument});
    LLVMSetVisibility(function_, LLVMHiddenVisibility);
    LLVMPositionBuilderAtEnd(b_, new_block());
    Value value = call_service(service, result, {LLVMGetParam(function_, 1)});
    result == void_ ? LLVMBuildRetVoid(b_) : LLVMBuildRet(b_, value);
  }

  void define_thunks() {
    define_thunk("halide_malloc", offsetof(abi::Services, allocate), pointer_, int64_);
    define_thunk("halide_free", offsetof(abi::Services, release), void_, pointer_);
    define_thunk("gamut_report", offsetof(abi::Services, report), int32_, int32_);
  }

  void define(const Function& function) {
    function_ = host_function(function.name);
    if (!function.exported) LLVMSetLinkage(function_, LLVMInternalLinkage);
    variables_.clear();
    entry_ = new_block();
    LLVMBasicBlockRef start = new_block();
    LLVMPositionBuilderAtEnd(b_, entry_);
    LLVMBuildBr(b_, start);
    LLVMPositionBuilderAtEnd(b_, start);

    overflow_status_ = function.overflow_status;
    arrays_ = {};
    set("task", LLVMGetParam(function_, 3));
    for (size_t i = 0; i < function.sizes.size(); ++i) {
      set(function.sizes[i], load_word(int64_, LLVMGetParam(function_, 2), i));
    }
    emit(function.body);
    LLVMBuildRet(b_, LLVMConstInt(int32_, 0, 0));
  }

  void operator()(const Let& let) { set(let.name, integer(let.value)); }

  void operator()(const If& branch) {
    Value holds = test(branch.condition);
    LLVMBasicBlockRef then = new_block(), otherwise = new_block(), after = new_block();
    LLVMBuildCondBr(b_, holds, then, otherwise);
    for (auto [block, body] : {std::pair(then, &branch.then), std::pair(otherwise, &branch.otherwise)}) {
      LLVMPositionBuilderAtEnd(b_, block);
      emit(*body);
      LLVMBuildBr(b_, after);
    }
    LLVMPositionBuilderAtEnd(b_, after);
  }

  void operator()(const While& loop) {
    LLVMBasicBlockRef head = new_block(), body = new_block(), after = new_block();
    LLVMBuildBr(b_, head);
    LLVMPositionBuilderAtEnd(b_, head);
    Value holds = test(loop.condition);
    LLVMBuildCondBr(b_, holds, body, after);
    LLVMPositionBuilderAtEnd(b_, body);
    emit(loop.body);
    LLVMBuildBr(b_, head);
    LLVMPositionBuilderAtEnd(b_, after);
  }

  void operator()(const Load& load) { set(load.name, LLVMBuildLoad2(b_, int64_, address(load.address), "")); }

  void operator()(const Request& request) {
    Value array = pack(request.pointers, request.sizes);
    Value status = call_service(request.service, int32_, {array, word(array, request.pointers.size())});
    return_unless(LLVMBuildIsNull(b_, status, ""), request.status);
  }

  void operator()(const Check& check) { return_unless(test(check.condition), check.status); }

  void operator()(const CheckFlag& check) {
    return_unless(LLVMBuildIsNotNull(b_, LLVMBuildLoad2(b_, int8_, address(check.address), ""), ""), check.status);
  }

  void operator()(const Store& store) { LLVMBuildStore(b_, integer(store.value), address(store.address)); }

  void operator()(const Invoke& invoke) {
    Value array = pack(invoke.pointers, invoke.sizes);
    std::vector<Value> args{host_function(invoke.function), array, word(array, invoke.pointers.size()),
                            integer(invoke.number)};
    if (invoke.parallel) {
      set(spoiled().name(), call_service(offsetof(abi::Services, parallel), int64_, args));
    } else {
      call_service(offsetof(abi::Services, launch), void_, args);
    }
  }

  void operator()(const CallNest& nest) {
    std::vector<Value> args{LLVMGetParam(function_, 0)};
    for (const Address& input : std::span(nest.pointers).first(nest.pointers.size() - 1)) {
      args.push_back(address(input));
    }
    for (const Dim& parameter : nest.parameters) args.push_back(LLVMBuildTrunc(b_, integer(parameter), int32_, ""));
    args.append_range(std::array{LLVMConstInt(int32_, 0, 0), address(nest.pointers.back())});
    call(declare(nest.symbol, int32_, map(args, LLVMTypeOf)), int32_, args);
  }

 private:
  /// A value that `fold` can add and multiply.
  struct Integer {
    Emitter* emitter;
    Value value;
    Integer operator+(Integer other) const { return {emitter, emitter->arithmetic(LLVMAdd, value, other.value)}; }
    Integer operator*(Integer other) const { return {emitter, emitter->arithmetic(LLVMMul, value, other.value)}; }
  };

  /// An array of the pointers and then the sizes.
  Value pack(const std::vector<Address>& pointers, const Shape& sizes) {
    std::vector<Value> words = map(pointers, [&](const Address& at) { return address(at); });
    for (const Dim& size : sizes) words.push_back(integer(size));
    Value& array = arrays_[words.size()];
    if (!array) array = allocate(LLVMArrayType2(int64_, words.size()));
    for (size_t i = 0; i < words.size(); ++i) LLVMBuildStore(b_, words[i], word(array, i));
    return array;
  }

  void emit(const Block& block) {
    for (const Statement& statement : block) std::visit(*this, static_cast<const Statement::variant&>(statement));
  }

  LLVMBasicBlockRef new_block() { return LLVMAppendBasicBlockInContext(context_, function_, ""); }
  Value constant(int64_t value) { return LLVMConstInt(int64_, value, 1); }
  Value compare(LLVMIntPredicate predicate, Value a, Value b) { return LLVMBuildICmp(b_, predicate, a, b, ""); }
  Value choose(Value condition, Value yes, Value no) { return LLVMBuildSelect(b_, condition, yes, no, ""); }
  Value offset(Value base, Value bytes) { return LLVMBuildGEP2(b_, int8_, base, &bytes, 1, ""); }
  Value word(Value base, size_t index) { return offset(base, constant(static_cast<int64_t>(8 * index))); }
  Value load_word(Type type, Value base, size_t index) { return LLVMBuildLoad2(b_, type, word(base, index), ""); }
  Value address(const Address& at) {
    return offset(load_word(pointer_, LLVMGetParam(function_, 1), at.pointer), integer(at.offset));
  }

  Value declare(const std::string& name, Type result, std::vector<Type> parameters) {
    if (Value known = LLVMGetNamedFunction(module_, name.c_str())) return known;
    return LLVMAddFunction(module_, name.c_str(), LLVMFunctionType(result, parameters.data(), parameters.size(), 0));
  }

  Value host_function(const std::string& name) { return declare(name, int32_, {pointer_, pointer_, pointer_, int64_}); }

  Value call(Value callee, Type result, std::vector<Value> args) {
    std::vector<Type> types = map(args, LLVMTypeOf);
    return LLVMBuildCall2(b_, LLVMFunctionType(result, types.data(), types.size(), 0), callee, args.data(), args.size(),
                          "");
  }

  Value call_service(size_t byte_offset, Type result, std::vector<Value> args) {
    Value worker = *args.insert(args.begin(), LLVMGetParam(function_, 0));
    return call(load_word(pointer_, load_word(pointer_, worker, 0), byte_offset / 8), result, args);
  }

  Value allocate(Type type) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(b_);
    LLVMPositionBuilderBefore(b_, LLVMGetLastInstruction(entry_));
    Value slot = LLVMBuildAlloca(b_, type, "");
    LLVMPositionBuilderAtEnd(b_, current);
    return slot;
  }

  void set(const std::string& name, Value value) {
    Value& slot = variables_[name];
    if (!slot) slot = allocate(int64_);
    LLVMBuildStore(b_, value, slot);
  }

  void return_unless(Value holds, int32_t status) {
    LLVMBasicBlockRef failed = new_block(), passed = new_block();
    LLVMBuildCondBr(b_, holds, passed, failed);
    LLVMPositionBuilderAtEnd(b_, failed);
    LLVMBuildRet(b_, LLVMConstInt(int32_, status, 0));
    LLVMPositionBuilderAtEnd(b_, passed);
  }

  Value arithmetic(LLVMOpcode opcode, Value a, Value b) {
    if (overflow_status_ == 0) return LLVMBuildBinOp(b_, opcode, a, b, "");
    std::array<Type, 2> fields{int64_, LLVMInt1TypeInContext(context_)};
    Type pair = LLVMStructTypeInContext(context_, fields.data(), fields.size(), 0);
    std::string name = fmt::format("llvm.s{}.with.overflow.i64", opcode == LLVMAdd ? "add" : "mul");
    Value result = call(declare(name, pair, {int64_, int64_}), pair, {a, b});
    return_unless(LLVMBuildNot(b_, LLVMBuildExtractValue(b_, result, 1, ""), ""), overflow_status_);
    return LLVMBuildExtractValue(b_, result, 0, "");
  }

  Value quotient(Value a, Value b) {
    // Dividing by 0 or -1 could trap, and multiplying by either gives the right result.
    Value trivial = compare(LLVMIntULE, LLVMBuildAdd(b_, b, constant(1), ""), constant(1));
    Value safe = choose(trivial, constant(1), b), rest = LLVMBuildSRem(b_, a, safe, "");
    Value rounded_up = LLVMBuildAnd(b_, LLVMBuildIsNotNull(b_, rest, ""),
                                    compare(LLVMIntSLT, LLVMBuildXor(b_, rest, safe, ""), constant(0)), "");
    Value floor = LLVMBuildAdd(b_, LLVMBuildSDiv(b_, a, safe, ""), LLVMBuildSExt(b_, rounded_up, int64_, ""), "");
    return choose(trivial, LLVMBuildMul(b_, a, b, ""), floor);
  }

  Value integer(const Atom& atom) {
    if (atom.is_leaf() && !variables_.contains(atom.name)) bug("the host program does not define '{}'", atom.name);
    if (atom.is_leaf()) return LLVMBuildLoad2(b_, int64_, variables_.at(atom.name), "");
    Value a = integer(atom.a), b = integer(atom.b);
    if (atom.kind == Atom::Kind::quotient) return quotient(a, b);
    if (atom.kind == Atom::Kind::broadcast) return choose(compare(LLVMIntEQ, a, constant(1)), b, a);
    return choose(compare(atom.kind == Atom::Kind::min ? LLVMIntSLT : LLVMIntSGT, a, b), a, b);
  }

  Value integer(const Dim& dim) {
    return fold(
               dim, [&](int64_t value) { return Integer{this, constant(value)}; },
               [&](const Atom& atom) { return Integer{this, integer(atom)}; })
        .value;
  }

  Value test(const Condition& condition) {
    Value left = integer(condition.left), right = integer(condition.right);
    if (condition.relation == Condition::Relation::at_most) return compare(LLVMIntSLE, left, right);
    Value holds = compare(LLVMIntEQ, left, right);
    if (condition.relation == Condition::Relation::equal) return holds;
    for (Value side : {left, right}) holds = LLVMBuildOr(b_, holds, compare(LLVMIntEQ, side, constant(1)), "");
    return holds;
  }

  LLVMModuleRef module_;
  LLVMBuilderRef b_;
  LLVMContextRef context_ = LLVMGetModuleContext(module_);
  Type void_ = LLVMVoidTypeInContext(context_), pointer_ = LLVMPointerTypeInContext(context_, 0);
  Type int8_ = LLVMInt8TypeInContext(context_), int32_ = LLVMInt32TypeInContext(context_),
       int64_ = LLVMInt64TypeInContext(context_);
  Value function_ = nullptr;
  LLVMBasicBlockRef entry_ = nullptr;
  int32_t overflow_status_ = 0;
  std::map<std::string, Value> variables_;
  /// For arguments, by length.
  std::map<size_t, Value> arrays_;
};

}  // namespace

std::string compile(const std::vector<Function>& functions) {
  return emit_object([&](LLVMModuleRef module, LLVMBuilderRef builder) {
    Emitter emitter(module, builder);
    emitter.define_thunks();
    for (const Function& function : functions) emitter.define(function);
  });
}

}  // namespace gamut::host
