# The Python packages go where the shim looks for its own: `devtrace`, which users import, and the
# PyTorch layer's `devtrace_torch`.
foreach(package IN ITEMS python/devtrace shim/torch/devtrace_torch)
  cmake_path(GET package FILENAME name)
  file(GLOB modules CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${package}/*.py")
  foreach(module IN LISTS modules)
    cmake_path(GET module FILENAME file)
    set(copy "${PROJECT_BINARY_DIR}/lib/devtrace/python/${name}/${file}")
    add_custom_command(
      OUTPUT "${copy}"
      COMMAND "${CMAKE_COMMAND}" -E copy "${module}" "${copy}"
      DEPENDS "${module}"
      VERBATIM)
    list(APPEND copies "${copy}")
  endforeach()
endforeach()
add_custom_target(shim_python DEPENDS ${copies})
add_dependencies(shim shim_python)
