# Adds the kernel set "cuda" where there is a CUDA toolkit. nvcc makes only the GPU's code, which
# becomes an array in the program. The host's part is C, and links no library of NVIDIA's.
option(HAIRPIN_CUDA "Build the CUDA back end if the toolkit is found" ON)
set(HAIRPIN_HAS_CUDA OFF)
if(NOT HAIRPIN_CUDA OR CMAKE_CROSSCOMPILING)
  return()
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND)
  return()
endif()

# nvcc refuses a C++ compiler that is newer than itself, which must not stop the rest of the build.
file(CONFIGURE OUTPUT cuda_probe.cu CONTENT "#include <cublas_v2.h>\n")
execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -E -arch=compute_80 cuda_probe.cu
                WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
                RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE complaint)
if(failed)
  message(WARNING "Building without the CUDA back end, since nvcc says: ${complaint}")
  return()
endif()
find_program(HAIRPIN_BIN2C bin2c HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)
set(HAIRPIN_HAS_CUDA ON)

# sm_80 also runs on every other 8.x, and the driver compiles compute_80's PTX for later GPUs.
if(HAIRPIN_SANITIZE)
  set(code compute_80)
else()
  set(code sm_80,sm_90,compute_80)
endif()
set(HAIRPIN_CUDA_CODE ${code} CACHE STRING "What nvcc makes of compute_80, separated by commas")

file(GLOB host_sources CONFIGURE_DEPENDS src/kernels/cuda/*.c)
file(GLOB gpu_sources CONFIGURE_DEPENDS src/kernels/cuda/*.cuh)
set(main ${PROJECT_SOURCE_DIR}/src/kernels/cuda/kernels.cu)
# Unfused, the arithmetic is that which the tests emulate.
add_custom_command(
  OUTPUT cuda_image.c
  BYPRODUCTS cuda_image.fatbin
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -fatbin -fmad=false -I${PROJECT_SOURCE_DIR}/src
          "-gencode=arch=compute_80,code=[${HAIRPIN_CUDA_CODE}]"
          $<$<BOOL:${HAIRPIN_WERROR}>:-Werror=all-warnings> -o cuda_image.fatbin ${main}
  COMMAND ${HAIRPIN_BIN2C} --const --type longlong --name hp_cuda_image cuda_image.fatbin
          > cuda_image.c
  DEPENDS ${main} ${gpu_sources} src/kernels/cuda/launches.h src/kernels/kernels.h
          src/kernels/recurrent.h
  COMMENT "Compiling the GPU's kernels"
  COMMAND_EXPAND_LISTS VERBATIM)

target_sources(kernels PRIVATE ${host_sources} cuda_image.c)
target_include_directories(kernels SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kernels PUBLIC ${CMAKE_DL_LIBS})
set_source_files_properties(src/kernels/choose.c PROPERTIES COMPILE_DEFINITIONS HAIRPIN_CUDA)
