# Programs that are made of generators.

# Builds <namespace><target>, unless a package from a build for the host has it. A source that ends in .py is run.
function(add_halide_generator target)
    cmake_parse_arguments(ARG "" "PACKAGE_NAME;PACKAGE_NAMESPACE;EXPORT_FILE;PYSTUB" "SOURCES;LINK_LIBRARIES" ${ARGN})
    if (ARG_PYSTUB)
        message(FATAL_ERROR "Kallitype has no PYSTUB. Write the generator in Python, or use PYTHON_EXTENSION.")
    endif ()
    _kallitype_default(ARG_PACKAGE_NAME "${PROJECT_NAME}-halide_generators")
    _kallitype_default(ARG_PACKAGE_NAMESPACE "${PROJECT_NAME}::halide_generators::")
    _kallitype_default(ARG_EXPORT_FILE "${PROJECT_BINARY_DIR}/cmake/${ARG_PACKAGE_NAME}-config.cmake")
    set(sources ${ARG_SOURCES} ${ARG_UNPARSED_ARGUMENTS})

    if (CMAKE_CROSSCOMPILING OR DEFINED ${ARG_PACKAGE_NAME}_ROOT OR ${ARG_PACKAGE_NAME}_DIR)
        find_package(${ARG_PACKAGE_NAME} QUIET CONFIG NO_CMAKE_FIND_ROOT_PATH)
    endif ()
    if (TARGET ${ARG_PACKAGE_NAMESPACE}${target})
        set(${ARG_PACKAGE_NAME}_FOUND TRUE PARENT_SCOPE)
        return()
    endif ()
    set(${ARG_PACKAGE_NAME}_FOUND FALSE PARENT_SCOPE)

    if (sources MATCHES "\\.py$")
        get_filename_component(script "${sources}" ABSOLUTE)
        add_custom_target(${target})
        set_property(TARGET ${target} PROPERTY KALLITYPE_SCRIPT "${script}")
        return()
    endif ()

    _kallitype_add_program(${target} ${sources})
    target_link_libraries(${target} PRIVATE Halide::Generator ${ARG_LINK_LIBRARIES})
    add_executable(${ARG_PACKAGE_NAMESPACE}${target} ALIAS ${target})
    if (NOT Halide_NO_DEFAULT_FLAGS AND CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
        # It runs once, and nearly all of that time is in the compiler's library.
        target_compile_options(${target} PRIVATE -O0)
    endif ()

    if (NOT TARGET ${ARG_PACKAGE_NAME})
        add_custom_target(${ARG_PACKAGE_NAME})
        file(WRITE "${ARG_EXPORT_FILE}" "")
    endif ()
    add_dependencies(${ARG_PACKAGE_NAME} ${target})
    export(TARGETS ${target} NAMESPACE ${ARG_PACKAGE_NAMESPACE} APPEND FILE "${ARG_EXPORT_FILE}")
endfunction()

macro(_kallitype_default variable value)
    if (NOT ${variable})
        set(${variable} "${value}")
    endif ()
endmacro()

# An executable that has the compiler, whichever of the two packages the project asked for.
function(_kallitype_add_program target)
    get_property(prefix GLOBAL PROPERTY Kallitype_PREFIX)
    find_package(Halide REQUIRED QUIET CONFIG PATHS "${prefix}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
    add_executable(${target} ${ARGN})
    target_link_libraries(${target} PRIVATE Halide::Halide)
endfunction()

# Adds the rule that makes the OUTPUTS by running the program `from` with the WORDS.
function(_kallitype_generate from)
    cmake_parse_arguments(ARG "" "" "OUTPUTS;WORDS;DEPENDS" ${ARGN})
    if (NOT TARGET ${from} AND TARGET ${PROJECT_NAME}::halide_generators::${from})
        set(from ${PROJECT_NAME}::halide_generators::${from})
    elseif (NOT TARGET ${from})
        message(FATAL_ERROR "FROM names ${from}, which is no target. Add it first, with add_halide_generator.")
    endif ()
    get_property(script TARGET ${from} PROPERTY KALLITYPE_SCRIPT)
    set(program ${from})
    if (script)
        find_package(Python REQUIRED COMPONENTS Interpreter)
        set(program ${Halide_PYTHON_LAUNCHER} "${Python_EXECUTABLE}" "${script}")
    endif ()
    add_custom_command(OUTPUT ${ARG_OUTPUTS} COMMAND ${program} -o . ${ARG_WORDS}
        DEPENDS ${from} ${script} ${ARG_DEPENDS} VERBATIM)
endfunction()

# Sets `out` to a program with no generators, which can still write a runtime.
function(_kallitype_runtime_writer out)
    if (NOT TARGET kallitype_runtime_writer)
        # All of it is the `main` that the generators share, but CMake wants a source.
        file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/kallitype_runtime_writer.cpp" CONTENT "")
        _kallitype_add_program(kallitype_runtime_writer EXCLUDE_FROM_ALL
            "${CMAKE_CURRENT_BINARY_DIR}/kallitype_runtime_writer.cpp")
        target_link_libraries(kallitype_runtime_writer PRIVATE Halide::Generator)
    endif ()
    set(${out} kallitype_runtime_writer PARENT_SCOPE)
endfunction()
