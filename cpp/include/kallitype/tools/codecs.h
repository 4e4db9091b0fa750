// PNG and JPEG, through libpng and libjpeg. HALIDE_NO_PNG and HALIDE_NO_JPEG leave each out.
//
// Both libraries report an error by `longjmp`, so whatever has a destructor is made before the `setjmp`.
#pragma once

#include <csetjmp>

#include "arrays.h"

#ifndef HALIDE_NO_PNG
#include <png.h>
#endif
#ifndef HALIDE_NO_JPEG
#include <jpeglib.h>
#endif

namespace Halide::Tools::Internal {

/// Interleaved rows as an image, which has two dimensions if it has one channel.
inline Decoded from_rows(const Bytes &rows, int bits, int width, int height, int channels) {
    const halide_type_t type(halide_type_uint, uint8_t(bits));
    return channels == 1 ? unpack(rows, type, {width, height}, {0, 1})
                         : unpack(rows, type, {width, height, channels}, {2, 0, 1});
}

inline unsigned char *row_of(Bytes &rows, size_t y, size_t height) {
    return reinterpret_cast<unsigned char *>(rows.data()) + rows.size() / height * y;
}

// NOLINTBEGIN(cert-err52-cpp, modernize-avoid-setjmp-longjmp): the libraries have no other way.
#ifndef HALIDE_NO_PNG
struct Png {
    static Bytes write(const ConstPixels &pixels) {
        constexpr int COLOUR_TYPES[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                        PNG_COLOR_TYPE_RGBA};
        Bytes rows = pack(pixels, true);
        swap_byte_order(rows, pixels.type().bytes());
        Bytes file;
        png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
        png_infop info = png_create_info_struct(png);
        if (setjmp(png_jmpbuf(png))) {
            file.clear();
        } else {
            const auto append = [](png_structp from, png_bytep bytes, size_t count) {
                static_cast<Bytes *>(png_get_io_ptr(from))->append(bytes, bytes + count);
            };
            png_set_write_fn(png, &file, append, [](png_structp) {});
            png_set_IHDR(png, info, pixels.width(), pixels.height(), pixels.type().bits,
                         COLOUR_TYPES[pixels.channels() - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_BASE,
                         PNG_FILTER_TYPE_BASE);
            png_write_info(png, info);
            for (int y = 0; y < pixels.height(); y++) png_write_row(png, row_of(rows, y, pixels.height()));
            png_write_end(png, nullptr);
        }
        png_destroy_write_struct(&png, &info);
        return file;
    }

    static Decoded read(std::string_view bytes) {
        Decoded image;
        png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
        png_infop info = png_create_info_struct(png);
        if (!setjmp(png_jmpbuf(png))) {
            png_set_read_fn(png, &bytes, [](png_structp from, png_bytep to, size_t count) {
                auto &rest = *static_cast<std::string_view *>(png_get_io_ptr(from));
                if (count > rest.size()) png_error(from, "the file is cut short");
                rest.remove_prefix(rest.copy(reinterpret_cast<char *>(to), count));
            });
            png_read_png(png, info, PNG_TRANSFORM_EXPAND | PNG_TRANSFORM_SWAP_ENDIAN, nullptr);
            const int height = int(png_get_image_height(png, info));
            Bytes rows;
            for (int y = 0; y < height; y++)
                rows.append(reinterpret_cast<const char *>(png_get_rows(png, info)[y]), png_get_rowbytes(png, info));
            image = from_rows(rows, png_get_bit_depth(png, info), int(png_get_image_width(png, info)), height,
                              png_get_channels(png, info));
        }
        png_destroy_read_struct(&png, &info, nullptr);
        return image;
    }
};
#endif

#ifndef HALIDE_NO_JPEG
struct Jpeg {
    static constexpr int QUALITY = 99;

    /// A warning means damaged data, which the library would fill in with grey.
    struct Errors : jpeg_error_mgr {
        std::jmp_buf escape = {};

        Errors() : jpeg_error_mgr() {
            jpeg_std_error(this);
            error_exit = [](j_common_ptr codec) { std::longjmp(static_cast<Errors *>(codec->err)->escape, 1); };
            emit_message = [](j_common_ptr codec, int level) {
                if (level < 0) codec->err->error_exit(codec);
            };
        }
    };

    static Bytes write(const ConstPixels &pixels) {
        Bytes rows = pack(pixels, true);
        Bytes file;
        Errors errors;
        jpeg_compress_struct codec = {};
        codec.err = &errors;
        unsigned char *written = nullptr;
        unsigned long count = 0;
        if (!setjmp(errors.escape)) {
            jpeg_create_compress(&codec);
            jpeg_mem_dest(&codec, &written, &count);
            codec.image_width = pixels.width();
            codec.image_height = pixels.height();
            codec.input_components = pixels.channels();
            codec.in_color_space = pixels.channels() == 1 ? JCS_GRAYSCALE : JCS_RGB;
            jpeg_set_defaults(&codec);
            jpeg_set_quality(&codec, QUALITY, TRUE);
            jpeg_start_compress(&codec, TRUE);
            while (codec.next_scanline < codec.image_height) {
                JSAMPROW row = row_of(rows, codec.next_scanline, codec.image_height);
                jpeg_write_scanlines(&codec, &row, 1);
            }
            jpeg_finish_compress(&codec);
            file.assign(written, written + count);
        }
        jpeg_destroy_compress(&codec);
        std::free(written);
        return file;
    }

    static Decoded read(std::string_view bytes) {
        Decoded image;
        Bytes rows;
        Errors errors;
        jpeg_decompress_struct codec = {};
        codec.err = &errors;
        if (!setjmp(errors.escape)) {
            jpeg_create_decompress(&codec);
            jpeg_mem_src(&codec, reinterpret_cast<const unsigned char *>(bytes.data()), bytes.size());
            jpeg_read_header(&codec, TRUE);
            jpeg_start_decompress(&codec);
            rows.resize(size_t(codec.output_width) * codec.output_height * codec.output_components);
            while (codec.output_scanline < codec.output_height) {
                JSAMPROW row = row_of(rows, codec.output_scanline, codec.output_height);
                jpeg_read_scanlines(&codec, &row, 1);
            }
            image = from_rows(rows, 8, int(codec.output_width), int(codec.output_height), codec.output_components);
        }
        jpeg_destroy_decompress(&codec);
        return image;
    }
};
#endif
// NOLINTEND(cert-err52-cpp, modernize-avoid-setjmp-longjmp)

} // namespace Halide::Tools::Internal
