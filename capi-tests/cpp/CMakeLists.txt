enable_language(CXX)

# One caller is built with our C++ headers and with upstream's. Both run on our library,
# and must print the same: so each overload passes on what oneDNN's does, and throws when it does.
foreach(headers our upstream)
  add_executable(cpp_${headers} transcript.cpp)
  add_dependencies(cpp_${headers} staged)
  set_target_properties(cpp_${headers} PROPERTIES CXX_STANDARD 11)
  target_compile_definitions(cpp_${headers} PRIVATE DNNL_EXPERIMENTAL_PROFILING=)
  target_link_libraries(cpp_${headers} PRIVATE ${headers}_headers anydnn)
endforeach()
add_test(NAME cpp_transcript COMMAND sh -ec
  "../bin/cpp_our >ours && ../bin/cpp_upstream >upstream && diff upstream ours")
set_tests_properties(cpp_transcript PROPERTIES LABELS device)
