/* Kernels on Vulkan, and its driver.

   A kernel's source is SPIR-V, after a word with its length. Its bindings are the slots, the buffers and the alarm.
   The shape of a block and the words of shared memory are its four constants, so each shape has a pipeline. */

enum { KT_SPIRV_HEADER_WORDS = 5, KT_SPIRV_CAPABILITY = 2 << 16 | 17, KT_SPIRV_FLOAT64 = 10, KT_SPIRV_INT64 = 11 };

typedef struct kt_vk_shape {
    struct kt_vk_shape *next;
    uint32_t constants[4];
    void *pipeline;
} kt_vk_shape;

typedef struct {
    void *shader, *set_layout, *layout;
    kt_vk_shape *shapes;
} kt_vk_kernel;

static int kt_vk_load(kallitype_session *session, const char *source, void **module, void **function) {
    const uint32_t *words = (const uint32_t *)(const void *)source + 1;
    int code = halide_error_code_gpu_device_error;
    for (const uint32_t *word = words + KT_SPIRV_HEADER_WORDS; *word == KT_SPIRV_CAPABILITY; word += 2)
        if ((word[1] == KT_SPIRV_FLOAT64 && !kt_gpu.features[KT_VK_FLOAT64]) ||
            (word[1] == KT_SPIRV_INT64 && !kt_gpu.features[KT_VK_INT64]))
            return kallitype_device_fail(session, code, "%s uses a 64-bit type that %s lacks",
                                         KT_TEXT(kt_gpu.properties.name), 0, 0, 0);
    kt_vk_shader_info shader = {KT_VK_SHADER, NULL, 0, sizeof *words * words[-1], words};
    kt_vk_kernel *kernel = (kt_vk_kernel *)calloc(1, sizeof *kernel);
    int status = kernel ? kt_vk.new_shader(kt_gpu.device, &shader, NULL, &kernel->shader) : KT_VK_OUT_OF_HOST_MEMORY;
    if (status) free(kernel);
    else *module = *function = kernel;
    return kt_vk_check(session, status, code, "loading SPIR-V");
}

static void kt_vk_unload(void *module, void *function) {
    kt_vk_kernel *kernel = (kt_vk_kernel *)module;
    (void)function;
    kt_vk_finish_uses();
    for (kt_vk_shape *shape; (shape = kernel->shapes); free(shape)) {
        kernel->shapes = shape->next;
        kt_vk.drop_pipeline(kt_gpu.device, shape->pipeline, NULL);
    }
    kt_vk.drop_pipeline_layout(kt_gpu.device, kernel->layout, NULL);
    kt_vk.drop_set_layout(kt_gpu.device, kernel->set_layout, NULL);
    kt_vk.drop_shader(kt_gpu.device, kernel->shader, NULL);
    free(kernel);
}

static uint32_t kt_vk_binding_type(uint32_t binding) {
    return binding ? KT_VK_STORAGE_BUFFER : KT_VK_UNIFORM_BUFFER;
}

static int kt_vk_lay_out(kt_vk_kernel *kernel, uint32_t count) {
    kt_vk_binding bindings[KT_MOST_PARAMETERS / 2 + 2];
    for (uint32_t at = 0; at < count; at++) {
        kt_vk_binding binding = {at, kt_vk_binding_type(at), 1, KT_VK_COMPUTE_STAGE, NULL};
        bindings[at] = binding;
    }
    kt_vk_set_layout_info set_layout = {KT_VK_SET_LAYOUT, NULL, 0, count, bindings};
    kt_vk_pipeline_layout_info layout = {KT_VK_PIPELINE_LAYOUT, NULL, 0, 1, &kernel->set_layout, 0, NULL};
    int status = kernel->set_layout ? 0 : kt_vk.new_set_layout(kt_gpu.device, &set_layout, NULL, &kernel->set_layout);
    return status ? status : kt_vk.new_pipeline_layout(kt_gpu.device, &layout, NULL, &kernel->layout);
}

static int kt_vk_pipeline_for(kt_vk_kernel *kernel, const kallitype_run_of_kernel *run, void **pipeline) {
    static const kt_vk_constant places[] = {{0, 0, 4}, {1, 4, 4}, {2, 8, 4}, {3, 12, 4}};
    uint32_t values[] = {run->threads[0], run->threads[1], run->threads[2], KT_MAX((run->shared_bytes + 3) / 4, 1u)};
    kt_vk_shape *shape = kernel->shapes;
    while (shape && memcmp(shape->constants, values, sizeof values)) shape = shape->next;
    if (!shape) {
        int status = kernel->layout ? 0 : kt_vk_lay_out(kernel, (uint32_t)run->buffer_count + 2);
        kt_vk_constants constants = {4, places, sizeof values, values};
        kt_vk_pipeline_info info = {KT_VK_PIPELINE, NULL, 0,
                                    {KT_VK_STAGE, NULL, 0, KT_VK_COMPUTE_STAGE, kernel->shader, "kernel0", &constants},
                                    kernel->layout, NULL, -1};
        if (!status && !(shape = (kt_vk_shape *)malloc(sizeof *shape))) status = KT_VK_OUT_OF_HOST_MEMORY;
        if (!status && (status = kt_vk.new_pipelines(kt_gpu.device, NULL, 1, &info, NULL, &shape->pipeline))) free(shape);
        if (status) return status;
        memcpy(shape->constants, values, sizeof values);
        shape->next = kernel->shapes, kernel->shapes = shape;
    }
    *pipeline = shape->pipeline;
    return 0;
}

static void kt_vk_bind(void *set, uint32_t binding, void *buffer, uint64_t offset, uint64_t bytes) {
    kt_vk_bound_buffer bound = {buffer, offset, bytes};
    kt_vk_set_write write = {KT_VK_SET_WRITE, NULL, set, binding, 0, 1, kt_vk_binding_type(binding), NULL, &bound, NULL};
    kt_vk.write_set(kt_gpu.device, 1, &write, 0, NULL);
}

/* The slots are a zero and the first block, each buffer's offset, and the scalars. */
static void kt_vk_write_slots(uint8_t *slots, const kallitype_run_of_kernel *run) {
    memset(slots, 0, 4);
    memcpy(slots + 4, run->first_block, 12);
    for (int at = 0; at < run->buffer_count; at++) memcpy(slots + 16 + 8 * at, &run->buffers[at].offset, 8);
    memcpy(slots + 16 + 8 * run->buffer_count, run->scalars, 8 * (size_t)run->scalar_count);
}

static int kt_vk_launch(kallitype_session *session, void *function, const kallitype_run_of_kernel *run) {
    kt_vk_kernel *kernel = (kt_vk_kernel *)function;
    int code = halide_error_code_device_run_failed;
    uint32_t alarm = (uint32_t)run->buffer_count + 1, most = kt_gpu.properties.limits[KT_VK_MOST_BUFFERS];
    if (alarm > most)
        return kallitype_device_fail(session, code, "%s uses %u buffers, but %s allows %u; compute it in several stages", alarm,
                                     KT_TEXT(kt_gpu.properties.name), most, 0);
    void *pipeline, *set;
    if (kt_vk_check(session, kt_vk_pipeline_for(kernel, run, &pipeline), code, "compiling")) return session->status;
    bool is_full = kt_gpu.launches == KT_VK_MOST_LAUNCHES || kt_gpu.bindings + (int)alarm > KT_VK_MOST_BINDINGS;
    size_t start, bytes = 16 * (1 + (size_t)(run->buffer_count + run->scalar_count + 1) / 2);
    if ((is_full && kt_vk_wait(session, false)) || kt_vk_next_command(session, bytes, &start)) return session->status;
    kt_gpu.launches++, kt_gpu.bindings += (int)alarm;
    kt_vk_set_info set_info = {KT_VK_SET, NULL, kt_gpu.set_pool, 1, &kernel->set_layout};
    if (kt_vk_check(session, kt_vk.new_set(kt_gpu.device, &set_info, &set), code, "launching")) return session->status;

    kt_vk_write_slots(kt_gpu.staged + start, run);
    kt_vk_bind(set, 0, kt_gpu.staging.buffer, start, bytes);
    for (uint32_t at = 1; at < alarm; at++) kt_vk_bind(set, at, ((kt_vk_buffer *)run->buffers[at - 1].memory)->buffer, 0, ~0ull);
    kt_vk_bind(set, alarm, kt_gpu.staging.buffer, 0, 4);
    kt_vk.bind_pipeline(kt_gpu.commands, KT_VK_COMPUTE_POINT, pipeline);
    kt_vk.bind_sets(kt_gpu.commands, KT_VK_COMPUTE_POINT, kernel->layout, 0, 1, &set, 0, NULL);
    kt_vk.dispatch(kt_gpu.commands, run->blocks[0], run->blocks[1], run->blocks[2]);
    return 0;
}

static int kt_vk_capability(void *user_context, int *major_version, int *minor_version) {
    return kallitype_capability(user_context, kallitype_vulkan(), major_version, minor_version);
}

static int kt_vk_allocate_buffer(void *user_context, halide_buffer_t *buffer) {
    return kallitype_allocate(user_context, buffer, kallitype_vulkan());
}

static int kt_vk_allocate_both(void *user_context, halide_buffer_t *buffer) {
    return kallitype_allocate_both(user_context, buffer, kallitype_vulkan());
}

static int kt_vk_wrap(void *user_context, halide_buffer_t *buffer, uint64_t handle) {
    (void)buffer, (void)handle;
    halide_error(user_context, "halide_device_wrap_native cannot take a VkBuffer, since the device is the runtime's own");
    return halide_error_code_device_wrap_native_failed;
}

static int kt_vk_sync(void *user_context, halide_buffer_t *buffer) {
    (void)buffer;
    return kallitype_wait(user_context, kallitype_vulkan());
}

static int kt_vk_release_all(void *user_context) {
    return kallitype_shut(user_context, kallitype_vulkan());
}

/* Halide's runtime lays its handles out otherwise, so a program that has both sees two kinds of device. */
static const kallitype_driver kt_vk_driver = {
    KT_OPERATIONS(kt_vk_allocate_buffer, kt_vk_sync, kt_vk_release_all, kt_vk_allocate_both, kt_vk_wrap),
    kallitype_vulkan,
    true,       kt_vk_open, kt_vk_close, kt_vk_shut,   kt_vk_describe, kt_vk_allocate, kt_vk_release,
    kt_vk_copy, kt_vk_wait, kt_vk_load,  kt_vk_unload, kt_vk_launch};
static const struct halide_device_interface_t kt_vk_interface = KT_DEVICE_INTERFACE(kt_vk_capability, kt_vk_driver);

KT_WEAK kallitype_api kallitype_vulkan(void) {
    return &kt_vk_interface;
}

KT_WEAK kallitype_api halide_vulkan_device_interface(void) {
    return kallitype_vulkan();
}
