# The target shardwood builds libshardwood.so for C and C++ programs, and is the default install.
# It links directly against one libxgboost, with the adapter for that library's release.
#
# XGBOOST_LIBRARY  A libxgboost that exports its C++ symbols. Default: the one that Python imports.

set(XGBOOST_LIBRARY "" CACHE FILEPATH "libxgboost to link against")
if(NOT XGBOOST_LIBRARY)
  find_package(Python 3.12 REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "from xgboost.libpath import find_lib_path; print(find_lib_path()[0], end='')"
    OUTPUT_VARIABLE XGBOOST_LIBRARY COMMAND_ERROR_IS_FATAL ANY)
endif()

try_run(probe_status probe_compiled SOURCES ${PROJECT_SOURCE_DIR}/cmake/probe_xgboost.cc NO_CACHE
        LINK_LIBRARIES ${CMAKE_DL_LIBS} RUN_OUTPUT_VARIABLE probe_output ARGS ${XGBOOST_LIBRARY})
if(NOT probe_status EQUAL 0 OR NOT probe_output MATCHES "([0-9]+_[0-9]+) (exported|hidden)$")
  message(FATAL_ERROR "XGBOOST_LIBRARY cannot be loaded: ${probe_output}")
endif()
set(native_release ${CMAKE_MATCH_1})
if(CMAKE_MATCH_2 STREQUAL hidden)
  message(FATAL_ERROR
    "${XGBOOST_LIBRARY} hides its C++ symbols, as the plain xgboost wheel does, so no C or C++ "
    "program can link Shardwood against it. Set XGBOOST_LIBRARY to the library of the xgboost-cpu "
    "wheel or of conda's libxgboost, or to one built with -DHIDE_CXX_SYMBOLS=OFF. To build only "
    "the Python package's libraries, leave it unset and pass -DSHARDWOOD_PYTHON=ON.")
endif()
shardwood_require_known_release(${native_release} ${XGBOOST_LIBRARY})

shardwood_add_library(shardwood ${native_release})
target_include_directories(shardwood PUBLIC include)
target_link_libraries(shardwood PRIVATE ${XGBOOST_LIBRARY})

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shardwood)
install(TARGETS shardwood LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/shardwood DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# XGBoost's wheels have no headers. This copy stays out of the way of an installed XGBoost's.
shardwood_find_source(${native_release} source_dir)
install(FILES ${source_dir}/include/xgboost/c_api.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/shardwood/host/xgboost)
configure_package_config_file(cmake/shardwood-config.cmake.in shardwood-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(shardwood-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/shardwood-config.cmake
              ${PROJECT_BINARY_DIR}/shardwood-config-version.cmake DESTINATION ${package_dir})
