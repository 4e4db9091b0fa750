/* Deciding whether arguments suit a pipeline. Once they are admitted, its code can touch nothing outside them. */

/* A dimension, as the slots hold it. */
typedef struct {
    int64_t min, extent, stride;
} kt_dim;

static kt_dim *kt_shape(kallitype_call *call, const kallitype_buffer *wanted) {
    return (kt_dim *)(void *)(call->slots + wanted->slot + 1);
}

static int64_t kt_type_number(const struct halide_type_t *type) {
    return (int64_t)type->lanes << 16 | type->bits << 8 | type->code;
}

static bool kt_is_query(const kallitype_call *call, const halide_buffer_t *buffer) {
    return !buffer->host && !buffer->device && call->pipeline->answers_queries;
}

/* Checks what every variant asks of a buffer. */
static int32_t kt_check_kind(kallitype_call *call, const kallitype_buffer *wanted, const halide_buffer_t *buffer) {
    const char *title = wanted->title;
    if (!buffer || (buffer->dimensions > 0 && !buffer->dim))
        return KT_REFUSE(halide_error_code_buffer_argument_is_null, title, "is null, or has a null shape", 0, 0);
    int64_t type = kt_type_number(&wanted->type), given = kt_type_number(&buffer->type);
    if (given != type && !kt_is_query(call, buffer))
        return KT_REFUSE(halide_error_code_bad_type, title, "has type %t, but was given a buffer of %t", type, given);
    if (buffer->dimensions != wanted->rank)
        return KT_REFUSE(halide_error_code_bad_dimensions, title, "has %d dimensions, but was given %d", wanted->rank,
                         buffer->dimensions);
    if (kt_is_query(call, buffer)) return 0;
    for (int d = 0; d < wanted->rank; d++) {
        int64_t min = buffer->dim[d].min, extent = buffer->dim[d].extent;
        if (extent < 0)
            return KT_REFUSE(halide_error_code_buffer_extents_negative, title,
                             "was given the extent %d in dimension %d", extent, d);
        if (min + extent > KT_INT32_MAX)
            return KT_REFUSE(halide_error_code_buffer_extents_too_large, title,
                             "was given coordinates past 32 bits in dimension %d", d, 0);
    }
    uint64_t before;
    if (kallitype_span(buffer, &before) > KT_MOST_BYTES)
        return KT_REFUSE(halide_error_code_buffer_allocation_too_large, title, "was given a buffer larger than memory",
                         0, 0);
    return 0;
}

/* Turns to a variant, with the shapes that were given. */
static void kt_choose_variant(kallitype_call *call, kallitype_context *context, int32_t position) {
    call->variant = call->pipeline->variants + position;
    context->request = call->variant->serve;
    for (int i = 0; i < call->pipeline->buffer_count; i++) {
        const kallitype_buffer *wanted = call->variant->buffers + i;
        const halide_dimension_t *given = call->buffers[i]->dim;
        kt_dim *shape = kt_shape(call, wanted);
        for (int d = 0; d < wanted->rank; d++)
            shape[d].min = given[d].min, shape[d].extent = given[d].extent, shape[d].stride = given[d].stride;
    }
}

static int32_t kt_evaluate(kallitype_context *context, kallitype_code code) {
    kallitype_call *call = context->call;
    /* An extern stage that fails its bounds query ends the call, whichever variant asked. */
    bool is_trial = call->is_trial;
    call->is_trial = false;
    int32_t status = code(context, call->slots);
    call->is_trial = is_trial;
    if (status || !call->demands[0]) return status;
    return KT_REFUSE(halide_error_code_buffer_extents_too_large, "the pipeline's",
                     "coordinates overflow with these sizes and parameters", 0, 0);
}

static int32_t kt_pass_checks(kallitype_context *context) {
    const kallitype_variant *variant = context->call->variant;
    for (int i = 0; i < variant->check_count; i++) {
        int64_t *demand = context->call->demands + variant->checks[i].demand;
        if (!*demand) return variant->serve(context, variant->checks[i].service, (uint64_t *)demand + 1);
    }
    return 0;
}

/* The least and greatest coordinates that may be touched in each dimension; null if there are none. */
static const int64_t *kt_required(kallitype_call *call, const kallitype_buffer *wanted) {
    const int64_t *ranges = call->demands + wanted->demand + wanted->constraint_count;
    if (!wanted->is_touched) return NULL;
    for (int d = 0; d < wanted->rank; d++)
        if (ranges[2 * d] > ranges[2 * d + 1]) return NULL;
    return ranges;
}

/* With `adjusts`, sets the strides that no step is taken along to what the code expects, and says whether it did.
   Without, fails unless every constraint holds. */
static int32_t kt_meet_constraints(kallitype_call *call, bool adjusts) {
    static const char *const messages[] = {
        "%s is constrained to min %d in dimension %d, but was given %d",
        "%s is constrained to extent %d in dimension %d, but was given %d",
        "%s is constrained to stride %d in dimension %d, but was given %d; pass a copy with that layout, or lift the constraint with set_stride"};
    int32_t adjusted = 0;
    for (int i = 0; i < call->pipeline->buffer_count; i++) {
        const kallitype_buffer *wanted = call->variant->buffers + i;
        for (int c = 0; c < wanted->constraint_count; c++) {
            int d = wanted->constraints[c].dim, field = wanted->constraints[c].field;
            int64_t value = call->demands[wanted->demand + c];
            int64_t *slot = (int64_t *)call->slots + wanted->slot + 1 + 3 * d + field;
            if (*slot == value) continue;
            if (!adjusts)
                return kt_refuse(call, halide_error_code_constraint_violated, messages[field], wanted->title, value, d,
                                 *slot, 0, 0);
            if (field == 2 && (call->buffers[i]->dim[d].extent == 1 || kt_is_empty(call->buffers[i])))
                *slot = value, adjusted = 1;
        }
    }
    return adjusted;
}

/* Checks all that depends only on shapes and scalars. */
static int32_t kt_check_shapes(kallitype_call *call, kallitype_context *context) {
    int32_t status, rounds = call->pipeline->slot_count;
    /* One constraint may mention a stride that another sets. */
    do {
        if ((status = kt_evaluate(context, call->variant->demand))) return status;
    } while (rounds-- && kt_meet_constraints(call, true));
    if ((status = kt_pass_checks(context)) || (status = kt_meet_constraints(call, false))) return status;
    for (int i = 0; i < call->pipeline->buffer_count; i++) {
        const kallitype_buffer *wanted = call->variant->buffers + i;
        const int64_t *ranges = kt_required(call, wanted);
        for (int d = 0; ranges && d < wanted->rank; d++) {
            int64_t min = call->buffers[i]->dim[d].min, max = min + call->buffers[i]->dim[d].extent - 1;
            if (ranges[2 * d] >= min && ranges[2 * d + 1] <= max) continue;
            return kt_refuse(call, halide_error_code_access_out_of_bounds,
                             wanted->is_output
                                 ? "%s is written from %d to %d in dimension %d, beyond the %d to %d that it was given; pass a larger buffer, or split with the tail strategy GuardWithIf"
                                 : "%s is read from %d to %d in dimension %d, beyond the %d to %d that it was given; pass a larger buffer, ask for a smaller output or add a boundary condition",
                             wanted->title, ranges[2 * d], ranges[2 * d + 1], d, min, max);
        }
    }
    return 0;
}

/* Checks what depends on where a buffer is, and changes nothing. */
static int32_t kt_check_memory(kallitype_call *call, const kallitype_buffer *wanted, const halide_buffer_t *buffer,
                               bool is_on_host) {
    const char *title = wanted->title;
    if (buffer->flags & halide_buffer_flag_device_dirty) {
        if (!call->pipeline->copies_to_host)
            return KT_REFUSE(halide_error_code_device_dirty_with_no_device_support, title,
                             "is dirty on a device, but the pipeline is for the host alone; copy it to the host first",
                             0, 0);
        if (buffer->flags & halide_buffer_flag_host_dirty)
            return KT_REFUSE(halide_error_code_host_and_device_dirty, title, "is dirty on both sides", 0, 0);
        if (!buffer->device_interface)
            return KT_REFUSE(halide_error_code_no_device_interface, title, "is dirty on a device, but names none", 0,
                             0);
    }
    if (kt_is_empty(buffer)) return 0;
    if (!buffer->host && (is_on_host || !buffer->device))
        return KT_REFUSE(halide_error_code_host_is_null, title, "has no memory on the host", 0, 0);
    if ((uintptr_t)buffer->host & ((uintptr_t)wanted->alignment - 1))
        return KT_REFUSE(halide_error_code_unaligned_host_ptr, title, "must be aligned to %d bytes, but is at %x",
                         wanted->alignment, (int64_t)(uintptr_t)buffer->host);
    if (wanted->is_output && kt_may_overlap_itself(buffer))
        return KT_REFUSE(halide_error_code_constraint_violated, title, "has strides that make its elements overlap", 0,
                         0);
    return 0;
}
