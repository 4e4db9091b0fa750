# The tests of the C++ interface. python/tests/test_cpp.py builds and runs them.
cmake_minimum_required(VERSION 3.22)
project(tests CXX)
enable_testing()

find_package(Halide REQUIRED COMPONENTS PNG JPEG)
add_compile_options(-Wall -Wextra -Werror)
# An imported target's headers count as the system's, whose warnings are not shown.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)

add_library(test_main OBJECT main.cpp)
add_library(filters OBJECT filters.cpp)
target_link_libraries(filters PRIVATE Halide::Halide)

add_executable(just_in_time language.cpp hooks.cpp generators.cpp standard.cpp)
target_link_libraries(just_in_time PRIVATE test_main filters Halide::Halide)
set_property(TARGET just_in_time PROPERTY ENABLE_EXPORTS ON)
add_test(NAME just_in_time COMMAND just_in_time)

add_halide_generator(generator SOURCES $<TARGET_OBJECTS:filters>)
add_halide_runtime(runtime)
set(common FROM generator USE_RUNTIME runtime)
add_halide_library(scale ${common} REGISTRATION scale_registration)
add_halide_library(scale_automatic ${common} GENERATOR scale AUTOSCHEDULER Halide::Mullapudi2016)
add_halide_library(scale_for_any_processor ${common} GENERATOR scale TARGETS host cmake)
add_halide_library(scale_in_c ${common} GENERATOR scale C_BACKEND)
add_halide_library(scale_traced ${common} GENERATOR scale PARAMS traced=true)
add_halide_library(negate ${common} GENERATOR scale NAMESPACE signs FEATURES c_plus_plus_name_mangling PARAMS sign=minus)
add_halide_library(pointers ${common} NAMESPACE signs FEATURES c_plus_plus_name_mangling)
add_halide_library(pointers_for_any_processor ${common} GENERATOR pointers TARGETS host-no_bounds_query cmake)
add_halide_library(square_gradient ${common} GENERATOR square GRADIENT_DESCENT)

add_executable(ahead_of_time libraries.cpp buffers.cpp image_files.cpp)
target_link_libraries(ahead_of_time PRIVATE test_main Halide::ImageIO
    scale scale_automatic scale_for_any_processor scale_in_c scale_traced negate square_gradient
    pointers pointers_for_any_processor)
add_test(NAME ahead_of_time COMMAND ahead_of_time)

add_executable(run_scale ${scale_registration})
target_link_libraries(run_scale PRIVATE Halide::RunGenMain scale)
