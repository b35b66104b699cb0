// A grid's statements in C. Each lane of a vector is a variable of its own, since a GPU's thread
// has vectors only to load and store.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/c/dialect.hpp"
#include "codegen/c/indices.hpp"
#include "loops/ir.hpp"

namespace ferrule::c_backend {

class StatementPrinter {
 public:
  /// The grid's complaints are added to `complaints`, and go by their positions there.
  StatementPrinter(const loops::Function& function, const loops::Grid& grid,
                   std::vector<std::string>& complaints);

  const std::string& text() const { return out_.text(); }

  // What the text refers to, and does not declare.
  const std::set<int>& buffers() const { return buffers_; }
  const std::set<Sym, SymLess>& sizes() const { return indices_.sizes(); }
  /// How many elements of each type threads exchange, in arrays called `exchange_f32` and so on.
  const std::map<DType, int64_t>& exchanges() const { return exchanges_; }

 private:
  using Lanes = std::vector<std::string>;

  void print(const loops::Block& block);
  void print(const loops::Define& define);
  void print(const loops::Assign& assign);
  void print(const loops::Bind& bind);
  void print(const loops::Store& store);
  void print(const loops::Require& require);
  void print(const loops::For& loop);
  void print(const loops::If& branch);
  void print(const loops::Barrier& /*barrier*/) { out_.line("BARRIER;"); }
  void print(const loops::Prefetch& /*hint*/) {}
  void print(const loops::Fence& /*hint*/) {}
  static void print(const loops::Grid& /*grid*/) { bug("a grid is inside another"); }

  Lanes declare(const loops::Temp& result, const std::function<std::string(int lane)>& value);
  Lanes apply(Op op, const loops::Define& define);
  Lanes load(const loops::Load& load, const loops::Define& define);
  Lanes combine(const loops::Across& across, const loops::Define& define);
  Lanes multiply(const loops::Define& define);
  Lanes joined_arguments(const loops::Define& define) const;
  std::string exchange(DType dtype, int per_thread);

  /// Calls `access` for each run of lanes that is moved as one, with its place in memory.
  using Access = std::function<void(const std::string& place, int first, int count)>;
  void for_each_run(int buffer, const Sym& offset, const loops::Temp& value, const Lanes& mask,
                    const Access& access);

  const loops::Function& function_;
  const Dialect& dialect_;
  int64_t threads_;
  std::vector<std::string>& complaints_;
  Source out_;
  IndexPrinter indices_{out_};
  std::unordered_map<int, Lanes> temps_;
  std::set<int> registers_;
  std::set<int> buffers_;
  std::map<DType, int64_t> exchanges_;
};

}  // namespace ferrule::c_backend
