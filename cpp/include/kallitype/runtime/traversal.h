// Loops over all the elements of buffers.
#pragma once

#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "shape.h"

namespace Halide::Runtime::Internal {

/// One loop over `N` buffers in step.
template <size_t N> struct Loop {
    ptrdiff_t extent;
    std::array<ptrdiff_t, N> strides;
};

/// Loops that follow the first buffer's order in memory, innermost first. Dimensions that are dense in all are one
/// loop.
template <size_t N> std::vector<Loop<N>> loops_over(const std::array<const halide_buffer_t *, N> &buffers) {
    const halide_buffer_t &first = *buffers[0];
    std::vector<Loop<N>> loops(first.dimensions);
    for (size_t b = 0; b < N; b++) {
        require(buffers[b]->dimensions == first.dimensions, "the buffers of for_each_value differ in rank");
        for (int d = 0; d < first.dimensions; d++) {
            const halide_dimension_t &dimension = buffers[b]->dim[d];
            require(dimension.min == first.dim[d].min && dimension.extent == first.dim[d].extent,
                    "the buffers of for_each_value differ in shape");
            loops[d].extent = dimension.extent;
            loops[d].strides[b] = dimension.stride;
        }
    }
    const auto is_inside = [](const Loop<N> &a, const Loop<N> &b) {
        return std::abs(a.strides[0]) < std::abs(b.strides[0]);
    };
    std::stable_sort(loops.begin(), loops.end(), is_inside);

    std::vector<Loop<N>> merged{Loop<N>{1, {}}};
    merged[0].strides.fill(1);
    for (const Loop<N> &loop : loops) {
        Loop<N> &inner = merged.back();
        bool follows = true;
        for (size_t b = 0; b < N; b++) follows = follows && loop.strides[b] == inner.strides[b] * inner.extent;
        if (follows || loop.extent == 1) {
            inner.extent *= loop.extent;
        } else if (inner.extent == 1) {
            inner = loop;
        } else {
            merged.push_back(loop);
        }
    }
    return merged;
}

template <typename Visit, size_t... B, typename... Elements>
void run_loops(const Loop<sizeof...(B)> *loops, size_t depth, Visit &visit, std::index_sequence<B...> each,
               Elements *...firsts) {
    const auto loop = loops[depth];
    if (depth > 0) {
        for (ptrdiff_t i = 0; i < loop.extent; i++)
            run_loops(loops, depth - 1, visit, each, (firsts + i * loop.strides[B])...);
    } else if (((loop.strides[B] == 1) && ...)) {
        // A loop of its own, so that the compiler can vectorise it.
        for (ptrdiff_t i = 0; i < loop.extent; i++) visit(firsts[i]...);
    } else {
        for (ptrdiff_t i = 0; i < loop.extent; i++) visit(firsts[i * loop.strides[B]]...);
    }
}

/// Calls `visit` with a reference into each buffer, for every coordinate.
template <typename... Elements, typename Visit>
void visit_values(Visit &&visit, const std::array<const halide_buffer_t *, sizeof...(Elements)> &buffers,
                  Elements *...firsts) {
    const auto loops = loops_over(buffers);
    if (buffers[0]->number_of_elements() == 0) return;
    require((firsts && ...), "it has no memory on the host");
    run_loops(loops.data(), loops.size() - 1, visit, std::index_sequence_for<Elements...>(), firsts...);
}

/// Copies between two buffers of one shape, whose elements are as large as a `Bits`.
template <typename Bits> void copy_as(const halide_buffer_t &to, const halide_buffer_t &from) {
    // Bytes may alias elements of any type.
    struct Element {
        unsigned char bytes[sizeof(Bits)];
    };
    const auto copy = [](Element &target, const Element &source) { std::memcpy(&target, &source, sizeof(Element)); };
    visit_values(copy, {&to, &from}, reinterpret_cast<Element *>(to.host),
                 reinterpret_cast<const Element *>(from.host));
}

inline void copy_elements(const halide_buffer_t &to, const halide_buffer_t &from) {
    switch (to.type.bytes()) {
    case 1:
        return copy_as<uint8_t>(to, from);
    case 2:
        return copy_as<uint16_t>(to, from);
    case 4:
        return copy_as<uint32_t>(to, from);
    default:
        require(to.type.bytes() == 8, "its elements have no size that can be copied");
        return copy_as<uint64_t>(to, from);
    }
}

template <size_t> using Coordinate = int;

template <typename Visit, size_t... D> constexpr bool takes_coordinates(std::index_sequence<D...>) {
    return std::is_invocable_v<Visit &, Coordinate<D>...>;
}

/// How many `int`s a function takes.
template <typename Visit, size_t Count = 0> constexpr size_t coordinate_count() {
    static_assert(Count <= 32, "the function must take some ints, or a pointer to them");
    if constexpr (takes_coordinates<Visit>(std::make_index_sequence<Count>())) {
        return Count;
    } else {
        return coordinate_count<Visit, Count + 1>();
    }
}

template <size_t Remaining, typename Visit, typename... Outer>
void visit_coordinates(const halide_dimension_t *dimensions, Visit &visit, Outer... outer) {
    if constexpr (Remaining == 0) {
        visit(outer...);
    } else {
        for (const int coordinate : Dimension(dimensions[Remaining - 1]))
            visit_coordinates<Remaining - 1>(dimensions, visit, coordinate, outer...);
    }
}

template <typename Visit>
void visit_points(const halide_dimension_t *dimensions, int remaining, int *point, Visit &visit) {
    if (remaining == 0) {
        visit(static_cast<const int *>(point));
        return;
    }
    for (const int coordinate : Dimension(dimensions[remaining - 1])) {
        point[remaining - 1] = coordinate;
        visit_points(dimensions, remaining - 1, point, visit);
    }
}

/// Calls `visit` with a pointer to each point, or else with the coordinates of as many dimensions as it takes.
template <typename Visit> void visit_elements(const halide_buffer_t &buffer, Visit &visit) {
    if constexpr (std::is_invocable_v<Visit &, const int *>) {
        std::vector<int> point(buffer.dimensions);
        visit_points(buffer.dim, buffer.dimensions, point.data(), visit);
    } else {
        constexpr size_t count = coordinate_count<Visit>();
        require(int(count) <= buffer.dimensions, "a function takes more coordinates than it has dimensions");
        visit_coordinates<count>(buffer.dim, visit);
    }
}

} // namespace Halide::Runtime::Internal
