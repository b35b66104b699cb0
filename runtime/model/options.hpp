// How a model is to run, whichever executor it has.
#pragma once

#include <functional>

#include "runtime/vm/machine.hpp"

namespace ferrule::runtime {

struct Options {
  int threads = 1;
  // A graph has no loops and a fixed size, so these two concern only bytecode.
  vm::Limits limits;
  std::function<bool()> should_stop;
  DLDevice device{};  ///< The GPU that the user chose, as choose_gpu() takes it.
};

}  // namespace ferrule::runtime
