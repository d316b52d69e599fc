# The .deb, for the release of Debian or Ubuntu that builds it: cpack --config build/CPackConfig.cmake

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "records a program's CUDA calls and names its first bad event")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "devtrace shows, from one ordinary run, the call that caused a GPU error,
the buffer involved and the line that created that buffer.")
set(CPACK_PACKAGE_CONTACT "unspecified" CACHE STRING "The Maintainer field of the .deb")
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
                                                GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The shim opens it at run time, where dpkg-shlibdeps cannot see.
set(CPACK_DEBIAN_PACKAGE_DEPENDS libunwind8)
include(CPack)
