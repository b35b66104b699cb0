#include "codegen/c/dialect.hpp"

namespace ferrule::c_backend {
namespace {

constexpr std::string_view kCuda = R"c(
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned long long u64; typedef float f32; typedef double f64;
#define VECTOR(T, N, ...) struct alignas(sizeof(T) * N) T##x##N { T __VA_ARGS__; };
#define VECTORS(T) VECTOR(T, 2, s0, s1) VECTOR(T, 4, s0, s1, s2, s3) \
  VECTOR(T, 8, s0, s1, s2, s3, s4, s5, s6, s7)
VECTORS(i8) VECTORS(i16) VECTORS(i32) VECTORS(i64) VECTORS(u8) VECTORS(u16) VECTORS(u32)
VECTORS(u64) VECTORS(f32) VECTORS(f64)

#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define GLOBAL
#define SHARED
#define SHARED_ARRAY(T, name, count) __shared__ __align__(16) T name[count]
#define BUFFER(name) char* name##_base
#define ADDRESS(name) name##_base
#define BLOCK blockIdx.x
#define THREAD threadIdx.x
#define BARRIER __syncthreads()
#define UNROLL _Pragma("unroll")
#define FUNCTION static __device__ __forceinline__

#define bits_of_f32 __float_as_uint
#define f32_of_bits __uint_as_float
#define bits_of_f64 __double_as_longlong
#define f64_of_bits __longlong_as_double
#define complain(fault, number) atomicCAS(fault, 0u, number)
#define shuffle(value, distance) __shfl_xor_sync(0xffffffffu, value, distance)

FUNCTION f32 f32_of_half(u16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
FUNCTION u16 half_of_f32(f32 x) { u16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
FUNCTION u16 half_of_f64(f64 x) { u16 y; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(y) : "d"(x)); return y; }

FUNCTION u32 pair(const u16* x) { return x[0] | (u32)x[1] << 16; }
FUNCTION void matrix_step(const u16* a, const u16* b, f32* c) {
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(pair(a)), "r"(pair(a + 2)), "r"(pair(a + 4)), "r"(pair(a + 6)),
                 "r"(pair(b)), "r"(pair(b + 2)));
}
)c";

// The elementary functions' error bounds rely on each operation being rounded as it is written.
constexpr std::string_view kOpenCl = R"c(
#pragma OPENCL FP_CONTRACT OFF
#define TYPE(T, name) typedef T name; typedef T##2 name##x2; typedef T##4 name##x4; \
  typedef T##8 name##x8;
TYPE(char, i8) TYPE(short, i16) TYPE(int, i32) TYPE(long, i64) TYPE(uchar, u8) TYPE(ushort, u16)
TYPE(uint, u32) TYPE(ulong, u64) TYPE(float, f32)

#define KERNEL(threads) __kernel __attribute__((reqd_work_group_size(threads, 1, 1))) void
#define GLOBAL __global
#define SHARED __local
#define SHARED_ARRAY(T, name, count) __local T name[count] __attribute__((aligned(16)))
#define BUFFER(name) __global char* name##_base, long name##_offset
#define ADDRESS(name) (name##_base + name##_offset)
#define BLOCK get_group_id(0)
#define THREAD get_local_id(0)
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define UNROLL
// PoCL finds a block's memory only in the kernel's own body.
#define FUNCTION static inline __attribute__((always_inline))

#define bits_of_f32(x) as_uint(x)
#define f32_of_bits(x) as_float((u32)(x))
#define complain(fault, number) atomic_cmpxchg(fault, 0u, number)

// A compiler may assume that a half is never where an integer is, but bytes may be anything.
#define BYTES(name) u8 name[2] __attribute__((aligned(2)))
#define TO_HALF(x) BYTES(y); vstore_half_rte(x, 0, (half*)y); return as_ushort((u8x2)(y[0], y[1]))
FUNCTION u16 half_of_f32(f32 x) { TO_HALF(x); }
FUNCTION f32 f32_of_half(u16 x) {
  BYTES(y) = {as_uchar2(x).s0, as_uchar2(x).s1};
  return vload_half(0, (const half*)y);
}

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
TYPE(double, f64)
#define bits_of_f64(x) as_ulong(x)
#define f64_of_bits(x) as_double((u64)(x))
FUNCTION u16 half_of_f64(f64 x) { TO_HALF(x); }
#endif

// There are no tensor cores, so each warp lays its factors out as matrices and multiplies them.
FUNCTION void lay_out(SHARED f32* exchange, const u16* a, const u16* b) {
  SHARED f32* warp = exchange + THREAD / 32 * 384;
  const int g = THREAD % 32 / 4, t = THREAD % 4;
  for (int i = 0; i < 8; ++i)
    warp[(g + i / 2 % 2 * 8) * 16 + 2 * t + i % 2 + i / 4 * 8] = f32_of_half(a[i]);
  for (int i = 0; i < 4; ++i) warp[256 + g * 16 + 2 * t + i % 2 + i / 2 * 8] = f32_of_half(b[i]);
}
FUNCTION void matrix_step(SHARED const f32* exchange, f32* c) {
  SHARED const f32* warp = exchange + THREAD / 32 * 384;
  const int g = THREAD % 32 / 4, t = THREAD % 4;
  for (int k = 0; k < 16; ++k) {
    for (int i = 0; i < 4; ++i)
      c[i] = fma(warp[(g + i / 2 * 8) * 16 + k], warp[256 + (2 * t + i % 2) * 16 + k], c[i]);
  }
}
)c";

}  // namespace

const Dialect& dialect_of(DLDeviceType device) {
  static const Dialect cuda{kCuda, true};
  static const Dialect opencl{kOpenCl, false};
  return device == kDLCUDA ? cuda : opencl;
}

}  // namespace ferrule::c_backend
