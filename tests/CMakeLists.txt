include(FetchContent)
set(INSTALL_GTEST OFF)
FetchContent_Declare(GTest
  GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON
  FIND_PACKAGE_ARGS)
FetchContent_MakeAvailable(GTest)

file(GLOB engine_tests CONFIGURE_DEPENDS engine/*.cc engine/*.cu)
shardwood_select_sources(engine_tests)
add_executable(engine_tests ${engine_tests})
target_link_libraries(engine_tests PRIVATE shardwood_engine GTest::gtest_main)
add_test(NAME engine COMMAND engine_tests)

# It measures, and so is no test. docs/performance.md says how to run it.
add_executable(queueing_cost EXCLUDE_FROM_ALL ../bench/queueing_cost.cc)
target_link_libraries(queueing_cost PRIVATE shardwood_engine)

# These tests link libshardwood.so, and are written against the C++ interface of XGBoost 3.4.
if(native_release STREQUAL 3_4)
  file(GLOB host_tests CONFIGURE_DEPENDS xgboost/*.cc)
  add_executable(host_tests ${host_tests})
  target_link_libraries(host_tests PRIVATE
    shardwood xgboost_headers_3_4 ${XGBOOST_LIBRARY} GTest::gtest_main)
  add_test(NAME host COMMAND host_tests)
  # The loader looks for XGBoost's soname, and wheels ship no file of that name.
  set_tests_properties(host PROPERTIES ENVIRONMENT LD_PRELOAD=${XGBOOST_LIBRARY})
endif()
