// Saving and loading pipelines, in Kallitype's own format.
#pragma once

#include <istream>
#include <iterator>

#include "func.h"

namespace Halide {

using NamedParameters = std::map<std::string, Parameter>;

inline void serialize_pipeline(const Pipeline &pipeline, std::vector<uint8_t> &bytes,
                               Internal::Here here = Internal::Here::now()) {
    const auto saved = Internal::call<std::string>(here, kallitype_save_pipeline, pipeline);
    bytes.assign(saved.begin(), saved.end());
}

inline void serialize_pipeline(const Pipeline &pipeline, const std::string &path,
                               Internal::Here here = Internal::Here::now()) {
    const auto saved = Internal::call<std::string>(here, kallitype_save_pipeline, pipeline);
    if (!(std::ofstream(path, std::ios::binary) << saved << std::flush))
        Internal::refuse(here, path + " cannot be written");
}

/// Also gives the pipeline's parameters and inputs, by name.
template <typename Destination>
void serialize_pipeline(const Pipeline &pipeline, Destination &&destination, NamedParameters &parameters,
                        Internal::Here here = Internal::Here::now()) {
    serialize_pipeline(pipeline, destination, here);
    for (const Argument &argument : pipeline.infer_arguments(here)) parameters[argument.name] = argument.parameter;
}

/// Each of `replacements` takes the place of the saved parameter or input of that name.
inline Pipeline deserialize_pipeline(const std::vector<uint8_t> &bytes, const NamedParameters &replacements,
                                     Internal::Here here = Internal::Here::now()) {
    std::vector<std::string> names;
    std::vector<Parameter> parameters;
    for (const auto &[name, parameter] : replacements) {
        names.push_back(name);
        parameters.push_back(parameter);
    }
    return Internal::call<Pipeline>(here, kallitype_load_pipeline, std::string(bytes.begin(), bytes.end()), names,
                                    parameters);
}

inline Pipeline deserialize_pipeline(std::istream &stream, const NamedParameters &replacements,
                                     Internal::Here here = Internal::Here::now()) {
    return deserialize_pipeline(std::vector<uint8_t>(std::istreambuf_iterator<char>(stream), {}), replacements, here);
}

inline Pipeline deserialize_pipeline(const std::string &path, const NamedParameters &replacements,
                                     Internal::Here here = Internal::Here::now()) {
    std::ifstream file(path, std::ios::binary);
    if (!file) Internal::refuse(here, path + " cannot be read");
    return deserialize_pipeline(file, replacements, here);
}

/// New parameters and inputs like the saved ones, to set and then give to `deserialize_pipeline`.
template <typename Origin>
NamedParameters deserialize_parameters(Origin &&origin, Internal::Here here = Internal::Here::now()) {
    NamedParameters parameters;
    for (const Argument &argument : deserialize_pipeline(origin, {}, here).infer_arguments(here))
        parameters[argument.name] = argument.parameter;
    return parameters;
}

} // namespace Halide
