find_package(ZLIB REQUIRED)

# The engine is there to be traced, so its stacks keep every caller and every line in any build type.
add_compile_options(-g -fno-optimize-sibling-calls)

add_library(engine STATIC
  batch.c checkpoint.c console.c dataset.c devices.c driver.c faults.c files.c gpu.c half.c idx.c
  layers.c model.c ops_cpu.c ops_gpu.c optimizer.c options.c progress.c random.c replica.c scaler.c
  team.c tensor.c trainer.c)
target_link_libraries(engine PUBLIC base kernels cuda_headers devtrace_header ZLIB::ZLIB m
                      ${CMAKE_DL_LIBS})
set_source_files_properties(ops_cpu.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

add_executable(train main.c)
target_link_libraries(train PRIVATE engine)
