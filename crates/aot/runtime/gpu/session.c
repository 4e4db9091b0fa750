/* Turns with the devices, and what the runtime keeps on them: memory in use, memory kept for reuse, and kernels. */

#ifdef _WIN32
void *__stdcall LoadLibraryA(const char *);
void *__stdcall GetProcAddress(void *, const char *);
#define KT_OPEN_LIBRARY(name) LoadLibraryA(name)
#define KT_FIND_FUNCTION GetProcAddress
#else
#ifdef KALLITYPE_FRONT_END
#define RTLD_LAZY 1
void *dlopen(const char *, int);
void *dlsym(void *, const char *);
#else
#include <dlfcn.h>
#endif
#define KT_OPEN_LIBRARY(name) dlopen(name, RTLD_LAZY)
#define KT_FIND_FUNCTION dlsym
#endif

#define KT_KINDS_OF_DEVICE 3
#define KT_MOST_IDLE_BLOCKS 64
#define KT_MOST_IDLE_BYTES (1ull << 30)

typedef struct kt_device_block {
    /* Where the first element of the buffer that has it is. */
    kallitype_place place;
    struct kt_device_block *next;
    kallitype_api api;
    /* The queue is the one that it was given out on, and so the only one on which it can be reused at once. */
    void *context, *queue;
    uint64_t bytes;
    bool is_idle;
    /* Whether several queues have used it, so that it can be reused on none. */
    bool is_shared;
    /* Null, or the identity of the embedded buffer whose values stay here. */
    void *constant;
} kt_device_block;

typedef struct kt_loaded_kernel {
    struct kt_loaded_kernel *next;
    void *context;
    uint64_t key;
    kallitype_limits limits;
    /* Null until it is first launched within those limits. */
    void *module, *function;
} kt_loaded_kernel;

/* Guards these lists. It is taken after kallitype_buffer_lock, if both are. */
static struct halide_mutex kt_device_lock;
/* The most recently freed comes first. */
static kt_device_block *kt_device_blocks;
static kt_loaded_kernel *kt_loaded_kernels;

KT_WEAK const char *kallitype_load_driver(const char *libraries, const char *names, void *functions) {
    void *library = NULL;
    for (const char *name = libraries; *name && !library; name += strlen(name) + 1) library = KT_OPEN_LIBRARY(name);
    if (!library) return libraries;
    for (char *slot = (char *)functions; *names; names += strlen(names) + 1, slot += sizeof(void *)) {
        void *function = KT_FIND_FUNCTION(library, names);
        if (!function) return names;
        memcpy(slot, &function, sizeof function);
    }
    return NULL;
}

KT_WEAK int kallitype_device_fail(kallitype_session *session, int code, const char *format, uint64_t a, uint64_t b,
                                  uint64_t c, uint64_t d) {
    uint64_t shown[] = {0, a, b, c, d};
    if (session->status) return session->status;
    memcpy(session->shown, shown, sizeof shown);
    session->format = format;
    return session->status = code;
}

#define KT_DEVICE_FAIL(code, fault) kallitype_device_fail(session, code, "%s " fault, 0, 0, 0, 0)

/* Only for an interface of this runtime's. */
static const kallitype_driver *kt_driver_of(kallitype_api api) {
    return (const kallitype_driver *)api->impl;
}

static void kt_lock(kallitype_session *session) {
    if (session->is_step) halide_mutex_lock(kallitype_buffer_lock());
    halide_mutex_lock(&kt_device_lock);
}

static void kt_begin_session(kallitype_session *session, void *user_context) {
    memset(session, 0, sizeof *session);
    session->user_context = user_context;
    kt_lock(session);
}

static void kt_begin_step(kallitype_session *session, const kallitype_call *call) {
    memset(session, 0, sizeof *session);
    session->user_context = call->user_context, session->is_step = true;
    kt_lock(session);
}

static void kt_close_api(kallitype_session *session) {
    if (session->api) session->driver->close(session);
    session->api = NULL, session->context = NULL;
}

/* The API closes last, since it may wait for the device. */
static void kt_unlock(kallitype_session *session) {
    halide_mutex_unlock(&kt_device_lock);
    if (session->is_step) halide_mutex_unlock(kallitype_buffer_lock());
    kt_close_api(session);
}

/* Halide's hooks for the context work only once its runtime has loaded the driver, which any question makes it do. */
static void kt_start_other_runtime(kallitype_session *session, kallitype_api api) {
    static bool is_started[2];
    kallitype_api public_api = kt_driver_of(api)->public_api();
    bool *started = is_started + kt_driver_of(api)->has_handles;
    int major_version, minor_version;
    if (public_api != api && !*started)
        *started = !public_api->compute_capability(session->user_context, &major_version, &minor_version);
}

static int kt_open_api(kallitype_session *session, kallitype_api api, bool creates) {
    if (!api) return KT_DEVICE_FAIL(halide_error_code_no_device_interface, "names no device interface");
    if (session->api == api) return 0;
    kt_close_api(session);
    if (kt_is_outdated(kt_driver_of(api)->public_api()))
        return kallitype_device_fail(session, halide_error_code_incompatible_device_interface, KT_OUTDATED_INTERFACE, 0, 0, 0, 0);
    if (creates) kt_start_other_runtime(session, api);
    if (kt_driver_of(api)->open(session, creates)) return session->status;
    session->api = api, session->driver = kt_driver_of(api);
    return 0;
}

/* Reports any failure as one of `call`, or of no call if that is null, and returns its code. */
static int kt_end_session(kallitype_session *session, kallitype_call *call, const char *title) {
    kallitype_call alone;
    kt_unlock(session);
    if (session->status) {
        memset(&alone, 0, sizeof alone);
        alone.user_context = session->user_context;
        session->shown[0] = KT_TEXT(title);
        kallitype_fail(call ? call : &alone, session->status, session->format, session->shown);
    }
    free(session->log);
    return session->status;
}

static kallitype_place *kt_handle(const halide_buffer_t *buffer) {
    return (kallitype_place *)(uintptr_t)buffer->device;
}

/* The buffer is on the API that `api` drives, but its interface may be Halide's. */
static void kt_locate(kallitype_api api, const halide_buffer_t *buffer, kallitype_place *place) {
    place->offset = 0, place->memory = kt_handle(buffer);
    if (kt_driver_of(api)->has_handles) *place = *kt_handle(buffer);
}

static uint64_t kt_device_of(kallitype_api api, const kallitype_place *place) {
    return kt_driver_of(api)->has_handles ? (uintptr_t)place : (uintptr_t)place->memory + place->offset;
}

/* The link to the block that was allocated for a buffer, or to none if the memory is another's. */
static kt_device_block **kt_block_of(const halide_buffer_t *buffer) {
    kt_device_block **link = &kt_device_blocks;
    for (kt_device_block *block; (block = *link); link = &block->next)
        if (!block->is_idle && block->api == buffer->device_interface &&
            kt_device_of(block->api, &block->place) == buffer->device)
            break;
    return link;
}

/* Frees the open context's idle blocks, but for the newest that fit `most` bytes. */
static void kt_trim_blocks(kallitype_session *session, uint64_t most) {
    int kept = 0;
    for (kt_device_block **link = &kt_device_blocks, *block; (block = *link);) {
        bool is_spare = block->is_idle && block->context == session->context;
        if (is_spare && (block->bytes > most || ++kept > KT_MOST_IDLE_BLOCKS)) {
            *link = block->next;
            kt_driver_of(block->api)->release(block->place.memory);
            free(block);
            continue;
        }
        if (is_spare) most -= block->bytes;
        link = &block->next;
    }
}

static kt_device_block *kt_new_device_block(kallitype_session *session, uint64_t bytes) {
    const kallitype_driver *driver = session->driver;
    kt_device_block *block = (kt_device_block *)calloc(1, sizeof *block);
    kallitype_limits limits;
    for (int attempt = 0; block && attempt < 2; attempt++) {
        kt_trim_blocks(session, attempt ? 0 : KT_MOST_IDLE_BYTES);
        if (!driver->allocate(session, (size_t)bytes, &block->place.memory)) {
            block->api = session->api, block->context = session->context, block->bytes = bytes;
            block->next = kt_device_blocks;
            return kt_device_blocks = block;
        }
        if (session->status != halide_error_code_out_of_memory) break;
        session->status = 0;
    }
    free(block);
    if (!session->status && !driver->describe(session, &limits))
        kallitype_device_fail(session, halide_error_code_device_malloc_failed,
                              "%s needs %u bytes, which are not free on the device; its largest buffer has %u", bytes,
                              limits.buffer_bytes, 0, 0);
    return NULL;
}

static void kt_give_block(kallitype_session *session, kt_device_block *block, halide_buffer_t *buffer) {
    block->is_idle = false, block->queue = session->queue;
    kallitype_span(buffer, &block->place.offset);
    buffer->device_interface = block->api, buffer->device = kt_device_of(block->api, &block->place);
}

/* Gives a buffer that has none memory on the open API. */
static int kt_allocate_on_device(kallitype_session *session, halide_buffer_t *buffer) {
    uint64_t before, span = kallitype_span(buffer, &before), bytes = (span | 15) + 1;
    if (span > KT_MOST_BYTES) return KT_DEVICE_FAIL(halide_error_code_buffer_allocation_too_large, "has a buffer whose size overflows");
    kt_device_block *best = NULL;
    for (kt_device_block *block = kt_device_blocks; block; block = block->next)
        if (block->is_idle && !block->is_shared && block->context == session->context && block->queue == session->queue &&
            block->bytes >= bytes && block->bytes / 2 <= bytes && (!best || block->bytes < best->bytes))
            best = block;
    if (!best && !(best = kt_new_device_block(session, bytes))) return session->status;
    kt_give_block(session, best, buffer);
    return 0;
}

/* Forgets a buffer's memory on a device, and any newer values in it. */
static void kt_detach(halide_buffer_t *buffer) {
    if (buffer->device && kt_driver_of(buffer->device_interface)->has_handles && !*kt_block_of(buffer)) free(kt_handle(buffer));
    buffer->device = 0, buffer->device_interface = NULL;
    buffer->flags &= ~KT_DEVICE_DIRTY;
}

static int kt_release_idle_blocks(void *user_context) {
    kallitype_api apis[KT_KINDS_OF_DEVICE] = {NULL};
    int status = 0;
    halide_mutex_lock(&kt_device_lock);
    for (kt_device_block *block = kt_device_blocks; block; block = block->next) {
        int at = 0;
        while (apis[at] && apis[at] != block->api) at++;
        apis[at] = block->api;
    }
    halide_mutex_unlock(&kt_device_lock);
    for (int at = 0; at < KT_KINDS_OF_DEVICE && apis[at] && !status; at++)
        status = kallitype_release_unused(user_context, apis[at]);
    return status;
}

/* Keeping a block needs no driver, so a static buffer can be freed after the driver has shut down. */
static int kt_free_on_device(kallitype_session *session, halide_buffer_t *buffer) {
    kt_device_block **link = kt_block_of(buffer), *block = *link;
    kt_detach(buffer);
    if (!block || block->constant) return 0;
    *link = block->next, block->next = kt_device_blocks, kt_device_blocks = block;
    block->is_idle = true;
    static struct halide_device_allocation_pool pool;
    if (!pool.release_unused) pool.release_unused = kt_release_idle_blocks, halide_register_device_allocation_pool(&pool);
    if (halide_can_reuse_device_allocations(session->user_context)) return 0;
    if (!kt_open_api(session, block->api, true)) kt_trim_blocks(session, 0);
    return session->status;
}

/* Makes `part` stand for memory that is another's. */
static int kt_attach(kallitype_session *session, kallitype_api api, const kallitype_place *place, halide_buffer_t *part) {
    kallitype_place *handle = kt_driver_of(api)->has_handles ? (kallitype_place *)malloc(sizeof *handle) : NULL;
    if (kt_driver_of(api)->has_handles && !handle) return KT_DEVICE_FAIL(halide_error_code_out_of_memory, "ran out of memory");
    if (handle) *handle = *place;
    part->device_interface = api, part->device = kt_device_of(api, handle ? handle : place);
    return 0;
}

/* Makes `part` stand for the device's memory of `whole`, from an offset in bytes. */
static int kt_alias(kallitype_session *session, kallitype_api api, const halide_buffer_t *whole, int64_t offset,
                    halide_buffer_t *part) {
    kallitype_place place;
    kt_locate(api, whole, &place);
    place.offset += (uint64_t)offset;
    return kt_attach(session, api, &place, part);
}

KT_WEAK int kallitype_release_unused(void *user_context, kallitype_api api) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    if (!kt_open_api(&session, api, false)) kt_trim_blocks(&session, 0);
    return kt_end_session(&session, NULL, "releasing unused memory");
}

/* Memory that buffers still have stays valid, and so does its context. */
static void kt_release_context(kallitype_session *session) {
    const kallitype_driver *driver = session->driver;
    bool is_in_use = false;
    driver->wait(session, false);
    for (kt_device_block *block = kt_device_blocks; block; block = block->next) {
        if (block->context != session->context) continue;
        if (block->constant) block->constant = NULL, block->is_idle = true;
        if (!block->is_idle) is_in_use = true;
    }
    kt_trim_blocks(session, 0);
    for (kt_loaded_kernel **link = &kt_loaded_kernels, *kernel; (kernel = *link);) {
        if (kernel->context != session->context) {
            link = &kernel->next;
            continue;
        }
        *link = kernel->next;
        if (kernel->function) driver->unload(kernel->module, kernel->function);
        free(kernel);
    }
    if (!is_in_use) driver->shut(session);
}
