# The tests build consumer/ against an installation. This gives its source the warnings and the linter.
add_library(install_consumer OBJECT consumer/main.c)
target_link_libraries(install_consumer PRIVATE devtrace_header)
