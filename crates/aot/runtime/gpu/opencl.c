/* OpenCL 1.2 or later, whose loader is opened when first used. */

#define KT_MOST_CL_DEVICES 64
#define KT_CL_TEXT_BYTES 1024

/* OpenCL's own numbers. */
enum {
    KT_CL_OUT_OF_DEVICE_MEMORY = -4, KT_CL_OUT_OF_HOST_MEMORY = -6, KT_CL_INVALID_BUFFER_SIZE = -61,
    KT_CL_CPU = 2, KT_CL_GPU = 4, KT_CL_ACCELERATOR = 8, KT_CL_PLATFORM_NAME = 0x902, KT_CL_GROUP_SIZE = 0x1004,
    KT_CL_ITEM_SIZES = 0x1005, KT_CL_MOST_BYTES = 0x1010, KT_CL_FLOAT_CONFIG = 0x101b, KT_CL_LOCAL_BYTES = 0x1023,
    KT_CL_DEVICE_NAME = 0x102b, KT_CL_DEVICE_VERSION = 0x102f, KT_CL_CONTEXT_PLATFORM = 0x1084,
    KT_CL_QUEUE_DEVICE = 0x1091, KT_CL_BUILD_LOG = 0x1183, KT_CL_READ_WRITE = 1, KT_CL_CONTENT_UNDEFINED = 2,
    KT_CL_ROUNDS_CORRECTLY = 128
};

static const char kt_cl_libraries[] = "libOpenCL.so.1\0libOpenCL.so\0OpenCL.dll\0"
                                      "/System/Library/Frameworks/OpenCL.framework/OpenCL\0";
static const char kt_cl_names[] =
    "clGetPlatformInfo\0clGetDeviceInfo\0clGetCommandQueueInfo\0clReleaseContext\0clReleaseCommandQueue\0"
    "clReleaseMemObject\0clReleaseProgram\0clReleaseKernel\0clFlush\0clFinish\0clGetPlatformIDs\0clGetDeviceIDs\0"
    "clCreateContext\0clCreateCommandQueue\0clCreateBuffer\0clEnqueueMigrateMemObjects\0clEnqueueReadBufferRect\0"
    "clEnqueueWriteBufferRect\0clEnqueueCopyBufferRect\0clEnqueueReadBuffer\0clEnqueueWriteBuffer\0clEnqueueCopyBuffer\0"
    "clCreateProgramWithSource\0clBuildProgram\0clGetProgramBuildInfo\0clCreateKernel\0clSetKernelArg\0"
    "clEnqueueNDRangeKernel\0";

typedef int (*kt_cl_asker)(void *, unsigned, size_t, void *, size_t *);
typedef int (*kt_cl_action)(void *);
typedef int (*kt_cl_mover)(void *, void *, unsigned, size_t, size_t, void *, unsigned, void *, void *);
typedef int (*kt_cl_row_mover)(void *, void *, unsigned, const size_t *, const size_t *, const size_t *, size_t, size_t,
                               size_t, size_t, void *, unsigned, void *, void *);

/* In the order of their names. */
static struct {
    kt_cl_asker ask_platform, ask_device, ask_queue;
    kt_cl_action release_context, release_queue, release_memory, release_program, release_kernel, flush, finish;
    int (*platforms)(unsigned, void **, unsigned *);
    int (*devices)(void *, uint64_t, unsigned, void **, unsigned *);
    void *(*new_context)(const intptr_t *, unsigned, void **, void *, void *, int *);
    void *(*new_queue)(void *, void *, uint64_t, int *);
    void *(*new_memory)(void *, uint64_t, size_t, void *, int *);
    int (*migrate)(void *, unsigned, void **, uint64_t, unsigned, void *, void *);
    kt_cl_row_mover read_rows, write_rows;
    int (*copy_rows)(void *, void *, void *, const size_t *, const size_t *, const size_t *, size_t, size_t, size_t, size_t,
                     unsigned, void *, void *);
    kt_cl_mover read, write;
    int (*copy)(void *, void *, void *, size_t, size_t, size_t, unsigned, void *, void *);
    void *(*new_program)(void *, unsigned, const char **, const size_t *, int *);
    int (*build)(void *, unsigned, void **, const char *, void *, void *);
    int (*ask_build)(void *, void *, unsigned, size_t, void *, size_t *);
    void *(*new_kernel)(void *, const char *, int *);
    int (*set_argument)(void *, unsigned, size_t, const void *);
    int (*launch)(void *, void *, unsigned, const size_t *, const size_t *, const size_t *, unsigned, void *, void *);
} kt_cl;

/* Guards what follows, since an extern stage may ask for the context outside any session. */
static struct halide_mutex kt_cl_lock;
static void *kt_cl_context, *kt_cl_queue;
static bool kt_cl_is_started;
/* Why the loader or a device could not be started. */
static const char *kt_cl_trouble;

typedef struct {
    bool is_set;
    char text[KT_CL_TEXT_BYTES];
} kt_cl_setting;

static kt_cl_setting kt_cl_platform_name, kt_cl_device_type, kt_cl_build_options;

/* Adds as much of `more` as fits. */
static void kt_cl_append(char *text, size_t bytes, const char *more) {
    size_t length = strlen(text);
    while (more && *more && length + 1 < bytes) text[length++] = *more++;
    text[length] = 0;
}

static void kt_cl_set(kt_cl_setting *setting, const char *text) {
    setting->is_set = true, *setting->text = 0;
    kt_cl_append(setting->text, sizeof setting->text, text);
}

static const char *kt_cl_get(void *user_context, const kt_cl_setting *setting, const char *variable) {
    const char *text = setting->is_set ? setting->text : getenv(variable);
    (void)user_context;
    return text ? text : "";
}

KT_WEAK void halide_opencl_set_platform_name(const char *name) {
    kt_cl_set(&kt_cl_platform_name, name);
}

KT_WEAK void halide_opencl_set_device_type(const char *type) {
    kt_cl_set(&kt_cl_device_type, type);
}

KT_WEAK void halide_opencl_set_build_options(const char *options) {
    kt_cl_set(&kt_cl_build_options, options);
}

KT_WEAK const char *halide_opencl_get_platform_name(void *user_context) {
    return kt_cl_get(user_context, &kt_cl_platform_name, "HL_OCL_PLATFORM_NAME");
}

KT_WEAK const char *halide_opencl_get_device_type(void *user_context) {
    return kt_cl_get(user_context, &kt_cl_device_type, "HL_OCL_DEVICE_TYPE");
}

KT_WEAK const char *halide_opencl_get_build_options(void *user_context) {
    return kt_cl_get(user_context, &kt_cl_build_options, "HL_OCL_BUILD_OPTIONS");
}

static bool kt_cl_contains(const char *text, const char *part) {
    for (size_t length = part ? strlen(part) : 0; strlen(text) >= length; text++)
        if (!length || !memcmp(text, part, length)) return true;
    return false;
}

static int kt_cl_check(kallitype_session *session, int status, int code, const char *doing) {
    if (!status) return 0;
    return kallitype_device_fail(session, code, "%s: OpenCL failed while %s, with the error %d%s", KT_TEXT(doing),
                                 (uint64_t)(int64_t)status, KT_TEXT(session->log ? session->log : ""), 0);
}

static bool kt_cl_start(void) {
    if (!kt_cl_is_started) kt_cl_is_started = !(kt_cl_trouble = kallitype_load_driver(kt_cl_libraries, kt_cl_names, &kt_cl));
    return kt_cl_is_started;
}

/* The text is "OpenCL 1.2", and then the vendor's words. */
static bool kt_cl_version(void *device, int *version) {
    char text[KT_CL_TEXT_BYTES];
    if (kt_cl.ask_device(device, KT_CL_DEVICE_VERSION, sizeof text, text, NULL) || strlen(text) < 10) return false;
    version[0] = atoi(text + 7), version[1] = atoi(text + 9);
    return version[0] > 1 || version[1] >= 2;
}

/* Starts the chosen one of the devices that the settings allow, among which GPUs come first. */
static void kt_cl_start_device(void *user_context) {
    static const char *const type_names[] = {"gpu", "acc", "cpu"};
    static const uint64_t types[] = {KT_CL_GPU, KT_CL_ACCELERATOR, KT_CL_CPU};
    void *platforms[KT_MOST_CL_DEVICES], *devices[KT_MOST_CL_DEVICES];
    char name[KT_CL_TEXT_BYTES];
    unsigned platform_count, device_count;
    int number = halide_get_gpu_device(user_context), version[2], status;
    const char *wanted = halide_opencl_get_device_type(user_context);
    if (number == -1) number = 0;
    kt_cl_trouble = "finding a device that the settings allow";
    if (kt_cl.platforms(KT_MOST_CL_DEVICES, platforms, &platform_count)) return;
    for (int type = 0; type < 3; type++) {
        if (wanted && *wanted && !kt_cl_contains(wanted, type_names[type])) continue;
        for (unsigned at = 0; at < platform_count && at < KT_MOST_CL_DEVICES; at++) {
            if (kt_cl.ask_platform(platforms[at], KT_CL_PLATFORM_NAME, sizeof name, name, NULL) ||
                !kt_cl_contains(name, halide_opencl_get_platform_name(user_context)) ||
                kt_cl.devices(platforms[at], types[type], KT_MOST_CL_DEVICES, devices, &device_count))
                continue;
            for (unsigned each = 0; each < device_count && each < KT_MOST_CL_DEVICES; each++) {
                if (!kt_cl_version(devices[each], version) || number--) continue;
                intptr_t properties[] = {KT_CL_CONTEXT_PLATFORM, (intptr_t)platforms[at], 0};
                void *context = kt_cl.new_context(properties, 1, devices + each, NULL, NULL, &status);
                if (context && (kt_cl_queue = kt_cl.new_queue(context, devices[each], 0, &status))) kt_cl_context = context;
                else if (context) kt_cl.release_context(context);
                kt_cl_trouble = kt_cl_context ? NULL : "starting the device";
                return;
            }
        }
    }
}

KT_WEAK int halide_acquire_cl_context(void *user_context, void **context, void **queue, bool creates) {
    halide_mutex_lock(&kt_cl_lock);
    if (!kt_cl_context && creates && kt_cl_start()) kt_cl_start_device(user_context);
    *context = kt_cl_context, *queue = kt_cl_queue;
    halide_mutex_unlock(&kt_cl_lock);
    return *context || !creates ? 0 : halide_error_code_gpu_device_error;
}

KT_WEAK int halide_release_cl_context(void *user_context) {
    (void)user_context;
    return 0;
}

static void kt_cl_close(kallitype_session *session) {
    halide_release_cl_context(session->user_context);
}

static int kt_cl_open(kallitype_session *session, bool creates) {
    int status = halide_acquire_cl_context(session->user_context, &session->context, &session->queue, creates);
    if (!status && !session->context && !creates) return 0;
    halide_mutex_lock(&kt_cl_lock);
    bool is_started = !status && kt_cl_start();
    const char *trouble = kt_cl_trouble ? kt_cl_trouble : "halide_acquire_cl_context";
    halide_mutex_unlock(&kt_cl_lock);
    if (is_started) return 0;
    if (!status) kt_cl_close(session);
    return kallitype_device_fail(session, status ? status : halide_error_code_gpu_device_error,
                                 "%s needs an OpenCL device and its driver (failed: %s)", KT_TEXT(trouble), 0, 0, 0);
}

static void kt_cl_shut(kallitype_session *session) {
    halide_mutex_lock(&kt_cl_lock);
    if (session->context == kt_cl_context) {
        kt_cl.release_queue(kt_cl_queue), kt_cl.release_context(kt_cl_context);
        kt_cl_context = kt_cl_queue = NULL;
    }
    halide_mutex_unlock(&kt_cl_lock);
}

static int kt_cl_describe(kallitype_session *session, kallitype_limits *limits) {
    void *device;
    size_t total, sizes[16];
    int status = kt_cl.ask_queue(session->queue, KT_CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    if (!status) status = kt_cl.ask_device(device, KT_CL_GROUP_SIZE, sizeof total, &total, NULL);
    if (!status) status = kt_cl.ask_device(device, KT_CL_ITEM_SIZES, sizeof sizes, sizes, NULL);
    if (!status) status = kt_cl.ask_device(device, KT_CL_LOCAL_BYTES, sizeof(uint64_t), &limits->shared_bytes, NULL);
    if (!status) status = kt_cl.ask_device(device, KT_CL_MOST_BYTES, sizeof(uint64_t), &limits->buffer_bytes, NULL);
    if (!status) status = kt_cl.ask_device(device, KT_CL_DEVICE_NAME, sizeof limits->name, limits->name, NULL);
    if (status) return kt_cl_check(session, status, halide_error_code_gpu_device_error, "describing the device");
    kt_cl_version(device, limits->version);
    limits->threads_per_block = total;
    /* OpenCL reports no limit on blocks, but the hardware has one, and a grid's threads may be counted in 32 bits. */
    for (int axis = 0; axis < 3; axis++) limits->threads[axis] = sizes[axis], limits->blocks[axis] = axis ? 65535 : 1 << 19;
    return 0;
}

static int kt_cl_allocate(kallitype_session *session, size_t bytes, void **memory) {
    int status;
    *memory = kt_cl.new_memory(session->context, KT_CL_READ_WRITE, bytes, NULL, &status);
    /* A driver takes the memory only when it is first used, and a failure then could not name the buffer. */
    if (!status && (status = kt_cl.migrate(session->queue, 1, memory, KT_CL_CONTENT_UNDEFINED, 0, NULL, NULL)))
        kt_cl.release_memory(*memory);
    bool is_full = status == KT_CL_INVALID_BUFFER_SIZE || (status <= KT_CL_OUT_OF_DEVICE_MEMORY && status >= KT_CL_OUT_OF_HOST_MEMORY);
    return kt_cl_check(session, status, is_full ? halide_error_code_out_of_memory : halide_error_code_device_malloc_failed,
                       "allocating");
}

static void kt_cl_release(void *memory) {
    kt_cl.release_memory(memory);
}

static int kt_cl_copy(kallitype_session *session, const kallitype_rows *from, const kallitype_rows *to, size_t bytes,
                      size_t rows) {
    const kallitype_rows *device = from->is_on_host ? to : from, *partner = from->is_on_host ? from : to;
    void *queue = session->queue, *memory = device->place.memory, *other = partner->place.memory;
    size_t start[] = {(size_t)device->place.offset, 0, 0}, other_start[] = {(size_t)partner->place.offset, 0, 0};
    size_t region[] = {bytes, rows, 1};
    int status;
    if (partner->is_on_host) other = (void *)((uintptr_t)other + *other_start), *other_start = 0;
    if (!partner->is_on_host && rows == 1)
        status = kt_cl.copy(queue, memory, other, *start, *other_start, bytes, 0, NULL, NULL);
    else if (!partner->is_on_host)
        status = kt_cl.copy_rows(queue, memory, other, start, other_start, region, device->pitch, 0, partner->pitch, 0, 0, NULL, NULL);
    else if (rows == 1)
        status = (partner == to ? kt_cl.read : kt_cl.write)(queue, memory, 0, *start, bytes, other, 0, NULL, NULL);
    else
        status = (partner == to ? kt_cl.read_rows : kt_cl.write_rows)(queue, memory, 0, start, other_start, region, device->pitch, 0,
                                                                  partner->pitch, 0, other, 0, NULL, NULL);
    int code = to->is_on_host ? halide_error_code_copy_to_host_failed : halide_error_code_copy_to_device_failed;
    return kt_cl_check(session, status, code, "copying");
}

static int kt_cl_wait(kallitype_session *session, bool for_all) {
    (void)for_all;
    return kt_cl_check(session, kt_cl.finish(session->queue), halide_error_code_device_sync_failed, "waiting for the device");
}

static int kt_cl_load(kallitype_session *session, const char *source, void **module, void **function) {
    char options[2 * KT_CL_TEXT_BYTES];
    void *device;
    uint64_t config = 0;
    size_t bytes;
    int status = kt_cl.ask_queue(session->queue, KT_CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    if (!status) status = kt_cl.ask_device(device, KT_CL_FLOAT_CONFIG, sizeof config, &config, NULL);
    *options = 0;
    kt_cl_append(options, sizeof options, config & KT_CL_ROUNDS_CORRECTLY ? "-w -cl-fp32-correctly-rounded-divide-sqrt " : "-w ");
    kt_cl_append(options, sizeof options, halide_opencl_get_build_options(session->user_context));
    *module = status ? NULL : kt_cl.new_program(session->context, 1, &source, NULL, &status);
    if (!status && !(status = kt_cl.build(*module, 1, &device, options, NULL, NULL)))
        *function = kt_cl.new_kernel(*module, "kernel0", &status);
    if (status && *module) {
        if (!kt_cl.ask_build(*module, device, KT_CL_BUILD_LOG, 0, NULL, &bytes) && (session->log = (char *)calloc(1, bytes + 2)))
            *session->log = '\n', kt_cl.ask_build(*module, device, KT_CL_BUILD_LOG, bytes, session->log + 1, NULL);
        kt_cl.release_program(*module);
    }
    return kt_cl_check(session, status, halide_error_code_gpu_device_error, "compiling");
}

static void kt_cl_unload(void *module, void *function) {
    kt_cl.release_kernel(function), kt_cl.release_program(module);
}

/* A kernel takes each buffer and its offset, its scalars' slots, its first block, and shared memory. */
static int kt_cl_launch(kallitype_session *session, void *function, const kallitype_run_of_kernel *run) {
    size_t local[3], global[3];
    unsigned next = 0;
    int status = 0;
    for (int at = 0; at < run->buffer_count && !status; at++)
        if (!(status = kt_cl.set_argument(function, next++, sizeof(void *), &run->buffers[at].memory)))
            status = kt_cl.set_argument(function, next++, sizeof(uint64_t), &run->buffers[at].offset);
    for (int at = 0; at < run->scalar_count && !status; at++)
        status = kt_cl.set_argument(function, next++, sizeof(uint64_t), run->scalars + at);
    if (!status) status = kt_cl.set_argument(function, next++, sizeof run->first_block, run->first_block);
    if (!status) status = kt_cl.set_argument(function, next, run->shared_bytes < 16 ? 16 : run->shared_bytes, NULL);
    for (int axis = 0; axis < 3; axis++) local[axis] = run->threads[axis], global[axis] = local[axis] * run->blocks[axis];
    if (!status) status = kt_cl.launch(session->queue, function, 3, NULL, global, local, 0, NULL, NULL);
    return kt_cl_check(session, status ? status : kt_cl.flush(session->queue), halide_error_code_device_run_failed, "launching");
}

static int kt_cl_capability(void *user_context, int *major_version, int *minor_version) {
    return kallitype_capability(user_context, kallitype_opencl(), major_version, minor_version);
}

static int kt_cl_allocate_buffer(void *user_context, halide_buffer_t *buffer) {
    return kallitype_allocate(user_context, buffer, kallitype_opencl());
}

static int kt_cl_allocate_both(void *user_context, halide_buffer_t *buffer) {
    return kallitype_allocate_both(user_context, buffer, kallitype_opencl());
}

static int kt_cl_wrap(void *user_context, halide_buffer_t *buffer, uint64_t handle) {
    return kallitype_wrap(user_context, buffer, handle, kallitype_opencl());
}

static int kt_cl_sync(void *user_context, halide_buffer_t *buffer) {
    (void)buffer;
    return kallitype_wait(user_context, kallitype_opencl());
}

static int kt_cl_release_all(void *user_context) {
    return kallitype_shut(user_context, kallitype_opencl());
}

static const kallitype_driver kt_cl_driver = {
    KT_OPERATIONS(kt_cl_allocate_buffer, kt_cl_sync, kt_cl_release_all, kt_cl_allocate_both, kt_cl_wrap),
    halide_opencl_device_interface,
    true,       kt_cl_open, kt_cl_close, kt_cl_shut,   kt_cl_describe, kt_cl_allocate, kt_cl_release,
    kt_cl_copy, kt_cl_wait, kt_cl_load,  kt_cl_unload, kt_cl_launch};
static const struct halide_device_interface_t kt_cl_interface = KT_DEVICE_INTERFACE(kt_cl_capability, kt_cl_driver);

KT_WEAK kallitype_api kallitype_opencl(void) {
    return &kt_cl_interface;
}

KT_WEAK kallitype_api halide_opencl_device_interface(void) {
    return kallitype_opencl();
}

KT_WEAK int halide_opencl_wrap_cl_mem(void *user_context, halide_buffer_t *buffer, uint64_t memory) {
    return halide_device_wrap_native(user_context, buffer, memory, kallitype_opencl());
}

KT_WEAK int halide_opencl_detach_cl_mem(void *user_context, halide_buffer_t *buffer) {
    return halide_device_detach_native(user_context, buffer);
}

static const kallitype_place *kt_cl_place(void *user_context, const halide_buffer_t *buffer) {
    static const kallitype_place nowhere = {0, NULL};
    (void)user_context;
    bool is_here = buffer && buffer->device && buffer->device_interface == kallitype_opencl();
    return is_here ? (const kallitype_place *)(uintptr_t)buffer->device : &nowhere;
}

KT_WEAK uintptr_t halide_opencl_get_cl_mem(void *user_context, halide_buffer_t *buffer) {
    return (uintptr_t)kt_cl_place(user_context, buffer)->memory;
}

KT_WEAK uint64_t halide_opencl_get_crop_offset(void *user_context, halide_buffer_t *buffer) {
    return kt_cl_place(user_context, buffer)->offset;
}
