# What the property tests of primitives cannot draw: neighbours, addresses and irregular data.
foreach(part determinism nibbles sparse vectorizer)
  capi_test(${part} ${part}.c UPSTREAM_HEADERS LIBRARIES runtime_support)
endforeach()
# `scripts/test gpu` gives NVIDIA's driver one channel, on which streams could not race.
set_tests_properties(nibbles.two_streams_keep_both_halves nibbles.two_downloads_keep_both_halves
  PROPERTIES ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=8)
