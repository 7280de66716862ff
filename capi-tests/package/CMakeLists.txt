# A caller's project of its own. check.sh builds it with each HOW, beside the README's program.
cmake_minimum_required(VERSION 3.20)
project(caller C CXX)
enable_testing()

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 11)
add_compile_options(-Wall -Wextra -pedantic -Werror)

# caller(NAME SOURCE TARGET)
function(caller name source target)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${target})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

if(HOW STREQUAL "add_subdirectory")
  add_subdirectory("${CHECKOUT}" dnnl EXCLUDE_FROM_ALL)
  caller(by_plain_name readme.c dnnl)
elseif(HOW STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(dnnl SOURCE_DIR "${CHECKOUT}")
  FetchContent_MakeAvailable(dnnl)
else()
  find_package(dnnl 3 CONFIG REQUIRED)
  set(variables ${DNNL_CPU_RUNTIME} ${DNNL_CPU_THREADING_RUNTIME} ${DNNL_GPU_RUNTIME}
    ${DNNL_GPU_VENDOR} ${DNNL_BLAS_VENDOR})
  if(NOT variables STREQUAL "SEQ;SEQ;OCL;INTEL;NONE")
    message(FATAL_ERROR "${dnnl_DIR} sets oneDNN's variables to ${variables}")
  endif()
  caller(by_cmake version.c DNNL::dnnl)
  target_compile_definitions(by_cmake PRIVATE PACKAGE_VERSION="${dnnl_VERSION}")

  find_package(PkgConfig REQUIRED)
  pkg_check_modules(pc REQUIRED IMPORTED_TARGET dnnl)
  caller(by_pkg_config version.c PkgConfig::pc)
  target_compile_definitions(by_pkg_config PRIVATE PACKAGE_VERSION="${pc_VERSION}")

  caller(in_cpp caller.cpp DNNL::dnnl)
endif()

caller(readme readme.c DNNL::dnnl)
set_tests_properties(readme PROPERTIES PASS_REGULAR_EXPRESSION "7 10 15 22\n")
