/* Halide's public functions for devices. They check buffers and keep their flags, and leave the rest to a driver. So
   they need no driver themselves, and a library for the host alone has them too. */

static int kt_chosen_gpu;
static bool kt_is_gpu_chosen;

KT_WEAK void halide_set_gpu_device(int number) { kt_chosen_gpu = number, kt_is_gpu_chosen = true; }

KT_WEAK int halide_get_gpu_device(void *user_context) {
    const char *text = kt_is_gpu_chosen ? NULL : getenv("HL_GPU_DEVICE");
    (void)user_context;
    return kt_is_gpu_chosen ? kt_chosen_gpu : text && *text ? atoi(text) : -1;
}

KT_WEAK struct halide_mutex *kallitype_buffer_lock(void) {
    static struct halide_mutex lock;
    return &lock;
}

KT_WEAK int kallitype_buffer_fault(const halide_buffer_t *buffer, const char **fault) {
    if (!buffer || (buffer->dimensions > 0 && !buffer->dim))
        return *fault = "%s was given a null buffer or shape", halide_error_code_buffer_is_null;
    if (buffer->dimensions < 0 || buffer->dimensions > KT_MOST_DIMENSIONS)
        return *fault = "%s was given an impossible number of dimensions", halide_error_code_bad_dimensions;
    if (!buffer->device_interface && buffer->device)
        return *fault = "%s has a buffer on a device, but no device interface", halide_error_code_no_device_interface;
    if (buffer->device_interface && !buffer->device)
        return *fault = "%s has a device interface, but no memory there", halide_error_code_device_interface_no_device;
    if (buffer->flags & KT_HOST_DIRTY && buffer->flags & KT_DEVICE_DIRTY)
        return *fault = "%s has a buffer that is dirty on both sides", halide_error_code_host_and_device_dirty;
    return 0;
}

/* One call of a public function. It holds the lock, so a fault is noted here and reported at the end. */
typedef struct {
    void *user_context;
    const char *function, *fault;
    int status;
} kt_request;

static void kt_begin_request(kt_request *request, void *user_context, const char *function) {
    request->user_context = user_context, request->function = function;
    request->fault = NULL, request->status = 0;
    halide_mutex_lock(kallitype_buffer_lock());
}

static int kt_end_request(kt_request *request) {
    halide_mutex_unlock(kallitype_buffer_lock());
    if (!request->fault) return request->status;
    kallitype_call alone;
    uint64_t title = KT_TEXT(request->function);
    memset(&alone, 0, sizeof alone);
    alone.user_context = request->user_context;
    return kallitype_fail(&alone, request->status, request->fault, &title);
}

/* This and the functions that follow say whether the request can go on. */
static bool kt_deny(kt_request *request, int code, const char *fault) {
    request->status = code, request->fault = fault;
    return false;
}

static bool kt_went_well(kt_request *request, int status) { return !(request->status = status); }

static bool kt_is_api(kt_request *request, kallitype_api api) {
    if (!api) return kt_deny(request, halide_error_code_no_device_interface, "%s names no device interface");
    return !kt_is_outdated(api) ||
           kt_deny(request, halide_error_code_incompatible_device_interface, KT_OUTDATED_INTERFACE);
}

static bool kt_is_buffer(kt_request *request, const halide_buffer_t *buffer) {
    if (!kt_went_well(request, kallitype_buffer_fault(buffer, &request->fault))) return false;
    return !buffer->device || kt_is_api(request, buffer->device_interface);
}

static bool kt_has_host(kt_request *request, const halide_buffer_t *buffer) {
    uint64_t before;
    if (buffer->host || !kallitype_span(buffer, &before)) return true;
    return kt_deny(request, halide_error_code_host_is_null, "%s needs memory on the host, but has none");
}

static bool kt_can_move_to(kt_request *request, const halide_buffer_t *buffer, kallitype_api api) {
    if (!kt_is_api(request, api)) return false;
    if (!buffer->device || buffer->device_interface == api) return true;
    return kt_deny(request, halide_error_code_incompatible_device_interface,
                   "%s has a buffer on another kind of device; copy it to the host, and free it there");
}

static bool kt_give_device_memory(kt_request *request, halide_buffer_t *buffer, kallitype_api api) {
    return kt_can_move_to(request, buffer, api) &&
           kt_went_well(request, api->impl->allocate(request->user_context, buffer));
}

static bool kt_copy_to_host(kt_request *request, halide_buffer_t *buffer) {
    kallitype_api api = buffer->device_interface;
    if (!(buffer->flags & KT_DEVICE_DIRTY)) return true;
    if (!kt_is_api(request, api) || !kt_has_host(request, buffer)) return false;
    if (kt_went_well(request, api->impl->download(request->user_context, buffer))) kt_mark_dirty(buffer, 0);
    return !request->status;
}

/* New memory is filled even if nobody said that the host's had changed. */
static bool kt_copy_to_device(kt_request *request, halide_buffer_t *buffer, kallitype_api api) {
    if (!buffer->device && buffer->host) kt_mark_dirty(buffer, KT_HOST_DIRTY);
    if (!kt_give_device_memory(request, buffer, api)) return false;
    if (!(buffer->flags & KT_HOST_DIRTY)) return true;
    if (!buffer->host || kt_went_well(request, api->impl->upload(request->user_context, buffer)))
        kt_mark_dirty(buffer, 0);
    return !request->status;
}

KT_WEAK int halide_copy_to_host(void *user_context, halide_buffer_t *buffer) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_copy_to_host");
    if (kt_is_buffer(&request, buffer)) kt_copy_to_host(&request, buffer);
    return kt_end_request(&request);
}

KT_WEAK int halide_copy_to_device(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_copy_to_device");
    if (kt_is_buffer(&request, buffer)) kt_copy_to_device(&request, buffer, api ? api : buffer->device_interface);
    return kt_end_request(&request);
}

KT_WEAK int halide_device_malloc(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_malloc");
    if (kt_is_buffer(&request, buffer)) kt_give_device_memory(&request, buffer, api);
    return kt_end_request(&request);
}

/* Halide's drivers call the public functions from this operation and its opposite, so those run without the lock. */
KT_WEAK int halide_device_and_host_malloc(void *user_context, halide_buffer_t *buffer, kallitype_api api) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_and_host_malloc");
    if (kt_is_buffer(&request, buffer)) kt_can_move_to(&request, buffer, api);
    return kt_end_request(&request) ? request.status : api->impl->allocate_both(user_context, buffer);
}

/* Whatever its flags say, a buffer can leave its device. Says whether it is on one. */
static bool kt_can_leave(kt_request *request, halide_buffer_t *buffer) {
    if (buffer) buffer->flags &= ~KT_DEVICE_DIRTY;
    return kt_is_buffer(request, buffer) && buffer->device;
}

KT_WEAK int halide_device_and_host_free(void *user_context, halide_buffer_t *buffer) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_and_host_free");
    bool is_on_device = kt_can_leave(&request, buffer);
    if (kt_end_request(&request)) return request.status;
    if (is_on_device) return buffer->device_interface->impl->release_both(user_context, buffer);
    kt_free_on_host(user_context, buffer);
    return 0;
}

KT_WEAK int halide_device_free(void *user_context, halide_buffer_t *buffer) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_free");
    if (kt_can_leave(&request, buffer)) request.status = buffer->device_interface->impl->release(user_context, buffer);
    return kt_end_request(&request);
}

KT_WEAK int halide_device_detach_native(void *user_context, halide_buffer_t *buffer) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_detach_native");
    if (kt_can_leave(&request, buffer)) request.status = buffer->device_interface->impl->detach(user_context, buffer);
    return kt_end_request(&request);
}

KT_WEAK int halide_device_release_crop(void *user_context, halide_buffer_t *part) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_release_crop");
    if (kt_can_leave(&request, part)) {
        request.status = part->device_interface->impl->release_part(user_context, part);
        part->device = 0, part->device_interface = NULL;
    }
    return kt_end_request(&request);
}

KT_WEAK int halide_device_wrap_native(void *user_context, halide_buffer_t *buffer, uint64_t handle, kallitype_api api) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_wrap_native");
    if (buffer && (buffer->device || !handle))
        kt_deny(&request, halide_error_code_device_wrap_native_failed,
                "%s needs memory, and a buffer that is on no device");
    else if ((buffer || kt_is_buffer(&request, buffer)) && kt_is_api(&request, api))
        request.status = api->impl->wrap(user_context, buffer, handle);
    return kt_end_request(&request);
}

KT_WEAK int halide_device_sync(void *user_context, halide_buffer_t *buffer) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_sync");
    if (kt_is_buffer(&request, buffer)) kt_is_api(&request, buffer->device_interface);
    return kt_end_request(&request) ? request.status : buffer->device_interface->impl->wait(user_context, buffer);
}

KT_WEAK int halide_device_sync_global(void *user_context, kallitype_api api) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_sync_global");
    kt_is_api(&request, api);
    return kt_end_request(&request) ? request.status : api->impl->wait(user_context, NULL);
}

KT_WEAK void halide_device_release(void *user_context, kallitype_api api) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_release");
    kt_is_api(&request, api);
    if (!kt_end_request(&request)) api->impl->shut(user_context);
}

/* Whether `part` lies in `whole`, which has one more dimension if `sliced` is not negative. */
static bool kt_is_inside(kt_request *request, const halide_buffer_t *whole, int sliced, int position,
                         const halide_buffer_t *part) {
    if (!kt_is_buffer(request, whole) || !kt_is_buffer(request, part)) return false;
    if (whole->dimensions != part->dimensions + (sliced >= 0) || sliced >= whole->dimensions)
        return kt_deny(request, halide_error_code_bad_dimensions, "%s was given buffers whose dimensions do not match");
    if (whole->type.bits != part->type.bits)
        return kt_deny(request, halide_error_code_bad_type, "%s was given buffers whose types differ in size");
    for (int d = 0, next = 0; d < whole->dimensions; d++) {
        int64_t start = (int64_t)(d == sliced ? position : part->dim[next].min) - whole->dim[d].min;
        int64_t extent = d == sliced ? 1 : part->dim[next++].extent;
        if (extent > 0 && (start < 0 || start + extent > whole->dim[d].extent))
            return kt_deny(request, halide_error_code_access_out_of_bounds,
                           "%s was given a part that leaves the whole");
    }
    return true;
}

static void kt_share_part(kt_request *request, const halide_buffer_t *whole, int sliced, int position,
                          halide_buffer_t *part) {
    if ((whole && !whole->device) || !kt_is_inside(request, whole, sliced, position, part)) return;
    const struct halide_device_interface_impl_t *operations = whole->device_interface->impl;
    if (part->device)
        kt_deny(request, halide_error_code_device_crop_failed, "%s was given a part that is already on a device");
    else if (sliced < 0)
        request->status = operations->crop(request->user_context, whole, part);
    else
        request->status = operations->slice(request->user_context, whole, sliced, position, part);
    if (!request->status) part->flags = (part->flags & ~KT_DEVICE_DIRTY) | (whole->flags & KT_DEVICE_DIRTY);
}

KT_WEAK int halide_device_crop(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_crop");
    kt_share_part(&request, whole, -1, 0, part);
    return kt_end_request(&request);
}

KT_WEAK int halide_device_slice(void *user_context, const halide_buffer_t *whole, int dimension, int position,
                                halide_buffer_t *part) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_device_slice");
    kt_share_part(&request, whole, dimension < 0 ? KT_INT32_MAX : dimension, position, part);
    return kt_end_request(&request);
}

static bool kt_copy_buffer(kt_request *request, halide_buffer_t *from, kallitype_api api, halide_buffer_t *to) {
    if (from == to) return api ? kt_copy_to_device(request, to, api) : kt_copy_to_host(request, to);
    /* Between two kinds of device, values go by way of the host. */
    bool is_foreign = api && from->device_interface != api;
    if (is_foreign && !kt_copy_to_host(request, from)) return false;
    halide_buffer_t source = *from;
    if (is_foreign || (from->host && !(from->flags & KT_DEVICE_DIRTY)))
        source.device = 0, source.device_interface = NULL;
    if (!source.device && !kt_has_host(request, from)) return false;
    if (api ? !kt_give_device_memory(request, to, api) : !kt_has_host(request, to)) return false;
    kallitype_api copier = api ? api : source.device_interface;
    if (copier)
        request->status = copier->impl->copy(request->user_context, &source, api, to);
    else
        kallitype_copy_on_host(from, to);
    if (!request->status) kt_mark_dirty(to, api ? KT_DEVICE_DIRTY : KT_HOST_DIRTY);
    return !request->status;
}

KT_WEAK int halide_buffer_copy(void *user_context, halide_buffer_t *from, kallitype_api api, halide_buffer_t *to) {
    kt_request request;
    kt_begin_request(&request, user_context, "halide_buffer_copy");
    if (kt_is_inside(&request, from, -1, 0, to)) kt_copy_buffer(&request, from, api, to);
    return kt_end_request(&request);
}
