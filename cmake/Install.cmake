# The component "python" is what a wheel holds. The default install is for C and C++ programs.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS shardwood LIBRARY DESTINATION shardwood COMPONENT python EXCLUDE_FROM_ALL)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shardwood)
install(TARGETS shardwood LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY include/shardwood DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# XGBoost's wheels have no headers. This copy stays out of the way of an installed XGBoost's.
install(FILES ${XGBOOST_SOURCE_DIR}/include/xgboost/c_api.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/shardwood/host/xgboost)
configure_package_config_file(cmake/shardwood-config.cmake.in shardwood-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(shardwood-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/shardwood-config.cmake
              ${PROJECT_BINARY_DIR}/shardwood-config-version.cmake DESTINATION ${package_dir})
