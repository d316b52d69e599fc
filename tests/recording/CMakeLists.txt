add_executable(workload workload.c host_habits.c)
target_link_libraries(workload PRIVATE sim devtrace_header Threads::Threads)
devtrace_nvcc("${CMAKE_CURRENT_BINARY_DIR}/workload.ptx" workload.cu -ptx -arch=compute_75)
devtrace_embed(workload workload_ptx "${CMAKE_CURRENT_BINARY_DIR}/workload.ptx")

add_executable(static_program static_program.c)
target_link_options(static_program PRIVATE -static)
if(DEVTRACE_SANITIZE)
  set_target_properties(static_program PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
target_compile_options(workload PRIVATE -fno-optimize-sibling-calls)

# A test builds this in a folder of its own. The target only tells the linter how to read it.
add_library(personal OBJECT EXCLUDE_FROM_ALL personal.c)
target_link_libraries(personal PRIVATE devtrace_header)
