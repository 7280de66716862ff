# Compiled against the released oneDNN's headers, to show that such a binary runs unchanged.
add_compile_definitions(DNNL_EXPERIMENTAL_PROFILING CL_USE_DEPRECATED_OPENCL_1_2_APIS)

add_library(runtime_support STATIC support/gpu.c support/process.c support/spy.c support/work.c)
set_target_properties(runtime_support PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(runtime_support PUBLIC support)
target_link_libraries(runtime_support PUBLIC released_headers PRIVATE OpenCL::OpenCL m)

foreach(part
    allocations arguments blobs cpu_engine discovery disk_cache driver_failures engines errors events
    exit lifetimes memory pointers primitive_cache profiling runtime_shapes scratchpad settings
    streams threads usm verbose)
  capi_test(${part} ${part}.c RELEASED_HEADERS LIBRARIES runtime_support)
endforeach()
# The library calls the program's malloc.
set_target_properties(allocations PROPERTIES ENABLE_EXPORTS ON)
capi_test(cpu_calls cpu_calls.c RELEASED_HEADERS NO_DEVICE LIBRARIES runtime_support)
capi_test(loading loading.c RELEASED_HEADERS NO_DEVICE LIBRARIES runtime_support)

add_library(plugin MODULE support/plugin.c)
set_target_properties(plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_link_libraries(plugin PRIVATE runtime_support anydnn)
capi_test(unloading unloading.c RELEASED_HEADERS NO_LINK LIBRARIES runtime_support)
# The plugin calls the program's checks.
set_target_properties(unloading PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(unloading plugin)

add_library(posing MODULE support/posing.c)
set_target_properties(posing PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_link_libraries(posing PRIVATE check runtime_support anydnn)
