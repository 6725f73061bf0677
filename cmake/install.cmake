# libhairpin, what is installed, and the Debian package. No file
# holds the prefix, so `cmake --install --prefix` needs no new build, and the result can be moved.
include(GNUInstallDirs)
set(share ${CMAKE_INSTALL_DATADIR}/hairpin)
set(full_share ${CMAKE_INSTALL_FULL_DATADIR}/hairpin)
file(RELATIVE_PATH share_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${full_share})
file(RELATIVE_PATH share_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${full_share})
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set_source_files_properties(src/recipe/shipped.c PROPERTIES COMPILE_DEFINITIONS
  "HP_SHARE_FROM_BIN=\"${share_from_bin}\";HP_SHARE_FROM_LIB=\"${share_from_lib}\"")

# The program finds its recipes in the build folder too.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/hairpin)
foreach(folder recipes examples)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/hairpin/${folder}
       SYMBOLIC)
endforeach()

add_executable(lock examples/lock.c)
target_include_directories(lock PRIVATE src/api)
target_link_libraries(lock PRIVATE api)

if(NOT HAIRPIN_LIBRARY)
  return()
endif()

set(exports ${PROJECT_SOURCE_DIR}/packaging/libhairpin.map)
add_library(libhairpin SHARED $<TARGET_OBJECTS:api>)
target_link_libraries(libhairpin PRIVATE cli)
target_link_options(libhairpin PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
set_target_properties(libhairpin PROPERTIES OUTPUT_NAME hairpin VERSION ${PROJECT_VERSION}
                                            SOVERSION 0 LINK_DEPENDS ${exports})
configure_file(packaging/hairpin.pc.in hairpin.pc @ONLY)
add_custom_command(OUTPUT hairpin.1 COMMAND hairpin --man > hairpin.1 DEPENDS hairpin)
add_custom_target(installed ALL DEPENDS hairpin libhairpin hairpin.1)

install(TARGETS hairpin libhairpin)
install(FILES src/api/hairpin.h TYPE INCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/hairpin.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/hairpin.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
# The pages lie beside the examples, so that their links hold.
install(DIRECTORY docs examples recipes DESTINATION ${share} PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${share})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(FILES packaging/hairpin.bash RENAME hairpin
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/hairpin.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
# Debian's zsh looks in the first for /usr, and every zsh in the second for /usr/local.
foreach(folder vendor-completions site-functions)
  install(FILES packaging/hairpin.zsh RENAME _hairpin
          DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder})
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The hairpin project")
set(CPACK_PACKAGE_DESCRIPTION "The program, libhairpin with its header, and recipes.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates) # to download models
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bubblewrap, chromium-headless-shell, git, openmpi-bin, python3")
include(CPack)
