# A room is a folder of src/, built as a static library:
#   room(NAME USES...) adds it. USES are earlier rooms, and other libraries.
# A room may include only its own headers, those of USES, and those of the rooms that they use. The
# build runs this file as a script to check that.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(room name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.c)
    list(FILTER sources EXCLUDE REGEX "/main\\.c$|/kernels/cuda/[^/]*$")
    add_library(${name} STATIC ${sources} ${name}.checked)
    # The same objects make the program and the shared library, where hidden symbols keep calls
    # between them direct.
    if(HAIRPIN_LIBRARY)
      set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
                                               C_VISIBILITY_PRESET hidden)
    endif()
    target_include_directories(${name} PUBLIC src)
    target_link_libraries(${name} PUBLIC ${ARGN})

    # A later room has no such list yet, so naming one allows nothing.
    set(allowed ${name})
    foreach(used ${ARGN})
      list(APPEND allowed ${rooms_of_${used}})
    endforeach()
    list(REMOVE_DUPLICATES allowed)
    set(rooms_of_${name} ${allowed} PARENT_SCOPE)

    set(folder ${PROJECT_SOURCE_DIR}/src/${name})
    file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.[ch] ${folder}/*.cu ${folder}/*.cuh)
    add_custom_command(
      OUTPUT ${name}.checked
      COMMAND ${CMAKE_COMMAND} -DROOM=${name} "-DALLOWED=${allowed}" "-DFILES=${files}"
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      COMMENT "Checking what ${name} includes"
      VERBATIM)
  endfunction()
  return()
endif()

cmake_policy(VERSION 3.22)
foreach(path ${FILES})
  file(STRINGS ${path} lines REGEX "^#include \"[^\"]*/")
  foreach(line ${lines})
    string(REGEX REPLACE "^#include \"([^/]*)/.*" "\\1" used "${line}")
    if(NOT used IN_LIST ALLOWED)
      message(FATAL_ERROR "${ROOM} may not use ${used}, but ${path} has ${line}")
    endif()
  endforeach()
endforeach()
file(TOUCH ${ROOM}.checked)
