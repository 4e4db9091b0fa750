/* What Halide's public functions ask of a driver, in terms of the little that each API must supply. */

KT_WEAK void kallitype_do_nothing(void) {}

KT_WEAK int kallitype_allocate(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_make_room(&session, buffer, api);
    return kt_end_session(&session, NULL, "halide_device_malloc");
}

KT_WEAK int kallitype_release(void *user_context, halide_buffer_t *buffer) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_free_on_device(&session, buffer);
    return kt_end_session(&session, NULL, "halide_device_free");
}

static int kt_allocate_on_host(kallitype_session *session, halide_buffer_t *buffer) {
    uint64_t before, span = kallitype_span(buffer, &before);
    uint8_t *start = span <= KT_MOST_BYTES ? (uint8_t *)halide_malloc(session->user_context, (size_t)span + 64) : NULL;
    if (!start) return KT_DEVICE_FAIL(halide_error_code_out_of_memory, "ran out of memory on the host");
    buffer->host = start + (size_t)before;
    return 0;
}

KT_WEAK int kallitype_allocate_both(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    if (!kt_allocate_on_host(&session, buffer) && kt_make_room(&session, buffer, api))
        kt_free_on_host(user_context, buffer);
    return kt_end_session(&session, NULL, "halide_device_and_host_malloc");
}

KT_WEAK int kallitype_release_both(void *user_context, halide_buffer_t *buffer) {
    int status = kallitype_release(user_context, buffer);
    kt_free_on_host(user_context, buffer);
    return status;
}

KT_WEAK int kallitype_wait(void *user_context, kallitype_api api) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    if (!kt_open_api(&session, api, false) && session.context) session.driver->wait(&session, false);
    return kt_end_session(&session, NULL, "halide_device_sync");
}

KT_WEAK int kallitype_shut(void *user_context, kallitype_api api) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    if (!kt_open_api(&session, api, false) && session.context) kt_release_context(&session);
    return kt_end_session(&session, NULL, "halide_device_release");
}

KT_WEAK int kallitype_download(void *user_context, halide_buffer_t *buffer) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_download(&session, buffer);
    return kt_end_session(&session, NULL, "halide_copy_to_host");
}

KT_WEAK int kallitype_upload(void *user_context, halide_buffer_t *buffer) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_upload(&session, buffer, buffer->device_interface);
    return kt_end_session(&session, NULL, "halide_copy_to_device");
}

/* With an `api`, `to` has memory there. Without, `from` has the newest values on a device. */
KT_WEAK int kallitype_copy(void *user_context, halide_buffer_t *from, kallitype_api api, halide_buffer_t *to) {
    bool is_foreign = api && from->device_interface != api;
    /* This answer tells Halide's halide_buffer_copy to go by way of the host, and is no failure. */
    if (is_foreign && (!from->host || from->flags & KT_DEVICE_DIRTY))
        return halide_error_code_incompatible_device_interface;
    bool from_host = is_foreign || (api && from->host && from->flags & KT_HOST_DIRTY);
    kallitype_session session;
    kt_begin_session(&session, user_context);
    if (!from_host) kt_make_room(&session, from, from->device_interface);
    if (!session.status && api) kt_make_room(&session, to, api);
    if (!session.status) kt_copy_elements(&session, from, from_host, to, !api);
    return kt_end_session(&session, NULL, "halide_buffer_copy");
}

/* A crop is a slice in the dimension -1. */
KT_WEAK int kallitype_slice(void *user_context, const halide_buffer_t *whole, int sliced, int position,
                            halide_buffer_t *part) {
    int64_t elements = 0;
    for (int d = 0, next = 0; d < whole->dimensions; d++) {
        int64_t start = d == sliced ? position : part->dim[next++].min;
        elements += (start - whole->dim[d].min) * whole->dim[d].stride;
    }
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_alias(&session, whole->device_interface, whole, elements * kt_element_bytes(whole), part);
    return kt_end_session(&session, NULL, "halide_device_crop");
}

KT_WEAK int kallitype_crop(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part) {
    return kallitype_slice(user_context, whole, -1, 0, part);
}

KT_WEAK int kallitype_wrap(void *user_context, halide_buffer_t *buffer, uint64_t handle, kallitype_api api) {
    kallitype_place place = {0, (void *)(uintptr_t)handle};
    kallitype_session session;
    kt_begin_session(&session, user_context);
    if (!kt_driver_of(api)->has_handles && handle & (uint64_t)(kt_element_bytes(buffer) - 1))
        kallitype_device_fail(&session, halide_error_code_device_wrap_native_failed,
                              "%s needs memory that is aligned for the buffer's elements", 0, 0, 0, 0);
    else
        kt_attach(&session, api, &place, buffer);
    return kt_end_session(&session, NULL, "halide_device_wrap_native");
}

KT_WEAK int kallitype_detach(void *user_context, halide_buffer_t *buffer) {
    kallitype_session session;
    kt_begin_session(&session, user_context);
    kt_detach(buffer);
    return kt_end_session(&session, NULL, "halide_device_detach_native");
}

KT_WEAK int kallitype_capability(void *user_context, kallitype_api api, int *major_version, int *minor_version) {
    kallitype_session session;
    kallitype_limits limits;
    *major_version = *minor_version = 0;
    kt_begin_session(&session, user_context);
    if (!kt_open_api(&session, api, true) && !session.driver->describe(&session, &limits))
        *major_version = limits.version[0], *minor_version = limits.version[1];
    return kt_end_session(&session, NULL, "compute_capability");
}
