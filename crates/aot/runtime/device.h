/* Between Halide's public functions for devices, and a driver.

   A program can have Halide's runtime as well as this one, and the linker then takes each public function from
   whichever comes first. So the public functions of either must work with the drivers of the other, and this table
   has the layout of Halide's. */
#ifndef KALLITYPE_DEVICE_H
#define KALLITYPE_DEVICE_H

#define kallitype_buffer_lock kallitype_2_buffer_lock
#define kallitype_buffer_fault kallitype_2_buffer_fault

#define KT_HOST_DIRTY ((uint64_t)halide_buffer_flag_host_dirty)
#define KT_DEVICE_DIRTY ((uint64_t)halide_buffer_flag_device_dirty)

typedef const struct halide_device_interface_t *kallitype_api;
typedef int (*kallitype_operation)(void *user_context, halide_buffer_t *);

/* The public function has checked the buffers, and sees to their flags. An operation reports its own failure. */
struct halide_device_interface_impl_t {
    /* These count the users of code that Halide compiled just in time. In a library they do nothing. */
    void (*retain_code)(void);
    void (*release_code)(void);
    kallitype_operation allocate, release, wait;
    int (*shut)(void *user_context);
    kallitype_operation download, upload, allocate_both, release_both;
    int (*copy)(void *user_context, halide_buffer_t *from, kallitype_api, halide_buffer_t *to);
    int (*crop)(void *user_context, const halide_buffer_t *whole, halide_buffer_t *part);
    int (*slice)(void *user_context, const halide_buffer_t *whole, int dimension, int position, halide_buffer_t *part);
    kallitype_operation release_part;
    int (*wrap)(void *user_context, halide_buffer_t *, uint64_t handle);
    kallitype_operation detach;
};

/* The table of Kallitype 0.1.0 starts with a bool, and its public functions know no other. */
#define KT_OUTDATED_INTERFACE "%s met a device interface of Kallitype 0.1.0; compile that library again"
static inline bool kt_is_outdated(kallitype_api api) { return (uintptr_t)api->impl->retain_code <= 1; }

static inline void kt_mark_dirty(halide_buffer_t *buffer, uint64_t side) {
    buffer->flags = (buffer->flags & ~(KT_HOST_DIRTY | KT_DEVICE_DIRTY)) | side;
}

static inline void kt_free_on_host(void *user_context, halide_buffer_t *buffer) {
    uint64_t before;
    kallitype_span(buffer, &before);
    if (buffer->host) halide_free(user_context, buffer->host - (size_t)before);
    buffer->host = NULL, buffer->flags &= ~KT_HOST_DIRTY;
}

#ifdef __cplusplus
extern "C" {
#endif

/* Guards the flags and device of every buffer, since calls on several threads may share an input. */
struct halide_mutex *kallitype_buffer_lock(void);

/* Zero if a buffer is in a state that makes sense. Otherwise an error code, and in `fault` a format for its title. */
int kallitype_buffer_fault(const halide_buffer_t *, const char **fault);

#ifdef __cplusplus
}
#endif

#endif
