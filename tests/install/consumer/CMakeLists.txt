# A user's project, built against an installed devtrace.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

find_package(devtrace 0.1 REQUIRED)

add_executable(consumer main.c)
target_compile_options(consumer PRIVATE -g)
target_link_libraries(consumer PRIVATE devtrace::header ${CMAKE_DL_LIBS})

file(GENERATE OUTPUT targets.json
     CONTENT [=[["$<TARGET_FILE:devtrace::devtrace>", "$<TARGET_FILE:devtrace::shim>"]]=])

enable_testing()
devtrace_add_test(NAME compared COMMAND consumer SIM)
