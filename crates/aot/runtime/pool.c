/* The thread pool, built like the JIT's for loops that take microseconds.

   A caller posts its loop on a board and starts on it at once. The range is cut into one lane for each thread, and a
   thread that has finished its own lane takes from the others. No task waits for a thread to become free, so loops
   nest and any number of callers can share the pool. */

#define KT_MOST_THREADS 256
#define KT_MOST_LANES 32
#define KT_PLACES 32
/* How many turns an idle thread stays awake: some hundreds of microseconds. */
#define KT_PATIENCE 8192
/* In the state of a place, beside the number of visitors. */
#define KT_OPEN ((uintptr_t)1 << 30)
#define KT_OWNER_ASLEEP ((uintptr_t)1 << 29)

typedef struct {
    uint32_t next __attribute__((aligned(64)));
    uint32_t end;
} kt_lane;

typedef struct {
    kt_lane lanes[KT_MOST_LANES];
    uint32_t lane_count;
    int min, status;
    void *user_context;
    halide_task_t task;
    uint8_t *closure;
} kt_job;

/* A place on the board outlives its jobs, so a thread can safely announce itself before it looks at one. */
typedef struct {
    uintptr_t state __attribute__((aligned(128)));
    kt_job *job;
} kt_place;

static struct {
    kt_place places[KT_PLACES];
    /* One bit for each place that has an owner. */
    uintptr_t owned __attribute__((aligned(128)));
    /* One bit for each place that may have unclaimed indices. */
    uintptr_t posted __attribute__((aligned(128)));
    /* Workers sleep until `calls` changes. */
    uintptr_t has_sleepers __attribute__((aligned(128)));
    uintptr_t calls, is_closing;
    /* Guards the workers, which count from one. */
    struct halide_mutex lock;
    int started;
    struct halide_thread *workers[KT_MOST_THREADS];
} kt_pool;

/* The caller included; zero until it is known. */
static int kt_thread_count;

static int kt_usual_thread_count(void) {
#ifdef KT_ONE_THREAD
    return 1;
#else
    const char *asked = getenv("HL_NUM_THREADS");
    if (asked && atoi(asked) > 0) return atoi(asked);
#ifdef _WIN32
    return (int)GetActiveProcessorCount(0xffff);
#else
#if defined(__linux__) && (defined(KALLITYPE_FRONT_END) || defined(CPU_SETSIZE))
    cpu_set_t allowed;
    int count = 0;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        for (size_t bit = 0; bit < 8 * sizeof allowed; bit++) count += ((uint8_t *)&allowed)[bit / 8] >> bit % 8 & 1;
    if (count) return count;
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
#endif
#endif
}

KT_WEAK int halide_get_num_threads(void) {
    if (!KT_LOAD(kt_thread_count)) halide_set_num_threads(0);
    return KT_LOAD(kt_thread_count);
}

KT_WEAK int halide_set_num_threads(int count) {
    if (count < 0) halide_error(NULL, "halide_set_num_threads was given a negative number");
    if (count <= 0) count = kt_usual_thread_count();
    return KT_SWAP(kt_thread_count, KT_MAX(KT_MIN(count, KT_MOST_THREADS), 1));
}

/* Runs indices, starting with the lane of a thread's `rank`, until none is left or `other` says to stop. */
static void kt_take_part(kt_job *job, uint32_t rank, uintptr_t *other) {
    for (uint32_t turn = 0; turn < job->lane_count; turn++) {
        kt_lane *lane = job->lanes + (rank + turn) % job->lane_count;
        while (__atomic_load_n(&lane->next, __ATOMIC_RELAXED) < lane->end) {
            if (__atomic_load_n(&job->status, __ATOMIC_RELAXED) || (other && !KT_LOAD(*other))) return;
            uint32_t claimed = __atomic_fetch_add(&lane->next, 1, __ATOMIC_RELAXED);
            if (claimed >= lane->end) break;
            int status =
                halide_do_task(job->user_context, job->task, (int)((uint32_t)job->min + claimed), job->closure);
            if (status) KT_STORE(job->status, status);
        }
    }
}

/* Helps with the first of the `posted` loops. A thread that waits for its own leaves once that has no visitors. */
static void kt_visit(uintptr_t posted, uint32_t rank, uintptr_t *own_state) {
    uintptr_t bit = posted & (0 - posted);
    kt_place *place = kt_pool.places;
    for (uintptr_t rest = bit; rest > 1; rest >>= 1) place++;
    uintptr_t state = KT_LOAD(place->state);
    if (!(state & KT_OPEN) || !KT_REPLACE(place->state, state, state + 1)) return;
    kt_take_part(place->job, rank, own_state);
    if (!own_state || KT_LOAD(*own_state)) __atomic_fetch_and(&kt_pool.posted, ~bit, __ATOMIC_SEQ_CST);
    if (__atomic_fetch_sub(&place->state, 1, __ATOMIC_SEQ_CST) == KT_OWNER_ASLEEP + 1) kt_wake(&place->state);
}

static void kt_work(void *argument) {
    int rank = (int)(uintptr_t)argument;
    for (int turn = 0; !KT_LOAD(kt_pool.is_closing); turn++) {
        uintptr_t posted = KT_LOAD(kt_pool.posted);
        bool is_wanted = rank < KT_LOAD(kt_thread_count);
        if (is_wanted && posted) {
            kt_visit(posted, (uint32_t)rank, NULL);
            turn = 0;
        } else if (is_wanted && turn < KT_PATIENCE) {
            kt_spin(turn);
        } else {
            uintptr_t calls = KT_LOAD(kt_pool.calls);
            KT_STORE(kt_pool.has_sleepers, 1);
            if (!(is_wanted && KT_LOAD(kt_pool.posted)) && !KT_LOAD(kt_pool.is_closing))
                kt_sleep_while(&kt_pool.calls, calls);
            turn = 0;
        }
    }
}

static void kt_wake_workers(void) {
    KT_ADD(kt_pool.calls, 1);
    kt_wake(&kt_pool.calls);
}

KT_WEAK void halide_shutdown_thread_pool(void) {
    halide_mutex_lock(&kt_pool.lock);
    KT_STORE(kt_pool.is_closing, 1);
    kt_wake_workers();
    for (int rank = 1; rank <= kt_pool.started; rank++)
        if (kt_pool.workers[rank]) halide_join_thread(kt_pool.workers[rank]);
    KT_STORE(kt_pool.started, 0);
    KT_STORE(kt_pool.is_closing, 0);
    halide_mutex_unlock(&kt_pool.lock);
}

#if !defined(_WIN32) && !defined(KT_ONE_THREAD)
/* Workers must not outlive a shared library. If a loop is running, it may be one of them that is exiting. */
static void kt_close_pool(void) {
    if (!KT_LOAD(kt_pool.owned)) halide_shutdown_thread_pool();
}

/* The child of a fork has none of the threads. */
static void kt_forget_pool(void) {
    memset(&kt_pool, 0, sizeof kt_pool);
    kt_gates_state = 0;
}
#endif

/* Callers can do all the work themselves, so a thread that the system refuses costs only speed. */
static void kt_start_workers(int threads) {
    halide_mutex_lock(&kt_pool.lock);
#if !defined(_WIN32) && !defined(KT_ONE_THREAD)
    static bool is_registered;
    if (!is_registered) is_registered = true, atexit(kt_close_pool), pthread_atfork(NULL, NULL, kt_forget_pool);
#endif
    for (int rank = kt_pool.started + 1; rank < threads; rank++) {
        kt_pool.workers[rank] = halide_spawn_thread(kt_work, (void *)(uintptr_t)rank);
        KT_STORE(kt_pool.started, rank);
    }
    halide_mutex_unlock(&kt_pool.lock);
}

/* Takes a job down, and waits for the threads that are still in it. */
static void kt_withdraw(kt_place *place, uintptr_t bit) {
    __atomic_fetch_and(&kt_pool.posted, ~bit, __ATOMIC_SEQ_CST);
    __atomic_fetch_and(&place->state, ~KT_OPEN, __ATOMIC_SEQ_CST);
    for (int turn = 0; turn < KT_PATIENCE && KT_LOAD(place->state); turn++) {
        /* Those threads may post loops of their own, which are usually at later places. */
        uintptr_t later = KT_LOAD(kt_pool.posted) & (0 - bit);
        if (later) kt_visit(later, 0, &place->state), turn = 0;
        kt_spin(turn);
    }
    if (KT_LOAD(place->state)) {
        __atomic_fetch_or(&place->state, KT_OWNER_ASLEEP, __ATOMIC_SEQ_CST);
        for (uintptr_t state; (state = KT_LOAD(place->state)) != KT_OWNER_ASLEEP;) kt_sleep_while(&place->state, state);
        KT_STORE(place->state, 0);
    }
    __atomic_fetch_and(&kt_pool.owned, ~bit, __ATOMIC_SEQ_CST);
}

KT_WEAK int halide_default_do_par_for(void *user_context, halide_task_t task, int min, int count, uint8_t *closure) {
    if (count <= 0) return 0;
    int threads = halide_get_num_threads();
    uint32_t lanes = (uint32_t)KT_MIN(KT_MIN(threads, KT_MOST_LANES), count), edge = 0;
    kt_job job;
    job.lane_count = lanes, job.min = min, job.status = 0;
    job.user_context = user_context, job.task = task, job.closure = closure;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        job.lanes[lane].next = edge;
        job.lanes[lane].end = edge += (uint32_t)count / lanes + (lane < (uint32_t)count % lanes);
    }
    if (lanes > 1 && KT_LOAD(kt_pool.started) < threads - 1) kt_start_workers(threads);
    /* A full board means that every thread is busy already. */
    for (int at = 0; lanes > 1 && at < KT_PLACES; at++) {
        uintptr_t bit = (uintptr_t)1 << at;
        if (KT_LOAD(kt_pool.owned) & bit || __atomic_fetch_or(&kt_pool.owned, bit, __ATOMIC_SEQ_CST) & bit) continue;
        kt_pool.places[at].job = &job;
        KT_STORE(kt_pool.places[at].state, KT_OPEN);
        __atomic_fetch_or(&kt_pool.posted, bit, __ATOMIC_SEQ_CST);
        if (KT_LOAD(kt_pool.has_sleepers) && KT_SWAP(kt_pool.has_sleepers, 0)) kt_wake_workers();
        kt_take_part(&job, 0, NULL);
        kt_withdraw(kt_pool.places + at, bit);
        return job.status;
    }
    kt_take_part(&job, 0, NULL);
    return job.status;
}
