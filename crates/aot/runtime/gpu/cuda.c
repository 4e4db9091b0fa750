/* NVIDIA's driver, which is loaded when first used. Addresses on the device have 64 bits, like those on the host. */

#define KT_MOST_GPUS 64
#define KT_USUAL_SHARED_BYTES (48 << 10)
/* CU_STREAM_PER_THREAD: one handle, which on each thread stands for another stream. */
#define KT_STREAM_PER_THREAD 2

/* One side of CUDA_MEMCPY2D. */
typedef struct {
    size_t x, y;
    int kind;
    void *host, *device, *array;
    size_t pitch;
} kt_cuda_rows;

typedef struct {
    kt_cuda_rows from, to;
    size_t bytes, rows;
} kt_cuda_rectangle;

static const char kt_cuda_names[] =
    "cuInit\0cuGetErrorName\0cuDeviceGet\0cuDeviceGetName\0cuDeviceTotalMem_v2\0cuDeviceGetAttribute\0"
    "cuDevicePrimaryCtxRetain\0cuDevicePrimaryCtxRelease_v2\0cuCtxGetCurrent\0cuCtxSetCurrent\0cuCtxGetDevice\0"
    "cuCtxSynchronize\0cuStreamSynchronize\0cuMemAlloc_v2\0cuMemFree_v2\0cuMemcpyHtoDAsync_v2\0cuMemcpyDtoHAsync_v2\0"
    "cuMemcpyDtoDAsync_v2\0cuMemcpy2DUnaligned_v2\0cuModuleLoadDataEx\0cuModuleUnload\0cuModuleGetFunction\0"
    "cuFuncSetAttribute\0cuLaunchKernel\0cuStreamIsCapturing\0";

typedef int (*kt_cuda_copier)(void *to, const void *from, size_t bytes, void *stream);

/* In the order of their names. */
static struct {
    int (*init)(unsigned);
    int (*error_name)(int, const char **);
    int (*device)(int *, int);
    int (*device_name)(char *, int, int);
    int (*total_memory)(size_t *, int);
    int (*attribute)(int *, int, int);
    int (*retain_context)(void **, int);
    int (*release_context)(int);
    int (*current_context)(void **);
    int (*set_context)(void *);
    int (*current_device)(int *);
    int (*wait_for_context)(void);
    int (*wait_for_stream)(void *);
    int (*allocate)(void **, size_t);
    int (*release)(void *);
    kt_cuda_copier upload, download, copy;
    int (*copy_rectangle)(const kt_cuda_rectangle *);
    int (*load)(void **, const char *, unsigned, int *, void **);
    int (*unload)(void *);
    int (*function)(void **, void *, const char *);
    int (*set_attribute)(void *, int, int);
    int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, const void **, void **);
    int (*is_capturing)(void *, int *);
} kt_cu;

/* Guards what follows, since an extern stage may ask for the context outside any session. */
static struct halide_mutex kt_cuda_lock;
static void *kt_cuda_contexts[KT_MOST_GPUS];
static bool kt_cuda_is_started;
/* Why the driver or a device could not be started. */
static const char *kt_cuda_trouble;

static const char *kt_cuda_error_name(int status) {
    const char *name;
    return kt_cu.error_name(status, &name) ? "an unknown error" : name;
}

static int kt_cuda_check(kallitype_session *session, int status, int code, const char *doing) {
    if (!status) return 0;
    return kallitype_device_fail(session, code, "%s: CUDA failed while %s, with %s%s", KT_TEXT(doing),
                                 KT_TEXT(kt_cuda_error_name(status)), KT_TEXT(session->log ? session->log : ""), 0);
}

static bool kt_cuda_start(void) {
    if (kt_cuda_is_started) return true;
    kt_cuda_trouble = kallitype_load_driver("libcuda.so.1\0nvcuda.dll\0", kt_cuda_names, &kt_cu);
    int status = kt_cuda_trouble ? 0 : kt_cu.init(0);
    if (status) kt_cuda_trouble = kt_cuda_error_name(status);
    return kt_cuda_is_started = !kt_cuda_trouble;
}

static int kt_cuda_primary_context(void *user_context, void **context, bool creates) {
    int number = halide_get_gpu_device(user_context), device, status = 0;
    halide_mutex_lock(&kt_cuda_lock);
    void **known = number < -1 || number >= KT_MOST_GPUS ? NULL : kt_cuda_contexts + (number < 0 ? 0 : number);
    if (!known) kt_cuda_trouble = "no device has the chosen number";
    if (known && !*known && creates && kt_cuda_start() && !(status = kt_cu.device(&device, (int)(known - kt_cuda_contexts))))
        status = kt_cu.retain_context(known, device);
    if (status) kt_cuda_trouble = kt_cuda_error_name(status);
    *context = known ? *known : NULL;
    halide_mutex_unlock(&kt_cuda_lock);
    return *context || !creates ? 0 : halide_error_code_gpu_device_error;
}

static int kt_cuda_keep_context(void *user_context) {
    (void)user_context;
    return 0;
}

static int kt_cuda_default_stream(void *user_context, void *context, void **stream) {
    (void)user_context, (void)context;
    *stream = NULL;
    return 0;
}

static halide_cuda_acquire_context_t kt_cuda_acquirer = kt_cuda_primary_context;
static halide_cuda_release_context_t kt_cuda_releaser = kt_cuda_keep_context;
static halide_cuda_get_stream_t kt_cuda_streamer = kt_cuda_default_stream;

KT_WEAK halide_cuda_acquire_context_t halide_set_cuda_acquire_context(halide_cuda_acquire_context_t handler) {
    return __atomic_exchange_n(&kt_cuda_acquirer, handler ? handler : kt_cuda_primary_context, __ATOMIC_SEQ_CST);
}

KT_WEAK halide_cuda_release_context_t halide_set_cuda_release_context(halide_cuda_release_context_t handler) {
    return __atomic_exchange_n(&kt_cuda_releaser, handler ? handler : kt_cuda_keep_context, __ATOMIC_SEQ_CST);
}

KT_WEAK halide_cuda_get_stream_t halide_set_cuda_get_stream(halide_cuda_get_stream_t handler) {
    return __atomic_exchange_n(&kt_cuda_streamer, handler ? handler : kt_cuda_default_stream, __ATOMIC_SEQ_CST);
}

KT_WEAK int halide_cuda_acquire_context(void *user_context, void **context, bool creates) {
    return kt_cuda_acquirer(user_context, context, creates);
}

KT_WEAK int halide_cuda_release_context(void *user_context) {
    return kt_cuda_releaser(user_context);
}

KT_WEAK int halide_cuda_get_stream(void *user_context, void *context, void **stream) {
    return kt_cuda_streamer(user_context, context, stream);
}

/* The next step may be on another thread: the next task of a parallel loop, a copy of the result, or a call that is
   given the same memory. Nothing there can name this thread's own stream, so work on it ends with the session. */
static void kt_cuda_note_work(kallitype_session *session) {
    int is_capturing = 0;
    if ((uintptr_t)session->queue != KT_STREAM_PER_THREAD) return;
    kt_cu.is_capturing(session->queue, &is_capturing);
    session->must_wait = !is_capturing;
}

/* A thread that had no context keeps ours, which extern stages rely on. */
static void kt_cuda_close(kallitype_session *session) {
    if (session->must_wait)
        kt_cuda_check(session, kt_cu.wait_for_stream(session->queue), halide_error_code_device_sync_failed,
                      "waiting for the thread's stream");
    session->must_wait = false;
    if (session->outer_context && session->outer_context != session->context) kt_cu.set_context(session->outer_context);
    halide_cuda_release_context(session->user_context);
}

static int kt_cuda_open(kallitype_session *session, bool creates) {
    int code = halide_error_code_gpu_device_error;
    int status = halide_cuda_acquire_context(session->user_context, &session->context, creates);
    session->outer_context = session->queue = NULL;
    if (!status && !session->context && !creates) return 0;
    halide_mutex_lock(&kt_cuda_lock);
    bool is_started = !status && kt_cuda_start();
    const char *trouble = kt_cuda_trouble ? kt_cuda_trouble : "halide_cuda_acquire_context";
    halide_mutex_unlock(&kt_cuda_lock);
    if (!is_started)
        kallitype_device_fail(session, status ? status : code, "%s needs an NVIDIA GPU and its driver (failed: %s)",
                              KT_TEXT(trouble), 0, 0, 0);
    if (status) return status;
    if (is_started && !kt_cuda_check(session, kt_cu.current_context(&session->outer_context), code, "starting") &&
        session->outer_context != session->context)
        kt_cuda_check(session, kt_cu.set_context(session->context), code, "starting");
    if (is_started && (status = halide_cuda_get_stream(session->user_context, session->context, &session->queue)))
        kallitype_device_fail(session, status, "%s got no stream from halide_cuda_get_stream", 0, 0, 0, 0);
    if (session->status) kt_cuda_close(session);
    return session->status;
}

static void kt_cuda_shut(kallitype_session *session) {
    halide_mutex_lock(&kt_cuda_lock);
    for (int number = 0, device; number < KT_MOST_GPUS; number++) {
        if (kt_cuda_contexts[number] != session->context || kt_cu.device(&device, number)) continue;
        kt_cuda_contexts[number] = NULL;
        kt_cu.release_context(device);
    }
    halide_mutex_unlock(&kt_cuda_lock);
}

static int kt_cuda_describe(kallitype_session *session, kallitype_limits *limits) {
    /* Threads in all and along each axis, blocks along each, shared memory unasked and on request, the capability. */
    static const int attributes[] = {1, 2, 3, 4, 5, 6, 7, 8, 97, 75, 76};
    int device, values[11], status = kt_cu.current_device(&device);
    size_t bytes;
    for (int at = 0; at < 11 && !status; at++) status = kt_cu.attribute(values + at, attributes[at], device);
    if (!status) status = kt_cu.device_name(limits->name, sizeof limits->name, device);
    if (!status) status = kt_cu.total_memory(&bytes, device);
    if (status) return kt_cuda_check(session, status, halide_error_code_gpu_device_error, "describing the device");
    for (int axis = 0; axis < 3; axis++)
        limits->threads[axis] = (uint64_t)values[1 + axis], limits->blocks[axis] = (uint64_t)values[4 + axis];
    limits->threads_per_block = (uint64_t)values[0], limits->buffer_bytes = bytes;
    limits->shared_bytes = (uint64_t)values[values[8] > values[7] ? 8 : 7];
    limits->version[0] = values[9], limits->version[1] = values[10];
    return 0;
}

static int kt_cuda_allocate(kallitype_session *session, size_t bytes, void **memory) {
    int status = kt_cu.allocate(memory, bytes);
    return kt_cuda_check(session, status, status == 2 ? halide_error_code_out_of_memory : halide_error_code_device_malloc_failed,
                         "allocating");
}

static void kt_cuda_release(void *memory) {
    kt_cu.wait_for_context();
    kt_cu.release(memory);
}

static void kt_cuda_side(const kallitype_rows *rows, kt_cuda_rows *side) {
    memset(side, 0, sizeof *side);
    side->kind = rows->is_on_host ? 1 : 2, side->pitch = rows->pitch;
    side->host = side->device = (void *)(uintptr_t)((uintptr_t)rows->place.memory + rows->place.offset);
}

static int kt_cuda_copy(kallitype_session *session, const kallitype_rows *from, const kallitype_rows *to, size_t bytes,
                        size_t rows) {
    kt_cuda_copier copier = from->is_on_host ? kt_cu.upload : to->is_on_host ? kt_cu.download : kt_cu.copy;
    kt_cuda_rectangle rectangle;
    int status;
    kt_cuda_side(from, &rectangle.from), kt_cuda_side(to, &rectangle.to);
    rectangle.bytes = bytes, rectangle.rows = rows;
    kt_cuda_note_work(session);
    /* The only copy that takes any pitch runs on the default stream. */
    if (rows == 1) status = copier(rectangle.to.host, rectangle.from.host, bytes, session->queue);
    else if (!(status = kt_cu.wait_for_stream(session->queue)) && !(status = kt_cu.copy_rectangle(&rectangle)))
        status = kt_cu.wait_for_stream(NULL);
    int code = to->is_on_host ? halide_error_code_copy_to_host_failed : halide_error_code_copy_to_device_failed;
    return kt_cuda_check(session, status, code, "copying");
}

static int kt_cuda_wait(kallitype_session *session, bool for_all) {
    int status = for_all ? kt_cu.wait_for_context() : kt_cu.wait_for_stream(session->queue);
    return kt_cuda_check(session, status, halide_error_code_device_sync_failed, "waiting for the device");
}

static int kt_cuda_load(kallitype_session *session, const char *source, void **module, void **function) {
    /* The error log and its size. */
    int options[] = {5, 6};
    char *log = (char *)calloc(1, KT_LOG_BYTES);
    void *values[] = {log ? log + 1 : NULL, (void *)(uintptr_t)(KT_LOG_BYTES - 2)};
    int status = kt_cu.load(module, source, log ? 2 : 0, options, values);
    if (!status && (status = kt_cu.function(function, *module, "kernel0"))) kt_cu.unload(*module);
    if (status && log) *log = '\n', session->log = log;
    else free(log);
    return kt_cuda_check(session, status, halide_error_code_gpu_device_error, "loading PTX");
}

static void kt_cuda_unload(void *module, void *function) {
    (void)function;
    kt_cu.unload(module);
}

/* The driver reads each parameter's own size from the low end of its slot. */
static int kt_cuda_launch(kallitype_session *session, void *function, const kallitype_run_of_kernel *run) {
    enum { MOST_DYNAMIC_SHARED_BYTES = 8 };
    uint64_t addresses[KT_MOST_PARAMETERS / 2];
    const void *parameters[KT_MOST_PARAMETERS], **next = parameters;
    for (int at = 0; at < run->buffer_count; at++)
        addresses[at] = (uintptr_t)run->buffers[at].memory + run->buffers[at].offset, *next++ = addresses + at;
    for (int at = 0; at < run->scalar_count; at++) *next++ = run->scalars + at;
    for (int axis = 0; axis < 3; axis++) *next++ = run->first_block + axis;
    int status = 0;
    kt_cuda_note_work(session);
    if (run->shared_bytes > KT_USUAL_SHARED_BYTES)
        status = kt_cu.set_attribute(function, MOST_DYNAMIC_SHARED_BYTES, (int)run->shared_bytes);
    if (!status)
        status = kt_cu.launch(function, run->blocks[0], run->blocks[1], run->blocks[2], run->threads[0], run->threads[1],
                              run->threads[2], run->shared_bytes, session->queue, parameters, NULL);
    return kt_cuda_check(session, status, halide_error_code_device_run_failed, "launching");
}

static int kt_cuda_capability(void *user_context, int *major_version, int *minor_version) {
    return kallitype_capability(user_context, kallitype_cuda(), major_version, minor_version);
}

static int kt_cuda_allocate_buffer(void *user_context, halide_buffer_t *buffer) {
    return kallitype_allocate(user_context, buffer, kallitype_cuda());
}

static int kt_cuda_allocate_both(void *user_context, halide_buffer_t *buffer) {
    return kallitype_allocate_both(user_context, buffer, kallitype_cuda());
}

static int kt_cuda_wrap(void *user_context, halide_buffer_t *buffer, uint64_t handle) {
    return kallitype_wrap(user_context, buffer, handle, kallitype_cuda());
}

static int kt_cuda_sync(void *user_context, halide_buffer_t *buffer) {
    (void)buffer;
    return kallitype_wait(user_context, kallitype_cuda());
}

static int kt_cuda_release_all(void *user_context) {
    return kallitype_shut(user_context, kallitype_cuda());
}

static const kallitype_driver kt_cuda_driver = {
    KT_OPERATIONS(kt_cuda_allocate_buffer, kt_cuda_sync, kt_cuda_release_all, kt_cuda_allocate_both, kt_cuda_wrap),
    halide_cuda_device_interface,
    false,        kt_cuda_open, kt_cuda_close, kt_cuda_shut,   kt_cuda_describe, kt_cuda_allocate, kt_cuda_release,
    kt_cuda_copy, kt_cuda_wait, kt_cuda_load,  kt_cuda_unload, kt_cuda_launch};
static const struct halide_device_interface_t kt_cuda_interface = KT_DEVICE_INTERFACE(kt_cuda_capability, kt_cuda_driver);

KT_WEAK kallitype_api kallitype_cuda(void) {
    return &kt_cuda_interface;
}

KT_WEAK kallitype_api halide_cuda_device_interface(void) {
    return kallitype_cuda();
}

KT_WEAK int halide_cuda_wrap_device_ptr(void *user_context, halide_buffer_t *buffer, uint64_t address) {
    return halide_device_wrap_native(user_context, buffer, address, kallitype_cuda());
}

KT_WEAK int halide_cuda_detach_device_ptr(void *user_context, halide_buffer_t *buffer) {
    return halide_device_detach_native(user_context, buffer);
}

KT_WEAK uintptr_t halide_cuda_get_device_ptr(void *user_context, halide_buffer_t *buffer) {
    (void)user_context;
    return buffer && buffer->device_interface == kallitype_cuda() ? (uintptr_t)buffer->device : 0;
}

KT_WEAK int halide_cuda_release_unused_device_allocations(void *user_context) {
    return kallitype_release_unused(user_context, kallitype_cuda());
}
