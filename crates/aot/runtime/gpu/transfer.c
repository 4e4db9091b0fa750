/* Copies between the host and a device. They touch only a buffer's elements, since the gaps may be another's. */

/* The steps are in bytes, in the source and then the destination. */
typedef struct {
    int64_t extent, steps[2];
} kt_copy_axis;

/* Copies runs of `bytes` along some axes, innermost first. */
static int kt_copy_along(kallitype_session *session, const kallitype_rows *start, size_t bytes, const kt_copy_axis *axes,
                         int count) {
    kallitype_rows ends[2];
    memcpy(ends, start, sizeof ends);
    ends[0].pitch = ends[1].pitch = bytes;
    if (!count) return session->driver->copy(session, ends, ends + 1, bytes, 1);
    const kt_copy_axis *axis = axes + count - 1;
    bool are_rows = count == 1;
    for (int end = 0; end < 2; end++) {
        if (axis->steps[end] < (int64_t)bytes || axis->steps[end] >> 31) are_rows = false;
        ends[end].pitch = (size_t)axis->steps[end];
    }
    if (are_rows) return session->driver->copy(session, ends, ends + 1, bytes, (size_t)axis->extent);
    for (int64_t at = 0; at < axis->extent && !kt_copy_along(session, ends, bytes, axes, count - 1); at++)
        for (int end = 0; end < 2; end++) ends[end].place.offset += (uint64_t)axis->steps[end];
    return session->status;
}

/* Copies to all of `to` from the same coordinates of `from`, and waits. One side or both are the open API. */
static int kt_copy_elements(kallitype_session *session, const halide_buffer_t *from, bool from_host,
                            const halide_buffer_t *to, bool to_host) {
    const halide_buffer_t *buffers[] = {from, to};
    kallitype_rows ends[2];
    int64_t bytes = kt_element_bytes(to);
    uint64_t before;
    if (!kallitype_span(to, &before)) return 0;
    ends[0].is_on_host = from_host, ends[1].is_on_host = to_host;
    for (int end = 0; end < 2; end++) {
        ends[end].place.offset = 0, ends[end].place.memory = buffers[end]->host;
        if (!ends[end].is_on_host) kt_locate(session->api, buffers[end], &ends[end].place);
        if (!ends[end].place.memory) return KT_DEVICE_FAIL(halide_error_code_host_is_null, "needs memory on the host, but has none");
    }

    /* The first stands for the bytes of an element. The others go forwards in `to`, with the shortest step first. */
    kt_copy_axis axes[1 + KT_MOST_DIMENSIONS];
    int count = 1, merged = 0;
    axes->extent = bytes, axes->steps[0] = axes->steps[1] = 1;
    for (int d = 0; d < to->dimensions; d++) {
        kt_copy_axis axis = {to->dim[d].extent, {from->dim[d].stride * bytes, to->dim[d].stride * bytes}};
        ends[0].place.offset += (uint64_t)(((int64_t)to->dim[d].min - from->dim[d].min) * axis.steps[0]);
        if (axis.extent == 1 || !axis.steps[1]) continue;
        for (int end = 0; end < 2 && to->dim[d].stride < 0; end++) {
            ends[end].place.offset += (uint64_t)((axis.extent - 1) * axis.steps[end]);
            axis.steps[end] = -axis.steps[end];
        }
        int at = count++;
        for (; at > 1 && axes[at - 1].steps[1] > axis.steps[1]; at--) axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    for (int at = 1; at < count; at++) {
        kt_copy_axis *inner = axes + merged;
        if (axes[at].steps[0] == inner->extent * inner->steps[0] && axes[at].steps[1] == inner->extent * inner->steps[1])
            inner->extent *= axes[at].extent;
        else
            axes[++merged] = axes[at];
    }
    kt_copy_along(session, ends, (size_t)axes->extent, axes + 1, merged);
    if (from_host != to_host) session->driver->wait(session, false);
    return session->status;
}

static int kt_download(kallitype_session *session, halide_buffer_t *buffer) {
    if (!(buffer->flags & KT_DEVICE_DIRTY)) return 0;
    if (!kt_open_api(session, buffer->device_interface, true) && !kt_copy_elements(session, buffer, false, buffer, true))
        buffer->flags &= ~KT_DEVICE_DIRTY;
    return session->status;
}

/* Opens `api`, and sees that the buffer has memory there. */
static int kt_make_room(kallitype_session *session, halide_buffer_t *buffer, kallitype_api api) {
    if (api && buffer->device && buffer->device_interface != api)
        return KT_DEVICE_FAIL(halide_error_code_incompatible_device_interface,
                              "has a buffer on another kind of device; copy it to the host, and free it there");
    if (kt_open_api(session, api, true)) return session->status;
    if (!buffer->device) return kt_allocate_on_device(session, buffer);
    kt_device_block *block = *kt_block_of(buffer);
    if (block && block->context != session->context)
        return KT_DEVICE_FAIL(halide_error_code_incompatible_device_interface, "has a buffer in another device's context");
    if (block && block->queue != session->queue) block->is_shared = true;
    return 0;
}

/* The same, with its newest values. New memory is filled even if nobody said that the host's had changed. */
static int kt_upload(kallitype_session *session, halide_buffer_t *buffer, kallitype_api api) {
    if (!buffer->device && buffer->host) kt_mark_dirty(buffer, KT_HOST_DIRTY);
    if (kt_make_room(session, buffer, api) || !(buffer->flags & KT_HOST_DIRTY)) return session->status;
    if (!buffer->host || !kt_copy_elements(session, buffer, true, buffer, false)) buffer->flags &= ~KT_HOST_DIRTY;
    return session->status;
}
