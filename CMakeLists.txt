# Builds the library with cargo, and installs it as oneDNN's packages are laid out.
#
#   cmake -S . -B build && cmake --build build && cmake --install build --prefix P
#
# -DCMAKE_BUILD_TYPE=Debug picks cargo's dev profile; anything else is a release build.
# Under add_subdirectory or FetchContent, it gives the targets dnnl and DNNL::dnnl.
cmake_minimum_required(VERSION 3.20)
project(anydnn VERSION 3.13.4 LANGUAGES C)
include(CMakePackageConfigHelpers)

# oneDNN takes each option under either prefix.
set(DNNL_LIBRARY_TYPE SHARED CACHE STRING "SHARED or STATIC")
foreach(option LIBRARY_TYPE GPU_RUNTIME)
  if(DEFINED ONEDNN_${option})
    set(DNNL_${option} "${ONEDNN_${option}}")
  endif()
endforeach()
string(TOUPPER "${DNNL_LIBRARY_TYPE}" library_type)
if(DEFINED DNNL_GPU_RUNTIME AND NOT DNNL_GPU_RUNTIME MATCHES "^(OCL|NONE|)$")
  message(FATAL_ERROR "DNNL_GPU_RUNTIME is ${DNNL_GPU_RUNTIME}, but anyDNN has only OCL")
endif()

# Not GNUInstallDirs, which says lib64 on some systems; nor cached, where a parent would find it.
if(NOT CMAKE_INSTALL_LIBDIR)
  set(CMAKE_INSTALL_LIBDIR lib)
endif()
if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CARGO_TARGET_DIR "${PROJECT_SOURCE_DIR}/target" CACHE PATH "Where cargo builds")
else()
  set(CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/target" CACHE PATH "Where cargo builds")
endif()
find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
  message(FATAL_ERROR "cargo was not found: install Rust with rustup, or pass -DCARGO=<path>")
endif()

set(soname libdnnl.so.${PROJECT_VERSION_MAJOR})
set(staged "${PROJECT_BINARY_DIR}/lib")
file(MAKE_DIRECTORY "${staged}")
if(library_type STREQUAL "SHARED")
  set(built libdnnl.so)
  set(library ${soname}.${PROJECT_VERSION_MINOR})
  set(files "${staged}/${library}" "${staged}/${soname}" "${staged}/libdnnl.so")
  set(make_links
    COMMAND "${CMAKE_COMMAND}" -E create_symlink ${library} "${staged}/${soname}"
    COMMAND "${CMAKE_COMMAND}" -E create_symlink ${soname} "${staged}/libdnnl.so")
  set(linked "")
elseif(library_type STREQUAL "STATIC")
  set(built libdnnl.a)
  set(library libdnnl.a)
  set(files "${staged}/${library}")
  set(make_links "")
  set(linked pthread dl m rt util) # What Rust's standard library calls.
else()
  message(FATAL_ERROR "DNNL_LIBRARY_TYPE is ${DNNL_LIBRARY_TYPE}: it must be SHARED or STATIC")
endif()

set(cargo_build "${CARGO}" build --locked --target-dir "${CARGO_TARGET_DIR}"
  --profile $<IF:$<CONFIG:Debug>,dev,release>)
set(cargo_output "${CARGO_TARGET_DIR}/$<IF:$<CONFIG:Debug>,debug,release>")

# Cargo knows what is out of date, so it always runs. One build of it makes both libraries.
add_custom_target(anydnn_cargo ALL
  COMMAND ${cargo_build} --lib
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_output}/${built}" "${staged}/${library}"
  ${make_links}
  BYPRODUCTS ${files}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

# `anydnn run`: its launcher finds its auditor and the library beside itself.
if(library_type STREQUAL "SHARED")
  set(run_files anydnn-run libanydnn_run.so)
  list(TRANSFORM run_files PREPEND "${cargo_output}/")
  # Link-time optimization would take several times as long as the rest of this build.
  add_custom_command(TARGET anydnn_cargo POST_BUILD
    COMMAND ${cargo_build} --package anydnn-run --config profile.release.lto=false
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    VERBATIM)
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_LIBDIR BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}"
    OUTPUT_VARIABLE lib_path)
  file(RELATIVE_PATH launcher "${CMAKE_INSTALL_PREFIX}/bin" "${lib_path}/anydnn-run")
  file(CREATE_LINK "${launcher}" "${staged}/anydnn" SYMBOLIC)
  install(PROGRAMS ${run_files} DESTINATION "${CMAKE_INSTALL_LIBDIR}")
  install(PROGRAMS "${staged}/anydnn" DESTINATION bin)
endif()

add_library(dnnl ${library_type} IMPORTED GLOBAL)
add_library(DNNL::dnnl ALIAS dnnl)
add_dependencies(dnnl anydnn_cargo)
set_target_properties(dnnl PROPERTIES
  IMPORTED_LOCATION "${staged}/${library}"
  IMPORTED_SONAME ${soname}
  INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/include"
  INTERFACE_LINK_LIBRARIES "${linked}")

# Both package files find the prefix from where they lie, so an install can be moved.
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/dnnl")
set(pkgconfig_dir "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
set(include_dir include)
configure_package_config_file(cmake/dnnl-config.cmake.in dnnl-config.cmake
  INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_LIBDIR include_dir)
write_basic_package_version_file(dnnl-config-version.cmake COMPATIBILITY SameMajorVersion)
cmake_path(ABSOLUTE_PATH pkgconfig_dir BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}"
  OUTPUT_VARIABLE pkgconfig_path)
file(RELATIVE_PATH pkgconfig_to_include
  "${pkgconfig_path}" "${CMAKE_INSTALL_PREFIX}/${include_dir}")
list(JOIN linked " -l" linked_flags)
if(linked)
  string(PREPEND linked_flags " -l")
endif()
configure_file(cmake/dnnl.pc.in dnnl.pc @ONLY)

install(PROGRAMS ${files} DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(DIRECTORY include/ DESTINATION "${include_dir}")
install(FILES "${PROJECT_BINARY_DIR}/dnnl-config.cmake"
  "${PROJECT_BINARY_DIR}/dnnl-config-version.cmake" DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/dnnl.pc" DESTINATION "${pkgconfig_dir}")
install(FILES LICENSE DESTINATION share/doc/anydnn)
