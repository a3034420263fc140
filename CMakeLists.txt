# The addon, with or without CUDA. scripts/build.js drives this through cmake-js.
cmake_minimum_required(VERSION 3.18)
project(batchlin LANGUAGES CXX)

option(BATCHLIN_WITH_CUDA "Build the CUDA back end" OFF)
option(BATCHLIN_TESTKIT "Build the addon of the tests and benchmarks" OFF)
option(BATCHLIN_WERROR "Treat warnings as errors" OFF)
option(BATCHLIN_PORTABLE "Build for other machines, for scripts/prebuild.js" OFF)
set(BATCHLIN_SANITIZERS "" CACHE STRING "The value of -fsanitize, for scripts/sanitize.js")
set(BATCHLIN_CUDA_ARCHS "80,90a,80-ptx" CACHE STRING
    "Architectures, with commas between: 90a is machine code, 80-ptx is PTX")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

# A launcher that the environment names comes first.
find_program(BATCHLIN_CCACHE ccache)
foreach(language IN ITEMS CXX CUDA)
  set(launcher CMAKE_${language}_COMPILER_LAUNCHER)
  if(BATCHLIN_CCACHE AND NOT BATCHLIN_PORTABLE AND NOT ${launcher} AND NOT DEFINED ENV{${launcher}})
    set(${launcher} ${BATCHLIN_CCACHE})
  endif()
endforeach()

execute_process(COMMAND node -p "require('path').resolve(require('node-addon-api').include_dir)"
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE node_addon_api OUTPUT_STRIP_TRAILING_WHITESPACE)

# These settings also reach bench/native.
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${CMAKE_JS_INC} ${node_addon_api})
add_compile_definitions(NAPI_CPP_EXCEPTIONS NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra>")
if(BATCHLIN_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>"
                      "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Werror>")
endif()
if(BATCHLIN_SANITIZERS)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=${BATCHLIN_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${BATCHLIN_SANITIZERS})
  # This keeps the kernels' arrays of vectors in registers, which makes them seven times faster.
  file(GLOB kernels native/cpu/kernels/*.cc)
  set_source_files_properties(${kernels} PROPERTIES
                              COMPILE_OPTIONS "-O2;-fno-sanitize-address-use-after-scope")
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # A device's thread may outlive the worker that loaded the addon, so the code must stay mapped.
  # Hiding the static CUDA runtime keeps it apart from any other copy in the process.
  add_link_options(LINKER:-z,nodelete LINKER:--exclude-libs,ALL)
endif()
if(BATCHLIN_PORTABLE)
  set(CMAKE_SKIP_RPATH ON)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-ffile-prefix-map=${PROJECT_SOURCE_DIR}=.")
endif()
if(BATCHLIN_PORTABLE AND NOT APPLE)
  # The version script keeps the static libstdc++ apart from the one that Node.js uses.
  add_link_options(-static-libstdc++ -static-libgcc
                   LINKER:--version-script=${PROJECT_SOURCE_DIR}/native/binding/exports.map)
  # conda's specs, which GCC's own replace, would name a folder of this machine.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -dumpspecs OUTPUT_FILE ${PROJECT_BINARY_DIR}/specs)
  add_link_options(-specs=${PROJECT_BINARY_DIR}/specs)
endif()

if(BATCHLIN_WITH_CUDA)
  # Explicit flags, because older CMake knows neither "90a" nor nvcc's C++20.
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  include_directories(SYSTEM ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  add_compile_definitions(BATCHLIN_WITH_CUDA)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall>")
  if(BATCHLIN_TESTKIT)
    # Source lines for the profiler and the sanitizer, which make the addon several times larger.
    add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>")
  endif()

  string(REGEX MATCHALL "[^,; ]+" archs "${BATCHLIN_CUDA_ARCHS}")
  foreach(arch IN LISTS archs)
    if(arch MATCHES "^([0-9]+)-ptx$")
      set(gencode arch=compute_${CMAKE_MATCH_1},code=compute_${CMAKE_MATCH_1})
    elseif(arch MATCHES "^[0-9]+[af]$")
      set(gencode arch=compute_${arch},code=sm_${arch})
    # The source tells only 8.0, 9.0 and 9.0a apart, so other cards share the PTX of the first two.
    elseif(arch MATCHES "^8[0-9]$")
      set(gencode arch=compute_80,code=sm_${arch})
    elseif(arch MATCHES "^(9|1[0-9])[0-9]$")
      set(gencode arch=compute_90,code=sm_${arch})
    else()
      message(FATAL_ERROR "Expected BATCHLIN_CUDA_ARCHS to hold names such as 80, 90a or 80-ptx, "
                          "but received '${arch}'.")
    endif()
    string(APPEND CMAKE_CUDA_FLAGS " -gencode=${gencode}")
  endforeach()
  if("90a" IN_LIST archs)
    add_compile_definitions(BATCHLIN_HAS_SM90A)
  endif()
endif()

function(batchlin_add_sources directory)
  execute_process(COMMAND node scripts/sources.js ${directory}
                  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE listing)
  string(REGEX MATCHALL "[^\n]+" sources "${listing}")
  target_sources(batchlin PRIVATE ${sources})
endfunction()

add_library(batchlin SHARED ${CMAKE_JS_SRC})
set_target_properties(batchlin PROPERTIES PREFIX "" SUFFIX ".node")
target_link_libraries(batchlin PRIVATE ${CMAKE_JS_LIB} Threads::Threads ${CMAKE_DL_LIBS})
batchlin_add_sources(native)
if(BATCHLIN_WITH_CUDA)
  batchlin_add_sources(cuda)
endif()

if(BATCHLIN_TESTKIT AND EXISTS ${PROJECT_SOURCE_DIR}/bench/native/CMakeLists.txt)
  add_subdirectory(bench/native)
endif()
if(BATCHLIN_TESTKIT AND BATCHLIN_WITH_CUDA AND EXISTS ${PROJECT_SOURCE_DIR}/test/native)
  add_subdirectory(test/native)
endif()
