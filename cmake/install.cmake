# Install rules, the CMake package, the pkg-config file and the .deb. All of them can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tickloop)

install(TARGETS tickloop_wheel EXPORT tickloop-wheel-targets)
install(TARGETS tickloop EXPORT tickloop-targets)
install(EXPORT tickloop-wheel-targets NAMESPACE tickloop:: DESTINATION ${package_dir})
install(EXPORT tickloop-targets NAMESPACE tickloop:: DESTINATION ${package_dir})
install(DIRECTORY timer/include/ reactor/include/ ${PROJECT_BINARY_DIR}/timer/include/ TYPE INCLUDE)

get_target_property(fmt_major tickloop TICKLOOP_FMT_MAJOR)
math(EXPR fmt_next_major "${fmt_major} + 1")
configure_file(cmake/tickloop-config.cmake.in tickloop-config.cmake @ONLY)
write_basic_package_version_file(tickloop-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tickloop-config.cmake ${PROJECT_BINARY_DIR}/tickloop-config-version.cmake
        DESTINATION ${package_dir})

set(pc_dir ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_include ${pc_dir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tickloop.pc.in tickloop.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tickloop.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET tickloop_tls)
  install(TARGETS tickloop_tls EXPORT tickloop-tls-targets)
  install(EXPORT tickloop-tls-targets NAMESPACE tickloop:: DESTINATION ${package_dir})
  configure_file(cmake/tickloop-tls.pc.in tickloop-tls.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/tickloop-tls.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The tickloop project")
  set(CPACK_DEBIAN_PACKAGE_NAME libtickloop-dev)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfmt-dev (>= ${fmt_major}), libfmt-dev (<< ${fmt_next_major})")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libssl-dev (>= 3)")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  include(CPack)
endif()
