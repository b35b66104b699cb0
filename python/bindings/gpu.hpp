// The part of ferrule._runtime that is for GPUs.
#pragma once

#include <nanobind/nanobind.h>

namespace ferrule::python {

void define_gpu(nanobind::module_& module);

}  // namespace ferrule::python
