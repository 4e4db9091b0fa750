/* Threads, and ways to wait that need no more than a word that starts as zero. */

#define KT_LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define KT_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)
#define KT_SWAP(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)
#define KT_ADD(place, value) __atomic_fetch_add(&(place), value, __ATOMIC_SEQ_CST)
#define KT_REPLACE(place, old, value) \
    __atomic_compare_exchange_n(&(place), &(old), value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

/* A pipeline may keep large intermediates on the stack. Only the pages that it touches cost memory. */
#define KT_STACK_BYTES (sizeof(void *) << 22)

struct halide_thread {
    void (*run)(void *);
    void *argument;
#ifdef _WIN32
    void *handle;
#elif !defined(KT_ONE_THREAD)
    pthread_t handle;
#endif
};

#ifdef KT_ONE_THREAD
static void kt_yield(void) {}
static void kt_sleep_while(uintptr_t *word, uintptr_t value) { (void)word, (void)value; }
static void kt_wake(uintptr_t *word) { (void)word; }
static bool kt_start(struct halide_thread *thread) { return !thread; }
static void kt_join(struct halide_thread *thread) { (void)thread; }
#else

/* Sleepers share a few of the system's condition variables, chosen by the address of their word. */
#define KT_GATES 7
typedef struct {
#ifdef _WIN32
    void *lock, *changed;
#else
    pthread_mutex_t lock;
    pthread_cond_t changed;
#endif
} kt_gate;
static kt_gate kt_gates[KT_GATES];

#ifdef _WIN32
static void kt_yield(void) { SwitchToThread(); }

static void kt_sleep_while(uintptr_t *word, uintptr_t value) {
    kt_gate *gate = kt_gates + (uintptr_t)word % KT_GATES;
    AcquireSRWLockExclusive(&gate->lock);
    while (KT_LOAD(*word) == value) SleepConditionVariableSRW(&gate->changed, &gate->lock, ~0u, 0);
    ReleaseSRWLockExclusive(&gate->lock);
}

static void kt_wake(uintptr_t *word) {
    kt_gate *gate = kt_gates + (uintptr_t)word % KT_GATES;
    AcquireSRWLockExclusive(&gate->lock);
    ReleaseSRWLockExclusive(&gate->lock);
    WakeAllConditionVariable(&gate->changed);
}

static uint32_t __stdcall kt_thread_main(void *thread) {
    ((struct halide_thread *)thread)->run(((struct halide_thread *)thread)->argument);
    return 0;
}

static bool kt_start(struct halide_thread *thread) {
    uint32_t only_reserves_stack = 0x10000;
    thread->handle = CreateThread(NULL, KT_STACK_BYTES, (void *)kt_thread_main, thread, only_reserves_stack, NULL);
    return thread->handle != NULL;
}

static void kt_join(struct halide_thread *thread) {
    WaitForSingleObject(thread->handle, ~0u);
    CloseHandle(thread->handle);
}
#else
static void kt_yield(void) { sched_yield(); }

/* Zero at first, one while the gates are being made, and then two. */
static uintptr_t kt_gates_state;

static kt_gate *kt_lock_gate(uintptr_t *word) {
    uintptr_t unmade = 0;
    if (KT_REPLACE(kt_gates_state, unmade, 1)) {
        for (kt_gate *gate = kt_gates; gate != kt_gates + KT_GATES; gate++)
            pthread_mutex_init(&gate->lock, NULL), pthread_cond_init(&gate->changed, NULL);
        KT_STORE(kt_gates_state, 2);
    }
    while (KT_LOAD(kt_gates_state) != 2) kt_yield();
    kt_gate *gate = kt_gates + (uintptr_t)word % KT_GATES;
    pthread_mutex_lock(&gate->lock);
    return gate;
}

static void kt_sleep_while(uintptr_t *word, uintptr_t value) {
    kt_gate *gate = kt_lock_gate(word);
    while (KT_LOAD(*word) == value) pthread_cond_wait(&gate->changed, &gate->lock);
    pthread_mutex_unlock(&gate->lock);
}

static void kt_wake(uintptr_t *word) {
    kt_gate *gate = kt_lock_gate(word);
    pthread_mutex_unlock(&gate->lock);
    pthread_cond_broadcast(&gate->changed);
}

static void *kt_thread_main(void *thread) {
    ((struct halide_thread *)thread)->run(((struct halide_thread *)thread)->argument);
    return NULL;
}

static bool kt_start(struct halide_thread *thread) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes)) return false;
    pthread_attr_setstacksize(&attributes, KT_STACK_BYTES);
    int failure = pthread_create(&thread->handle, &attributes, kt_thread_main, thread);
    pthread_attr_destroy(&attributes);
    return !failure;
}

static void kt_join(struct halide_thread *thread) { pthread_join(thread->handle, NULL); }
#endif
#endif

/* One turn of a loop that waits for another thread. Now and then it lets those that have work run. */
static void kt_spin(int turn) {
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
    if (turn % 64 == 63) kt_yield();
}

KT_WEAK struct halide_thread *halide_spawn_thread(void (*run)(void *), void *argument) {
    struct halide_thread *thread = (struct halide_thread *)malloc(sizeof *thread);
    if (!thread) return NULL;
    thread->run = run, thread->argument = argument;
    if (kt_start(thread)) return thread;
    free(thread);
    return NULL;
}

KT_WEAK void halide_join_thread(struct halide_thread *thread) {
    kt_join(thread);
    free(thread);
}

/* The word is zero when free, one when held, and two when a thread may be asleep on it. */
KT_WEAK void halide_mutex_lock(struct halide_mutex *mutex) {
    for (int turn = 0; turn < 128; turn++) {
        uintptr_t is_free = 0;
        if (KT_REPLACE(mutex->_private[0], is_free, 1)) return;
        kt_spin(turn);
    }
    while (KT_SWAP(mutex->_private[0], 2)) kt_sleep_while(mutex->_private, 2);
}

KT_WEAK void halide_mutex_unlock(struct halide_mutex *mutex) {
    if (KT_SWAP(mutex->_private[0], 0) == 2) kt_wake(mutex->_private);
}

/* The word counts signals. */
KT_WEAK void halide_cond_wait(struct halide_cond *cond, struct halide_mutex *mutex) {
    uintptr_t seen = KT_LOAD(cond->_private[0]);
    halide_mutex_unlock(mutex);
    kt_sleep_while(cond->_private, seen);
    halide_mutex_lock(mutex);
}

KT_WEAK void halide_cond_broadcast(struct halide_cond *cond) {
    KT_ADD(cond->_private[0], 1);
    kt_wake(cond->_private);
}

KT_WEAK void halide_cond_signal(struct halide_cond *cond) { halide_cond_broadcast(cond); }

KT_WEAK int halide_semaphore_init(struct halide_semaphore_t *semaphore, int count) {
    __atomic_store_n((int32_t *)semaphore, count, __ATOMIC_RELEASE);
    return count;
}

KT_WEAK int halide_semaphore_release(struct halide_semaphore_t *semaphore, int count) {
    return __atomic_fetch_add((int32_t *)semaphore, count, __ATOMIC_ACQ_REL) + count;
}

KT_WEAK bool halide_semaphore_try_acquire(struct halide_semaphore_t *semaphore, int count) {
    int32_t *available = (int32_t *)semaphore;
    for (int32_t seen = __atomic_load_n(available, __ATOMIC_ACQUIRE); seen >= count;)
        if (__atomic_compare_exchange_n(available, &seen, seen - count, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            return true;
    return false;
}
