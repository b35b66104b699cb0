# `cmake --install`: the headers, the libraries, find_package(Ferrule) and pkg-config's files. The
# command and the Python package install themselves.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ferrule)
install(DIRECTORY include/ferrule TYPE INCLUDE)
set(public_libraries ferrule_runtime ferrule_crt ferrule_micro)
if(FERRULE_BUILD_COMPILER)
  list(APPEND public_libraries ferrule_compiler)
endif()
install(TARGETS ${public_libraries} EXPORT Ferrule INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ferrule_gpu LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(EXPORT Ferrule NAMESPACE Ferrule:: FILE FerruleConfig.cmake DESTINATION ${package_folder})

write_basic_package_version_file(FerruleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/FerruleConfigVersion.cmake DESTINATION ${package_folder})

function(ferrule_pkg_config pc_name pc_library pc_description)
  file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/ferrule.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

ferrule_pkg_config(ferrule ferrule_runtime "Runs models that Ferrule has compiled")
if(FERRULE_BUILD_COMPILER)
  ferrule_pkg_config(ferrule-compiler ferrule_compiler "Compiles a trained model into one small native file")
endif()

add_custom_target(ferrule_installed)
add_dependencies(ferrule_installed ${public_libraries} ferrule_command)
