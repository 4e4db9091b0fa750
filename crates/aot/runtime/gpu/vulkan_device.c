/* The one Vulkan device, its memory, and the list of commands that is run when something has to wait for it.

   Every caller is in a session, whose lock guards all this. */

#define KT_VK_MOST_CARDS 16
#define KT_VK_MOST_FAMILIES 16
#define KT_VK_STAGING_BYTES (16u << 20)
/* The most that any device asks of a binding. The first piece of the staging buffer is the kernels' alarm. */
#define KT_VK_PIECE_BYTES 256u
#define KT_VK_MOST_LAUNCHES 128
#define KT_VK_MOST_BINDINGS 4096

typedef struct {
    void *buffer, *memory;
} kt_vk_buffer;

static struct {
    void *instance, *device, *queue, *command_pool, *commands, *set_pool;
    kt_vk_properties properties;
    kt_vk_memory_types memory_types;
    uint32_t features[KT_VK_FEATURES];
    /* What copies and the kernels' arguments pass through, and how much of it the commands so far use. */
    kt_vk_buffer staging;
    uint8_t *staged;
    size_t staged_bytes;
    bool is_recording;
    int launches, bindings;
    /* A failure of commands that were run while memory was being freed, and that nobody has heard of. */
    int unreported;
} kt_gpu;

static int kt_vk_check(kallitype_session *session, int status, int code, const char *doing) {
    if (status >= 0) return 0;
    return kallitype_device_fail(session, code, "%s: Vulkan failed while %s, with the code %d", KT_TEXT(doing),
                                 (uint64_t)(int64_t)status, 0, 0);
}

static void kt_vk_drop_buffer(kt_vk_buffer *buffer) {
    kt_vk.drop_buffer(kt_gpu.device, buffer->buffer, NULL);
    kt_vk.drop_memory(kt_gpu.device, buffer->memory, NULL);
    buffer->buffer = buffer->memory = NULL;
}

/* The first of the `allowed` types that has the properties, or -1. */
static int kt_vk_memory_type_with(uint32_t allowed, uint32_t properties) {
    for (uint32_t type = 0; type < kt_gpu.memory_types.count; type++)
        if (allowed >> type & 1 && (kt_gpu.memory_types.types[type].properties & properties) == properties) return (int)type;
    return -1;
}

static int kt_vk_new_buffer(uint64_t bytes, uint32_t needed, uint32_t wanted, kt_vk_buffer *made) {
    kt_vk_buffer_info buffer = {KT_VK_BUFFER, NULL, 0, bytes, KT_VK_ANY_USE, 0, 0, NULL};
    kt_vk_memory_needs needs;
    made->buffer = made->memory = NULL;
    int status = kt_vk.new_buffer(kt_gpu.device, &buffer, NULL, &made->buffer);
    if (status) return status;
    kt_vk.memory_needs(kt_gpu.device, made->buffer, &needs);
    int type = kt_vk_memory_type_with(needs.types, needed | wanted);
    if (type < 0) type = kt_vk_memory_type_with(needs.types, needed);
    kt_vk_memory_info memory = {KT_VK_MEMORY, NULL, needs.bytes, (uint32_t)type};
    status = type < 0 ? KT_VK_OUT_OF_DEVICE_MEMORY : kt_vk.new_memory(kt_gpu.device, &memory, NULL, &made->memory);
    if (!status) status = kt_vk.bind_memory(kt_gpu.device, made->buffer, made->memory, 0);
    if (status) kt_vk_drop_buffer(made);
    return status;
}

/* Cards are numbered from the best kind to the worst. Null if there is none with that number. */
static void *kt_vk_choose_card(int number) {
    static const int kinds[] = {KT_VK_DISCRETE_GPU, KT_VK_INTEGRATED_GPU, KT_VK_VIRTUAL_GPU, 4, 0};
    void *cards[KT_VK_MOST_CARDS];
    uint32_t count = KT_VK_MOST_CARDS;
    if (kt_vk.cards(kt_gpu.instance, &count, cards) < 0) return NULL;
    for (size_t rank = 0; rank < sizeof kinds / sizeof *kinds; rank++) {
        for (uint32_t at = 0; at < count; at++) {
            kt_vk.properties(cards[at], &kt_gpu.properties);
            bool suits = kt_gpu.properties.kind == kinds[rank] && kt_gpu.properties.api_version >= KT_VK_VERSION_1_1;
            if (suits && !number--) return cards[at];
        }
    }
    return NULL;
}

static int kt_vk_open_card(void *card) {
    kt_vk_family families[KT_VK_MOST_FAMILIES];
    uint32_t family = 0, count = KT_VK_MOST_FAMILIES, offered[KT_VK_FEATURES];
    kt_vk.families(card, &count, families);
    while (family + 1 < count && !(families[family].abilities & KT_VK_COMPUTE_QUEUE)) family++;
    kt_vk.features(card, offered);
    kt_gpu.features[KT_VK_FLOAT64] = offered[KT_VK_FLOAT64], kt_gpu.features[KT_VK_INT64] = offered[KT_VK_INT64];
    kt_vk.memory_types(card, &kt_gpu.memory_types);

    float priority = 1;
    kt_vk_queue_info queue = {KT_VK_QUEUE, NULL, 0, family, 1, &priority};
    kt_vk_device_info device = {KT_VK_DEVICE, NULL, 0, 1, &queue, {0, NULL}, {0, NULL}, kt_gpu.features};
    int status = kt_vk.new_device(card, &device, NULL, &kt_gpu.device);
    if (status) return status;
    kt_vk.queue(kt_gpu.device, family, 0, &kt_gpu.queue);

    kt_vk_command_pool_info command_pool = {KT_VK_COMMAND_POOL, NULL, 0, family};
    if ((status = kt_vk.new_command_pool(kt_gpu.device, &command_pool, NULL, &kt_gpu.command_pool))) return status;
    kt_vk_commands_info commands = {KT_VK_COMMANDS, NULL, kt_gpu.command_pool, 0, 1};
    if ((status = kt_vk.new_commands(kt_gpu.device, &commands, &kt_gpu.commands))) return status;
    kt_vk_pool_size sizes[] = {{KT_VK_UNIFORM_BUFFER, KT_VK_MOST_LAUNCHES}, {KT_VK_STORAGE_BUFFER, KT_VK_MOST_BINDINGS}};
    kt_vk_set_pool_info set_pool = {KT_VK_SET_POOL, NULL, 0, KT_VK_MOST_LAUNCHES, 2, sizes};
    if ((status = kt_vk.new_set_pool(kt_gpu.device, &set_pool, NULL, &kt_gpu.set_pool))) return status;

    void *staged;
    if ((status = kt_vk_new_buffer(KT_VK_STAGING_BYTES, KT_VK_ON_HOST, KT_VK_CACHED, &kt_gpu.staging))) return status;
    if ((status = kt_vk.map(kt_gpu.device, kt_gpu.staging.memory, 0, KT_VK_STAGING_BYTES, 0, &staged))) return status;
    kt_gpu.staged = (uint8_t *)memset(staged, 0, KT_VK_PIECE_BYTES), kt_gpu.staged_bytes = KT_VK_PIECE_BYTES;
    return 0;
}

static void kt_vk_shut(kallitype_session *session) {
    (void)session;
    if (kt_gpu.device) {
        kt_vk_drop_buffer(&kt_gpu.staging);
        kt_vk.drop_set_pool(kt_gpu.device, kt_gpu.set_pool, NULL);
        kt_vk.drop_command_pool(kt_gpu.device, kt_gpu.command_pool, NULL);
        kt_vk.drop_device(kt_gpu.device, NULL);
    }
    if (kt_gpu.instance) kt_vk.drop_instance(kt_gpu.instance, NULL);
    memset(&kt_gpu, 0, sizeof kt_gpu);
}

/* Gives null, or the step that failed. */
static const char *kt_vk_start(void *user_context) {
    const char *missing = kallitype_load_driver("libvulkan.so.1\0libvulkan.so\0vulkan-1.dll\0libvulkan.1.dylib\0",
                                                kt_vk_function_names, &kt_vk);
    if (missing) return missing;
    kt_vk_application application = {KT_VK_APPLICATION, NULL, NULL, 0, "Kallitype", 0, KT_VK_VERSION_1_1};
    kt_vk_instance_info instance = {KT_VK_INSTANCE, NULL, 0, &application, {0, NULL}, {0, NULL}};
    if (kt_vk.new_instance(&instance, NULL, &kt_gpu.instance)) return "vkCreateInstance";
    int number = halide_get_gpu_device(user_context);
    void *card = kt_vk_choose_card(number == -1 ? 0 : number);
    if (!card) return "no device has the chosen number";
    return kt_vk_open_card(card) ? "starting the device" : NULL;
}

static int kt_vk_open(kallitype_session *session, bool creates) {
    const char *trouble = creates && !kt_gpu.device ? kt_vk_start(session->user_context) : NULL;
    if (trouble) kt_vk_shut(session);
    session->context = kt_gpu.device, session->queue = kt_gpu.queue;
    if (!trouble) return 0;
    return kallitype_device_fail(session, halide_error_code_gpu_device_error,
                                 "%s needs a Vulkan device and its driver (failed: %s)", KT_TEXT(trouble), 0, 0, 0);
}

static void kt_vk_close(kallitype_session *session) {
    (void)session;
}

static int kt_vk_describe(kallitype_session *session, kallitype_limits *limits) {
    const uint32_t *words = kt_gpu.properties.limits, version = kt_gpu.properties.api_version;
    (void)session;
    memcpy(limits->name, kt_gpu.properties.name, sizeof limits->name);
    limits->version[0] = (int)(version >> 22 & 127), limits->version[1] = (int)(version >> 12 & 1023);
    for (int axis = 0; axis < 3; axis++)
        limits->threads[axis] = words[KT_VK_MOST_THREADS + axis], limits->blocks[axis] = words[KT_VK_MOST_BLOCKS + axis];
    limits->threads_per_block = words[KT_VK_MOST_BLOCK_THREADS], limits->shared_bytes = words[KT_VK_MOST_SHARED_BYTES];
    /* Kernels count bytes in 31 bits. */
    limits->buffer_bytes = KT_MIN(words[KT_VK_MOST_BUFFER_BYTES], (uint32_t)KT_INT32_MAX);
    return 0;
}

/* Has what is recorded next, or the host if `stage` is its own, see all that came before. */
static void kt_vk_order(uint32_t stage) {
    kt_vk_barrier barrier = {KT_VK_BARRIER, NULL, KT_VK_ANY_WRITE, KT_VK_ANY_READ | KT_VK_ANY_WRITE};
    kt_vk.barrier(kt_gpu.commands, KT_VK_ALL_COMMANDS, stage, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static int kt_vk_run_commands(void) {
    if (!kt_gpu.is_recording) return 0;
    kt_vk_submit_info submit = {KT_VK_SUBMIT, NULL, 0, NULL, NULL, 1, &kt_gpu.commands, 0, NULL};
    kt_vk_order(KT_VK_HOST_STAGE);
    int status = kt_vk.end(kt_gpu.commands);
    if (!status) status = kt_vk.submit(kt_gpu.queue, 1, &submit, NULL);
    if (!status) status = kt_vk.wait(kt_gpu.queue);
    kt_vk.reset_command_pool(kt_gpu.device, kt_gpu.command_pool, 0);
    kt_vk.reset_set_pool(kt_gpu.device, kt_gpu.set_pool, 0);
    kt_gpu.is_recording = false, kt_gpu.launches = kt_gpu.bindings = 0, kt_gpu.staged_bytes = KT_VK_PIECE_BYTES;
    return status;
}

static int kt_vk_wait(kallitype_session *session, bool for_all) {
    int code = halide_error_code_device_sync_failed, status = kt_gpu.unreported ? kt_gpu.unreported : kt_vk_run_commands();
    (void)for_all;
    kt_gpu.unreported = 0;
    if (kt_vk_check(session, status, code, "waiting for the device")) return session->status;
    if (!*kt_gpu.staged) return 0;
    *kt_gpu.staged = 0;
    return kallitype_device_fail(session, code, "%s: a thread's loops took over 65535 turns in all, which this software "
                                 "device cannot run; spread the work over more threads", 0, 0, 0, 0);
}

/* Prepares for a command that takes `bytes` of the staging buffer, and gives where those start. */
static int kt_vk_next_command(kallitype_session *session, size_t bytes, size_t *start) {
    kt_vk_begin_info begin = {KT_VK_BEGIN, NULL, 0, NULL};
    if (kt_gpu.staged_bytes + bytes > KT_VK_STAGING_BYTES && kt_vk_wait(session, false)) return session->status;
    if (!kt_gpu.is_recording &&
        kt_vk_check(session, kt_vk.begin(kt_gpu.commands, &begin), halide_error_code_gpu_device_error, "recording"))
        return session->status;
    kt_gpu.is_recording = true;
    kt_vk_order(KT_VK_ALL_COMMANDS);
    *start = kt_gpu.staged_bytes;
    kt_gpu.staged_bytes += (bytes + KT_VK_PIECE_BYTES - 1) / KT_VK_PIECE_BYTES * KT_VK_PIECE_BYTES;
    return 0;
}

/* For what recorded commands may still use, and is about to be dropped. */
static void kt_vk_finish_uses(void) {
    int status = kt_vk_run_commands();
    if (status) kt_gpu.unreported = status;
}

static int kt_vk_allocate(kallitype_session *session, size_t bytes, void **memory) {
    kallitype_limits limits;
    kt_vk_describe(session, &limits);
    kt_vk_buffer *buffer = bytes <= limits.buffer_bytes ? (kt_vk_buffer *)malloc(sizeof *buffer) : NULL;
    int status = buffer ? kt_vk_new_buffer(bytes, 0, KT_VK_ON_DEVICE, buffer) : KT_VK_OUT_OF_HOST_MEMORY;
    if (status) free(buffer);
    else *memory = buffer;
    bool is_full = status == KT_VK_OUT_OF_HOST_MEMORY || status == KT_VK_OUT_OF_DEVICE_MEMORY;
    return kt_vk_check(session, status, is_full ? halide_error_code_out_of_memory : halide_error_code_device_malloc_failed,
                       "allocating");
}

static void kt_vk_release(void *memory) {
    kt_vk_finish_uses();
    kt_vk_drop_buffer((kt_vk_buffer *)memory);
    free(memory);
}

/* Copies rows that fit the staging buffer together. Each lies there densely, on its way from or to the host. */
static int kt_vk_copy_rows(kallitype_session *session, const kallitype_rows *from, const kallitype_rows *to, size_t bytes,
                           size_t rows) {
    size_t start;
    if (kt_vk_next_command(session, from->is_on_host || to->is_on_host ? bytes * rows : 0, &start)) return session->status;
    const kt_vk_buffer *source = from->is_on_host ? &kt_gpu.staging : (const kt_vk_buffer *)from->place.memory;
    const kt_vk_buffer *destination = to->is_on_host ? &kt_gpu.staging : (const kt_vk_buffer *)to->place.memory;
    for (size_t row = 0; row < rows; row++) {
        kt_vk_range range = {from->place.offset + row * from->pitch, to->place.offset + row * to->pitch, bytes};
        if (from->is_on_host) {
            memcpy(kt_gpu.staged + start + row * bytes, (const void *)((uintptr_t)from->place.memory + range.from), bytes);
            range.from = start + row * bytes;
        }
        if (to->is_on_host) range.to = start + row * bytes;
        kt_vk.copy(kt_gpu.commands, source->buffer, destination->buffer, 1, &range);
    }
    if (!to->is_on_host || kt_vk_wait(session, false)) return session->status;
    for (size_t row = 0; row < rows; row++)
        memcpy((void *)((uintptr_t)to->place.memory + to->place.offset + row * to->pitch), kt_gpu.staged + start + row * bytes,
               bytes);
    return 0;
}

static int kt_vk_copy(kallitype_session *session, const kallitype_rows *from, const kallitype_rows *to, size_t bytes,
                      size_t rows) {
    size_t room = KT_VK_STAGING_BYTES - KT_VK_PIECE_BYTES, rows_at_once = KT_MAX(room / bytes, 1);
    for (size_t row = 0; row < rows; row += rows_at_once) {
        for (size_t done = 0; done < bytes; done += room) {
            kallitype_rows source = *from, destination = *to;
            source.place.offset += row * from->pitch + done, destination.place.offset += row * to->pitch + done;
            if (kt_vk_copy_rows(session, &source, &destination, KT_MIN(bytes - done, room), KT_MIN(rows - row, rows_at_once)))
                return session->status;
        }
    }
    return 0;
}
