# fuzz_NAME.c becomes the property test test_fuzz_NAME or, where tools/fuzz.sh has had everything
# instrumented, the libFuzzer program fuzz_NAME.
add_library(fuzz_support STATIC fuzz.c mutate.c)
target_link_libraries(fuzz_support PUBLIC support)
add_library(fuzz_play STATIC play.c)
target_link_libraries(fuzz_play PUBLIC fuzz_support env_support)
add_library(fuzz_quick OBJECT quick.c)
target_link_libraries(fuzz_quick PUBLIC fuzz_support)
add_library(fuzz_libfuzzer OBJECT libfuzzer.c)
target_link_libraries(fuzz_libfuzzer PUBLIC fuzz_support)

string(REGEX MATCH "fuzzer-no-link" is_instrumented "${CMAKE_C_FLAGS}")
if(is_instrumented)
  # Only the server's target computes, and little. These would take most of the build's time.
  target_compile_options(kernels PRIVATE -O0 -fno-sanitize=all)
  target_compile_options(engine PRIVATE -O0 -fno-sanitize=all)
endif()

function(fuzz_target name)
  if(is_instrumented)
    add_executable(fuzz_${name} fuzz_${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_libfuzzer ${ARGN} -fsanitize=fuzzer)
  else()
    add_executable(test_fuzz_${name} fuzz_${name}.c)
    target_link_libraries(test_fuzz_${name} PRIVATE fuzz_quick ${ARGN})
    add_test(NAME test_fuzz_${name} COMMAND test_fuzz_${name})
    set_tests_properties(test_fuzz_${name} PROPERTIES TIMEOUT 600
                         ENVIRONMENT "G_SLICE=always-malloc;CUDA_VISIBLE_DEVICES=-1")
  endif()
endfunction()

fuzz_target(weights model env)
fuzz_target(text chat)
fuzz_target(jinja chat)
fuzz_target(data fuzz_play)
fuzz_target(wire fuzz_play -Wl,--wrap=hp_tab_call_take,--wrap=hp_tab_get_url,--wrap=hp_tab_get_typed)
fuzz_target(replies fuzz_play agent_support teacher
            -Wl,--wrap=hp_client_ask,--wrap=hp_client_wait)
fuzz_target(json blame)
fuzz_target(recipes recipe)
fuzz_target(results eval)
fuzz_target(server serve)
