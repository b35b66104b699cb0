// What a microcontroller's loop nests share: expressions in the core's own instructions, the start
// and the end of a sum, and guards that become branches.
#pragma once

#include <functional>
#include <string>

#include "schedule/micro/layer.hpp"
#include "schedule/vectorizer.hpp"

namespace ferrule::micro {

/// How many int32 or float32 a Helium vector holds.
constexpr int kLanes = 4;

/// A stage's reduction, apart from the rest.
struct Sum {
  Op op = Op::Add;
  Indices variables;  ///< The one that moves least through the activations is last.
  Expr term;
  Expr initial;  ///< An integer sum's bias, if it has one.
  Expr total;    ///< The node of the stage's value that the accumulator ends as.
};

class Emitter {
 public:
  using Temp = loops::Temp;

  Emitter(Layer& layer, Core core)
      : layer(layer),
        core(core),
        vectorizer(layer.kernel, builder, Vectorizer::Machine::Firmware) {}

  std::optional<Sum> sum_of(const Stage& stage) const;
  /// The first read of an activation in a value.
  std::optional<expr::Read> activation_of(const Expr& value) const;

  Temp evaluate(const Expr& value, Point& point);
  /// Whether the core has vector instructions for all of a value that varies along `leaf`. Its
  /// reduction counts as given.
  bool is_vectorizable(const Expr& value, const Sym& leaf) const;
  /// Evaluates a stage's epilogue on `total` and stores it: in a vector if it can be, or else a
  /// lane at a time. The lanes run along `leaf`.
  void finish(const Stage& stage, const Sum& sum, const Point& point, const Sym& leaf, Temp total);

  /// Branches once on the conditions of a guard in `value` that none of `inner` affects. `body` is
  /// called for each side with what is left of the value there. Only `outer` and axes may be in
  /// them.
  void hoist_guard(const Expr& value, const Point& point, const Indices& outer,
                   const Indices& inner, const std::function<void(const Expr&)>& body);

  /// Adds weights that expressions can read, and returns such a read.
  Expr add_table(Array values, Indices indices);
  int add_scratch(DType dtype, int64_t elements);

  Layer& layer;
  Core core;
  loops::Builder builder;
  Vectorizer vectorizer;

 private:
  /// A point knows its values by their addresses, which no later node may take.
  std::vector<Expr> evaluated_;
};

/// The conditions of all the guards in a value.
std::vector<Sym> conditions_of(const Expr& value);
/// A value where these conditions are known to hold.
Expr assuming(const Expr& value, const std::vector<Sym>& conditions);

/// Covers `extent` in runs of `size` and a shorter last one. `body` gets each run's first index and
/// its length, and is called once for the loop over the whole runs.
void for_each_run(loops::Builder& builder, const std::string& name, int64_t extent, int64_t size,
                  const std::function<void(const Sym& first, int count)>& body);

/// The largest divisor of `extent` in the upper half of the sizes up to `most`, or else `most`.
int64_t even_size(int64_t extent, int64_t most);

}  // namespace ferrule::micro
