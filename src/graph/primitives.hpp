// The types of the graph IR's values, and the primitives that define them.
//
// Most primitives say what a tensor's element at (i0, i1, ...) is. Those indices are `Sym::axis`
// values, and a primitive that sums or searches numbers its own indices after them.
//
// A free size is defined once, before any node mentions it, and regions see those around them. An
// Input, a Result and the First of a list define each extent that is a size not yet defined, and
// ReadSizes and NameSize define theirs.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/expr.hpp"
#include "support/array.hpp"
#include "support/shape.hpp"

namespace ferrule {

class Graph;

/// What holds a value's tensors. Each is a list at run time: an optional has one item or none.
enum class Container : uint8_t { None, Sequence, Optional, OptionalSequence };

/// In a container's shape, stands for an extent that its tensors need not share.
constexpr int64_t kVaries = -1;

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;
  Container container = Container::None;
  /// Otherwise the value can only be passed on, and `shape` is empty, or {0} for a list of nothing.
  bool has_rank = true;

  /// Whether kernels can read it.
  bool is_tensor() const { return container == Container::None && has_rank; }
  bool operator==(const TensorType&) const = default;
};

/// Which element of an operand a point reads. Where a guard is negative, it reads none.
struct Access {
  Indices indices;
  std::vector<Sym> guards;

  /// Reads `indices` of a tensor of `shape`, with a guard on each edge that they may cross.
  static Access bounded(Indices indices, const Shape& shape);
  Access substituted(const Substitution& replacement) const;
  bool depends_on(const Sym& axis) const;
  bool operator==(const Access&) const = default;
};

// Primitives that kernels compute.

/// An argument of the model or of a region.
struct Input {
  std::string name;
  bool operator==(const Input&) const = default;
};

struct Constant {
  Array value;
  bool operator==(const Constant&) const = default;
};

/// A scalar expression of the operands, which all have the node's shape. There may be none.
struct Map {
  Expr body;
  bool operator==(const Map&) const = default;
};

/// The operand's elements, rearranged: a reshape, transpose, slice, broadcast or pad, or any
/// composition of those.
struct View {
  Access access;
  Scalar fill;  ///< The element where the access reads none.
  bool operator==(const View&) const = default;
};

struct Concat {
  int axis = 0;
  bool operator==(const Concat&) const = default;
};

/// Combines the elements that the access reads as the further indices run over `extents`. With
/// plain indices this reduces axes; with sums such as `i2 * 2 + i4` it is a pooling window.
struct Reduce {
  Op op = Op::Add;  ///< Add, Mul, Min or Max.
  Shape extents;
  Access access;
  bool operator==(const Reduce&) const = default;
};

/// A sum of products of two operands, as the further indices run over `extents`: every matrix
/// product and convolution. Factors are cast to the node's type, and a term that lacks one is zero.
struct Contract {
  Shape extents;
  Access left;
  Access right;  ///< The weights, where there are any.
  bool operator==(const Contract&) const = default;
};

/// Reads the first operand at indices that partly come from data. Each gap in `indices` is filled
/// by the next operand, an integer tensor of the node's shape. A negative value counts from the
/// end, and a value that is out of range is an error at run time.
struct Gather {
  std::vector<std::optional<Sym>> indices;
  bool operator==(const Gather&) const = default;
};

// Primitives whose elements depend on one another, so each is a kernel of its own.

/// Running totals along an axis. Each includes its own element.
struct Scan {
  Op op = Op::Add;  ///< Add, Mul, Min or Max.
  int axis = 0;
  bool operator==(const Scan&) const = default;
};

/// The first operand, after the elements of the second are written into it in row-major order.
/// `indices` are in terms of the second's axes, with gaps that are filled as a Gather's are, by
/// further operands of the second's shape, or with an extent of 1 where they do not vary.
struct Scatter {
  std::vector<std::optional<Sym>> indices;
  std::optional<Op> combine;  ///< Joins the old element and the new one. Otherwise the new stays.
  bool operator==(const Scatter&) const = default;
};

/// The int64 indices that sort the operand along its last axis, stably, with NaN as the greatest
/// value. The node may have fewer of them than the operand, and then has the first.
struct Sort {
  bool descending = false;
  bool operator==(const Sort&) const = default;
};

// Primitives for code that is not Ferrule's.

/// A packed function whose result depends only on its arguments.
struct ExternalFunction {
  std::string symbol;            ///< Of the kernel, which checks its arguments and passes them on.
  std::string callee;            ///< Where it passes them.
  std::vector<Array> constants;  ///< They are not nodes, so that no pass changes them.
  uint64_t flops = 0;
  uint64_t workspace_bytes = 0;
};

/// Calls a function with the operands, its constants and its outputs, all compact and row-major. It
/// has no value itself: a Yield for each output follows it directly, and they live or die together.
struct Extern {
  /// Null for a custom operator that no back end has taken yet.
  std::shared_ptr<const ExternalFunction> function;
  bool operator==(const Extern&) const = default;
};

/// One of the outputs of the operand, an Extern.
struct Yield {
  int position = 0;
  bool operator==(const Yield&) const = default;
};

struct OfferedNode;

/// Tells back ends of a node of the source model. The operands are its inputs and then its outputs.
/// Nothing reads an Offer, and all are gone before the passes run.
struct Offer {
  std::shared_ptr<const OfferedNode> node;
  int length = 0;  ///< How many nodes just before this one define it. Inputs don't count.
  bool operator==(const Offer&) const = default;
};

// Primitives that need the virtual machine.

/// A tensor with no contents yet, for Overwrite to fill. No two are the same.
struct Allocate {
  bool operator==(const Allocate&) const = default;
};

/// The first operand, with the second written at `position`, which is in terms of the second's
/// axes. It works in place: the first operand comes from an Allocate, perhaps by way of regions and
/// other Overwrites, and nothing reads it afterwards.
struct Overwrite {
  Indices position;
  bool operator==(const Overwrite&) const = default;
};

/// Defines a size for each element of the operand, an int64 tensor of static shape. The run stops
/// with `complaint` if one is out of a size's range.
struct ReadSizes {
  std::vector<Sym> sizes;
  std::string complaint;
  bool operator==(const ReadSizes&) const = default;
};

/// Defines a size as a formula of others, so that what follows need not repeat the formula.
struct NameSize {
  Sym size;
  Sym formula;
  bool operator==(const NameSize&) const = default;
};

/// Stops the run with `complaint` if a condition is negative. Later nodes may rely on it.
struct Require {
  std::vector<Sym> conditions;
  std::string complaint;
  bool operator==(const Require&) const = default;
};

/// A graph inside a node. The values that pass in and out agree with the receiver's types, except
/// that the receiver may know less of their shapes.
using Subgraph = std::shared_ptr<const Graph>;

/// Runs one of two regions, by the first operand, a bool scalar. The other operands are the inputs
/// of both. A region that has no outputs where the other has some ends in a Require that fails.
struct If {
  Subgraph then;
  Subgraph otherwise;
  bool operator==(const If&) const = default;
};

/// Runs a region for as long as a bool scalar is true. The operands are its first value, `carried`
/// initial values, and values that stay the same; the last two kinds are the region's inputs. Its
/// outputs are the next condition and the next carried values. The results are the last of those.
struct Loop {
  Subgraph body;
  int carried = 0;
  bool operator==(const Loop&) const = default;
};

/// One of the results of the operand, an If or a Loop.
struct Result {
  int position = 0;
  bool operator==(const Result&) const = default;
};

/// A step on an immutable linked list. A sequence has its last tensor first.
enum class List : uint8_t {
  Empty,
  Prepend,  ///< The operands are an item and a list.
  IsEmpty,  ///< An int32 tensor of shape [1], which is 1 or 0.
  First,    ///< The list is not empty.
  Rest,     ///< Likewise.
};

using Primitive = std::variant<Input, Constant, Map, View, Concat, Reduce, Contract, Gather, Scan,
                               Scatter, Sort, Extern, Yield, Offer, Allocate, Overwrite, ReadSizes,
                               NameSize, Require, If, Loop, Result, List>;

}  // namespace ferrule
