# find_package(tickloop) gives tickloop::tickloop and tickloop::wheel.
# find_package(tickloop COMPONENTS wheel) gives the second alone, and needs no fmt.
include("${CMAKE_CURRENT_LIST_DIR}/tickloop-wheel-targets.cmake")

if(NOT "${tickloop_FIND_COMPONENTS}" STREQUAL "wheel")
  include(CMakeFindDependencyMacro)
  if(NOT TARGET fmt::fmt)
    find_dependency(fmt 8)
  endif()
  find_dependency(Threads)
  include("${CMAKE_CURRENT_LIST_DIR}/tickloop-targets.cmake")
endif()
