include("${CMAKE_CURRENT_LIST_DIR}/../Halide/HalideConfigVersion.cmake")
