if(NOT TARGET fmt::fmt)
  find_package(fmt 8 REQUIRED)
endif()
find_package(Threads REQUIRED)

add_library(tickloop
  src/base/block_pool.cpp
  src/base/fork.cpp
  src/base/handle_impl.cpp
  src/core/clock_queue.cpp
  src/core/core.cpp
  src/core/inbox.cpp
  src/core/poller.cpp
  src/core/registration.cpp
  src/core/timer_set.cpp
  src/core/waiter.cpp
  src/coro/pending.cpp
  src/coro/socket.cpp
  src/coro/socket_state.cpp
  src/coro/strand.cpp
  src/handles/before_wait.cpp
  src/handles/clock_timers.cpp
  src/handles/loop.cpp
  src/handles/mailbox.cpp
  src/handles/signal.cpp
  src/handles/stats.cpp
  src/handles/timer.cpp
  src/handles/timer_thread.cpp
  src/handles/watcher.cpp
  src/handles/worker_pool.cpp
  src/net/acceptor.cpp
  src/net/address.cpp
  src/net/address_lookup.cpp
  src/net/bound_socket.cpp
  src/net/client.cpp
  src/net/connection_set.cpp
  src/net/datagram_socket.cpp
  src/net/deadlines.cpp
  src/net/dialer.cpp
  src/net/handlers.cpp
  src/net/input_buffer.cpp
  src/net/lookup.cpp
  src/net/output_queue.cpp
  src/net/resolver.cpp
  src/net/server.cpp
  src/net/socket_address.cpp
  src/net/socket_file.cpp
  src/net/socket_setup.cpp
  src/net/stream.cpp
  src/net/stream_dispatch.cpp
  src/net/stream_socket.cpp
  src/net/transport.cpp
  src/net/udp_socket.cpp)
add_library(tickloop::tickloop ALIAS tickloop)

target_include_directories(tickloop
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE src)
target_link_libraries(tickloop PUBLIC tickloop::wheel fmt::fmt Threads::Threads)
target_compile_options(tickloop PRIVATE -fno-semantic-interposition)
set_target_properties(tickloop PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
