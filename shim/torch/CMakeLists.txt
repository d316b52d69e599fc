# The layer's C files are part of the shim. Its Python package goes where the shim looks for it.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" devtrace_torch/*.py)
foreach(module IN LISTS modules)
  set(copy "${PROJECT_BINARY_DIR}/lib/devtrace/python/${module}")
  add_custom_command(
    OUTPUT "${copy}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_CURRENT_SOURCE_DIR}/${module}" "${copy}"
    DEPENDS "${module}"
    VERBATIM)
  list(APPEND copies "${copy}")
endforeach()
add_custom_target(shim_python DEPENDS ${copies})
add_dependencies(shim shim_python)
