# Makes a C string of text files, at build time:
#   embed(TARGET NAME FOLDER FILE...) adds `const char NAME[]`, the files joined in order.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(embed target name folder)
    list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/${folder}/ OUTPUT_VARIABLE files)
    add_custom_command(
      OUTPUT ${name}.c
      COMMAND ${CMAKE_COMMAND} -DNAME=${name} "-DFILES=${files}"
              -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
      VERBATIM)
    target_sources(${target} PRIVATE ${name}.c)
  endfunction()
  return()
endif()

set(source "const char ${NAME}[] =\n")
foreach(path ${FILES})
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(APPEND source "    \"${escaped}\"\n")
endforeach()
file(WRITE ${NAME}.c "${source};\n")
