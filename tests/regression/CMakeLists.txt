# The engine's regression tests. After a change that is meant to alter its calls:
#   DEVTRACE_ACCEPT=1 ctest --test-dir build -R regression/
include("${PROJECT_SOURCE_DIR}/cmake/DevtraceTests.cmake")

set(short_run train --limit 40 --batch 8 --epochs 2)

devtrace_add_test(NAME regression/train BASELINE train.baseline SIM COMMAND ${short_run})
devtrace_add_test(NAME regression/amp BASELINE amp.baseline SIM COMMAND ${short_run} --amp --mixup)
devtrace_add_test(NAME regression/two-gpus BASELINE two-gpus.baseline SIM
                  COMMAND ${short_run} --gpus 2)
devtrace_add_test(NAME regression/head-on-cpu BASELINE head-on-cpu.baseline SIM MAY_FAIL
                  COMMAND ${short_run} --fault head-on-cpu)
