/* The buffers of a running pipeline that a device touches. Their flags say where the newest values are. */

/* A call's `state` is the list of these. */
typedef struct kt_mirror {
    struct kt_mirror *next;
    const char *title;
    /* The caller's, or else `own`, whose dimensions follow the mirror. */
    halide_buffer_t *buffer, own;
    /* Null, or the embedded buffer that `own` copies. */
    halide_buffer_t *embedded;
    /* While it is blank, its values are of no use, so are not copied. */
    bool is_blank, owns_host;
} kt_mirror;

static kt_mirror *kt_mirror_in(uint64_t slot) {
    return (kt_mirror *)(uintptr_t)slot;
}

static kt_mirror *kt_new_mirror(kallitype_session *session, kallitype_call *call, const char *title, int32_t rank) {
    kt_mirror *mirror = (kt_mirror *)calloc(1, sizeof *mirror + sizeof(halide_dimension_t) * (size_t)rank);
    if (!mirror) {
        KT_DEVICE_FAIL(halide_error_code_out_of_memory, "ran out of memory");
        return NULL;
    }
    mirror->title = title, mirror->buffer = &mirror->own;
    mirror->own.dimensions = rank, mirror->own.dim = (halide_dimension_t *)(void *)(mirror + 1);
    mirror->next = (kt_mirror *)call->state, call->state = mirror;
    return mirror;
}

static bool kt_is_ours(kallitype_api api) {
    return api->impl->download == kallitype_download;
}

/* Whether two crops of one buffer share elements on a device. Their addresses on the host tell, if they have any. */
static bool kt_overlap_on_device_alone(const halide_buffer_t *a, const halide_buffer_t *b) {
    kallitype_api api = a->device_interface;
    if ((a->host && b->host) || !a->device || !b->device || b->device_interface != api || !kt_is_ours(api)) return false;
    halide_buffer_t pair[2];
    kallitype_place places[2];
    pair[0] = *a, pair[1] = *b;
    for (int side = 0; side < 2; side++) {
        kt_locate(api, pair + side, places + side);
        pair[side].host = (uint8_t *)((uintptr_t)places[side].memory + (uintptr_t)places[side].offset);
    }
    if (kt_driver_of(api)->has_handles && places[0].memory != places[1].memory) return false;
    return kallitype_may_overlap(pair, pair + 1);
}

KT_WEAK int32_t kallitype_mirror_argument(kallitype_call *call, int32_t position, bool is_overwritten, uint64_t *slots) {
    static uintptr_t embedded_so_far;
    const kallitype_buffer *wanted = call->variant->buffers + position;
    halide_buffer_t *buffer = call->buffers[position];
    kallitype_session session;
    kt_begin_step(&session, call);
    session.status = kallitype_buffer_fault(buffer, &session.format);
    for (int other = 0; wanted->is_output && other < position && !session.status; other++)
        if (kt_overlap_on_device_alone(buffer, call->buffers[other]))
            kallitype_device_fail(&session, halide_error_code_constraint_violated,
                                  "%s overlaps another argument on the device; give each its own memory", 0, 0, 0, 0);
    kt_mirror *mirror = session.status ? NULL : kt_new_mirror(&session, call, wanted->title, 0);
    if (mirror && buffer == wanted->embedded) {
        /* Its address would not do as an identity, since a library can be unloaded. */
        if (!buffer->padding) buffer->padding = (void *)++embedded_so_far;
        mirror->embedded = buffer, mirror->own = *buffer;
    } else if (mirror) {
        mirror->buffer = buffer, mirror->is_blank = is_overwritten;
    }
    *slots = (uintptr_t)mirror;
    return kt_end_session(&session, call, wanted->title);
}

KT_WEAK int32_t kallitype_mirror_intermediate(kallitype_call *call, const char *title, int32_t bits, int32_t rank,
                                              bool is_on_host, uint64_t *slots) {
    kallitype_session session;
    kt_begin_step(&session, call);
    kt_mirror *mirror = kt_new_mirror(&session, call, title, rank);
    if (!mirror) return kt_end_session(&session, call, title);
    mirror->is_blank = true, mirror->own.type.bits = (uint8_t)bits, mirror->own.type.lanes = 1;
    if (is_on_host) mirror->own.host = (uint8_t *)(uintptr_t)*slots;
    uint64_t stride = 1;
    for (int d = 0; d < rank && !session.status; d++) {
        uint64_t extent = (int64_t)slots[is_on_host + d] < 0 ? 0 : slots[is_on_host + d];
        if ((extent | stride) >> 31)
            kallitype_device_fail(&session, halide_error_code_buffer_extents_too_large,
                                  "%s would need a shape past 32 bits; compute it in smaller pieces", 0, 0, 0, 0);
        mirror->own.dim[d].extent = (int32_t)extent, mirror->own.dim[d].stride = (int32_t)stride;
        stride *= extent;
    }
    *slots = (uintptr_t)mirror;
    return kt_end_session(&session, call, title);
}

KT_WEAK int32_t kallitype_drop_mirror(kallitype_call *call, const uint64_t *slots) {
    kallitype_session session;
    kt_mirror *mirror = kt_mirror_in(*slots);
    const char *title = mirror->title;
    kt_begin_step(&session, call);
    if (call->state == mirror) call->state = mirror->next;
    for (kt_mirror *other = (kt_mirror *)call->state; other; other = other->next)
        if (other->next == mirror) other->next = mirror->next;
    if (mirror->own.device) kt_free_on_device(&session, &mirror->own);
    if (mirror->owns_host) kt_free_on_host(call->user_context, &mirror->own);
    free(mirror);
    return kt_end_session(&session, call, title);
}

KT_WEAK void kallitype_drop_mirrors(kallitype_call *call) {
    for (uint64_t first; (first = (uintptr_t)call->state);) kallitype_drop_mirror(call, &first);
}

/* Has a public function allocate or copy a buffer whose interface is another runtime's. That takes its own locks. */
static int kt_delegate(kallitype_session *session, int (*function)(void *, halide_buffer_t *, kallitype_api),
                       halide_buffer_t *buffer, kallitype_api api) {
    kt_unlock(session);
    int status = function(session->user_context, buffer, api);
    kt_lock(session);
    return status ? KT_DEVICE_FAIL(status, "could not be moved by its device interface") : session->status;
}

static int kt_copy_to_host_by(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    return api->copy_to_host(user_context, buffer);
}

/* As kt_download, for any interface. */
static int kt_fetch(kallitype_session *session, halide_buffer_t *buffer) {
    kallitype_api api = buffer->device_interface;
    if (!api || kt_is_ours(api)) return kt_download(session, buffer);
    return buffer->flags & KT_DEVICE_DIRTY ? kt_delegate(session, kt_copy_to_host_by, buffer, api) : 0;
}

KT_WEAK int32_t kallitype_use_on_host(kallitype_call *call, bool writes, const uint64_t *slots) {
    kallitype_session session;
    kt_mirror *mirror = kt_mirror_in(*slots);
    halide_buffer_t *buffer = mirror->buffer;
    uint64_t before;
    kt_begin_step(&session, call);
    if (!buffer->host && kallitype_span(buffer, &before))
        kallitype_device_fail(&session, halide_error_code_host_is_null, "%s has no memory on the host", 0, 0, 0, 0);
    else if (((writes && mirror->is_blank) || !kt_fetch(&session, buffer)) && writes)
        kt_mark_dirty(buffer, KT_HOST_DIRTY), mirror->is_blank = false;
    return kt_end_session(&session, call, mirror->title);
}

/* Takes a mirror off its device, by way of the host, if the runtime allocated its memory there. */
static int kt_leave_device(kallitype_session *session, kt_mirror *mirror) {
    halide_buffer_t *buffer = mirror->buffer;
    if (!buffer->host && buffer == &mirror->own) mirror->owns_host = !kt_allocate_on_host(session, buffer);
    if (!buffer->host || !*kt_block_of(buffer)) return session->status;
    return kt_download(session, buffer) ? session->status : kt_free_on_device(session, buffer);
}

/* An embedded buffer is uploaded once for each context. */
static int kt_upload_constant(kallitype_session *session, kt_mirror *mirror, kallitype_api api) {
    if (kt_open_api(session, api, true)) return session->status;
    kt_device_block *block = kt_device_blocks;
    while (block && (block->constant != mirror->embedded->padding || block->context != session->context)) block = block->next;
    if (block) {
        kt_give_block(session, block, &mirror->own);
        mirror->own.flags = 0;
    } else if (!kt_upload(session, &mirror->own, api)) {
        (*kt_block_of(&mirror->own))->constant = mirror->embedded->padding;
    }
    return session->status;
}

/* Whether Halide's runtime can give a buffer memory. It ends the program if a stride is negative. */
static bool kt_suits_halide(const halide_buffer_t *buffer) {
    for (int d = 0; d < buffer->dimensions; d++)
        if (buffer->dim[d].stride < 0 || buffer->dim[d].extent < 1) return false;
    return true;
}

/* Brings a mirror's newest values to `api`, and opens that. */
static int kt_use_on_device(kallitype_session *session, kt_mirror *mirror, kallitype_api api) {
    halide_buffer_t *buffer = mirror->buffer;
    kallitype_api public_api = kt_driver_of(api)->public_api(), present = buffer->device_interface;
    if (present && present != api && present != public_api && kt_leave_device(session, mirror)) return session->status;
    if (mirror->embedded && !buffer->device) return kt_upload_constant(session, mirror, api);
    /* Until a kernel has run, the host has the only values. */
    if (!buffer->device && buffer->host) kt_mark_dirty(buffer, KT_HOST_DIRTY);
    /* The caller may pass its buffers on to Halide's pipelines, which take only those of the public interface. */
    bool is_public = buffer->device ? present == public_api : buffer != &mirror->own && kt_suits_halide(buffer);
    if (!is_public || public_api == api) return mirror->is_blank ? kt_make_room(session, buffer, api) : kt_upload(session, buffer, api);
    if (kt_delegate(session, mirror->is_blank ? halide_device_malloc : halide_copy_to_device, buffer, public_api))
        return session->status;
    return kt_open_api(session, api, true);
}

static void kt_wrote_on_device(kt_mirror *mirror) {
    kt_mark_dirty(mirror->buffer, KT_DEVICE_DIRTY), mirror->is_blank = false;
}

KT_WEAK int32_t kallitype_lend(kallitype_call *call, kallitype_api api, const uint64_t *const *arrays,
                               halide_buffer_t *buffers, int32_t count, int32_t written) {
    kallitype_session session;
    const char *title = NULL;
    kt_begin_step(&session, call);
    for (int at = 0; at < count && !session.status; at++) {
        kt_mirror *mirror = kt_mirror_in(arrays[at][0]);
        int64_t offset = (int64_t)arrays[at][1] * kt_element_bytes(buffers + at);
        title = mirror->title;
        if (kt_use_on_device(&session, mirror, api)) break;
        if (at >= count - written) kt_wrote_on_device(mirror);
        buffers[at].host = mirror->buffer->host ? mirror->buffer->host + (ptrdiff_t)offset : NULL;
        kt_alias(&session, api, mirror->buffer, offset, buffers + at);
        /* An output is clean, so that the stage may write it on either side. */
        buffers[at].flags = at >= count - written ? 0 : mirror->buffer->flags & KT_DEVICE_DIRTY;
    }
    if (!session.status) session.driver->wait(&session, false);
    for (int at = 0; at < count; at++) {
        /* The stage may be one of Halide's pipelines. */
        if (!session.status) buffers[at].device_interface = session.driver->public_api();
        else kt_detach(buffers + at);
    }
    return kt_end_session(&session, call, title);
}

KT_WEAK int32_t kallitype_take_back(kallitype_call *call, kallitype_api api, const char *title, int status,
                                    halide_buffer_t *buffers, int32_t count) {
    kallitype_session session;
    kt_begin_step(&session, call);
    if (status) kallitype_device_fail(&session, status, "%s gave the error code %d", (uint64_t)(int64_t)status, 0, 0, 0);
    if (!kt_open_api(&session, api, true)) session.driver->wait(&session, true);
    for (halide_buffer_t *buffer = buffers; buffer != buffers + count; buffer++) {
        if (buffer->device) buffer->device_interface = api;
        if (!session.status) session.status = kallitype_buffer_fault(buffer, &session.format);
        if (!session.status) kt_upload(&session, buffer, api);
        kt_detach(buffer);
    }
    return kt_end_session(&session, call, title);
}
