# The target shardwood_python builds what a wheel holds: for each release, libshardwood_<release>.so
# and its bridge. write_bridge.cmake says what a bridge is. None of them links against XGBoost.

add_custom_target(shardwood_python)

foreach(release IN LISTS xgboost_releases)
  set(library shardwood_${release})
  set(bridge shardwood_bridge_${release})
  shardwood_add_library(${library} ${release})

  set(script ${PROJECT_SOURCE_DIR}/cmake/write_bridge.cmake)
  set(source ${PROJECT_BINARY_DIR}/${bridge}.cc)
  set(objects $<TARGET_OBJECTS:shardwood_adapter_${release}>)
  add_custom_command(OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DOUTPUT=${source}
            "-DOBJECTS=${objects};$<TARGET_FILE:shardwood_engine>" -P ${script}
    DEPENDS ${script} shardwood_engine shardwood_adapter_${release} ${objects} VERBATIM)
  add_library(${bridge} SHARED ${source})

  target_link_libraries(${library} PRIVATE ${bridge})
  # Every symbol is bound when the library is loaded, so none can turn out to be missing later.
  target_link_options(${library} PRIVATE LINKER:-z,now)
  set_target_properties(${library} PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

  add_dependencies(shardwood_python ${library})
  install(TARGETS ${library} ${bridge}
          LIBRARY DESTINATION shardwood COMPONENT python EXCLUDE_FROM_ALL)
endforeach()

# Python looks for these beside the package, not in it.
install(FILES python-package/shardwood.pth python-package/_shardwood_startup.py
        DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
