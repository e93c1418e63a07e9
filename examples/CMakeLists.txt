find_package(CLI11 REQUIRED)
find_package(CURL QUIET)

add_library(example_common STATIC common/duration.cpp common/listen.cpp common/program.cpp)
target_include_directories(example_common PUBLIC .)
# A static build takes the library without its optional layers, so that `./dev run` does not wait for them.
if(BUILD_SHARED_LIBS)
  set(library tickloop::tickloop)
else()
  set(library tickloop_objects)
endif()
target_link_libraries(example_common PRIVATE CLI11::CLI11
  PUBLIC ${library})

# This is apart from example_common, so that compare_modes never waits for the TLS library.
add_library(example_tls STATIC common/tls.cpp)
target_link_libraries(example_tls PUBLIC example_common)
if(TARGET tickloop_tls)
  target_link_libraries(example_tls PRIVATE tickloop::tls)
  target_compile_definitions(example_tls PRIVATE EXAMPLES_HAVE_TLS)
endif()

function(add_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE example_common)
endfunction()

add_library(example_kv STATIC kv_server/pubsub.cpp kv_server/resp.cpp kv_server/session.cpp
  kv_server/store.cpp)
target_link_libraries(example_kv PUBLIC example_common)

add_library(example_heartbeat STATIC heartbeat/client.cpp heartbeat/server.cpp)
target_link_libraries(example_heartbeat PUBLIC example_common)

add_example(echo_server echo_server.cpp)
add_example(heartbeat_server heartbeat_server.cpp)
add_example(heartbeat_client heartbeat_client.cpp)
add_example(heartbeat_sim
  heartbeat_sim/advice.cpp
  heartbeat_sim/day.cpp
  heartbeat_sim/faults.cpp
  heartbeat_sim/main.cpp
  heartbeat_sim/plot.cpp
  heartbeat_sim/report.cpp
  heartbeat_sim/site.cpp)
target_link_libraries(heartbeat_sim PRIVATE tickloop::sim)
foreach(name heartbeat_client heartbeat_server heartbeat_sim)
  target_link_libraries(${name} PRIVATE example_heartbeat)
endforeach()
foreach(name net_cat supervisor tcp_proxy)
  add_example(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE tickloop::tickloop)
endforeach()
add_example(kv_server kv_server/main.cpp)
target_link_libraries(kv_server PRIVATE example_kv)
foreach(name echo_server heartbeat_client heartbeat_server kv_server net_cat tcp_proxy)
  target_link_libraries(${name} PRIVATE example_tls)
endforeach()
add_example(compare_modes
  compare_modes/loads.cpp
  compare_modes/main.cpp
  compare_modes/modes.cpp
  compare_modes/plot.cpp
  compare_modes/report.cpp
  compare_modes/round.cpp)

if(CURL_FOUND)
  add_example(curl_fetch curl_fetch.cpp)
  target_link_libraries(curl_fetch PRIVATE CURL::libcurl)
endif()
