# A driver that crashes, in a folder that a test puts on LD_LIBRARY_PATH.
add_library(crashing_driver MODULE crashing_driver.c)
set_target_properties(
  crashing_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
                             LIBRARY_OUTPUT_DIRECTORY "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/crashing")
target_link_libraries(crashing_driver PRIVATE cuda_headers)
