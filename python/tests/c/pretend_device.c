/* A driver that fills in Halide's two tables, as those of Halide's own runtime do, over memory on the host. A library
   for the host alone supplies the public functions. Prints the first check that fails, or "done". */
#include <stdio.h>
#include <stdlib.h>

#include "ramp.h"

#define CHECK(holds) ((holds) ? (void)0 : (printf("line %d: %s", __LINE__, #holds), exit(0)))
#define ROW(first, min, extent) \
    {.host = (uint8_t *)(first), \
     .type = {halide_type_int, 32, 1}, \
     .dimensions = 1, \
     .dim = &(halide_dimension_t){min, extent, 1, 0}}
#define ON_DEVICE(buffer) ((int32_t *)(uintptr_t)(buffer)->device)
#define UNUSED __attribute__((unused))

static const struct halide_device_interface_t api;
static int waits, errors;

static void count_users(void) {}

static void count_error(void *user_context UNUSED, const char *message UNUSED) { errors++; }

static int wrap(void *user_context UNUSED, halide_buffer_t *buffer, uint64_t handle) {
    buffer->device = handle, buffer->device_interface = &api;
    return 0;
}

static int detach(void *user_context UNUSED, halide_buffer_t *buffer) {
    buffer->device = 0, buffer->device_interface = NULL;
    return 0;
}

static int allocate(void *user_context, halide_buffer_t *buffer) {
    return buffer->device ? 0 : wrap(user_context, buffer, (uintptr_t)calloc(buffer->dim->extent, 4));
}

static int release(void *user_context, halide_buffer_t *buffer) {
    free(ON_DEVICE(buffer));
    return detach(user_context, buffer);
}

static int wait_for_device(void *user_context UNUSED, halide_buffer_t *buffer UNUSED) {
    waits++;
    return 0;
}

static int copy(void *user_context UNUSED, halide_buffer_t *from, const struct halide_device_interface_t *to_api,
                halide_buffer_t *to) {
    int32_t *source = from->device ? ON_DEVICE(from) : (int32_t *)from->host;
    memcpy(to_api ? ON_DEVICE(to) : (int32_t *)to->host, source + to->dim->min - from->dim->min, 4 * to->dim->extent);
    return 0;
}

static int download(void *user_context, halide_buffer_t *buffer) { return copy(user_context, buffer, NULL, buffer); }

static int upload(void *user_context UNUSED, halide_buffer_t *buffer) {
    memcpy(ON_DEVICE(buffer), buffer->host, 4 * buffer->dim->extent);
    return 0;
}

/* As Halide's does, it calls a public function. */
static int allocate_both(void *user_context, halide_buffer_t *buffer) {
    buffer->host = malloc(4 * buffer->dim->extent);
    return halide_device_malloc(user_context, buffer, &api);
}

static int release_both(void *user_context, halide_buffer_t *buffer) {
    free(buffer->host), buffer->host = NULL;
    return halide_device_free(user_context, buffer);
}

static int crop(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part) {
    return wrap(user_context, part, (uintptr_t)(ON_DEVICE(whole) + part->dim->min - whole->dim->min));
}

static void *const operations[] = {
    count_users,  count_users, allocate, release, wait_for_device, NULL, download, upload, allocate_both,
    release_both, copy,        crop,     NULL,    detach,          wrap, detach};
static const struct halide_device_interface_t api = {.copy_to_host = halide_copy_to_host,
                                                     .impl = (const void *)operations};

int main(void) {
    int32_t values[4], others[2];
    halide_buffer_t whole = ROW(values, 0, 4), part = ROW(values + 2, 2, 2), other = ROW(others, 1, 2),
                    both = ROW(NULL, 0, 4);
    halide_set_error_handler(count_error);
    halide_set_gpu_device(3);
    CHECK(halide_get_gpu_device(NULL) == 3);

    /* With no device at all. */
    CHECK(!ramp(10, &whole) && !halide_copy_to_host(NULL, &whole) && !halide_device_free(NULL, &whole));
    CHECK(!halide_buffer_copy(NULL, &whole, NULL, &other) && others[0] == 12 && others[1] == 14);
    CHECK(halide_copy_to_device(NULL, &whole, NULL) == halide_error_code_no_device_interface && errors == 1);

    CHECK(!halide_copy_to_device(NULL, &whole, &api) && !whole.flags && ON_DEVICE(&whole)[3] == 16);
    ON_DEVICE(&whole)[1] = ON_DEVICE(&whole)[2] = 7, whole.flags = halide_buffer_flag_device_dirty;
    CHECK(!halide_device_crop(NULL, &whole, &part) && !halide_copy_to_host(NULL, &part) && values[1] == 12 &&
          values[2] == 7);
    CHECK(!halide_device_release_crop(NULL, &part) && !part.device);
    CHECK(!halide_device_and_host_malloc(NULL, &both, &api) && !halide_buffer_copy(NULL, &whole, &api, &both));
    CHECK(!halide_buffer_copy(NULL, &both, NULL, &other) && others[0] == 7 &&
          !halide_device_and_host_free(NULL, &both));
    CHECK(!halide_device_wrap_native(NULL, &other, whole.device, &api) && !halide_device_detach_native(NULL, &other));
    CHECK(!halide_device_sync(NULL, &whole) && waits == 1 && !halide_device_free(NULL, &whole) && !whole.device &&
          !whole.flags);
    printf("done");
}
