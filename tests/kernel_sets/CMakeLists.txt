# Every CPU kernel set on one machine. Each rounds in its own way, so a test that rests on one lucky
# rounding fails under some of them.
add_library(emulated_kernels STATIC emulated.c)
target_link_libraries(emulated_kernels PUBLIC kernels support)
foreach(name sets long_paths intel)
  target_link_libraries(test_kernels_${name} PRIVATE emulated_kernels)
endforeach()
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()

# The sets get their own intrinsics. Lightly optimised, their tiles compile in seconds.
set(sets emulated_amx.c emulated_avx512.c emulated_avx512f.c emulated_neon.c)
target_sources(emulated_kernels PRIVATE ${sets})
target_include_directories(emulated_kernels PRIVATE emulation)
set(level $<IF:$<BOOL:${HAIRPIN_SANITIZE}>,-Og,-O1>)
set_source_files_properties(${sets} PROPERTIES COMPILE_OPTIONS
                            "${level};-mavx2;-mfma;-fno-strict-aliasing;-Wno-psabi")
target_include_directories(test_kernels_intel PRIVATE emulation)
target_compile_options(test_kernels_intel PRIVATE -mavx2 -mfma -Wno-psabi)
if(HAIRPIN_SANITIZE)
  return()
endif()

add_library(every_set OBJECT every_set.c)
target_link_libraries(every_set PUBLIC emulated_kernels)
add_executable(hairpin_every_set ${PROJECT_SOURCE_DIR}/src/cli/main.c)
target_link_libraries(hairpin_every_set PRIVATE every_set cli)
set_target_properties(hairpin_every_set PROPERTIES OUTPUT_NAME hairpin)
add_dependencies(test_train_ranks hairpin_every_set)
foreach(name allowed browser preference teachers)
  target_link_libraries(test_learn_${name} PRIVATE every_set)
endforeach()

foreach(set portable avx2 avx512f avx512 neon)
  add_test(NAME test_${set}_allowed COMMAND test_learn_allowed -p /allowed/is-taught-by/gigpo)
  add_test(NAME test_${set}_browser COMMAND test_learn_browser)
  add_test(NAME test_${set}_buffer COMMAND test_learn_preference -p /preference/buffer)
  add_test(NAME test_${set}_teachers COMMAND test_learn_teachers -p /teachers/learning)
  add_test(NAME test_${set}_ranks COMMAND test_train_ranks -p /ranks/same-step)
  set(variables HAIRPIN_KERNELS=${set} HAIRPIN_TEST_PROGRAM=$<TARGET_FILE:hairpin_every_set>
                G_SLICE=always-malloc CUDA_VISIBLE_DEVICES=-1)
  foreach(name allowed browser buffer teachers ranks)
    set_tests_properties(test_${set}_${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${variables}"
                         FAIL_REGULAR_EXPRESSION "\n1\\.\\.0\n")
  endforeach()
endforeach()
