// Loads and saves either kind of Buffer, in the format that a file's name ends with.
//
// An image has its columns, rows and then channels as dimensions. What is loaded is planar.
#pragma once

#include <cctype>
#include <cstdarg>
#include <fstream>
#include <iterator>
#include <map>
#include <set>

#include "kallitype/tools/codecs.h"
#include "kallitype/tools/type_name.h"

namespace Halide::Tools {

/// A kind of Buffer that a format can hold.
struct FormatInfo {
    halide_type_t type;
    int dimensions;

    bool operator<(const FormatInfo &other) const {
        return std::tie(type, dimensions) < std::tie(other.type, other.dimensions);
    }
};

namespace Internal {

/// Is told of each failure.
using CheckFunc = bool (*)(bool holds, const char *fault);

inline bool CheckReturn(bool holds, const char *) { return holds; }

inline bool CheckFail(bool holds, const char *fault) {
    if (holds) return true;
    std::fprintf(stderr, "Error: %s\n", fault);
    std::abort();
}

struct Format {
    Decoded (*read)(std::string_view);
    /// It gives no bytes if it fails.
    Bytes (*write)(const ConstPixels &);
    std::vector<halide_type_t> types;
    int least_rank, greatest_rank;
    /// The numbers of channels that it can hold, or none for any.
    std::set<int> channels;

    bool holds(const ConstPixels &pixels) const {
        return std::count(types.begin(), types.end(), pixels.type()) > 0 && pixels.dimensions() >= least_rank &&
               pixels.dimensions() <= greatest_rank && (channels.empty() || channels.count(pixels.channels()) > 0);
    }
};

inline const std::map<std::string, Format> &formats() {
    static const std::map<std::string, Format> all = [] {
        constexpr int ANY_RANK = 16;
        const std::vector<halide_type_t> depths = codes_of<uint8_t, uint16_t>().types;
        const std::vector<halide_type_t> numbers = Tmp::codes().types;
        std::vector<halide_type_t> numpy_types = numbers;
        numpy_types.insert(numpy_types.end(), {halide_type_of<bool>(), {halide_type_float, 16}});
        return std::map<std::string, Format>{
            {"mat", {Mat::read, Mat::write, numbers, 0, ANY_RANK, {}}},
            {"npy", {Npy::read, Npy::write, numpy_types, 0, ANY_RANK, {}}},
            {"pgm", {Pnm::read, Pnm::write, depths, 2, 3, {1}}},
            {"ppm", {Pnm::read, Pnm::write, depths, 3, 3, {3}}},
            {"tif", {nullptr, Tiff::write, numbers, 1, 3, {}}},
            {"tiff", {nullptr, Tiff::write, numbers, 1, 3, {}}},
            {"tmp", {Tmp::read, Tmp::write, numbers, 4, 4, {}}},
#ifndef HALIDE_NO_PNG
            {"png", {Png::read, Png::write, depths, 2, 3, {1, 2, 3, 4}}},
#endif
#ifndef HALIDE_NO_JPEG
            {"jpg", {Jpeg::read, Jpeg::write, {depths[0]}, 2, 3, {1, 3}}},
            {"jpeg", {Jpeg::read, Jpeg::write, {depths[0]}, 2, 3, {1, 3}}},
#endif
        };
    }();
    return all;
}

/// Always false, so that a caller can return it.
template <typename... Words> bool fail(CheckFunc check, const Words &...words) {
    std::ostringstream fault;
    (fault << ... << words);
    check(false, fault.str().c_str());
    return false;
}

inline const Format *format_of(const std::string &path, CheckFunc check) {
    std::string ending = path.substr(path.rfind('.') + 1);
    for (char &letter : ending) letter = char(std::tolower(static_cast<unsigned char>(letter)));
    if (const auto found = formats().find(ending); found != formats().end()) return &found->second;
    std::string known;
    for (const auto &format : formats()) known += " ." + format.first;
    fail(check, path, " does not end in one of", known);
    return nullptr;
}

inline bool read_file(const std::string &path, Pixels &pixels, CheckFunc check) {
    const Format *format = format_of(path, check);
    if (!format) return false;
    if (!format->read) return fail(check, path, " is of a format that can only be saved");
    std::ifstream file(path, std::ios::binary);
    if (!file) return fail(check, path, " cannot be read");
    std::ostringstream bytes;
    bytes << file.rdbuf();
    Decoded decoded = format->read(bytes.str());
    if (!decoded) return fail(check, path, " is damaged, or is not of the format that its name says");
    pixels = std::move(*decoded);
    pixels.set_host_dirty();
    return true;
}

inline bool write_file(const std::string &path, const ConstPixels &pixels, CheckFunc check) {
    const Format *format = format_of(path, check);
    if (!format) return false;
    const Bytes bytes = format->holds(pixels) ? format->write(pixels) : Bytes();
    if (bytes.empty())
        return fail(check, "the format of ", path, " cannot hold ", pixels.type(), " in ", pixels.dimensions(),
                    " dimensions with ", pixels.channels(), " channels");
    return (std::ofstream(path, std::ios::binary) << bytes << std::flush) || fail(check, path, " cannot be written");
}

template <typename Image> bool load_as(const std::string &path, Image &image, bool converts, CheckFunc check) {
    Pixels pixels;
    if (!read_file(path, pixels, check)) return false;
    if (Image::has_static_halide_type && pixels.type() != Image::static_halide_type()) {
        if (!converts)
            return fail(check, path, " holds ", pixels.type(), ", not ", Image::static_halide_type(),
                        "; use load_and_convert_image");
        pixels = converted(pixels, Image::static_halide_type());
    }
    if (Image::has_static_dimensions && pixels.dimensions() != Image::static_dimensions())
        return fail(check, path, " has ", pixels.dimensions(), " dimensions, not ", Image::static_dimensions());
    image = Image(std::move(pixels));
    return true;
}

/// Loads when it is told the type of Buffer, by becoming one.
template <bool Converts> class Loading {
  public:
    Loading(std::string path) : path(std::move(path)) {}

    template <typename Image, typename = decltype(Image::has_static_halide_type)> operator Image() const {
        Image image;
        load_as(path, image, Converts, CheckFail);
        return image;
    }

  private:
    std::string path;
};

} // namespace Internal

/// These three say whether they have succeeded.
template <typename Image, Internal::CheckFunc check = Internal::CheckReturn>
bool load(const std::string &path, Image *image) {
    return Internal::load_as(path, *image, false, check);
}

template <typename Image, Internal::CheckFunc check = Internal::CheckReturn>
bool save(const Image &image, const std::string &path) {
    return Internal::write_file(path, Internal::pixels_of(image), check);
}

template <typename Image, Internal::CheckFunc check = Internal::CheckReturn>
bool save_query(const std::string &path, std::set<FormatInfo> *kinds) {
    const Internal::Format *format = Internal::format_of(path, check);
    if (!format) return false;
    kinds->clear();
    for (const halide_type_t type : format->types)
        for (int rank = format->least_rank; rank <= format->greatest_rank; rank++) kinds->insert({type, rank});
    return true;
}

/// The rest end the program if they fail. `Buffer<uint8_t> photo = load_image("photo.png");`
using load_image = Internal::Loading<false>;
using load_and_convert_image = Internal::Loading<true>;

template <typename Image, Internal::CheckFunc check = Internal::CheckFail>
void save_image(const Image &image, const std::string &path) {
    save<Image, check>(image, path);
}

/// If the format lacks the image's type, this saves the format's narrowest that has as many bits, or else its widest.
template <typename Image, Internal::CheckFunc check = Internal::CheckFail>
void convert_and_save_image(const Image &image, const std::string &path) {
    const Internal::Format *format = Internal::format_of(path, check);
    if (!format) return;
    Internal::ConstPixels pixels = Internal::pixels_of(image);
    const auto loss = [own = pixels.type()](halide_type_t type) {
        return std::tuple(std::max(own.bits - type.bits, 0), type.code != own.code, type.bits);
    };
    const auto is_nearer = [&](halide_type_t a, halide_type_t b) { return loss(a) < loss(b); };
    const halide_type_t type = *std::min_element(format->types.begin(), format->types.end(), is_nearer);
    while (pixels.dimensions() < format->least_rank) pixels.add_dimension();
    Internal::write_file(path, Internal::converted(pixels, type), check);
}

} // namespace Halide::Tools
