// A `halide_buffer_t` that owns its list of dimensions, and all that can be asked of it.
#pragma once

#include <algorithm>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "../../HalideRuntime.h"

namespace Halide::Runtime::Internal {

/// This header is also for programs that have no exceptions, so a misuse ends the program.
inline void require(bool holds, const char *fault) {
    if (holds) return;
    std::fprintf(stderr, "Halide::Runtime::Buffer: %s\n", fault);
    std::abort();
}

/// One dimension of a buffer. A range-based `for` goes through its coordinates.
class Dimension {
  public:
    explicit Dimension(const halide_dimension_t &dimension) : raw(dimension) {}

    int min() const { return raw.min; }
    int extent() const { return raw.extent; }
    int stride() const { return raw.stride; }
    int max() const { return raw.min + raw.extent - 1; }

    struct iterator {
        int coordinate;

        int operator*() const { return coordinate; }
        bool operator!=(const iterator &other) const { return coordinate != other.coordinate; }
        iterator &operator++() {
            coordinate++;
            return *this;
        }
    };

    iterator begin() const { return {min()}; }
    iterator end() const { return {min() + extent()}; }

  private:
    const halide_dimension_t &raw;
};

class Shape {
  public:
    halide_type_t type() const { return raw.type; }
    int dimensions() const { return raw.dimensions; }

    Dimension dim(int d) const { return Dimension(raw_dim(d)); }
    int min(int d) const { return dim(d).min(); }
    int extent(int d) const { return dim(d).extent(); }
    int stride(int d) const { return dim(d).stride(); }

    int width() const { return dimensions() > 0 ? extent(0) : 1; }
    int height() const { return dimensions() > 1 ? extent(1) : 1; }
    int channels() const { return dimensions() > 2 ? extent(2) : 1; }
    int left() const { return dim(0).min(); }
    int right() const { return dim(0).max(); }
    int top() const { return dim(1).min(); }
    int bottom() const { return dim(1).max(); }

    size_t number_of_elements() const { return raw.number_of_elements(); }
    size_t size_in_bytes() const { return number_of_elements() == 0 ? 0 : raw.size_in_bytes(); }
    bool is_bounds_query() const { return raw.is_bounds_query(); }

    bool contains(const std::vector<int> &point) const {
        for (int d = 0; d < int(point.size()); d++)
            if (point[d] < dim(d).min() || point[d] > dim(d).max()) return false;
        return true;
    }
    template <typename... Ints> bool contains(Ints... point) const { return contains(std::vector<int>{int(point)...}); }

    void translate(int d, int delta) { raw_dim(d).min += delta; }
    void translate(const std::vector<int> &deltas) {
        for (int d = 0; d < int(deltas.size()); d++) translate(d, deltas[d]);
    }

    void set_min(const std::vector<int> &mins) {
        for (int d = 0; d < int(mins.size()); d++) raw_dim(d).min = mins[d];
    }
    template <typename... Ints> void set_min(Ints... mins) { set_min(std::vector<int>{int(mins)...}); }

    void transpose(int a, int b) { std::swap(raw_dim(a), raw_dim(b)); }

    /// Moves each dimension `d` to `places[d]`.
    void transpose(const std::vector<int> &places) {
        require_order(places);
        const std::vector<halide_dimension_t> old(raw.dim, raw.dim + dimensions());
        for (int d = 0; d < dimensions(); d++) raw.dim[places[d]] = old[d];
    }

    halide_buffer_t *raw_buffer() { return &raw; }
    const halide_buffer_t *raw_buffer() const { return &raw; }

  protected:
    Shape() = default;
    Shape(const Shape &other) { assign(other.raw); }
    Shape &operator=(const Shape &other) {
        if (this != &other) assign(other.raw);
        return *this;
    }
    ~Shape() { forget_dimensions(); }

    void assign(const halide_buffer_t &description) {
        forget_dimensions();
        raw = description;
        raw.dim = nullptr;
        set_rank(description.dimensions);
        std::copy_n(description.dim, description.dimensions, raw.dim);
    }

    /// The dimensions start as zeros.
    void set_rank(int rank) {
        require(rank >= 0, "the number of dimensions is negative");
        forget_dimensions();
        raw.dimensions = rank;
        raw.dim = rank <= INLINE_RANK ? inline_dimensions : new halide_dimension_t[rank];
        std::fill_n(inline_dimensions, INLINE_RANK, halide_dimension_t());
    }

    void set_dimensions(const std::vector<halide_dimension_t> &shape) {
        set_rank(int(shape.size()));
        std::copy(shape.begin(), shape.end(), raw.dim);
    }

    /// Leaves no gaps. `order` starts with the innermost dimension.
    void set_dense_strides(const std::vector<int> &order) {
        require_order(order);
        int64_t stride = 1;
        for (const int d : order) {
            require(raw.dim[d].extent >= 0, "an extent is negative");
            require(stride <= INT32_MAX, "a stride is past 32 bits");
            raw.dim[d].stride = int32_t(stride);
            stride *= raw.dim[d].extent;
        }
    }

    /// The dimensions from the one with the least stride.
    std::vector<int> storage_order() const {
        std::vector<int> order = first_numbers(dimensions());
        std::stable_sort(order.begin(), order.end(),
                         [&](int a, int b) { return std::abs(stride(a)) < std::abs(stride(b)); });
        return order;
    }

    static std::vector<int> first_numbers(int count) {
        std::vector<int> numbers(count);
        for (int number = 0; number < count; number++) numbers[number] = number;
        return numbers;
    }

    halide_dimension_t &raw_dim(int d) const {
        require(d >= 0 && d < dimensions(), "it has no such dimension");
        return raw.dim[d];
    }

    /// In elements, from the one at the least coordinates. Programs read a scalar as `buffer(0)`, for which the
    /// dimensions that are not in use are zeros.
    ptrdiff_t offset_of(const int *point, int count) const {
        assert(count <= std::max(dimensions(), INLINE_RANK));
        ptrdiff_t offset = 0;
        for (int d = 0; d < count; d++) offset += ptrdiff_t(raw.dim[d].stride) * (ptrdiff_t(point[d]) - raw.dim[d].min);
        return offset;
    }

    /// Reading a constant buffer may have to fetch its values from a device, which changes the flags.
    mutable halide_buffer_t raw = {};

  private:
    static constexpr int INLINE_RANK = 4;

    void require_order(const std::vector<int> &order) const {
        const std::vector<int> all = first_numbers(dimensions());
        require(std::is_permutation(order.begin(), order.end(), all.begin(), all.end()),
                "an order must name each dimension once");
    }

    void forget_dimensions() {
        if (raw.dim != inline_dimensions) delete[] raw.dim;
        raw.dim = nullptr;
    }

    halide_dimension_t inline_dimensions[INLINE_RANK];
};

} // namespace Halide::Runtime::Internal
