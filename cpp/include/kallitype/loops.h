// The names of loops, and of places in the loop nest.
#pragma once

#include "rdom.h"

namespace Halide {

class Stage;

/// The name of a loop.
struct VarOrRVar {
    VarOrRVar(const Var &var, Internal::Here here = Internal::Here::now())
        : var(var), rvar(var.raw()), is_rvar(false), here(here) {}
    VarOrRVar(const RVar &rvar, Internal::Here here = Internal::Here::now())
        : var(rvar.raw()), rvar(rvar), is_rvar(true), here(here) {}
    VarOrRVar(const RDom &domain, Internal::Here here = Internal::Here::now())
        : VarOrRVar(RVar(domain.as_expr(here).raw()), here) {}
    VarOrRVar(const std::string &name, bool is_rvar) : var(name), rvar(name), is_rvar(is_rvar) {}

    const std::string &name() const { return var.name(); }
    kallitype_loop raw() const { return {var.raw(), is_rvar}; }

    Var var;
    RVar rvar;
    bool is_rvar;
    Internal::Here here;
};

/// A place in the loop nest. Its copies share it, and `set` moves them all, also after a directive has used one.
class LoopLevel {
    using Level = Internal::Handle<kallitype_level>;

  public:
    LoopLevel() : LoopLevel(Level()) {}
    /// The loop `var` of one definition of `func`, where the pure one is 0, or by default of each that has such a loop.
    LoopLevel(const Func &func, const VarOrRVar &var, int definition = -1);
    LoopLevel(const Stage &stage, const VarOrRVar &var);

    static LoopLevel root() { return LoopLevel(Internal::ask<Level>(kallitype_root_level)); }
    static LoopLevel inlined() { return LoopLevel(Internal::ask<Level>(kallitype_inlined_level)); }

    void set(const LoopLevel &other) { Internal::call({}, kallitype_level_move, level, other); }

    bool defined() const { return *this != LoopLevel(); }
    bool is_root() const { return *this == root(); }
    bool is_inlined() const { return *this == inlined(); }
    bool operator==(const LoopLevel &other) const {
        return Internal::ask<bool>(kallitype_levels_are_equal, level, other);
    }
    bool operator!=(const LoopLevel &other) const { return !(*this == other); }

    const kallitype_level *raw() const { return level.raw(); }

  private:
    explicit LoopLevel(const Level &place) : level(Internal::ask<Level>(kallitype_movable_level, place)) {}

    Level level;
};

namespace Internal {

/// What a Func can read: another Func, an input or a buffer.
class Source {
  public:
    Source() = default;
    Source(const Func &given);
    Source(const ImageParam &given) : input(given.parameter().raw()) {}
    Source(const SharedBuffer &given, Here here = Here::now()) : input(given.input(here)) {}

    kallitype_source raw() const { return {func.raw(), input.raw()}; }

  private:
    Handle<kallitype_func> func;
    Handle<kallitype_parameter> input;
};

/// Gives a directive to a Stage or a Func.
template <typename Self, typename Function, typename... Arguments>
Self &give(Self &self, Here here, Function directive, const Arguments &...arguments) {
    call(here, directive, self.stage(), arguments...);
    return self;
}

} // namespace Internal
} // namespace Halide
