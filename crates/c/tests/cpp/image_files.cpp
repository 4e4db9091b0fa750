// Loading and saving images.
#include <fstream>

#include "HalideBuffer.h"
#include "check.h"
#include "halide_image_io.h"

using Halide::Runtime::Buffer;
using namespace Halide::Tools;

template <typename T> static Buffer<T> gradient(const std::vector<int> &sizes) {
    Buffer<T> image(sizes);
    int count = 0;
    image.for_each_value([&](T &value) { value = T(count++ * (sizeof(T) == 1 ? 2 : 523)); });
    return image;
}

template <typename T> static void check_round_trip(Buffer<T> image, const std::string &path) {
    save_image(image, path);
    Buffer<T> loaded = load_image(path);
    check(loaded.number_of_elements() == image.number_of_elements(), path + " has another size");
    while (loaded.dimensions() > image.dimensions()) loaded.slice(loaded.dimensions() - 1);
    loaded.for_each_value([&](T got, T wanted) { check(got == wanted, path + " has other values"); }, image);
}

TEST(lossless_formats_round_trip) {
    for (const char *path : {"colour.png", "colour.ppm", "colour.npy", "colour.mat"}) {
        check_round_trip(gradient<uint8_t>({7, 5, 3}), path);
        check_round_trip(gradient<uint16_t>({7, 5, 3}), path);
    }
    check_round_trip(gradient<uint16_t>({7, 5}), "grey.pgm");
    check_round_trip(gradient<float>({7, 5, 3, 2}), "floats.tmp");
}

TEST(any_layout_is_saved_alike) {
    check_round_trip(gradient<uint8_t>({7, 5, 3}).copy_to_interleaved(), "interleaved.png");
    check_round_trip(gradient<int>({7, 5}).transposed(0, 1), "transposed.npy");
}

TEST(conversion_scales_to_the_range_of_the_type) {
    Buffer<float> grey(16, 16);
    grey.fill(0.2f);
    for (const char *path : {"converted.png", "converted.jpg"}) {
        convert_and_save_image(grey, path);
        CHECK(Buffer<uint8_t>(load_and_convert_image(path)).all_equal(51));
        CHECK(Buffer<uint16_t>(load_and_convert_image(path)).all_equal(51 * 257));
    }
}

TEST(a_missing_or_damaged_file_is_reported) {
    Buffer<uint8_t> image;
    CHECK(!load("absent.png", &image));
    for (const char *path :
         {"damaged.png", "damaged.jpg", "damaged.ppm", "damaged.npy", "damaged.mat", "damaged.tmp"}) {
        std::ofstream(path) << "not an image";
        check(!load(path, &image), std::string(path) + " is loaded");
    }
}
