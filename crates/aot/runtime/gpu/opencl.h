/* What a program can do with the OpenCL runtime. It stands in for HalideRuntimeOpenCL.h, and so takes its guard. */
#ifndef HALIDE_HALIDERUNTIMEOPENCL_H
#define HALIDE_HALIDERUNTIMEOPENCL_H
#define HALIDE_RUNTIME_OPENCL

#ifdef __cplusplus
extern "C" {
#endif

/* To use a context and an in-order queue of its own, a program defines halide_acquire_cl_context and
   halide_release_cl_context. */
const struct halide_device_interface_t *halide_opencl_device_interface(void);

/* The offset is in bytes, to the element at the least coordinates. */
int halide_opencl_wrap_cl_mem(void *user_context, struct halide_buffer_t *buffer, uint64_t memory);
int halide_opencl_detach_cl_mem(void *user_context, struct halide_buffer_t *buffer);
uintptr_t halide_opencl_get_cl_mem(void *user_context, struct halide_buffer_t *buffer);
uint64_t halide_opencl_get_crop_offset(void *user_context, struct halide_buffer_t *buffer);

/* Until they are set, these are HL_OCL_PLATFORM_NAME (a part of the name), HL_OCL_DEVICE_TYPE ("cpu", "gpu" or "acc")
   and HL_OCL_BUILD_OPTIONS. */
void halide_opencl_set_platform_name(const char *name);
void halide_opencl_set_device_type(const char *type);
void halide_opencl_set_build_options(const char *options);
const char *halide_opencl_get_platform_name(void *user_context);
const char *halide_opencl_get_device_type(void *user_context);
const char *halide_opencl_get_build_options(void *user_context);

#ifdef __cplusplus
}
#endif

#endif
