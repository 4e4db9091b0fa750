/* Launching a kernel: in the first form that suits its buffers, and within the limits of the device. */

static kt_loaded_kernel *kt_find_kernel(kallitype_session *session, uint64_t key) {
    kt_loaded_kernel *kernel = kt_loaded_kernels;
    while (kernel && (kernel->key != key || kernel->context != session->context)) kernel = kernel->next;
    if (kernel) return kernel;
    kernel = (kt_loaded_kernel *)calloc(1, sizeof *kernel);
    if (!kernel) KT_DEVICE_FAIL(halide_error_code_out_of_memory, "ran out of memory");
    if (!kernel || session->driver->describe(session, &kernel->limits)) {
        free(kernel);
        return NULL;
    }
    kernel->key = key, kernel->context = session->context, kernel->next = kt_loaded_kernels;
    return kt_loaded_kernels = kernel;
}

/* `sizes` has three block counts, three thread counts, and the bytes of shared memory. */
static int kt_check_limits(kallitype_session *session, const kallitype_limits *limits, const uint64_t *sizes) {
    int code = halide_error_code_gpu_device_error;
    uint64_t name = KT_TEXT(limits->name);
    for (int axis = 0; axis < 3; axis++) {
        if (sizes[axis] >> 31)
            return kallitype_device_fail(session, code, "%s has %u blocks along one axis, past 32 bits", sizes[axis], 0, 0, 0);
        if (sizes[3 + axis] > limits->threads[axis])
            return kallitype_device_fail(session, code, "%s has %u threads along axis %d, but %s allows %u; use smaller tiles",
                                         sizes[3 + axis], (uint64_t)axis, name, limits->threads[axis]);
    }
    if (sizes[3] * sizes[4] * sizes[5] > limits->threads_per_block)
        return kallitype_device_fail(session, code, "%s has %u threads in a block, but %s allows %u; use smaller tiles",
                                     sizes[3] * sizes[4] * sizes[5], name, limits->threads_per_block, 0);
    if (sizes[6] > limits->shared_bytes)
        return kallitype_device_fail(session, code, "%s needs %u bytes of shared memory, but %s has %u; use smaller tiles",
                                     sizes[6], name, limits->shared_bytes, 0);
    return 0;
}

static bool kt_form_suits(const kallitype_session *session, const kallitype_form *form, const kallitype_run_of_kernel *run) {
    for (int at = 0; at < run->buffer_count; at++) {
        uint64_t base = session->driver->has_handles ? 0 : (uintptr_t)run->buffers[at].memory;
        if ((base + run->buffers[at].offset) & (uint64_t)(form->alignments[at] - 1)) return false;
    }
    return true;
}

/* Covers the grid along the axes below `axes`, in parts that the device allows. */
static int kt_launch_parts(kallitype_session *session, const kt_loaded_kernel *kernel, const uint64_t *grid, int axes,
                           kallitype_run_of_kernel *run) {
    if (!axes--) return session->driver->launch(session, kernel->function, run);
    uint64_t most = kernel->limits.blocks[axes];
    for (uint64_t first = 0; first < grid[axes] && !session->status; first += most) {
        run->first_block[axes] = (uint32_t)first;
        run->blocks[axes] = (uint32_t)KT_MIN(grid[axes] - first, most);
        kt_launch_parts(session, kernel, grid, axes, run);
    }
    return session->status;
}

KT_WEAK int32_t kallitype_launch(kallitype_call *call, const kallitype_kernel *kernel, const uint64_t *slots) {
    const uint64_t *sizes = slots + kernel->form_count, *mirrors = sizes + 7;
    for (int at = 0; at < 6; at++)
        if ((int64_t)sizes[at] <= 0) return 0;
    kallitype_place places[KT_MOST_PARAMETERS / 2];
    kallitype_run_of_kernel run = {{0, 0, 0, 0}, {0, 0, 0}, {(uint32_t)sizes[3], (uint32_t)sizes[4], (uint32_t)sizes[5]},
                                   (uint32_t)sizes[6], kernel->buffer_count, kernel->scalar_count, places,
                                   mirrors + kernel->buffer_count};
    kallitype_session session;
    kt_begin_step(&session, call);
    for (int at = 0; at < kernel->buffer_count; at++) {
        kt_mirror *mirror = kt_mirror_in(mirrors[at]);
        if (kt_use_on_device(&session, mirror, kernel->api())) return kt_end_session(&session, call, mirror->title);
        kt_locate(session.api, mirror->buffer, places + at);
    }
    int form = 0;
    while (form + 1 < kernel->form_count && !(slots[form] & 1 && kt_form_suits(&session, kernel->forms + form, &run))) form++;
    kt_loaded_kernel *loaded = kt_find_kernel(&session, kernel->forms[form].key);
    if (loaded && !kt_check_limits(&session, &loaded->limits, sizes) && !loaded->function)
        session.driver->load(&session, kernel->forms[form].source, &loaded->module, &loaded->function);
    if (!session.status) kt_launch_parts(&session, loaded, sizes, 3, &run);
    for (int at = 0; at < kernel->buffer_count && !session.status; at++)
        if (kernel->written[at]) kt_wrote_on_device(kt_mirror_in(mirrors[at]));
    return kt_end_session(&session, call, kernel->title);
}
