/* Makes one call of the pipeline `subject`, with arguments from standard input. It is C and C++.

   Numbers are of 64 bits, and all is little-endian. The input is the count of scalars and of buffers, each scalar's bits, and for each buffer:
   its type code, bits, rank, the size of its memory, the place of its first element there (or -1 if it has none),
   each dimension's min, extent and stride, and the memory. The output is the status, and each buffer's dimensions
   and memory. */
#include <stdio.h>
#include <stdlib.h>

#include "subject.h"

enum { MOST = 64 };

/* Goes between this machine's byte order and little-endian. */
static void reorder(void *start, size_t size, size_t element) {
    const uint16_t one = 1;
    if (*(const uint8_t *)&one) return;
    for (uint8_t *first = (uint8_t *)start; first != (uint8_t *)start + size; first += element) {
        for (uint8_t *low = first, *high = first + element - 1; low < high; low++, high--) {
            uint8_t byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

static size_t bytes_of(struct halide_type_t type) { return (type.bits + 7u) / 8; }

static int64_t next(void) {
    int64_t number;
    if (!fread(&number, sizeof number, 1, stdin)) abort();
    reorder(&number, sizeof number, sizeof number);
    return number;
}

static void put(int64_t number) {
    reorder(&number, sizeof number, sizeof number);
    fwrite(&number, sizeof number, 1, stdout);
}

static void show(void *user_context, const char *message) {
    (void)user_context;
    fputs(message, stderr);
}

int main(void) {
    static int64_t scalars[MOST];
    static halide_buffer_t buffers[MOST];
    static halide_dimension_t dims[MOST][MOST];
    static uint8_t *memory[MOST];
    static size_t sizes[MOST];
    void *arguments[2 * MOST];
    int64_t scalar_count = next(), buffer_count = next();
    for (int i = 0; i < scalar_count; i++) {
        if (!fread(&scalars[i], sizeof *scalars, 1, stdin)) abort();
        reorder(&scalars[i], sizeof *scalars, bytes_of(subject_metadata()->arguments[i].type));
        arguments[i] = &scalars[i];
    }
    for (int i = 0; i < buffer_count; i++) {
        halide_buffer_t *buffer = &buffers[i];
        buffer->type.code = (halide_type_code_t)next();
        buffer->type.bits = (uint8_t)next();
        buffer->type.lanes = 1;
        buffer->dimensions = (int32_t)next();
        buffer->dim = dims[i];
        sizes[i] = (size_t)next();
        int64_t first = next();
        for (int d = 0; d < buffer->dimensions; d++) {
            dims[i][d].min = (int32_t)next();
            dims[i][d].extent = (int32_t)next();
            dims[i][d].stride = (int32_t)next();
        }
        memory[i] = (uint8_t *)malloc(sizes[i] + !sizes[i]);
        if (fread(memory[i], 1, sizes[i], stdin) != sizes[i]) abort();
        reorder(memory[i], sizes[i], bytes_of(buffer->type));
        buffer->host = first < 0 ? NULL : memory[i] + first;
        buffer->flags = first < 0 ? 0 : halide_buffer_flag_host_dirty;
        arguments[scalar_count + i] = buffer;
    }
    halide_set_error_handler(show);
    put(subject_argv(arguments));
    for (int i = 0; i < buffer_count; i++) {
        const struct halide_device_interface_t *device = buffers[i].device_interface;
        if (device && (device->copy_to_host(NULL, &buffers[i]) || device->device_free(NULL, &buffers[i]))) abort();
        for (int d = 0; d < buffers[i].dimensions; d++) {
            put(dims[i][d].min);
            put(dims[i][d].extent);
            put(dims[i][d].stride);
        }
        reorder(memory[i], sizes[i], bytes_of(buffers[i].type));
        fwrite(memory[i], 1, sizes[i], stdout);
        free(memory[i]);
    }
    return 0;
}
