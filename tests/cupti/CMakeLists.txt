# A stand-in for CUPTI, and programs that meet it.
add_library(cupti_double MODULE double.c)
set_target_properties(
  cupti_double PROPERTIES OUTPUT_NAME cupti C_VISIBILITY_PRESET default
                          LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/double")
target_link_libraries(cupti_double PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS})

add_executable(cupti_scenarios scenarios.c ../faults/scenarios.c)
target_compile_options(cupti_scenarios PRIVATE -O0 -g)
target_link_libraries(cupti_scenarios PRIVATE fault_support)
