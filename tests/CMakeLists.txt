find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/common.cpp support/peer.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tickloop::tickloop GTest::gtest_main)
# Optimising the tests themselves would double the time to build them.
target_compile_options(test_support PRIVATE -O0)
target_precompile_headers(test_support PRIVATE support/common.hpp)

function(use_test_support target)
  target_link_libraries(${target} PRIVATE test_support)
  target_compile_options(${target} PRIVATE -O0)
  target_precompile_headers(${target} REUSE_FROM test_support)
endfunction()

function(add_suite name)
  add_executable(${name}_tests ${ARGN})
  use_test_support(${name}_tests)
  gtest_discover_tests(${name}_tests NO_PRETTY_VALUES NO_PRETTY_TYPES DISCOVERY_MODE PRE_TEST
                       TEST_PREFIX "${test_prefix}" DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 120 LABELS ${name})
endfunction()

add_suite(timer timer/queue_test.cpp timer/wheel_test.cpp)
add_suite(loop
  loop/fork_test.cpp
  loop/lifetime_test.cpp
  loop/model_test.cpp
  loop/periodic_test.cpp
  loop/slack_test.cpp
  loop/timer_test.cpp
  loop/turn_test.cpp
  loop/wake_test.cpp
  loop/watcher_test.cpp
  services/clock_timers_test.cpp)
# These are compiled once, and linked into a plain suite and into those that run over TLS or on the
# simulated kernel.
function(add_shared_tests name)
  add_library(${name} OBJECT ${ARGN})
  use_test_support(${name})
endfunction()
add_shared_tests(stream_cases coro/ending_test.cpp net/failover_test.cpp stream/destruction_test.cpp
  stream/ending_test.cpp stream/liveness_test.cpp stream/reading_test.cpp stream/send_file_test.cpp
  stream/stall_test.cpp stream/writing_test.cpp sys/custody_test.cpp)
add_shared_tests(model_cases stream/model/connection_test.cpp stream/model/ending_test.cpp
  stream/model/forks.cpp stream/model/link.cpp stream/model/replier.cpp)
add_shared_tests(socket_cases net/client_test.cpp net/listener_test.cpp net/server_test.cpp net/udp_test.cpp
  net/udp_batch_test.cpp  stream/gather_test.cpp stream/gone_peer_test.cpp stream/keepalive_test.cpp stream/live_peer_test.cpp
  stream/random_test.cpp)
add_shared_tests(session_cases coro/socket_test.cpp)

add_suite(sockets $<TARGET_OBJECTS:stream_cases> $<TARGET_OBJECTS:socket_cases> net/error_log_test.cpp
  stream/small_stack_test.cpp sys/address_test.cpp)
add_suite(model $<TARGET_OBJECTS:model_cases>)
add_suite(coro coro/bridge_test.cpp coro/budget_test.cpp coro/compose_test.cpp coro/group_test.cpp
  coro/job_test.cpp coro/model_test.cpp coro/results_model_test.cpp coro/timeout_test.cpp coro/waits_test.cpp
  $<TARGET_OBJECTS:session_cases>)
# The model again, with optimisation on, since a compiler has miscompiled our coroutines only then.
add_executable(coro_optimised_tests coro/model_test.cpp)
target_link_libraries(coro_optimised_tests PRIVATE test_support)
target_compile_options(coro_optimised_tests PRIVATE -O2)
gtest_discover_tests(coro_optimised_tests TEST_PREFIX Optimised. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
add_test(NAME CoroutineMisuse COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/coro/misuse ${CMAKE_CXX_COMPILER}
  "$<TARGET_PROPERTY:test_support,INCLUDE_DIRECTORIES>"
  $<IF:$<STREQUAL:${CMAKE_CXX_COMPILER_ID},GNU>,-fmax-errors=0,-ferror-limit=0>)
add_suite(processes coro/process_test.cpp net/pipes_test.cpp net/process_model_test.cpp net/process_test.cpp)
target_link_libraries(processes_tests PRIVATE util)
add_suite(threads loop/threads_test.cpp net/programs_test.cpp services/loop_group_test.cpp
  services/loop_group_load_test.cpp services/timer_thread_test.cpp services/worker_pool_test.cpp)

if(TARGET tickloop_tls)
  add_shared_tests(authority tls/authority.cpp)
  target_link_libraries(authority PRIVATE tickloop::tls)
  add_suite(tls $<TARGET_OBJECTS:authority> tls/files_test.cpp tls/handshake_test.cpp tls/layer_test.cpp
    tls/memory_test.cpp tls/peer_names_test.cpp tls/revocation_test.cpp tls/stream_test.cpp tls/trust_test.cpp)
  target_link_libraries(tls_tests PRIVATE tickloop::tls)
endif()

# A shared library exports no private class, and --wrap reaches only what is linked statically.
if(NOT BUILD_SHARED_LIBS)
  add_suite(parts loop/ready_test.cpp loop/spin_lead_test.cpp stream/buffers_test.cpp
    stream/deadlines_test.cpp stream/layer_test.cpp sys/batches_test.cpp)
  target_include_directories(parts_tests PRIVATE ../reactor/src)

  add_shared_tests(sweep_cases faults/allocator.cpp faults/shortage_test.cpp faults/sweep_test.cpp)
  add_suite(faults $<TARGET_OBJECTS:sweep_cases> faults/cost_test.cpp faults/datagrams_test.cpp
    faults/faults_test.cpp faults/kernels_test.cpp)
  target_include_directories(faults_tests PRIVATE ../reactor/src)
  add_suite(lookups faults/lookup_test.cpp)
  set(suites_with_faults faults_tests lookups_tests)
  if(TARGET tickloop_tls)
    # These are the plain suites again. tls/over_tls.cpp turns TLS on for them.
    set(test_prefix OverTls.)
    add_suite(over_tls $<TARGET_OBJECTS:stream_cases> $<TARGET_OBJECTS:model_cases>
      $<TARGET_OBJECTS:sweep_cases> $<TARGET_OBJECTS:authority> tls/over_tls.cpp tls/rotation_sweep_test.cpp)
    unset(test_prefix)
    gtest_discover_tests(over_tls_tests NO_PRETTY_VALUES NO_PRETTY_TYPES DISCOVERY_MODE PRE_TEST
      TEST_PREFIX OverTls12. DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 120 ENVIRONMENT TICKLOOP_TLS_1_2=1)
    target_link_libraries(over_tls_tests PRIVATE tickloop::tls)
    list(APPEND suites_with_faults over_tls_tests)
  endif()
  add_shared_tests(injection faults/inject.cpp)
  foreach(suite ${suites_with_faults})
    target_sources(${suite} PRIVATE $<TARGET_OBJECTS:injection>)
  endforeach()
  foreach(call accept4 bind connect dup3 epoll_create1 epoll_ctl epoll_wait eventfd eventfd_write fcntl
               getaddrinfo getpeername getsockname getsockopt ioctl listen mmap open pipe2 posix_spawnp
               pread64 read recv __recv_chk recvmmsg recvmsg send sendfile64 sendmmsg sendmsg sendto
               setsockopt shutdown sigaction socket syscall timerfd_create timerfd_settime writev)
    foreach(suite ${suites_with_faults})
      target_link_options(${suite} PRIVATE LINKER:--wrap=${call})
    endforeach()
  endforeach()
endif()

add_subdirectory(sim)

if(TICKLOOP_BUILD_EXAMPLES)
  add_suite(examples
    examples/curl_test.cpp
    examples/download_test.cpp
    examples/flags_test.cpp
    examples/heartbeat_sim_test.cpp
    examples/kv_memory_test.cpp
    examples/kv_test.cpp
    examples/listen_fd_test.cpp
    examples/net_cat_test.cpp
    examples/process.cpp
    examples/proxy_test.cpp
    examples/servers_test.cpp
    examples/service_test.cpp
    examples/supervisor_test.cpp
    examples/tls_test.cpp)
  target_link_libraries(examples_tests PRIVATE example_kv)
  target_compile_definitions(examples_tests PRIVATE TICKLOOP_EXAMPLES="${PROJECT_BINARY_DIR}/examples"
    TICKLOOP_HAS_TLS=$<TARGET_EXISTS:tickloop_tls> TICKLOOP_TLS_PAGE="${PROJECT_SOURCE_DIR}/docs/tls.md")
  add_dependencies(examples_tests compare_modes echo_server heartbeat_client heartbeat_server heartbeat_sim
    kv_server net_cat supervisor tcp_proxy)

  # Only compiled here, so that they cannot rot. fuzz/run links and runs them.
  add_library(fuzz_targets OBJECT fuzz/address.cpp fuzz/duration.cpp fuzz/lines.cpp fuzz/resp.cpp)
  target_link_libraries(fuzz_targets PRIVATE example_kv)
  target_compile_options(fuzz_targets PRIVATE -O0)
  set_target_properties(fuzz_targets PROPERTIES UNITY_BUILD OFF)
endif()

add_library(compiled_only OBJECT package/public_names.cpp package/public_names_sim.cpp
  package/public_names_tls.cpp package/consumer/echo.cpp package/consumer/layers.cpp package/consumer/wheel.cpp
  package/consumer/plugin.cpp package/consumer/plugin_host.cpp package/consumer/simulated.cpp vm/init.cpp)
target_compile_definitions(compiled_only PRIVATE PLUGIN_PATH="")
target_link_libraries(compiled_only PRIVATE tickloop::tickloop)
target_compile_options(compiled_only PRIVATE -O0)
set_target_properties(compiled_only PROPERTIES UNITY_BUILD OFF)

set(manual_folder ${PROJECT_SOURCE_DIR})
include(package/manual.cmake)
add_test(NAME manual_simulation_1 COMMAND manual_simulation_1)
set_tests_properties(manual_simulation_1 PROPERTIES PASS_REGULAR_EXPRESSION "SEED=[0-9]+ failed .* given twice")
