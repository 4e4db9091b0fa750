# Static libraries that generators write.

function(add_halide_library target)
    # Each option that asks for one more file, with the file's kind and its ending.
    set(extras
        ASSEMBLY assembly .s
        BITCODE bitcode .bc
        COMPILER_LOG compiler_log .halide_compiler_log
        CONCEPTUAL_STMT conceptual_stmt .conceptual.stmt
        CONCEPTUAL_STMT_HTML conceptual_stmt_html .conceptual.stmt.html
        C_SOURCE c_source .halide_generated.cpp
        FEATURIZATION featurization .featurization
        FUNCTION_INFO_HEADER function_info_header .function_info.h
        HEADER c_header .h
        HLPIPE hlpipe .hlpipe
        LLVM_ASSEMBLY llvm_assembly .ll
        PYTHON_EXTENSION python_extension .py.cpp
        PYTORCH_WRAPPER pytorch_wrapper .pytorch.h
        REGISTRATION registration .registration.cpp
        SCHEDULE schedule .schedule.h
        STMT stmt .stmt
        STMT_HTML stmt_html .stmt.html)
    set(extra_options ${extras})
    list(FILTER extra_options INCLUDE REGEX "^[A-Z]")
    set(features_by_triple ${ARGN})
    list(FILTER features_by_triple INCLUDE REGEX "^FEATURES\\[")
    cmake_parse_arguments(ARG "C_BACKEND;GRADIENT_DESCENT;NO_THREADS;NO_DL_LIBS"
        "FROM;GENERATOR;FUNCTION_NAME;NAMESPACE;USE_RUNTIME;AUTOSCHEDULER;${extra_options}"
        "PARAMS;DEPENDS;TARGETS;FEATURES;PLUGINS;${features_by_triple}" ${ARGN})
    if (ARG_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "add_halide_library(${target}) does not take: ${ARG_UNPARSED_ARGUMENTS}")
    elseif (NOT ARG_FROM)
        message(FATAL_ERROR "add_halide_library(${target}) needs FROM and a generator's target")
    endif ()
    _kallitype_default(ARG_GENERATOR ${target})
    _kallitype_default(ARG_FUNCTION_NAME ${target})
    if (ARG_NAMESPACE)
        set(ARG_FUNCTION_NAME ${ARG_NAMESPACE}::${ARG_FUNCTION_NAME})
    endif ()

    _kallitype_resolve_targets(targets triple ${ARG_TARGETS})
    set(own_features "ARG_FEATURES[${triple}]")
    if (DEFINED ${own_features})
        set(ARG_FEATURES ${${own_features}})
    endif ()
    foreach (feature IN LISTS ARG_FEATURES)
        list(TRANSFORM targets APPEND "-${feature}")
    endforeach ()

    if (NOT ARG_USE_RUNTIME AND NOT ARG_C_BACKEND)
        set(ARG_USE_RUNTIME ${target}.runtime)
        _kallitype_add_runtime(${ARG_USE_RUNTIME} ${ARG_FROM} "${targets}")
    endif ()
    if (ARG_USE_RUNTIME)
        list(TRANSFORM targets APPEND -no_runtime)
    endif ()

    set(words -g ${ARG_GENERATOR} -f ${ARG_FUNCTION_NAME} -n ${target} ${ARG_PARAMS})
    if (ARG_GRADIENT_DESCENT)
        list(APPEND words -d 1)
    endif ()
    if (ARG_AUTOSCHEDULER)
        string(REGEX REPLACE ".*::" "" autoscheduler ${ARG_AUTOSCHEDULER})
        list(APPEND words autoscheduler=${autoscheduler})
    endif ()
    if (ARG_PLUGINS)
        list(TRANSFORM ARG_PLUGINS REPLACE ".+" "$<TARGET_FILE:\\0>")
        list(JOIN ARG_PLUGINS , plugins)
        list(APPEND words -p ${plugins})
    endif ()

    _kallitype_code_files(code_kind code ${target} "${targets}")
    set(kinds c_header ${code_kind})
    set(files ${target}.h ${code})
    while (extras)
        list(POP_FRONT extras option kind ending)
        if (ARG_${option})
            set(paths ${target}${ending})
            if (kind MATCHES "assembly|bitcode|stmt")
                _kallitype_for_each_target(paths ${target} ${ending} "${targets}")
            endif ()
            list(APPEND kinds ${kind})
            list(APPEND files ${paths})
            set(${ARG_${option}} ${paths} PARENT_SCOPE)
        endif ()
    endwhile ()
    list(REMOVE_DUPLICATES files)
    list(JOIN kinds , kinds)
    list(JOIN targets , targets)
    _kallitype_generate(${ARG_FROM} OUTPUTS ${files} WORDS ${words} -e ${kinds} target=${targets} DEPENDS ${ARG_DEPENDS})

    _kallitype_add_archive(${target} ${code_kind} ${code})
    target_link_libraries(${target} INTERFACE ${ARG_USE_RUNTIME})
    target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>")
    set_property(TARGET ${target} PROPERTY KALLITYPE_FUNCTION ${ARG_FUNCTION_NAME})
    if (ARG_PYTHON_EXTENSION)
        set_property(TARGET ${target} PROPERTY KALLITYPE_PYTHON_SOURCE "${CMAKE_CURRENT_BINARY_DIR}/${target}.py.cpp")
    endif ()
endfunction()

function(add_halide_runtime target)
    cmake_parse_arguments(ARG "NO_THREADS;NO_DL_LIBS" "" TARGETS ${ARGN})
    if (ARG_UNPARSED_ARGUMENTS)
        message(FATAL_ERROR "add_halide_runtime(${target}) does not take: ${ARG_UNPARSED_ARGUMENTS}")
    endif ()
    _kallitype_resolve_targets(targets triple ${ARG_TARGETS})
    _kallitype_runtime_writer(writer)
    _kallitype_add_runtime(${target} ${writer} "${targets}")
endfunction()

# The functions below also read the options that their callers have parsed.

function(_kallitype_add_runtime name from targets)
    list(TRANSFORM targets REPLACE "-no_runtime" "")
    list(JOIN targets , targets)
    _kallitype_code_files(kind code ${name} "${targets}")
    _kallitype_generate(${from} OUTPUTS ${code} WORDS -r ${name} -e ${kind} target=${targets})
    _kallitype_add_archive(${name} ${kind} ${code})
endfunction()

# A library for several targets has a file of some kinds for each.
function(_kallitype_for_each_target out name ending targets)
    set(paths ${name}${ending})
    if (targets MATCHES ";")
        list(TRANSFORM targets REPLACE ".+" "${name}-\\0${ending}" OUTPUT_VARIABLE paths)
    endif ()
    set(${out} ${paths} PARENT_SCOPE)
endfunction()

# The kind of file that a library's code comes in, and the files. CMake's tools can archive only their own machine's.
function(_kallitype_code_files kind files name targets)
    if (ARG_C_BACKEND)
        set(${kind} c_source PARENT_SCOPE)
        set(paths ${name}.halide_generated.cpp)
    elseif (NOT triple STREQUAL Halide_CMAKE_TARGET)
        set(${kind} static_library PARENT_SCOPE)
        set(paths ${name}.a)
    else ()
        set(${kind} object PARENT_SCOPE)
        _kallitype_for_each_target(paths ${name} .o "${targets}")
        if (targets MATCHES ";")
            list(APPEND paths ${name}_wrapper.o)
        endif ()
    endif ()
    if (triple MATCHES "windows")
        list(TRANSFORM paths REPLACE "\\.a$" .lib)
        list(TRANSFORM paths REPLACE "\\.o$" .obj)
    endif ()
    set(${files} ${paths} PARENT_SCOPE)
endfunction()

function(_kallitype_add_archive name kind)
    list(TRANSFORM ARGN PREPEND "${CMAKE_CURRENT_BINARY_DIR}/" OUTPUT_VARIABLE paths)
    if (kind STREQUAL "static_library")
        add_library(${name} STATIC IMPORTED GLOBAL)
        set_property(TARGET ${name} PROPERTY IMPORTED_LOCATION ${paths})
        add_custom_target(${name}.update ALL DEPENDS ${paths})
        add_dependencies(${name} ${name}.update)
    else ()
        add_library(${name} STATIC ${paths})
        set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX POSITION_INDEPENDENT_CODE ON)
    endif ()
    target_link_libraries(${name} INTERFACE Halide::Runtime)
    if (NOT ARG_NO_THREADS AND NOT Halide_RUNTIME_NO_THREADS)
        target_link_libraries(${name} INTERFACE $<TARGET_NAME_IF_EXISTS:Threads::Threads>)
    endif ()
    if (NOT ARG_NO_DL_LIBS AND NOT Halide_RUNTIME_NO_DL_LIBS)
        target_link_libraries(${name} INTERFACE ${CMAKE_DL_LIBS})
    endif ()
endfunction()
