add_library(engine_test_support STATIC support.c)
target_link_libraries(engine_test_support PUBLIC engine PkgConfig::cmocka)
target_compile_definitions(engine_test_support PRIVATE
                           SIMULATOR="$<TARGET_FILE:sim>")
add_dependencies(engine_test_support sim)

devtrace_unit_tests(engine_test_support)
