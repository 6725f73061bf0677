# The CUDA back end's tests, on an emulated GPU. `make test-gpu` runs some of them on a real one.
if(NOT HAIRPIN_HAS_CUDA)
  add_test(NAME test_gpu COMMAND echo "ok 1 /gpu # SKIP this build has no CUDA back end")
  return()
endif()

# One library answers to the names of the driver, cuBLAS and NCCL.
set(folder ${CMAKE_CURRENT_BINARY_DIR}/emulation)
file(GLOB sources CONFIGURE_DEPENDS emulation/*.c)
add_library(emulated_gpu SHARED ${sources})
set_target_properties(emulated_gpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                              LIBRARY_OUTPUT_DIRECTORY ${folder})
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK libcuda.so.1 ${folder}/libcublas.so.${CUDAToolkit_VERSION_MAJOR} SYMBOLIC)
file(CREATE_LINK libcuda.so.1 ${folder}/libnccl.so.2 SYMBOLIC)
target_include_directories(emulated_gpu PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(emulated_gpu SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulated_gpu PRIVATE PkgConfig::DEPS m)
target_link_options(emulated_gpu PRIVATE -Wl,-Bsymbolic)
# The sanitizers can't follow a switch of stacks. They do watch the kernels.
set_source_files_properties(emulation/threads.c emulation/cublas.c PROPERTIES
                            COMPILE_OPTIONS "-O3;-fno-sanitize=all;-fcf-protection=none")

add_executable(test_gpu_device test_device.c borrowed.c)
target_link_libraries(test_gpu_device PRIVATE engine_support)
add_dependencies(test_gpu_device emulated_gpu)

add_executable(test_gpu_emulated test_emulated.c)
target_link_libraries(test_gpu_emulated PRIVATE engine_support cli_support emulated_gpu)
add_dependencies(test_gpu_emulated hairpin)

# A filter that matches no case is a failure.
function(add_emulated_test name)
  set(variables G_SLICE=always-malloc LD_LIBRARY_PATH=${folder} HAIRPIN_TEST_KERNELS=cuda
                CUDA_VISIBLE_DEVICES=0)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 ENVIRONMENT "${variables}"
                                          FAIL_REGULAR_EXPRESSION "\n1\\.\\.0\n")
endfunction()

add_emulated_test(test_gpu_device test_gpu_device)
add_emulated_test(test_gpu_emulated test_gpu_emulated)
add_emulated_test(test_gpu_pytorch_scores test_engine_pytorch_scores
                  -r /pytorch/tree -r /pytorch/masks/qwen3)
add_emulated_test(test_gpu_pytorch_training test_engine_pytorch_training -r /pytorch/gradient)
