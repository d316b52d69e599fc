# The public header. Its users write #include <devtrace.h>, as they do once it is installed.
configure_file(devtrace.h "${PROJECT_BINARY_DIR}/include/devtrace.h" COPYONLY)

add_library(devtrace_header INTERFACE)
target_include_directories(devtrace_header INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
