cmake_minimum_required(VERSION 3.22)
project(hairpin VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Trains an open language model into a better multi-turn agent")

option(HAIRPIN_SANITIZE "Build with ASan and UBSan" OFF)
option(HAIRPIN_LIBRARY "Build libhairpin too, and allow installing" OFF)
option(HAIRPIN_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Results must not depend on where the compiler chooses to fuse a multiply and an add.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wredundant-decls
                    -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE HAIRPIN_VERSION="${PROJECT_VERSION}")
if(HAIRPIN_WERROR)
  add_compile_options(-Werror)
endif()
if(HAIRPIN_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET
                  glib-2.0 jansson yaml-0.1 sqlite3 libpcre2-8 libcurl libarchive)
find_library(CIVETWEB civetweb REQUIRED)
find_library(WSLAY wslay REQUIRED)

include(cmake/embed.cmake)
include(cmake/rooms.cmake)

room(base PkgConfig::DEPS ${CIVETWEB} Threads::Threads m)
room(chat base)
foreach(name format tools calls system thoughts date)
  embed(chat hp_jinja_${name} src/chat/templates ${name}.jinja)
endforeach()
room(net chat ${WSLAY})
room(kernels base)
# The same scratch memory holds floats and packed values in turn.
target_compile_options(kernels PRIVATE -fno-strict-aliasing)
include(cmake/cuda.cmake)
room(model net)
room(engine kernels model)
room(env net)
room(agent engine env)
room(teacher agent)
room(serve agent)
room(run agent)
room(learn teacher run)
room(recipe learn)
room(train recipe)
room(eval train)
room(blame train)
room(report recipe)
embed(report hp_report_markup src/report/page page.html)
embed(report hp_report_style src/report/page frame.css figures.css episodes.css)
embed(report hp_report_script src/report/page
      dom.js model.js chart.js results.js costs.js transcript.js branches.js episodes.js main.js)
room(export recipe)
room(cli eval blame report export serve)
room(api cli)

# Looked for each time, since `make mpi` may have installed it since.
unset(MPI_FOUND CACHE)
pkg_check_modules(MPI QUIET IMPORTED_TARGET ompi-c)
if(MPI_FOUND)
  set_source_files_properties(src/train/ranks.c PROPERTIES COMPILE_DEFINITIONS HAIRPIN_MPI)
  target_link_libraries(train PRIVATE PkgConfig::MPI)
endif()

if(HAIRPIN_SANITIZE)
  # Most of a sanitized test's time goes here.
  target_compile_options(kernels PRIVATE -O2)
else()
  # Their loops over weights need the vectoriser.
  target_compile_options(kernels PRIVATE -O3)
  target_compile_options(model PRIVATE -O3)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(src/kernels/cpu/avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(src/kernels/cpu/avx512f.c PROPERTIES COMPILE_OPTIONS "-mavx512f;-mfma")
  set_source_files_properties(src/kernels/cpu/avx512.c PROPERTIES COMPILE_OPTIONS
                              "-mavx512f;-mavx512bw;-mavx512vl;-mavx512dq;-mavx512bf16;-mfma")
  set_source_files_properties(src/kernels/cpu/amx.c PROPERTIES COMPILE_OPTIONS
                              "-mavx512f;-mavx512bf16;-mamx-tile;-mamx-bf16")
  # Sanitized, these are slow to optimise, which is lost on a CPU that can't run them.
  file(STRINGS /proc/cpuinfo has_avx512f REGEX avx512f LIMIT_COUNT 1)
  file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512_bf16 LIMIT_COUNT 1)
  foreach(set avx512f avx512)
    if(HAIRPIN_SANITIZE AND NOT has_${set})
      set_property(SOURCE src/kernels/cpu/${set}.c APPEND PROPERTY COMPILE_OPTIONS -Og)
    endif()
  endforeach()
endif()

add_executable(hairpin src/cli/main.c)
target_link_libraries(hairpin PRIVATE cli)
include(cmake/install.cmake)

# The hundred programs below link in half the time with gold.
include(CheckLinkerFlag)
check_linker_flag(C -fuse-ld=gold HAIRPIN_HAS_GOLD)
add_link_options($<$<BOOL:${HAIRPIN_HAS_GOLD}>:-fuse-ld=gold>)

add_subdirectory(bench)

enable_testing()
add_subdirectory(tests)
