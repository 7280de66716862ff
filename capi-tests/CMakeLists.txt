# The C callers of the library.
#
#   cmake -S capi-tests -B B -DANYDNN_LIBRARY=P/lib/libdnnl.so -DONEDNN_PREFIX=UPSTREAM
#   cmake --build B && ctest --test-dir B
#
# `scripts/test gpu` runs every test with the label "device" from a copy of B, maybe on another
# machine. So such a test names no absolute path.
cmake_minimum_required(VERSION 3.20)
project(anydnn_capi_tests C)
enable_testing()

set(ANYDNN_LIBRARY "" CACHE FILEPATH "The libdnnl.so under test")
set(ANYDNN_INCLUDE_DIR "${PROJECT_SOURCE_DIR}/../include" CACHE PATH "Its headers")
set(ONEDNN_PREFIX "" CACHE PATH "Where upstream oneDNN 3.13.4 is installed")
option(ANYDNN_SANITIZE "Build with AddressSanitizer and LeakSanitizer")
if(NOT EXISTS "${ANYDNN_LIBRARY}")
  message(FATAL_ERROR "Set ANYDNN_LIBRARY to the libdnnl.so to test")
endif()
if(NOT EXISTS "${ONEDNN_PREFIX}/include/oneapi/dnnl/dnnl.h")
  message(FATAL_ERROR "Set ONEDNN_PREFIX to an install of oneDNN 3.13.4 (conda-forge's onednn)")
endif()
find_package(OpenCL REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# A RUNPATH, not an RPATH, so that LD_LIBRARY_PATH can put another libdnnl.so.3 in its place.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib")
add_link_options("LINKER:--enable-new-dtags,--as-needed")
add_compile_options(-Wall -Wextra -Werror)
add_compile_definitions(_GNU_SOURCE CL_TARGET_OPENCL_VERSION=300)
include_directories("${PROJECT_SOURCE_DIR}")
if(ANYDNN_SANITIZE)
  include(sanitize/sanitize.cmake)
endif()

# anydnn.h stands alone here, so that its includes find upstream's headers and not ours.
set(staged_library "${PROJECT_BINARY_DIR}/lib/libdnnl.so.3")
set(staged_header "${PROJECT_BINARY_DIR}/include/anydnn.h")
add_custom_target(staged
  COMMAND ${CMAKE_COMMAND} -E copy_if_different "${ANYDNN_LIBRARY}" "${staged_library}"
  COMMAND ${CMAKE_COMMAND} -E copy_if_different "${ANYDNN_INCLUDE_DIR}/anydnn.h" "${staged_header}"
  BYPRODUCTS "${staged_library}" "${staged_header}")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib" "${PROJECT_BINARY_DIR}/include")
add_library(anydnn SHARED IMPORTED)
set_target_properties(anydnn PROPERTIES
  IMPORTED_LOCATION "${staged_library}" IMPORTED_SONAME libdnnl.so.3)

add_library(our_headers INTERFACE)
target_include_directories(our_headers INTERFACE "${ANYDNN_INCLUDE_DIR}")
add_library(upstream_headers INTERFACE)
target_include_directories(upstream_headers SYSTEM INTERFACE
  "${ONEDNN_PREFIX}/include" "${PROJECT_BINARY_DIR}/include")
add_dependencies(upstream_headers staged)

add_library(check OBJECT check.c $<$<BOOL:${ANYDNN_SANITIZE}>:sanitize/settings.c>)
set_target_properties(check PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(check PRIVATE upstream_headers)

# A fast kernel that fails to build is replaced by a slower one, which would pass.
set(passed_over "is passed over")

# gpu_test(NAME COMMAND... [TIER TIER] [AFTER TEST]): a test that only `ctest -C gpu` has. AFTER
# names one whose kernels it finds in the disk cache.
function(gpu_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIER;AFTER" "")
  add_test(NAME ${name} CONFIGURATIONS gpu COMMAND ${arg_UNPARSED_ARGUMENTS})
  list(TRANSFORM arg_TIER PREPEND ANYDNN_TIER=)
  set_tests_properties(${name} PROPERTIES LABELS device TIMEOUT 900 ENVIRONMENT "${arg_TIER}"
    DEPENDS "${arg_AFTER}" FAIL_REGULAR_EXPRESSION "${passed_over}")
endfunction()

# The programs of capi_test, which are all that a sanitized build is for.
add_custom_target(c_callers)

# capi_test(NAME SOURCE... [UPSTREAM_HEADERS] [NO_DEVICE] [NO_LINK] [LIBRARIES TARGET...])
#
# Builds bin/NAME. Each TEST(case) of its sources becomes the test NAME.case; a program with a main
# of its own becomes the test NAME.
#   UPSTREAM_HEADERS  compile against oneDNN's headers and our anydnn.h, not against include/
#   NO_DEVICE         needs no OpenCL device; the others get the label "device"
#   NO_LINK           the program opens libdnnl.so.3 itself
function(capi_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "UPSTREAM_HEADERS;NO_DEVICE;NO_LINK" "" LIBRARIES)
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  add_dependencies(${name} staged)
  add_dependencies(c_callers ${name})
  target_link_libraries(${name} PRIVATE check ${arg_LIBRARIES}
    $<IF:$<BOOL:${arg_UPSTREAM_HEADERS}>,upstream_headers,our_headers>)
  if(NOT arg_NO_LINK)
    target_link_libraries(${name} PRIVATE anydnn)
  endif()
  target_link_libraries(${name} PRIVATE OpenCL::OpenCL Threads::Threads m ${CMAKE_DL_LIBS})

  file(RELATIVE_PATH program "${CMAKE_CURRENT_BINARY_DIR}" "${PROJECT_BINARY_DIR}/bin/${name}")
  set(tests)
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${source}")
    file(READ "${source}" text)
    string(REGEX MATCHALL "\nTEST\\([A-Za-z0-9_]+" cases "${text}")
    list(TRANSFORM cases REPLACE "\nTEST\\(" "")
    foreach(case IN LISTS cases)
      add_test(NAME ${name}.${case} COMMAND "./${program}" ${case})
      list(APPEND tests ${name}.${case})
    endforeach()
  endforeach()
  if(NOT tests)
    add_test(NAME ${name} COMMAND "./${program}")
    set(tests ${name})
  endif()
  set_tests_properties(${tests} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600
    FAIL_REGULAR_EXPRESSION "${passed_over}")
  if(NOT arg_NO_DEVICE)
    set_tests_properties(${tests} PROPERTIES LABELS device)
  endif()
endfunction()

if(ANYDNN_SANITIZE)
  capi_test(leaks sanitize/leaks.c NO_DEVICE)
endif()

# The same tests, for a second CTest that runs at the same time and must write its logs elsewhere.
file(WRITE "${PROJECT_BINARY_DIR}/aside/CTestTestfile.cmake" "subdirs(\"${PROJECT_BINARY_DIR}\")\n")

# One line for each folder of tests.
add_subdirectory(gemm)
add_subdirectory(desc)
add_subdirectory(primitives)
add_subdirectory(runtime)
add_subdirectory(kernels)
add_subdirectory(cpp)
add_subdirectory(graph)
