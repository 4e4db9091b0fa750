/* Halide's C ABI: what a program needs to call a pipeline. It stands in for HalideRuntime.h, and so takes its guard. */
#ifndef HALIDE_HALIDERUNTIME_H
#define HALIDE_HALIDERUNTIME_H

#ifndef KALLITYPE_FRONT_END
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#endif

#if defined(__cplusplus) && !defined(KALLITYPE_SOURCE)
#define KALLITYPE_METHODS
/* Halide's other headers count on these. */
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#if __cplusplus >= 201703L || defined(_MSVC_LANG)
#include <string_view>
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum halide_type_code_t
#ifdef KALLITYPE_METHODS
    : uint8_t
#endif
{
    halide_type_int,
    halide_type_uint,
    halide_type_float,
    halide_type_handle,
    halide_type_bfloat
} halide_type_code_t;

/* A bool is a uint of one bit, and takes a byte. */
struct halide_type_t {
#ifdef KALLITYPE_METHODS
    halide_type_code_t code;
#else
    uint8_t code;
#endif
    uint8_t bits;
    uint16_t lanes;
#ifdef KALLITYPE_METHODS
    constexpr halide_type_t() : halide_type_t(halide_type_int, 0, 0) {}
    constexpr halide_type_t(halide_type_code_t c, uint8_t b, uint16_t l = 1) : code(c), bits(b), lanes(l) {}
    constexpr halide_type_t with_lanes(uint16_t count) const { return {code, bits, count}; }
    constexpr halide_type_t element_of() const { return {code, bits}; }
    constexpr int bytes() const { return bits / 8 + (bits % 8 != 0); }
    constexpr uint32_t as_u32() const { return lanes * 65536u + bits * 256u + code; }
    constexpr bool operator==(const halide_type_t &that) const { return as_u32() == that.as_u32(); }
    constexpr bool operator!=(const halide_type_t &that) const { return as_u32() != that.as_u32(); }
    constexpr bool operator<(const halide_type_t &that) const { return as_u32() < that.as_u32(); }
#endif
};

/* The stride is in elements. */
typedef struct halide_dimension_t {
    int32_t min, extent, stride;
    uint32_t flags;
#ifdef KALLITYPE_METHODS
    constexpr halide_dimension_t() : halide_dimension_t(0, 0, 0) {}
    constexpr halide_dimension_t(int32_t m, int32_t e, int32_t s, uint32_t f = 0)
        : min(m), extent(e), stride(s), flags(f) {}
    bool operator==(const halide_dimension_t &that) const { return memcmp(this, &that, sizeof that) == 0; }
    bool operator!=(const halide_dimension_t &that) const { return memcmp(this, &that, sizeof that) != 0; }
#endif
} halide_dimension_t;

/* Which side has newer values than the other. */
typedef enum { halide_buffer_flag_host_dirty = 1, halide_buffer_flag_device_dirty = 2 } halide_buffer_flags;

struct halide_buffer_t;
struct halide_device_interface_impl_t;

/* What can be done with the buffers of one kind of device. Each function takes the user context first. */
struct halide_device_interface_t {
    int (*device_malloc)(void *, struct halide_buffer_t *, const struct halide_device_interface_t *);
    int (*device_free)(void *, struct halide_buffer_t *);
    int (*device_sync)(void *, struct halide_buffer_t *);
    void (*device_release)(void *, const struct halide_device_interface_t *);
    int (*copy_to_host)(void *, struct halide_buffer_t *);
    int (*copy_to_device)(void *, struct halide_buffer_t *, const struct halide_device_interface_t *);
    int (*device_and_host_malloc)(void *, struct halide_buffer_t *, const struct halide_device_interface_t *);
    int (*device_and_host_free)(void *, struct halide_buffer_t *);
    int (*buffer_copy)(void *, struct halide_buffer_t *from, const struct halide_device_interface_t *,
                       struct halide_buffer_t *to);
    int (*device_crop)(void *, const struct halide_buffer_t *whole, struct halide_buffer_t *part);
    int (*device_slice)(void *, const struct halide_buffer_t *whole, int dimension, int position,
                        struct halide_buffer_t *part);
    int (*device_release_crop)(void *, struct halide_buffer_t *);
    int (*wrap_native)(void *, struct halide_buffer_t *, uint64_t handle, const struct halide_device_interface_t *);
    int (*detach_native)(void *, struct halide_buffer_t *);
    int (*compute_capability)(void *, int *major_version, int *minor_version);
    const struct halide_device_interface_impl_t *impl;
};

/* `host` points to the element at the least coordinates. With neither `host` nor `device`, a buffer makes the call a
   bounds query: the pipeline computes nothing, and fills in the shape that it needs. */
typedef struct halide_buffer_t {
    uint64_t device;
    const struct halide_device_interface_t *device_interface;
    uint8_t *host;
    uint64_t flags;
    struct halide_type_t type;
    int32_t dimensions;
    halide_dimension_t *dim;
    void *padding;
#ifdef KALLITYPE_METHODS
    bool get_flag(halide_buffer_flags flag) const { return flags & flag; }
    void set_flag(halide_buffer_flags flag, bool on) { flags = (flags | flag) ^ (on ? 0 : flag); }
    bool host_dirty() const { return get_flag(halide_buffer_flag_host_dirty); }
    bool device_dirty() const { return get_flag(halide_buffer_flag_device_dirty); }
    void set_host_dirty(bool on = true) { set_flag(halide_buffer_flag_host_dirty, on); }
    void set_device_dirty(bool on = true) { set_flag(halide_buffer_flag_device_dirty, on); }
    bool is_bounds_query() const { return !host && !device; }
    ptrdiff_t begin_offset() const { return reach(false); }
    ptrdiff_t end_offset() const { return reach(true) + 1; }
    uint8_t *begin() const { return host + type.bytes() * begin_offset(); }
    uint8_t *end() const { return host + type.bytes() * end_offset(); }
    size_t size_in_bytes() const { return size_t(type.bytes() * (end_offset() - begin_offset())); }
    int device_sync(void *context = nullptr) {
        return device_interface ? device_interface->device_sync(context, this) : 0;
    }
    size_t number_of_elements() const {
        size_t count = 1;
        for (int d = dimensions; d-- > 0;) count *= size_t(dim[d].extent);
        return count;
    }
    uint8_t *address_of(const int *point) const {
        uint8_t *address = host;
        for (int d = dimensions; d-- > 0;) address += (ptrdiff_t(point[d]) - dim[d].min) * dim[d].stride * type.bytes();
        return address;
    }

private:
    ptrdiff_t reach(bool forward) const {
        ptrdiff_t total = 0;
        for (int d = dimensions; d-- > 0;)
            if ((dim[d].stride > 0) == forward) total += (ptrdiff_t(dim[d].extent) - 1) * dim[d].stride;
        return total;
    }
#endif
} halide_buffer_t;

struct halide_scalar_value_t {
    union {
        bool b;
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
        void *handle;
    } u;
#ifdef KALLITYPE_METHODS
    halide_scalar_value_t() { memset(&u, 0, sizeof u); }
#endif
};

enum halide_argument_kind_t {
    halide_argument_kind_input_scalar,
    halide_argument_kind_input_buffer,
    halide_argument_kind_output_buffer
};

/* What is not known is null. `buffer_estimates` has a min and an extent for each dimension. */
struct halide_filter_argument_t {
    const char *name;
    int32_t kind, dimensions;
    struct halide_type_t type;
    const struct halide_scalar_value_t *scalar_def, *scalar_min, *scalar_max, *scalar_estimate;
    const int64_t *const *buffer_estimates;
};

struct halide_filter_metadata_t {
#ifdef KALLITYPE_METHODS
    static const int32_t VERSION = 1;
#endif
    int32_t version, num_arguments;
    const struct halide_filter_argument_t *arguments;
    const char *target, *name;
};

enum halide_error_code_t {
    halide_error_code_success = 0,
    halide_error_code_generic_error = -1,
    halide_error_code_explicit_bounds_too_small = -2,
    halide_error_code_bad_type = -3,
    halide_error_code_access_out_of_bounds = -4,
    halide_error_code_buffer_allocation_too_large = -5,
    halide_error_code_buffer_extents_too_large = -6,
    halide_error_code_constraints_make_required_region_smaller = -7,
    halide_error_code_constraint_violated = -8,
    halide_error_code_param_too_small = -9,
    halide_error_code_param_too_large = -10,
    halide_error_code_out_of_memory = -11,
    halide_error_code_buffer_argument_is_null = -12,
    halide_error_code_debug_to_file_failed = -13,
    halide_error_code_copy_to_host_failed = -14,
    halide_error_code_copy_to_device_failed = -15,
    halide_error_code_device_malloc_failed = -16,
    halide_error_code_device_sync_failed = -17,
    halide_error_code_device_free_failed = -18,
    halide_error_code_no_device_interface = -19,
    halide_error_code_unimplemented = -20,
    halide_error_code_symbol_not_found = -21,
    halide_error_code_internal_error = -22,
    halide_error_code_device_run_failed = -23,
    halide_error_code_unaligned_host_ptr = -24,
    halide_error_code_bad_fold = -25,
    halide_error_code_fold_factor_too_small = -26,
    halide_error_code_requirement_failed = -27,
    halide_error_code_buffer_extents_negative = -28,
    halide_error_code_gpu_device_error = -29,
    halide_error_code_trace_failed = -30,
    halide_error_code_specialize_fail = -31,
    halide_error_code_device_wrap_native_failed = -32,
    halide_error_code_device_detach_native_failed = -33,
    halide_error_code_host_is_null = -34,
    halide_error_code_bad_extern_fold = -35,
    halide_error_code_device_interface_no_device = -36,
    halide_error_code_host_and_device_dirty = -37,
    halide_error_code_buffer_is_null = -38,
    halide_error_code_device_buffer_copy_failed = -39,
    halide_error_code_device_crop_unsupported = -40,
    halide_error_code_device_crop_failed = -41,
    halide_error_code_incompatible_device_interface = -42,
    halide_error_code_bad_dimensions = -43,
    halide_error_code_device_dirty_with_no_device_support = -44,
    halide_error_code_storage_bound_too_small = -45,
    halide_error_code_split_factor_not_positive = -46,
    halide_error_code_vscale_invalid = -47,
    halide_error_code_cannot_profile_pipeline = -48
};

enum halide_trace_event_code_t {
    halide_trace_load,
    halide_trace_store,
    halide_trace_begin_realization,
    halide_trace_end_realization,
    halide_trace_produce,
    halide_trace_end_produce,
    halide_trace_consume,
    halide_trace_end_consume,
    halide_trace_begin_pipeline,
    halide_trace_end_pipeline,
    halide_trace_tag
};

/* A load or a store has one point and its value. Other events have a min and an extent for each dimension. */
struct halide_trace_event_t {
    const char *func;
    void *value;
    int32_t *coordinates;
    const char *trace_tag;
    struct halide_type_t type;
    enum halide_trace_event_code_t event;
    int32_t parent_id, value_index, dimensions;
};

typedef void (*halide_print_t)(void *user_context, const char *text);
typedef void (*halide_error_handler_t)(void *user_context, const char *message);
typedef void *(*halide_malloc_t)(void *user_context, size_t bytes);
typedef void (*halide_free_t)(void *user_context, void *block);
typedef int (*halide_task_t)(void *user_context, int index, uint8_t *closure);
typedef int (*halide_do_task_t)(void *user_context, halide_task_t task, int index, uint8_t *closure);
typedef int (*halide_do_par_for_t)(void *user_context, halide_task_t task, int min, int count, uint8_t *closure);
typedef int32_t (*halide_trace_t)(void *user_context, const struct halide_trace_event_t *event);
typedef int (*halide_can_use_target_features_t)(int words, const uint64_t *features);

/* Pipelines call these. A program can define any of them itself, or give it a handler. */
void halide_print(void *user_context, const char *text);
void halide_error(void *user_context, const char *message);
void *halide_malloc(void *user_context, size_t bytes);
void halide_free(void *user_context, void *block);
int halide_do_task(void *user_context, halide_task_t task, int index, uint8_t *closure);
int halide_do_par_for(void *user_context, halide_task_t task, int min, int count, uint8_t *closure);
int32_t halide_trace(void *user_context, const struct halide_trace_event_t *event);
int halide_can_use_target_features(int words, const uint64_t *features);

/* Each returns the handler that it replaces. */
halide_print_t halide_set_custom_print(halide_print_t handler);
halide_error_handler_t halide_set_error_handler(halide_error_handler_t handler);
halide_malloc_t halide_set_custom_malloc(halide_malloc_t handler);
halide_free_t halide_set_custom_free(halide_free_t handler);
halide_do_task_t halide_set_custom_do_task(halide_do_task_t handler);
halide_do_par_for_t halide_set_custom_do_par_for(halide_do_par_for_t handler);
halide_trace_t halide_set_custom_trace(halide_trace_t handler);
halide_can_use_target_features_t halide_set_custom_can_use_target_features(halide_can_use_target_features_t handler);

/* The handlers that are there at first. */
void halide_default_print(void *user_context, const char *text);
void halide_default_error(void *user_context, const char *message);
void *halide_default_malloc(void *user_context, size_t bytes);
void halide_default_free(void *user_context, void *block);
int halide_default_do_task(void *user_context, halide_task_t task, int index, uint8_t *closure);
int halide_default_do_par_for(void *user_context, halide_task_t task, int min, int count, uint8_t *closure);
/* The event is printed if a handler returns what this does. */
int32_t halide_default_trace(void *user_context, const struct halide_trace_event_t *event);
int halide_default_can_use_target_features(int words, const uint64_t *features);

/* Zero stands for HL_NUM_THREADS, or else the number of processors. Setting returns the earlier number. */
int halide_set_num_threads(int count);
int halide_get_num_threads(void);
void halide_shutdown_thread_pool(void);

struct halide_thread;
struct halide_thread *halide_spawn_thread(void (*run)(void *), void *argument);
void halide_join_thread(struct halide_thread *thread);

/* Both start as zero. */
struct halide_mutex {
    uintptr_t _private[1];
};
struct halide_cond {
    uintptr_t _private[1];
};
void halide_mutex_lock(struct halide_mutex *mutex);
void halide_mutex_unlock(struct halide_mutex *mutex);
void halide_cond_wait(struct halide_cond *cond, struct halide_mutex *mutex);
void halide_cond_signal(struct halide_cond *cond);
void halide_cond_broadcast(struct halide_cond *cond);

/* Acquiring takes `count` if the semaphore has that many, and never waits. The others return what it then has. */
struct halide_semaphore_t {
    uint64_t _private[2];
};
int halide_semaphore_init(struct halide_semaphore_t *semaphore, int count);
int halide_semaphore_release(struct halide_semaphore_t *semaphore, int count);
bool halide_semaphore_try_acquire(struct halide_semaphore_t *semaphore, int count);

/* The size is in bytes; zero stands for the default. */
void halide_memoization_cache_set_size(int64_t size);
void halide_memoization_cache_evict(void *user_context, uint64_t eviction_key);
void halide_memoization_cache_cleanup(void);

/* What the pipelines with the feature `profile` have cost so far. Times are in nanoseconds, and are found by sampling.
   The mean number of busy threads is a numerator over a denominator. */
struct halide_profiler_func_stats {
    uint64_t time, memory_current, memory_peak, memory_total, stack_peak;
    uint64_t active_threads_numerator, active_threads_denominator;
    const char *name;
    int num_allocs;
};
struct halide_profiler_pipeline_stats {
    uint64_t time, memory_current, memory_peak, memory_total;
    uint64_t active_threads_numerator, active_threads_denominator;
    const char *name;
    struct halide_profiler_func_stats *funcs;
    void *next;
    int num_funcs, runs, samples, num_allocs;
};
/* Hold the lock to read it while pipelines run. `sleep_time` is the microseconds between samples. */
struct halide_profiler_state {
    struct halide_mutex lock;
    struct halide_profiler_pipeline_stats *pipelines;
    struct halide_thread *sampling_thread;
    int sleep_time;
};
struct halide_profiler_state *halide_profiler_get_state(void);
/* Null until the pipeline of that name has run. */
struct halide_profiler_pipeline_stats *halide_profiler_get_pipeline_state(const char *name);
void halide_profiler_report(void *user_context);
void halide_profiler_reset(void);
/* Stops sampling, reports and resets. It is called when the program exits. */
void halide_profiler_shutdown(void);

/* A buffer is on one kind of device at a time. These work with the interfaces of any library in the program. */
int halide_device_malloc(void *user_context, halide_buffer_t *buffer, const struct halide_device_interface_t *api);
int halide_device_free(void *user_context, halide_buffer_t *buffer);
int halide_device_and_host_malloc(void *user_context, halide_buffer_t *buffer,
                                  const struct halide_device_interface_t *api);
int halide_device_and_host_free(void *user_context, halide_buffer_t *buffer);
int halide_copy_to_host(void *user_context, halide_buffer_t *buffer);
int halide_copy_to_device(void *user_context, halide_buffer_t *buffer, const struct halide_device_interface_t *api);
/* Fills `to` on a device, or on the host if `api` is null. */
int halide_buffer_copy(void *user_context, halide_buffer_t *from, const struct halide_device_interface_t *api,
                       halide_buffer_t *to);
int halide_device_sync(void *user_context, halide_buffer_t *buffer);
int halide_device_sync_global(void *user_context, const struct halide_device_interface_t *api);
void halide_device_release(void *user_context, const struct halide_device_interface_t *api);

/* A part shares the whole's memory on the device, but has flags of its own. */
int halide_device_crop(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part);
int halide_device_slice(void *user_context, const halide_buffer_t *whole, int dimension, int position,
                        halide_buffer_t *part);
int halide_device_release_crop(void *user_context, halide_buffer_t *part);
int halide_device_wrap_native(void *user_context, halide_buffer_t *buffer, uint64_t handle,
                              const struct halide_device_interface_t *api);
int halide_device_detach_native(void *user_context, halide_buffer_t *buffer);

/* Until it is set, the number is HL_GPU_DEVICE. -1 stands for the best device. */
void halide_set_gpu_device(int number);
int halide_get_gpu_device(void *user_context);

/* At first, memory that is freed on a device is kept for reuse. */
struct halide_device_allocation_pool {
    int (*release_unused)(void *user_context);
    struct halide_device_allocation_pool *next;
};
int halide_reuse_device_allocations(void *user_context, bool reuses);
bool halide_can_reuse_device_allocations(void *user_context);
void halide_register_device_allocation_pool(struct halide_device_allocation_pool *pool);

float halide_float16_bits_to_float(uint16_t bits);
double halide_float16_bits_to_double(uint16_t bits);

/* A program that links a registration file defines this. */
void halide_register_argv_and_metadata(int (*call)(void **), const struct halide_filter_metadata_t *metadata,
                                       const char *const *keys_and_values);

#ifdef __cplusplus
}
#endif

#ifdef KALLITYPE_METHODS
#define HALIDE_VERSION_MAJOR 21
#define HALIDE_VERSION_MINOR 0
#define HALIDE_VERSION_PATCH 0
#define HALIDE_ALWAYS_INLINE inline
#define HALIDE_NEVER_INLINE
#ifndef HALIDE_MUST_USE_RESULT
#define HALIDE_MUST_USE_RESULT
#endif
#define HALIDE_ATTRIBUTE_DEPRECATED(why)

template <typename T> constexpr halide_type_t halide_type_of() {
    static_assert(static_cast<const volatile void *>(T()) == nullptr, "any other type must be a pointer");
    return {halide_type_handle, 64};
}
template <> constexpr halide_type_t halide_type_of<bool>() { return {halide_type_uint, 1}; }
template <> constexpr halide_type_t halide_type_of<int8_t>() { return {halide_type_int, 8}; }
template <> constexpr halide_type_t halide_type_of<int16_t>() { return {halide_type_int, 16}; }
template <> constexpr halide_type_t halide_type_of<int32_t>() { return {halide_type_int, 32}; }
template <> constexpr halide_type_t halide_type_of<int64_t>() { return {halide_type_int, 64}; }
template <> constexpr halide_type_t halide_type_of<uint8_t>() { return {halide_type_uint, 8}; }
template <> constexpr halide_type_t halide_type_of<uint16_t>() { return {halide_type_uint, 16}; }
template <> constexpr halide_type_t halide_type_of<uint32_t>() { return {halide_type_uint, 32}; }
template <> constexpr halide_type_t halide_type_of<uint64_t>() { return {halide_type_uint, 64}; }
template <> constexpr halide_type_t halide_type_of<float>() { return {halide_type_float, 32}; }
template <> constexpr halide_type_t halide_type_of<double>() { return {halide_type_float, 64}; }
#endif

#endif
