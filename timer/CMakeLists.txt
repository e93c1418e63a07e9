add_library(tickloop_wheel INTERFACE)
add_library(tickloop::wheel ALIAS tickloop_wheel)
set_target_properties(tickloop_wheel PROPERTIES EXPORT_NAME wheel)
target_compile_features(tickloop_wheel INTERFACE cxx_std_20)

configure_file(../cmake/version.hpp.in include/tickloop/version.hpp)
target_include_directories(tickloop_wheel INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
