/* The sampling profiler. Each thread of a profiled pipeline holds a mark, where it keeps the Func that it is in. */

#define KT_MOST_MARKS 1024

/* `func` comes first, since generated code and the end of a task see nothing else. */
typedef struct {
    uint32_t func;
    struct halide_profiler_pipeline_stats *pipeline;
} kt_mark;

typedef struct {
    struct halide_profiler_pipeline_stats stats;
    const kallitype_profiled *subject;
    /* How many of its threads the sample at hand has found at work. */
    uint32_t busy;
} kt_profile;

/* Its lock guards all that follows, but for the `func` of a mark that is held. */
static struct halide_profiler_state kt_profiler;
/* One more, which is never sampled, serves the threads that find no other. */
static kt_mark kt_marks[KT_MOST_MARKS + 1];
static int kt_mark_count;

#if defined(__wasm__)
static uint64_t kt_nanoseconds(void) { return 0; }
static void kt_pause(int microseconds) { (void)microseconds; }
#elif defined(_WIN32)
static uint64_t kt_nanoseconds(void) {
    int64_t ticks, per_second;
    QueryPerformanceCounter(&ticks), QueryPerformanceFrequency(&per_second);
    return (uint64_t)((double)ticks * 1000000000.0 / (double)per_second);
}

static void kt_pause(int microseconds) { Sleep((uint32_t)KT_MAX(microseconds / 1000, 1)); }
#else
static uint64_t kt_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void kt_pause(int microseconds) {
    struct timespec length = {microseconds / 1000000, microseconds % 1000000 * 1000};
    nanosleep(&length, NULL);
}
#endif

/* Shares `elapsed` among the Funcs that each pipeline's threads are in. */
static void kt_take_sample(uint64_t elapsed) {
    uint32_t funcs[KT_MOST_MARKS];
    for (int at = 0; at < kt_mark_count; at++) {
        funcs[at] = __atomic_load_n(&kt_marks[at].func, __ATOMIC_RELAXED);
        if (funcs[at] < KT_MARK_WAITING) ((kt_profile *)kt_marks[at].pipeline)->busy++;
    }
    for (int at = 0; at < kt_mark_count; at++) {
        if (funcs[at] >= KT_MARK_WAITING) continue;
        struct halide_profiler_func_stats *func = kt_marks[at].pipeline->funcs + funcs[at];
        uint32_t busy = ((kt_profile *)kt_marks[at].pipeline)->busy;
        func->time += elapsed / busy;
        func->active_threads_numerator += busy, func->active_threads_denominator++;
    }
    for (kt_profile *each = (kt_profile *)kt_profiler.pipelines; each; each = (kt_profile *)each->stats.next) {
        if (!each->busy) continue;
        each->stats.time += elapsed, each->stats.samples++;
        each->stats.active_threads_numerator += each->busy, each->stats.active_threads_denominator++;
        each->busy = 0;
    }
}

static void kt_sample_until_shut(void *unused) {
    (void)unused;
    uint64_t last = kt_nanoseconds();
    halide_mutex_lock(&kt_profiler.lock);
    while (kt_profiler.sampling_thread) {
        int microseconds = kt_profiler.sleep_time;
        halide_mutex_unlock(&kt_profiler.lock);
        kt_pause(microseconds);
        halide_mutex_lock(&kt_profiler.lock);
        uint64_t now = kt_nanoseconds();
        kt_take_sample(now - last);
        last = now;
    }
    halide_mutex_unlock(&kt_profiler.lock);
}

static void kt_start_sampling(void) {
    static bool reports_at_exit;
    if (!reports_at_exit) reports_at_exit = !atexit(halide_profiler_shutdown);
    if (!kt_profiler.sleep_time) kt_profiler.sleep_time = 1000;
    kt_profiler.sampling_thread = halide_spawn_thread(kt_sample_until_shut, NULL);
}

/* Null if the memory ran out. */
static struct halide_profiler_pipeline_stats *kt_stats_of(const kallitype_profiled *subject) {
    kt_profile *profile = (kt_profile *)kt_profiler.pipelines;
    while (profile && profile->subject != subject) profile = (kt_profile *)profile->stats.next;
    if (profile) return &profile->stats;
    size_t func_bytes = sizeof(struct halide_profiler_func_stats) * (size_t)subject->func_count;
    if (!(profile = (kt_profile *)calloc(1, sizeof *profile + func_bytes))) return NULL;
    struct halide_profiler_pipeline_stats *stats = &profile->stats;
    profile->subject = subject, stats->name = subject->name, stats->num_funcs = subject->func_count;
    stats->funcs = (struct halide_profiler_func_stats *)(void *)(profile + 1);
    for (int at = 0; at < subject->func_count; at++)
        stats->funcs[at].name = subject->funcs[at].name, stats->funcs[at].stack_peak = subject->funcs[at].stack_bytes;
    stats->next = kt_profiler.pipelines;
    return kt_profiler.pipelines = stats;
}

KT_WEAK int32_t kallitype_profile_thread(kallitype_context *context, const kallitype_profiled *subject, uint64_t *slots) {
    kallitype_call *call = context->call;
    halide_mutex_lock(&kt_profiler.lock);
    if (!kt_profiler.sampling_thread) kt_start_sampling();
    if (!call->profile && (call->profile = kt_stats_of(subject))) call->profile->runs++;
    int at = 0;
    while (at < kt_mark_count && __atomic_load_n(&kt_marks[at].func, __ATOMIC_ACQUIRE) != KT_MARK_FREE) at++;
    if (call->profile) {
        kt_mark_count = KT_MIN(KT_MAX(kt_mark_count, at + 1), KT_MOST_MARKS);
        kt_marks[at].pipeline = call->profile, kt_marks[at].func = KT_MARK_WAITING;
        *slots = (uintptr_t)(context->mark = &kt_marks[at].func);
    }
    halide_mutex_unlock(&kt_profiler.lock);
    return call->profile ? 0 : kallitype_fail(call, halide_error_code_out_of_memory, "out of memory for a profile", NULL);
}

#define KT_HOLD(stats, bytes)                                                       \
    (stats)->memory_current += (uint64_t)(bytes);                                   \
    (stats)->memory_peak = KT_MAX((stats)->memory_peak, (stats)->memory_current);   \
    if ((bytes) > 0) (stats)->memory_total += (uint64_t)(bytes), (stats)->num_allocs++

KT_WEAK void kallitype_profile_memory(kallitype_call *call, int32_t func, int64_t bytes) {
    halide_mutex_lock(&kt_profiler.lock);
    KT_HOLD(call->profile, bytes);
    KT_HOLD(call->profile->funcs + func, bytes);
    halide_mutex_unlock(&kt_profiler.lock);
}

static uint64_t kt_shown_ratio(uint64_t part, uint64_t whole) {
    float ratio = whole ? (float)part / (float)whole : 0;
    uint32_t bits;
    memcpy(&bits, &ratio, sizeof bits);
    return bits;
}

static void kt_report_pipeline(kallitype_call *call, const struct halide_profiler_pipeline_stats *stats) {
    uint64_t per_run = 1000000ull * (uint64_t)stats->runs;
    uint64_t totals[] = {KT_TEXT(stats->name), kt_shown_ratio(stats->time, 1000000), (uint64_t)stats->samples,
                         (uint64_t)stats->runs, kt_shown_ratio(stats->time, per_run),
                         kt_shown_ratio(stats->active_threads_numerator, stats->active_threads_denominator),
                         (uint64_t)stats->num_allocs, stats->memory_peak};
    kallitype_print(call, "%s\n total time: %f ms  samples: %u  runs: %u  time per run: %f ms\n"
                          " average threads used: %f\n heap allocations: %u  peak heap usage: %u bytes", totals);
    for (const struct halide_profiler_func_stats *func = stats->funcs; func != stats->funcs + stats->num_funcs; func++) {
        uint64_t row[] = {KT_TEXT(func->name), kt_shown_ratio(func->time, per_run),
                          stats->time ? 100 * func->time / stats->time : 0, func->memory_peak,
                          (uint64_t)func->num_allocs, func->stack_peak};
        kallitype_print(call, "    %s: %fms (%u%%)  peak: %u  num: %u  stack: %u", row);
    }
}

KT_WEAK struct halide_profiler_state *halide_profiler_get_state(void) { return &kt_profiler; }

KT_WEAK struct halide_profiler_pipeline_stats *halide_profiler_get_pipeline_state(const char *name) {
    size_t length = strlen(name);
    halide_mutex_lock(&kt_profiler.lock);
    struct halide_profiler_pipeline_stats *stats = kt_profiler.pipelines;
    while (stats && (strlen(stats->name) != length || memcmp(stats->name, name, length)))
        stats = (struct halide_profiler_pipeline_stats *)stats->next;
    halide_mutex_unlock(&kt_profiler.lock);
    return stats;
}

KT_WEAK void halide_profiler_report(void *user_context) {
    kallitype_call call;
    memset(&call, 0, sizeof call);
    call.user_context = user_context;
    halide_mutex_lock(&kt_profiler.lock);
    for (kt_profile *each = (kt_profile *)kt_profiler.pipelines; each; each = (kt_profile *)each->stats.next)
        if (each->stats.runs) kt_report_pipeline(&call, &each->stats);
    halide_mutex_unlock(&kt_profiler.lock);
}

/* The records stay, with what is held now, since pipelines may be running. */
#define KT_RESET(stats)                                                                                   \
    (stats)->time = (stats)->memory_total = (stats)->active_threads_numerator = 0;                        \
    (stats)->active_threads_denominator = 0, (stats)->memory_peak = (stats)->memory_current, (stats)->num_allocs = 0

KT_WEAK void halide_profiler_reset(void) {
    halide_mutex_lock(&kt_profiler.lock);
    for (kt_profile *each = (kt_profile *)kt_profiler.pipelines; each; each = (kt_profile *)each->stats.next) {
        KT_RESET(&each->stats);
        each->stats.runs = each->stats.samples = 0;
        for (int at = 0; at < each->stats.num_funcs; at++) {
            KT_RESET(each->stats.funcs + at);
        }
    }
    halide_mutex_unlock(&kt_profiler.lock);
}

KT_WEAK void halide_profiler_shutdown(void) {
    halide_mutex_lock(&kt_profiler.lock);
    struct halide_thread *sampler = kt_profiler.sampling_thread;
    kt_profiler.sampling_thread = NULL;
    halide_mutex_unlock(&kt_profiler.lock);
    if (sampler) halide_join_thread(sampler);
    halide_profiler_report(NULL);
    halide_profiler_reset();
}
