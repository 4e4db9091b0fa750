/* The functions that a program can replace, by defining them or by setting a handler. */

#define KT_HANDLER(type, variable, setter, initial) \
    static type variable = initial; \
    KT_WEAK type setter(type handler) { \
        type old = variable; \
        variable = handler; \
        return old; \
    }

KT_HANDLER(halide_print_t, kt_print_handler, halide_set_custom_print, halide_default_print)
KT_HANDLER(halide_error_handler_t, kt_error_handler, halide_set_error_handler, halide_default_error)
KT_HANDLER(halide_malloc_t, kt_malloc_handler, halide_set_custom_malloc, halide_default_malloc)
KT_HANDLER(halide_free_t, kt_free_handler, halide_set_custom_free, halide_default_free)
KT_HANDLER(halide_do_task_t, kt_task_handler, halide_set_custom_do_task, halide_default_do_task)
KT_HANDLER(halide_do_par_for_t, kt_loop_handler, halide_set_custom_do_par_for, halide_default_do_par_for)
KT_HANDLER(halide_trace_t, kt_trace_handler, halide_set_custom_trace, halide_default_trace)
KT_HANDLER(halide_can_use_target_features_t, kt_features_handler, halide_set_custom_can_use_target_features,
           halide_default_can_use_target_features)

KT_WEAK void halide_print(void *user_context, const char *text) { kt_print_handler(user_context, text); }

KT_WEAK void halide_error(void *user_context, const char *message) { kt_error_handler(user_context, message); }

KT_WEAK void *halide_malloc(void *user_context, size_t bytes) { return kt_malloc_handler(user_context, bytes); }

KT_WEAK void halide_free(void *user_context, void *block) { kt_free_handler(user_context, block); }

KT_WEAK int halide_do_task(void *user_context, halide_task_t task, int index, uint8_t *closure) {
    return kt_task_handler(user_context, task, index, closure);
}

KT_WEAK int halide_do_par_for(void *user_context, halide_task_t task, int min, int count, uint8_t *closure) {
    return kt_loop_handler(user_context, task, min, count, closure);
}

KT_WEAK int32_t halide_trace(void *user_context, const struct halide_trace_event_t *event) {
    return kt_trace_handler(user_context, event);
}

KT_WEAK int32_t halide_default_trace(void *user_context, const struct halide_trace_event_t *event) {
    (void)user_context, (void)event;
    return KT_TRACE_AS_TEXT;
}

KT_WEAK int halide_can_use_target_features(int words, const uint64_t *features) {
    return kt_features_handler(words, features);
}

KT_WEAK int halide_default_do_task(void *user_context, halide_task_t task, int index, uint8_t *closure) {
    return task(user_context, index, closure);
}

/* A closed pipe is no reason to stop a pipeline. */
static void kt_write(int file, const char *text) {
    for (intptr_t written = 1; *text && written > 0; text += KT_MAX(written, 0)) {
#ifdef _WIN32
        written = _write(file, text, (unsigned)strlen(text));
#else
        written = write(file, text, strlen(text));
#endif
    }
}

KT_WEAK void halide_default_print(void *user_context, const char *text) {
    (void)user_context;
    kt_write(1, text);
}

KT_WEAK void halide_default_error(void *user_context, const char *message) {
    (void)user_context;
    kt_write(2, "Error: ");
    kt_write(2, message);
    kt_write(2, "\n");
}

KT_WEAK float halide_float16_bits_to_float(uint16_t bits) { return kt_from_float16(bits); }

KT_WEAK double halide_float16_bits_to_double(uint16_t bits) { return kt_from_float16(bits); }
