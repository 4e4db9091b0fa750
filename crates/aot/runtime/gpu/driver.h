/* What a pipeline's tables, the code that all devices share, and each API's driver know of one another. */
#ifndef KALLITYPE_DRIVER_H
#define KALLITYPE_DRIVER_H

#define kallitype_device_fail kallitype_2_device_fail
#define kallitype_load_driver kallitype_2_load_driver
#define kallitype_release_unused kallitype_2_release_unused
#define kallitype_do_nothing kallitype_2_do_nothing
#define kallitype_allocate kallitype_2_allocate
#define kallitype_release kallitype_2_release
#define kallitype_allocate_both kallitype_2_allocate_both
#define kallitype_release_both kallitype_2_release_both
#define kallitype_wait kallitype_2_wait
#define kallitype_shut kallitype_2_shut
#define kallitype_download kallitype_2_download
#define kallitype_upload kallitype_2_upload
#define kallitype_copy kallitype_2_copy
#define kallitype_crop kallitype_2_crop
#define kallitype_slice kallitype_2_slice
#define kallitype_wrap kallitype_2_wrap
#define kallitype_detach kallitype_2_detach
#define kallitype_capability kallitype_2_capability
#define kallitype_mirror_argument kallitype_2_mirror_argument
#define kallitype_mirror_intermediate kallitype_2_mirror_intermediate
#define kallitype_drop_mirror kallitype_2_drop_mirror
#define kallitype_drop_mirrors kallitype_2_drop_mirrors
#define kallitype_use_on_host kallitype_2_use_on_host
#define kallitype_launch kallitype_2_launch
#define kallitype_lend kallitype_2_lend
#define kallitype_take_back kallitype_2_take_back
#define kallitype_cuda kallitype_2_cuda
#define kallitype_opencl kallitype_2_opencl
#define kallitype_vulkan kallitype_2_vulkan

typedef struct kallitype_driver kallitype_driver;

/* A byte of a device's memory. On OpenCL a buffer's `device` points to one of these, as in Halide. */
typedef struct {
    uint64_t offset;
    void *memory;
} kallitype_place;

/* One thread's turn with the devices. A failure is noted here, and reported once the turn is over. */
typedef struct {
    void *user_context;
    /* Null until an API is opened. */
    kallitype_api api;
    const kallitype_driver *driver;
    void *context, *queue, *outer_context;
    /* Whether it is a step of a pipeline, which holds kallitype_buffer_lock as a public function does. */
    bool is_step;
    /* Whether it has queued work that the driver must wait for when it closes. */
    bool must_wait;
    int status;
    const char *format;
    uint64_t shown[5];
    /* A compiler's log. */
    char *log;
} kallitype_session;

typedef struct {
    char name[256];
    int version[2];
    uint64_t threads_per_block, threads[3], blocks[3], shared_bytes, buffer_bytes;
} kallitype_limits;

/* Rows of bytes, which are at least a row apart. On the host, `memory` is an address. */
typedef struct {
    kallitype_place place;
    bool is_on_host;
    size_t pitch;
} kallitype_rows;

/* One run of a kernel, in a grid that the device allows. */
typedef struct {
    uint32_t first_block[4], blocks[3], threads[3], shared_bytes;
    int32_t buffer_count, scalar_count;
    const kallitype_place *buffers;
    const uint64_t *scalars;
} kallitype_run_of_kernel;

/* A driver. Those of its functions that give an int fail through kallitype_device_fail. Work is done in order. */
struct kallitype_driver {
    struct halide_device_interface_impl_t operations;
    /* The interface that the program knows this API by. It is Halide's if the linker met Halide's runtime first. */
    kallitype_api (*public_api)(void);
    /* Whether a buffer's `device` points to a place. Otherwise it is an address. */
    bool has_handles;
    /* Fills in the context and queue. Without `creates`, the context may stay null. */
    int (*open)(kallitype_session *, bool creates);
    void (*close)(kallitype_session *);
    /* Gives up the context, unless it is the program's. */
    void (*shut)(kallitype_session *);
    int (*describe)(kallitype_session *, kallitype_limits *);
    int (*allocate)(kallitype_session *, size_t bytes, void **memory);
    void (*release)(void *memory);
    /* The host's side may be in use until the next `wait`. */
    int (*copy)(kallitype_session *, const kallitype_rows *from, const kallitype_rows *to, size_t bytes, size_t rows);
    /* With `for_all`, also for work that foreign code has queued elsewhere, if the API can. */
    int (*wait)(kallitype_session *, bool for_all);
    int (*load)(kallitype_session *, const char *source, void **module, void **function);
    void (*unload)(void *module, void *function);
    int (*launch)(kallitype_session *, void *function, const kallitype_run_of_kernel *);
};

#define KT_DEVICE_INTERFACE(capability, driver)                                                                       \
    {halide_device_malloc, halide_device_free, halide_device_sync, halide_device_release, halide_copy_to_host,        \
     halide_copy_to_device, halide_device_and_host_malloc, halide_device_and_host_free, halide_buffer_copy,           \
     halide_device_crop, halide_device_slice, halide_device_release_crop, halide_device_wrap_native,                  \
     halide_device_detach_native, capability, (const struct halide_device_interface_impl_t *)&driver}

/* The parameters are the operations that no buffer tells the API of. */
#define KT_OPERATIONS(allocate, wait, shut, allocate_both, wrap)                                                      \
    {kallitype_do_nothing, kallitype_do_nothing, allocate, kallitype_release, wait, shut, kallitype_download,         \
     kallitype_upload, allocate_both, kallitype_release_both, kallitype_copy, kallitype_crop, kallitype_slice,        \
     kallitype_detach, wrap, kallitype_detach}

/* One form of a kernel. Its source has one entry, `kernel0`, and is identified by `key`. */
typedef struct {
    uint64_t key;
    const char *source;
    /* For each buffer, what its address must be a multiple of. */
    const uint8_t *alignments;
} kallitype_form;

typedef struct {
    const char *title;
    kallitype_api (*api)(void);
    int32_t form_count, buffer_count, scalar_count;
    const kallitype_form *forms;
    const bool *written;
} kallitype_kernel;

#define KT_MOST_PARAMETERS 512
#define KT_LOG_BYTES 4096

#ifdef __cplusplus
extern "C" {
#endif

kallitype_api kallitype_cuda(void);
kallitype_api kallitype_opencl(void);
kallitype_api kallitype_vulkan(void);

/* Notes a session's first failure, and returns `code`. The format is as for kallitype_fail, and starts with "%s" for
   a title; the strings that it shows must outlive the session. */
int kallitype_device_fail(kallitype_session *, int code, const char *format, uint64_t a, uint64_t b, uint64_t c, uint64_t d);

/* Fills a struct of function pointers from the first of `libraries` that loads. Each list has a zero after each name,
   and ends with an empty one. Gives null, or the name of what is missing. */
const char *kallitype_load_driver(const char *libraries, const char *names, void *functions);
int kallitype_release_unused(void *user_context, kallitype_api);
int kallitype_capability(void *user_context, kallitype_api, int *major_version, int *minor_version);

/* For KT_OPERATIONS. */
void kallitype_do_nothing(void);
int kallitype_allocate(void *user_context, halide_buffer_t *, kallitype_api);
int kallitype_release(void *user_context, halide_buffer_t *);
int kallitype_allocate_both(void *user_context, halide_buffer_t *, kallitype_api);
int kallitype_release_both(void *user_context, halide_buffer_t *);
int kallitype_wait(void *user_context, kallitype_api);
int kallitype_shut(void *user_context, kallitype_api);
int kallitype_download(void *user_context, halide_buffer_t *);
int kallitype_upload(void *user_context, halide_buffer_t *);
int kallitype_copy(void *user_context, halide_buffer_t *from, kallitype_api, halide_buffer_t *to);
int kallitype_crop(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part);
int kallitype_slice(void *user_context, const halide_buffer_t *whole, int sliced, int position, halide_buffer_t *part);
int kallitype_wrap(void *user_context, halide_buffer_t *, uint64_t handle, kallitype_api);
int kallitype_detach(void *user_context, halide_buffer_t *);

/* The services of the same names. Each takes its arguments from `slots`, and leaves its result there. */
int32_t kallitype_mirror_argument(kallitype_call *, int32_t buffer, bool is_overwritten, uint64_t *slots);
int32_t kallitype_mirror_intermediate(kallitype_call *, const char *title, int32_t bits, int32_t rank, bool is_on_host,
                                      uint64_t *slots);
int32_t kallitype_drop_mirror(kallitype_call *, const uint64_t *slots);
void kallitype_drop_mirrors(kallitype_call *);
int32_t kallitype_use_on_host(kallitype_call *, bool writes, const uint64_t *slots);
int32_t kallitype_launch(kallitype_call *, const kallitype_kernel *, const uint64_t *slots);

/* Gives the shaped `buffers` of an extern stage their memory on a device. The last `written` are its outputs, and
   `arrays` has the slots of each. Then, unless that failed, the stage's status is given back with them. */
int32_t kallitype_lend(kallitype_call *, kallitype_api, const uint64_t *const *arrays, halide_buffer_t *buffers,
                       int32_t count, int32_t written);
int32_t kallitype_take_back(kallitype_call *, kallitype_api, const char *title, int status, halide_buffer_t *buffers,
                            int32_t count);

#ifdef __cplusplus
}
#endif

#endif
