# find_package(HalideHelpers): all that a build needs but the compiler, so also for one that cross-compiles.

cmake_policy(PUSH)
cmake_policy(VERSION 3.22)

get_filename_component(Kallitype_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
# A function may be called in a folder that does not see that variable.
set_property(GLOBAL PROPERTY Kallitype_PREFIX "${Kallitype_PREFIX}")

include("${CMAKE_CURRENT_LIST_DIR}/Targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Generators.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Libraries.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/PythonExtensions.cmake")

if (NOT Halide_RUNTIME_NO_THREADS)
    find_package(Threads QUIET)
endif ()
find_package(PNG QUIET)
find_package(JPEG QUIET)

# Defines `name`, which gives a program the `main` of share/tools/<source>.cpp unless it has its own.
function(_kallitype_add_main name source)
    add_library(${name} INTERFACE IMPORTED)
    target_link_libraries(${name} INTERFACE kallitype_${source} ${ARGN})
    if (CMAKE_CXX_COMPILER_LOADED AND NOT TARGET kallitype_${source})
        add_library(kallitype_${source} STATIC EXCLUDE_FROM_ALL "${Kallitype_PREFIX}/share/tools/${source}.cpp")
        target_link_libraries(kallitype_${source} PRIVATE ${ARGN})
    endif ()
endfunction()

if (NOT TARGET Halide::Runtime)
    add_library(Halide::Runtime INTERFACE IMPORTED)
    target_include_directories(Halide::Runtime INTERFACE "${Kallitype_PREFIX}/include")

    add_library(Halide::Tools INTERFACE IMPORTED)
    target_link_libraries(Halide::Tools INTERFACE Halide::Runtime)
    if (CMAKE_CXX_COMPILER_LOADED)
        target_compile_features(Halide::Runtime INTERFACE cxx_std_17)
    endif ()

    add_library(Halide::ThreadPool INTERFACE IMPORTED)
    target_link_libraries(Halide::ThreadPool INTERFACE Halide::Tools $<TARGET_NAME_IF_EXISTS:Threads::Threads>)

    add_library(Halide::ImageIO INTERFACE IMPORTED)
    target_link_libraries(Halide::ImageIO INTERFACE Halide::Tools)
    foreach (_kallitype_codec PNG JPEG)
        if (TARGET ${_kallitype_codec}::${_kallitype_codec})
            target_link_libraries(Halide::ImageIO INTERFACE ${_kallitype_codec}::${_kallitype_codec})
        else ()
            target_compile_definitions(Halide::ImageIO INTERFACE HALIDE_NO_${_kallitype_codec})
        endif ()
    endforeach ()

    _kallitype_add_main(Halide::RunGenMain RunGenMain Halide::ImageIO)
endif ()

cmake_policy(POP)
