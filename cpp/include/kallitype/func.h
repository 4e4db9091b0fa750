// Funcs, and their values at a point.
#pragma once

#include "pipeline.h"
#include "stage.h"

namespace Halide {

class FuncTupleElementRef;

namespace Internal {
class Function;
}

/// What `f(x, y)` gives: a Func at a point, to be read, defined or updated. Each of the last two gives its stage.
class FuncRef {
    using Here = Internal::Here;
    using Accumulate = Internal::Accumulate;

  public:
    explicit FuncRef(const kallitype_func_ref *raw, Here here) : here(here), handle(raw) {}
    FuncRef(const FuncRef &) = default;
    ~FuncRef() = default;

    // NOLINTBEGIN(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment): these define a Func.
    Stage operator=(const Expr &value) { return changed(kallitype_ref_define, Internal::exprs(value)); }
    Stage operator=(const Tuple &values) { return changed(kallitype_ref_define, values.as_vector()); }
    Stage operator=(const FuncRef &other) { return *this = Tuple(other, here); }
    // NOLINTEND(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment)

/// A Func with no definition starts from zero, or from one.
#define KALLITYPE_UPDATE(function, how) \
    Stage function(const Expr &value) { \
        return changed(kallitype_ref_accumulate, Accumulate::how, Internal::exprs(value)); \
    } \
    Stage function(const Tuple &values) { \
        return changed(kallitype_ref_accumulate, Accumulate::how, values.as_vector()); \
    } \
    Stage function(const FuncRef &other) { return function(Tuple(other, here)); }

    KALLITYPE_UPDATE(operator+=, Add)
    KALLITYPE_UPDATE(operator-=, Sub)
    KALLITYPE_UPDATE(operator*=, Mul)
    KALLITYPE_UPDATE(operator/=, Div)
#undef KALLITYPE_UPDATE

    /// One value of a Func that has a tuple.
    FuncTupleElementRef operator[](int index) const;
    size_t size() const { return Tuple(*this, here).size(); }
    Internal::Function function() const;

    Expr as_expr(Here where) const { return Internal::call<Expr>(where, kallitype_ref_value, handle); }
    const kallitype_func_ref *raw() const { return handle.raw(); }

    /// Gives the Func a definition or an update.
    template <typename Function, typename... Arguments>
    Stage changed(Function change, const Arguments &...arguments) const {
        const int update = Internal::call<int>(here, change, handle, arguments...);
        const auto func = Internal::ask<Internal::Handle<kallitype_func>>(kallitype_ref_func, handle);
        return update < 0 ? Internal::ask<Stage>(kallitype_pure_stage, func)
                          : Internal::ask<Stage>(kallitype_update_stage, func, update);
    }

    Here here;

  private:
    Internal::Handle<kallitype_func_ref> handle;
};

/// An update through this leaves the other values as they are.
class FuncTupleElementRef {
  public:
    FuncTupleElementRef(const FuncRef &place, int position) : place(place), position(position) { (void)value(); }
    FuncTupleElementRef(const FuncTupleElementRef &) = default;
    ~FuncTupleElementRef() = default;

    // NOLINTBEGIN(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment): these update a Func.
    Stage operator=(const Expr &changed) { return place.changed(kallitype_ref_set_element, position, changed); }
    Stage operator=(const FuncTupleElementRef &other) { return *this = other.value(); }
    // NOLINTEND(misc-unconventional-assign-operator, bugprone-unhandled-self-assignment)
    Stage operator+=(const Expr &term) { return *this = cast(value().type(), value() + term); }
    Stage operator-=(const Expr &term) { return *this = cast(value().type(), value() - term); }
    Stage operator*=(const Expr &factor) { return *this = cast(value().type(), value() * factor); }
    Stage operator/=(const Expr &divisor) { return *this = cast(value().type(), value() / divisor); }

    int index() const { return position; }
    Expr as_expr(Internal::Here here) const {
        return Internal::call<Expr>(here, kallitype_ref_element, place, position);
    }

  private:
    Expr value() const { return as_expr(place.here); }

    FuncRef place;
    int position;
};

inline FuncTupleElementRef FuncRef::operator[](int index) const { return {*this, index}; }

inline Tuple::Tuple(const FuncRef &call, Internal::Here here)
    : here(here), values(Internal::call<std::vector<Expr>>(here, kallitype_ref_values, call)) {}

/// Calls become either an Expr or a Tuple, so these say which is meant.
inline Expr select(Expr condition, const FuncRef &value, const FuncRef &otherwise) {
    return Internal::operate(Internal::Operation::select, condition, value.as_expr(condition.here),
                             otherwise.as_expr(condition.here));
}
inline Expr mux(Expr selector, std::initializer_list<FuncRef> choices) {
    return mux({selector, selector.here}, std::vector<Expr>(choices.begin(), choices.end()));
}

/// An argument of an extern stage.
class ExternFuncArgument {
  public:
    ExternFuncArgument() = default;
    template <typename Value, std::enable_if_t<std::is_convertible_v<const Value &, Expr>, int> = 0>
    ExternFuncArgument(const Value &value) : scalar(Internal::exprs(value)[0]) {}
    template <typename Value, std::enable_if_t<std::is_convertible_v<const Value &, Internal::Source>, int> = 0>
    ExternFuncArgument(const Value &value) : buffer(value) {}

    kallitype_extern_argument raw() const { return {scalar.raw(), buffer.raw()}; }

  private:
    Expr scalar;
    Internal::Source buffer;
};

/// Names memoized values, so that they can be evicted.
class EvictionKey {
  public:
    explicit EvictionKey(Expr key = Expr()) : key(std::move(key)) {}

    const kallitype_expr *raw() const { return key.raw(); }

  private:
    Expr key;
};

/// A function over a grid of integers, with its schedule. Its copies are the same Func.
class Func : public Internal::Schedulable<Func>,
             public Internal::FuncDirectives<Func>,
             public Internal::Compilable<Func> {
    using Here = Internal::Here;
    using ExternArguments = std::vector<ExternFuncArgument>;

  public:
    Func(Here here = Here::now()) : Func(std::string(), here) {}
    explicit Func(const std::string &name, Here here = Here::now()) : Func(std::vector<Type>(), AnyDims, name, here) {}

    /// Its definition must have these types, unless there are none, and this many dimensions, unless that is `AnyDims`.
    explicit Func(const Type &type, int dimensions, const std::string &name = "", Here here = Here::now())
        : Func(std::vector<Type>{type}, dimensions, name, here) {}
    explicit Func(const std::vector<Type> &types, int dimensions, const std::string &name = "", Here here = Here::now())
        : Func(Internal::call<Func>(here, kallitype_new_func, Internal::ask<std::string>(kallitype_distinct_name, name),
                                    types, dimensions)) {}

    /// These are Funcs of the implicit variables.
    explicit Func(const Expr &value, Here here = Here::now())
        : Func(Internal::call<Func>(here, kallitype_lambda, std::vector<Var>(), Internal::exprs(value))) {}
    explicit Func(const Internal::SharedBuffer &buffer, Here here = Here::now())
        : Func(Internal::call<Func>(here, kallitype_func_of_input, buffer.input(here))) {}

    explicit Func(const kallitype_func *raw) : handle(raw) {}

    const kallitype_func *raw() const { return handle.raw(); }
    std::string name() const { return Internal::ask<std::string>(kallitype_func_name, handle); }
    bool defined() const { return handle && Internal::ask<bool>(kallitype_func_is_defined, handle); }
    bool same_as(const Func &other) const { return Internal::ask<bool>(kallitype_funcs_are_same, handle, other); }

    template <typename... Rest, typename = Internal::IfExprs<Rest...>>
    FuncRef operator()(Expr first, Rest &&...rest) const {
        return (*this)(Internal::exprs(first, rest...), first.here);
    }
    FuncRef operator()(Here here = Here::now()) const { return (*this)(Internal::exprs(), here); }
    FuncRef operator()(const std::vector<Var> &point, Here here = Here::now()) const {
        return (*this)(std::vector<Expr>(point.begin(), point.end()), here);
    }
    FuncRef operator()(const std::vector<Expr> &point, Here here = Here::now()) const {
        return Internal::call<FuncRef>(here, kallitype_func_at, handle, point);
    }

    /// A C function computes it. Its dimensions are given as a count or as Vars.
    void define_extern(const std::string &function, const ExternArguments &arguments, const std::vector<Type> &types,
                       const std::vector<Var> &vars, NameMangling mangling = NameMangling::Default,
                       DeviceAPI api = DeviceAPI::Host, Here here = Here::now()) {
        Internal::call(here, kallitype_func_define_extern, handle, function, arguments, types, vars, mangling, api);
    }
    void define_extern(const std::string &function, const ExternArguments &arguments, const std::vector<Type> &types,
                       int dimensions, NameMangling mangling = NameMangling::Default, DeviceAPI api = DeviceAPI::Host,
                       Here here = Here::now()) {
        std::vector<Var> vars;
        vars.reserve(dimensions);
        for (int d = 0; d < dimensions; d++) vars.push_back(Var::implicit(d));
        define_extern(function, arguments, types, vars, mangling, api, here);
    }
    void define_extern(const std::string &function, const ExternArguments &arguments, Type type,
                       const std::vector<Var> &vars, NameMangling mangling = NameMangling::Default,
                       DeviceAPI api = DeviceAPI::Host, Here here = Here::now()) {
        define_extern(function, arguments, std::vector<Type>{type}, vars, mangling, api, here);
    }
    void define_extern(const std::string &function, const ExternArguments &arguments, Type type, int dimensions,
                       NameMangling mangling = NameMangling::Default, DeviceAPI api = DeviceAPI::Host,
                       Here here = Here::now()) {
        define_extern(function, arguments, std::vector<Type>{type}, dimensions, mangling, api, here);
    }

    // ---- Looking into it.

    Type type(Here here = Here::now()) const { return Internal::call<Type>(here, kallitype_func_type, handle); }
    std::vector<Type> types(Here here = Here::now()) const {
        return Internal::call<std::vector<Type>>(here, kallitype_func_types, handle);
    }
    int outputs(Here here = Here::now()) const { return int(types(here).size()); }
    int dimensions(Here here = Here::now()) const { return Internal::call<int>(here, kallitype_func_rank, handle); }
    std::vector<Var> args() const { return Internal::ask<std::vector<Var>>(kallitype_func_args, handle); }
    std::string extern_function_name() const { return Internal::ask<std::string>(kallitype_func_extern_name, handle); }
    bool is_extern() const { return !extern_function_name().empty(); }
    int num_update_definitions() const { return Internal::ask<int>(kallitype_func_update_count, handle); }
    bool has_update_definition() const { return num_update_definitions() > 0; }

    Expr value(Here here = Here::now()) const { return update_value(PURE, here); }
    Tuple values(Here here = Here::now()) const { return update_values(PURE, here); }
    Expr update_value(int index = 0, Here here = Here::now()) const {
        return Internal::call<Expr>(here, kallitype_func_value, handle, index);
    }
    Tuple update_values(int index = 0, Here here = Here::now()) const {
        return Tuple(Internal::call<std::vector<Expr>>(here, kallitype_func_values, handle, index));
    }
    std::vector<Expr> update_args(int index = 0, Here here = Here::now()) const {
        return Internal::call<std::vector<Expr>>(here, kallitype_func_site, handle, index);
    }
    std::vector<RVar> rvars(int index = 0, Here here = Here::now()) const {
        return Internal::call<std::vector<RVar>>(here, kallitype_func_rvars, handle, index);
    }

    OutputImageParam output_buffer(Here here = Here::now()) const {
        return Internal::call<OutputImageParam>(here, kallitype_func_output, handle);
    }
    std::vector<OutputImageParam> output_buffers(Here here = Here::now()) const {
        return Internal::call<std::vector<OutputImageParam>>(here, kallitype_func_outputs, handle);
    }

    // ---- Scheduling it. The base classes have the rest.

    Internal::Handle<kallitype_stage> stage() const {
        return Internal::ask<Internal::Handle<kallitype_stage>>(kallitype_pure_stage, handle);
    }
    operator Stage() const { return Stage(stage().raw()); }
    Stage update(int index = 0, Here here = Here::now()) const {
        return Internal::call<Stage>(here, kallitype_update_stage, handle, index);
    }

/// Puts the Func at a level, or in a loop of another Func.
#define KALLITYPE_PLACE(directive) \
    Func &directive(const LoopLevel &level, Here here = Here::now()) { \
        return Internal::give(*this, here, kallitype_give_##directive, level); \
    } \
    Func &directive(const Func &consumer, const VarOrRVar &loop) { \
        return directive(LoopLevel(consumer, loop), loop.here); \
    }

    KALLITYPE_PLACE(compute_at)
    KALLITYPE_PLACE(store_at)
    KALLITYPE_PLACE(hoist_storage)
#undef KALLITYPE_PLACE

    Func &reorder_storage(const std::vector<Var> &dims, Here here = Here::now()) {
        return Internal::give(*this, here, kallitype_give_reorder_storage,
                              std::vector<VarOrRVar>(dims.begin(), dims.end()));
    }
    template <typename... Rest> Func &reorder_storage(const VarOrRVar &first, const Var &second, const Rest &...rest) {
        return reorder_storage({first.var, second, rest...}, first.here);
    }

    Func &memoize(const EvictionKey &key = EvictionKey(), Here here = Here::now()) {
        return Internal::give(*this, here, kallitype_give_memoize, key);
    }

    Func &set_estimates(const Region &estimates, Here here = Here::now()) {
        Internal::call(here, kallitype_func_set_estimates, handle, estimates);
        return *this;
    }

    /// Values move when they are first read, so these only check that the Func is a copy.
    Func copy_to_device(DeviceAPI = DeviceAPI::Default_GPU, Here here = Here::now()) { return copy_to_host(here); }
    Func copy_to_host(Here here = Here::now()) {
        Internal::call(here, kallitype_func_copy_between_memories, handle);
        return *this;
    }

    /// A Func that copies this one, which these consumers, or else all, call in its place.
    Func in(const Func &consumer, Here here = Here::now()) const { return in(std::vector<Func>{consumer}, here); }
    Func in(const std::vector<Func> &consumers, Here here = Here::now()) const {
        return Internal::call<Func>(here, kallitype_wrap, Internal::Source(*this), false, consumers);
    }
    Func in(Here here = Here::now()) const {
        return Internal::call<Func>(here, kallitype_wrap, Internal::Source(*this), true, kallitype_func_list{});
    }

    /// A copy of its definitions and its schedule, which these consumers call in its place.
    Func clone_in(const Func &consumer, Here here = Here::now()) const {
        return clone_in(std::vector<Func>{consumer}, here);
    }
    Func clone_in(const std::vector<Func> &consumers, Here here = Here::now()) const {
        return Internal::call<Func>(here, kallitype_func_clone_in, handle, consumers);
    }

    /// Has this recurrence take `count` steps along `time` on one tile after another. Gives the Func that takes them.
    Func tile_steps(const Var &time, const Expr &count, Here here = Here::now()) const {
        return Internal::call<Func>(here, kallitype_func_tile_steps, handle, time, count);
    }
    /// Splits this scan into independent blocks. Gives the total of each block, and what each starts from.
    std::pair<Func, Func> split_scan(const Var &old, const Var &outer, const Var &inner, const Expr &size,
                                     Here here = Here::now()) const {
        const auto made =
            Internal::call<std::vector<Func>>(here, kallitype_func_split_scan, handle, old, outer, inner, size);
        return {made[0], made[1]};
    }
    /// Has a maximum that this Func uses, and the sums that depend on it, run in one pass over blocks of `size` terms.
    /// Gives the Func of all their results, and then that of the blocks of each.
    std::vector<Func> fuse_reductions(const Expr &size, Here here = Here::now()) const {
        return Internal::call<std::vector<Func>>(here, kallitype_func_fuse_reductions, handle, size);
    }
    /// Has this sum of products read copies of its factors, in which each `group` of steps along `r` is together.
    /// Gives the two copies, and then, if one is stored with a bias, the Func that sums the other.
    std::vector<Func> pack_factors(const Var &column, const RVar &r, const RVar &ri, const Expr &group, Type left,
                                   Type right, const Expr &multiple = 1, Here here = Here::now()) const {
        const std::vector<VarOrRVar> loops{column, r, ri};
        return Internal::call<std::vector<Func>>(here, kallitype_func_pack_factors, handle, loops, group, left, right,
                                                 multiple);
    }

    /// Has this result of an iteration read a recurrence, which it gives, whose last dimension is time.
    Func record_steps(Here here = Here::now()) const {
        return Internal::call<Func>(here, kallitype_func_record_steps, handle);
    }

    // ---- Running it, as the only output of a pipeline.

    Pipeline pipeline(Here here = Here::now()) const {
        state(here);
        return own_pipeline;
    }

    Internal::PipelineState &state(Here here) const {
        // Threads may realise one Func at once.
        static std::mutex making;
        const std::lock_guard<std::mutex> lock(making);
        if (!own_pipeline.defined()) own_pipeline = Pipeline(Func(raw()), here);
        return own_pipeline.state(here);
    }

  private:
    static constexpr int PURE = -1;

    Internal::Handle<kallitype_func> handle;
    mutable Pipeline own_pipeline;
};

inline std::ostream &operator<<(std::ostream &stream, const Func &func) { return stream << func.name(); }

/// In Halide this is what a Func is made of. Here it is only another name for one.
class Internal::Function : public Func {
  public:
    using Func::Func;

    bool has_pure_definition() const { return defined() && !is_extern(); }
};

// ---- What earlier classes could only declare.

inline Internal::Function FuncRef::function() const {
    return Internal::ask<Internal::Function>(kallitype_ref_func, handle);
}

inline Internal::Source::Source(const Func &given) : func(given.raw()) {}

inline LoopLevel::LoopLevel(const Func &func, const VarOrRVar &var, int definition)
    : LoopLevel(Internal::call<Level>(var.here, kallitype_level_at, func.stage(), var, definition)) {}

inline Func Stage::rfactor(const RVar &reduced, const Var &kept, Here here) { return rfactor({{reduced, kept}}, here); }

inline Func Stage::rfactor(const std::vector<std::pair<RVar, Var>> &preserved, Here here) {
    std::vector<VarOrRVar> reduced;
    std::vector<VarOrRVar> kept;
    for (const auto &[rvar, var] : preserved) {
        reduced.emplace_back(rvar);
        kept.emplace_back(var);
    }
    return Internal::call<Func>(here, kallitype_stage_rfactor, handle, reduced, kept);
}

inline ImageParam::operator Func() const { return Internal::ask<Func>(kallitype_func_of_input, buffer); }
inline Func ImageParam::in(const Func &consumer, Here here) const { return in(std::vector<Func>{consumer}, here); }
inline Func ImageParam::in(const std::vector<Func> &consumers, Here here) const {
    return Internal::call<Func>(here, kallitype_wrap, Internal::Source(*this), false, consumers);
}
inline Func ImageParam::in(Here here) const {
    return Internal::call<Func>(here, kallitype_wrap, Internal::Source(*this), true, kallitype_func_list{});
}

inline Pipeline::Pipeline(const Func &output, Here here)
    : Pipeline(Internal::call<Pipeline>(here, kallitype_new_pipeline,
                                        Internal::RawList<const kallitype_func *>{output.raw()})) {}
inline Pipeline::Pipeline(const std::vector<Func> &outputs, Here here)
    : Pipeline(Internal::call<Pipeline>(here, kallitype_new_pipeline, outputs)) {}
inline std::vector<Func> Pipeline::outputs() const {
    return Internal::ask<std::vector<Func>>(kallitype_pipeline_outputs, *this);
}
inline Func Pipeline::get_func(size_t index, Here here) const {
    return Internal::call<Func>(here, kallitype_pipeline_func, *this, int64_t(index));
}

} // namespace Halide
