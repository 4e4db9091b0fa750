/* What generated code calls while it runs, in terms of Halide's functions. */

/* Lies just before the memory that it describes. A context frees what a failure leaves behind. */
struct kallitype_allocation {
    struct kallitype_allocation *next;
    void *block;
};

/* Memory that is aligned, and followed by 64 bytes that may be read, whatever allocator the program has. */
static void *kt_take_memory(kallitype_context *context, uint64_t bytes, size_t alignment) {
    size_t header = sizeof(struct kallitype_allocation);
    if (bytes > KT_MOST_BYTES) return NULL;
    uint8_t *block = (uint8_t *)halide_malloc(context->call->user_context, (size_t)bytes + header + alignment + 64);
    if (!block) return NULL;
    uint8_t *start = block + header + ((0 - (uintptr_t)(block + header)) & (alignment - 1));
    struct kallitype_allocation *allocation = (struct kallitype_allocation *)(void *)start - 1;
    allocation->next = context->live;
    allocation->block = block;
    context->live = allocation;
    return start;
}

/* Gives a buffer that has a shape such memory, with its first element aligned. Says whether there was any. */
static bool kt_take_elements(kallitype_context *context, halide_buffer_t *buffer, int32_t least_alignment) {
    uint64_t before, span = kallitype_span(buffer, &before);
    size_t alignment = (size_t)KT_MAX(least_alignment, 64), padding = (0 - (size_t)before) & (alignment - 1);
    uint8_t *start = (uint8_t *)kt_take_memory(context, span + padding, alignment);
    if (start) buffer->host = start + padding + (size_t)before;
    return start != NULL;
}

static void *kt_allocate(kallitype_context *context, uint64_t bytes, uint64_t symbol) {
    void *start = kt_take_memory(context, bytes, 64);
    if (start) return start;
    kallitype_call *call = context->call;
    const kallitype_label *label = call->variant->labels;
    while (label->name && label->symbol != symbol) label++;
    const char *name = label->name ? label->name : "an intermediate";
    if (bytes > KT_MOST_BYTES)
        KT_REFUSE(halide_error_code_buffer_allocation_too_large, name, "is too large: its size overflows", 0, 0);
    else
        KT_REFUSE(halide_error_code_out_of_memory, name, "needs %d bytes, and the memory ran out", (int64_t)bytes, 0);
    return NULL;
}

static void kt_free(kallitype_context *context, void *start) {
    struct kallitype_allocation *allocation = (struct kallitype_allocation *)start - 1, **link = &context->live;
    while (*link != allocation) link = &(*link)->next;
    *link = allocation->next;
    halide_free(context->call->user_context, allocation->block);
}

static void kt_free_all(kallitype_context *context) {
    while (context->live) kt_free(context, context->live + 1);
}

typedef struct {
    const kallitype_context *outer;
    kallitype_task task;
    const void *closure;
} kt_loop;

static int kt_run_task(void *user_context, int index, uint8_t *closure) {
    const kt_loop *loop = (const kt_loop *)(void *)closure;
    kallitype_context context = *loop->outer;
    (void)user_context;
    context.live = NULL, context.mark = NULL;
    int32_t status = loop->task(&context, index, loop->closure);
    kt_set_mark(&context, KT_MARK_FREE);
    kt_free_all(&context);
    int32_t cause = status ? __atomic_load_n(&context.call->status, __ATOMIC_RELAXED) : 0;
    return cause ? cause : status;
}

static int32_t kt_parallel_for(kallitype_context *context, kallitype_task task, int64_t begin, int64_t end,
                               const void *closure) {
    kt_loop loop = {context, task, closure};
    int32_t status = 0;
    uint32_t func = kt_set_mark(context, KT_MARK_WAITING);
    for (; !status && begin < end; begin += KT_INT32_MAX) {
        int count = (int)KT_MIN(end - begin, KT_INT32_MAX);
        status = halide_do_par_for(context->call->user_context, kt_run_task, (int)begin, count, (uint8_t *)&loop);
    }
    kt_set_mark(context, func);
    return status ? kt_refuse(context->call, status, "%s gave the error code %d", "a parallel loop", status, 0, 0, 0, 0)
                  : 0;
}

static bool kt_fits_int32(int64_t value) { return value == (int32_t)value; }

KT_WEAK int32_t kallitype_take_array(kallitype_call *call, const char *title, const uint64_t *slots, bool is_query,
                                     halide_buffer_t *buffer) {
    const int64_t *strides = (const int64_t *)slots + 2;
    const int64_t *ranges = is_query ? (const int64_t *)slots : strides + buffer->dimensions;
    if (!is_query) buffer->host = (uint8_t *)(uintptr_t)(slots[0] + slots[1] * kt_element_bytes(buffer));
    for (int d = 0; d < buffer->dimensions; d++) {
        int64_t min = ranges[2 * d], extent = KT_MAX(ranges[2 * d + 1], 0), stride = is_query ? 0 : strides[d];
        if (!kt_fits_int32(min) || !kt_fits_int32(extent) || !kt_fits_int32(stride))
            return KT_REFUSE(halide_error_code_buffer_extents_too_large, title, "would need a shape past 32 bits", 0,
                             0);
        halide_dimension_t dim = {(int32_t)min, (int32_t)extent, (int32_t)stride, 0};
        buffer->dim[d] = dim;
    }
    return 0;
}

KT_WEAK int32_t kallitype_end_extern(kallitype_call *call, const char *title, int status, halide_buffer_t *buffers,
                                     int32_t count) {
    for (halide_buffer_t *buffer = buffers; buffer != buffers + count; buffer++) {
        if (!buffer->device_interface) continue;
        if (!status && buffer->flags & halide_buffer_flag_device_dirty)
            status = buffer->device_interface->copy_to_host(call->user_context, buffer);
        buffer->device_interface->device_free(call->user_context, buffer);
    }
    return status ? KT_REFUSE(status, title, "gave the error code %d", status, 0) : 0;
}
