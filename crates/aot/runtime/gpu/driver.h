/* What a pipeline's tables, the code that all devices share, and each API's driver know of one another. */
#ifndef KALLITYPE_DRIVER_H
#define KALLITYPE_DRIVER_H

#define kallitype_device_fail kallitype_1_device_fail
#define kallitype_load_driver kallitype_1_load_driver
#define kallitype_release_unused kallitype_1_release_unused
#define kallitype_capability kallitype_1_capability
#define kallitype_mirror_argument kallitype_1_mirror_argument
#define kallitype_mirror_intermediate kallitype_1_mirror_intermediate
#define kallitype_drop_mirror kallitype_1_drop_mirror
#define kallitype_drop_mirrors kallitype_1_drop_mirrors
#define kallitype_use_on_host kallitype_1_use_on_host
#define kallitype_launch kallitype_1_launch
#define kallitype_lend kallitype_1_lend
#define kallitype_take_back kallitype_1_take_back
#define kallitype_cuda kallitype_1_cuda
#define kallitype_opencl kallitype_1_opencl

typedef const struct halide_device_interface_t *kallitype_api;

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
    void *context, *queue, *outer_context;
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
struct halide_device_interface_impl_t {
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
     halide_device_detach_native, capability, &driver}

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

/* Notes a session's first failure, and returns `code`. The format is as for kallitype_fail, and starts with "%s" for
   a title; the strings that it shows must outlive the session. */
int kallitype_device_fail(kallitype_session *, int code, const char *format, uint64_t a, uint64_t b, uint64_t c, uint64_t d);

/* Fills a struct of function pointers from the first of `libraries` that loads. Each list has a zero after each name,
   and ends with an empty one. Gives null, or the name of what is missing. */
const char *kallitype_load_driver(const char *libraries, const char *names, void *functions);
int kallitype_release_unused(void *user_context, kallitype_api);
int kallitype_capability(void *user_context, kallitype_api, int *major_version, int *minor_version);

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
int32_t kallitype_take_back(kallitype_call *, const char *title, int status, halide_buffer_t *buffers, int32_t count);

#ifdef __cplusplus
}
#endif

#endif
