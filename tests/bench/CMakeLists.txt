find_package(benchmark REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

add_executable(tickloop_bench
  connections.cpp
  echo.cpp
  lateness.cpp
  main.cpp
  operations.cpp
  plot.cpp
  summary.cpp
  threads.cpp
  workloads.cpp
  subjects/asio.cpp
  subjects/libev.cpp
  subjects/libevent.cpp
  subjects/libuv.cpp
  subjects/queues.cpp
  subjects/tickloop.cpp)
target_include_directories(tickloop_bench PRIVATE .)
target_include_directories(tickloop_bench SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
target_compile_definitions(tickloop_bench PRIVATE TICKLOOP_EXAMPLES="${PROJECT_BINARY_DIR}/examples")
# libev also exports libevent's names, as an emulation, so the real libevent has to come first.
target_link_libraries(tickloop_bench PRIVATE tickloop::tickloop benchmark::benchmark event_core ev uv
                      ${CMAKE_DL_LIBS})
# The two define the same macros.
set_source_files_properties(subjects/libevent.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
