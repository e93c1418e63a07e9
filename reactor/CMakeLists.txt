if(NOT TARGET fmt::fmt)
  find_package(fmt 8 REQUIRED)
endif()
find_package(Threads REQUIRED)

# Everything but the optional layers. A program of this project that needs no more can link this,
# and so not wait for them to build.
add_library(tickloop_objects OBJECT
  src/sys/address.cpp
  src/sys/bound_socket.cpp
  src/sys/custody.cpp
  src/sys/datagram_socket.cpp
  src/sys/envelope.cpp
  src/sys/fork.cpp
  src/sys/kernel.cpp
  src/sys/pipe_end.cpp
  src/sys/socket.cpp
  src/sys/socket_address.cpp
  src/sys/stream_socket.cpp
  src/loop/core.cpp
  src/loop/embedding.cpp
  src/loop/error_log.cpp
  src/loop/handles.cpp
  src/loop/inbox.cpp
  src/loop/loop.cpp
  src/loop/manual_time.cpp
  src/loop/poller.cpp
  src/loop/shared_watch.cpp
  src/loop/timeouts.cpp
  src/loop/timer.cpp
  src/loop/timer_set.cpp
  src/loop/waiter.cpp
  src/services/clock_timers.cpp
  src/services/loop_group.cpp
  src/services/signal.cpp
  src/services/timer_thread.cpp
  src/services/worker_pool.cpp
  src/stream/buffers.cpp
  src/stream/connection_set.cpp
  src/stream/deadlines.cpp
  src/stream/layer.cpp
  src/stream/stream.cpp
  src/stream/stream_dispatch.cpp
  src/stream/stream_ending.cpp
  src/stream/usage.cpp
  src/net/acceptor.cpp
  src/net/adoption.cpp
  src/net/client.cpp
  src/net/datagram_outbox.cpp
  src/net/datagram_port.cpp
  src/net/dialer.cpp
  src/net/pipes.cpp
  src/net/resolver.cpp
  src/net/server.cpp
  src/net/udp_socket.cpp)
add_library(tickloop $<TARGET_OBJECTS:tickloop_objects>
  src/sys/child.cpp
  src/net/child_process.cpp
  src/coro/connect.cpp
  src/coro/fiber.cpp
  src/coro/process.cpp
  src/coro/serve.cpp
  src/coro/group.cpp
  src/coro/readiness.cpp
  src/coro/socket.cpp
  src/coro/socket_state.cpp
  src/coro/ticker.cpp
  src/coro/udp_socket.cpp)
add_library(tickloop::tickloop ALIAS tickloop)

function(tickloop_set_up target)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    PRIVATE src)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    VISIBILITY_INLINES_HIDDEN ON
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(BUILD_SHARED_LIBS AND ARGC GREATER 1)
    target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${ARGV1})
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${ARGV1})
  endif()
endfunction()

tickloop_set_up(tickloop_objects)
tickloop_set_up(tickloop exports.map)
foreach(target tickloop_objects tickloop)
  target_link_libraries(${target} PUBLIC tickloop::wheel fmt::fmt Threads::Threads)
endforeach()

# An installed package must ask for this same major version. An fmt that is built from source beside us
# has its version on its target.
if(NOT fmt_VERSION)
  get_target_property(fmt_VERSION fmt::fmt VERSION)
endif()
string(REGEX MATCH "^[0-9]+" fmt_major "${fmt_VERSION}")
if(NOT fmt_major)
  set(fmt_major 8)
endif()
set_target_properties(tickloop PROPERTIES TICKLOOP_FMT_MAJOR ${fmt_major})

# tickloop_add_layer(NAME SOURCE...) makes the optional library tickloop::NAME.
function(tickloop_add_layer name)
  add_library(tickloop_${name} ${ARGN})
  add_library(tickloop::${name} ALIAS tickloop_${name})
  tickloop_set_up(tickloop_${name} exports_${name}.map)
  target_link_libraries(tickloop_${name} PUBLIC tickloop::tickloop)
  set_target_properties(tickloop_${name} PROPERTIES
    EXPORT_NAME ${name} OUTPUT_NAME tickloop-${name} INSTALL_RPATH $ORIGIN)
  # Inside another project, only those who link it wait for it to build.
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT TICKLOOP_INSTALL)
    set_target_properties(tickloop_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

tickloop_add_layer(sim
  src/sim/explore.cpp
  src/sim/fabric.cpp
  src/sim/host_kernel.cpp
  src/sim/machine.cpp
  src/sim/network.cpp
  src/sim/packet.cpp
  src/sim/socket.cpp
  src/sim/socket_calls.cpp
  src/sim/stack.cpp
  src/sim/tcp.cpp
  src/sim/tcp_input.cpp
  src/sim/tcp_output.cpp
  src/sim/tcp_socket.cpp
  src/sim/udp_socket.cpp)

if(NOT TARGET OpenSSL::SSL)
  find_package(OpenSSL 3 QUIET)
endif()
if(TARGET OpenSSL::SSL AND OPENSSL_VERSION VERSION_GREATER_EQUAL 3)
  tickloop_add_layer(tls
    src/tls/context.cpp
    src/tls/engine.cpp
    src/tls/errors.cpp
    src/tls/layer.cpp
    src/tls/peer_names.cpp
    src/tls/pem.cpp
    src/tls/policy.cpp
    src/tls/profile.cpp
    src/tls/revocation.cpp
    src/tls/source.cpp
    src/tls/tickets.cpp
    src/tls/verifier.cpp)
  target_link_libraries(tickloop_tls PUBLIC OpenSSL::SSL)
else()
  message(STATUS "tickloop::tls is left out: it needs OpenSSL 3 (libssl-dev)")
  # Whoever links it gets an error that says what is missing, and not only that there is no such target.
  add_library(tickloop_without_tls INTERFACE)
  add_library(tickloop::tls ALIAS tickloop_without_tls)
  target_link_libraries(tickloop_without_tls INTERFACE tickloop::tls_needs_OpenSSL_3_so_install_libssl-dev)
endif()
