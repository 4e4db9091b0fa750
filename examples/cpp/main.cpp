// Sharpens a colour photo, and says how long that takes.
#include <cstdio>

#include "HalideBuffer.h"
#include "halide_benchmark.h"
#include "halide_image_io.h"
#include "sharpen.h"

using Image = Halide::Runtime::Buffer<uint8_t, 3>;

int main(int count, char **arguments) {
    if (count != 3) {
        std::fprintf(stderr, "usage: %s INPUT OUTPUT\n", arguments[0]);
        return 2;
    }
    Image photo = Halide::Tools::load_and_convert_image(arguments[1]);
    Image sharper = Image::make_with_shape_of(photo);
    const double seconds = Halide::Tools::benchmark(3, 3, [&] { sharpen(photo, 1.5f, sharper); });
    std::printf("%.3f ms\n", seconds * 1e3);
    Halide::Tools::save_image(sharper, arguments[2]);
}
