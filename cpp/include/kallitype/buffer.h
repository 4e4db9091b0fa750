// `Halide::Buffer`: a named `Runtime::Buffer` that all its copies share, and that an algorithm can read.
#pragma once

#include <atomic>
#include <mutex>

#include "../HalideBuffer.h"
#include "expr.h"
#include "target.h"

namespace Halide {

constexpr int AnyDims = Runtime::AnyDims;

struct JITUserContext;

namespace Internal {

/// Lends a buffer to the library for one call.
inline kallitype_loan loan_of(const Runtime::Internal::Storage &buffer) {
    auto &lent = const_cast<Runtime::Internal::Storage &>(buffer);
    const auto is_private = [](void *owner) { return static_cast<Runtime::Internal::Storage *>(owner)->is_private(); };
    return {lent.raw_buffer(), &lent, is_private, nullptr};
}

/// All of a `Buffer` that does not depend on its type.
class SharedBuffer {
  public:
    bool defined() const { return link != nullptr; }
    bool same_as(const SharedBuffer &other) const {
        return link && other.link ? link->contents == other.link->contents : link == other.link;
    }
    const std::string &name() const { return contents().name; }
    void set_name(const std::string &name) { contents().name = name; }

    /// The library's handle for it, which is made when it is first wanted.
    const kallitype_buffer *raw() const {
        if (!link) return nullptr;
        std::call_once(link->is_lent, [&] {
            const auto is_private = [](void *owner) { return (*static_cast<Owner *>(owner))->buffer.is_private(); };
            const auto release = [](void *owner) { delete static_cast<Owner *>(owner); };
            const kallitype_loan loan = {contents().buffer.raw_buffer(), new Owner(link->contents), is_private,
                                         release};
            link->lent = ask<Handle<kallitype_buffer>>(kallitype_lend_buffer, loan, name());
        });
        return link->lent.raw();
    }

    /// What stands for it in expressions.
    Handle<kallitype_parameter> input(Here here) const {
        return call<Handle<kallitype_parameter>>(here, kallitype_buffer_input, raw());
    }

    kallitype_loan loan() const { return link ? loan_of(contents().buffer) : kallitype_loan{}; }

  protected:
    SharedBuffer() = default;
    SharedBuffer(Runtime::Buffer<> buffer, const std::string &name) : link(std::make_shared<Link>()) {
        static std::atomic<int> unnamed_count;
        link->contents = std::make_shared<Contents>(
            Contents{std::move(buffer), name.empty() ? "b" + std::to_string(unnamed_count++) : name});
    }

    /// One that the library gives: either the program's own again, or one that a run on `target` has made.
    SharedBuffer(const kallitype_buffer *given, const Target &target) {
        if (!given) return;
        if (auto *owner = static_cast<Owner *>(ask<void *>(kallitype_buffer_owner, given))) {
            link = std::make_shared<Link>();
            link->contents = *owner;
            return;
        }
        const std::vector<halide_dimension_t> shape(ask<int>(kallitype_buffer_rank, given));
        Runtime::Buffer<> buffer(halide_type_t(), nullptr, shape);
        call({}, kallitype_describe_buffer, given, target, buffer.raw_buffer());
        buffer.keep_alive(std::make_shared<Handle<kallitype_buffer>>(given));
        *this = SharedBuffer(std::move(buffer), ask<std::string>(kallitype_buffer_name, given));
    }

    struct Contents {
        Runtime::Buffer<> buffer;
        std::string name;
    };

    Contents &contents() const {
        if (!link) refuse({}, "an undefined Buffer is used; make it from sizes, or from memory");
        return *link->contents;
    }

  private:
    using Owner = std::shared_ptr<Contents>;

    /// The library's handle owns the contents too, so it cannot be a part of them.
    struct Link {
        Owner contents;
        Handle<kallitype_buffer> lent;
        std::once_flag is_lent;
    };

    std::shared_ptr<Link> link;
};

template <typename... Values> constexpr bool ends_in_name = false;
template <typename Last> constexpr bool ends_in_name<Last> = std::is_convertible_v<Last, std::string>;
template <typename First, typename Second, typename... Rest>
constexpr bool ends_in_name<First, Second, Rest...> = ends_in_name<Second, Rest...>;

/// Some sizes, and then perhaps a name.
struct NamedSizes {
    template <typename... Values> explicit NamedSizes(const Values &...values) { (add(values), ...); }

    void add(int size) { sizes.push_back(size); }
    void add(const std::string &last) { name = last; }

    std::vector<int> sizes;
    std::string name;
};

template <typename... Values>
using IfNamedSizes =
    std::enable_if_t<(0 + ... + int(!std::is_convertible_v<Values, int>)) == int(ends_in_name<Values...>)>;

} // namespace Internal

template <typename T = void, int Dims = AnyDims> class Buffer : public Internal::SharedBuffer {
    using Inner = Runtime::Buffer<T, Dims>;
    using Here = Internal::Here;
    using Bytes = std::conditional_t<std::is_const_v<T>, const void, void>;

  public:
    using ElemType = T;
    template <typename Other> using Holding = Buffer<Other, Dims>;
    static constexpr bool has_static_halide_type = Inner::has_static_halide_type;
    static constexpr bool has_static_dimensions = Inner::has_static_dimensions;
    static constexpr halide_type_t static_halide_type() { return Inner::static_halide_type(); }
    static constexpr int static_dimensions() { return Dims; }

    Buffer() = default;

    /// These are as those of `Runtime::Buffer`, and can take a name last.
    explicit Buffer(int first, const std::string &name = "") : Buffer(Inner(first), name) {}
    template <typename... Rest, typename = Internal::IfNamedSizes<Rest...>>
    explicit Buffer(int first, int second, Rest... rest)
        : Buffer(Inner::static_halide_type(), Internal::NamedSizes(first, second, rest...)) {}
    template <typename... Rest, typename = Internal::IfNamedSizes<Rest...>>
    explicit Buffer(Type type, int first, Rest... rest) : Buffer(type, Internal::NamedSizes(first, rest...)) {}
    explicit Buffer(const std::vector<int> &sizes, const std::string &name = "") : Buffer(Inner(sizes), name) {}
    explicit Buffer(Type type, const std::vector<int> &sizes, const std::string &name = "")
        : Buffer(Inner(type, sizes), name) {}
    explicit Buffer(const std::vector<int> &sizes, const std::vector<int> &order, const std::string &name = "")
        : Buffer(Inner(sizes, order), name) {}
    explicit Buffer(Type type, const std::vector<int> &sizes, const std::vector<int> &order,
                    const std::string &name = "")
        : Buffer(Inner(type, sizes, order), name) {}
    template <typename... Rest, typename = Internal::IfNamedSizes<Rest...>>
    explicit Buffer(T *data, int first, Rest... rest)
        : Buffer(data, Internal::NamedSizes(first, rest...).sizes, Internal::NamedSizes(rest...).name) {}
    template <typename... Rest, typename = Internal::IfNamedSizes<Rest...>>
    explicit Buffer(Type type, Bytes *data, int first, Rest... rest)
        : Buffer(type, data, Internal::NamedSizes(first, rest...).sizes, Internal::NamedSizes(rest...).name) {}
    explicit Buffer(T *data, const std::vector<int> &sizes, const std::string &name = "")
        : Buffer(Inner(data, sizes), name) {}
    explicit Buffer(Type type, Bytes *data, const std::vector<int> &sizes, const std::string &name = "")
        : Buffer(Inner(type, data, sizes), name) {}
    explicit Buffer(T *data, int rank, const halide_dimension_t *shape, const std::string &name = "")
        : Buffer(Inner(data, rank, shape), name) {}
    explicit Buffer(Type type, Bytes *data, int rank, const halide_dimension_t *shape, const std::string &name = "")
        : Buffer(Inner(type, data, rank, shape), name) {}
    template <typename Array, size_t N>
    explicit Buffer(Array (&values)[N], const std::string &name = "") : Buffer(Inner(values), name) {}
    explicit Buffer(const halide_buffer_t &description, const std::string &name = "")
        : Buffer(Inner(description), name) {}

    template <typename T2, int D2, int S2>
    Buffer(Runtime::Buffer<T2, D2, S2> &&buffer, const std::string &name = "")
        : SharedBuffer(untyped(std::move(buffer)), name) {}
    template <typename T2, int D2> Buffer(const Buffer<T2, D2> &other, Here here = Here::now()) : SharedBuffer(other) {
        assert_can_convert_from(other, here);
    }
    explicit Buffer(const kallitype_buffer *given, const Target &target) : SharedBuffer(given, target) {}

    template <typename T2, int D2> static bool can_convert_from(const Buffer<T2, D2> &other) {
        return !other.defined() || Inner::can_convert_from(*other.get());
    }

    template <typename T2, int D2>
    static void assert_can_convert_from(const Buffer<T2, D2> &other, Here here = Here::now()) {
        if (can_convert_from(other)) return;
        std::ostringstream message;
        message << other.name() << " holds " << other.type() << " in " << other.dimensions()
                << " dimensions, so cannot be a Buffer of "
                << (has_static_halide_type ? Type(static_halide_type()) : other.type()) << " in "
                << (has_static_dimensions ? Dims : other.dimensions());
        Internal::refuse(here, message.str());
    }

    template <typename T2, int D2 = Dims> Buffer<T2, D2> as() const { return *this; }

    static Buffer make_scalar(const std::string &name = "") { return {Inner::make_scalar(), name}; }
    static Buffer make_scalar(T *data, const std::string &name = "") { return {Inner::make_scalar(data), name}; }
    static Buffer<> make_scalar(Type type, const std::string &name = "") {
        return {Runtime::Buffer<>::make_scalar(type), name};
    }
    static Buffer make_interleaved(int width, int height, int channels, const std::string &name = "") {
        return {Inner::make_interleaved(width, height, channels), name};
    }
    static Buffer make_interleaved(Type type, int width, int height, int channels, const std::string &name = "") {
        return {Inner::make_interleaved(type, width, height, channels), name};
    }
    static Buffer make_interleaved(T *data, int width, int height, int channels, const std::string &name = "") {
        return {Inner::make_interleaved(data, width, height, channels), name};
    }
    static Buffer make_interleaved(Type type, T *data, int width, int height, int channels,
                                   const std::string &name = "") {
        return {Inner::make_interleaved(type, data, width, height, channels), name};
    }

    template <typename Other>
    static Buffer make_with_shape_of(const Other &other, void *(*allocate_fn)(size_t) = nullptr,
                                     void (*deallocate_fn)(void *) = nullptr, const std::string &name = "") {
        return {Inner::make_with_shape_of(inner_of(other), allocate_fn, deallocate_fn), name};
    }

    Inner *get() { return &inner(); }
    const Inner *get() const { return &inner(); }
    Type type() const { return inner().type(); }

/// A method of the shared `Runtime::Buffer`.
#define KALLITYPE_FORWARD(method) \
    template <typename... Arguments> decltype(auto) method(Arguments &&...arguments) const { \
        return inner().method(std::forward<Arguments>(arguments)...); \
    }
/// The same for one that can also be given a list in braces.
#define KALLITYPE_FORWARD_LIST(method, Item) \
    KALLITYPE_FORWARD(method) \
    decltype(auto) method(std::initializer_list<Item> list) const { return inner().method(std::vector<Item>(list)); }
    using MinAndExtent = std::pair<int, int>;

    // clang-format off
    KALLITYPE_FORWARD(dimensions) KALLITYPE_FORWARD(dim) KALLITYPE_FORWARD(min) KALLITYPE_FORWARD(extent)
    KALLITYPE_FORWARD(stride) KALLITYPE_FORWARD(width) KALLITYPE_FORWARD(height) KALLITYPE_FORWARD(channels)
    KALLITYPE_FORWARD(left) KALLITYPE_FORWARD(right) KALLITYPE_FORWARD(top) KALLITYPE_FORWARD(bottom)
    KALLITYPE_FORWARD(number_of_elements) KALLITYPE_FORWARD(size_in_bytes) KALLITYPE_FORWARD(is_bounds_query)
    KALLITYPE_FORWARD(raw_buffer) KALLITYPE_FORWARD(data) KALLITYPE_FORWARD(begin) KALLITYPE_FORWARD(end)
    KALLITYPE_FORWARD(all_equal) KALLITYPE_FORWARD(allocate) KALLITYPE_FORWARD(deallocate)
    KALLITYPE_FORWARD(owns_host_memory)

    KALLITYPE_FORWARD_LIST(contains, int) KALLITYPE_FORWARD_LIST(set_min, int) KALLITYPE_FORWARD_LIST(translate, int)
    KALLITYPE_FORWARD_LIST(translated, int) KALLITYPE_FORWARD_LIST(transpose, int)
    KALLITYPE_FORWARD_LIST(transposed, int) KALLITYPE_FORWARD_LIST(crop, MinAndExtent)
    KALLITYPE_FORWARD_LIST(cropped, MinAndExtent) KALLITYPE_FORWARD(slice) KALLITYPE_FORWARD(sliced)
    KALLITYPE_FORWARD(embed) KALLITYPE_FORWARD(embedded) KALLITYPE_FORWARD(add_dimension)
    KALLITYPE_FORWARD(add_dimension_with_stride)

    KALLITYPE_FORWARD(host_dirty) KALLITYPE_FORWARD(device_dirty) KALLITYPE_FORWARD(set_host_dirty)
    KALLITYPE_FORWARD(set_device_dirty) KALLITYPE_FORWARD(has_device_allocation) KALLITYPE_FORWARD(copy_to_host)
    KALLITYPE_FORWARD(device_sync) KALLITYPE_FORWARD(device_free) KALLITYPE_FORWARD(device_deallocate)
    KALLITYPE_FORWARD(device_detach_native)
    // clang-format on
#undef KALLITYPE_FORWARD
#undef KALLITYPE_FORWARD_LIST

                                                                Buffer<std::remove_const_t<T>, Dims> copy() const {
        return inner().copy();
    }
    Buffer<std::remove_const_t<T>, Dims> copy_to_interleaved() const { return inner().copy_to_interleaved(); }
    Buffer<std::remove_const_t<T>, Dims> copy_to_planar() const { return inner().copy_to_planar(); }
    template <typename Other> void copy_from(const Other &source) { inner().copy_from(inner_of(source)); }

    template <typename Value> Buffer &fill(Value &&value) {
        inner().fill(std::forward<Value>(value));
        return *this;
    }
    template <typename Visit, typename... Others> Buffer &for_each_value(Visit &&visit, Others &&...others) {
        inner().for_each_value(visit, others...);
        return *this;
    }
    template <typename Visit, typename... Others>
    const Buffer &for_each_value(Visit &&visit, Others &&...others) const {
        get()->for_each_value(visit, others...);
        return *this;
    }
    template <typename Visit> Buffer &for_each_element(Visit &&visit) {
        inner().for_each_element(visit);
        return *this;
    }
    template <typename Visit> const Buffer &for_each_element(Visit &&visit) const {
        inner().for_each_element(visit);
        return *this;
    }

    int copy_to_device(const Target &target = get_jit_target_from_environment(), JITUserContext *context = nullptr) {
        return copy_to_device(DeviceAPI::Default_GPU, target, context);
    }
    int copy_to_device(DeviceAPI api, const Target &target = get_jit_target_from_environment(),
                       JITUserContext *context = nullptr) {
        return inner().copy_to_device(interface_for(api, target), context);
    }
    int device_malloc(const Target &target = get_jit_target_from_environment(), JITUserContext *context = nullptr) {
        return device_malloc(DeviceAPI::Default_GPU, target, context);
    }
    int device_malloc(DeviceAPI api, const Target &target = get_jit_target_from_environment(),
                      JITUserContext *context = nullptr) {
        return inner().device_malloc(interface_for(api, target), context);
    }
    int device_wrap_native(DeviceAPI api, uint64_t handle, const Target &target = get_jit_target_from_environment(),
                           JITUserContext *context = nullptr) {
        return inner().device_wrap_native(interface_for(api, target), handle, context);
    }

    /// With numbers, an element.
    template <typename... Ints, typename = Runtime::Internal::IfInts<Ints...>> auto &operator()(Ints... point) {
        return inner()(point...);
    }
    template <typename... Ints, typename = Runtime::Internal::IfInts<Ints...>> auto &operator()(Ints... point) const {
        return (*get())(point...);
    }
    auto &operator()(const int *point) { return inner()(point); }
    auto &operator()(const int *point) const { return (*get())(point); }

    /// With any Expr, a read in an algorithm.
    template <typename First, typename... Rest, std::enable_if_t<!Runtime::Internal::are_ints<First, Rest...>, int> = 0,
              typename = Internal::IfExprs<First, Rest...>>
    Expr operator()(const First &first, const Rest &...rest) const {
        return (*this)(Internal::exprs(first, rest...), Here());
    }
    Expr operator()(const std::vector<Expr> &point, Here here = Here::now()) const {
        return Internal::call<Expr>(here, kallitype_input_at, input(here), point);
    }

  private:
    Buffer(Type type, const Internal::NamedSizes &given) : Buffer(Inner(type, given.sizes), given.name) {}

    /// Only the type of the handle says whether the elements are constants.
    static Runtime::Buffer<> untyped(Inner buffer) {
        return std::move(static_cast<Runtime::Buffer<> &>(static_cast<Runtime::Internal::Storage &>(buffer)));
    }

    Inner &inner() const { return static_cast<Inner &>(static_cast<Runtime::Internal::Storage &>(contents().buffer)); }

    template <typename Other> static const auto &inner_of(const Other &other) {
        if constexpr (std::is_base_of_v<SharedBuffer, Other>) {
            return *other.get();
        } else {
            return other;
        }
    }

    static const halide_device_interface_t *interface_for(DeviceAPI api, const Target &target) {
        return static_cast<const halide_device_interface_t *>(
            Internal::ask<void *>(kallitype_device_interface, api, target));
    }
};

} // namespace Halide
