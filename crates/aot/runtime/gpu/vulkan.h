/* What a program can do with the Vulkan runtime. It stands in for HalideRuntimeVulkan.h, and so takes its guard. */
#ifndef HALIDE_HALIDERUNTIMEVULKAN_H
#define HALIDE_HALIDERUNTIMEVULKAN_H
#define HALIDE_RUNTIME_VULKAN

#ifdef __cplusplus
extern "C" {
#endif

const struct halide_device_interface_t *halide_vulkan_device_interface(void);

#ifdef __cplusplus
}
#endif

#endif
