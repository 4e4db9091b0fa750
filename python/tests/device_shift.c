/* An extern stage that works on a device's memory alone: out[x] = in[x + by], for int32. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

typedef struct { int32_t min, extent, stride, flags; } Dim;
typedef struct { uint64_t device; void *api, *host; uint64_t flags; int32_t type, rank; Dim *dim; } Buffer;
typedef struct { uint64_t offset; void *memory; } ClHandle;

#define CALL(library, result, name, ...) ((result(*)(__VA_ARGS__))dlsym(dlopen(library, RTLD_NOW), #name))
#define CL(...) CALL("libOpenCL.so.1", __VA_ARGS__)

static int with_opencl(ClHandle *from, size_t skip, ClHandle *to, size_t bytes) {
    enum { CL_MEM_CONTEXT = 0x1106, CL_CONTEXT_DEVICES = 0x1081 };
    void *context, *device;
    CL(int, clGetMemObjectInfo, void *, int, size_t, void *, void *)(to->memory, CL_MEM_CONTEXT, 8, &context, NULL);
    CL(int, clGetContextInfo, void *, int, size_t, void *, void *)(context, CL_CONTEXT_DEVICES, 8, &device, NULL);
    void *queue = CL(void *, clCreateCommandQueue, void *, void *, uint64_t, void *)(context, device, 0, NULL);
    int status = CL(int, clEnqueueCopyBuffer, void *, void *, void *, size_t, size_t, size_t, int, void *, void *)(
        queue, from->memory, to->memory, from->offset + skip, to->offset, bytes, 0, NULL, NULL);
    return status | CL(int, clFinish, void *)(queue) | CL(int, clReleaseCommandQueue, void *)(queue);
}

int device_shift(Buffer *in, int32_t by, int32_t is_cuda, Buffer *out) {
    if (!in->host && !in->device) {
        in->dim->min = out->dim->min + by;
        in->dim->extent = out->dim->extent;
        return 0;
    }
    size_t skip = 4 * (out->dim->min + by - in->dim->min), bytes = 4 * out->dim->extent;
    if (!is_cuda) return with_opencl((ClHandle *)in->device, skip, (ClHandle *)out->device, bytes);
    return CALL("libcuda.so.1", int, cuMemcpyDtoD_v2, uint64_t, uint64_t, size_t)(out->device, in->device + skip, bytes);
}
