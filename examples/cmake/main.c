/* Blurs one bright pixel with two pipelines, and shows the row through it. */
#include <stdio.h>

#include "blur.h"
#include "blur_in_c.h"

enum { WIDTH = 64, HEIGHT = 48 };

static halide_buffer_t wrap(uint8_t pixels[HEIGHT][WIDTH]) {
    static halide_dimension_t shape[] = {{.extent = WIDTH, .stride = 1}, {.extent = HEIGHT, .stride = WIDTH}};
    return (halide_buffer_t){.host = pixels[0], .type = {halide_type_uint, 8, 1}, .dimensions = 2, .dim = shape};
}

int main(void) {
    static uint8_t image[HEIGHT][WIDTH], blurred[HEIGHT][WIDTH];
    image[20][3] = 225;
    halide_buffer_t input = wrap(image), output = wrap(blurred);

    int (*const filters[])(halide_buffer_t *, halide_buffer_t *) = {blur, blur_in_c};
    for (int i = 0; i < 2; i++) {
        if (filters[i](&input, &output) != halide_error_code_success) return 1;
        for (int x = 0; x < 7; x++) printf("%d%c", blurred[20][x], x < 6 ? ' ' : '\n');
    }
    return 0;
}
