/* Whether buffers share memory. Halves and channels of one image interleave, so their spans alone cannot tell. */

static uint32_t kt_step(const halide_dimension_t *dim) {
    return dim->stride < 0 ? 0 - (uint32_t)dim->stride : (uint32_t)dim->stride;
}

static bool kt_is_empty(const halide_buffer_t *buffer) {
    for (int d = 0; d < buffer->dimensions; d++)
        if (buffer->dim[d].extent <= 0) return true;
    return false;
}

KT_WEAK uint64_t kallitype_span(const halide_buffer_t *buffer, uint64_t *before) {
    uint64_t span = kt_element_bytes(buffer);
    *before = 0;
    if (kt_is_empty(buffer)) return 0;
    for (const halide_dimension_t *dim = buffer->dim; dim != buffer->dim + buffer->dimensions; dim++) {
        uint64_t reach = (uint64_t)kt_step(dim) * (uint32_t)(dim->extent - 1);
        if (reach > KT_MOST_BYTES || span > KT_MOST_BYTES) return ~0ull;
        span += reach * kt_element_bytes(buffer);
        if (dim->stride < 0) *before += reach * kt_element_bytes(buffer);
    }
    return span;
}

/* False only if every coordinate is known to have an element of its own. */
static bool kt_may_overlap_itself(const halide_buffer_t *buffer) {
    const halide_dimension_t *end = buffer->dim + buffer->dimensions;
    if (kt_is_empty(buffer)) return false;
    for (const halide_dimension_t *outer = buffer->dim; outer != end; outer++) {
        uint64_t reach = 0;
        for (const halide_dimension_t *inner = buffer->dim; inner != end; inner++)
            if (inner != outer && kt_step(inner) <= kt_step(outer))
                reach += (uint64_t)kt_step(inner) * (uint32_t)(inner->extent - 1);
        if (outer->extent > 1 && kt_step(outer) <= reach) return true;
    }
    return false;
}

/* Whether steps of less than `limit` bytes through the two buffers can add up to `total`. The question is NP-hard in
   general, so once patience runs out the answer is "perhaps". */
static bool kt_may_sum_to(const halide_buffer_t *const *pair, uintptr_t total, uintptr_t limit, int *patience) {
    /* The longest step, how often it can be taken, and how far all steps reach together. */
    uintptr_t step = 0, most = 0, reach = 0;
    for (int side = 0; side < 2; side++) {
        uintptr_t bytes = kt_element_bytes(pair[side]);
        for (int d = -1; d < pair[side]->dimensions; d++) {
            uintptr_t length = d < 0 ? 1 : kt_step(pair[side]->dim + d) * bytes;
            uintptr_t times = d < 0 ? bytes - 1 : (uintptr_t)pair[side]->dim[d].extent - 1;
            if (length >= limit || !times) continue;
            if (length > step) step = length, most = 0;
            if (length == step) most += times;
            reach += length * times;
        }
    }
    if (!step) return !total;
    reach -= step * most;
    for (uintptr_t times = KT_MIN(most, total / step); total - times * step <= reach; times--) {
        if (--*patience <= 0 || kt_may_sum_to(pair, total - times * step, step, patience)) return true;
        if (!times) break;
    }
    return false;
}

KT_WEAK bool kallitype_may_overlap(const halide_buffer_t *a, const halide_buffer_t *b) {
    const halide_buffer_t *pair[] = {a, b};
    uintptr_t starts[2], ends[2];
    if (!a->host || !b->host) return a->device && a->device == b->device;
    for (int side = 0; side < 2; side++) {
        uint64_t before, span = kallitype_span(pair[side], &before);
        starts[side] = (uintptr_t)pair[side]->host - (uintptr_t)before;
        ends[side] = starts[side] + (uintptr_t)span;
    }
    int patience = 10000;
    return KT_MAX(starts[0], starts[1]) < KT_MIN(ends[0], ends[1]) &&
           kt_may_sum_to(pair, ends[1] - 1 - starts[0], ~(uintptr_t)0, &patience);
}
