/* Halide's functions for buffers on any device. */

static int kt_chosen_gpu;
static bool kt_is_gpu_chosen;

/* Begins a session, and says whether the buffer is in a state that makes sense. */
static bool kt_begin_on(kallitype_session *session, void *user_context, const halide_buffer_t *buffer) {
    kt_begin_session(session, user_context);
    return !kt_check_state(session, buffer);
}

KT_WEAK int halide_copy_to_host(void *user_context, halide_buffer_t *buffer) {
    kallitype_session session;
    if (kt_begin_on(&session, user_context, buffer)) kt_download(&session, buffer);
    return kt_end_session(&session, NULL, "halide_copy_to_host");
}

KT_WEAK int halide_copy_to_device(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    kallitype_session session;
    if (kt_begin_on(&session, user_context, buffer)) kt_upload(&session, buffer, api ? api : buffer->device_interface);
    return kt_end_session(&session, NULL, "halide_copy_to_device");
}

KT_WEAK int halide_device_malloc(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    kallitype_session session;
    if (kt_begin_on(&session, user_context, buffer)) kt_make_room(&session, buffer, api);
    return kt_end_session(&session, NULL, "halide_device_malloc");
}

/* Whatever its flags say, a buffer can be freed. */
static bool kt_begin_to_free(kallitype_session *session, void *user_context, halide_buffer_t *buffer) {
    if (buffer) buffer->flags &= ~KT_DEVICE_DIRTY;
    return kt_begin_on(session, user_context, buffer) && buffer->device;
}

KT_WEAK int halide_device_free(void *user_context, halide_buffer_t *buffer) {
    kallitype_session session;
    if (kt_begin_to_free(&session, user_context, buffer)) kt_free_on_device(&session, buffer);
    return kt_end_session(&session, NULL, "halide_device_free");
}

KT_WEAK int halide_device_detach_native(void *user_context, halide_buffer_t *buffer) {
    kallitype_session session;
    if (kt_begin_to_free(&session, user_context, buffer)) kt_detach(buffer);
    return kt_end_session(&session, NULL, "halide_device_detach_native");
}

KT_WEAK int halide_device_release_crop(void *user_context, halide_buffer_t *part) {
    return halide_device_detach_native(user_context, part);
}

KT_WEAK int halide_device_sync_global(void *user_context, kallitype_api api) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    if (!kt_open_api(&session, api, false) && session.context) api->impl->wait(&session, false);
    return kt_end_session(&session, NULL, "halide_device_sync");
}

KT_WEAK int halide_device_sync(void *user_context, halide_buffer_t *buffer) {
    kallitype_session session;
    kt_begin_on(&session, user_context, buffer);
    if (kt_end_session(&session, NULL, "halide_device_sync")) return session.status;
    return halide_device_sync_global(user_context, buffer->device_interface);
}

KT_WEAK void halide_device_release(void *user_context, kallitype_api api) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    if (!kt_open_api(&session, api, false) && session.context) kt_release_context(&session);
    kt_end_session(&session, NULL, "halide_device_release");
}

static int kt_allocate_on_host(kallitype_session *session, halide_buffer_t *buffer) {
    uint64_t before, span = kallitype_span(buffer, &before);
    uint8_t *start = span <= KT_MOST_BYTES ? (uint8_t *)halide_malloc(session->user_context, (size_t)span + 64) : NULL;
    if (!start) return KT_DEVICE_FAIL(halide_error_code_out_of_memory, "ran out of memory on the host");
    buffer->host = start + (size_t)before;
    return 0;
}

static void kt_free_on_host(void *user_context, halide_buffer_t *buffer) {
    uint64_t before;
    kallitype_span(buffer, &before);
    if (buffer->host) halide_free(user_context, buffer->host - (size_t)before);
    buffer->host = NULL, buffer->flags &= ~KT_HOST_DIRTY;
}

KT_WEAK int halide_device_and_host_malloc(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    kallitype_session session;
    if (kt_begin_on(&session, user_context, buffer) && !kt_allocate_on_host(&session, buffer) &&
        kt_make_room(&session, buffer, api))
        kt_free_on_host(user_context, buffer);
    return kt_end_session(&session, NULL, "halide_device_and_host_malloc");
}

KT_WEAK int halide_device_and_host_free(void *user_context, halide_buffer_t *buffer) {
    int status = halide_device_free(user_context, buffer);
    if (buffer) kt_free_on_host(user_context, buffer);
    return status;
}

/* Checks that `part` lies in `whole`, which has one more dimension if `sliced` is not negative. Gives the offset. */
static int kt_check_inside(kallitype_session *session, const halide_buffer_t *whole, int sliced, int position,
                           const halide_buffer_t *part, int64_t *offset) {
    if (kt_check_state(session, whole) || kt_check_state(session, part)) return session->status;
    if (whole->dimensions != part->dimensions + (sliced >= 0) || sliced >= whole->dimensions)
        return KT_DEVICE_FAIL(halide_error_code_bad_dimensions, "was given buffers whose dimensions do not match");
    if (whole->type.bits != part->type.bits)
        return KT_DEVICE_FAIL(halide_error_code_bad_type, "was given buffers whose types differ in size");
    *offset = 0;
    for (int d = 0, next = 0; d < whole->dimensions; d++) {
        int64_t start = (int64_t)(d == sliced ? position : part->dim[next].min) - whole->dim[d].min;
        int64_t extent = d == sliced ? 1 : part->dim[next++].extent;
        if (extent > 0 && (start < 0 || start + extent > whole->dim[d].extent))
            return kallitype_device_fail(session, halide_error_code_access_out_of_bounds,
                                         "%s was given a part that leaves the whole in dimension %d", (uint64_t)d, 0, 0, 0);
        *offset += start * whole->dim[d].stride * kt_element_bytes(whole);
    }
    return 0;
}

static int kt_copy_buffer(kallitype_session *session, halide_buffer_t *from, kallitype_api api, halide_buffer_t *to) {
    if (from == to) return api ? kt_upload(session, to, api) : kt_download(session, to);
    if (api && from->device_interface != api && from->host && kt_download(session, from)) return session->status;
    bool from_host = !from->device || (from->host && !(from->flags & KT_DEVICE_DIRTY));
    if (!from_host && (api ? kt_make_room(session, from, api) : kt_open_api(session, from->device_interface, true)))
        return session->status;
    if (api && kt_make_room(session, to, api)) return session->status;
    if (!kt_copy_elements(session, from, from_host, to, !api)) kt_mark_dirty(to, api ? KT_DEVICE_DIRTY : KT_HOST_DIRTY);
    return session->status;
}

KT_WEAK int halide_buffer_copy(void *user_context, halide_buffer_t *from, kallitype_api api, halide_buffer_t *to) {
    kallitype_session session;
    int64_t offset;
    kt_begin_session(&session, user_context);
    if (!kt_check_inside(&session, from, -1, 0, to, &offset)) kt_copy_buffer(&session, from, api, to);
    return kt_end_session(&session, NULL, "halide_buffer_copy");
}

/* Makes `part` stand for the device's memory of `whole`, from an offset in bytes. */
static int kt_alias(kallitype_session *session, const halide_buffer_t *whole, int64_t offset, halide_buffer_t *part) {
    kallitype_place place;
    kt_locate(whole, &place);
    place.offset += (uint64_t)offset;
    if (!kt_attach(session, whole->device_interface, &place, part))
        part->flags = (part->flags & ~KT_DEVICE_DIRTY) | (whole->flags & KT_DEVICE_DIRTY);
    return session->status;
}

static int kt_share_part(kallitype_session *session, const halide_buffer_t *whole, int sliced, int position,
                        halide_buffer_t *part) {
    int64_t offset;
    if (whole && !whole->device) return 0;
    if (kt_check_inside(session, whole, sliced, position, part, &offset)) return session->status;
    if (part->device) return KT_DEVICE_FAIL(halide_error_code_device_crop_failed, "was given a part that is already on a device");
    return kt_alias(session, whole, offset, part);
}

KT_WEAK int halide_device_crop(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_share_part(&session, whole, -1, 0, part);
    return kt_end_session(&session, NULL, "halide_device_crop");
}

KT_WEAK int halide_device_slice(void *user_context, const halide_buffer_t *whole, int dimension, int position,
                                halide_buffer_t *part) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_share_part(&session, whole, dimension < 0 ? KT_INT32_MAX : dimension, position, part);
    return kt_end_session(&session, NULL, "halide_device_slice");
}

static int kt_wrap(kallitype_session *session, halide_buffer_t *buffer, uint64_t handle, kallitype_api api) {
    kallitype_place place = {0, (void *)(uintptr_t)handle};
    if (!buffer) return kt_check_state(session, buffer);
    if (!api) return kt_open_api(session, api, false);
    if (buffer->device || !handle || (!api->impl->has_handles && handle & (uint64_t)(kt_element_bytes(buffer) - 1)))
        return KT_DEVICE_FAIL(halide_error_code_device_wrap_native_failed,
                              "needs a buffer that is on no device yet, and memory that is aligned for its elements");
    return kt_attach(session, api, &place, buffer);
}

KT_WEAK int halide_device_wrap_native(void *user_context, halide_buffer_t *buffer, uint64_t handle, kallitype_api api) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_wrap(&session, buffer, handle, api);
    return kt_end_session(&session, NULL, "halide_device_wrap_native");
}

KT_WEAK int kallitype_capability(void *user_context, kallitype_api api, int *major_version, int *minor_version) {
    kallitype_session session;
    kallitype_limits limits;
    *major_version = *minor_version = 0;
    kt_begin_session(&session, user_context);
    if (!kt_open_api(&session, api, true) && !api->impl->describe(&session, &limits))
        *major_version = limits.version[0], *minor_version = limits.version[1];
    return kt_end_session(&session, NULL, "compute_capability");
}

KT_WEAK void halide_set_gpu_device(int number) {
    kt_chosen_gpu = number, kt_is_gpu_chosen = true;
}

KT_WEAK int halide_get_gpu_device(void *user_context) {
    const char *text = kt_is_gpu_chosen ? NULL : getenv("HL_GPU_DEVICE");
    (void)user_context;
    return kt_is_gpu_chosen ? kt_chosen_gpu : text && *text ? atoi(text) : -1;
}
