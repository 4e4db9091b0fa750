# Kallitype has the interface of Halide 21, and accepts a project that asks for that or an earlier one.
set(PACKAGE_VERSION 21.0.0)

if (PACKAGE_FIND_VERSION VERSION_LESS_EQUAL PACKAGE_VERSION)
    set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif ()
if (PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
    set(PACKAGE_VERSION_EXACT TRUE)
endif ()
