# Defines shardwood_xgboost: the host library and its headers, the private ones included.
#
# XGBOOST_LIBRARY     libxgboost with exported C++ symbols. Default: the one that Python imports.
# XGBOOST_SOURCE_DIR  Holds src/, include/ and dmlc-core/. Default: the source distribution,
#                     downloaded once.

set(xgboost_version 3.4.1)
set(xgboost_sha256 6968a4c71efdfa859df0dfcad0d99211c95c28c4ffd6aecff46efff77d18026a)
set(XGBOOST_LIBRARY "" CACHE FILEPATH "libxgboost to link against")
set(XGBOOST_SOURCE_DIR "$ENV{XGBOOST_SOURCE_DIR}" CACHE PATH "XGBoost's source tree")

if(NOT XGBOOST_LIBRARY OR NOT XGBOOST_SOURCE_DIR)
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter)
endif()

if(NOT XGBOOST_LIBRARY)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "from xgboost.libpath import find_lib_path; print(find_lib_path()[0], end='')"
    OUTPUT_VARIABLE XGBOOST_LIBRARY COMMAND_ERROR_IS_FATAL ANY)
endif()

if(NOT XGBOOST_SOURCE_DIR)
  set(download ${PROJECT_BINARY_DIR}/xgboost)
  set(XGBOOST_SOURCE_DIR ${download}/xgboost-${xgboost_version}/cpp_src)
  if(NOT EXISTS ${XGBOOST_SOURCE_DIR})
    message(STATUS "Downloading the headers of XGBoost ${xgboost_version}")
    file(WRITE ${download}/wanted.txt "xgboost==${xgboost_version} --hash=sha256:${xgboost_sha256}")
    execute_process(
      COMMAND ${Python_EXECUTABLE} -m pip download --quiet --no-deps --no-binary xgboost
              --no-build-isolation --requirement wanted.txt
      WORKING_DIRECTORY ${download} COMMAND_ERROR_IS_FATAL ANY)
    file(ARCHIVE_EXTRACT INPUT ${download}/xgboost-${xgboost_version}.tar.gz DESTINATION ${download})
  endif()
endif()

add_library(shardwood_xgboost INTERFACE)
target_include_directories(shardwood_xgboost SYSTEM INTERFACE
  ${XGBOOST_SOURCE_DIR} ${XGBOOST_SOURCE_DIR}/include ${XGBOOST_SOURCE_DIR}/dmlc-core/include)
target_compile_definitions(shardwood_xgboost INTERFACE DMLC_LOG_CUSTOMIZE=1)
target_link_libraries(shardwood_xgboost INTERFACE ${XGBOOST_LIBRARY})
