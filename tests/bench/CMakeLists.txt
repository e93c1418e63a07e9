find_package(benchmark REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

foreach(server file_server line_server)
  add_executable(${server} ${server}.cpp)
  target_link_libraries(${server} PRIVATE tickloop::tickloop)
endforeach()

foreach(server asio_server libuv_server)
  add_executable(${server} heartbeats/${server}.cpp)
  target_include_directories(${server} PRIVATE . ${PROJECT_SOURCE_DIR}/examples)
endforeach()
target_include_directories(asio_server SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
target_link_libraries(libuv_server PRIVATE uv)

add_executable(tickloop_bench
  child.cpp
  connections.cpp
  coroutines.cpp
  counters.cpp
  datagrams.cpp
  echo.cpp
  files.cpp
  heartbeats.cpp
  kv.cpp
  lateness.cpp
  main.cpp
  operations.cpp
  plot.cpp
  proxy.cpp
  publish.cpp
  scaling.cpp
  service.cpp
  short_connections.cpp
  simulation.cpp
  stream.cpp
  summary.cpp
  system_calls.cpp
  threads.cpp
  workloads.cpp
  subjects/asio.cpp
  subjects/asio_coroutines.cpp
  subjects/epoll.cpp
  subjects/libev.cpp
  subjects/libevent.cpp
  subjects/libuv.cpp
  subjects/queues.cpp
  subjects/tickloop.cpp
  subjects/tickloop_coroutines.cpp
  subjects/tickloop_servers.cpp)
target_include_directories(tickloop_bench PRIVATE . ${PROJECT_SOURCE_DIR}/examples)
target_include_directories(tickloop_bench SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
target_compile_definitions(tickloop_bench PRIVATE TICKLOOP_EXAMPLES="${PROJECT_BINARY_DIR}/examples"
                           TICKLOOP_ASIO_SERVER="$<TARGET_FILE:asio_server>"
                           TICKLOOP_LIBUV_SERVER="$<TARGET_FILE:libuv_server>"
                           TICKLOOP_FILE_SERVER="$<TARGET_FILE:file_server>"
                           TICKLOOP_LINE_SERVER="$<TARGET_FILE:line_server>")
# Asio 1.22 does not see that clang has the standard coroutines.
target_compile_definitions(tickloop_bench PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)
add_dependencies(tickloop_bench asio_server file_server heartbeat_client heartbeat_server kv_server
                 libuv_server line_server tcp_proxy)
# libev also exports libevent's names, as an emulation, so the real libevent has to come first.
target_link_libraries(tickloop_bench PRIVATE tickloop::sim benchmark::benchmark event_core ev uv
                      ${CMAKE_DL_LIBS})
# The two define the same macros.
set_source_files_properties(subjects/libevent.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(TARGET tickloop_tls)
  target_sources(tickloop_bench PRIVATE tls.cpp subjects/tls_servers.cpp)
  target_link_libraries(tickloop_bench PRIVATE tickloop::tls)
  target_compile_definitions(tickloop_bench PRIVATE BENCH_HAS_TLS)
endif()
