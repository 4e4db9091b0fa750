/* Threads call a slow pipeline on CUDA's per-thread default stream, and the main thread then reads their results.
   Prints how many values are wrong. */
#include <pthread.h>
#include <stdio.h>

#include "slow.h"

enum { THREADS = 4, ROUNDS = 10, WIDTH = 256 };

typedef struct {
    int32_t seed, values[WIDTH];
    halide_dimension_t dim;
    halide_buffer_t buffer;
    int status;
} Job;

static int stream_per_thread(void *user_context, void *context, void **stream) {
    *stream = (void *)2;
    return 0;
}

static void *work(void *argument) {
    Job *job = argument;
    job->status = slow(job->seed, &job->buffer);
    return NULL;
}

int main(void) {
    static Job jobs[THREADS];
    pthread_t threads[THREADS];
    int wrong = 0;
    halide_set_cuda_get_stream(stream_per_thread);
    for (int round = 0; round < ROUNDS; round++) {
        for (Job *job = jobs; job != jobs + THREADS; job++) {
            job->seed = round * THREADS + (job - jobs), job->dim = (halide_dimension_t){0, WIDTH, 1};
            job->buffer = (halide_buffer_t){
                .host = (uint8_t *)job->values, .type = {halide_type_int, 32, 1}, .dimensions = 1, .dim = &job->dim};
            pthread_create(threads + (job - jobs), NULL, work, job);
        }
        for (Job *job = jobs; job != jobs + THREADS; job++) {
            pthread_join(threads[job - jobs], NULL);
            if (job->status || halide_copy_to_host(NULL, &job->buffer) || halide_device_free(NULL, &job->buffer))
                return 1;
            for (int x = 0; x < WIDTH; x++) wrong += job->values[x] != job->seed * 100000;
        }
    }
    printf("%d", wrong);
}
