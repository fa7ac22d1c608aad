# The first that compiles CUDA as C++20. With an older one, pip fetches its own.
cmake_minimum_required(VERSION 3.25.2)
project(shardwood VERSION 0.2.0 LANGUAGES CXX)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  set(have_nvcc ON)
else()
  set(have_nvcc OFF)
endif()

option(SHARDWOOD_CUDA "Build the CUDA back end" ${have_nvcc})
option(SHARDWOOD_PYTHON "Build the libraries of the Python package, as pip does" OFF)
option(SHARDWOOD_UNITY "Compile an adapter's sources in batches." ON)
option(SHARDWOOD_TESTS "Build the C++ tests" OFF)
set(SHARDWOOD_SANITIZE "" CACHE STRING "Build only the engine, with -fsanitize set to this")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Three kinds of engine source:
#   *.cc      code for the CPU
#   *.cu      one source for both back ends; plain C++ in a build without CUDA
#   *_gpu.cu  CUDA only
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS plugin/*.cc plugin/*.cu)
list(FILTER engine_sources EXCLUDE REGEX "/plugin/xgboost/")

if(SHARDWOOD_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # One architecture keeps builds quick: this machine's first GPU, or else Hopper.
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE capability ERROR_QUIET)
    if(capability MATCHES "^([0-9]+)\\.([0-9])")
      set(CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2} CACHE STRING "")
    else()
      set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "")
    endif()
  endif()
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
endif()

# Makes the `.cu` files in the list variable `sources` fit this build.
function(shardwood_select_sources sources)
  if(NOT SHARDWOOD_CUDA)
    list(FILTER ${sources} EXCLUDE REGEX "_gpu\\.cu$")
    set_source_files_properties(${${sources}} PROPERTIES LANGUAGE CXX)
    set(${sources} ${${sources}} PARENT_SCOPE)
  endif()
endfunction()

shardwood_select_sources(engine_sources)
add_library(shardwood_engine STATIC ${engine_sources})
set_target_properties(shardwood_engine PROPERTIES
  CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
target_include_directories(shardwood_engine PUBLIC plugin)
target_compile_definitions(shardwood_engine PUBLIC SHARDWOOD_CUDA=$<BOOL:${SHARDWOOD_CUDA}>)
file(GLOB api_sources CONFIGURE_DEPENDS plugin/api/*.cc)
set_source_files_properties(${api_sources} PROPERTIES
  COMPILE_DEFINITIONS SHARDWOOD_VERSION="${PROJECT_VERSION}")
# Contraction stays off in both compilers, so that both back ends round alike. GCC 12 sees overlaps
# in std::string's own code, hence -Wno-restrict.
target_compile_options(shardwood_engine PUBLIC
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-unknown-pragmas
                            -Wno-missing-field-initializers -Wno-restrict>
  $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false --extended-lambda --expt-relaxed-constexpr
                             -Xcompiler=-ffp-contract=off,-fno-math-errno,-Wall,-Wno-unknown-pragmas
                             --Werror=cross-execution-space-call>)
find_package(Threads REQUIRED)
target_link_libraries(shardwood_engine PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(shardwood_engine PRIVATE OpenMP::OpenMP_CXX)

if(SHARDWOOD_SANITIZE)
  target_compile_options(shardwood_engine PUBLIC
    -fsanitize=${SHARDWOOD_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  target_link_options(shardwood_engine PUBLIC -fsanitize=${SHARDWOOD_SANITIZE})
else()
  include(cmake/XGBoost.cmake)
  # Each minor release of XGBoost that has an adapter: the source distribution that supplies its
  # headers, and that file's SHA-256.
  shardwood_xgboost_release(3.4.1 6968a4c71efdfa859df0dfcad0d99211c95c28c4ffd6aecff46efff77d18026a)
  shardwood_xgboost_release(3.5.0 fe9fc8385e1857db2aa06c80f5f572295cabed4bf4f8d3ed2bb7b04cc3731926)

  include(cmake/Adapter.cmake)
  if(SHARDWOOD_PYTHON)
    include(cmake/PythonLibraries.cmake)
  endif()
  if(XGBOOST_LIBRARY OR NOT SHARDWOOD_PYTHON)
    include(cmake/NativeLibrary.cmake)
  endif()
endif()

if(SHARDWOOD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
