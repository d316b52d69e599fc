# A program that `devtrace diff` is tested on, and a copy of it at another path with moved lines.
add_compile_options(-O2 -g)

add_library(cublas_stand_in SHARED library.c)
target_link_libraries(cublas_stand_in PRIVATE sim)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS looper.c)
file(READ looper.c source)
string(REPLACE ";\n" ";\n\n\n" source "${source}")
file(CONFIGURE OUTPUT elsewhere/looper.c CONTENT "@source@" @ONLY)

add_executable(looper looper.c)
add_executable(looper_moved "${CMAKE_CURRENT_BINARY_DIR}/elsewhere/looper.c")
foreach(program IN ITEMS looper looper_moved)
  target_link_libraries(${program} PRIVATE fault_support cublas_stand_in)
endforeach()
