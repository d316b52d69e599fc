set(images "${PROJECT_BINARY_DIR}/tests/sim")
set(native -gencode=arch=compute_75,code=sm_75)
devtrace_nvcc("${images}/kernels.ptx" kernels.cu -ptx -arch=compute_75)
devtrace_nvcc("${images}/kernels.fatbin" kernels.cu -fatbin -arch=sm_75)
devtrace_nvcc("${images}/lineinfo.cubin" kernels.cu -cubin -lineinfo ${native})
devtrace_nvcc("${images}/sm_75.fatbin" kernels.cu -fatbin ${native})
add_custom_target(sim_test_images DEPENDS "${images}/kernels.ptx" "${images}/kernels.fatbin"
                  "${images}/lineinfo.cubin" "${images}/sm_75.fatbin")

add_library(sim_fixture STATIC fixture.c)
add_dependencies(sim_fixture sim_test_images)
target_compile_definitions(sim_fixture PUBLIC IMAGES="${images}/")
target_link_libraries(sim_fixture PUBLIC sim Threads::Threads PRIVATE PkgConfig::cmocka)
devtrace_unit_tests(sim_fixture sim_spec base)

# For tests/system/test_simulator.py. NVIDIA's wheels keep the runtime in lib/.
devtrace_nvcc("${images}/runtime_program" runtime_program.cu "-L${DEVTRACE_CUDA_INCLUDE}/../lib")
add_custom_target(sim_runtime_program ALL DEPENDS "${images}/runtime_program")
