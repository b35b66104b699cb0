// The left factor of a product of bytes, in the form that the core's dot product takes.
#pragma once

#include "schedule/micro/emitter.hpp"

namespace ferrule::micro {

/// Gathers the windows of a few positions into scratch memory, padded and in one run each, so the
/// loop that multiplies them knows no shape and no border. One position whose bytes are a run
/// already is read where it lies.
///
/// The terms are taken a group at a time: an int16 pair on a Cortex-M4, and 16 bytes with Helium.
class Staging {
 public:
  /// `factor` is an int32 that fits the group's type.
  Staging(Emitter& out, Expr factor, Indices variables, int rows);

  static int group_size(Core core) { return core == Core::Helium ? 16 : 2; }
  static DType type(Core core) { return core == Core::Helium ? DType::I8 : DType::I16; }

  /// Which term a place in the groups holds. Those past the last are zeros.
  int64_t term_at(int64_t place) const;

  /// Writes the zeros, which no later step changes.
  void clear_padding();
  /// Gathers one position's terms.
  void gather(const Sym& row, const Point& point);
  /// Group `first + step` of a row, whose position is `point`. `first` is even.
  loops::Temp group(const Sym& first, int step, int row, const Point& point);

 private:
  Sym offset_of(const Sym& place, const Sym& row) const;
  void gather_runs(const Expr& factor, const Sym& row, const Point& point, const Indices& outer,
                   bool is_unrolled);
  void copy(const Expr& factor, const Sym& row, const Sym& place, const Point& point);

  Emitter& out_;
  Expr factor_;
  Indices variables_;
  int rows_;
  int64_t terms_;
  int chunk_ = 1;  ///< How many neighbouring terms are moved at once.
  std::optional<int> scratch_;
};

}  // namespace ferrule::micro
