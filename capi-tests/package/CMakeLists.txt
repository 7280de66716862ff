# A caller's project of its own, which finds an installed anyDNN in both ways.
#
#   cmake -S capi-tests/package -B B -DCMAKE_PREFIX_PATH=P && cmake --build B && ctest --test-dir B
cmake_minimum_required(VERSION 3.20)
project(caller C)
enable_testing()

find_package(dnnl 3 CONFIG REQUIRED)
if(NOT DNNL_GPU_RUNTIME STREQUAL "OCL" OR NOT DNNL_CPU_RUNTIME STREQUAL "SEQ")
  message(FATAL_ERROR "${dnnl_DIR} has the runtimes ${DNNL_GPU_RUNTIME} and ${DNNL_CPU_RUNTIME}")
endif()
add_executable(by_cmake caller.c)
target_link_libraries(by_cmake PRIVATE DNNL::dnnl)
target_compile_definitions(by_cmake PRIVATE PACKAGE_VERSION="${dnnl_VERSION}")
add_test(NAME by_cmake COMMAND by_cmake)

find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(pc REQUIRED IMPORTED_TARGET dnnl)
  add_executable(by_pkg_config caller.c)
  target_link_libraries(by_pkg_config PRIVATE PkgConfig::pc)
  target_compile_definitions(by_pkg_config PRIVATE PACKAGE_VERSION="${pc_VERSION}")
  add_test(NAME by_pkg_config COMMAND by_pkg_config)
else()
  message(NOTICE "skipped: dnnl.pc, since pkg-config is not installed")
endif()
