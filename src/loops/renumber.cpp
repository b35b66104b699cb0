// Moves statements from one function into another, whose buffers and registers have other numbers.
#include <algorithm>

#include "loops/ir.hpp"
#include "support/overloaded.hpp"

namespace ferrule::loops {
namespace {

struct Renumbering {
  const std::vector<int>& buffers;
  int first_register;
  int& registers;

  void apply(Register& target) const {
    target.id += first_register;
    registers = std::max(registers, target.id + 1);
  }

  void apply(Block& block) const {
    for (Statement& statement : block) {
      match(
          statement.kind,
          [&](Define& define) {
            if (auto* load = std::get_if<Load>(&define.operation))
              load->buffer = buffers.at(load->buffer);
            if (auto* source = std::get_if<Register>(&define.operation)) apply(*source);
          },
          [&](Assign& assign) { apply(assign.target); },
          [&](Store& store) { store.buffer = buffers.at(store.buffer); },
          [&](Prefetch& prefetch) { prefetch.buffer = buffers.at(prefetch.buffer); },
          [&](For& loop) { apply(loop.body); }, [&](Grid& grid) { apply(grid.body); },
          [&](If& branch) {
            apply(branch.then);
            apply(branch.otherwise);
          },
          [](auto&) {});
    }
  }
};

}  // namespace

void append_renumbered(Block& block, Block part, const std::vector<int>& buffers, int& registers) {
  Renumbering{buffers, registers, registers}.apply(part);
  std::ranges::move(part, std::back_inserter(block));
}

}  // namespace ferrule::loops
