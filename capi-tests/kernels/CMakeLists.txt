# What the property tests of primitives cannot draw: neighbours, addresses and irregular data.
foreach(part determinism nibbles sparse vectorizer)
  capi_test(${part} ${part}.c RELEASED_HEADERS LIBRARIES runtime_support)
endforeach()
