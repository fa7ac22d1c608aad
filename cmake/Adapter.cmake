# An adapter is the code in plugin/xgboost/, compiled against one release's headers. The Python
# package and libshardwood.so link the same objects.

# Defines, once for each release:
#   xgboost_headers_<release>          what it takes to compile against that release
#   shardwood_adapter_<release>        the adapter's objects
#   shardwood_check_statics_<release>  fails if they hold a copy of a variable of XGBoost's
function(shardwood_add_adapter release)
  set(adapter shardwood_adapter_${release})
  if(TARGET ${adapter})
    return()
  endif()

  shardwood_find_source(${release} source_dir)
  add_library(xgboost_headers_${release} INTERFACE)
  target_include_directories(xgboost_headers_${release} SYSTEM INTERFACE
    ${source_dir} ${source_dir}/include ${source_dir}/dmlc-core/include)
  target_compile_definitions(xgboost_headers_${release} INTERFACE DMLC_LOG_CUSTOMIZE=1)

  file(GLOB sources CONFIGURE_DEPENDS plugin/xgboost/common/*.cc plugin/xgboost/v${release}/*.cc)
  add_library(${adapter} OBJECT EXCLUDE_FROM_ALL ${sources})
  # XGBoost's headers take most of a source's time, so several sources share one compilation.
  set_target_properties(${adapter} PROPERTIES
    CXX_VISIBILITY_PRESET hidden UNITY_BUILD ${SHARDWOOD_UNITY} UNITY_BUILD_BATCH_SIZE 12)
  target_include_directories(${adapter} PRIVATE include plugin/xgboost/v${release})
  target_link_libraries(${adapter} PRIVATE shardwood_engine xgboost_headers_${release})

  set(script ${PROJECT_SOURCE_DIR}/cmake/check_statics.cmake)
  set(stamp ${PROJECT_BINARY_DIR}/statics_${release}.checked)
  add_custom_command(OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:${adapter}>" -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    DEPENDS ${script} ${adapter} $<TARGET_OBJECTS:${adapter}> VERBATIM)
  add_custom_target(shardwood_check_statics_${release} DEPENDS ${stamp})
endfunction()

# Defines the shared library `name`: one release's adapter and the engine. The caller links it with
# something that defines XGBoost's symbols.
function(shardwood_add_library name release)
  shardwood_add_adapter(${release})
  add_library(${name} SHARED $<TARGET_OBJECTS:shardwood_adapter_${release}>)
  add_dependencies(${name} shardwood_check_statics_${release})
  # The whole archive, because the engine holds C functions that only users call.
  target_link_libraries(${name} PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,shardwood_engine>)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  target_link_options(${name} PRIVATE
    LINKER:--no-undefined LINKER:--build-id LINKER:--version-script=${exports})
  set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
endfunction()
