# The Python package. In the build tree it is <build>/python/ferrule, with links to its sources. In
# a wheel, the installation prefix is the package's own folder.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/ferrule)
file(MAKE_DIRECTORY ${package})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ferrule
     ferrule/*.py ferrule/*.pyi ferrule/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ferrule/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

add_custom_target(ferrule_python)

# ferrule_extension(<name> <libraries>...) builds bindings/<name>_module.cpp into ferrule._<name>.
function(ferrule_extension name)
  nanobind_add_module(_${name} NB_DOMAIN ferrule NB_SUPPRESS_WARNINGS bindings/${name}_module.cpp)
  target_link_libraries(_${name} PRIVATE ferrule_bindings ${ARGN})
  target_link_options(_${name} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                            INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
  add_dependencies(ferrule_python _${name})
  if(SKBUILD)
    install(TARGETS _${name} LIBRARY DESTINATION .)
  endif()
endfunction()

ferrule_extension(runtime)
target_sources(_runtime PRIVATE bindings/gpu.cpp)
ferrule_extension(vm)
target_sources(_vm PRIVATE bindings/functions.cpp bindings/graph.cpp)
if(FERRULE_BUILD_COMPILER)
  ferrule_extension(compiler Ferrule::compiler)
  target_sources(_compiler PRIVATE bindings/build.cpp bindings/external.cpp
                                   bindings/external_values.cpp bindings/request.cpp)
elseif(SKBUILD)
  install(FILES runtime-only/_compiler.py DESTINATION .)
endif()

# What the extensions share, built against the nanobind library that they link with.
get_target_property(nanobind_library _runtime LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
add_library(ferrule_bindings STATIC bindings/arguments.cpp bindings/convert.cpp
  bindings/gpu_array.cpp bindings/gpu_call.cpp bindings/kernel.cpp bindings/model.cpp)
target_link_libraries(ferrule_bindings PUBLIC Ferrule::runtime ferrule_formats fmt::fmt
                                              ${nanobind_library})
target_include_directories(ferrule_bindings PUBLIC ${FERRULE_ROOT})
