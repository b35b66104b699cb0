#include "codegen/llvm/indices.hpp"

#include "codegen/terms.hpp"

namespace ferrule::llvm_backend {

ValueRef IndexEmitter::value(const Atom& atom) const {
  const Writer& out = *out_;
  if (atom.is_leaf()) {
    const auto found = leaves_.find({atom.number, atom.name});
    if (found == leaves_.end())
      bug("a kernel uses {}, which none of its arguments gives",
          to_sym(std::make_shared<Atom>(atom)));
    return found->second;
  }
  ValueRef a = value(atom.left);
  ValueRef b = value(atom.right);
  if (atom.kind == Atom::Kind::Min) return out.select(out.compare(LLVMIntSLT, a, b), a, b);
  if (atom.kind == Atom::Kind::Max) return out.select(out.compare(LLVMIntSLT, a, b), b, a);

  // A free divisor is zero only where the result is not used, but it must not trap there.
  if (atom.right.lowest() < 1)
    b = out.select(out.compare(LLVMIntSLT, b, out.module().i64(1)), out.module().i64(1), b);
  if (atom.left.lowest() >= 0)
    return (atom.kind == Atom::Kind::Div ? LLVMBuildUDiv : LLVMBuildURem)(out, a, b, "");
  // For negative a, the floor of a / b is ~(~a / b).
  ValueRef sign = LLVMBuildAShr(out, a, out.module().i64(63), "");
  ValueRef quotient =
      LLVMBuildXor(out, LLVMBuildUDiv(out, LLVMBuildXor(out, a, sign, ""), b, ""), sign, "");
  return atom.kind == Atom::Kind::Div
             ? quotient
             : LLVMBuildSub(out, a, LLVMBuildMul(out, quotient, b, ""), "");
}

ValueRef IndexEmitter::value(const Term& term) const {
  ValueRef product = nullptr;
  for (const AtomRef& factor : term.factors)
    product =
        product == nullptr ? value(*factor) : LLVMBuildNSWMul(*out_, product, value(*factor), "");
  return term.coefficient == 1
             ? product
             : LLVMBuildNSWMul(*out_, product, out_->module().i64(term.coefficient), "");
}

ValueRef IndexEmitter::value(const Sym& expression) const {
  ValueRef sum = nullptr;
  const auto add = [&](ValueRef part) {
    sum = sum == nullptr ? part : LLVMBuildNSWAdd(*out_, sum, part, "");
  };
  for (const Term& term : outermost_first(expression)) add(value(term));
  // The constant comes last, so that it folds into the instruction that uses the rest.
  if (sum == nullptr || expression.constant_term() != 0)
    add(out_->module().i64(expression.constant_term()));
  return sum;
}

ValueRef IndexEmitter::address(ValueRef base, DType dtype, const Sym& offset) const {
  const Sym bytes = offset * size_of(dtype);
  for (const Term& term : outermost_first(bytes)) base = out_->offset(base, value(term));
  return bytes.constant_term() == 0 ? base
                                    : out_->offset(base, out_->module().i64(bytes.constant_term()));
}

ValueRef IndexEmitter::all_hold(const std::vector<Sym>& conditions) const {
  ValueRef all = nullptr;
  for (const Sym& condition : conditions) {
    ValueRef holds = out_->compare(LLVMIntSGE, value(condition), out_->module().i64(0));
    all = all == nullptr ? holds : LLVMBuildAnd(*out_, all, holds, "");
  }
  return all;
}

}  // namespace ferrule::llvm_backend
