# A Python module whose functions are libraries that were added with PYTHON_EXTENSION.

function(add_halide_python_extension_library target)
    cmake_parse_arguments(ARG "" MODULE_NAME HALIDE_LIBRARIES ${ARGN})
    _kallitype_default(ARG_MODULE_NAME ${target})
    set(sources)
    set(functions)
    foreach (library IN LISTS ARG_HALIDE_LIBRARIES)
        get_property(source TARGET ${library} PROPERTY KALLITYPE_PYTHON_SOURCE)
        get_property(function TARGET ${library} PROPERTY KALLITYPE_FUNCTION)
        if (NOT source)
            message(FATAL_ERROR "${library} must be added with PYTHON_EXTENSION to be a part of ${target}")
        endif ()
        string(REGEX REPLACE ".*::" "" function ${function})
        list(APPEND sources "${source}")
        string(APPEND functions "X(${function}) ")
    endforeach ()
    set_source_files_properties(${sources} PROPERTIES GENERATED ON
        COMPILE_DEFINITIONS HALIDE_PYTHON_EXTENSION_OMIT_MODULE_DEFINITION)

    set(module ${target}_module)
    _kallitype_runtime_writer(writer)
    _kallitype_generate(${writer} OUTPUTS ${module}.py.cpp WORDS -r ${module} -e python_extension target=host)
    set_source_files_properties(${module}.py.cpp PROPERTIES COMPILE_DEFINITIONS
        "HALIDE_PYTHON_EXTENSION_MODULE_NAME=${ARG_MODULE_NAME};HALIDE_PYTHON_EXTENSION_FUNCTIONS=${functions}")

    find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
    Python_add_library(${target} MODULE WITH_SOABI ${module}.py.cpp ${sources})
    target_link_libraries(${target} PRIVATE ${ARG_HALIDE_LIBRARIES})
    set_property(TARGET ${target} PROPERTY OUTPUT_NAME ${ARG_MODULE_NAME})
endfunction()
