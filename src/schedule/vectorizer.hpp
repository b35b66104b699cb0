// Turns a stage's scalar expression into loop IR, for several consecutive points at once.
#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <vector>

#include "loops/builder.hpp"
#include "loops/region.hpp"
#include "schedule/patterns.hpp"

namespace ferrule {

/// Elements that lie within this many vectors are loaded with their neighbours, and then picked
/// out.
constexpr int kMaxNearbyVectors = 4;

/// The conditions of a guard that may not hold.
struct Conditions {
  std::vector<Sym> uniform;  ///< The same in every lane, so they are a branch.
  std::vector<Sym> varying;  ///< These are a mask.
};

/// Some consecutive values of an index, one to a lane.
struct Lanes {
  Sym first;
  int count = 1;
  /// Only the lanes where none of these is negative exist. They are in terms of `lane()`.
  std::vector<Sym> active;

  /// Where the lanes may run on from one row into the next, and no further.
  struct RowEnd {
    int first_axis = 0;  ///< Of those that make up a row.
    Sym lanes_before;
  };
  std::optional<RowEnd> row_end;
  /// Which lane of a wider vector this is, if it is one on its own.
  int place = 0;

  Sym lane() const { return Sym::variable("lane", 0, count); }
  Sym index() const { return first + lane(); }
  Conditions classify(const std::vector<Sym>& conditions) const;
};

/// Where an expression is evaluated: the values of its indices, which may differ from lane to lane.
struct Point {
  Indices axes;
  std::map<int, Sym> variables;  ///< By number.
  Lanes lanes;
  /// The nodes already evaluated here.
  std::unordered_map<const void*, loops::Temp> values;
  /// The buffers that are in registers, with what every read of each gives here.
  std::map<int, loops::Temp> registers;

  Sym resolve(const Sym& index) const;
  Indices resolve(const Indices& indices) const;
  /// The same place with nothing evaluated, and with `leaves` set to `indices`.
  Point with(const Indices& leaves, const Indices& indices) const;
  /// One lane on its own. Its `active` conditions say whether it exists.
  Point in_lane(int lane) const;
};

/// Whether an expression has no guard and no lookup, which take a branch for each lane that
/// differs.
bool is_unconditional(const Expr& value);

/// Whether a read gives one element for all positions along the axes from `first_axis` on.
bool is_constant_along_rows(const expr::Read& read, int first_axis);

class Vectorizer {
 public:
  /// In a grid, the code after a failed requirement runs too.
  enum class Machine : uint8_t { Cpu, Grid, Firmware };

  Vectorizer(const Kernel& kernel, loops::Builder& builder, Machine machine = Machine::Cpu);

  loops::Builder& builder() const { return *builder_; }
  /// Says which part of a buffer is in memory. At first, all of each is.
  void hold(int buffer, Region region) { held_[buffer] = std::move(region); }

  /// The result is a scalar if it is the same in every lane. A reduction must be among the point's
  /// values already.
  loops::Temp evaluate(const Expr& value, Point& point) const;
  /// A total with one more term. A product is added by one multiply-add.
  loops::Temp accumulate(Op op, loops::Temp total, const Expr& term, Point& point) const;

  /// Evaluates the stages and stores their values. An output may be in an input's memory, so no
  /// store comes before a load. The points take each operation in turn: a core's scheduler is too
  /// small to overlap long chains of them by itself.
  void compute(std::span<const Stage> stages, std::span<Point> points,
               const std::set<int>& streamed = {}) const;
  void store(const Stage& stage, const Point& point, loops::Temp value,
             bool is_streamed = false) const;
  /// A variable with the value of an int64 scalar. The kernel fails unless that is in [0, extent).
  /// With no complaint, it is known to be.
  Sym checked_index(loops::Temp index, const Sym& extent, const std::string& complaint) const;
  /// True in the lanes where no condition is negative.
  loops::Temp mask(const std::vector<Sym>& conditions, const Lanes& lanes) const;

  /// An element's offset in what is held of its buffer.
  Sym offset(int buffer, const Indices& indices, const Point& point) const;
  using ReadFilter = std::function<bool(const expr::Read&)>;
  /// Whether every address, index and guard of an expression moves evenly with `leaf`. With a
  /// filter, only guards and the reads that it passes count.
  bool is_linear(const Expr& value, const Point& point, const Sym& leaf,
                 const ReadFilter& counts = {}) const;

 private:
  /// The factors of an expression that is one loops::MultiplyFractions.
  std::optional<Operands> fractions_of(const Expr& value) const;
  void evaluate_together(const Expr& value, std::span<Point> points) const;
  loops::Temp load(const Expr& node, const expr::Read& read, const Point& point) const;
  std::optional<loops::Temp> load_nearby(int buffer, DType dtype, const Sym& position,
                                         const Lanes& lanes) const;
  loops::Temp choose(const Expr& node, const expr::Guard& guard, const Point& point) const;
  loops::Temp look_up(const Expr& node, const expr::Lookup& lookup, Point& point) const;
  loops::Temp lane_by_lane(const Expr& node, const Point& point) const;

  loops::Builder* builder_;
  Machine machine_;
  std::vector<Region> held_;
};

}  // namespace ferrule
