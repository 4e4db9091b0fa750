/* The default allocator. Freed blocks wait in bounded caches, so that a pipeline that has run once neither calls the
   system's allocator nor takes page faults. */

/* Each thread normally has a cache of small blocks to itself. Huge blocks share the one after those. */
#define KT_SHELVES 61
#define KT_HUGE ((size_t)4 << 20)
#define KT_SHELF_BYTES ((size_t)16 << 20)
#define KT_HUGE_BYTES ((size_t)(sizeof(void *) == 4 ? 128 : 1024) << 20)
#define KT_MOST_BLOCKS 256

/* Lies just before the memory that it describes. */
typedef struct kt_block {
    struct kt_block *next;
    void *base;
    size_t bytes;
} kt_block;

/* Newest first. Its lock is only tried, because a thread can always turn to the system instead. */
typedef struct {
    uintptr_t is_locked __attribute__((aligned(128)));
    kt_block *blocks;
    size_t bytes, count;
} kt_shelf;

static kt_shelf kt_shelves[KT_SHELVES + 1];

static bool kt_lock_shelf(kt_shelf *shelf) {
    for (int turn = 0; turn < 64; turn++) {
        if (!__atomic_exchange_n(&shelf->is_locked, 1, __ATOMIC_ACQUIRE)) return true;
        kt_spin(turn);
    }
    return false;
}

static void kt_unlock_shelf(kt_shelf *shelf) { __atomic_store_n(&shelf->is_locked, 0, __ATOMIC_RELEASE); }

/* Threads are told apart by where their stacks are. */
static kt_shelf *kt_shelf_for(size_t bytes) {
    return kt_shelves + (bytes >= KT_HUGE ? KT_SHELVES : (uint32_t)((uintptr_t)&bytes >> 20) % KT_SHELVES);
}

static kt_block *kt_unlink(kt_shelf *shelf, kt_block **link) {
    kt_block *block = *link;
    *link = block->next, shelf->bytes -= block->bytes, shelf->count--;
    return block;
}

/* Frees the oldest blocks until the rest are within a bound. */
static void kt_trim(kt_shelf *shelf, size_t bound) {
    while (shelf->bytes > bound || shelf->count > KT_MOST_BLOCKS) {
        kt_block **link = &shelf->blocks;
        while ((*link)->next) link = &(*link)->next;
        free(kt_unlink(shelf, link)->base);
    }
}

static void kt_empty_shelves(void) {
    for (kt_shelf *shelf = kt_shelves; shelf <= kt_shelves + KT_SHELVES; shelf++)
        if (kt_lock_shelf(shelf)) kt_trim(shelf, 0), kt_unlock_shelf(shelf);
}

static void *kt_new_block(size_t bytes) {
    static uintptr_t made;
    uintptr_t number = KT_ADD(made, 1);
    if (!number) atexit(kt_empty_shelves);
    /* Large blocks start at differing places in a page, so that one row of each falls in different cache sets. */
    size_t boundary = bytes >= 65536 ? 4096 : 128, stagger = number * 13 * 128 & (boundary - 1);
    uint8_t *base = (uint8_t *)malloc(sizeof(kt_block) + boundary + stagger + bytes);
    if (!base) return NULL;
    uint8_t *start = base + sizeof(kt_block) + ((0 - (uintptr_t)(base + sizeof(kt_block))) & (boundary - 1));
#ifdef MADV_HUGEPAGE
    if (bytes >= KT_HUGE) madvise(start, bytes, MADV_HUGEPAGE);
#endif
    kt_block *block = (kt_block *)(void *)(start + stagger) - 1;
    block->base = base, block->bytes = bytes;
    return block + 1;
}

KT_WEAK void *halide_default_malloc(void *user_context, size_t bytes) {
    (void)user_context;
    if (bytes > KT_MOST_BYTES) return NULL;
    /* Rounding up by at most an eighth lets sizes that differ a little share blocks. */
    size_t step = 64;
    while (step <= bytes >> 4) step *= 2;
    bytes = (bytes + step) & (0 - step);
    kt_shelf *shelf = kt_shelf_for(bytes);
    if (kt_lock_shelf(shelf)) {
        /* The smallest block that is large enough and not wasteful; of equals the newest, which is the warmest. */
        kt_block **best = NULL;
        for (kt_block **link = &shelf->blocks; *link && !(best && (*best)->bytes == bytes); link = &(*link)->next) {
            size_t size = (*link)->bytes;
            if (size >= bytes && size / 2 <= bytes && (!best || size < (*best)->bytes)) best = link;
        }
        kt_block *block = best ? kt_unlink(shelf, best) : NULL;
        kt_unlock_shelf(shelf);
        if (block) return block + 1;
    }
    void *start = kt_new_block(bytes);
    if (start) return start;
    kt_empty_shelves();
    return kt_new_block(bytes);
}

KT_WEAK void halide_default_free(void *user_context, void *start) {
    (void)user_context;
    if (!start) return;
    kt_block *block = (kt_block *)start - 1;
    kt_shelf *shelf = kt_shelf_for(block->bytes);
    size_t bound = block->bytes >= KT_HUGE ? KT_HUGE_BYTES : KT_SHELF_BYTES;
    if (block->bytes > bound || !kt_lock_shelf(shelf)) {
        free(block->base);
        return;
    }
    block->next = shelf->blocks;
    shelf->blocks = block, shelf->bytes += block->bytes, shelf->count++;
    kt_trim(shelf, bound);
    kt_unlock_shelf(shelf);
}

/* Programs set this whatever their pipelines were compiled for, so it is here. Whoever keeps memory registers. */
static int kt_frees_at_once;
static struct halide_device_allocation_pool *kt_pools;

KT_WEAK void halide_register_device_allocation_pool(struct halide_device_allocation_pool *pool) {
    pool->next = KT_LOAD(kt_pools);
    while (!KT_REPLACE(kt_pools, pool->next, pool)) {
    }
}

KT_WEAK bool halide_can_reuse_device_allocations(void *user_context) {
    (void)user_context;
    return !KT_LOAD(kt_frees_at_once);
}

KT_WEAK int halide_reuse_device_allocations(void *user_context, bool reuses) {
    int status = 0;
    KT_STORE(kt_frees_at_once, !reuses);
    for (struct halide_device_allocation_pool *pool = KT_LOAD(kt_pools); pool && !reuses && !status; pool = pool->next)
        status = pool->release_unused(user_context);
    return status;
}
