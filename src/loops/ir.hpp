// The loop IR: a scheduled kernel, as loops around three-address code on scalars and explicit
// vectors. Addresses and loop bounds are symbolic integers. A back end has nothing left to decide.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule::loops {

/// A value that is defined once, and is visible to the end of its block. A scalar has one lane.
struct Temp {
  int id = 0;
  DType dtype = DType::F32;
  int lanes = 1;
  bool operator==(const Temp&) const = default;
};

/// Like a Temp, but it can be assigned: an accumulator, or the result of a branch.
struct Register {
  int id = 0;
  DType dtype = DType::F32;
  int lanes = 1;
  bool operator==(const Register&) const = default;
};

// Operations. Besides these, a Scalar is a literal in every lane, an Op is applied lane by lane,
// and a Register gives its present value. No Op is one of the elementary functions.

/// A symbolic integer, as an int64 scalar.
struct Index {
  Sym value;
  bool operator==(const Index&) const = default;
};

/// Consecutive elements. With an argument, only the lanes where that is true are read.
struct Load {
  int buffer = 0;
  Sym offset;
  bool operator==(const Load&) const = default;
};

/// True in each lane k where `base + stride * k` is not negative.
struct Mask {
  Sym base;
  int64_t stride = 0;
  bool operator==(const Mask&) const = default;
};

/// A vector of its scalar arguments. A single argument fills every lane.
struct Pack {
  bool operator==(const Pack&) const = default;
};

/// As many lanes of the argument as the result has, from `first`.
struct Slice {
  int first = 0;
  bool operator==(const Slice&) const = default;
};

/// Lanes picked from two vectors of one width, which are numbered as if the two were joined.
struct Shuffle {
  /// The pick for a lane that no store or branch will depend on.
  static constexpr int kUnused = -1;

  std::vector<int> picks;
  bool operator==(const Shuffle&) const = default;
};

/// Of int32 sums, a left factor that fills 32 bits, and int8 right factors: adds to each sum the
/// products of all the left's lanes with its own run of as many of the right's. Unless the target
/// has an extension for it, a uint8 left factor needs right ones no larger than kSmallWeight.
/// Firmware has one sum, and two factors that are both int16 pairs or both 16 bytes.
struct Dot {
  bool operator==(const Dot&) const = default;
};

/// On a CPU: of int32 a and b, `a * b / 2^31`, with ties rounded up. It wraps.
struct MultiplyFractions {
  bool operator==(const MultiplyFractions&) const = default;
};

/// In firmware: of int32 a, b and c, `c + a * b / 2^32`, with ties rounded up.
struct MultiplyHigh {
  bool operator==(const MultiplyHigh&) const = default;
};

/// In firmware: an int32, clamped to the range of a signed integer of so many bits.
struct Saturate {
  int bits = 8;
  bool operator==(const Saturate&) const = default;
};

/// In firmware: of a vector of four bytes, byte `first` and the one two further on, as int16.
struct Widen {
  int first = 0;
  bool operator==(const Widen&) const = default;
};

/// How many neighbouring threads of a grid are a warp.
constexpr int kWarpThreads = 32;

/// In a grid: the argument, combined over each run of so many threads, a power of two within a
/// warp. All of a run get the same bits. Every thread of the block must reach it.
struct Across {
  Op op = Op::Add;
  int threads = kWarpThreads;
  bool operator==(const Across&) const = default;
};

/// In a grid: a warp multiplies 16 x 16 float16 by 16 x 8, and adds 16 x 8 float32. Every thread of
/// the block must reach it. Thread 4 g + t of the warp holds these elements, lane by lane:
///
///   left         (g, 2t) (g, 2t + 1) (g + 8, 2t) (g + 8, 2t + 1), and the same 8 columns on
///   right        (2t, g) (2t + 1, g), and the same 8 rows on
///   sum, result  (g, 2t) (g, 2t + 1) (g + 8, 2t) (g + 8, 2t + 1)
struct MatrixStep {
  bool operator==(const MatrixStep&) const = default;
};

using Operation =
    std::variant<Scalar, Op, Register, Index, Load, Mask, Pack, Slice, Shuffle, Dot,
                 MultiplyFractions, MultiplyHigh, Saturate, Widen, Across, MatrixStep>;

// Statements.

struct Statement;
using Block = std::vector<Statement>;

struct Define {
  Temp result;
  Operation operation;
  std::vector<Temp> arguments;
};

/// The first assignment to a register declares it, to the end of its block.
struct Assign {
  Register target;
  Temp value;
};

/// Gives a symbolic variable the value of an int64 scalar, to the end of the block.
struct Bind {
  Sym variable;
  Temp value;
};

struct Store {
  int buffer = 0;
  Sym offset;
  Temp value;
  std::optional<Temp> mask;
  /// A hint that it need not pass through the cache. The function does not load what it streams.
  bool is_streamed = false;
};

/// Only a store whose address and size are multiples of this many bytes can be streamed.
constexpr int kStreamAlignment = 16;

/// A hint. The offset may lie outside the buffer.
struct Prefetch {
  int buffer = 0;
  DType dtype = DType::F32;
  Sym offset;
};

/// A hint that the code before it should stay before the code after it.
struct Fence {};

/// Ends the kernel with an error unless the condition is true. In a grid the thread carries on, and
/// the error comes when the device is next waited for.
struct Require {
  Temp condition;
  std::string complaint;
};

/// Runs the variable over its extent. A parallel loop is outermost, and its body uses nothing that
/// was defined outside it.
struct For {
  Sym variable;
  bool parallel = false;
  Block body;
  /// Where this is negative, a parallel loop is too short to be worth other threads.
  Sym surplus = 0;
};

/// Takes the first branch if no condition is negative.
struct If {
  std::vector<Sym> conditions;
  Block then;
  Block otherwise;
};

/// Queues its body for each thread of each block on a GPU, to run after the grids before it. Like a
/// parallel loop it is outermost, and uses nothing that was defined outside it.
struct Grid {
  Sym block;   ///< A variable, or 0 if there is only one.
  Sym thread;  ///< Likewise. Its extent is a constant.
  Block body;

  Sym blocks() const { return block.is_constant() ? 1 : block.atom()->extent(); }
  int64_t threads() const { return thread.is_constant() ? 1 : thread.atom()->extent().value(); }
};

/// Waits for all the threads of a grid's block, and shows each what the others have stored in the
/// block's memory.
struct Barrier {};

struct Statement {
  std::variant<Define, Assign, Bind, Store, Prefetch, Fence, Require, For, If, Grid, Barrier> kind;
};

struct Buffer {
  enum class Scope : uint8_t {
    Unused,
    Argument,
    Call,    ///< Scratch memory that all threads share.
    Thread,  ///< Scratch memory inside parallel loops, of which each thread has its own.
    Constant,
    Block,  ///< Memory of a static size, of which each block of a grid has its own.
  };

  /// What callers pass for an argument, where that is another view of the same bytes.
  struct Declared {
    DLDataType dtype{};
    Shape shape;
  };

  std::string name;
  TensorType type;
  Scope scope = Scope::Unused;
  std::optional<Array> contents;  ///< Of a constant.
  std::optional<Declared> declared;
};

struct Function {
  std::vector<Buffer> buffers;
  std::vector<int> arguments;  ///< Buffers: the inputs, then the outputs.
  Block body;
  /// Where the arguments and the scratch memory are. On a GPU, the body holds only grids.
  DLDeviceType device = kDLCPU;
};

/// Scratch buffers are aligned to cache lines.
Sym padded_bytes(const Buffer& buffer);
Sym scratch_bytes(const Function& function, Buffer::Scope scope);

/// Moves `part` to the end of a block, with its buffer k as `buffers[k]`. Its registers are
/// numbered from `registers`, which is advanced past them.
void append_renumbered(Block& block, Block part, const std::vector<int>& buffers, int& registers);

std::string to_string(const Function& function);

}  // namespace ferrule::loops
