#include "codegen/llvm/half.hpp"

namespace ferrule::llvm_backend {
namespace {

/// How many more bits of fraction a float32 has than a float16.
constexpr int kExtraBits = 13;

/// The bits of the float32 that is two to this power.
constexpr int64_t power_of_two(int exponent) { return int64_t{127 + exponent} << 23; }

/// The difference between the two types' biases, in the place of a float32's exponent.
constexpr int64_t kRebias = power_of_two(-15);
constexpr int64_t kSmallestNormal = power_of_two(-14);
constexpr int64_t kPastLargest = power_of_two(16);
constexpr int64_t kInfinity = power_of_two(128);

/// Integers in every lane, with the operators of C.
class Bits {
 public:
  Bits(const Writer& out, ValueRef value) : out_(&out), value_(value) {}

  ValueRef get() const { return value_; }
  ValueRef as(TypeRef type) const { return LLVMBuildBitCast(*out_, value_, type, ""); }

  Bits like(int64_t number) const {
    TypeRef type = LLVMTypeOf(value_);
    if (LLVMGetTypeKind(type) != LLVMVectorTypeKind) return {*out_, LLVMConstInt(type, number, 1)};
    std::vector<ValueRef> copies(LLVMGetVectorSize(type),
                                 LLVMConstInt(LLVMGetElementType(type), number, 1));
    return {*out_, LLVMConstVector(copies.data(), LLVMGetVectorSize(type))};
  }

  Bits operator+(Bits other) const { return with(LLVMBuildAdd, other); }
  Bits operator|(Bits other) const { return with(LLVMBuildOr, other); }
  Bits operator+(int64_t number) const { return *this + like(number); }
  Bits operator-(int64_t number) const { return *this + like(-number); }
  Bits operator&(int64_t number) const { return with(LLVMBuildAnd, like(number)); }
  Bits operator<<(int count) const { return with(LLVMBuildShl, like(count)); }
  Bits operator>>(int count) const { return with(LLVMBuildLShr, like(count)); }

  /// `then` in the lanes where this is less than `limit`.
  Bits if_below(int64_t limit, Bits then, Bits otherwise) const {
    return {*out_, out_->select(out_->compare(LLVMIntSLT, value_, like(limit).value_), then.value_,
                                otherwise.value_)};
  }

 private:
  Bits with(decltype(&LLVMBuildAdd) build, Bits other) const {
    return {*out_, build(*out_, value_, other.value_, "")};
  }

  const Writer* out_;
  ValueRef value_;
};

class Converter {
 public:
  Converter(const Writer& out, int lanes) : out_(out), lanes_(lanes) {}

  ValueRef widen(ValueRef half) const {
    if (!has_instructions()) return widen_by_bits(half);
    return LLVMBuildFPExt(out_, LLVMBuildBitCast(out_, half, native_type(), ""), type(DType::F32),
                          "");
  }

  ValueRef narrow(ValueRef single) const {
    if (!has_instructions()) return narrow_by_bits(single);
    return LLVMBuildBitCast(out_, LLVMBuildFPTrunc(out_, single, native_type(), ""),
                            type(DType::F16), "");
  }

  /// Cuts a float64 to a float32 whose last bit is set if any lost bit was. That makes no new tie,
  /// so rounding it to float16 is the same as rounding the float64.
  ValueRef round_to_odd(ValueRef wide) const {
    constexpr int64_t kLost = (int64_t{1} << (52 - 23)) - 1;
    const Bits bits = bits_of(wide, DType::I64);
    const Bits sticky = (bits & kLost) + kLost;
    return LLVMBuildFPTrunc(out_, ((bits | sticky) & ~kLost).as(type(DType::F64)), type(DType::F32),
                            "");
  }

 private:
  TypeRef type(DType dtype) const { return out_.module().type(dtype, lanes_); }

  TypeRef native_type() const {
    TypeRef half = LLVMHalfTypeInContext(out_.module().context());
    return lanes_ == 1 ? half : LLVMVectorType(half, lanes_);
  }

  bool has_instructions() const {
    const Target& target = out_.module().target();
    return target.architecture == Architecture::AArch64 || target.has("f16c");
  }

  Bits bits_of(ValueRef real, DType integer) const {
    return {out_, LLVMBuildBitCast(out_, real, type(integer), "")};
  }

  /// Adds to the float32 that has these bits.
  Bits add_real(Bits bits, double number) const {
    ValueRef addend = out_.module().literal(Scalar::real(DType::F32, number), lanes_);
    return bits_of(LLVMBuildFAdd(out_, bits.as(type(DType::F32)), addend, ""), DType::I32);
  }

  ValueRef widen_by_bits(ValueRef half) const {
    const Bits bits(out_, LLVMBuildZExt(out_, half, type(DType::I32), ""));
    const Bits normal = ((bits & 0x7FFF) << kExtraBits) + kRebias;
    // A subnormal is given the leading bit that it lacks, and a subtraction takes it away again.
    const Bits subnormal = add_real(normal + (kSmallestNormal - kRebias), -0x1p-14);
    const Bits finite = normal.if_below(kSmallestNormal, subnormal, normal);
    const Bits magnitude = normal.if_below(kPastLargest, finite, normal + kRebias);
    const Bits sign = (bits & 0x8000) << 16;
    return (magnitude | sign).as(type(DType::F32));
  }

  ValueRef narrow_by_bits(ValueRef single) const {
    const Bits bits = bits_of(single, DType::I32);
    const Bits magnitude = bits & 0x7FFF'FFFF;
    // Just under half of the last place rounds to nearest, and the last bit itself breaks a tie.
    const Bits is_odd = magnitude >> kExtraBits & 1;
    const Bits normal = (magnitude + is_odd + (0xFFF - kRebias)) >> kExtraBits;
    // The last place of 0.5 is the smallest subnormal, so this addition does the rounding.
    const Bits subnormal = add_real(magnitude, 0.5) - power_of_two(-1);
    const Bits finite = magnitude.if_below(kSmallestNormal, subnormal, normal);
    const Bits special = magnitude.if_below(kInfinity + 1, bits.like(0x7C00), bits.like(0x7E00));
    const Bits result = magnitude.if_below(kPastLargest, finite, special);
    return LLVMBuildTrunc(out_, (result | (bits >> 16 & 0x8000)).get(), type(DType::F16), "");
  }

  const Writer& out_;
  int lanes_;
};

}  // namespace

ValueRef widen_half(const Writer& out, ValueRef half, int lanes) {
  return Converter(out, lanes).widen(half);
}

ValueRef narrow_to_half(const Writer& out, ValueRef value, DType dtype, int lanes) {
  const Converter converter(out, lanes);
  return converter.narrow(dtype == DType::F64 ? converter.round_to_odd(value) : value);
}

}  // namespace ferrule::llvm_backend
