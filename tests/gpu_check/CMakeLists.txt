# `make gpu-check` puts what this writes in its bundle.
add_executable(export_cases export_cases.cpp)
target_link_libraries(export_cases PRIVATE ferrule_harness)
target_compile_options(export_cases PRIVATE -O0)
