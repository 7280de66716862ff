# Seeded cases that run once for each of their candidates. The README says which those are.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" forced/*.py)
foreach(source IN LISTS sources)
  configure_file(${source} ${source} COPYONLY)
endforeach()

# forced_test(NAME KERNELS OPTION... ON DEVICE... [TILES] [SHARDS N] [OFFERS PATTERN...])
# A device is gpu (a real one), cpu or as_gpu (Intel's runtime), or else an emulated one.
#   TILES   forces each tile too, not just each variant
#   OFFERS  what the case is there for: each must match a candidate, which is forced
function(forced_test name kernels)
  cmake_parse_arguments(PARSE_ARGV 2 arg TILES SHARDS "ON;OFFERS")
  list(TRANSFORM arg_OFFERS PREPEND --offers=)
  set(command python3 -m forced ${kernels} ${arg_OFFERS})
  if(arg_TILES)
    list(APPEND command --tiles)
  endif()
  set(case -- ${arg_UNPARSED_ARGUMENTS})
  foreach(device IN LISTS arg_ON)
    if(device STREQUAL gpu)
      if(NOT arg_SHARDS)
        set(arg_SHARDS 1)
      endif()
      foreach(shard RANGE 1 ${arg_SHARDS})
        set(test primitives.forced_${name}_${shard})
        # What is offered depends on the count of compute units.
        gpu_test(${test} ${command} --or-skip --shard ${shard}/${arg_SHARDS} ${case})
        set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77)
      endforeach()
      continue()
    endif()
    if(device MATCHES "^(cpu|as_gpu)$")
      set(test primitives.forced_${name}_${device})
      set(labels device intel_only)
      set(environment CL_CONFIG_CPU_VECTORIZER_MODE=1)
      if(device STREQUAL as_gpu)
        list(APPEND environment LD_PRELOAD=../lib/libfake_device.so)
      endif()
      add_test(NAME ${test} COMMAND ${command} ${case})
    else()
      string(REGEX MATCH "[^:]+" model ${device})
      set(test emulated.forced_${name}_${model})
      set(labels emulator)
      set(environment ANYDNN_EMULATOR=${device})
      add_test(NAME ${test} COMMAND ${command} --emulated ${case})
    endif()
    set_tests_properties(${test} PROPERTIES LABELS "${labels}" ENVIRONMENT "${environment}"
      SKIP_RETURN_CODE 77 TIMEOUT 900)
  endforeach()
endfunction()

# Both operands are K-major, which every tile takes, and M, N and K all end within a tile.
forced_test(hopper_tiles hopper ${gemm} 9 TILES ON hopper:3 gpu SHARDS 6
  OFFERS :64x16$ :64x256:pingpong :256x16$ :192x192)
forced_test(mma_tiles mma ${gemm} 9 TILES ON ampere:3 gpu OFFERS :96x128)
# Warps divide a tile by their count of lanes. Operands that are not K-major are turned.
forced_test(unit_tiles mma ${units} 1 TILES ON dg2:3 gfx942:3 OFFERS :256x128 :32x32)
forced_test(unit_tiles mma ${units} 0 TILES ON gfx1201:3 OFFERS :128x128 :32x32)
forced_test(unit_tiles mma ${units} 0 TILES ON pvc:3
  OFFERS :256x128:blocks :128x128:blocks :32x128:blocks :128x32:blocks :32x32$)
forced_test(portable_tiles tiled ${gemm} 9 TILES ON as_gpu gpu)
forced_test(cpu_tiles tiled:cpu ${gemm} 9 TILES ON cpu OFFERS :swapped)
# An M-major A, and a residual that shares the ring of stages with the operands.
forced_test(residual hopper ${gemm} 1 TILES ON hopper:3 OFFERS :swapped)
forced_test(residual mma ${gemm} 1 TILES ON ampere86:3)
forced_test(residual hopper ${gemm} 1 ON gpu OFFERS :swapped :pingpong)
# One tile and a long K, which has the most splits.
forced_test(splits hopper ${gemm} 3 ON hopper gpu OFFERS /2$ :pingpong/)
forced_test(mma_splits mma ${gemm} 3 ON ampere gpu OFFERS /2$)
forced_test(portable_splits tiled ${gemm} 3 ON as_gpu gpu OFFERS /2$)
forced_test(cpu_splits tiled:cpu ${gemm} 3 ON cpu)
# Elements of one byte and of four have other K tiles and instructions.
forced_test(int8 hopper,mma ${gemm} 4 TILES ON hopper:3)
forced_test(packed tiled ${gemm} 4 ON as_gpu ampere:3 OFFERS :packed$)
set_property(TEST emulated.forced_packed_ampere APPEND PROPERTY ENVIRONMENT ANYDNN_TIER=portable)
forced_test(f64 mma ${gemm} 12 TILES ON hopper:3 gpu OFFERS :128x64)
forced_test(tf32 hopper,mma ${gemm} 7 ON hopper:3 OFFERS :from_registers)
forced_test(registers hopper ${gemm} 7 ON gpu OFFERS :from_registers)
forced_test(staged hopper ${gemm} 8 ON hopper:3 gpu OFFERS :staged)
forced_test(cut hopper ${gemm} 10 ON hopper:11 OFFERS [+])
forced_test(cut hopper --primitive matmul_cut_waves --size large ON gpu OFFERS [+])
# Windows, which pad and are gathered.
forced_test(taps hopper ${conv} 0 ON hopper:3 gpu OFFERS [0-9]:shared_taps :pingpong:shared_taps)
forced_test(backward_weights hopper,mma ${conv} 3 ON hopper:3 OFFERS :staged)
set(slices --primitive convolution_in_slices --size large --case)
forced_test(slices hopper ${slices} 1 ON hopper:3 gpu OFFERS :sliced$ :sliced:quads)
forced_test(sliced_taps hopper ${slices} 0 ON gpu OFFERS :sliced$ :shared_taps:sliced)
forced_test(overhang hopper --primitive convolution_taps_stay_apart ON gpu OFFERS :overhanging)
# A grouped matmul's rows can lie along either side of a tile.
forced_test(grouped hopper ${grouped} 0 ON hopper:3 gpu OFFERS :swapped :pingpong)
forced_test(grouped_gate hopper ${grouped} 2 ON hopper:3 gpu OFFERS :swapped)
forced_test(grouped_gradient hopper ${grouped} 4 ON hopper:8 gpu OFFERS /2$ :pingpong)

# One row has tiles of its own. Of the others, the most fit with 8-bit weights and no zero points.
forced_test(one_row small_m:mma ${small_m} 0 TILES ON hopper:3 gpu SHARDS 3 OFFERS :1x64)
forced_test(small_m small_m:mma ${small_m} 2 TILES ON hopper:3 gpu SHARDS 3 OFFERS :16x64)
forced_test(zero_points small_m:mma ${small_m} 3 TILES ON ampere:3)
forced_test(portable_small_m small_m:portable ${small_m} 1 ON as_gpu gpu)

# Four bits with a residual, along K and along N; scales on the sums of fp8 and of integers.
forced_test(dequantizing hopper ${formats} --case 0 TILES ON gpu SHARDS 4 OFFERS :128x256x64: :256x)
forced_test(dequantizing hopper ${formats} --case 0 ON hopper:3
  OFFERS /2$ :128x64x128:dequantizing$ :128x256x64:dequantizing$)
forced_test(paired_rows hopper ${formats} --case 20 ON hopper:3 gpu OFFERS /2$)
forced_test(fp8_blocks hopper ${formats} --case 2 ON hopper:3 gpu OFFERS :swapped)
forced_test(integer_groups hopper ${formats} --case 4 ON hopper:3 gpu
  OFFERS :bytes:group_sums dequantizing:group_sums)
forced_test(n_innermost small_m:mma ${few_rows} --case 22 ON hopper gpu OFFERS /2$)
forced_test(tall_tiles small_m:mma ${formats} --case 4 TILES ON ampere:3 OFFERS w1x4 w2x2)

# The search for a thin GEMM's tile ends with a few.
forced_test(direct direct --primitive thin_convolution --size fast --case 3 TILES ON as_gpu)
forced_test(direct_weights direct --primitive thin_convolution_backward_weights --size fast --case 5
  ON as_gpu)

# Short heads leave room for three consumers, and long ones take keys in smaller blocks.
forced_test(attention attention:hopper ${heads} 0 TILES ON hopper:2 gpu OFFERS :192x128)
forced_test(causal attention:hopper ${heads} 1 TILES ON hopper:2)
forced_test(gradient attention:hopper ${heads} 4 TILES ON hopper:2 gpu OFFERS :64x64 :128x64)
forced_test(split_kv attention:hopper,attention:portable ${heads} 3 ON hopper:8 gpu
  OFFERS hopper.*/ portable/)
forced_test(backward attention:hopper ${heads} 9 TILES ON hopper:2 gpu)
forced_test(attention_mma attention:mma ${heads} 6 TILES ON ampere:2 gpu)
forced_test(attention_mma_backward attention:mma ${heads} 9 TILES ON ampere:2 gpu)
forced_test(attention_mma_f32 attention:mma ${heads} 12 TILES ON ampere:2 gpu)
# A paged cache in a window.
forced_test(decode attention:decode,attention:mma ${few_queries} --case 4 ON hopper:8 gpu
  OFFERS decode:ragged)
forced_test(attention attention:portable ${heads} 1 ON as_gpu)
forced_test(attention attention:cpu ${heads} 1 ON cpu)

# The cells of four gates and of three.
forced_test(lstm hopper:cell,unfused --primitive rnn --size fast --case 0 TILES ON hopper gpu)
forced_test(gru hopper:cell,unfused --primitive rnn --size fast --case 7 TILES ON hopper)

# A transpose is also offered as a map. A reduction has one candidate, which splits a long row.
forced_test(transposes transpose,map --primitive reorder_streaming --size fast --case 0
  ON ampere86 as_gpu gpu)
forced_test(long_row reduce:split,reduce --primitive softmax_streaming --size fast --case 3
  ON ampere86:8 as_gpu)
