ferrule_test(program Ferrule::compiler Ferrule::runtime)
target_include_directories(program_test PRIVATE ${FERRULE_ROOT})

# tests/python/test_programs.py runs what this writes.
add_executable(write_programs writer/main.cpp)
target_link_libraries(write_programs PRIVATE Ferrule::compiler)
target_compile_options(write_programs PRIVATE -O0)
