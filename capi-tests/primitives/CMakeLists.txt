enable_language(CXX)

# The tests of graphs use it too.
file(GLOB sources CONFIGURE_DEPENDS harness/*.cpp reference/*.cpp)
add_library(harness OBJECT ${sources})
add_dependencies(harness staged)
target_include_directories(harness PUBLIC .)
target_compile_features(harness PUBLIC cxx_std_17)
target_compile_options(harness PRIVATE -O1)
# Half of a file's compile would be these.
target_precompile_headers(harness PRIVATE harness/case.hpp <algorithm> <stdexcept>)
set_source_files_properties(reference/contraction.cpp PROPERTIES COMPILE_OPTIONS -O3
  SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(harness PUBLIC upstream_headers anydnn OpenCL::OpenCL Threads::Threads
  ${CMAKE_DL_LIBS})
# Intel's OpenCL runtime fails to load beside the system's older libstdc++.
target_link_options(harness PUBLIC -static-libstdc++ -static-libgcc "LINKER:--exclude-libs,ALL")

file(GLOB sources CONFIGURE_DEPENDS *.cpp families/*.cpp)
add_executable(primitives ${sources})
target_compile_options(primitives PRIVATE -O1)
target_precompile_headers(primitives REUSE_FROM harness)
target_link_libraries(primitives PRIVATE harness)

# Upstream's answers are made with the build, so that they move with its folder.
# Making them also holds that library against our references. The instruction set is fixed, since
# it decides which types the library accepts and which of its faults show.
add_custom_command(OUTPUT upstream.record DEPENDS primitives
  COMMAND ${CMAKE_COMMAND} -E env "LD_LIBRARY_PATH=${ONEDNN_PREFIX}/lib" ONEDNN_MAX_CPU_ISA=AVX2
    OMP_NUM_THREADS=1 $<TARGET_FILE:primitives> --engine cpu --size fixed,small,malformed
    --record upstream.record)
add_custom_target(upstream_record ALL DEPENDS upstream.record)

function(primitives_test name labels)
  add_test(NAME primitives.${name} COMMAND ../bin/primitives --compare upstream.record ${ARGN})
  set_tests_properties(primitives.${name} PROPERTIES LABELS "${labels}" TIMEOUT 900
    # A fast kernel that fails to build is replaced by a slower one, which would pass.
    FAIL_REGULAR_EXPRESSION "is passed over")
endfunction()

# A CPU takes every fixed case and the first half of each family's draws, and a GPU takes them all.
foreach(shard RANGE 3)
  set(share --shards 4 --shard ${shard})
  primitives_test(half_${shard} "cpu_device;intel_only" ${share} --percent 50)
  # Intel's runtime would spend half of the run on vectorizing across work-items.
  set_tests_properties(primitives.half_${shard} PROPERTIES
    ENVIRONMENT CL_CONFIG_CPU_VECTORIZER_MODE=1)
  gpu_test(primitives.shard_${shard} ../bin/primitives --compare upstream.record ${share})
endforeach()
primitives_test(cpu_engine "device;intel_only" --engine cpu --size small --percent 10)
# PoCL builds a kernel five times as slowly.
primitives_test(sample device --size small,fast --shards 40 --shard 7)

# A CPU has a GEMM kernel of its own, so the portable tier's are reached on a fake GPU.
primitives_test(as_gpu "device;intel_only" --size fast --kernel tiled --percent 15
  --primitive matmul*,convolution*)
primitives_test(small_m_as_gpu "device;intel_only" --size fast --kernel small_m --percent 50
  --primitive matmul_decode)
set_tests_properties(primitives.as_gpu primitives.small_m_as_gpu PROPERTIES
  ENVIRONMENT "LD_PRELOAD=../lib/libfake_device.so;CL_CONFIG_CPU_VECTORIZER_MODE=1"
  FAIL_REGULAR_EXPRESSION "is passed over;tiled:cpu;\n0 passed")

# primitives_mode(NAME FAKE_DEVICE OPTION...) needs no record. It runs after the tests above, whose
# kernels it mostly finds in the disk cache.
function(primitives_mode name fake_device)
  add_test(NAME primitives.${name} COMMAND ../bin/primitives ${ARGN})
  set(environment CL_CONFIG_CPU_VECTORIZER_MODE=1)
  if(fake_device)
    list(APPEND environment LD_PRELOAD=../lib/libfake_device.so
      ANYDNN_TEST_FAKE_DEVICE=${fake_device})
  endif()
  list(TRANSFORM earlier PREPEND primitives.)
  set_tests_properties(primitives.${name} PROPERTIES LABELS "device;intel_only" TIMEOUT 900
    ENVIRONMENT "${environment}" DEPENDS "${earlier}" FAIL_REGULAR_EXPRESSION "is passed over")
endfunction()

set(earlier half_0 half_1 half_2 half_3 as_gpu small_m_as_gpu)
set(non_finite --mode non_finite --repeats 3)
primitives_mode(non_finite "" ${non_finite} --size small,fast --percent 25)
primitives_mode(non_finite_as_gpu gpu ${non_finite} --size small,fast --count 2 --kernel -ref
  --primitive attention,matmul,matmul_decode,convolution,softmax)
primitives_mode(empty "" --mode empty --size small --count 2)
primitives_mode(grouped_as_gpu gpu ${non_finite} --size fast --count 3 --kernel -ref
  --primitive grouped_matmul*)
primitives_mode(long_rows_as_gpu gpu --size fast --kernel reduce
  --primitive softmax_long_rows,batch_normalization_backward_long_rows)
primitives_mode(direct_as_gpu gpu --size fast --kernel direct --count 7 --primitive thin_*)
primitives_mode(direct_non_finite_as_gpu gpu ${non_finite} --size fast --kernel direct --count 2
  --primitive thin_*)
primitives_mode(row_sums_as_gpu gpu --size large --kernel reduce --count 4 --primitive rnn_cells)
primitives_mode(windows_as_gpu gpu --size fast --kernel map --count 3 --primitive windows_*)
primitives_mode(attention_as_gpu gpu --size fixed --primitive attention_*)

# Each takes the number of a row of families/tensor_cores.cpp or attention_kernels.cpp.
set(gemm --primitive matmul_tensor_cores --size large --case)
set(units --primitive matmul_matrix_units --size large --case)
set(conv --primitive convolution_tensor_cores --size large --case)
set(small_m --primitive matmul_small_m --size large --case)
set(grouped --primitive grouped_matmul_tensor_cores --size large --case)
set(formats --primitive matmul_formats --size large)
set(few_rows --primitive matmul_formats_few_rows --size large)
set(heads --primitive attention_tensor_cores --size large --case)
set(few_queries --primitive attention_few_queries --size large)
# `primitives` would prefer the kernels for many queries.
set(decodes ANYDNN_KERNEL=attention:decode)
include(emulated.cmake)
include(forced.cmake)

# A real GPU also gets problems that fill it, and harder runs of its own kernels.
gpu_test(primitives.large ../bin/primitives --size large --primitive [!r]*,r[!n]*)
# The reference of one of these takes a minute, so they must not wait for their turn among the rest.
gpu_test(primitives.large_rnn ../bin/primitives --size large --primitive rnn*)
gpu_test(primitives.thin ../bin/primitives --size large --kernel -ref --count 14 --primitive thin_*)
gpu_test(primitives.non_finite_fast ../bin/primitives ${non_finite} --size fast --kernel -ref
  AFTER primitives.shard_0)
gpu_test(primitives.repeats ../bin/primitives --repeats 100 --size large --kernel -ref
  --primitive *_waves AFTER primitives.large)
# Other cases walk down the tiers by themselves, but a partition has one implementation.
foreach(tier mma portable general)
  gpu_test(primitives.attention_${tier} ../bin/primitives --primitive attention*
    --size fixed,small,fast TIER ${tier})
endforeach()
foreach(tier mma portable)
  gpu_test(primitives.attention_non_finite_${tier} ../bin/primitives ${non_finite}
    --primitive attention,attention_masks,attention_decode --size small,fast TIER ${tier}
    AFTER primitives.attention_${tier})
endforeach()
gpu_test(primitives.attention_repeats_mma ../bin/primitives --repeats 100 --size large
  --primitive attention*_waves TIER mma)
gpu_test(primitives.attention_large_mma ../bin/primitives --size large TIER mma
  --primitive attention_masks,attention_decode,attention_tensor_cores,attention_few_queries)
gpu_test(primitives.attention_decode ../bin/primitives --size fixed,small,fast,large
  --primitive attention_decode,attention_few_queries,attention_unseen_rows*)
set_property(TEST primitives.attention_decode APPEND PROPERTY ENVIRONMENT ${decodes})

configure_file(oclgrind.sh oclgrind.sh COPYONLY)
function(oclgrind_test name kernels)
  add_test(NAME oclgrind.${name} COMMAND ./oclgrind.sh ${kernels} ${ARGN})
  set_tests_properties(oclgrind.${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

oclgrind_test(streaming map,reduce,ref --size small --count 4
  --primitive pooling,softmax,layer_normalization*,batch_normalization,reduction)
oclgrind_test(transposes transpose --size fast --primitive reorder_streaming)
oclgrind_test(products tiled,small_m:portable,attention:portable --size small --count 3
  --kernel -ref --primitive attention,matmul_decode,convolution,inner_product)
oclgrind_test(grouped tiled,ref --size small --count 4
  --primitive grouped_matmul,grouped_matmul_variable_k)
oclgrind_test(cpu tiled:cpu,attention:cpu --size small --count 5
  --kernel -ref --primitive attention,matmul,convolution)
set_tests_properties(oclgrind.cpu PROPERTIES ENVIRONMENT ANYDNN_TEST_FAKE_DEVICE=cpu)
