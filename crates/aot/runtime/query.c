/* Bounds queries: the shapes that buffers must have for a pipeline to accept them. */

/* Demands can mention the shapes that they decide, so the answer is found by repetition. Should that not settle, the
   last attempt stands, and the pipeline says what is wrong with it when called. */
#define KT_MOST_ROUNDS 16

static int64_t kt_reach(const kt_dim *dim) {
    return KT_MIN(KT_MAX(dim->stride, -dim->stride), 1ll << 31) * dim->extent;
}

/* Puts each dimension whose stride is free just outside the earlier ones, and outside any fixed one in the way. */
static void kt_choose_strides(kt_dim *shape, int rank, uint64_t fixed) {
    for (int d = 0; d < rank; d++) {
        if (fixed >> d & 1) continue;
        int64_t stride = 1;
        for (int other = 0; other < rank; other++) {
            int64_t reach = kt_reach(shape + other), step = KT_MAX(shape[other].stride, -shape[other].stride);
            if (reach > stride && (other < d || (fixed >> other & 1 && step <= stride))) stride = reach, other = -1;
        }
        shape[d].stride = stride;
    }
}

/* An output's shape grows to what is written, and an input's becomes what is read. */
static void kt_meet_demands(kallitype_call *call, const kallitype_buffer *wanted, kt_dim *shape, bool rounds_up) {
    const int64_t *ranges = kt_required(call, wanted);
    bool grew = false;
    for (int d = 0; ranges && d < wanted->rank; d++) {
        int64_t min = ranges[2 * d], end = ranges[2 * d + 1] + 1;
        if (wanted->is_output) min = KT_MIN(min, shape[d].min), end = KT_MAX(end, shape[d].min + shape[d].extent);
        if (min != shape[d].min || end - min != shape[d].extent) grew = true;
        shape[d].min = min, shape[d].extent = end - min;
    }
    for (int d = 0; rounds_up && wanted->tile && d < wanted->rank; d++) {
        /* Unsigned, since that is the division that every 32-bit target is given. */
        int64_t rest = (int64_t)((uint64_t)shape[d].extent % (uint64_t)wanted->tile[d]);
        if (rest && shape[d].extent > 0) shape[d].extent += wanted->tile[d] - rest, grew = true;
    }
    uint64_t fixed = 0;
    for (int field = 0; field < 3; field++) {
        for (int c = 0; c < wanted->constraint_count; c++) {
            const kallitype_constraint *constraint = wanted->constraints + c;
            kt_dim *dim = shape + constraint->dim;
            int64_t value = call->demands[wanted->demand + c];
            /* Constraints were evaluated on the old shape. One that held there may still hold, so it waits a round. */
            if (constraint->field != field || (field < 2 && grew && constraint->is_circular)) continue;
            if (field == 0) dim->extent += KT_MAX(dim->min - value, 0), dim->min = value;
            if (field == 1) dim->extent = KT_MAX(value, 0);
            if (field == 2) dim->stride = value, fixed |= 1ull << constraint->dim;
        }
    }
    kt_choose_strides(shape, wanted->rank, fixed);
}

/* Changes the shapes in the slots. Gives an error code, or 1 if they did not settle. */
static int32_t kt_solve(kallitype_call *call, kallitype_context *context, bool rounds_up) {
    for (int round = 0; round < KT_MOST_ROUNDS; round++) {
        int32_t status = kt_evaluate(context, call->variant->demand);
        if (status) return status;
        bool is_settled = true;
        for (int i = 0; i < call->pipeline->buffer_count; i++) {
            if (!kt_is_query(call, call->buffers[i])) continue;
            const kallitype_buffer *wanted = call->variant->buffers + i;
            kt_dim *shape = kt_shape(call, wanted), old[KT_MOST_DIMENSIONS];
            size_t bytes = (size_t)wanted->rank * sizeof *shape;
            memcpy(old, shape, bytes);
            kt_meet_demands(call, wanted, shape, rounds_up);
            for (kt_dim *dim = shape; dim != shape + wanted->rank; dim++)
                if (!kt_fits_int32(dim->min) || !kt_fits_int32(dim->extent) || !kt_fits_int32(dim->min + dim->extent) ||
                    !kt_fits_int32(dim->stride))
                    return KT_REFUSE(halide_error_code_buffer_extents_too_large, wanted->title,
                                     "would need a shape past 32 bits", 0, 0);
            if (memcmp(old, shape, bytes)) is_settled = false;
        }
        if (is_settled) return 0;
    }
    return 1;
}

static int32_t kt_answer_query(kallitype_call *call, kallitype_context *context) {
    /* Outputs grow to whole tiles if their constraints allow it. */
    int32_t first = call->pipeline->unassuming;
    kt_choose_variant(call, context, first);
    int32_t unsettled = kt_solve(call, context, true);
    /* A tail inside a tile that is smaller than its factor overruns an output of any size, so it must be guarded. */
    for (int at = first; unsettled && !call->status && at < call->pipeline->variant_count; at++) {
        kt_choose_variant(call, context, at);
        unsettled = kt_solve(call, context, false);
    }
    if (call->status) return call->status;
    for (int i = 0; i < call->pipeline->buffer_count; i++) {
        halide_buffer_t *buffer = call->buffers[i];
        if (!kt_is_query(call, buffer)) continue;
        const kallitype_buffer *wanted = call->variant->buffers + i;
        const kt_dim *shape = kt_shape(call, wanted);
        buffer->type = wanted->type;
        for (int d = 0; d < wanted->rank; d++) {
            halide_dimension_t dim = {(int32_t)shape[d].min, (int32_t)shape[d].extent, (int32_t)shape[d].stride, 0};
            buffer->dim[d] = dim;
        }
    }
    return 0;
}
