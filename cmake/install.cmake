include(GNUInstallDirs)
set(share ${CMAKE_INSTALL_DATADIR}/hairpin)
set(full_share ${CMAKE_INSTALL_FULL_DATADIR}/hairpin)
file(RELATIVE_PATH share_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${full_share})
file(RELATIVE_PATH share_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${full_share})
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set_source_files_properties(src/cli/shipped.c PROPERTIES COMPILE_DEFINITIONS
  "HP_SHARE_FROM_BIN=\"${share_from_bin}\";HP_SHARE_FROM_LIB=\"${share_from_lib}\"")

# The program finds its recipes in the build folder too.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/hairpin)
foreach(folder recipes examples)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/hairpin/${folder}
       SYMBOLIC)
endforeach()
