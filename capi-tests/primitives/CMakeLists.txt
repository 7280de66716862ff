enable_language(CXX)

file(GLOB sources CONFIGURE_DEPENDS *.cpp harness/*.cpp reference/*.cpp families/*.cpp)
add_executable(primitives ${sources})
add_dependencies(primitives staged)
target_include_directories(primitives PRIVATE .)
target_compile_features(primitives PRIVATE cxx_std_17)
target_compile_options(primitives PRIVATE -O1)
set_source_files_properties(reference/contraction.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(primitives PRIVATE released_headers anydnn Threads::Threads ${CMAKE_DL_LIBS})
# Intel's OpenCL runtime fails to load beside the system's older libstdc++.
target_link_options(primitives PRIVATE -static-libstdc++ -static-libgcc "LINKER:--exclude-libs,ALL")
