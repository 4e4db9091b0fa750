/* Calls libraries for a GPU and for the host alone on the same buffers. Prints the first check that fails, or "ok". */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "mixed.h"
#include "plus_one.h"
#include "twice.h"

#ifdef HALIDE_RUNTIME_CUDA
#define API halide_cuda_device_interface()
#define NATIVE halide_cuda_get_device_ptr
#elif defined(HALIDE_RUNTIME_VULKAN)
#define API halide_vulkan_device_interface()
#else
#define API halide_opencl_device_interface()
#define NATIVE halide_opencl_get_cl_mem
#endif

#define CHECK(holds) ((holds) ? (void)0 : (printf("line %d: %s; last error: %s", __LINE__, #holds, said), exit(0)))
#define EACH(b) \
    for (int y = b.dim[1].min; y < b.dim[1].min + b.dim[1].extent; y++) \
        for (int x = b.dim[0].min; x < b.dim[0].min + b.dim[0].extent; x++)
#define AT(b) ((int32_t *)b.host)[(x - b.dim[0].min) * b.dim[0].stride + (y - b.dim[1].min) * b.dim[1].stride]
/* A buffer with, for each of its two dimensions, a min, an extent and a stride. */
#define IMAGE(first, ...) \
    {.host = (uint8_t *)(first), .type = {halide_type_int, 32, 1}, .dimensions = 2, .dim = (halide_dimension_t[]){__VA_ARGS__}}
#define DENSE(first) IMAGE(first, {0, W, 1}, {0, H, W})

enum { W = 21, H = 6, HOST_DIRTY = halide_buffer_flag_host_dirty, DEVICE_DIRTY = halide_buffer_flag_device_dirty };

static char said[1024];
static int32_t first[W * H], second[W * H], third[W * H];
static halide_buffer_t a = DENSE(first), b = DENSE(second), c = DENSE(third);

static void note(void *user_context, const char *message) {
    snprintf(said, sizeof said, "%s", message);
}

static int given(int x, int y) {
    return x + 100 * y;
}

/* What `twice` makes of a value. It adds an entry of an embedded table. */
static int doubled(int value, int x) {
    return 2 * value + (x & 3) * 1000;
}

static void host_and_device_take_turns(void) {
    EACH(a) AT(a) = given(x, y);
    CHECK(!twice(&a, 8, &b) && b.flags == DEVICE_DIRTY && a.flags == 0 && b.device_interface == API);
    CHECK(plus_one(&b, &c) == halide_error_code_device_dirty_with_no_device_support);
    CHECK(!halide_device_sync(NULL, &b) && !halide_copy_to_host(NULL, &b) && b.flags == 0);
    /* This overwrites what `a` still has on the device. */
    CHECK(!plus_one(&b, &a) && a.flags == HOST_DIRTY && !twice(&a, 8, &b) && !halide_copy_to_host(NULL, &b));
    EACH(b) CHECK(AT(b) == doubled(doubled(given(x, y), x) + 1, x));
    EACH(a) AT(a) = given(x, y);
    a.flags = HOST_DIRTY;
}

static void buffers_on_the_device_alone(void) {
    halide_buffer_t middle = DENSE(NULL), wrapped = DENSE(third);
    CHECK(!halide_device_malloc(NULL, &middle, API) && !twice(&a, 8, &middle));
    CHECK(halide_copy_to_host(NULL, &middle) == halide_error_code_host_is_null);
#ifdef NATIVE
    CHECK(!halide_device_wrap_native(NULL, &wrapped, NATIVE(NULL, &middle), API));
    CHECK(!twice(&wrapped, 8, &b) && !halide_device_detach_native(NULL, &wrapped) && !wrapped.device);
#else
    CHECK(halide_device_wrap_native(NULL, &wrapped, 1, API) && !twice(&middle, 8, &b));
#endif
    CHECK(!halide_device_free(NULL, &middle) && !middle.device && !halide_copy_to_host(NULL, &b));
    EACH(b) CHECK(AT(b) == doubled(doubled(given(x, y), x), x));
}

static void parts_leave_the_rest(void) {
    EACH(b) AT(b) = -1;
    b.flags = HOST_DIRTY;
    halide_buffer_t part = IMAGE(second + 3 + 2 * W, {3, 9, 1}, {2, 3, W}), column = IMAGE(third, {0, H, W});
    CHECK(!halide_copy_to_device(NULL, &b, API) && !halide_device_crop(NULL, &b, &part) && !twice(&a, 8, &part));
    second[12 + 2 * W] = -2;
    CHECK(!halide_copy_to_host(NULL, &part) && !halide_device_release_crop(NULL, &part) && second[12 + 2 * W]++ == -2);
    EACH(b) CHECK(AT(b) == (x >= 3 && x < 12 && y >= 2 && y < 5 ? doubled(given(x, y), x) : -1));
    column.dimensions = 1, b.flags = DEVICE_DIRTY;
    CHECK(!halide_device_slice(NULL, &b, 0, 4, &column) && !halide_copy_to_host(NULL, &column));
    CHECK(third[0] == -1 && third[3 * W] == doubled(given(4, 3), 4) && !halide_device_release_crop(NULL, &column));
    part.dim[0].extent = W;
    CHECK(halide_device_crop(NULL, &b, &part) == halide_error_code_access_out_of_bounds);
}

static void parts_on_the_device_alone_may_not_overlap(void) {
    halide_buffer_t whole = IMAGE(NULL, {0, W, 1}, {0, H, W}), from = IMAGE(NULL, {0, W, 1}, {0, 2, W});
    CHECK(!halide_device_malloc(NULL, &whole, API) && !halide_device_crop(NULL, &whole, &from));
    for (int row = 1; row < 3; row++) {
        halide_buffer_t to = IMAGE(NULL, {0, W, 1}, {row, 2, W});
        CHECK(!halide_device_crop(NULL, &whole, &to));
        to.dim[1].min = 0;
        CHECK(twice(&from, 8, &to) == (row == 1 ? halide_error_code_constraint_violated : 0));
        CHECK(!halide_device_release_crop(NULL, &to));
    }
    CHECK(!halide_device_release_crop(NULL, &from) && !halide_device_free(NULL, &whole));
}

/* Computes and fetches seven columns of `b`, while other threads do the rest. */
static void *own_columns(void *number) {
    int start = 7 * (int)(intptr_t)number;
    for (int turn = 0; turn < 20; turn++) {
        halide_buffer_t part = IMAGE(second + start, {start, 7, 1}, {0, H, W});
        EACH(part) AT(part) = -1;
        CHECK(!halide_device_crop(NULL, &b, &part) && !twice(&a, 8, &part) && !halide_copy_to_host(NULL, &part));
        EACH(part) CHECK(AT(part) == doubled(given(x, y), x));
        CHECK(!halide_device_release_crop(NULL, &part));
    }
    return NULL;
}

static void any_layout_is_copied(void) {
    halide_buffer_t flipped = IMAGE(third + H - 1, {0, W, H}, {0, H, -1}), part = IMAGE(NULL, {5, 7, 1}, {1, 4, 8});
    CHECK(!twice(&a, 8, &flipped) && !halide_device_and_host_malloc(NULL, &part, API));
    CHECK(!halide_buffer_copy(NULL, &flipped, API, &part) && part.flags == DEVICE_DIRTY && !halide_copy_to_host(NULL, &part));
    EACH(part) CHECK(AT(part) == doubled(given(x, y), x));
    CHECK(!halide_buffer_copy(NULL, &a, API, &part) && !twice(&a, 8, &b) && !halide_copy_to_host(NULL, &part));
    EACH(part) CHECK(AT(part) == given(x, y));
    CHECK(!halide_buffer_copy(NULL, &b, API, &part) && !halide_copy_to_host(NULL, &part));
    EACH(part) CHECK(AT(part) == doubled(given(x, y), x));
    CHECK(!halide_buffer_copy(NULL, &flipped, NULL, &b) && b.flags == HOST_DIRTY && !halide_copy_to_host(NULL, &flipped));
    EACH(b) CHECK(AT(b) == doubled(given(x, y), x) && AT(flipped) == AT(b));
    CHECK(!halide_device_free(NULL, &flipped) && !halide_device_and_host_free(NULL, &part) && !part.host);
}

/* Only the pages that are touched take memory on the host. */
static void strips_take_only_their_own_memory(void) {
    enum { WIDE = 1 << 25 };
    int32_t *image = calloc((size_t)WIDE * H, sizeof *image);
    halide_buffer_t left = IMAGE(image, {0, W, 1}, {0, H, WIDE}), right = IMAGE(image + W + (size_t)WIDE * (H - 1), {0, W, 1}, {0, H, -WIDE});
    CHECK(image);
    EACH(left) AT(left) = given(x, y);
    CHECK(!twice(&left, 8, &right) && !left.device && !right.device && !halide_copy_to_host(NULL, &right));
    EACH(right) CHECK(AT(right) == doubled(given(x, y), x) && AT(left) == given(x, y) && !image[2 * W + (size_t)WIDE * y]);
    free(image);
}

static void failures_leave_the_outputs_alone(void) {
    halide_buffer_t huge = IMAGE(NULL, {0, 1 << 24, 1}, {0, 1 << 24, 1 << 24});
    second[0] = 7;
    CHECK(twice(&a, 1 << 20, &b) == halide_error_code_gpu_device_error && strstr(said, "twice has 1048576 threads"));
    CHECK(!halide_copy_to_host(NULL, &b) && second[0] == 7);
    CHECK(halide_device_malloc(NULL, &huge, API) == halide_error_code_device_malloc_failed && !huge.device);
    CHECK(halide_copy_to_device(NULL, NULL, API) == halide_error_code_buffer_is_null);
    CHECK(halide_copy_to_device(NULL, &huge, NULL) == halide_error_code_no_device_interface);
    b.flags = HOST_DIRTY | DEVICE_DIRTY;
    CHECK(twice(&a, 8, &b) == halide_error_code_host_and_device_dirty);
    b.flags = 0;
}

static void *stages_on_each_side(void *unused) {
    int32_t values[40];
    halide_buffer_t row = IMAGE(values, {0, 40, 1});
    row.dimensions = 1;
    for (int turn = 0; turn < 5; turn++) CHECK(!mixed(&row) && !halide_copy_to_host(NULL, &row));
    for (int x = 0; x < 40; x++) CHECK(values[x] == (x + 4) * (x + 4) + 1 + x * x);
    CHECK(!halide_device_free(NULL, &row));
    return unused;
}

int main(void) {
    pthread_t threads[3];
    int major_version, minor_version;
    halide_set_error_handler(note);
    CHECK(!API->compute_capability(NULL, &major_version, &minor_version) && major_version >= 1);
    host_and_device_take_turns();
    buffers_on_the_device_alone();
    parts_leave_the_rest();
    parts_on_the_device_alone_may_not_overlap();
    any_layout_is_copied();
    strips_take_only_their_own_memory();
    failures_leave_the_outputs_alone();
    for (int at = 0; at < 3; at++) pthread_create(threads + at, NULL, stages_on_each_side, NULL);
    for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
    for (intptr_t at = 0; at < 3; at++) pthread_create(threads + at, NULL, own_columns, (void *)at);
    for (int at = 0; at < 3; at++) pthread_join(threads[at], NULL);
    CHECK(!halide_reuse_device_allocations(NULL, false));
    /* Everything starts again after a release, whether or not buffers were still on the device. */
    for (int turn = 0; turn < 2; turn++) {
        halide_device_release(NULL, API);
        host_and_device_take_turns();
        CHECK(!halide_device_free(NULL, &a) && !halide_device_free(NULL, &b));
    }
    halide_device_release(NULL, API);
    printf("ok");
}
