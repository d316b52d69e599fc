file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)
add_library(shim SHARED ${sources})
set_target_properties(shim PROPERTIES OUTPUT_NAME devtrace)
target_link_libraries(shim PRIVATE journal image devtrace_header cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
# Bound at load, since parts of it run in signal handlers; and never unloaded, since it leaves
# handlers behind.
target_link_options(shim PRIVATE LINKER:-z,now,-z,nodelete,-z,noexecstack,--no-undefined
                    LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions)
