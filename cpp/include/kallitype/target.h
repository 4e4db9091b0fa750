// The machine that a pipeline is compiled for.
#pragma once

#include <bitset>

#include "type.h"

namespace Halide {

struct Target : Internal::TargetNames {
    OS os = OSUnknown;
    Arch arch = ArchUnknown;
    int bits = 0;
    int vector_bits = 0;
    Processor processor_tune = ProcessorGeneric;

    /// Stands for the target that the environment names.
    Target() = default;
    Target(OS os, Arch arch, int bits, Processor processor, const std::vector<Feature> &initial = {},
           int vector_bits = 0)
        : os(os), arch(arch), bits(bits), vector_bits(vector_bits), processor_tune(processor) {
        set_features(initial);
    }
    Target(OS os, Arch arch, int bits, const std::vector<Feature> &initial = {})
        : Target(os, arch, bits, ProcessorGeneric, initial) {}
    explicit Target(const std::string &text, Internal::Here here = Internal::Here::now())
        : Target(Internal::call<kallitype_target>(here, kallitype_parse_target,
                                                  text.empty() ? std::string("host") : text)) {}
    explicit Target(const char *text, Internal::Here here = Internal::Here::now()) : Target(std::string(text), here) {}
    explicit Target(const kallitype_target &raw)
        : os(OS(raw.os)), arch(Arch(raw.arch)), bits(raw.bits), vector_bits(raw.vector_bits),
          processor_tune(Processor(raw.processor)),
          features(Features(raw.high_features) << 64 | Features(raw.low_features)) {}

    kallitype_target raw() const {
        return {os,
                arch,
                bits,
                vector_bits,
                processor_tune,
                (features << 64 >> 64).to_ullong(),
                (features >> 64).to_ullong()};
    }

    static bool validate_target_string(const std::string &text) {
        return Internal::ask<bool>(kallitype_is_target, text);
    }
    std::string to_string() const { return Internal::ask<std::string>(kallitype_target_name, *this); }

    bool has_unknowns() const { return os == OSUnknown || arch == ArchUnknown || bits == 0; }
    bool has_feature(Feature feature) const { return features[feature]; }
    bool has_feature(halide_target_feature_t feature) const { return features[feature]; }
    bool features_any_of(const std::vector<Feature> &listed) const { return (features & set_of(listed)).any(); }
    bool features_all_of(const std::vector<Feature> &listed) const { return (set_of(listed) & ~features).none(); }

    void set_feature(Feature feature, bool is_on = true) { set_features({feature}, is_on); }
    void set_features(const std::vector<Feature> &listed, bool is_on = true) {
        features = is_on ? features | set_of(listed) : features & ~set_of(listed);
    }

    Target with_feature(Feature feature) const { return with(feature, true); }
    Target without_feature(Feature feature) const { return with(feature, false); }

    bool has_gpu_feature() const { return supports_device_api(DeviceAPI::Default_GPU); }
    bool supports_device_api(DeviceAPI api) const {
        return Internal::ask<bool>(kallitype_target_supports_device, *this, api);
    }
    bool supports_type(const Type &type, DeviceAPI api = DeviceAPI::None) const {
        return Internal::ask<bool>(kallitype_target_supports_type, *this, type, api);
    }
    DeviceAPI get_required_device_api() const {
        return has_gpu_feature() ? Internal::ask<DeviceAPI>(kallitype_target_default_device, *this) : DeviceAPI::None;
    }
    int get_cuda_capability_lower_bound() const { return Internal::ask<int>(kallitype_target_cuda_capability, *this); }

    int natural_vector_size(const Type &type) const {
        return Internal::ask<int>(kallitype_target_vector_size, *this, type);
    }
    template <typename T> int natural_vector_size() const { return natural_vector_size(type_of<T>()); }

    bool has_large_buffers() const { return Internal::ask<bool>(kallitype_target_has_large_buffers, *this); }
    int64_t maximum_buffer_size() const { return Internal::ask<int64_t>(kallitype_target_maximum_buffer_size, *this); }
    bool supported() const { return Internal::ask<bool>(kallitype_target_is_supported, *this); }

    /// Finds a target whose runtime serves the libraries of both, if there is one.
    bool get_runtime_compatible_target(const Target &other, Target &result) const {
        if (os != other.os || arch != other.arch || bits != other.bits) return false;
        result = Internal::ask<Target>(kallitype_common_target, std::vector<Target>{other, *this});
        return true;
    }

    bool operator==(const Target &other) const {
        return os == other.os && arch == other.arch && bits == other.bits && vector_bits == other.vector_bits &&
               processor_tune == other.processor_tune && features == other.features;
    }
    bool operator!=(const Target &other) const { return !(*this == other); }

  private:
    using Features = std::bitset<128>;

    static Features set_of(const std::vector<Feature> &listed) {
        Features set;
        for (const Feature feature : listed) set[feature] = feature != FeatureEnd;
        return set;
    }

    Target with(Feature feature, bool is_on) const {
        Target changed = *this;
        changed.set_feature(feature, is_on);
        return changed;
    }

    Features features;
};

inline std::ostream &operator<<(std::ostream &stream, const Target &target) {
    return stream << "target(" << target.to_string() << ")";
}

inline Target get_host_target() { return Target("host"); }
inline Target get_target_from_environment() { return Internal::ask<Target>(kallitype_environment_target, false); }
inline Target get_jit_target_from_environment() { return Internal::ask<Target>(kallitype_environment_target, true); }

inline Target::Feature target_feature_for_device_api(DeviceAPI api) {
    return Internal::ask<Target::Feature>(kallitype_feature_for_device, api);
}
inline DeviceAPI get_default_device_api_for_target(const Target &target) {
    return Internal::ask<DeviceAPI>(kallitype_target_default_device, target);
}
inline bool host_supports_target_device(const Target &target) {
    return Internal::ask<bool>(kallitype_host_has_device, target);
}

inline const halide_device_interface_t *
get_device_interface_for_device_api(DeviceAPI api, const Target &target = get_jit_target_from_environment(),
                                    const char *error_site = nullptr) {
    if (api == DeviceAPI::Host || api == DeviceAPI::None) return nullptr;
    if (!target.supports_device_api(api) && !error_site) return nullptr;
    if (!target.supports_device_api(api))
        Internal::refuse({}, std::string(error_site) + ": the target " + target.to_string() + " has no such device");
    return static_cast<const halide_device_interface_t *>(
        Internal::ask<void *>(kallitype_device_interface, api, target));
}

} // namespace Halide
