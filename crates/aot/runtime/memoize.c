/* The values of memoized Funcs, kept between calls in one bounded cache. */

#define KT_USUAL_LIMIT ((int64_t)64 << 20)
#define KT_BUCKETS 1024
#define KT_FIRST_STATE {0x736f6d6570736575, 0x646f72616e646f6d, 0x6c7967656e657261, 0x7465646279746573}

/* The values follow it. Entries form a ring from the newest to the oldest, and a chain in each bucket. */
typedef struct kt_entry {
    struct kt_entry *older, *newer, *next;
    uint64_t identity[2], eviction_key;
    size_t bytes;
    bool is_evictable;
} kt_entry;

static struct halide_mutex kt_cache_lock;
static kt_entry kt_ring = {&kt_ring, &kt_ring, NULL, {0, 0}, 0, 0, false};
static kt_entry *kt_buckets[KT_BUCKETS];
static int64_t kt_cached_bytes, kt_cache_limit = KT_USUAL_LIMIT;

/* What points to the entry with this identity, or to null. */
static kt_entry **kt_find_entry(const uint64_t *identity) {
    kt_entry **link = kt_buckets + identity[0] % KT_BUCKETS;
    while (*link && memcmp((*link)->identity, identity, 2 * sizeof *identity)) link = &(*link)->next;
    return link;
}

static void kt_remove_entry(kt_entry *entry) {
    *kt_find_entry(entry->identity) = entry->next;
    entry->older->newer = entry->newer, entry->newer->older = entry->older;
    kt_cached_bytes -= (int64_t)entry->bytes;
}

static void kt_add_entry(kt_entry *entry) {
    *kt_find_entry(entry->identity) = entry;
    entry->next = NULL, entry->older = kt_ring.older, entry->newer = &kt_ring;
    entry->older->newer = kt_ring.older = entry;
    kt_cached_bytes += (int64_t)entry->bytes;
}

/* Forgets the oldest entries until the rest are within a limit, and any with the key. Then gives up the lock. */
static void kt_forget_and_unlock(int64_t limit, const uint64_t *key) {
    for (kt_entry *entry = kt_ring.newer, *newer; entry != &kt_ring && (key || kt_cached_bytes > limit);
         entry = newer) {
        newer = entry->newer;
        if (!key || (entry->is_evictable && entry->eviction_key == *key)) kt_remove_entry(entry), free(entry);
    }
    halide_mutex_unlock(&kt_cache_lock);
}

KT_WEAK void halide_memoization_cache_set_size(int64_t size) {
    halide_mutex_lock(&kt_cache_lock);
    kt_forget_and_unlock(kt_cache_limit = size ? size : KT_USUAL_LIMIT, NULL);
}

KT_WEAK void halide_memoization_cache_evict(void *user_context, uint64_t eviction_key) {
    (void)user_context;
    halide_mutex_lock(&kt_cache_lock);
    kt_forget_and_unlock(0, &eviction_key);
}

KT_WEAK void halide_memoization_cache_cleanup(void) {
    halide_mutex_lock(&kt_cache_lock);
    kt_forget_and_unlock(0, NULL);
}

/* SipHash's rounds, on four words of state. */
static void kt_mix(uint64_t *v, uint64_t word) {
    v[3] ^= word;
    v[0] += v[1], v[1] = (v[1] << 13 | v[1] >> 51) ^ v[0], v[0] = v[0] << 32 | v[0] >> 32;
    v[2] += v[3], v[3] = (v[3] << 16 | v[3] >> 48) ^ v[2];
    v[0] += v[3], v[3] = (v[3] << 21 | v[3] >> 43) ^ v[0];
    v[2] += v[1], v[1] = (v[1] << 17 | v[1] >> 47) ^ v[2], v[2] = v[2] << 32 | v[2] >> 32;
    v[0] ^= word;
}

static void kt_mix_bytes(uint64_t *state, const void *bytes, size_t count) {
    for (size_t at = 0; at < count; at += 8) {
        uint64_t word = 0;
        if (count - at >= 8)
            memcpy(&word, (const uint8_t *)bytes + at, 8);
        else
            memcpy(&word, (const uint8_t *)bytes + at, count - at);
        kt_mix(state, word);
    }
}

/* Gives two words. */
static void kt_finish_hash(uint64_t *state, uint64_t *hash) {
    for (int half = 0; half < 2; half++) {
        state[half + 1] ^= 0xee;
        for (int round = 0; round < 3; round++) kt_mix(state, 0);
        hash[half] = state[0] ^ state[1] ^ state[2] ^ state[3];
    }
}

/* Mixes in a hash of an input's shape and values. No input changes during a call, so the call keeps that hash. */
static int32_t kt_mix_input(uint64_t *state, kallitype_call *call, int32_t index) {
    uint64_t *kept = call->digests + 2 * index;
    halide_mutex_lock(&kt_cache_lock);
    uint64_t digest[] = {kept[0], kept[1]};
    halide_mutex_unlock(&kt_cache_lock);
    if (!digest[0] && !digest[1]) {
        halide_buffer_t *input = call->buffers[index];
        uint64_t before, span = kallitype_span(input, &before);
        if (span && !input->host)
            return kallitype_fail(call, halide_error_code_host_is_null,
                                  "a memoized Func's input has no memory on the host", NULL);
        if (input->flags & halide_buffer_flag_device_dirty &&
            input->device_interface->copy_to_host(call->user_context, input))
            return kallitype_fail(call, halide_error_code_copy_to_host_failed,
                                  "a memoized Func's input is out of reach", NULL);
        uint64_t own[] = KT_FIRST_STATE;
        kt_mix_bytes(own, input->dim, (size_t)input->dimensions * sizeof *input->dim);
        kt_mix_bytes(own, input->host - (size_t)before, (size_t)span);
        kt_finish_hash(own, digest);
        halide_mutex_lock(&kt_cache_lock);
        memcpy(kept, digest, sizeof digest);
        halide_mutex_unlock(&kt_cache_lock);
    }
    kt_mix_bytes(state, digest, sizeof digest);
    return 0;
}

/* Copies the box of an array's first `rank` dimensions at `first` to or from packed memory. Gives the end of that. */
static uint8_t *kt_copy_box(const halide_buffer_t *array, int rank, uint8_t *first, uint8_t *packed, bool unpacks) {
    size_t bytes = kt_element_bytes(array);
    if (rank == 0 || (rank == 1 && array->dim->stride == 1)) {
        if (rank) bytes *= (size_t)array->dim->extent;
        memcpy(unpacks ? first : packed, unpacks ? packed : first, bytes);
        return packed + bytes;
    }
    const halide_dimension_t *dim = array->dim + rank - 1;
    for (ptrdiff_t at = 0; at < dim->extent; at++)
        packed = kt_copy_box(array, rank - 1, first + at * dim->stride * (ptrdiff_t)bytes, packed, unpacks);
    return packed;
}

static void kt_copy_entry(kt_entry *entry, const halide_buffer_t *arrays, int32_t count, bool unpacks) {
    uint8_t *packed = (uint8_t *)(entry + 1);
    for (int i = 0; i < count; i++)
        packed = kt_copy_box(arrays + i, arrays[i].dimensions, arrays[i].host, packed, unpacks);
}

KT_WEAK int32_t kallitype_recall(kallitype_call *call, uintptr_t *site, const uint64_t *keys, int32_t key_count,
                                 const int32_t *inputs, int32_t input_count, halide_buffer_t *arrays,
                                 int32_t array_count, uint64_t *answer) {
    /* A site's address could be that of one in a library that was unloaded, so it gets a number. */
    static uintptr_t sites;
    halide_mutex_lock(&kt_cache_lock);
    if (!sites) atexit(halide_memoization_cache_cleanup);
    if (!*site) *site = ++sites;
    uint64_t state[] = KT_FIRST_STATE;
    kt_mix(state, *site);
    halide_mutex_unlock(&kt_cache_lock);

    kt_mix_bytes(state, keys, (size_t)key_count * sizeof *keys);
    for (int i = 0; i < input_count; i++) {
        int32_t status = kt_mix_input(state, call, inputs[i]);
        if (status) return status;
    }
    for (int i = 0; i < array_count; i++)
        for (int d = 0; d < arrays[i].dimensions; d++) kt_mix_bytes(state, arrays[i].dim + d, 2 * sizeof(int32_t));
    kt_finish_hash(state, answer + 1);

    halide_mutex_lock(&kt_cache_lock);
    kt_entry *entry = *kt_find_entry(answer + 1);
    if (entry) kt_remove_entry(entry), kt_add_entry(entry), kt_copy_entry(entry, arrays, array_count, true);
    halide_mutex_unlock(&kt_cache_lock);
    answer[0] = entry != NULL;
    return 0;
}

KT_WEAK void kallitype_remember(const uint64_t *identity, halide_buffer_t *arrays, int32_t array_count,
                                const uint64_t *eviction_key) {
    size_t bytes = sizeof(kt_entry);
    for (int i = 0; i < array_count; i++) {
        size_t size = kt_element_bytes(arrays + i);
        for (int d = 0; d < arrays[i].dimensions; d++) size *= (size_t)arrays[i].dim[d].extent;
        bytes += size;
    }
    halide_mutex_lock(&kt_cache_lock);
    /* With no memory to spare, the values are just computed again. */
    kt_entry *entry = (int64_t)bytes <= kt_cache_limit && !*kt_find_entry(identity) ? (kt_entry *)malloc(bytes) : NULL;
    if (entry) {
        kt_entry header = {NULL,
                           NULL,
                           NULL,
                           {identity[0], identity[1]},
                           eviction_key ? *eviction_key : 0,
                           bytes,
                           eviction_key != NULL};
        *entry = header;
        kt_copy_entry(entry, arrays, array_count, false);
        kt_add_entry(entry);
    }
    kt_forget_and_unlock(kt_cache_limit, NULL);
}
