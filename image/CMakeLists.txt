# The decompressors are linked statically and hidden, so that the shim needs no other library at
# run time and cannot take the place of its host's own copies.
find_library(DEVTRACE_ZSTD_ARCHIVE libzstd.a REQUIRED)
find_library(DEVTRACE_LZ4_ARCHIVE liblz4.a REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(image STATIC ${sources})
target_link_libraries(image PRIVATE "${DEVTRACE_ZSTD_ARCHIVE}" "${DEVTRACE_LZ4_ARCHIVE}")
target_link_options(image INTERFACE "LINKER:--exclude-libs=libzstd.a:liblz4.a")
