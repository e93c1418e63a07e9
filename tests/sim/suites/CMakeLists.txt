# These are the suites for connections again. calls.cpp puts the simulated kernel under them.
set(test_prefix Simulated.)
add_suite(simulated $<TARGET_OBJECTS:stream_cases> $<TARGET_OBJECTS:socket_cases>
  $<TARGET_OBJECTS:session_cases> $<TARGET_OBJECTS:model_cases> calls.cpp harness_test.cpp stand_in.cpp)
target_include_directories(simulated_tests PRIVATE ${PROJECT_SOURCE_DIR}/reactor/src)
target_link_libraries(simulated_tests PRIVATE tickloop::sim)
foreach(call accept4 bind close connect dup epoll_create1 epoll_ctl epoll_wait eventfd eventfd_write fcntl fork
             getaddrinfo getpeername getsockname getsockopt ioctl listen nanosleep poll read recv __recv_chk
             recvfrom __recvfrom_chk recvmmsg recvmsg send sendfile64 sendmmsg sendmsg sendto setsockopt
             shutdown socket socketpair timerfd_create timerfd_settime write _ZNSt6chrono3_V212steady_clock3nowEv)
  target_link_options(simulated_tests PRIVATE LINKER:--wrap=${call})
endforeach()
