# The seeded cases on the emulated GPUs of tests/emulator, which `scripts/test emulator` runs.
configure_file(emulated.sh emulated.sh COPYONLY)

# emulated_test(NAME DEVICE OPTION... RUNS PATTERN... [MUTATION NAME SYMPTOM PATTERN])
# emulated.sh explains the patterns. A launch lists its opcodes in the order of the alphabet.
function(emulated_test name device)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "MUTATION;SYMPTOM" RUNS)
  add_test(NAME emulated.${name} COMMAND ./emulated.sh ${arg_RUNS} ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties(emulated.${name} PROPERTIES
    ENVIRONMENT "ANYDNN_EMULATOR=${device};MUTATION=${arg_MUTATION};SYMPTOM=${arg_SYMPTOM}"
    LABELS emulator SKIP_RETURN_CODE 77 TIMEOUT 900 FAIL_REGULAR_EXPRESSION "${passed_over}")
endfunction()

set(hopper "[:+]hopper:[0-9]+x[0-9]+")
set(mma "(ocl:|\\+)mma:")
set(attention attention:hopper:)
set(tma_store "bulk.tensor..d.global")

set(on ampere:3 --kernel mma)
emulated_test(mma_bf16 ${on} ${gemm} 0 RUNS ${mma} "x4.trans.* mma.*bf16")
emulated_test(mma_f16 ${on} ${gemm} 1 RUNS ${mma} "mma.*f32.f16")
emulated_test(mma_split_k ${on} ${gemm} 3 RUNS "${mma}[0-9x]+/")
emulated_test(mma_int8 ${on} ${gemm} 4 RUNS ${mma} "mma.*s8")
emulated_test(mma_tf32 ${on} ${gemm} 6 RUNS ${mma} "cvt.rna.tf32.* mma.*tf32")
emulated_test(mma_odd_rows ${on} ${gemm} 8 RUNS ${mma})
emulated_test(mma_f64 hopper:3 --kernel mma ${gemm} 11 RUNS ${mma} "mma.*f64")
emulated_test(mma_forward ${on} ${conv} 1 RUNS "${mma}.*,forward")
emulated_test(mma_backward_data ${on} ${conv} 2 RUNS "${mma}.*,backward_data")
emulated_test(mma_backward_weights ${on} ${conv} 3 RUNS "${mma}.*,backward_weights")
emulated_test(mma_grouped ${on} --primitive grouped_matmul_tensor_cores --size large
  RUNS "${mma}.*grouped:0" "${mma}[0-9x]+,.*grouped:1" "${mma}[0-9x]+/.*grouped:1"
  "small_m:mma.*grouped:0")

# The units whose tiles pass through registers. Turing has no bf16, which the convolutions are in.
foreach(device dg2 pvc gfx90a gfx942 gfx1100 gfx1201 turing)
  set(runs "${mma}.*src:f16" "${mma}[0-9x:a-z]+/" "${mma}.*src:s8.* wei:s8" "${mma}.*src:u8.* wei:s8"
    "${mma}.*src:s8.* wei:u8")
  if(NOT device STREQUAL turing)
    list(APPEND runs "${mma}.*,forward" "${mma}.*,backward_data" "${mma}.*,backward_weights")
  endif()
  if(device STREQUAL pvc)
    list(APPEND runs ":blocks.*src:bf16" ":blocks.*src:f16" ":blocks.*src:u8" ":blocks.*,forward")
  endif()
  emulated_test(unit_${device} ${device}:3 --kernel mma --primitive *_matrix_units --size large
    RUNS ${runs})
endforeach()
foreach(device dg2 pvc gfx942 gfx1100 gfx1201)
  emulated_test(unit_attention_${device} ${device}:3 --primitive attention_on_units --size large
    RUNS "attention:mma:[0-9]+x32," "attention:mma:[0-9]+x16," "attention:mma:[0-9x]+/")
endforeach()
emulated_test(unit_unseen_keys gfx1201:3 --primitive attention_unseen_rows RUNS attention:mma:)
set(on --kernel small_m:mma ${few_rows} --shards 2 --shard)
emulated_test(unit_few_rows_dg2 dg2:3 ${on} 0 RUNS small_m:mma)
emulated_test(unit_few_rows_gfx942 gfx942:3 ${on} 1 RUNS small_m:mma)
foreach(device gfx1100 gfx1201)
  emulated_test(unit_past_k_${device} ${device}:3 --first-only --primitive matmul_past_k --size large
    RUNS small_m:mma)
endforeach()
emulated_test(unit_few_rows_turing turing:3 --kernel small_m:mma ${small_m} 5 RUNS "mma.sync[^ ]*m16n8k8")
emulated_test(unit_formats_turing turing:3 --kernel small_m:mma ${few_rows} --shards 3 --shard 1
  RUNS small_m:mma:8x "ldmatrix.*trans.* mma.sync")
emulated_test(unit_past_k_turing turing:3 --first-only --primitive matmul_past_k --size large
  RUNS small_m:mma)
emulated_test(unit_grouped_few_rows pvc:3 --kernel small_m:mma ${grouped} 5 RUNS small_m:mma)
emulated_test(unit_grouped_rows pvc:3 --kernel mma ${grouped} 1 RUNS "${mma}.*grouped:0")
emulated_test(unit_grouped_k gfx1201:3 --kernel mma ${grouped} 4 RUNS "${mma}.*grouped:1")

# A unit that is wrong on purpose.
configure_file(trial.sh trial.sh COPYONLY)
add_test(NAME emulated.trial COMMAND ./trial.sh shuffle_lane ${units} 1)
set_tests_properties(emulated.trial PROPERTIES ENVIRONMENT ANYDNN_EMULATOR=gfx1100:3
  LABELS emulator SKIP_RETURN_CODE 77 TIMEOUT 900)
add_test(NAME emulated.trial_of_block_reads COMMAND ./trial.sh block_read ${units} 2)
set_tests_properties(emulated.trial_of_block_reads PROPERTIES ENVIRONMENT ANYDNN_EMULATOR=pvc:3
  LABELS emulator SKIP_RETURN_CODE 77 TIMEOUT 900)

# Hopper has room for other tiles than Ampere has.
set(devices ampere hopper)
foreach(device IN LISTS devices)
  set(number 0)
  foreach(weights s4 u4_zero_points s8 u8_zero_points bf16)
    string(REGEX MATCH "[^_]+" type ${weights})
    emulated_test(small_m_${weights}_${device} ${device}:3 --kernel small_m:mma ${small_m} ${number}
      RUNS "small_m:mma.* wei:${type}:" " mma.sync")
    math(EXPR number "${number} + 1")
  endforeach()
endforeach()

set(on hopper:3 --kernel hopper)
emulated_test(hopper_bias ${on} ${gemm} 0 RUNS ${hopper} "${tma_store}.* stmatrix.* wgmma.*bf16")
emulated_test(hopper_residual ${on} ${gemm} 1 RUNS ${hopper} "ldmatrix.* wgmma.*f32.f16")
emulated_test(hopper_ping_pong ${on} ${gemm} 2 RUNS ${hopper}:pingpong)
emulated_test(hopper_split_k ${on} ${gemm} 3 RUNS "${hopper}[a-z_:]*/")
emulated_test(hopper_int8 ${on} ${gemm} 4 RUNS ${hopper} "wgmma.*s8")
emulated_test(hopper_fp8 ${on} ${gemm} 5 RUNS ${hopper} "wgmma.*e4m3")
emulated_test(hopper_tf32 ${on} ${gemm} 6 RUNS ${hopper} "wgmma.*tf32 ")
emulated_test(hopper_tf32_registers ${on} ${gemm} 7 RUNS ${hopper} "wgmma.*tf32:RS")
emulated_test(hopper_direct_stores ${on} ${gemm} 8 RUNS ${hopper} "st.global.* wgmma")
emulated_test(hopper_shared_taps ${on} ${conv} 0 RUNS "${hopper}(:pingpong)?:shared_taps")
emulated_test(hopper_strided ${on} ${conv} 1 RUNS "${hopper}.*,forward")
emulated_test(hopper_backward_data ${on} ${conv} 2 RUNS "${hopper}.*,backward_data")
emulated_test(hopper_backward_weights ${on} ${conv} 3 RUNS "${hopper}.*,backward_weights")
emulated_test(hopper_overhanging ${on} --primitive convolution_taps_stay_apart RUNS :overhanging)
emulated_test(hopper_slices ${on} --first-only --primitive convolution_in_slices --size large
  RUNS :shared_taps:sliced ":sliced.*,backward_data" ":sliced.*kh2" "ldmatrix.* stmatrix.* wgmma")
emulated_test(hopper_grouped ${on} --primitive grouped_matmul_tensor_cores --size large
  RUNS "${hopper}.*grouped:0" "${hopper}.*grouped:1" "${hopper}.*:dequantizing.*grouped:0")
emulated_test(hopper_grouped_drawn hopper:5 --kernel hopper ${non_finite} --size fast --percent 25
  --primitive grouped_matmul* RUNS ${hopper})
emulated_test(rnn_cell hopper --kernel hopper --primitive rnn_waves --size large --count 4
  RUNS "hopper:cell.*src_layer:f16" "hopper:cell.*src_layer:bf16" "hopper:cell.*src_layer:f32"
  "hopper:cell.*src_layer:u8" "ran rnn_cell .*ld.acquire")
emulated_test(rnn_cell_backward hopper --kernel hopper:cell --primitive rnn_cells_backward
  --size large --count 3 RUNS "hopper:cell.*,backward")

# Quantized weights in each format, with K and with N innermost. The devices share the cases.
set(dequantizing "${hopper}x[0-9]+:dequantizing")
emulated_test(hopper_formats hopper:3 --first-only ${formats}
  RUNS "${dequantizing}[,/]" ${dequantizing}:group_sums ${dequantizing}:bytes:group_sums
  "cvt.rn.f16x2.e4m3x2.* wgmma.*f16:RS" "wgmma.*e4m3" "ldmatrix.*trans.* wgmma.*s8:RS")
emulated_test(mma_formats ampere:3 --first-only ${formats} --shards 2 --shard 0 RUNS small_m:mma:64x)
foreach(device IN LISTS devices)
  emulated_test(past_k_${device} ${device}:3 --first-only --primitive matmul_past_k --size large
    RUNS small_m:mma)
endforeach()
foreach(shard 0 1)
  list(GET devices ${shard} device)
  emulated_test(small_m_formats_${device} ${device}:3 --kernel small_m:mma ${few_rows} --shards 2
    --shard ${shard} RUNS small_m:mma:1x small_m:mma:8x small_m:mma:16x "ldmatrix.*trans.* mma.sync")
endforeach()

emulated_test(attention_three_consumers hopper:2 ${heads} 0 RUNS ${attention}192x)
emulated_test(attention_causal hopper:2 ${heads} 1 RUNS ${attention}128x)
emulated_test(attention_masked hopper:2 ${heads} 2 RUNS ${attention})
emulated_test(attention_split_kv hopper:8 ${heads} 3 RUNS "${attention}[0-9x]+/")
emulated_test(attention_query_gradient hopper:2 ${heads} 4 RUNS ${attention})
emulated_test(attention_key_gradient hopper:2 ${heads} 5 RUNS ${attention})
emulated_test(attention_non_finite_masked_keys hopper:3 --primitive attention_unseen_rows
  RUNS ${attention} "bar.red.* st.shared.* wgmma")
emulated_test(attention_window hopper:2 ${heads} 6 RUNS ${attention})
emulated_test(attention_staged_mask hopper:2 ${heads} 7 RUNS ${attention})
emulated_test(attention_staged_boolean_mask hopper:2 ${heads} 8 RUNS ${attention})
emulated_test(attention_backward_window hopper:2 ${heads} 10 RUNS ${attention})
emulated_test(attention_backward_masked hopper:2 ${heads} 11 RUNS ${attention})

# Ampere has 48 KiB of local memory. forced.cmake has the other rows.
set(attention_mma attention:mma:)
emulated_test(attention_mma_long_heads ampere:2 ${heads} 2 RUNS ${attention_mma})
emulated_test(attention_mma_masked ampere:2 ${heads} 7 RUNS ${attention_mma})
emulated_test(attention_mma_f32 ampere:2 ${heads} 13 RUNS ${attention_mma} "mma.*tf32")
emulated_test(attention_mma_tf32 ampere:2 ${heads} 14 RUNS ${attention_mma} "mma.*tf32")
emulated_test(attention_mma_backward_f32 ampere:2 ${heads} 15 RUNS ${attention_mma} "mma.*tf32")
emulated_test(attention_mma_backward_tf32 ampere:2 ${heads} 16 RUNS ${attention_mma} "mma.*tf32")
emulated_test(attention_mma_unseen_keys ampere:3 --primitive attention_unseen_rows
  --shards 2 --shard 1 RUNS ${attention_mma})
emulated_test(attention_decode ampere:8 ${few_queries}
  RUNS "attention:decode[^,]*/" attention:decode:ragged "attention:decode.*src:s8" "attention:decode.*src:f8_e4m3")
emulated_test(drawn_attention_decode ampere:5 --primitive attention_decode --size small,fast
  RUNS attention:decode)
emulated_test(unit_attention_turing turing:3 --primitive attention_on_units --size large
  RUNS attention:decode "mma.sync[^ ]*m16n8k8")
set_property(TEST emulated.attention_decode emulated.drawn_attention_decode APPEND PROPERTY
  ENVIRONMENT ${decodes})

# Blocks that a mask hides whole are skipped.
function(blocks_test name device)
  add_test(NAME emulated.attention_blocks_${name} COMMAND python3 -m forced.blocks ${ARGN})
  set_tests_properties(emulated.attention_blocks_${name} PROPERTIES
    ENVIRONMENT ANYDNN_EMULATOR=${device} LABELS emulator SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()
blocks_test(hopper hopper:3 attention:hopper 0 1 2 3)
blocks_test(hopper_backward hopper:3 attention:hopper 4 5 6 7 --transposes)
blocks_test(mma ampere:3 attention:mma 0 1 2 3)
blocks_test(mma_backward ampere:3 attention:mma 4 5 6 7 --transposes)

emulated_test(reductions ampere86:8 --kernel reduce --size fast --count 3
  --primitive softmax,layer_normalization*g,layer_normalization,batch_normalization,reduction
  RUNS ocl:reduce shfl.sync.bfly)
emulated_test(rows_in_parts hopper:10 --first-only --size large --primitive rows_in_parts --count 3
  RUNS "batch_norm.*:parts,forward" "batch_norm.*:parts,backward" "softmax.*:parts")
emulated_test(chained_row_sums ampere:4 --size large --kernel reduce --count 2 --primitive rnn_cells
  RUNS "ran reduce .*ld.acquire")
# Odd rows are read from the whole words that they start and end in.
emulated_test(whole_words ampere86 ${non_finite} --size fast --kernel reduce --count 2
  --primitive softmax_streaming RUNS ocl:reduce "ld.global[^ ]*v4.* shfl.sync.bfly")

set(packed "(map|transpose)\\+mma:")
emulated_test(packing ampere86 --size fixed,small --kernel +mma --count 12
  --primitive convolution_packing,convolution_groups_stay_apart,convolution_windows_stay_apart,matmul
  RUNS "convolution,.*${packed}" "matmul,.*${packed}")
emulated_test(packing_non_finite ampere86 ${non_finite} --size small --kernel +mma --count 12
  --primitive convolution_packing RUNS ${packed})

set(detours --primitive detours_of_convolution --size large)
emulated_test(detours_on_hopper hopper:3 --kernel hopper ${detours}
  RUNS "${hopper}.*,backward_weights" "${hopper}.*,backward_data")
emulated_test(detours_on_ampere ampere:3 --kernel mma ${detours} RUNS ${mma})
emulated_test(direct ampere86:3 --kernel direct --size fast --count 2 --primitive thin_*
  RUNS "direct:.*,forward" "direct:.*,backward_weights")

# Drawn problems, with every layout and attribute.
set(drawn --size fast --primitive matmul*,convolution*,inner_product*,rnn*)
emulated_test(drawn_on_hopper hopper:5 --kernel hopper ${drawn} --percent 50 RUNS ${hopper})
emulated_test(drawn_on_whole_hopper hopper --kernel hopper ${drawn} --percent 20 --seed 2
  ${non_finite} RUNS ${hopper})
emulated_test(drawn_on_ampere ampere:5 --kernel mma ${drawn} --percent 40 RUNS ${mma} small_m:mma)
emulated_test(drawn_attention hopper:3 --primitive attention --size fast --count 16 RUNS ${attention})
emulated_test(drawn_attention_non_finite hopper --primitive attention --size fast --count 8
  ${non_finite} RUNS ${attention})
emulated_test(drawn_attention_masks hopper:3 --primitive attention_masks --size fast RUNS ${attention})
emulated_test(drawn_attention_on_ampere ampere:3 --primitive attention_masks --size fast --seed 2
  RUNS ${attention_mma})

# The bugs that these tests are there to find.
set(wrong "elements are wrong")
set(on ampere:3 --kernel mma ${gemm} 0 RUNS ${mma} MUTATION)
emulated_test(notices_wrong_ldmatrix_swizzle ${on} ldmatrix_swizzle SYMPTOM ${wrong})
emulated_test(notices_dropped_cp_async_wait ${on} cp_async_wait SYMPTOM ${wrong})
emulated_test(notices_dropped_barrier ${on} barrier SYMPTOM ${wrong})
# With zero points, the kernel computes a NaN result again, which would hide poison that is only NaN.
emulated_test(notices_dropped_wait_behind_nan ampere:3 --kernel small_m:mma ${small_m} 1 RUNS small_m:mma
  MUTATION cp_async_wait SYMPTOM ${wrong})
emulated_test(notices_unopened_count ampere:3 --first-only ${small_m} 2 RUNS "small_m:mma[^,]*/2"
  MUTATION count_opening SYMPTOM ${wrong})
set_property(TEST emulated.notices_unopened_count APPEND PROPERTY ENVIRONMENT
  ANYDNN_KERNEL=small_m:mma:16x32w4:2x3/2)
set(on hopper:3 --kernel hopper ${gemm} 0 RUNS ${hopper} MUTATION)
emulated_test(notices_wrong_tma_swizzle ${on} tma_swizzle SYMPTOM ${wrong})
emulated_test(notices_dropped_mbarrier_wait ${on} mbarrier_wait SYMPTOM "${wrong}|FAULT.*mbarrier")
emulated_test(notices_dropped_wgmma_wait ${on} wgmma_wait SYMPTOM "${wrong}|wgmma .*in flight")
emulated_test(notices_dropped_tma_store_wait ${on} tma_store_wait SYMPTOM "TMA store in flight")
emulated_test(notices_flipped_phase ${on} mbarrier_phase
  SYMPTOM "${wrong}|deadlock|FAULT.*(mbarrier|TMA load in flight)")
