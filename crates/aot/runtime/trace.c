/* Gives the events of a trace to the program. */

/* `slots` has the event's coordinates, and then its value in each lane. `format` shows them as a line. */
KT_WEAK int32_t kallitype_trace(kallitype_call *call, const kallitype_event *kind, const char *format,
                                const uint64_t *slots) {
    size_t lanes = kind->type.lanes, bytes = (kind->type.bits + 7u) / 8;
    uint8_t *values = (uint8_t *)malloc(8 * lanes + sizeof(int32_t) * (size_t)kind->coordinates + 1);
    if (!values) return kallitype_fail(call, halide_error_code_out_of_memory, "out of memory for a trace", NULL);
    struct halide_trace_event_t event;
    memset(&event, 0, sizeof event);
    event.func = kind->func;
    event.trace_tag = kind->tag;
    event.value = lanes ? values : NULL;
    event.coordinates = (int32_t *)(values + 8 * lanes);
    event.type = kind->type;
    event.event = (enum halide_trace_event_code_t)kind->code;
    event.value_index = kind->value_index;
    event.dimensions = kind->coordinates;
    for (int32_t at = 0; at < kind->coordinates; at++) event.coordinates[at] = (int32_t)slots[at];
    for (size_t lane = 0; lane < lanes; lane++) memcpy(values + lane * bytes, slots + kind->coordinates + lane, bytes);
    int32_t id = halide_trace(call->user_context, &event);
    free(values);
    return id == KT_TRACE_AS_TEXT ? kallitype_print(call, format, slots) : 0;
}
