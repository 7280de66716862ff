# Compiled against upstream oneDNN's headers, to show that such a binary runs unchanged.
add_compile_definitions(DNNL_EXPERIMENTAL_PROFILING CL_USE_DEPRECATED_OPENCL_1_2_APIS)
# These tests have the driver refuse kernels on purpose.
unset(passed_over)

add_library(runtime_support STATIC support/gpu.c support/hold.c support/layer.c support/lies.c
  support/process.c support/spy.c support/work.c)
target_compile_options(runtime_support PRIVATE -O1)
set_target_properties(runtime_support PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(runtime_support PUBLIC support)
target_link_libraries(runtime_support PUBLIC upstream_headers PRIVATE OpenCL::OpenCL m)

foreach(part
    amd_gpu arguments blobs contexts cpu_engine descriptors discovery disk_cache dispatch
    driver_failures engines errors events exit host_memory intel_usm lifetimes memory null_handles
    pointers primitive_cache profiling runtime_shapes scratchpad settings specification streams
    threads transfers two_engines usm verbose)
  capi_test(${part} ${part}.c UPSTREAM_HEADERS LIBRARIES runtime_support)
endforeach()
foreach(part destruction endurance every_failure forking small_stack)
  capi_test(${part} ${part}.c UPSTREAM_HEADERS LIBRARIES graph_support)
endforeach()
if(NOT ANYDNN_SANITIZE)
  capi_test(allocations allocations.c UPSTREAM_HEADERS LIBRARIES runtime_support)
  # The library calls the program's malloc.
  set_target_properties(allocations PROPERTIES ENABLE_EXPORTS ON)
endif()
capi_test(cpu_calls cpu_calls.c UPSTREAM_HEADERS NO_DEVICE LIBRARIES runtime_support)
capi_test(intel_gpu intel_gpu.c UPSTREAM_HEADERS NO_DEVICE LIBRARIES runtime_support)
capi_test(loading loading.c UPSTREAM_HEADERS NO_DEVICE LIBRARIES runtime_support)

add_library(plugin MODULE support/plugin.c)
set_target_properties(plugin PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
target_link_libraries(plugin PRIVATE runtime_support anydnn)
capi_test(unloading unloading.c UPSTREAM_HEADERS NO_LINK LIBRARIES runtime_support)
# The plugin calls the program's checks.
set_target_properties(unloading PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(unloading plugin)

foreach(layer modest fake_device)
  add_library(${layer} MODULE support/${layer}.c)
  set_target_properties(${layer} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  target_link_libraries(${layer} PRIVATE check runtime_support anydnn)
endforeach()

add_test(NAME modest_device.small COMMAND ../bin/primitives --storage buffer --size small --count 1)
add_test(NAME modest_device.fast COMMAND ../bin/primitives --storage buffer --size fast --count 1
  --primitive matmul,matmul_decode,reorder_streaming,softmax_streaming)
# A graph takes pointers, so only the CPU engine can bring one to such a device.
add_test(NAME modest_device.attention COMMAND ../bin/primitives --engine cpu --size small --count 2
  --primitive attention)
set_tests_properties(modest_device.small modest_device.fast modest_device.attention PROPERTIES
  LABELS "device;intel_only"
  ENVIRONMENT "LD_PRELOAD=../lib/libmodest.so;CL_CONFIG_CPU_VECTORIZER_MODE=1"
  FAIL_REGULAR_EXPRESSION "is passed over" TIMEOUT 900)

# `scripts/test gpu` gives NVIDIA's driver one channel, on which streams could not race.
set_tests_properties(threads.one_primitive_runs_on_16_streams_while_others_create_evict_and_destroy
  threads.results_have_the_same_bits_in_every_run PROPERTIES ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=8)

# These wait for the device thousands of times, which is slow where it is shared.
set_tests_properties(endurance.memory_stays_flat
  lifetimes.cached_primitives_own_no_scratch_and_a_capacity_of_0_gives_their_programs_back
  every_failure.of_a_network_on_buffers_in_order every_failure.of_a_network_on_pointers_out_of_order
  every_failure.of_a_graph PROPERTIES COST 10)

# On PoCL these would mostly be compiles.
set_tests_properties(
  specification.a_kernel_that_cannot_have_the_devices_largest_work_group_is_planned_again
  lifetimes.cached_primitives_own_no_scratch_and_a_capacity_of_0_gives_their_programs_back
  PROPERTIES LABELS "device;intel_only")
