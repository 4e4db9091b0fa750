// Reduction domains.
#pragma once

#include "parameter.h"

namespace Halide {

/// A dimension of a reduction domain, or the name of a loop that a schedule makes from such dimensions.
class RVar : public Internal::Variable {
  public:
    RVar() : Variable(std::string()) {}
    explicit RVar(const std::string &name) : Variable(name) {}
    explicit RVar(const kallitype_expr *raw) : Variable(Expr(raw, {})) {}

    Expr min() const { return range()[0]; }
    Expr extent() const { return range()[1]; }

    Expr as_expr(Internal::Here here) const {
        range(here);
        return Variable::as_expr(here);
    }

  private:
    std::vector<Expr> range(Internal::Here here = {}) const {
        return Internal::call<std::vector<Expr>>(here, kallitype_rvar_range, raw());
    }
};

/// A box of coordinates that an update loops over.
class RDom {
    using Here = Internal::Here;

  public:
    RDom() = default;

    RDom(const Region &region, const std::string &name = "", Here here = Here::now())
        : handle(Internal::call<Internal::Handle<kallitype_rdom>>(here, kallitype_new_rdom, name, region)),
          vars(Internal::ask<std::vector<RVar>>(kallitype_rdom_vars, handle)) {
        RVar *const first_four[] = {&x, &y, &z, &w};
        for (size_t d = 0; d < vars.size() && d < std::size(first_four); d++) *first_four[d] = vars[d];
    }

    /// A min and an extent for each dimension, and then perhaps a name.
    template <typename... Rest>
    RDom(Expr min, const Expr &extent, const Rest &...rest) : RDom(gathered(min.here, {}, min, extent, rest...)) {}

    /// All the coordinates of a buffer.
    template <typename T, int Dims>
    RDom(const Buffer<T, Dims> &buffer, Here here = Here::now())
        : RDom(region_of(buffer, buffer.dimensions()), buffer.name(), here) {}
    template <typename Image>
    RDom(const Internal::Shaped<Image> &image, Here here = Here::now())
        : RDom(region_of(image, static_cast<const Image &>(image).dimensions()), "", here) {}

    const kallitype_rdom *raw() const { return handle.raw(); }
    bool defined() const { return bool(handle); }
    bool same_as(const RDom &other) const { return raw() == other.raw(); }
    int dimensions() const { return int(vars.size()); }

    RVar operator[](int d) const {
        if (d < 0 || d >= dimensions())
            Internal::refuse({}, "an RDom of " + std::to_string(dimensions()) + " dimensions has none that is number " +
                                     std::to_string(d));
        return vars[d];
    }

    /// These are for a domain of one dimension.
    operator RVar() const { return RVar(as_expr({}).raw()); }
    Expr as_expr(Here here) const { return Internal::call<Expr>(here, kallitype_rdom_only_var, handle); }

    /// Leaves out the points at which `condition` is false.
    void where(const Expr &condition, Here here = Here::now()) {
        Internal::call(here, kallitype_rdom_where, handle, condition);
    }

    RVar x, y, z, w;

  private:
    static RDom gathered(Here here, const Region &region, const std::string &name = "") { return {region, name, here}; }

    template <typename... Rest>
    static RDom gathered(Here here, Region region, const Expr &min, const Expr &extent, const Rest &...rest) {
        region.emplace_back(min, extent);
        return gathered(here, region, rest...);
    }

    template <typename Image> static Region region_of(const Image &image, int rank) {
        Region region;
        for (int d = 0; d < rank; d++) region.emplace_back(image.dim(d).min(), image.dim(d).extent());
        return region;
    }

    Internal::Handle<kallitype_rdom> handle;
    std::vector<RVar> vars;
};

inline std::ostream &operator<<(std::ostream &stream, const RVar &var) {
    return stream << var.name() << "(" << var.min() << ", " << var.extent() << ")";
}

inline std::ostream &operator<<(std::ostream &stream, const RDom &domain) {
    stream << "RDom(";
    for (int d = 0; d < domain.dimensions(); d++) stream << (d == 0 ? "" : ", ") << domain[d];
    return stream << ")";
}

} // namespace Halide
