# Finds the headers of each XGBoost release, the private ones included. No package installs those.
# A release is named by its major and minor version, as in 3_4.
#
# XGBOOST_SOURCE_DIR_3_4  Holds that release's src/, include/ and dmlc-core/. Each release has such a
#                         variable. Default: its source distribution, downloaded once.
# XGBOOST_SOURCE_DIR      The same, for whichever release the folder holds.

set(XGBOOST_SOURCE_DIR "$ENV{XGBOOST_SOURCE_DIR}" CACHE PATH "The source tree of one XGBoost release")

# Adds the minor release of `version` to the list xgboost_releases.
function(shardwood_xgboost_release version sha256)
  string(REGEX REPLACE "^([0-9]+)\\.([0-9]+).*" "\\1_\\2" release ${version})
  set(xgboost_releases ${xgboost_releases} ${release} PARENT_SCOPE)
  set(xgboost_version_${release} ${version} PARENT_SCOPE)
  set(xgboost_sha256_${release} ${sha256} PARENT_SCOPE)
  set(XGBOOST_SOURCE_DIR_${release} "$ENV{XGBOOST_SOURCE_DIR_${release}}"
      CACHE PATH "The source tree of XGBoost ${version}")
endfunction()

# Stops unless there is an adapter for `release`, which is that of the file or folder `origin`.
function(shardwood_require_known_release release origin)
  if(NOT release IN_LIST xgboost_releases)
    list(JOIN xgboost_releases " and " known)
    string(REPLACE _ . problem "XGBoost ${release}, but Shardwood works with ${known}")
    message(FATAL_ERROR "${origin} is ${problem}.")
  endif()
endfunction()

function(shardwood_release_of_source source_dir out_release)
  set(header ${source_dir}/include/xgboost/version_config.h)
  if(NOT EXISTS ${header})
    message(FATAL_ERROR "${source_dir} is no source tree of XGBoost: ${header} is not there.")
  endif()
  file(READ ${header} text)
  string(REGEX MATCH "VER_MAJOR ([0-9]+).*VER_MINOR ([0-9]+)" matched "${text}")
  set(release ${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
  shardwood_require_known_release(${release} ${source_dir})
  set(${out_release} ${release} PARENT_SCOPE)
endfunction()

function(shardwood_download_source release out_dir)
  set(version ${xgboost_version_${release}})
  set(download ${PROJECT_BINARY_DIR}/xgboost)
  set(source_dir ${download}/xgboost-${version}/cpp_src)
  if(NOT EXISTS ${source_dir})
    message(STATUS "Downloading the headers of XGBoost ${version}")
    find_package(Python 3.12 REQUIRED COMPONENTS Interpreter)
    file(WRITE ${download}/wanted.txt
         "xgboost==${version} --hash=sha256:${xgboost_sha256_${release}}")
    execute_process(
      COMMAND ${Python_EXECUTABLE} -m pip download --quiet --no-deps --no-binary xgboost
              --no-build-isolation --requirement wanted.txt
      WORKING_DIRECTORY ${download} COMMAND_ERROR_IS_FATAL ANY)
    file(ARCHIVE_EXTRACT INPUT ${download}/xgboost-${version}.tar.gz DESTINATION ${download})
  endif()
  set(${out_dir} ${source_dir} PARENT_SCOPE)
endfunction()

function(shardwood_find_source release out_dir)
  if(XGBOOST_SOURCE_DIR)
    shardwood_release_of_source(${XGBOOST_SOURCE_DIR} given_release)
  endif()
  if(XGBOOST_SOURCE_DIR_${release})
    set(source_dir ${XGBOOST_SOURCE_DIR_${release}})
    shardwood_release_of_source(${source_dir} found)
    if(NOT found STREQUAL release)
      message(FATAL_ERROR "XGBOOST_SOURCE_DIR_${release} is ${source_dir}, which belongs in "
                          "XGBOOST_SOURCE_DIR_${found}.")
    endif()
  elseif(given_release STREQUAL release)
    set(source_dir ${XGBOOST_SOURCE_DIR})
  else()
    shardwood_download_source(${release} source_dir)
  endif()
  set(${out_dir} ${source_dir} PARENT_SCOPE)
endfunction()
