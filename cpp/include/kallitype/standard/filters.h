// The standard library's filters, resampling, pyramids and Fourier transforms.
#pragma once

#include "values.h"

namespace Kallitype {

using Halide::Internal::Interpolation;

/// The value at `place`, whose coordinates may be floats. Any warp is this, at a place that depends on the point.
inline Expr interpolate(const Source &source, const std::vector<Expr> &place,
                        Interpolation method = Interpolation::Linear, Here here = Here::now()) {
    return Internal::call<Expr>(here, kallitype_interpolate, source, place, method);
}

/// A source, and the dimensions that a filter is to work along: `Along(input, {0, 1}).gaussian(1.5f)`.
///
/// An input or a buffer is mirrored at its edges. Give a Func from `BoundaryConditions` for any other border.
class Along {
    using Exprs = std::vector<Expr>;
    using Filter = Internal::Filter;

  public:
    Along(Source source, std::vector<int> dims, Here here = Here::now())
        : source(std::move(source)), dims(std::move(dims)), here(here) {}

    Func cumsum(const Expr &start = 0) const { return apply(Filter::cumsum, {start})[0]; }

    Func gaussian(const Expr &sigma) const { return apply(Filter::gaussian, {sigma})[0]; }
    Func box_blur(const Expr &radius) const { return apply(Filter::box_blur, {radius})[0]; }
    Func erode(const Expr &radius) const { return apply(Filter::erode, {radius})[0]; }
    Func dilate(const Expr &radius) const { return apply(Filter::dilate, {radius})[0]; }
    Func median_filter(int radius) const { return apply(Filter::median_filter, {radius})[0]; }
    Func separable(const Exprs &weights) const { return apply(Filter::separable, weights)[0]; }
    /// A kernel that is a Func needs its `size`, and starts at zero.
    Func convolve(const Source &kernel, const Exprs &size = {}) const {
        return apply(Filter::convolve, size, {kernel})[0];
    }

    /// A source that is a Func needs its `old_size`.
    Func resize(Exprs size, Interpolation method = Interpolation::Linear, const Exprs &old_size = {}) const {
        size.insert(size.end(), old_size.begin(), old_size.end());
        return apply(Filter::resize, size, {}, method)[0];
    }
    /// The matrix is given row by row.
    Func warp_affine(const Exprs &matrix, Interpolation method = Interpolation::Linear) const {
        return apply(Filter::warp_affine, matrix, {}, method)[0];
    }

    Func downsample() const { return apply(Filter::downsample, {})[0]; }
    Func upsample() const { return apply(Filter::upsample, {})[0]; }
    std::vector<Func> gaussian_pyramid(int levels) const { return apply(Filter::gaussian_pyramid, {levels}); }
    std::vector<Func> laplacian_pyramid(int levels) const { return apply(Filter::laplacian_pyramid, {levels}); }
    /// The image whose Laplacian pyramid is the source and then the `coarser` levels.
    Func collapse(const std::vector<Func> &coarser) const {
        return apply(Filter::collapse, {}, std::vector<Source>(coarser.begin(), coarser.end()))[0];
    }

    Func fft(const Exprs &lengths) const { return apply(Filter::fft, lengths)[0]; }
    Func ifft(const Exprs &lengths) const { return apply(Filter::ifft, lengths)[0]; }
    Func rfft(const Exprs &lengths) const { return apply(Filter::rfft, lengths)[0]; }
    Func irfft(const Exprs &lengths) const { return apply(Filter::irfft, lengths)[0]; }

  private:
    std::vector<Func> apply(Filter kind, const Exprs &numbers, std::vector<Source> sources = {},
                            Interpolation method = Interpolation::Linear) const {
        sources.insert(sources.begin(), source);
        return Internal::call<std::vector<Func>>(here, kallitype_apply_filter, kind, sources, dims, numbers, method);
    }

    Source source;
    std::vector<int> dims;
    Here here;
};

} // namespace Kallitype
