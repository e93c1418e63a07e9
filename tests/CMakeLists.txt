find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/common.cpp support/peer.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tickloop::tickloop GTest::gtest_main)
# Optimising the tests themselves would double the time to build them.
target_compile_options(test_support PUBLIC -O0)
target_precompile_headers(test_support PRIVATE support/common.hpp)

function(add_suite name)
  add_executable(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE test_support)
  target_precompile_headers(${name}_tests REUSE_FROM test_support)
  gtest_discover_tests(${name}_tests NO_PRETTY_VALUES NO_PRETTY_TYPES DISCOVERY_MODE PRE_TEST
                       DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 120 LABELS ${name})
endfunction()

add_suite(timer timer/queue_test.cpp timer/wheel_test.cpp)
add_suite(reactor
  reactor/lifetime_test.cpp
  reactor/model_test.cpp
  reactor/periodic_test.cpp
  reactor/timer_test.cpp
  reactor/turn_test.cpp
  reactor/wake_test.cpp
  reactor/watcher_test.cpp)
add_suite(net
  net/address_test.cpp
  net/client_test.cpp
  net/destruction_test.cpp
  net/liveness_test.cpp
  net/random_test.cpp
  net/reading_test.cpp
  net/server_test.cpp
  net/udp_test.cpp
  net/writing_test.cpp)
add_suite(threads net/programs_test.cpp reactor/threads_test.cpp reactor/timer_thread_test.cpp)
