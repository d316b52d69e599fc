cmake_minimum_required(VERSION 3.22)
project(devtrace VERSION 0.1.0 LANGUAGES C ASM)

option(DEVTRACE_TESTS "Build the tests" ON)
option(DEVTRACE_WERROR "Treat compiler warnings as errors" OFF)
set(DEVTRACE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The build tree has the layout of the installed tree.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

include_directories("${PROJECT_SOURCE_DIR}")
add_compile_definitions(_GNU_SOURCE DEVTRACE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wno-missing-field-initializers)
if(DEVTRACE_WERROR)
  add_compile_options(-Werror)
endif()
if(DEVTRACE_SANITIZE)
  add_compile_options(-fsanitize=${DEVTRACE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${DEVTRACE_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/Cuda.cmake)

add_subdirectory(base)
add_subdirectory(image)
add_subdirectory(shim/include)
add_subdirectory(sim/ptx)

if(DEVTRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
