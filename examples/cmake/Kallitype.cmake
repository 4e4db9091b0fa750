# Copy this file into your project.
#
#   add_kallitype_library(NAME FROM file.py [GENERATOR name] [TARGETS target...] [PARAMS key=value...] [C_BACKEND])
#
# makes a library NAME, with the function NAME in the header NAME.h. GENERATOR is NAME unless it is given, and TARGETS
# is host. With several targets the program runs the first that its processor can. With C_BACKEND the library is built
# from C source, by the project's own compiler.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)

function(add_kallitype_library name)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "C_BACKEND" "FROM;GENERATOR" "TARGETS;PARAMS")
    if(NOT ARG_GENERATOR)
        set(ARG_GENERATOR ${name})
    endif()
    if(NOT ARG_TARGETS)
        set(ARG_TARGETS host)
    endif()
    list(JOIN ARG_TARGETS "," targets)
    get_filename_component(script "${ARG_FROM}" ABSOLUTE)

    set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.kallitype")
    if(ARG_C_BACKEND)
        set(output c_source)
        set(code "${folder}/${name}.halide_generated.cpp")
        set_source_files_properties("${code}" PROPERTIES LANGUAGE C)
    else()
        set(output object)
        set(code "${folder}/${name}${CMAKE_C_OUTPUT_EXTENSION}")
    endif()
    file(MAKE_DIRECTORY "${folder}")
    add_custom_command(
        OUTPUT "${code}" "${folder}/${name}.h"
        COMMAND Python3::Interpreter "${script}" -g ${ARG_GENERATOR} -f ${name} -o "${folder}" -e ${output},c_header
                target=${targets} ${ARG_PARAMS}
        DEPENDS "${script}"
        VERBATIM)

    add_library(${name} STATIC "${code}" "${folder}/${name}.h")
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
    target_include_directories(${name} INTERFACE "${folder}")
    target_link_libraries(${name} INTERFACE Threads::Threads ${CMAKE_DL_LIBS} $<$<BOOL:${UNIX}>:m>)
endfunction()
