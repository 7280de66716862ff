# Builds the library with cargo, and installs it as oneDNN's packages are laid out.
#
#   cmake -S . -B build && cmake --build build && cmake --install build --prefix P
#
# -DCMAKE_BUILD_TYPE=Debug picks cargo's dev profile; anything else is a release build.
cmake_minimum_required(VERSION 3.20)
project(anydnn VERSION 3.13.4 LANGUAGES C)
include(CMakePackageConfigHelpers)

# Not GNUInstallDirs, which says lib64 on some systems.
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where the library goes, under the prefix")
set(CARGO_TARGET_DIR "${PROJECT_SOURCE_DIR}/target" CACHE PATH "Where cargo builds")
find_program(CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT CARGO)
  message(FATAL_ERROR "cargo was not found: install Rust with rustup, or pass -DCARGO=<path>")
endif()

set(soname libdnnl.so.${PROJECT_VERSION_MAJOR})
set(library ${soname}.${PROJECT_VERSION_MINOR})
set(staged "${PROJECT_BINARY_DIR}/lib")
file(MAKE_DIRECTORY "${staged}")
# Cargo knows what is out of date, so it always runs.
add_custom_target(dnnl ALL
  COMMAND "${CARGO}" build --locked --lib --target-dir "${CARGO_TARGET_DIR}"
    --profile $<IF:$<CONFIG:Debug>,dev,release>
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different
    "${CARGO_TARGET_DIR}/$<IF:$<CONFIG:Debug>,debug,release>/libdnnl.so" "${staged}/${library}"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink ${library} "${staged}/${soname}"
  COMMAND "${CMAKE_COMMAND}" -E create_symlink ${soname} "${staged}/libdnnl.so"
  BYPRODUCTS "${staged}/${library}" "${staged}/${soname}" "${staged}/libdnnl.so"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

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
configure_file(cmake/dnnl.pc.in dnnl.pc @ONLY)

install(PROGRAMS "${staged}/${library}" "${staged}/${soname}" "${staged}/libdnnl.so"
  DESTINATION "${CMAKE_INSTALL_LIBDIR}")
install(DIRECTORY include/ DESTINATION "${include_dir}")
install(FILES "${PROJECT_BINARY_DIR}/dnnl-config.cmake"
  "${PROJECT_BINARY_DIR}/dnnl-config-version.cmake" DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/dnnl.pc" DESTINATION "${pkgconfig_dir}")
