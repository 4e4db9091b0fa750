// Loops in an algorithm: over whole Funcs, and at each point by itself.
#pragma once

#include "../func.h"

namespace Kallitype {

using Halide::Expr;
using Halide::Func;
using Halide::Region;
using Halide::Tuple;
using Halide::Internal::Here;
using Halide::Internal::Source;

/// Takes the same step again and again, each time from what the last one gave.
class Steps {
  public:
    explicit Steps(Expr count) : handle(Halide::Internal::call<Handle>(count.here, kallitype_new_steps, count)) {}

    /// The number of the step, from zero.
    Expr index(Here here = Here::now()) const { return call<Expr>(here, kallitype_steps_index); }

    /// Adds a state, and gives it as a step finds it. It is kept over `region`, and beyond that repeats its edge.
    Func carry(const Source &start, const Region &region, Here here = Here::now()) const {
        return call<Func>(here, kallitype_steps_carry, start, true, region);
    }
    /// Over all of an input or a buffer.
    Func carry(const Source &start, Here here = Here::now()) const {
        return call<Func>(here, kallitype_steps_carry, start, false, Region());
    }

    /// Each state after the last step. `afters` are what one step makes of them. The first step for which `until` holds
    /// is the last. With that, one more Func, of no dimensions, counts the steps that were taken.
    std::vector<Func> finish(const std::vector<Func> &afters, const Expr &until = Expr(),
                             Here here = Here::now()) const {
        return call<std::vector<Func>>(here, kallitype_steps_finish, afters, until);
    }

  private:
    using Handle = Halide::Internal::Handle<kallitype_steps>;

    template <typename Result, typename Function, typename... Arguments>
    Result call(Here here, Function function, const Arguments &...arguments) const {
        return Halide::Internal::call<Result>(here, function, handle, arguments...);
    }

    Handle handle;
};

/// What `count` steps make of `start`. `step(state, t)` gives the Func that follows `state` in the step number `t`.
template <typename Step>
Func iterate(const Step &step, const Source &start, const Expr &count, const Region &region, Here here = Here::now()) {
    const Steps steps({count, here});
    return steps.finish({step(steps.carry(start, region, here), steps.index(here))}, Expr(), here)[0];
}
template <typename Step>
Func iterate(const Step &step, const Source &start, const Expr &count, Here here = Here::now()) {
    const Steps steps({count, here});
    return steps.finish({step(steps.carry(start, here), steps.index(here))}, Expr(), here)[0];
}

/// Replaces the Tuple `start` by `step(values)` while `condition(values)` holds, at most `limit` times.
template <typename Condition, typename Step>
Tuple while_loop(const Condition &condition, const Step &step, const Tuple &start, const Expr &limit,
                 Here here = Here::now()) {
    using Halide::Internal::call;
    using Exprs = std::vector<Expr>;
    const auto loop =
        call<Halide::Internal::Handle<kallitype_while_loop>>(here, kallitype_new_while_loop, start.as_vector());
    const Tuple values(call<Exprs>(here, kallitype_while_loop_values, loop), here);
    const Expr holds = condition(values);
    const Tuple next = step(values);
    return Tuple(call<Exprs>(here, kallitype_while_loop_finish, loop, holds, next.as_vector(), limit), here);
}

} // namespace Kallitype
