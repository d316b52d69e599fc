devtrace_unit_tests(base)
