# find_package(Halide): the compiler as a library, and all of HalideHelpers. See docs/cpp.md.

include("${CMAKE_CURRENT_LIST_DIR}/../HalideHelpers/HalideHelpersConfig.cmake")

foreach (_kallitype_component IN LISTS Halide_FIND_COMPONENTS)
    string(TOUPPER "${_kallitype_component}" _kallitype_package)
    if (_kallitype_component STREQUAL "shared" OR _kallitype_component STREQUAL "Halide" OR
        TARGET ${_kallitype_package}::${_kallitype_package})
        set(Halide_${_kallitype_component}_FOUND TRUE)
    elseif (Halide_FIND_REQUIRED_${_kallitype_component})
        set(Halide_FOUND FALSE)
        set(Halide_NOT_FOUND_MESSAGE "Kallitype cannot give the component ${_kallitype_component}. \
It has shared, and PNG and JPEG if their libraries are installed.")
        return()
    endif ()
endforeach ()

set(Halide_ENABLE_EXCEPTIONS ON)
set(Halide_ENABLE_RTTI ON)
set(WITH_AUTOSCHEDULERS ON)

# CMake also finds Halide's own wheel through the PATH, and does not say so.
include(FindPackageMessage)
find_package_message(Halide "Found Halide: Kallitype, in ${Kallitype_PREFIX}" "[${Kallitype_PREFIX}]")

if (TARGET Halide::Halide)
    return()
endif ()

add_library(Halide::Halide SHARED IMPORTED)
set_target_properties(Halide::Halide PROPERTIES
    IMPORTED_LOCATION "${Kallitype_PREFIX}/lib/libkallitype.so"
    IMPORTED_SONAME libkallitype.so
    INTERFACE_LINK_LIBRARIES "Halide::Tools;Threads::Threads")

_kallitype_add_main(Halide::Generator GenGen Halide::Halide)
if (TARGET kallitype_GenGen AND CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options(kallitype_GenGen PRIVATE -O0)
endif ()

# Kallitype's own autoscheduler answers to each name, so the files are only placeholders.
foreach (_kallitype_name Adams2019 Anderson2021 Li2018 Mullapudi2016)
    set(_kallitype_file "${CMAKE_BINARY_DIR}/CMakeFiles/autoschedule_${_kallitype_name}.so")
    file(CONFIGURE OUTPUT "${_kallitype_file}" CONTENT "")
    add_library(Halide::${_kallitype_name} MODULE IMPORTED)
    set_target_properties(Halide::${_kallitype_name} PROPERTIES IMPORTED_LOCATION "${_kallitype_file}")
endforeach ()
