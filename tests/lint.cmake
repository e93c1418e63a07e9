# Joins sources into a few large files for clang-tidy, which spends most of its time in the standard
# headers, once for each file. The preset "lint" loads this. A target that is not named here is checked
# by itself, so nothing escapes.

# lint_together(NAME TARGET...) puts one file in the place of these targets in compile_commands.json.
function(lint_together name)
  add_library(${name} OBJECT)
  set(sources)
  foreach(target ${ARGN})
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${name} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(files ${target} SOURCES)
    list(FILTER files INCLUDE REGEX "\\.cpp$")
    foreach(file ${files})
      cmake_path(ABSOLUTE_PATH file BASE_DIRECTORY ${folder})
      list(APPEND sources ${file})
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES sources)

  # Each whole program gets a namespace, so its headers must have been included before that opens.
  set(text)
  foreach(file ${sources})
    file(STRINGS ${file} entry REGEX "^int main\\(|^FUZZ_WITH")
    if(NOT entry)
      string(APPEND text "#include \"${file}\"\n")
      continue()
    endif()
    cmake_path(GET file PARENT_PATH folder)
    target_compile_options(${name} PRIVATE -iquote${folder})
    file(STRINGS ${file} includes REGEX "^#include")
    list(JOIN includes "\n" includes)
    list(FIND sources ${file} number)
    string(APPEND text "${includes}\n#define LLVMFuzzerTestOneInput fuzz_${number}\n"
      "namespace program_${number} {\n#include \"${file}\"\n}\n#undef LLVMFuzzerTestOneInput\n")
  endforeach()
  file(CONFIGURE OUTPUT tests/${name}.cpp CONTENT "@text@" @ONLY)
  target_sources(${name} PRIVATE ${PROJECT_BINARY_DIR}/tests/${name}.cpp)
  # In a namespace `main` is an ordinary function, which would need a return statement.
  target_compile_options(${name} PRIVATE -Wno-return-type)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF)
endfunction()

function(lint_in_batches)
  get_directory_property(manual DIRECTORY tests BUILDSYSTEM_TARGETS)
  list(FILTER manual INCLUDE REGEX "^manual_")
  lint_together(lint_library tickloop_objects tickloop tickloop_tls)
  lint_together(lint_simulator tickloop_sim)
  lint_together(lint_examples example_common example_tls example_kv example_heartbeat echo_server
    heartbeat_server heartbeat_client heartbeat_sim tcp_proxy kv_server compare_modes curl_fetch line_server
    file_server net_cat supervisor ${manual})
  lint_together(lint_loop_tests test_support timer_tests loop_tests threads_tests parts_tests coro_tests
    coro_optimised_tests session_cases processes_tests)
  lint_together(lint_socket_tests sockets_tests faults_tests tls_tests over_tls_tests examples_tests
    stream_cases socket_cases model_cases sweep_cases authority)
  lint_together(lint_simulator_tests sim_tests sim_replay simulated_tests sim_testbed sim_linux_tests)
  # The static analyser follows an #include of a source only from a file with this name.
  lint_together(UnifiedSource fuzz_targets compiled_only)
endfunction()
cmake_language(DEFER CALL lint_in_batches)
