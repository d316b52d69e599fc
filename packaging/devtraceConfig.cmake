# find_package(devtrace) gives the targets devtrace::devtrace (the command), devtrace::header
# (devtrace.h) and devtrace::shim (the library to preload), and the functions of DevtraceTests.cmake.
include("${CMAKE_CURRENT_LIST_DIR}/devtraceTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/DevtraceTests.cmake")
