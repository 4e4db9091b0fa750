/* Keeps a narrow strip of a large image from taking the whole image's memory on a device.

   A buffer has the same strides on a device as on the host, so its gaps take memory there too. If they are large, and
   the buffer is on no device yet, the pipeline runs on a copy that has none. */

/* Below this a buffer is worth keeping on the device between calls, gaps and all. */
#define KT_MOST_BYTES_IN_GAPS (64ull << 20)

typedef struct kt_packed {
    struct kt_packed *next;
    int position;
    halide_buffer_t *given, copy;
    halide_dimension_t dims[KT_MOST_DIMENSIONS];
} kt_packed;

/* A stride that leaves a narrow gap, such as that of interleaved channels, is often constrained, so it stays. */
static void kt_close_gaps(halide_buffer_t *buffer, uint32_t fixed_strides) {
    uint32_t done = 0;
    int64_t reach = 1;
    for (int count = 0; count < buffer->dimensions; count++) {
        int next = -1;
        for (int d = 0; d < buffer->dimensions; d++)
            if (!(done >> d & 1) && (next < 0 || kt_step(buffer->dim + d) < kt_step(buffer->dim + next))) next = d;
        done |= 1u << next;
        halide_dimension_t *dim = buffer->dim + next;
        if (!(fixed_strides >> next & 1) && kt_step(dim) > 4 * reach) dim->stride = (int32_t)reach;
        reach += (int64_t)kt_step(dim) * (dim->extent - 1);
    }
}

/* Shapes `packed` for the buffer at `position`, and says whether that saves enough. */
static bool kt_is_worth_packing(const kallitype_call *call, int position, kt_packed *packed) {
    const kallitype_buffer *wanted = call->variant->buffers + position;
    halide_buffer_t *given = call->buffers[position];
    uint64_t before;
    if (!wanted->is_mirrored || given->device || kallitype_span(given, &before) <= KT_MOST_BYTES_IN_GAPS) return false;
    if (kt_may_overlap_itself(given)) return false;
    packed->position = position, packed->given = given, packed->copy = *given;
    packed->copy.dim =
        (halide_dimension_t *)memcpy(packed->dims, given->dim, sizeof *given->dim * (size_t)wanted->rank);
    kt_close_gaps(&packed->copy, wanted->fixed_strides);
    return kallitype_span(given, &before) - kallitype_span(&packed->copy, &before) > KT_MOST_BYTES_IN_GAPS;
}

/* Puts `buffer` at `position`, and says whether the chosen variant admits it there. */
static bool kt_admits(kallitype_call *call, kallitype_context *context, int position, halide_buffer_t *buffer) {
    call->buffers[position] = buffer;
    call->slots[call->variant->buffers[position].slot] = (uintptr_t)buffer->host;
    kt_choose_variant(call, context, (int32_t)(call->variant - call->pipeline->variants));
    call->is_trial = true;
    int32_t status = kt_check_shapes(call, context);
    call->is_trial = false;
    return !status;
}

/* Gives the list of the copies that have taken their buffers' places. */
static kt_packed *kt_pack_buffers(kallitype_call *call, kallitype_context *context) {
    kt_packed *list = NULL, candidate;
    for (int i = 0; i < call->pipeline->buffer_count && !call->status; i++) {
        if (!kt_is_worth_packing(call, i, &candidate)) continue;
        kt_packed *packed = (kt_packed *)kt_take_memory(context, sizeof *packed, 8);
        if (!packed || !kt_take_elements(context, &candidate.copy, call->variant->buffers[i].alignment)) break;
        *packed = candidate, packed->copy.dim = packed->dims;
        if (kt_admits(call, context, i, &packed->copy)) {
            kallitype_copy_on_host(packed->given, &packed->copy);
            packed->next = list, list = packed;
        } else {
            kt_admits(call, context, i, packed->given);
        }
    }
    return list;
}

/* Leaves the values of packed outputs on the host. */
static void kt_unpack_buffers(kallitype_call *call, kt_packed *list) {
    for (kt_packed *packed = list; packed; packed = packed->next) {
        const struct halide_device_interface_t *api = packed->copy.device_interface;
        call->buffers[packed->position] = packed->given;
        if (call->variant->buffers[packed->position].is_output) {
            if (!call->status && api) call->status = api->copy_to_host(call->user_context, &packed->copy);
            if (!call->status) kallitype_copy_on_host(&packed->copy, packed->given);
            packed->given->flags |= halide_buffer_flag_host_dirty;
        }
        if (api) api->device_free(call->user_context, &packed->copy);
    }
}
