/* What a pipeline's generated tables, its code and the runtime know of one another.

   Every library carries its own copy of what it needs, as weak symbols, and the linker keeps one of each. So a part
   reaches another only through KT_WEAK functions, and all data is static. The names carry a version, which changes
   with any layout here, so that libraries for the host from two releases can share a program. */

#define KT_WEAK __attribute__((weak))
/* After a declaration, gives the linker's name for it. */
#ifdef KALLITYPE_FRONT_END
#define KT_SYMBOL(name) __asm__(name)
#else
#define KT_QUOTE(text) #text
#define KT_PREFIXED(prefix, name) __asm__(KT_QUOTE(prefix) name)
#define KT_SYMBOL(name) KT_PREFIXED(__USER_LABEL_PREFIX__, name)
#endif
#define KT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define KT_INT32_MAX 2147483647
#define KT_MOST_DIMENSIONS 32
/* More than any buffer can have, and far from overflow. */
#define KT_MOST_BYTES (sizeof(void *) == 4 ? 0x7fff0000ull : 1ull << 56)

#define kallitype_run kallitype_2_run
#define kallitype_run_admitted kallitype_2_run_admitted
#define kallitype_fail kallitype_2_fail
#define kallitype_print kallitype_2_print
#define kallitype_trace kallitype_2_trace
#define kallitype_take_array kallitype_2_take_array
#define kallitype_end_extern kallitype_2_end_extern
#define kallitype_span kallitype_2_span
#define kallitype_may_overlap kallitype_2_may_overlap
#define kallitype_copy_on_host kallitype_2_copy_on_host
#define kallitype_profile_thread kallitype_2_profile_thread
#define kallitype_profile_memory kallitype_2_profile_memory
#define kallitype_recall kallitype_2_recall
#define kallitype_remember kallitype_2_remember

typedef struct kallitype_context kallitype_context;
typedef struct kallitype_call kallitype_call;
typedef int32_t (*kallitype_task)(kallitype_context *, int64_t index, const void *closure);
typedef int32_t (*kallitype_code)(kallitype_context *, const uint64_t *slots);
typedef int32_t (*kallitype_server)(kallitype_context *, uint32_t service, uint64_t *slots);

/* One thread's part in a call. Generated code knows the first four fields. */
struct kallitype_context {
    kallitype_server request;
    void *(*allocate)(kallitype_context *, uint64_t bytes, uint64_t symbol);
    void (*free)(kallitype_context *, void *);
    int32_t (*parallel_for)(kallitype_context *, kallitype_task, int64_t begin, int64_t end, const void *closure);
    kallitype_call *call;
    struct kallitype_allocation *live;
    /* If profiled, where this thread keeps the Func that it is in. */
    uint32_t *mark;
};

/* A field (0 min, 1 extent, 2 stride) must have a value, which may depend on that field itself. */
typedef struct {
    uint8_t dim, field;
    bool is_circular;
} kallitype_constraint;

/* An input, or one value of an output. */
typedef struct {
    /* As in "blur.py:7: the input photo". */
    const char *title;
    /* Its place among the function's arguments, unless it is embedded. */
    int32_t argument;
    halide_buffer_t *embedded;
    struct halide_type_t type;
    int32_t rank, alignment;
    /* The place of its address among the slots, and of its first constraint among the demands. If it is touched, the
       least and greatest coordinates of each dimension follow its constraints there. */
    int32_t slot, demand;
    int32_t constraint_count;
    const kallitype_constraint *constraints;
    /* Null, or for each dimension what a bounds query rounds the extent up to a multiple of. */
    const int32_t *tile;
    bool is_output, is_touched;
    /* Whether the code asks for a mirror of it, and so sees to its memory and flags itself. */
    bool is_mirrored;
    /* A bit for each dimension whose stride the pipeline uses as a value. */
    uint32_t fixed_strides;
} kallitype_buffer;

/* Unless a demand is true, a service fails and shows the demands after it. */
typedef struct {
    int32_t demand;
    uint32_t service;
} kallitype_check;

typedef struct {
    uint64_t symbol;
    const char *name;
} kallitype_label;

/* One lowered form of a pipeline. */
typedef struct {
    kallitype_code body;
    /* Takes one more slot: the address of the demands, which it fills. The first says whether they overflowed. */
    kallitype_code demand;
    kallitype_server serve;
    /* Null, or what releases `kallitype_call.state` after the body, whether that failed or not. */
    void (*finish)(kallitype_call *);
    const kallitype_buffer *buffers;
    int32_t check_count;
    const kallitype_check *checks;
    /* The names of the allocations, up to a null one. */
    const kallitype_label *labels;
} kallitype_variant;

/* A scalar that is read from an input before each call. `locate` is like `demand`, and gives the coordinates. */
typedef struct {
    const char *title;
    int32_t slot, buffer;
    kallitype_code locate;
} kallitype_lookup;

/* The first variant that admits the arguments runs. */
typedef struct {
    int32_t slot_count, buffer_count, variant_count, lookup_count;
    /* The first variant that expects nothing of the buffers, and so can answer a bounds query. */
    int32_t unassuming;
    const kallitype_variant *variants;
    const kallitype_lookup *lookups;
    /* Whether a buffer whose newest values are elsewhere is copied to the host, or refused. */
    bool copies_to_host;
    bool answers_queries;
} kallitype_pipeline;

/* What the threads of a call share. The function fills it up to `copies`, with arrays on its stack. */
struct kallitype_call {
    void *user_context;
    const kallitype_pipeline *pipeline;
    /* With the scalars already in place. */
    uint64_t *slots;
    int64_t *demands;
    /* In the order of the variants' tables. */
    halide_buffer_t **buffers;
    halide_buffer_t *copies;
    const kallitype_variant *variant;
    /* The first failure. While `is_trial` holds, failures are neither kept nor reported. */
    int32_t status;
    bool is_trial;
    /* For the services of mirrors and kernels; null at first. */
    void *state;
    /* If a Func is memoized, two words for each buffer: the hash of its values, or zeros until that is needed. */
    uint64_t *digests;
    struct halide_profiler_pipeline_stats *profile;
};

typedef struct {
    const char *name;
    uint64_t stack_bytes;
} kallitype_profiled_func;

typedef struct {
    const char *name;
    int32_t func_count;
    const kallitype_profiled_func *funcs;
} kallitype_profiled;

/* What a mark holds in place of a Func. */
#define KT_MARK_WAITING 0xfffffffeu
#define KT_MARK_FREE 0xffffffffu

/* Gives what the mark held. */
static inline uint32_t kt_set_mark(const kallitype_context *context, uint32_t func) {
    return context->mark ? __atomic_exchange_n(context->mark, func, __ATOMIC_RELEASE) : 0;
}

static inline uint32_t kt_element_bytes(const halide_buffer_t *buffer) { return (buffer->type.bits + 7u) / 8; }

static inline float kt_from_float16(uint16_t half) {
    uint32_t bits = (half & 0x7fffu) << 13 | (half & 0x8000u) << 16, scale_bits = 239u << 23;
    if ((half & 0x7c00) == 0x7c00) bits |= 255u << 23;
    float value, scale;
    memcpy(&value, &bits, sizeof value);
    memcpy(&scale, &scale_bits, sizeof scale);
    return value * scale;
}

#ifdef __cplusplus
extern "C" {
#endif

int kallitype_run(kallitype_call *call, void **arguments);

/* Runs the first variant on the host, on buffers and slots that are known to suit it. */
int kallitype_run_admitted(kallitype_call *call);

/* Reports a call's first failure to halide_error, and returns `code`. In `format` these take the next of `shown`:
   %d int64, %u uint64, %x address, %b bool, %h float16, %B bfloat16, %f float32, %e float64 (floats as their bits),
   %s a string, %t a type's code, bits and lanes as one number. %% is itself. */
int32_t kallitype_fail(kallitype_call *call, int32_t code, const char *format, const uint64_t *shown);
int32_t kallitype_print(kallitype_call *call, const char *format, const uint64_t *shown);
#define KT_TEXT(text) ((uint64_t)(uintptr_t)(text))

/* What is fixed of an event of a trace. */
typedef struct {
    const char *func, *tag;
    struct halide_type_t type;
    int32_t code, value_index, coordinates;
} kallitype_event;

/* Only the pipeline has the line for an event, so the default handler asks it to print that. */
#define KT_TRACE_AS_TEXT 0x7fffffff

int32_t kallitype_trace(kallitype_call *call, const kallitype_event *kind, const char *format, const uint64_t *slots);
/* Gives the thread a mark, which is also the result in `slots`. */
int32_t kallitype_profile_thread(kallitype_context *, const kallitype_profiled *, uint64_t *slots);
void kallitype_profile_memory(kallitype_call *, int32_t func, int64_t bytes);

/* Fills a buffer, whose type, dimensions and dim are set, from the slots of an array. In a query those hold only
   mins and extents. Fails if one, or a stride, is past 32 bits. */
int32_t kallitype_take_array(kallitype_call *call, const char *title, const uint64_t *slots, bool is_query,
                             halide_buffer_t *buffer);

/* Reports a function's failure. Otherwise brings back what it left on a device. Either way frees that memory. */
int32_t kallitype_end_extern(kallitype_call *call, const char *title, int status, halide_buffer_t *buffers,
                             int32_t count);

/* The bytes from a buffer's lowest address to its highest: none if it is empty. `before` gets how many are before
   its first element. */
uint64_t kallitype_span(const halide_buffer_t *buffer, uint64_t *before);

/* False only if the two are known to share no byte on the host, or if one has no memory there and they start at
   different places on a device. */
bool kallitype_may_overlap(const halide_buffer_t *, const halide_buffer_t *);

/* Fills `to` from the same coordinates of `from`. */
void kallitype_copy_on_host(const halide_buffer_t *from, const halide_buffer_t *to);

/* Each memoized Func has a `site`, zero at first. The answer has three slots: whether the values were found, and their
 * identity. */
int32_t kallitype_recall(kallitype_call *call, uintptr_t *site, const uint64_t *keys, int32_t key_count,
                         const int32_t *inputs, int32_t input_count, halide_buffer_t *arrays, int32_t array_count,
                         uint64_t *answer);
void kallitype_remember(const uint64_t *identity, halide_buffer_t *arrays, int32_t array_count,
                        const uint64_t *eviction_key);

#ifdef __cplusplus
}
#endif
