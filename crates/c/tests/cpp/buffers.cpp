// The buffer class, which needs no compiler.
#include "HalideBuffer.h"
#include "check.h"

using Halide::Runtime::Buffer;

static Buffer<int, 2> numbered(int width, int height) {
    Buffer<int, 2> buffer(width, height);
    buffer.for_each_element([&](int x, int y) { buffer(x, y) = x + 100 * y; });
    return buffer;
}

TEST(a_view_shares_memory_and_keeps_it_alive) {
    Buffer<int, 2> crop = numbered(8, 6).cropped({{2, 3}, {1, 2}});
    CHECK(crop.dim(0).min() == 2 && crop.width() == 3 && crop(4, 2) == 204);
    Buffer<int, 1> row = crop.sliced(1, 2);
    row(3) = -1;
    CHECK(crop(3, 2) == -1 && crop.transposed(0, 1)(2, 3) == -1 && crop.translated({10, 0})(13, 2) == -1);
    crop = Buffer<int, 2>();
    CHECK(row(4) == 204);
}

TEST(a_copy_has_memory_of_its_own) {
    const Buffer<int, 2> original = numbered(5, 4);
    Buffer<int, 2> copy = original.copy();
    copy.fill(7);
    CHECK(copy.all_equal(7) && original(4, 3) == 304);
}

TEST(copying_from_a_buffer_fills_only_the_overlap) {
    Buffer<int, 2> target(4, 4);
    target.fill(-1).set_min(3, 2);
    target.copy_from(numbered(5, 4).transposed(0, 1));
    CHECK(target(3, 2) == 302 && target(3, 4) == 304 && target(4, 2) == -1 && target(3, 5) == -1);
}

TEST(interleaved_and_planar_images_have_the_same_coordinates) {
    auto pixels = Buffer<uint8_t, 3>::make_interleaved(4, 2, 3);
    pixels.for_each_element([&](int x, int y, int c) { pixels(x, y, c) = uint8_t(x + 4 * y + 50 * c); });
    CHECK(pixels.dim(0).stride() == 3 && pixels.dim(2).stride() == 1 && pixels.data()[4] == 51);
    Buffer<uint8_t, 3> planes = pixels.copy_to_planar();
    CHECK(planes.dim(0).stride() == 1);
    planes.for_each_value([](uint8_t planar, uint8_t interleaved) { CHECK(planar == interleaved); }, pixels);
}

TEST(an_array_is_wrapped_with_its_last_index_innermost) {
    float table[2][3] = {{1, 2, 3}, {4, 5, 6}};
    Buffer<float> wrapped(table);
    CHECK(wrapped.width() == 3 && wrapped.height() == 2 && wrapped(0, 1) == 4 && !wrapped.owns_host_memory());
}

TEST(types_and_ranks_can_be_left_until_run_time) {
    const Buffer<> anything = numbered(2, 2);
    CHECK(anything.type() == halide_type_of<int>() && anything.as<const int, 2>()(1, 1) == 101);
    CHECK(!Buffer<float>::can_convert_from(anything) && !Buffer<int, 3>::can_convert_from(anything));
}

TEST(many_dimensions_survive_moves) {
    Buffer<int> original(std::vector<int>(7, 2));
    original.fill(3);
    const Buffer<int> moved = std::move(original);
    CHECK(moved.embedded(7).dimensions() == 8 && moved.number_of_elements() == 128 && moved(1, 1, 1, 1, 1, 1, 1) == 3);
}
