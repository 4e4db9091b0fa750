// The typed face of a buffer. It adds no data to `Storage`, so one buffer can be seen under several types.
#pragma once

#include "storage.h"
#include "traversal.h"

namespace Halide::Runtime {

constexpr int AnyDims = -1;

namespace Internal {

template <typename... Values> constexpr bool are_ints = ((std::is_convertible_v<Values, int>) && ...);

template <typename... Values> using IfInts = std::enable_if_t<are_ints<Values...>>;

} // namespace Internal

/// `T` may be `void`, and `Dims` may be `AnyDims`; the type or the rank is then known only when the program runs.
template <typename T = void, int Dims = AnyDims, int InClassDimStorage = (Dims == AnyDims ? 4 : std::max(Dims, 1))>
class Buffer : public Internal::Storage {
    template <typename, int, int> friend class Buffer;

    static constexpr bool is_void = std::is_void_v<T>;
    using Mutable = std::remove_const_t<T>;
    template <typename Other> using AsConstAsT = std::conditional_t<std::is_const_v<T>, const Other, Other>;
    /// A handle takes 64 bits on every machine.
    using Stored = std::conditional_t<std::is_pointer_v<T>, AsConstAsT<uint64_t>,
                                      std::conditional_t<is_void, AsConstAsT<uint8_t>, T>>;
    static constexpr int OneMore = Dims == AnyDims ? AnyDims : Dims + 1;
    static constexpr int OneFewer = Dims == AnyDims ? AnyDims : Dims - 1;

  public:
    using ElemType = T;
    template <typename Other> using Holding = Buffer<Other, Dims>;
    using not_void_T = std::conditional_t<is_void, AsConstAsT<uint8_t>, T>;
    using Dimension = Internal::Dimension;

    static constexpr bool has_static_halide_type = !is_void;
    static constexpr bool has_static_dimensions = Dims != AnyDims;
    static constexpr halide_type_t static_halide_type() { return halide_type_of<std::remove_cv_t<not_void_T>>(); }
    static constexpr int static_dimensions() { return Dims; }

    Buffer() {
        raw.type = static_halide_type();
        set_rank(std::max(Dims, 0));
    }

    /// These allocate, unless all the sizes are zero. Dimension 0 is innermost, or else the first of `order` is.
    explicit Buffer(int first) : Buffer(std::vector<int>{first}) {}
    template <typename... Ints, typename = Internal::IfInts<Ints...>>
    Buffer(int first, int second, Ints... rest) : Buffer(std::vector<int>{first, second, int(rest)...}) {}
    template <typename... Ints, typename = Internal::IfInts<Ints...>>
    Buffer(halide_type_t type, int first, Ints... rest) : Buffer(type, std::vector<int>{first, int(rest)...}) {}
    Buffer(const std::vector<int> &sizes) : Buffer(known_type(), sizes) {}
    Buffer(const std::vector<int> &sizes, const std::vector<int> &order) : Buffer(known_type(), sizes, order) {}
    Buffer(halide_type_t type, const std::vector<int> &sizes) : Buffer(type, sizes, first_numbers(int(sizes.size()))) {}
    Buffer(halide_type_t type, const std::vector<int> &sizes, const std::vector<int> &order)
        : Buffer(type, nullptr, sizes) {
        set_dense_strides(order);
        if (sizes.empty() || std::any_of(sizes.begin(), sizes.end(), [](int size) { return size != 0; })) allocate();
    }

    /// These use the program's memory, which must outlive them. With null, the buffer is only a shape.
    template <typename... Ints, typename = Internal::IfInts<Ints...>>
    explicit Buffer(T *data, int first, Ints... rest) : Buffer(data, std::vector<int>{first, int(rest)...}) {}
    template <typename... Ints, typename = Internal::IfInts<Ints...>>
    explicit Buffer(halide_type_t type, AsConstAsT<void> *data, int first, Ints... rest)
        : Buffer(type, data, std::vector<int>{first, int(rest)...}) {}
    explicit Buffer(T *data, const std::vector<int> &sizes) : Buffer(known_type(), data, sizes) {}
    explicit Buffer(halide_type_t type, AsConstAsT<void> *data, const std::vector<int> &sizes) {
        describe(type, data, int(sizes.size()));
        for (int d = 0; d < dimensions(); d++) raw.dim[d].extent = sizes[d];
        set_dense_strides(first_numbers(dimensions()));
    }
    explicit Buffer(T *data, int rank, const halide_dimension_t *shape) : Buffer(known_type(), data, rank, shape) {}
    explicit Buffer(T *data, const std::vector<halide_dimension_t> &shape) : Buffer(known_type(), data, shape) {}
    explicit Buffer(halide_type_t type, AsConstAsT<void> *data, const std::vector<halide_dimension_t> &shape)
        : Buffer(type, data, int(shape.size()), shape.data()) {}
    explicit Buffer(halide_type_t type, AsConstAsT<void> *data, int rank, const halide_dimension_t *shape) {
        describe(type, data, rank);
        std::copy_n(shape, rank, raw.dim);
    }

    /// The last index of the array is dimension 0.
    template <typename Array, size_t N>
    explicit Buffer(Array (&values)[N])
        : Buffer(halide_type_of<std::remove_cv_t<std::remove_all_extents_t<Array>>>(), values,
                 sizes_of<Array[N]>(std::make_index_sequence<std::rank_v<Array[N]>>())) {}

    explicit Buffer(const halide_buffer_t &description,
                    BufferDeviceOwnership ownership = BufferDeviceOwnership::Unmanaged) {
        adopt(description, ownership);
        assert_can_convert_from(*this);
    }

    /// These share the memory of the other buffer.
    template <typename T2, int D2, int S2> Buffer(const Buffer<T2, D2, S2> &other) : Storage(checked(other)) {}
    template <typename T2, int D2, int S2> Buffer(Buffer<T2, D2, S2> &&other) : Storage(std::move(checked(other))) {}

    template <typename T2, int D2, int S2> static bool can_convert_from(const Buffer<T2, D2, S2> &other) {
        static_assert(std::is_const_v<T> || !std::is_const_v<T2>,
                      "a buffer of constants cannot become one of variables");
        static_assert(is_void || std::is_void_v<T2> || std::is_same_v<Mutable, std::remove_const_t<T2>>,
                      "the types differ");
        static_assert(Dims == AnyDims || D2 == AnyDims || Dims == D2, "the numbers of dimensions differ");
        return (is_void || other.type() == static_halide_type()) && (Dims == AnyDims || other.dimensions() == Dims);
    }

    template <typename T2, int D2, int S2> static void assert_can_convert_from(const Buffer<T2, D2, S2> &other) {
        Internal::require(can_convert_from(other), "it has another type or number of dimensions than it is used with");
    }

    template <typename T2, int D2 = Dims> Buffer<T2, D2, InClassDimStorage> &as() & { return seen_as<T2, D2>(); }
    template <typename T2, int D2 = Dims> const Buffer<T2, D2, InClassDimStorage> &as() const & {
        return seen_as<T2, D2>();
    }
    template <typename T2, int D2 = Dims> Buffer<T2, D2, InClassDimStorage> as() && { return std::move(*this); }
    Buffer<const T, Dims, InClassDimStorage> &as_const() & { return as<const T>(); }
    const Buffer<const T, Dims, InClassDimStorage> &as_const() const & { return as<const T>(); }
    Buffer<const T, Dims, InClassDimStorage> as_const() && { return std::move(*this); }

    /// A buffer can be passed where a reference to one with a looser type is wanted.
    template <typename Looser,
              typename = std::enable_if_t<!std::is_same_v<Looser, T> && (std::is_same_v<Looser, const T> ||
                                                                         std::is_same_v<Looser, AsConstAsT<void>>)>>
    operator Buffer<Looser, Dims, InClassDimStorage> &() & {
        return as<Looser>();
    }

    operator halide_buffer_t *() { return &raw; }

    static Buffer make_scalar() { return Buffer(std::vector<int>()); }
    static Buffer make_scalar(T *data) { return Buffer(data, std::vector<int>()); }
    static Buffer<AsConstAsT<void>, Dims, InClassDimStorage> make_scalar(halide_type_t type) {
        return {type, std::vector<int>()};
    }

    /// The channels, which are dimension 2, are innermost.
    static Buffer make_interleaved(int width, int height, int channels) {
        return make_interleaved(known_type(), width, height, channels);
    }
    static Buffer make_interleaved(halide_type_t type, int width, int height, int channels) {
        return Buffer(type, {width, height, channels}, {2, 0, 1});
    }
    static Buffer make_interleaved(T *data, int width, int height, int channels) {
        return make_interleaved(known_type(), data, width, height, channels);
    }
    static Buffer make_interleaved(halide_type_t type, T *data, int width, int height, int channels) {
        Buffer buffer(type, data, width, height, channels);
        buffer.set_dense_strides({2, 0, 1});
        return buffer;
    }

    /// New memory with the same coordinates and order of dimensions, and no gaps.
    template <typename T2, int D2, int S2>
    static Buffer make_with_shape_of(const Buffer<T2, D2, S2> &other, void *(*allocate_fn)(size_t) = nullptr,
                                     void (*deallocate_fn)(void *) = nullptr) {
        return blank(is_void ? other.type() : static_halide_type(), other, other.storage_order(), allocate_fn,
                     deallocate_fn);
    }

    Buffer<Mutable, Dims, InClassDimStorage> copy(void *(*allocate_fn)(size_t) = nullptr,
                                                  void (*deallocate_fn)(void *) = nullptr) const {
        return copy_in_order(storage_order(), allocate_fn, deallocate_fn);
    }
    Buffer<Mutable, Dims, InClassDimStorage> copy_to_interleaved(void *(*allocate_fn)(size_t) = nullptr,
                                                                 void (*deallocate_fn)(void *) = nullptr) const {
        return copy_in_order({2, 0, 1}, allocate_fn, deallocate_fn);
    }
    Buffer<Mutable, Dims, InClassDimStorage> copy_to_planar(void *(*allocate_fn)(size_t) = nullptr,
                                                            void (*deallocate_fn)(void *) = nullptr) const {
        return copy_in_order(first_numbers(dimensions()), allocate_fn, deallocate_fn);
    }

    /// Copies the elements whose coordinates are in both.
    template <typename T2, int D2, int S2> void copy_from(Buffer<T2, D2, S2> source) {
        static_assert(!std::is_const_v<T>, "a buffer of constants cannot be written");
        Buffer<const T, Dims>::assert_can_convert_from(source);
        Internal::require(source.type() == type() && source.dimensions() == dimensions(),
                          "copy_from needs the same type and rank");
        prepare_write();
        source.prepare_read();
        Buffer target(*this);
        for (int d = 0; d < dimensions(); d++) {
            const int first = std::max(dim(d).min(), source.dim(d).min());
            const int last = std::min(dim(d).max(), source.dim(d).max());
            if (last < first) return;
            target.crop(d, first, last - first + 1);
            source.crop(d, first, last - first + 1);
        }
        Internal::copy_elements(target.raw, source.raw);
    }

    void reset() { *this = Buffer(); }

    /// These share the memory of this buffer, under another shape.
    Buffer alias() const { return *this; }
    Buffer cropped(int d, int min, int extent) const {
        return changed([&](Buffer &copy) { copy.crop(d, min, extent); });
    }
    Buffer cropped(const std::vector<std::pair<int, int>> &box) const {
        return changed([&](Buffer &copy) { copy.crop(box); });
    }
    Buffer translated(int d, int delta) const {
        return changed([&](Buffer &copy) { copy.translate(d, delta); });
    }
    Buffer translated(const std::vector<int> &deltas) const {
        return changed([&](Buffer &copy) { copy.translate(deltas); });
    }
    Buffer transposed(int a, int b) const {
        return changed([&](Buffer &copy) { copy.transpose(a, b); });
    }
    Buffer transposed(const std::vector<int> &places) const {
        return changed([&](Buffer &copy) { copy.transpose(places); });
    }

    Buffer<T, OneFewer> sliced(int d) const { return sliced(d, dim(d).min()); }
    Buffer<T, OneFewer> sliced(int d, int position) const {
        Buffer<T> part(*this);
        part.slice(d, position);
        return part;
    }

    Buffer<T, OneMore> embedded(int d, int position = 0) const {
        Buffer<T> larger(*this);
        larger.embed(d, position);
        return larger;
    }

    /// These change the number of dimensions in place, which `Dims` must leave open.
    void slice(int d) { slice(d, dim(d).min()); }
    void slice(int d, int position) { with_open_rank().remove_dimension(d, position); }
    void embed(int d, int position = 0) { with_open_rank().insert_dimension(d, position, outer_stride()); }
    void add_dimension() { embed(dimensions()); }
    void add_dimension_with_stride(int stride) { with_open_rank().insert_dimension(dimensions(), 0, stride); }

    /// The element at the least coordinates.
    T *data() const {
        prepare_read();
        return reinterpret_cast<T *>(raw.host);
    }

    /// The lowest address of any element, and the end of the highest.
    T *begin() const { return reinterpret_cast<T *>(const_cast<Mutable *>(data()) ? raw.begin() : nullptr); }
    T *end() const {
        return reinterpret_cast<T *>(const_cast<Mutable *>(data()) ? raw.begin() + size_in_bytes() : nullptr);
    }

    /// Coordinates that are left out are the least ones.
    template <typename... Ints, typename = Internal::IfInts<Ints...>>
    const not_void_T &operator()(Ints... point) const {
        prepare_read();
        return element_at(std::array<int, sizeof...(Ints)>{int(point)...}.data(), int(sizeof...(Ints)));
    }
    template <typename... Ints, typename = Internal::IfInts<Ints...>> not_void_T &operator()(Ints... point) {
        prepare_access();
        return element_at(std::array<int, sizeof...(Ints)>{int(point)...}.data(), int(sizeof...(Ints)));
    }
    const not_void_T &operator()(const int *point) const {
        prepare_read();
        return element_at(point, dimensions());
    }
    not_void_T &operator()(const int *point) {
        prepare_access();
        return element_at(point, dimensions());
    }

    bool all_equal(not_void_T wanted) const {
        bool is_so = true;
        for_each_value([&](const not_void_T &value) { is_so = is_so && value == wanted; });
        return is_so;
    }

    Buffer &fill(not_void_T value) {
        return for_each_value([value](not_void_T &element) { element = value; });
    }

    /// `value_at` takes coordinates, as the function of `for_each_element` does.
    template <typename Function, typename = std::enable_if_t<!std::is_convertible_v<Function, not_void_T>>>
    Buffer &fill(Function &&value_at) {
        const auto set = [&](auto... point) -> decltype(void(value_at(point...))) {
            (*this)(point...) = value_at(point...);
        };
        return for_each_element(set);
    }

    /// Calls `visit` with a reference to each element, and to those of any `others` at the same coordinates.
    template <typename Visit, typename... Others>
    const Buffer &for_each_value(Visit &&visit, Others &&...others) const {
        Internal::visit_values(visit, {&raw, others.raw_buffer()...}, first_element(*this), first_element(others)...);
        return *this;
    }
    template <typename Visit, typename... Others> Buffer &for_each_value(Visit &&visit, Others &&...others) {
        Internal::visit_values(visit, {&raw, others.raw_buffer()...}, first_element(*this), first_element(others)...);
        return *this;
    }

    /// Calls `visit` with the coordinates of each element: some `int`s, or a pointer to all.
    template <typename Visit> const Buffer &for_each_element(Visit &&visit) const {
        Internal::visit_elements(raw, visit);
        return *this;
    }
    template <typename Visit> Buffer &for_each_element(Visit &&visit) {
        Internal::visit_elements(raw, visit);
        return *this;
    }

  private:
    static constexpr halide_type_t known_type() {
        static_assert(!is_void, "a Buffer<void> must be given its type");
        return static_halide_type();
    }

    template <typename Array, size_t... D> static std::vector<int> sizes_of(std::index_sequence<D...>) {
        return {int(std::extent_v<Array, sizeof...(D) - 1 - D>)...};
    }

    template <typename Other> static Other &checked(Other &other) {
        assert_can_convert_from(other);
        return other; // NOLINT(bugprone-return-const-ref-from-parameter): only a constructor's initialiser uses it.
    }

    void describe(halide_type_t type, const void *data, int rank) {
        raw.type = type;
        raw.host = static_cast<uint8_t *>(const_cast<void *>(data));
        set_rank(rank);
        assert_can_convert_from(*this);
    }

    template <typename T2, int D2> Buffer<T2, D2, InClassDimStorage> &seen_as() const {
        Buffer<T2, D2, InClassDimStorage>::assert_can_convert_from(*this);
        return static_cast<Buffer<T2, D2, InClassDimStorage> &>(
            const_cast<Storage &>(static_cast<const Storage &>(*this)));
    }

    static Buffer blank(halide_type_t type, const Shape &like, const std::vector<int> &order,
                        void *(*allocate_fn)(size_t), void (*deallocate_fn)(void *)) {
        Buffer buffer(type, nullptr, like.dimensions(), like.raw_buffer()->dim);
        buffer.set_dense_strides(order);
        buffer.allocate(allocate_fn, deallocate_fn);
        return buffer;
    }

    Buffer<Mutable, Dims, InClassDimStorage> copy_in_order(const std::vector<int> &order, void *(*allocate_fn)(size_t),
                                                           void (*deallocate_fn)(void *)) const {
        auto result = Buffer<Mutable, Dims, InClassDimStorage>::blank(type(), *this, order, allocate_fn, deallocate_fn);
        prepare_read();
        result.copy_from(*this);
        return result;
    }

    template <typename Change> Buffer changed(Change change) const {
        Buffer copy(*this);
        change(copy);
        return copy;
    }

    Buffer &with_open_rank() {
        static_assert(Dims == AnyDims, "the number of dimensions is part of this buffer's type");
        return *this;
    }

    void prepare_access() {
        if constexpr (std::is_const_v<T>) {
            prepare_read();
        } else {
            prepare_write();
        }
    }

    not_void_T &element_at(const int *point, int count) const {
        static_assert(!is_void, "the elements of a Buffer<void> have no type; use as<T>()");
        return reinterpret_cast<not_void_T &>(reinterpret_cast<Stored *>(raw.host)[offset_of(point, count)]);
    }

    /// Whoever has a variable buffer may write to it.
    template <typename Other> static auto *first_element(Other &other) {
        if constexpr (!std::is_const_v<Other> && !std::is_const_v<typename Other::ElemType>) {
            other.data();
            other.set_host_dirty();
        }
        return other.data();
    }
};

} // namespace Halide::Runtime
