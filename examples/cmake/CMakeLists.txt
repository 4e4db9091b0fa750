# Builds a C program with a pipeline from a Python generator. The Python that it finds must have Kallitype.
#
#   cmake -S examples/cmake -B build && cmake --build build && build/demo
cmake_minimum_required(VERSION 3.18)
project(demo C)

include(Kallitype.cmake)
add_kallitype_library(blur FROM blur_generator.py PARAMS radius=2)
add_kallitype_library(blur_in_c FROM blur_generator.py GENERATOR blur C_BACKEND)

add_executable(demo main.c)
target_link_libraries(demo PRIVATE blur blur_in_c)
