// File formats that hold elements as they are: NumPy's, MATLAB's, ImageStack's, Netpbm's, and TIFF.
//
// Each `read` gives nothing if the bytes are not of its format, or are cut short. The host is little-endian.
#pragma once

#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include "conversion.h"

namespace Halide::Tools::Internal {

using Bytes = std::string;
using Decoded = std::optional<Pixels>;

template <typename... Values> Bytes bytes_of(Values... values) {
    return (Bytes() + ... + Bytes(reinterpret_cast<const char *>(&values), sizeof values));
}

/// Takes a value off the front, or zero past the end.
template <typename T> T take(std::string_view &bytes) {
    T value = 0;
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char *>(&value), sizeof value));
    return value;
}

inline std::vector<int> sizes_of(const ConstPixels &pixels) {
    std::vector<int> sizes(pixels.dimensions());
    for (int d = 0; d < pixels.dimensions(); d++) sizes[d] = pixels.extent(d);
    return sizes;
}

/// The order of dimensions in a file, innermost first.
inline std::vector<int> file_order(size_t rank, bool is_interleaved) {
    if (is_interleaved && rank == 3) return {2, 0, 1};
    std::vector<int> order(rank);
    for (size_t d = 0; d < rank; d++) order[d] = int(d);
    return order;
}

inline void swap_byte_order(Bytes &bytes, size_t width) {
    for (size_t at = 0; at + width <= bytes.size(); at += width) std::reverse(&bytes[at], &bytes[at] + width);
}

inline Bytes pack(const ConstPixels &pixels, bool is_interleaved = false) {
    if (pixels.number_of_elements() == 0) return {};
    Pixels dense(pixels.type(), sizes_of(pixels), file_order(pixels.dimensions(), is_interleaved));
    for (int d = 0; d < pixels.dimensions(); d++) dense.translate(d, pixels.min(d));
    dense.copy_from(pixels);
    return {static_cast<const char *>(dense.data()), dense.size_in_bytes()};
}

/// The result is planar, whatever the order in the file.
inline Decoded unpack(std::string_view bytes, halide_type_t type, const std::vector<int> &sizes,
                      const std::vector<int> &order) {
    double count = 1;
    for (const int size : sizes) {
        if (size < 0 || count > INT32_MAX) return std::nullopt;
        count *= size;
    }
    if (count * type.bytes() > double(bytes.size())) return std::nullopt;
    Pixels stored(type, sizes, order);
    bytes.copy(static_cast<char *>(stored.data()), stored.size_in_bytes());
    return std::is_sorted(order.begin(), order.end()) ? stored : stored.copy_to_planar();
}

/// The types of a format, each at the place of its code.
struct TypeCodes {
    std::vector<halide_type_t> types;

    int32_t code_of(halide_type_t type) const {
        return int32_t(std::find(types.begin(), types.end(), type) - types.begin());
    }
    bool has(uint32_t code) const { return code < types.size() && types[code].bits != 0; }
};

template <typename... T> TypeCodes codes_of() {
    return {
        {(std::is_void_v<T> ? halide_type_t() : halide_type_of<std::conditional_t<std::is_void_v<T>, bool, T>>())...}};
}

/// ImageStack's: four extents and a type.
struct Tmp {
    static TypeCodes codes() {
        return codes_of<float, double, uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>();
    }

    static Bytes write(const ConstPixels &pixels) {
        return bytes_of(pixels.extent(0), pixels.extent(1), pixels.extent(2), pixels.extent(3),
                        codes().code_of(pixels.type())) +
               pack(pixels);
    }

    static Decoded read(std::string_view bytes) {
        const std::vector<int> sizes{take<int32_t>(bytes), take<int32_t>(bytes), take<int32_t>(bytes),
                                     take<int32_t>(bytes)};
        if (bytes.size() < sizeof(uint32_t)) return std::nullopt;
        const auto code = take<uint32_t>(bytes);
        return codes().has(code) ? unpack(bytes, codes().types[code], sizes, file_order(4, false)) : std::nullopt;
    }
};

/// NumPy's, whose last axis is a Buffer's dimension 0.
struct Npy {
    static constexpr std::string_view MAGIC = "\x93NUMPY";

    static Bytes write(const ConstPixels &pixels) {
        const halide_type_t type = pixels.type();
        std::ostringstream header;
        header << "{'descr': '" << (type.bytes() == 1 ? '|' : '<') << (type.bits == 1 ? 'b' : "iuf"[type.code])
               << type.bytes() << "', 'fortran_order': False, 'shape': (";
        for (int d = pixels.dimensions(); d-- > 0;) header << pixels.extent(d) << ",";
        header << ")}";
        Bytes text = header.str();
        text += Bytes(63 - (text.size() + 10) % 64, ' ') + "\n";
        return Bytes(MAGIC) + bytes_of(uint8_t(1), uint8_t(0), uint16_t(text.size())) + text + pack(pixels);
    }

    static Decoded read(std::string_view bytes) {
        if (bytes.substr(0, MAGIC.size()) != MAGIC) return std::nullopt;
        bytes.remove_prefix(MAGIC.size());
        const size_t length = take<uint16_t>(bytes) == 1 ? take<uint16_t>(bytes) : take<uint32_t>(bytes);
        std::istringstream header{Bytes(bytes.substr(0, length))};
        const auto after = [&](std::string_view key, char opening) -> std::istream & {
            return header.seekg(std::streamoff(header.str().find(key)) + std::streamoff(key.size()))
                .ignore(INT32_MAX, opening);
        };
        char byte_order = 0, kind = 0, comma = 0;
        int width = 0;
        after("'descr'", '\'') >> byte_order >> kind >> width;
        const bool is_reversed = (after("'fortran_order'", ':') >> std::ws).peek() == 'T';
        const size_t code = std::string_view("iufb").find(kind);
        if (!after("'shape'", '(') || code > 3 || (width != 1 && width != 2 && width != 4 && width != 8))
            return std::nullopt;
        std::vector<int> sizes;
        for (int size = 0; header >> size; header >> comma) sizes.insert(sizes.begin(), size);
        const halide_type_t type =
            kind == 'b' ? halide_type_of<bool>() : halide_type_t(halide_type_code_t(code), uint8_t(8 * width));
        Bytes elements(bytes.substr(std::min(length, bytes.size())));
        if (byte_order == '>') swap_byte_order(elements, width);
        std::vector<int> order = file_order(sizes.size(), false);
        if (is_reversed) std::reverse(order.begin(), order.end());
        return unpack(elements, type, sizes, order);
    }
};

/// MATLAB's level 5, with one matrix and no compression.
struct Mat {
    static constexpr size_t HEADER_BYTES = 128;
    static constexpr uint32_t TEXT = 1, INT32 = 5, UINT32 = 6, MATRIX = 14;

    static TypeCodes codes() {
        return codes_of<void, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, float, void, double, void, void,
                        int64_t, uint64_t>();
    }
    static TypeCodes classes() {
        return codes_of<void, void, void, void, void, void, double, float, int8_t, uint8_t, int16_t, uint16_t, int32_t,
                        uint32_t, int64_t, uint64_t>();
    }

    static Bytes element(uint32_t code, const Bytes &contents) {
        return bytes_of(code, uint32_t(contents.size())) + contents + Bytes(-contents.size() % 8, '\0');
    }

    /// Gives the code and the contents. One of up to four bytes may have its length beside its code.
    static std::pair<uint32_t, std::string_view> take_element(std::string_view &bytes) {
        const auto tag = take<uint32_t>(bytes);
        const size_t length = tag >> 16 ? tag >> 16 : take<uint32_t>(bytes);
        const std::string_view contents = bytes.substr(0, length);
        bytes.remove_prefix(std::min(tag >> 16 ? 4 : (length + 7) / 8 * 8, bytes.size()));
        return {tag & 0xffff, contents};
    }

    static Bytes write(const ConstPixels &pixels) {
        Bytes header = "MATLAB 5.0 MAT-file, written by Kallitype";
        header.resize(HEADER_BYTES - 4, ' ');
        Bytes sizes;
        for (int d = 0; d < std::max(pixels.dimensions(), 2); d++)
            sizes += bytes_of(d < pixels.dimensions() ? pixels.extent(d) : 1);
        const Bytes flags = bytes_of(classes().code_of(pixels.type()), 0);
        const Bytes matrix = element(UINT32, flags) + element(INT32, sizes) + element(TEXT, "image") +
                             element(codes().code_of(pixels.type()), pack(pixels));
        return header + bytes_of(uint16_t(0x100)) + "IM" + element(MATRIX, matrix);
    }

    static Decoded read(std::string_view bytes) {
        if (bytes.size() < HEADER_BYTES || bytes.substr(HEADER_BYTES - 2, 2) != "IM") return std::nullopt;
        bytes.remove_prefix(HEADER_BYTES);
        auto [kind, matrix] = take_element(bytes);
        take_element(matrix);
        std::vector<int> sizes;
        for (std::string_view list = take_element(matrix).second; !list.empty();) sizes.push_back(take<int32_t>(list));
        take_element(matrix);
        const auto [code, elements] = take_element(matrix);
        if (kind != MATRIX || !codes().has(code)) return std::nullopt;
        return unpack(elements, codes().types[code], sizes, file_order(sizes.size(), false));
    }
};

/// Netpbm's binary grey and colour images.
struct Pnm {
    static Bytes write(const ConstPixels &pixels) {
        std::ostringstream header;
        header << (pixels.channels() == 1 ? "P5\n" : "P6\n") << pixels.width() << " " << pixels.height() << "\n"
               << (1 << pixels.type().bits) - 1 << "\n";
        Bytes elements = pack(pixels, true);
        swap_byte_order(elements, pixels.type().bytes());
        return header.str() + elements;
    }

    static Decoded read(std::string_view bytes) {
        std::istringstream file{Bytes(bytes)};
        const auto word = [&](auto &value) {
            while ((file >> std::ws).peek() == '#') file.ignore(INT32_MAX, '\n');
            return bool(file >> value);
        };
        std::string magic;
        int width = 0, height = 0, greatest = 0;
        if (!word(magic) || (magic != "P5" && magic != "P6") || !word(width) || !word(height) || !word(greatest) ||
            !file.ignore().good())
            return std::nullopt;
        const halide_type_t type(halide_type_uint, greatest > UINT8_MAX ? 16 : 8);
        Bytes elements(bytes.substr(size_t(file.tellg())));
        swap_byte_order(elements, type.bytes());
        return magic == "P5" ? unpack(elements, type, {width, height}, {0, 1})
                             : unpack(elements, type, {width, height, 3}, {2, 0, 1});
    }
};

/// An uncompressed TIFF in one strip, which is only written.
struct Tiff {
    static Bytes write(const ConstPixels &pixels) {
        enum Tag : uint16_t {
            WIDTH = 256,
            HEIGHT,
            BITS,
            COMPRESSION,
            COLOUR_SPACE = 262,
            STRIP_OFFSET = 273,
            CHANNELS = 277,
            STRIP_ROWS,
            STRIP_BYTES,
            NUMBER_FORMAT = 339
        };
        constexpr uint32_t HEADER_BYTES = 8;
        constexpr uint16_t LONG = 4;
        Bytes elements = pack(pixels, true);
        const halide_type_t type = pixels.type();
        const std::pair<Tag, uint32_t> fields[] = {
            {WIDTH, pixels.width()},
            {HEIGHT, pixels.height()},
            {BITS, type.bits},
            {COMPRESSION, 1},
            {COLOUR_SPACE, pixels.channels() < 3 ? 1 : 2},
            {STRIP_OFFSET, HEADER_BYTES},
            {CHANNELS, pixels.channels()},
            {STRIP_ROWS, pixels.height()},
            {STRIP_BYTES, elements.size()},
            {NUMBER_FORMAT, type.code == halide_type_uint  ? 1
                            : type.code == halide_type_int ? 2
                                                           : 3},
        };
        elements.resize(elements.size() + elements.size() % 2);
        Bytes directory = bytes_of(uint16_t(std::size(fields)));
        for (const auto &[tag, value] : fields) directory += bytes_of(tag, LONG, 1, value);
        return "II" + bytes_of(uint16_t(42), uint32_t(HEADER_BYTES + elements.size())) + elements + directory +
               bytes_of(0);
    }
};

} // namespace Halide::Tools::Internal
