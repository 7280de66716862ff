enable_language(CXX)

add_executable(graphs attention.cpp families.cpp graph.cpp indexed.cpp layers.cpp main.cpp ops.cpp
  reference.cpp run.cpp upstream.cpp)
set_source_files_properties(reference.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_link_libraries(graphs PRIVATE harness)

# Making the record also holds upstream against our reference.
add_custom_command(OUTPUT upstream.record DEPENDS graphs
  COMMAND ${CMAKE_COMMAND} -E env "LD_LIBRARY_PATH=${ONEDNN_PREFIX}/lib" ONEDNN_MAX_CPU_ISA=AVX2
    OMP_NUM_THREADS=1 $<TARGET_FILE:graphs> --record upstream.record)
add_custom_target(upstream_graphs ALL DEPENDS upstream.record)

function(graphs_test name labels)
  add_test(NAME graphs.${name} COMMAND ../bin/graphs --compare upstream.record ${ARGN})
  set_tests_properties(graphs.${name} PROPERTIES LABELS "${labels}" TIMEOUT 900
    ENVIRONMENT CL_CONFIG_CPU_VECTORIZER_MODE=1
    FAIL_REGULAR_EXPRESSION "is passed over")
endfunction()

foreach(family single fusion indexed random_dag malformed)
  graphs_test(${family} "device;intel_only" --family ${family})
endforeach()
graphs_test(layers "device;intel_only" --family layers --rounds 1)
graphs_test(cpu_engine "device;intel_only" --family fusion --engine cpu --rounds 1)
graphs_test(indexed_on_cpu_engine "device;intel_only" --family indexed --engine cpu --rounds 1)
# A CPU has an attention kernel of its own, so the portable one is reached on a fake GPU.
graphs_test(attention "device;intel_only" --family attention --rounds 1)
set_tests_properties(graphs.attention PROPERTIES
  ENVIRONMENT "LD_PRELOAD=../lib/libfake_device.so;CL_CONFIG_CPU_VECTORIZER_MODE=1")
foreach(family attention_forms attention_caches)
  graphs_test(emulated_${family} emulator --family ${family} --rounds 1)
  set_property(TEST graphs.emulated_${family} APPEND PROPERTY ENVIRONMENT ANYDNN_EMULATOR=hopper:2)
endforeach()
graphs_test(emulated_layers emulator --family layers --rounds 1)
set_property(TEST graphs.emulated_layers APPEND PROPERTY ENVIRONMENT ANYDNN_EMULATOR=hopper)
gpu_test(graphs.attention_on_gpu ../bin/graphs --compare upstream.record --family attention)
gpu_test(graphs.layers_on_gpu ../bin/graphs --compare upstream.record --family layers --seed 2)

add_library(graph_support STATIC support.c)
target_link_libraries(graph_support PUBLIC runtime_support)
capi_test(graph_building graph_building.c UPSTREAM_HEADERS NO_DEVICE LIBRARIES graph_support)
capi_test(graph_indexed graph_indexed.c UPSTREAM_HEADERS LIBRARIES graph_support)
capi_test(graph_running graph_running.c UPSTREAM_HEADERS LIBRARIES graph_support)
capi_test(graph_values graph_values.c UPSTREAM_HEADERS LIBRARIES graph_support)
