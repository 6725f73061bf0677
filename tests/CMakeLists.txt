# tests/ROOM/test_NAME.c becomes the program test_ROOM_NAME. It links its room, the other C files
# of its folder, and tests/support. Some rooms also borrow those of a room below.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(support STATIC ${support_sources})
target_include_directories(support PUBLIC .)
target_link_libraries(support PUBLIC base)
target_compile_definitions(support PRIVATE HP_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                           HP_BUILD_DIR="${PROJECT_BINARY_DIR}")

foreach(room base kernels text chat model engine env hosted agent teacher run learn analysis serve cli api)
  file(GLOB tests CONFIGURE_DEPENDS ${room}/test_*.c)
  file(GLOB shared CONFIGURE_DEPENDS ${room}/*.c)
  list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
  set(libraries ${room} support)
  if(room MATCHES "^(teacher|learn)$")
    list(APPEND libraries agent_support)
  elseif(room STREQUAL "analysis")
    list(APPEND libraries learn_support)
  endif()
  if(shared)
    add_library(${room}_support STATIC ${shared})
    target_link_libraries(${room}_support PUBLIC ${libraries})
    set(libraries ${room}_support)
  endif()
  foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    string(REGEX REPLACE "^test_" "test_${room}_" name ${name})
    add_executable(${name} ${source})
    if(name STREQUAL "test_cli_blame")
      target_link_libraries(${name} PRIVATE env) # the real environments, ahead of rigged.c's
    endif()
    target_link_libraries(${name} PRIVATE ${libraries})
    if(room STREQUAL "cli")
      add_dependencies(${name} hairpin)
    endif()
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600
                         ENVIRONMENT "G_SLICE=always-malloc;CUDA_VISIBLE_DEVICES=-1")
  endforeach()
endforeach()
add_subdirectory(kernel_sets)
add_subdirectory(gpu)
add_subdirectory(fuzz)

# What tests/peers compares with the tokenizers library.
add_executable(tokenize peers/tokenize.c)
target_link_libraries(tokenize PRIVATE text)

# What it compares with transformers' generation prompts.
add_executable(render peers/render.c)
target_link_libraries(render PRIVATE text)

# What it compares with PyTorch's losses.
add_executable(one_step peers/one_step.c)
target_link_libraries(one_step PRIVATE learn_support)
