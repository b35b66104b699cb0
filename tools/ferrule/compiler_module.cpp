#include "tools/ferrule/compiler_module.hpp"

extern "C" FERRULE_COMPILER_API const ferrule::cli::CompilerModule ferrule_compiler_module{
    ferrule::compile,        &ferrule::CompiledModel::save, ferrule::describe_source,
    ferrule::compile_kernel, ferrule::describe_kernel,      ferrule::verify_source};
