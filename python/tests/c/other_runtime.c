/* Stands for a runtime such as Halide's, which the linker met first: the program's OpenCL interface is not the one that
   Kallitype's pipelines drive. Its buffers have the same handles, so each operation here relabels a buffer and passes
   it on. Prints the first check that fails, or "ok". */
#include <stdio.h>
#include <stdlib.h>

#include "mixed.h"
#include "twice.h"

#define CHECK(holds) ((holds) ? (void)0 : (printf("line %d: %s", __LINE__, #holds), exit(0)))
#define IMAGE(first, row_stride) \
    { \
        .host = (uint8_t *)(first), .type = {halide_type_int, 32, 1}, .dimensions = 2, .dim = (halide_dimension_t[]) { \
            {0, 4, 1}, { 0, 2, row_stride } \
        } \
    }

enum { ALLOCATE = 2, RELEASE = 3, DOWNLOAD = 6, UPLOAD = 7 };
typedef int (*operation)(void *, halide_buffer_t *);

const struct halide_device_interface_t *kallitype_2_opencl(void);
static const struct halide_device_interface_t api;
static int questions;

static int pass_on(int which, halide_buffer_t *buffer) {
    if (buffer->device) buffer->device_interface = kallitype_2_opencl();
    /* Halide's ends the program here. */
    CHECK(buffer->dim[buffer->dimensions - 1].stride > 0);
    int status = ((const operation *)kallitype_2_opencl()->impl)[which](NULL, buffer);
    if (buffer->device) buffer->device_interface = &api;
    return status;
}

static void count_users(void) {}
static int allocate(void *user_context, halide_buffer_t *buffer) { return pass_on(ALLOCATE, buffer); }
static int release(void *user_context, halide_buffer_t *buffer) { return pass_on(RELEASE, buffer); }
static int download(void *user_context, halide_buffer_t *buffer) { return pass_on(DOWNLOAD, buffer); }
static int upload(void *user_context, halide_buffer_t *buffer) { return pass_on(UPLOAD, buffer); }
static int answer(void *user_context, int *major_version, int *minor_version) { return questions++, 0; }

static void *const operations[] = {count_users, count_users, allocate, release, NULL, NULL, download, upload};
static const struct halide_device_interface_t api = {
    .copy_to_host = halide_copy_to_host, .compute_capability = answer, .impl = (const void *)operations};

const struct halide_device_interface_t *halide_opencl_device_interface(void) { return &api; }

int main(void) {
    int32_t first[8] = {1, 2, 3, 4, 5, 6, 7, 8}, second[8], third[8];
    halide_buffer_t a = IMAGE(first, 4), b = IMAGE(second, 4), flipped = IMAGE(third + 4, -4), row = IMAGE(first, 4);
    CHECK(!halide_copy_to_device(NULL, &a, &api) && !twice(&a, 4, &b) && questions == 1);
    CHECK(a.device_interface == &api && b.device_interface == &api && b.flags == halide_buffer_flag_device_dirty);
    CHECK(!twice(&b, 4, &flipped) && !halide_copy_to_host(NULL, &flipped) && third[1] == (6 * 2 + 1000) * 2 + 1000);
    CHECK(!halide_copy_to_host(NULL, &b) && second[5] == 6 * 2 + 1000);
    row.dimensions = 1;
    CHECK(!mixed(&row) && !halide_copy_to_host(NULL, &row) && first[3] == 7 * 7 + 1 + 3 * 3);
    CHECK(!halide_device_free(NULL, &a) && !halide_device_free(NULL, &b) && !halide_device_free(NULL, &flipped));
    printf("ok");
}
