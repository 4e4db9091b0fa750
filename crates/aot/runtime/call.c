/* One call of a pipeline, from its arguments to its status. */

/* The interface reports its own failure. */
static int32_t kt_bring_to_host(kallitype_call *call, halide_buffer_t *buffer) {
    if (!(buffer->flags & halide_buffer_flag_device_dirty)) return 0;
    return call->status = buffer->device_interface->copy_to_host(call->user_context, buffer);
}

/* Reads a scalar from an input into its slot. */
static int32_t kt_look_up(kallitype_call *call, kallitype_context *context, const kallitype_lookup *lookup) {
    const kallitype_buffer *wanted = call->variant->buffers + lookup->buffer;
    halide_buffer_t *buffer = call->buffers[lookup->buffer];
    int32_t status;
    if ((status = kt_check_memory(call, wanted, buffer, true)) || (status = kt_evaluate(context, lookup->locate)))
        return status;
    int64_t offset = 0;
    for (int d = 0; d < wanted->rank; d++) {
        int64_t at = call->demands[1 + d] - buffer->dim[d].min;
        if (at < 0 || at >= buffer->dim[d].extent)
            return KT_REFUSE(halide_error_code_access_out_of_bounds, lookup->title,
                             "at %d in dimension %d, which is outside it", call->demands[1 + d], d);
        offset += at * buffer->dim[d].stride;
    }
    if ((status = kt_bring_to_host(call, buffer))) return status;
    uint32_t bytes = kt_element_bytes(buffer);
    const void *element = buffer->host + (ptrdiff_t)(offset * bytes);
    uint64_t bits = bytes == 1   ? *(const uint8_t *)element
                    : bytes == 2 ? *(const uint16_t *)element
                    : bytes == 4 ? *(const uint32_t *)element
                                 : *(const uint64_t *)element;
    uint64_t sign = wanted->type.code == halide_type_int ? 1ull << (8 * bytes - 1) : 0;
    call->slots[lookup->slot] = wanted->type.bits == 1 ? bits != 0 : (bits ^ sign) - sign;
    return 0;
}

/* Gives an input memory of its own, so that a pipeline that is run in place reads the old values. */
static int32_t kt_copy_input(kallitype_call *call, kallitype_context *context, int position) {
    const kallitype_buffer *wanted = call->variant->buffers + position;
    halide_buffer_t *given = call->buffers[position], *copy = call->copies + position;
    if (!given->host)
        return KT_REFUSE(halide_error_code_host_is_null, wanted->title,
                         "is also an output, so needs memory on the host", 0, 0);
    if (kt_bring_to_host(call, given)) return call->status;
    *copy = *given;
    if (!kt_take_elements(context, copy, wanted->alignment))
        return KT_REFUSE(halide_error_code_out_of_memory, wanted->title, "overlaps an output, and cannot be copied", 0,
                         0);
    uint64_t before, span = kallitype_span(given, &before);
    memcpy(copy->host - (size_t)before, given->host - (size_t)before, (size_t)span);
    copy->device = 0, copy->device_interface = NULL, copy->flags = halide_buffer_flag_host_dirty;
    call->buffers[position] = copy;
    return 0;
}

/* Sees that each buffer is where the code wants it, and that none that is written overlaps another. */
static int32_t kt_place_buffers(kallitype_call *call, kallitype_context *context) {
    const kallitype_buffer *wanted = call->variant->buffers;
    int count = call->pipeline->buffer_count;
    for (int i = 0; i < count; i++)
        if (kt_check_memory(call, wanted + i, call->buffers[i], !wanted[i].is_mirrored)) return call->status;
    for (int i = count; i-- > 0;) {
        for (int output = count - 1; output > i && wanted[output].is_output; output--) {
            if (!kallitype_may_overlap(call->buffers[i], call->buffers[output])) continue;
            if (wanted[i].is_output)
                return KT_REFUSE(halide_error_code_constraint_violated, wanted[i].title,
                                 "overlaps another output in memory; give each its own", 0, 0);
            if (kt_copy_input(call, context, i)) return call->status;
        }
    }
    for (int i = 0; i < count; i++) {
        if (!wanted[i].is_mirrored && kt_bring_to_host(call, call->buffers[i])) return call->status;
        call->slots[wanted[i].slot] = (uintptr_t)call->buffers[i]->host;
    }
    return 0;
}

/* Even a body that fails may have written some of them. */
static void kt_mark_outputs(kallitype_call *call) {
    const kallitype_buffer *wanted = call->variant->buffers;
    for (int i = call->pipeline->buffer_count; i-- > 0 && wanted[i].is_output;)
        if (!wanted[i].is_mirrored) call->buffers[i]->flags |= halide_buffer_flag_host_dirty;
}

static int32_t kt_admit_and_run(kallitype_call *call, kallitype_context *context) {
    int32_t status = 1, variants = call->pipeline->variant_count;
    for (int at = 0; status && at < variants; at++) {
        kt_choose_variant(call, context, at);
        call->is_trial = at + 1 < variants;
        status = kt_check_shapes(call, context);
        call->is_trial = false;
        if (call->status) return call->status;
    }
    if (kt_place_buffers(call, context)) return call->status;
    kt_packed *packed = kt_pack_buffers(call, context);
    status = call->status ? call->status : call->variant->body(context, call->slots);
    kt_set_mark(context, KT_MARK_FREE);
    if (call->variant->finish) call->variant->finish(call);
    kt_unpack_buffers(call, packed);
    kt_mark_outputs(call);
    return call->status ? call->status : status;
}

KT_WEAK int kallitype_run_admitted(kallitype_call *call) {
    call->variant = call->pipeline->variants;
    kallitype_context context = {call->variant->serve, kt_allocate, kt_free, kt_parallel_for, call, NULL, NULL};
    int32_t status = call->variant->body(&context, call->slots);
    kt_set_mark(&context, KT_MARK_FREE);
    kt_mark_outputs(call);
    if (context.live) kt_free_all(&context);
    return call->status ? call->status : status;
}

KT_WEAK int kallitype_run(kallitype_call *call, void **arguments) {
    const kallitype_pipeline *pipeline = call->pipeline;
    bool is_query = false, is_idle = true;
    for (int i = 0; i < pipeline->buffer_count; i++) {
        const kallitype_buffer *wanted = pipeline->variants->buffers + i;
        halide_buffer_t *buffer = wanted->embedded ? wanted->embedded : (halide_buffer_t *)arguments[wanted->argument];
        if (kt_check_kind(call, wanted, buffer)) return call->status;
        if (kt_is_query(call, buffer)) is_query = true;
        if (wanted->is_output && !kt_is_empty(buffer)) is_idle = false;
        call->buffers[i] = buffer;
    }
    if (is_idle && !is_query) return 0;

    kallitype_context context = {NULL, kt_allocate, kt_free, kt_parallel_for, call, NULL, NULL};
    call->slots[pipeline->slot_count] = (uintptr_t)call->demands;
    for (int i = 0; i < pipeline->lookup_count; i++) {
        kt_choose_variant(call, &context, 0);
        if (kt_look_up(call, &context, pipeline->lookups + i)) return call->status;
    }
    int32_t status = is_query ? kt_answer_query(call, &context) : kt_admit_and_run(call, &context);
    for (halide_buffer_t *copy = call->copies; copy != call->copies + pipeline->buffer_count; copy++)
        if (call->buffers[copy - call->copies] == copy && copy->device_interface)
            copy->device_interface->device_free(call->user_context, copy);
    kt_free_all(&context);
    return status;
}
