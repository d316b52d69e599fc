add_library(compare_support STATIC support.c)
target_link_libraries(compare_support PUBLIC analyzer PkgConfig::cmocka)
devtrace_unit_tests(compare_support)
