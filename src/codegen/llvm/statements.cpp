#include "codegen/llvm/statements.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen/llvm/dot.hpp"
#include "codegen/llvm/fractions.hpp"
#include "support/overloaded.hpp"

namespace ferrule::llvm_backend {
namespace {

/// A bool is a byte in memory.
DType stored_type(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

/// Whether a loop updates a register tile, whose terms the schedule keeps apart with fences.
bool is_tile_loop(const loops::For& loop) {
  return std::ranges::any_of(loop.body, [](const loops::Statement& statement) {
    return std::holds_alternative<loops::Fence>(statement.kind);
  });
}

}  // namespace

void StatementEmitter::emit(const loops::Block& block) {
  for (const loops::Statement& statement : block)
    std::visit([&](const auto& kind) { emit(kind); }, statement.kind);
}

void StatementEmitter::emit(const loops::Define& define) {
  const loops::Temp& result = define.result;
  std::vector<Operand> operands;
  operands.reserve(define.arguments.size());
  for (const loops::Temp& argument : define.arguments) operands.push_back(temps_.at(argument.id));
  ValueRef value = match(
      define.operation, [&](Scalar literal) { return module_.literal(literal, result.lanes); },
      [&](Op op) { return emit_operator(out_, op, result, operands); },
      [&](const loops::Dot&) { return emit_dot(out_, operands, result.lanes); },
      [&](const loops::MultiplyFractions&) {
        return multiply_fractions(out_, operands[0].value, operands[1].value, result.lanes);
      },
      [&](const loops::Register& source) {
        return out_.load(module_.type(source.dtype, source.lanes), registers_.at(source.id));
      },
      [&](const loops::Index& index) { return environment_.indices.value(index.value); },
      [&](const loops::Load& operation) { return load(operation, define); },
      [&](const loops::Mask& operation) { return mask(operation, result.lanes); },
      [&](const loops::Pack&) { return pack(define); },
      [&](const loops::Slice& operation) {
        return lanes_of(value_of(define.arguments[0]), operation.first, result.lanes);
      },
      [&](const loops::Shuffle& operation) { return shuffle(operation, define); },
      [](const auto&) -> ValueRef { bug("an operation of a warp or of firmware is on a CPU"); });
  const auto* literal = std::get_if<Scalar>(&define.operation);
  temps_[result.id] = {value, result.dtype, literal != nullptr && !std::isnan(literal->as_real())};
}

ValueRef StatementEmitter::load(const loops::Load& load, const loops::Define& define) const {
  const loops::Temp& result = define.result;
  TypeRef type = module_.type(stored_type(result.dtype), result.lanes);
  ValueRef address =
      environment_.indices.address(environment_.buffers[load.buffer], result.dtype, load.offset);
  const int alignment = size_of(result.dtype);
  ValueRef value = nullptr;
  if (define.arguments.empty()) {
    // NEON has no vector of four bytes. LLVM would widen each, and narrow it again for a dot
    // product.
    const bool is_word = module_.target().architecture == Architecture::AArch64 && alignment == 1 &&
                         result.lanes == 4;
    value = out_.load(is_word ? module_.type(DType::I32) : type, address);
    LLVMSetAlignment(value, alignment);
    value = LLVMBuildBitCast(out_, value, type, "");
  } else {
    value = out_.intrinsic(
        "llvm.masked.load", {type, module_.pointer()},
        {address, module_.i32(alignment), value_of(define.arguments[0]), LLVMConstNull(type)});
  }
  return result.dtype == DType::Bool ? out_.compare(LLVMIntNE, value, LLVMConstNull(type)) : value;
}

void StatementEmitter::emit(const loops::Store& store) {
  const DType dtype = store.value.dtype;
  TypeRef type = module_.type(stored_type(dtype), store.value.lanes);
  ValueRef value = dtype == DType::Bool ? LLVMBuildZExt(out_, value_of(store.value), type, "")
                                        : value_of(store.value);
  ValueRef address =
      environment_.indices.address(environment_.buffers[store.buffer], dtype, store.offset);
  if (store.mask) {
    out_.intrinsic("llvm.masked.store", {type, module_.pointer()},
                   {value, address, module_.i32(size_of(dtype)), value_of(*store.mask)});
    return;
  }
  const auto store_plainly = [&] {
    LLVMSetAlignment(LLVMBuildStore(out_, value, address), size_of(dtype));
  };
  const int bytes = store.value.lanes * size_of(dtype);
  if (!store.is_streamed || bytes % loops::kStreamAlignment != 0) return store_plainly();
  out_.branch(
      is_aligned(address, loops::kStreamAlignment), [&] { stream(value, address, bytes); },
      store_plainly);
}

ValueRef StatementEmitter::is_aligned(ValueRef address, int bytes) const {
  ValueRef number = LLVMBuildPtrToInt(out_, address, module_.integer(64), "");
  return LLVMBuildIsNull(out_, LLVMBuildAnd(out_, number, module_.i64(bytes - 1), ""), "");
}

/// Callers' arrays are often aligned to no more than malloc's 16 bytes, and then go in pieces.
void StatementEmitter::stream(ValueRef value, ValueRef address, int bytes) {
  has_streamed_ = true;
  LLVMContextRef context = module_.context();
  LLVMMetadataRef one = LLVMValueAsMetadata(module_.i32(1));
  ValueRef flag = LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, &one, 1));
  constexpr std::string_view kKind = "nontemporal";
  ValueRef words = LLVMBuildBitCast(out_, value, module_.type(DType::I32, bytes / 4), "");
  const auto store_pieces = [&](int size) {
    for (int first = 0; first < bytes; first += size) {
      ValueRef store = LLVMBuildStore(out_, lanes_of(words, first / 4, size / 4),
                                      out_.offset(address, module_.i64(first)));
      LLVMSetAlignment(store, size);
      LLVMSetMetadata(store, LLVMGetMDKindIDInContext(context, kKind.data(), kKind.size()), flag);
    }
  };
  if (bytes == loops::kStreamAlignment || !std::has_single_bit(static_cast<unsigned>(bytes)))
    return store_pieces(loops::kStreamAlignment);
  out_.branch(
      is_aligned(address, bytes), [&] { store_pieces(bytes); },
      [&] { store_pieces(loops::kStreamAlignment); });
}

void StatementEmitter::finish() const {
  if (has_streamed_) LLVMBuildFence(out_, LLVMAtomicOrderingSequentiallyConsistent, 0, "");
}

ValueRef StatementEmitter::mask(const loops::Mask& mask, int lanes) const {
  if (lanes == 1) return environment_.indices.all_hold({mask.base});
  // Lanes of 32 bits match those of most data, and do wherever the numbers fit.
  const auto fits = [](int64_t value) { return std::abs(static_cast<double>(value)) < 1e8; };
  const bool narrow = fits(mask.base.lowest()) && fits(mask.base.highest()) && fits(mask.stride);
  const DType dtype = narrow ? DType::I32 : DType::I64;
  std::vector<ValueRef> thresholds;
  thresholds.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane)
    thresholds.push_back(module_.literal(Scalar::integer(dtype, -mask.stride * lane), 1));
  ValueRef base =
      LLVMBuildTrunc(out_, environment_.indices.value(mask.base), module_.type(dtype), "");
  return out_.compare(LLVMIntSGE, out_.splat(base, lanes),
                      LLVMConstVector(thresholds.data(), lanes));
}

ValueRef StatementEmitter::pack(const loops::Define& define) const {
  const int lanes = define.result.lanes;
  if (define.arguments.size() == 1) return out_.splat(value_of(define.arguments[0]), lanes);
  ValueRef vector = LLVMGetPoison(module_.type(define.result.dtype, lanes));
  for (int lane = 0; lane < lanes; ++lane)
    vector = LLVMBuildInsertElement(out_, vector, value_of(define.arguments[lane]),
                                    module_.i32(lane), "");
  return vector;
}

ValueRef StatementEmitter::lanes_of(ValueRef vector, int first, int lanes) const {
  if (lanes == 1) return LLVMBuildExtractElement(out_, vector, module_.i32(first), "");
  std::vector<ValueRef> picks;
  picks.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks.push_back(module_.i32(first + lane));
  return LLVMBuildShuffleVector(out_, vector, LLVMGetPoison(LLVMTypeOf(vector)),
                                LLVMConstVector(picks.data(), lanes), "");
}

ValueRef StatementEmitter::shuffle(const loops::Shuffle& shuffle,
                                   const loops::Define& define) const {
  std::vector<ValueRef> picks;
  picks.reserve(shuffle.picks.size());
  for (const int pick : shuffle.picks)
    picks.push_back(pick == loops::Shuffle::kUnused ? LLVMGetPoison(module_.integer(32))
                                                    : module_.i32(pick));
  return LLVMBuildShuffleVector(out_, value_of(define.arguments[0]), value_of(define.arguments[1]),
                                LLVMConstVector(picks.data(), define.result.lanes), "");
}

void StatementEmitter::emit(const loops::Assign& assign) {
  ValueRef& slot = registers_[assign.target.id];
  if (slot == nullptr) slot = out_.slot(module_.type(assign.target.dtype, assign.target.lanes));
  LLVMBuildStore(out_, value_of(assign.value), slot);
}

void StatementEmitter::emit(const loops::Bind& bind) {
  environment_.indices.bind(*bind.variable.atom(), value_of(bind.value));
}

void StatementEmitter::emit(const loops::Prefetch& prefetch) {
  // For reading, into L2, as data.
  ValueRef address = environment_.indices.address(environment_.buffers[prefetch.buffer],
                                                  prefetch.dtype, prefetch.offset);
  out_.intrinsic("llvm.prefetch", {module_.pointer()},
                 {address, module_.i32(0), module_.i32(2), module_.i32(1)});
}

void StatementEmitter::emit(const loops::Fence& /*fence*/) {
  // LLVM's instruction scheduler moves nothing across a label, and this intrinsic is only a label.
  LLVMContextRef context = module_.context();
  out_.intrinsic("llvm.codeview.annotation", {},
                 {LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, nullptr, 0))});
}

void StatementEmitter::emit(const loops::Require& require) {
  out_.branch(value_of(require.condition), {}, [&] { environment_.fail(require.complaint); });
}

void StatementEmitter::emit(const loops::For& loop) {
  if (loop.parallel) return environment_.launch(loop);
  emit(loop, module_.i64(0), environment_.indices.value(loop.variable.atom()->extent()));
}

void StatementEmitter::emit(const loops::For& loop, ValueRef begin, ValueRef end) {
  out_.branch(out_.compare(LLVMIntSLT, begin, end), [&] {
    out_.loop(
        begin, end,
        [&](ValueRef index) {
          environment_.indices.bind(*loop.variable.atom(), index);
          emit(loop.body);
        },
        is_tile_loop(loop));
  });
}

void StatementEmitter::emit(const loops::If& branch) {
  out_.branch(
      environment_.indices.all_hold(branch.conditions), [&] { emit(branch.then); },
      [&] { emit(branch.otherwise); });
}

}  // namespace ferrule::llvm_backend
