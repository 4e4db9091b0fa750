/* Uses the pipelines of test_c_abi.py as a C program would, and prints each check that fails. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blur.h"
#include "chatty.h"
#include "counted.h"
#include "outside.h"
#include "pair.h"
#include "scalars.h"

#define CHECK(condition) ((condition) ? 0 : printf("line %d: %s (%s)\n", __LINE__, #condition, message))
#define REFUSED(call, code, words) \
    (errors = 0, CHECK((call) == halide_error_code_##code), CHECK(errors == 1 && strstr(message, words)))

enum { W = 40, H = 20 };

static char message[4096], printed[4096];
static int errors, blocks, budget = -1, loops, tasks, extern_runs, extern_status;
static void *context_seen;

static void note_error(void *user_context, const char *text) {
    errors++, context_seen = user_context;
    snprintf(message, sizeof message, "%s", text);
}

static void note_print(void *user_context, const char *text) { (void)user_context, strcat(printed, text); }

/* Aligned no better than it has to be. */
static void *odd_malloc(void *user_context, size_t bytes) {
    context_seen = user_context;
    if (budget >= 0 && budget-- == 0) return NULL;
    blocks++;
    return (char *)malloc(bytes + 8) + 8;
}

static void odd_free(void *user_context, void *block) { (void)user_context, blocks--, free((char *)block - 8); }

static int backwards(void *user_context, halide_task_t task, int min, int count, uint8_t *closure) {
    int status = 0;
    for (loops++; count-- && !status;) status = halide_do_task(user_context, task, min + count, closure);
    return status;
}

static int count_task(void *user_context, halide_task_t task, int index, uint8_t *closure) {
    return tasks++, halide_default_do_task(user_context, task, index, closure);
}

typedef struct {
    halide_buffer_t buffer;
    halide_dimension_t dims[2];
} Image;

static halide_buffer_t *wrap(Image *image, int32_t *values, int rank, int width, int height) {
    Image made = {{0, NULL, (uint8_t *)values, 0, {halide_type_int, 32, 1}, rank, image->dims, NULL},
                  {{0, width, 1, 0}, {0, height, width, 0}}};
    *image = made;
    return &image->buffer;
}

static int32_t photo[H + 2][W + 2];

static bool blurs(int width, int height) {
    Image a, b;
    int32_t out[W * H];
    if (blur(&errors, wrap(&a, *photo, 2, W + 2, H + 2), 3, wrap(&b, out, 2, width, height))) return false;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            if (out[y * width + x] != 3 * (photo[y][x] + photo[y][x + 2] + photo[y + 2][x] + photo[y + 2][x + 2]))
                return false;
    return b.buffer.flags == (width ? halide_buffer_flag_host_dirty : 0) && !a.buffer.flags;
}

static void *blur_often(void *is_right) {
    for (int round = 0; round < 10; round++) *(bool *)is_right &= blurs(W, H);
    return NULL;
}

static void right_buffers(void) {
    CHECK(blurs(W, H) && blurs(37, 19) && blurs(3, 1) && blurs(0, H));
    pthread_t threads[3];
    bool is_right[3] = {true, true, true};
    halide_set_num_threads(4);
    for (int i = 0; i < 3; i++) pthread_create(threads + i, NULL, blur_often, is_right + i);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL), CHECK(is_right[i]);
    CHECK(halide_set_num_threads(2) == 4 && blurs(W, H));
    halide_shutdown_thread_pool();
    CHECK(halide_get_num_threads() == 2 && blurs(W, H));
}

static void after_a_fork(void) {
    int status = 1;
    if (fork() == 0) exit(!blurs(W, H));
    CHECK(wait(&status) > 0 && status == 0);
}

static void wrong_buffers(void) {
    Image a, b;
    static int32_t out[W * H], zeros[W * H];
    int gain;
#define WRONG(change, code, words) \
    wrap(&a, *photo, 2, W + 2, H + 2), wrap(&b, out, 2, W, H), gain = 3, change; \
    REFUSED(blur(&errors, &a.buffer, gain, &b.buffer), code, words); \
    CHECK(!memcmp(out, zeros, sizeof out) && !(b.buffer.flags & halide_buffer_flag_host_dirty) && \
          context_seen == &errors)
    WRONG(a.buffer.type.code = halide_type_float, bad_type,
          "the input photo has type int32, but was given a buffer of float32");
    WRONG(b.buffer.type.lanes = 4, bad_type, "int32x4");
    WRONG(b.buffer.dimensions = 1, bad_dimensions, "has 2 dimensions, but was given 1");
    WRONG(a.buffer.dim = NULL, buffer_argument_is_null, "photo");
    WRONG(a.dims[0].stride = 2, constraint_violated, "stride 1 in dimension 0, but was given 2");
    WRONG(a.dims[1].extent--, access_out_of_bounds, "read from 0 to 21 in dimension 1, beyond the 0 to 20");
    WRONG(b.dims[0].min = -1, access_out_of_bounds, "read from -1 to 40");
    WRONG(b.dims[1].extent = -1, buffer_extents_negative, "-1");
    WRONG(b.dims[0].min = INT32_MAX, buffer_extents_too_large, "past 32 bits");
    WRONG((a.dims[1].extent = a.dims[1].stride = INT32_MAX), buffer_allocation_too_large, "photo");
    WRONG(b.dims[1].stride = W - 1, constraint_violated, "overlap");
    WRONG(a.buffer.host++, unaligned_host_ptr, "aligned to 4 bytes");
    WRONG((a.buffer.host = NULL, a.buffer.device = 1), host_is_null, "photo");
    WRONG(a.buffer.flags = halide_buffer_flag_device_dirty, device_dirty_with_no_device_support, "photo");
    WRONG(gain = 0, param_too_small, "gain is 0, but must be at least 1");
    WRONG(gain = 10, param_too_large, "at most 9");
    REFUSED(blur(NULL, NULL, 3, &b.buffer), buffer_argument_is_null, "test_c_abi.py:");
    REFUSED(blur(NULL, &a.buffer, 3, NULL), buffer_argument_is_null, "the output blur");
}

static void bounds_queries(void) {
    Image a, b;
    wrap(&a, NULL, 2, 0, 0), wrap(&b, NULL, 2, W, H);
    a.buffer.type.bits = 0, b.dims[1].min = 5;
    CHECK(blur(NULL, &a.buffer, 3, &b.buffer) == 0 && a.buffer.type.bits == 32 && !b.buffer.flags);
    halide_dimension_t wanted[] = {{0, W + 2, 1, 0}, {5, H + 2, W + 2, 0}};
    CHECK(!memcmp(a.dims, wanted, sizeof wanted) && b.dims[0].extent == W && b.dims[1].min == 5);
}

static void handlers(void) {
    Image a, b;
    int32_t out[W * H];
    halide_do_par_for_t usual = halide_set_custom_do_par_for(backwards);
    halide_set_custom_do_task(count_task);
    halide_set_custom_malloc(odd_malloc), halide_set_custom_free(odd_free);
    context_seen = NULL;
    CHECK(blurs(W, H) && loops > 1 && tasks > loops && blocks == 0 && context_seen == &errors);
    for (int allowed = 0; allowed < 3; allowed++) {
        budget = allowed;
        REFUSED(blur(NULL, wrap(&a, *photo, 2, W + 2, H + 2), 3, wrap(&b, out, 2, W, H)), out_of_memory,
                "memory ran out");
        CHECK(blocks == 0);
    }
    halide_set_custom_malloc(halide_default_malloc), halide_set_custom_free(halide_default_free);
    halide_set_custom_do_task(halide_default_do_task);
    CHECK(halide_set_custom_do_par_for(usual) == backwards);
}

static void shared_memory(void) {
    Image a, b, c;
    int32_t values[] = {1, 2, 3, 4}, both[8], wanted[] = {4, 11, 3, 22, 2, 33, 1, 44}, reversed[] = {4, 3, 2, 1};
    wrap(&a, values, 1, 4, 1), wrap(&b, both, 1, 4, 1), wrap(&c, both + 1, 1, 4, 1);
    REFUSED(pair(&a.buffer, &b.buffer, &c.buffer), constraint_violated, "overlaps another output");
    b.dims[0].stride = c.dims[0].stride = 2;
    CHECK(pair(&a.buffer, &b.buffer, &c.buffer) == 0 && !memcmp(both, wanted, sizeof both));
    CHECK(pair(&a.buffer, &a.buffer, &c.buffer) == 0 && !memcmp(values, reversed, sizeof values));
}

int twice(halide_buffer_t *in, float factor, int8_t bias, halide_buffer_t *out) {
    if (!in->host) return in->dim[0].min = out->dim[0].min + 1, in->dim[0].extent = out->dim[0].extent, 0;
    for (int x = 0; x < out->dim[0].extent; x++)
        ((int32_t *)out->host)[x] =
            (int32_t)(factor * ((int32_t *)in->host)[x + out->dim[0].min + 1 - in->dim[0].min]) + bias;
    return extern_runs++, extern_status;
}

static void services(void) {
    Image a, b;
    int32_t values[] = {2, 20, 30, 40}, out[3];
    wrap(&a, values, 1, 4, 1), wrap(&b, out, 1, 3, 1);
    CHECK(outside(&a.buffer, 7, &b.buffer) == 0 && out[0] == 45 && out[2] == 85);
    CHECK(outside(&a.buffer, 7, &b.buffer) == 0 && out[2] == 85 && extern_runs == 1);
    values[3]++;
    CHECK(outside(&a.buffer, 7, &b.buffer) == 0 && out[2] == 87 && extern_runs == 2);
    halide_memoization_cache_evict(NULL, 7);
    extern_status = 55, errors = 0;
    CHECK(outside(&a.buffer, 7, &b.buffer) == 55 && errors == 1 &&
          strstr(message, "extern Func doubled gave the error code 55"));
    a.dims[0].extent = 3;
    REFUSED(outside(&a.buffer, 7, &b.buffer), access_out_of_bounds, "read from 1 to 3");

    a.dims[0].extent = 4;
    CHECK(counted(&a.buffer, &b.buffer) == 0 && out[0] == 22);
    values[0] = 5;
    REFUSED(counted(&a.buffer, &b.buffer), access_out_of_bounds, "read from 0 to 4");

    halide_set_custom_print(note_print);
    b.dims[0].extent = 1;
    CHECK(chatty(-5, &b.buffer) == 0);
    CHECK(!strcmp(printed, "-5 100% \"?\?/\" -2.500000 -1.250000e+00 0.250000 true 251\n"));
    REFUSED(chatty(5, &b.buffer), requirement_failed, "not negative: 5");
}

static void arguments(void) {
    double out[12], wanted[] = {1, -2, 250, -300, 60000, -70000, 4e9, -5e12, 9223372036854775808.0, 0.5, 0.25, 1.5};
    Image a;
    wrap(&a, (int32_t *)out, 1, 12, 1)->type.code = halide_type_float, a.buffer.type.bits = 64;
    CHECK(!scalars(true, -2, 250, -300, 60000, -70000, 4000000000u, -5000000000000, 1ull << 63, 0.5f, 0.25, 0x3e00,
                   &a.buffer));
    CHECK(!memcmp(out, wanted, sizeof out));

    const struct halide_filter_metadata_t *about = blur_metadata();
    const struct halide_filter_argument_t *input = about->arguments + 1, *gain = input + 1, *output = gain + 1;
    CHECK(about->version == 1 && about->num_arguments == 4 && !strcmp(about->name, "blur") &&
          strstr(about->target, "user_context"));
    CHECK(!strcmp(input->name, "photo") && input->kind == halide_argument_kind_input_buffer && input->dimensions == 2);
    CHECK(!input->buffer_estimates[0] && *input->buffer_estimates[3] == 480 &&
          output->kind == halide_argument_kind_output_buffer);
    CHECK(gain->scalar_def->u.i32 == 2 && gain->scalar_min->u.i32 == 1 && gain->scalar_max->u.i32 == 9 &&
          !gain->scalar_estimate);
}

int main(int count, char **words) {
    for (int i = 0; i < (W + 2) * (H + 2); i++) photo[i / (W + 2)][i % (W + 2)] = i * i % 101;
    halide_set_error_handler(note_error);
    right_buffers(), wrong_buffers(), bounds_queries(), handlers(), shared_memory(), services(), arguments();
    if (count > 1 && !strcmp(words[1], "fork")) after_a_fork();
    printf("done");
    return 0;
}
