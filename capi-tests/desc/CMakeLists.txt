capi_test(desc memory.c attr.c NO_DEVICE)

# One binary, built against upstream's headers, must print the same on both libraries.
add_executable(desc_transcript transcript/main.c transcript/memory.c transcript/attr.c)
add_dependencies(desc_transcript staged)
target_link_libraries(desc_transcript PRIVATE upstream_headers anydnn)
configure_file(transcript/compare.sh compare.sh COPYONLY)
foreach(part names tags views sparse attr post_ops)
  add_test(NAME desc_transcript.${part}
    COMMAND sh compare.sh ../bin/desc_transcript ${part} "${ONEDNN_PREFIX}/lib")
  set_tests_properties(desc_transcript.${part} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
