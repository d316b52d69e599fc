# devtrace_add_test(NAME name COMMAND program [argument...] [BASELINE file]
#                   [SIM] [SIM_SPEC spec] [REQUIRE_GPU] [MAY_FAIL] [WORKING_DIRECTORY folder]
#                   [PORTABLE] [IGNORE what...] [IGNORE_KERNELS pattern...] [BUDGET what...])
#
# Adds a test that traces the command and compares the trace with a committed baseline, by default
# NAME.baseline in the current source folder. `DEVTRACE_ACCEPT=1 ctest` writes the baseline instead.
# With no GPU and no SIM the test is skipped, unless REQUIRE_GPU or DEVTRACE_REQUIRE_GPU is set.
include_guard(GLOBAL)
cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

function(devtrace_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "SIM;REQUIRE_GPU;MAY_FAIL;PORTABLE"
                        "NAME;BASELINE;SIM_SPEC;WORKING_DIRECTORY"
                        "COMMAND;IGNORE;IGNORE_KERNELS;BUDGET")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "devtrace_add_test: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "devtrace_add_test: no value for ${arg_KEYWORDS_MISSING_VALUES}")
  elseif(NOT DEFINED arg_NAME OR NOT DEFINED arg_COMMAND)
    message(FATAL_ERROR "devtrace_add_test needs NAME and COMMAND")
  endif()
  if(NOT DEFINED arg_BASELINE)
    set(arg_BASELINE "${arg_NAME}.baseline")
  endif()
  if(NOT DEFINED arg_WORKING_DIRECTORY)
    set(arg_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  cmake_path(ABSOLUTE_PATH arg_BASELINE NORMALIZE)
  if(DEFINED arg_SIM_SPEC)
    set(arg_SIM TRUE)
  endif()
  if(DEVTRACE_REQUIRE_GPU)
    set(arg_REQUIRE_GPU TRUE)
  endif()

  # Each word has a prefix that says whose it is, which also hides it from cmake's own options.
  set(words "")
  list(GET arg_COMMAND 0 program)
  foreach(word IN LISTS arg_COMMAND)
    if(words STREQUAL "" AND TARGET "${program}")
      set(word "$<TARGET_FILE:${program}>")
    endif()
    string(REPLACE ";" "\\;" word "${word}")
    list(APPEND words "command:${word}")
  endforeach()
  if(arg_PORTABLE)
    list(APPEND words "rules:--portable")
  endif()
  list(TRANSFORM arg_IGNORE PREPEND "rules:--ignore=")
  list(TRANSFORM arg_IGNORE_KERNELS PREPEND "rules:--ignore-kernel=")
  list(TRANSFORM arg_BUDGET PREPEND "budgets:--budget=")

  add_test(
    NAME "${arg_NAME}"
    COMMAND "${CMAKE_COMMAND}" "-Ddevtrace=$<TARGET_FILE:devtrace::devtrace>"
            "-Dbaseline=${arg_BASELINE}"
            "-Dtrace=${CMAKE_CURRENT_BINARY_DIR}/devtrace-traces/${arg_NAME}.db"
            "-Dsimulate=${arg_SIM}" "-Dspec=${arg_SIM_SPEC}" "-Drequire_gpu=${arg_REQUIRE_GPU}"
            "-Dmay_fail=${arg_MAY_FAIL}"
            -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/DevtraceRunTest.cmake"
            -- ${words} ${arg_IGNORE} ${arg_IGNORE_KERNELS} ${arg_BUDGET}
    WORKING_DIRECTORY "${arg_WORKING_DIRECTORY}")
  set_tests_properties("${arg_NAME}" PROPERTIES LABELS devtrace SKIP_REGULAR_EXPRESSION
                                                "^devtrace: test skipped: ")
endfunction()

cmake_policy(POP)
