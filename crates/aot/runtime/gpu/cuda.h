/* What a program can do with the CUDA runtime. It stands in for HalideRuntimeCuda.h, and so takes its guard. */
#ifndef HALIDE_HALIDERUNTIMECUDA_H
#define HALIDE_HALIDERUNTIMECUDA_H
#define HALIDE_RUNTIME_CUDA

#ifdef __cplusplus
extern "C" {
#endif

const struct halide_device_interface_t *halide_cuda_device_interface(void);

/* A buffer's `device` is the address of the element at its least coordinates. */
int halide_cuda_wrap_device_ptr(void *user_context, struct halide_buffer_t *buffer, uint64_t address);
int halide_cuda_detach_device_ptr(void *user_context, struct halide_buffer_t *buffer);
uintptr_t halide_cuda_get_device_ptr(void *user_context, struct halide_buffer_t *buffer);
int halide_cuda_release_unused_device_allocations(void *user_context);

/* At first, work goes to the default stream of the device's primary context. Each returns the handler that it
   replaces. A program can also define halide_cuda_acquire_context, _release_context and _get_stream itself. */
typedef int (*halide_cuda_acquire_context_t)(void *user_context, void **context, bool create);
typedef int (*halide_cuda_release_context_t)(void *user_context);
typedef int (*halide_cuda_get_stream_t)(void *user_context, void *context, void **stream);
halide_cuda_acquire_context_t halide_set_cuda_acquire_context(halide_cuda_acquire_context_t handler);
halide_cuda_release_context_t halide_set_cuda_release_context(halide_cuda_release_context_t handler);
halide_cuda_get_stream_t halide_set_cuda_get_stream(halide_cuda_get_stream_t handler);

#ifdef __cplusplus
}
#endif

#endif
