// Modules: pipelines as they were scheduled at one time, ready to be written as files.
#pragma once

#include <functional>

#include "buffer.h"

namespace Halide {

using OutputFiles = std::map<OutputFileType, std::string>;

/// Functions for one target. With none it is a standalone runtime.
class Module {
  public:
    Module(const std::string &name, const Target &target)
        : Module(Internal::ask<Module>(kallitype_new_module, name, target)) {}
    explicit Module(const kallitype_module *raw) : handle(raw) {}

    const kallitype_module *raw() const { return handle.raw(); }
    std::string name() const { return Internal::ask<std::string>(kallitype_module_name, handle); }
    Target target() const { return Internal::ask<Target>(kallitype_module_target, handle); }

    /// Those whose values are compiled in.
    std::vector<Buffer<>> buffers() const {
        std::vector<Buffer<>> all;
        for (const auto &each :
             Internal::ask<std::vector<Internal::Handle<kallitype_buffer>>>(kallitype_module_buffers, handle))
            all.emplace_back(each.raw(), Target());
        return all;
    }

    void remap_metadata_name(const std::string &old, const std::string &renamed) const {
        Internal::call({}, kallitype_module_rename_in_metadata, handle, old, renamed);
    }

    void compile(const OutputFiles &files, Internal::Here here = Internal::Here::now()) const;

    /// The bytes of the object file.
    Buffer<uint8_t> compile_to_buffer(Internal::Here here = Internal::Here::now()) const {
        return Buffer<>(
            Internal::call<Internal::Handle<kallitype_buffer>>(here, kallitype_module_object_code, handle).raw(),
            Target());
    }

  private:
    Internal::Handle<kallitype_module> handle;
};

namespace Internal {

inline void write_files(const std::vector<Module> &modules, const OutputFiles &files,
                        const std::vector<std::string> &suffixes, Here here) {
    std::vector<kallitype_output> outputs;
    for (const auto &[kind, path] : files) outputs.push_back({int32_t(kind), raw_of(path)});
    call(here, kallitype_write_files, modules, outputs, suffixes);
}

} // namespace Internal

inline void Module::compile(const OutputFiles &files, Internal::Here here) const {
    Internal::write_files({*this}, files, {}, here);
}

inline Module link_modules(const std::string &name, const std::vector<Module> &modules,
                           Internal::Here here = Internal::Here::now()) {
    return Internal::call<Module>(here, kallitype_link_modules, name, modules);
}

/// The functions that libraries with the feature `no_runtime` leave out.
inline OutputFiles compile_standalone_runtime(const OutputFiles &files, const Target &target,
                                              Internal::Here here = Internal::Here::now()) {
    Module("standalone_runtime", target).compile(files, here);
    return files;
}
inline void compile_standalone_runtime(const std::string &object, const Target &target,
                                       Internal::Here here = Internal::Here::now()) {
    compile_standalone_runtime(OutputFiles{{OutputFileType::object, object}}, target, here);
}

using ModuleFactory = std::function<Module(const std::string &name, const Target &target)>;

/// One function, which runs the code of the first target that the processor can.
inline void compile_multitarget(const std::string &name, const OutputFiles &files, const std::vector<Target> &targets,
                                const std::vector<std::string> &suffixes, const ModuleFactory &make_module,
                                Internal::Here here = Internal::Here::now()) {
    std::vector<Module> modules;
    modules.reserve(targets.size());
    for (const Target &target : targets) modules.push_back(make_module(name, target));
    Internal::write_files(modules, files, suffixes, here);
}

} // namespace Halide
