// The memory of a buffer, on the host and on a device. Copies and crops share both, and the last of them frees each.
#pragma once

#include <atomic>
#include <memory>

#include "shape.h"

#ifndef HALIDE_RUNTIME_BUFFER_ALLOCATION_ALIGNMENT
#define HALIDE_RUNTIME_BUFFER_ALLOCATION_ALIGNMENT 128
#endif

namespace Halide::Runtime {

/// What is done with a buffer's memory on a device when the last buffer that uses it is gone.
enum class BufferDeviceOwnership { Allocated, WrappedNative, Unmanaged, AllocatedDeviceAndHost, Cropped };

namespace Internal {

struct Allocator {
    void *(*allocate)(size_t) = std::malloc;
    void (*deallocate)(void *) = std::free;
};

inline Allocator default_allocator;

class Storage : public Shape {
  public:
    bool owns_host_memory() const { return host_owner != nullptr; }

    /// Whether its memory on the host is its own, and no other buffer has it.
    bool is_private() const { return host_owner.use_count() == 1; }

    /// Keeps `owner` for as long as any buffer has this one's memory on the host.
    void keep_alive(std::shared_ptr<void> owner) { host_owner = std::move(owner); }

    /// Gives it new memory on the host, which is not initialised.
    void allocate(void *(*allocate_fn)(size_t) = nullptr, void (*deallocate_fn)(void *) = nullptr) {
        constexpr size_t ALIGNMENT = HALIDE_RUNTIME_BUFFER_ALLOCATION_ALIGNMENT;
        if (raw.host) deallocate();
        // A vector load may reach past the last element.
        auto *block = static_cast<uint8_t *>(
            (allocate_fn ? allocate_fn : default_allocator.allocate)(size_in_bytes() + 2 * ALIGNMENT));
        require(block != nullptr, "out of memory");
        host_owner.reset(block, deallocate_fn ? deallocate_fn : default_allocator.deallocate);
        raw.host = block + ALIGNMENT - uintptr_t(block) % ALIGNMENT;
        if (number_of_elements() > 0) raw.host -= raw.begin_offset() * type().bytes();
    }

    /// Lets go of all its memory, and keeps its shape.
    void deallocate() {
        device_deallocate();
        host_owner.reset();
        raw.host = nullptr;
        raw.set_host_dirty(false);
    }

    static void set_default_allocate_fn(void *(*allocate_fn)(size_t)) { default_allocator.allocate = allocate_fn; }
    static void set_default_deallocate_fn(void (*deallocate_fn)(void *)) {
        default_allocator.deallocate = deallocate_fn;
    }

    bool has_device_allocation() const { return raw.device != 0; }
    bool host_dirty() const { return raw.host_dirty(); }
    bool device_dirty() const { return raw.device_dirty(); }

    void set_host_dirty(bool is_dirty = true) {
        require(!is_dirty || !device_dirty(), "its newest values are on the device; call copy_to_host before writing");
        raw.set_host_dirty(is_dirty);
    }

    void set_device_dirty(bool is_dirty = true) {
        require(!is_dirty || !host_dirty(), "its newest values are on the host; call copy_to_device before writing");
        raw.set_device_dirty(is_dirty);
    }

    BufferDeviceOwnership device_ownership() const {
        return device_share ? device_share->ownership : BufferDeviceOwnership::Allocated;
    }

    int copy_to_host(void *context = nullptr) const {
        return raw.device_interface && !host_dirty() ? raw.device_interface->copy_to_host(context, &raw) : 0;
    }

    int copy_to_device(const halide_device_interface_t *api, void *context = nullptr) {
        if (!has_device_allocation() && raw.host) raw.set_host_dirty();
        return api->copy_to_device(context, &raw, api);
    }

    int device_malloc(const halide_device_interface_t *api, void *context = nullptr) {
        return api->device_malloc(context, &raw, api);
    }

    int device_sync(void *context = nullptr) { return raw.device_sync(context); }

    int device_free(void *context = nullptr) {
        require(device_ownership() == BufferDeviceOwnership::Allocated, "device_free is for memory that was allocated");
        require(!device_share || device_share->users == 1, "device_free would leave a copy or a crop with no memory");
        return release_device(context);
    }

    /// Lets go of its memory on a device, which copies and crops may still have.
    void device_deallocate() { release_device(nullptr); }

    int device_wrap_native(const halide_device_interface_t *api, uint64_t handle, void *context = nullptr) {
        return take_device(api->wrap_native(context, &raw, handle, api), BufferDeviceOwnership::WrappedNative);
    }

    int device_detach_native(void *context = nullptr) {
        require(device_ownership() == BufferDeviceOwnership::WrappedNative, "it wraps no native handle");
        return release_device(context);
    }

    int device_and_host_malloc(const halide_device_interface_t *api, void *context = nullptr) {
        return take_device(api->device_and_host_malloc(context, &raw, api),
                           BufferDeviceOwnership::AllocatedDeviceAndHost);
    }

    int device_and_host_free(const halide_device_interface_t *, void *context = nullptr) {
        require(device_ownership() == BufferDeviceOwnership::AllocatedDeviceAndHost,
                "device_and_host_malloc was not called");
        return release_device(context);
    }

    void crop(int d, int min, int extent) {
        require(extent >= 0 && min >= dim(d).min() && int64_t(min) + extent - 1 <= dim(d).max(),
                "a crop is outside it");
        Storage part = host_part_at(d, min);
        part.raw.dim[d].min = min;
        part.raw.dim[d].extent = extent;
        become_part(part, has_device_allocation() && raw.device_interface->device_crop(nullptr, &raw, &part.raw) == 0);
    }

    /// Takes a min and an extent for each of the first dimensions.
    void crop(const std::vector<std::pair<int, int>> &box) {
        for (int d = 0; d < int(box.size()); d++) crop(d, box[d].first, box[d].second);
    }

  protected:
    Storage() = default;
    // NOLINTNEXTLINE(bugprone-copy-constructor-mutates-argument): the first copy starts the count of sharers.
    Storage(const Storage &other) : Shape(other), host_owner(other.host_owner), device_share(other.share_device()) {}
    Storage(Storage &&other) noexcept : Shape(other) { take_memory(other); }
    ~Storage() { release_device(nullptr); }

    Storage &operator=(const Storage &other) { return this == &other ? *this : *this = Storage(other); }
    Storage &operator=(Storage &&other) noexcept {
        if (this == &other) return *this;
        release_device(nullptr);
        Shape::operator=(other);
        take_memory(other);
        return *this;
    }

    /// Takes a description whose memory on the host is the program's.
    void adopt(const halide_buffer_t &description, BufferDeviceOwnership ownership) {
        assign(description);
        if (has_device_allocation()) take_device(0, ownership);
    }

    void remove_dimension(int d, int position) {
        require(position >= dim(d).min() && position <= dim(d).max(), "a slice is outside it");
        Storage part = host_part_at(d, position);
        std::rotate(part.raw.dim + d, part.raw.dim + d + 1, part.raw.dim + dimensions());
        part.raw.dimensions--;
        become_part(part, has_device_allocation() &&
                              raw.device_interface->device_slice(nullptr, &raw, d, position, &part.raw) == 0);
    }

    /// The new dimension has one coordinate.
    void insert_dimension(int d, int position, int stride) {
        require(d >= 0 && d <= dimensions(), "it has no such dimension");
        std::vector<halide_dimension_t> shape(raw.dim, raw.dim + dimensions());
        shape.insert(shape.begin() + d, {position, 1, stride});
        set_dimensions(shape);
    }

    /// What a dimension around all the others has.
    int outer_stride() const {
        const int last = dimensions() - 1;
        return last < 0 ? 1 : int(std::min<int64_t>(int64_t(extent(last)) * stride(last), INT32_MAX));
    }

    /// Halide's buffer stops a program that reads stale values. This one fetches the newest.
    void prepare_read() const {
        if (device_dirty() && raw.host) require(copy_to_host() == 0, "its values cannot be fetched from the device");
    }

    void prepare_write() {
        if (raw.flags == halide_buffer_flag_host_dirty) return;
        prepare_read();
        raw.set_host_dirty();
    }

  private:
    /// A pipeline gives a buffer its memory on a device and tells no one, so this is made only when a copy is.
    struct DeviceShare {
        std::atomic<int> users{1};
        BufferDeviceOwnership ownership = BufferDeviceOwnership::Allocated;
        /// What a crop is a part of.
        std::shared_ptr<const void> whole;
    };

    DeviceShare *share_device() const {
        if (!has_device_allocation()) return nullptr;
        if (!device_share) device_share = new DeviceShare;
        device_share->users++;
        return device_share;
    }

    int take_device(int status, BufferDeviceOwnership ownership) {
        if (status != 0) return status;
        if (!device_share) device_share = new DeviceShare;
        device_share->ownership = ownership;
        return 0;
    }

    int release_device(void *context) {
        int status = 0;
        if (!device_share || --device_share->users == 0) {
            if (has_device_allocation() && raw.device_interface) status = free_device(context);
            delete device_share;
        }
        device_share = nullptr;
        forget_device();
        return status;
    }

    int free_device(void *context) {
        const halide_device_interface_t &api = *raw.device_interface;
        raw.set_device_dirty(false);
        switch (device_ownership()) {
        case BufferDeviceOwnership::Allocated:
            return api.device_free(context, &raw);
        case BufferDeviceOwnership::WrappedNative:
            return api.detach_native(context, &raw);
        case BufferDeviceOwnership::AllocatedDeviceAndHost:
            return api.device_and_host_free(context, &raw);
        case BufferDeviceOwnership::Cropped:
            return api.device_release_crop(context, &raw);
        case BufferDeviceOwnership::Unmanaged:
            break;
        }
        return 0;
    }

    void forget_device() {
        raw.device = 0;
        raw.device_interface = nullptr;
        raw.set_device_dirty(false);
    }

    void take_memory(Storage &other) noexcept {
        host_owner = std::move(other.host_owner);
        device_share = other.device_share;
        other.device_share = nullptr;
        other.raw.host = nullptr;
        other.forget_device();
    }

    /// The same on the host alone, but starting at a coordinate of one dimension.
    Storage host_part_at(int d, int position) const {
        Storage part;
        part.assign(raw);
        part.forget_device();
        part.host_owner = host_owner;
        if (raw.host) part.raw.host += (ptrdiff_t(position) - dim(d).min()) * stride(d) * type().bytes();
        return part;
    }

    void become_part(Storage &part, bool is_on_device) {
        if (is_on_device) {
            part.raw.flags = raw.flags;
            part.take_device(0, BufferDeviceOwnership::Cropped);
            part.device_share->whole.reset(new Storage(*this), [](const Storage *whole) { delete whole; });
        } else {
            prepare_read();
        }
        *this = std::move(part);
    }

    std::shared_ptr<void> host_owner;
    mutable DeviceShare *device_share = nullptr;
};

} // namespace Internal
} // namespace Halide::Runtime
