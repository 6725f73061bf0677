# Each test_NAME.c under tests/ROOM becomes the program test_ROOM_NAME. It links its room, the other
# C files of that folder, and tests/support.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(support STATIC ${support_sources})
target_include_directories(support PUBLIC .)
target_link_libraries(support PUBLIC base)
target_compile_definitions(support PRIVATE HP_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                           HP_BUILD_DIR="${PROJECT_BINARY_DIR}")

# Some rooms borrow those other files from another. With cli's, a test can run whole commands.
set(borrowed_by_teacher agent_support)
set(borrowed_by_learn agent_support)
set(borrowed_by_export learn_support)
set(borrowed_by_eval learn_support cli_support)
foreach(room recipe train blame report)
  set(borrowed_by_${room} cli_support)
endforeach()

foreach(room ${rooms_of_api})
  file(GLOB_RECURSE tests CONFIGURE_DEPENDS ${room}/test_*.c)
  file(GLOB shared CONFIGURE_DEPENDS ${room}/*.c)
  list(FILTER shared EXCLUDE REGEX "/test_[^/]*$")
  set(libraries ${borrowed_by_${room}} ${room} support)
  if(shared)
    add_library(${room}_support STATIC ${shared})
    target_link_libraries(${room}_support PUBLIC ${libraries})
    set(libraries ${room}_support)
  endif()
  foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    string(REGEX REPLACE "^test_" "test_${room}_" name ${name})
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ${libraries})
    if(room STREQUAL "cli" OR "cli_support" IN_LIST borrowed_by_${room})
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
target_link_libraries(tokenize PRIVATE chat)

# What it compares with transformers' generation prompts.
add_executable(render peers/render.c)
target_link_libraries(render PRIVATE chat)

# What it compares with jinja2.
add_executable(jinja peers/jinja.c)
target_link_libraries(jinja PRIVATE chat)

# What it compares with PyTorch's losses.
add_executable(one_step peers/one_step.c)
target_link_libraries(one_step PRIVATE learn_support)
