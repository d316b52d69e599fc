# The component `wheel`: what only the wheel holds. pyproject.toml has the rest.

# A copy in place of the link would be a second simulator, for a program that opens both names. This
# library is empty and needs the first, where dlsym then finds everything.
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int Nothing;\n")
add_library(sim_alias SHARED "${CMAKE_CURRENT_BINARY_DIR}/empty.c")
target_link_libraries(sim_alias PRIVATE sim)
target_link_options(sim_alias PRIVATE LINKER:--no-as-needed)
set_target_properties(
  sim_alias PROPERTIES OUTPUT_NAME cuda LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
                       INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS sim_alias LIBRARY DESTINATION lib/devtrace/sim COMPONENT wheel EXCLUDE_FROM_ALL)
if(DEVTRACE_BUNDLE_FROM)
  # conda's compiler adds its own folder.
  add_custom_command(TARGET sim_alias POST_BUILD VERBATIM
    COMMAND "${DEVTRACE_BUNDLE_FROM}/bin/patchelf" --set-rpath "$ORIGIN" "$<TARGET_FILE:sim_alias>")
endif()

# Beside the environment's bin/, where man and bash-completion look.
install(DIRECTORY "${PROJECT_BINARY_DIR}/share" DESTINATION "${SKBUILD_DATA_DIR}" COMPONENT wheel
        EXCLUDE_FROM_ALL)
