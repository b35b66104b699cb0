// A compilation of a model, as Python asks for it.
#pragma once

#include <vector>

#include "ferrule/compiler.hpp"
#include "python/bindings/convert.hpp"

namespace ferrule::python {

class CompileRequest {
 public:
  /// All but the first two may be None.
  CompileRequest(nb::handle target, nb::handle executor, nb::handle shapes, nb::handle constants,
                 nb::handle backends);

  /// Takes a dict of devices by the names of nodes, or None.
  void set_gpu_options(nb::handle placement, bool tensor_cores);

  /// Compiles a path or bytes with the GIL released. A signal's handler can abandon it.
  CompiledModel run(nb::handle source) const;

  CompileOptions& options() { return options_; }

 private:
  CompileOptions options_;
  std::vector<BorrowedArray> arrays_;  ///< What the options' constants point at.
};

}  // namespace ferrule::python
