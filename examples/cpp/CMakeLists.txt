# Sharpens a photo with a library that a C++ generator writes. Nothing in this project is particular to Kallitype.
#
#   cmake -S examples/cpp -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/demo in.png out.png
cmake_minimum_required(VERSION 3.22)
project(demo CXX)

find_package(Halide REQUIRED)
add_halide_generator(sharpen_generator SOURCES sharpen_generator.cpp)
add_halide_library(sharpen FROM sharpen_generator AUTOSCHEDULER Halide::Adams2019)

add_executable(demo main.cpp)
target_link_libraries(demo PRIVATE sharpen Halide::ImageIO)
