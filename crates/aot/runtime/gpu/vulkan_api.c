/* The part of Vulkan 1.1 that the driver uses, as it is laid out on 64-bit targets. Every handle is a pointer. */

#define KT_VK_HEADER int kind; const void *next

/* The structures' kinds. */
enum {
    KT_VK_APPLICATION = 0, KT_VK_INSTANCE = 1, KT_VK_QUEUE = 2, KT_VK_DEVICE = 3, KT_VK_SUBMIT = 4, KT_VK_MEMORY = 5,
    KT_VK_BUFFER = 12, KT_VK_SHADER = 16, KT_VK_STAGE = 18, KT_VK_PIPELINE = 29, KT_VK_PIPELINE_LAYOUT = 30,
    KT_VK_SET_LAYOUT = 32, KT_VK_SET_POOL = 33, KT_VK_SET = 34, KT_VK_SET_WRITE = 35, KT_VK_COMMAND_POOL = 39,
    KT_VK_COMMANDS = 40, KT_VK_BEGIN = 42, KT_VK_BARRIER = 46
};

enum {
    KT_VK_VERSION_1_1 = 1 << 22 | 1 << 12,
    KT_VK_OUT_OF_HOST_MEMORY = -1, KT_VK_OUT_OF_DEVICE_MEMORY = -2,
    KT_VK_INTEGRATED_GPU = 1, KT_VK_DISCRETE_GPU = 2, KT_VK_VIRTUAL_GPU = 3,
    KT_VK_COMPUTE_QUEUE = 2, KT_VK_COMPUTE_STAGE = 32, KT_VK_COMPUTE_POINT = 1,
    KT_VK_UNIFORM_BUFFER = 6, KT_VK_STORAGE_BUFFER = 7,
    /* Copied from and to, and bound in both ways. */
    KT_VK_ANY_USE = 1 | 2 | 16 | 32,
    KT_VK_ON_DEVICE = 1, KT_VK_ON_HOST = 2 | 4, KT_VK_CACHED = 8,
    KT_VK_HOST_STAGE = 0x4000, KT_VK_ALL_COMMANDS = 0x10000, KT_VK_ANY_READ = 0x8000, KT_VK_ANY_WRITE = 0x10000,
    /* Positions among a device's features, and among the words of its limits. */
    KT_VK_FLOAT64 = 39, KT_VK_INT64 = 40, KT_VK_FEATURES = 55,
    KT_VK_MOST_BUFFER_BYTES = 7, KT_VK_MOST_BUFFERS = 19, KT_VK_MOST_SHARED_BYTES = 54, KT_VK_MOST_BLOCKS = 55,
    KT_VK_MOST_BLOCK_THREADS = 58, KT_VK_MOST_THREADS = 59
};

typedef struct {
    KT_VK_HEADER;
    const char *name;
    uint32_t version;
    const char *engine;
    uint32_t engine_version, api_version;
} kt_vk_application;

typedef struct { uint32_t count; const char *const *names; } kt_vk_names;

typedef struct {
    KT_VK_HEADER;
    uint32_t flags;
    const kt_vk_application *application;
    kt_vk_names layers, extensions;
} kt_vk_instance_info;

typedef struct {
    uint32_t api_version, driver_version, vendor, model;
    int kind;
    char name[256];
    uint32_t cache_identity[4], padding, limits[126];
    uint64_t sparse[3];
} kt_vk_properties;

typedef struct { uint32_t abilities, queues, timestamp_bits, granularity[3]; } kt_vk_family;
typedef struct { uint32_t properties, heap; } kt_vk_memory_type;
typedef struct { uint32_t count; kt_vk_memory_type types[32]; uint32_t heap_count; uint64_t heaps[32]; } kt_vk_memory_types;
typedef struct { KT_VK_HEADER; uint32_t flags, family, count; const float *priorities; } kt_vk_queue_info;

typedef struct {
    KT_VK_HEADER;
    uint32_t flags, queue_count;
    const kt_vk_queue_info *queues;
    kt_vk_names layers, extensions;
    const uint32_t *features;
} kt_vk_device_info;

typedef struct {
    KT_VK_HEADER;
    uint32_t flags;
    uint64_t bytes;
    uint32_t uses, sharing, family_count;
    const uint32_t *families;
} kt_vk_buffer_info;

typedef struct { uint64_t bytes, alignment; uint32_t types; } kt_vk_memory_needs;
typedef struct { KT_VK_HEADER; uint64_t bytes; uint32_t type; } kt_vk_memory_info;
typedef struct { uint64_t from, to, bytes; } kt_vk_range;

typedef struct { KT_VK_HEADER; uint32_t flags, family; } kt_vk_command_pool_info;
typedef struct { KT_VK_HEADER; void *pool; uint32_t level, count; } kt_vk_commands_info;
typedef struct { KT_VK_HEADER; uint32_t flags; const void *inherited; } kt_vk_begin_info;
typedef struct { KT_VK_HEADER; uint32_t before, after; } kt_vk_barrier;

typedef struct {
    KT_VK_HEADER;
    uint32_t wait_count;
    const void *waits, *wait_stages;
    uint32_t count;
    void *const *commands;
    uint32_t signal_count;
    const void *signals;
} kt_vk_submit_info;

typedef struct { uint32_t binding, type, count, stages; const void *samplers; } kt_vk_binding;
typedef struct { KT_VK_HEADER; uint32_t flags, count; const kt_vk_binding *bindings; } kt_vk_set_layout_info;
typedef struct { uint32_t type, count; } kt_vk_pool_size;
typedef struct { KT_VK_HEADER; uint32_t flags, most_sets, count; const kt_vk_pool_size *sizes; } kt_vk_set_pool_info;
typedef struct { KT_VK_HEADER; void *pool; uint32_t count; void *const *layouts; } kt_vk_set_info;
typedef struct { void *buffer; uint64_t offset, bytes; } kt_vk_bound_buffer;

typedef struct {
    KT_VK_HEADER;
    void *set;
    uint32_t binding, element, count, type;
    const void *images;
    const kt_vk_bound_buffer *buffers;
    const void *texels;
} kt_vk_set_write;

typedef struct { KT_VK_HEADER; uint32_t flags; size_t bytes; const uint32_t *words; } kt_vk_shader_info;

typedef struct {
    KT_VK_HEADER;
    uint32_t flags, count;
    void *const *set_layouts;
    uint32_t push_count;
    const void *pushes;
} kt_vk_pipeline_layout_info;

typedef struct { uint32_t id, offset; size_t bytes; } kt_vk_constant;
typedef struct { uint32_t count; const kt_vk_constant *constants; size_t bytes; const void *values; } kt_vk_constants;

typedef struct {
    KT_VK_HEADER;
    uint32_t flags, stage;
    void *shader;
    const char *entry;
    const kt_vk_constants *constants;
} kt_vk_stage_info;

typedef struct {
    KT_VK_HEADER;
    uint32_t flags;
    kt_vk_stage_info stage;
    void *layout, *base;
    int32_t base_index;
} kt_vk_pipeline_info;

static const char kt_vk_function_names[] =
    "vkCreateInstance\0vkDestroyInstance\0vkEnumeratePhysicalDevices\0vkGetPhysicalDeviceProperties\0"
    "vkGetPhysicalDeviceFeatures\0vkGetPhysicalDeviceMemoryProperties\0vkGetPhysicalDeviceQueueFamilyProperties\0"
    "vkCreateDevice\0vkCreateBuffer\0vkAllocateMemory\0vkCreateCommandPool\0vkCreateDescriptorPool\0"
    "vkCreateDescriptorSetLayout\0vkCreatePipelineLayout\0vkCreateShaderModule\0vkCreateComputePipelines\0"
    "vkDestroyDevice\0vkDestroyBuffer\0vkFreeMemory\0vkDestroyCommandPool\0vkDestroyDescriptorPool\0"
    "vkDestroyDescriptorSetLayout\0vkDestroyPipelineLayout\0vkDestroyShaderModule\0vkDestroyPipeline\0"
    "vkGetDeviceQueue\0vkGetBufferMemoryRequirements\0vkBindBufferMemory\0vkMapMemory\0vkAllocateCommandBuffers\0"
    "vkAllocateDescriptorSets\0vkUpdateDescriptorSets\0vkResetCommandPool\0vkResetDescriptorPool\0vkBeginCommandBuffer\0"
    "vkEndCommandBuffer\0vkQueueSubmit\0vkQueueWaitIdle\0vkCmdPipelineBarrier\0vkCmdCopyBuffer\0vkCmdBindPipeline\0"
    "vkCmdBindDescriptorSets\0vkCmdDispatch\0";

typedef int (*kt_vk_maker)(void *owner, const void *info, const void *allocator, void **made);
typedef void (*kt_vk_dropper)(void *device, void *dropped, const void *allocator);

/* In the order of their names. */
static struct {
    int (*new_instance)(const kt_vk_instance_info *, const void *, void **);
    void (*drop_instance)(void *, const void *);
    int (*cards)(void *, uint32_t *, void **);
    void (*properties)(void *, kt_vk_properties *);
    void (*features)(void *, uint32_t *);
    void (*memory_types)(void *, kt_vk_memory_types *);
    void (*families)(void *, uint32_t *, kt_vk_family *);
    kt_vk_maker new_device, new_buffer, new_memory, new_command_pool, new_set_pool;
    kt_vk_maker new_set_layout, new_pipeline_layout, new_shader;
    int (*new_pipelines)(void *, void *, uint32_t, const kt_vk_pipeline_info *, const void *, void **);
    void (*drop_device)(void *, const void *);
    kt_vk_dropper drop_buffer, drop_memory, drop_command_pool, drop_set_pool;
    kt_vk_dropper drop_set_layout, drop_pipeline_layout, drop_shader, drop_pipeline;
    void (*queue)(void *, uint32_t, uint32_t, void **);
    void (*memory_needs)(void *, void *, kt_vk_memory_needs *);
    int (*bind_memory)(void *, void *, void *, uint64_t);
    int (*map)(void *, void *, uint64_t, uint64_t, uint32_t, void **);
    int (*new_commands)(void *, const kt_vk_commands_info *, void **);
    int (*new_set)(void *, const kt_vk_set_info *, void **);
    void (*write_set)(void *, uint32_t, const kt_vk_set_write *, uint32_t, const void *);
    int (*reset_command_pool)(void *, void *, uint32_t);
    int (*reset_set_pool)(void *, void *, uint32_t);
    int (*begin)(void *, const kt_vk_begin_info *);
    int (*end)(void *);
    int (*submit)(void *, uint32_t, const kt_vk_submit_info *, void *);
    int (*wait)(void *);
    void (*barrier)(void *, uint32_t, uint32_t, uint32_t, uint32_t, const kt_vk_barrier *, uint32_t, const void *, uint32_t,
                    const void *);
    void (*copy)(void *, void *, void *, uint32_t, const kt_vk_range *);
    void (*bind_pipeline)(void *, int, void *);
    void (*bind_sets)(void *, int, void *, uint32_t, uint32_t, void *const *, uint32_t, const void *);
    void (*dispatch)(void *, uint32_t, uint32_t, uint32_t);
} kt_vk;
