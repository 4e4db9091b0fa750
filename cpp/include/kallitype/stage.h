// Stages, with the directives that have several forms. directives.h has those with one.
#pragma once

#include "directives.h"

namespace Halide {
namespace Internal {

template <typename... Values> using IfLoops = std::enable_if_t<all_are_convertible<VarOrRVar, Values...>::value>;

/// What a Stage and a Func share. `Self::stage()` is the library's handle.
template <typename Self> class Schedulable : public StageDirectives<Self> {
    using Loop = VarOrRVar;
    using Loops = std::vector<VarOrRVar>;
    using Factors = std::vector<Expr>;
    static constexpr TailStrategy AUTO = TailStrategy::Auto;
    static constexpr DeviceAPI GPU = DeviceAPI::Default_GPU;

  public:
    Self &tile(const Loop &x, const Loop &y, const Loop &xo, const Loop &yo, const Loop &xi, const Loop &yi,
               const Expr &width, const Expr &height, TailStrategy tail = AUTO) {
        return tile({x, y}, {xo, yo}, {xi, yi}, {width, height}, tail, x.here);
    }
    Self &tile(const Loop &x, const Loop &y, const Loop &xi, const Loop &yi, const Expr &width, const Expr &height,
               TailStrategy tail = AUTO) {
        return tile(x, y, x, y, xi, yi, width, height, tail);
    }
    Self &tile(const Loops &old, const Loops &inner, const Factors &factors, TailStrategy tail = AUTO,
               Here here = Here::now()) {
        return tile(old, old, inner, factors, tail, here);
    }
    Self &tile(const Loops &old, const Loops &outer, const Loops &inner, const Factors &factors,
               TailStrategy tail = AUTO, Here here = Here::now()) {
        return give(self(), here, kallitype_give_tile, cuts(old, outer, inner, factors, here), tail);
    }

    /// Each dimension has a tail strategy of its own.
    Self &tile(const Loops &old, const Loops &outer, const Loops &inner, const Factors &factors,
               const std::vector<TailStrategy> &tails, Here here = Here::now()) {
        if (tails.size() != cuts(old, outer, inner, factors, here).size())
            refuse(here, "tile needs a tail strategy for each loop");
        for (size_t i = 0; i < old.size(); i++) this->split(old[i], outer[i], inner[i], factors[i], tails[i], here);
        Loops order = inner;
        order.insert(order.end(), outer.begin(), outer.end());
        return reorder(order, here);
    }

    Self &reorder(const Loops &loops, Here here = Here::now()) {
        return give(self(), here, kallitype_give_reorder, loops);
    }
    template <typename... Rest, typename = IfLoops<Rest...>>
    Self &reorder(const Loop &first, const Loop &second, const Rest &...rest) {
        return reorder(Loops{first, second, rest...}, first.here);
    }

    Self &never_partition(const Loops &loops, Here here = Here::now()) {
        return partition_each(loops, Partition::Never, here);
    }
    Self &always_partition(const Loops &loops, Here here = Here::now()) {
        return partition_each(loops, Partition::Always, here);
    }
    template <typename... Rest, typename = IfLoops<Rest...>>
    Self &never_partition(const Loop &first, const Rest &...rest) {
        return never_partition(Loops{first, rest...}, first.here);
    }
    template <typename... Rest, typename = IfLoops<Rest...>>
    Self &always_partition(const Loop &first, const Rest &...rest) {
        return always_partition(Loops{first, rest...}, first.here);
    }

    Self &gpu_threads(const Loop &x, DeviceAPI api = GPU) { return on_gpu({}, {x}, api, x.here); }
    Self &gpu_threads(const Loop &x, const Loop &y, DeviceAPI api = GPU) { return on_gpu({}, {x, y}, api, x.here); }
    Self &gpu_threads(const Loop &x, const Loop &y, const Loop &z, DeviceAPI api = GPU) {
        return on_gpu({}, {x, y, z}, api, x.here);
    }
    Self &gpu_blocks(const Loop &x, DeviceAPI api = GPU) { return on_gpu({x}, {}, api, x.here); }
    Self &gpu_blocks(const Loop &x, const Loop &y, DeviceAPI api = GPU) { return on_gpu({x, y}, {}, api, x.here); }
    Self &gpu_blocks(const Loop &x, const Loop &y, const Loop &z, DeviceAPI api = GPU) {
        return on_gpu({x, y, z}, {}, api, x.here);
    }

    /// The loops of blocks, and then those of threads.
    Self &gpu(const Loop &bx, const Loop &tx, DeviceAPI api = GPU) { return on_gpu({bx}, {tx}, api, bx.here); }
    Self &gpu(const Loop &bx, const Loop &by, const Loop &tx, const Loop &ty, DeviceAPI api = GPU) {
        return on_gpu({bx, by}, {tx, ty}, api, bx.here);
    }
    Self &gpu(const Loop &bx, const Loop &by, const Loop &bz, const Loop &tx, const Loop &ty, const Loop &tz,
              DeviceAPI api = GPU) {
        return on_gpu({bx, by, bz}, {tx, ty, tz}, api, bx.here);
    }

    /// Where no loops of blocks are named, they keep the old names.
    Self &gpu_tile(const Loop &x, const Loop &tx, const Expr &width, TailStrategy tail = AUTO, DeviceAPI api = GPU) {
        return gpu_tile(x, x, tx, width, tail, api);
    }
    Self &gpu_tile(const Loop &x, const Loop &bx, const Loop &tx, const Expr &width, TailStrategy tail = AUTO,
                   DeviceAPI api = GPU) {
        return tile_on_gpu({x}, {bx}, {tx}, {width}, tail, api, x.here);
    }
    Self &gpu_tile(const Loop &x, const Loop &y, const Loop &tx, const Loop &ty, const Expr &width, const Expr &height,
                   TailStrategy tail = AUTO, DeviceAPI api = GPU) {
        return gpu_tile(x, y, x, y, tx, ty, width, height, tail, api);
    }
    Self &gpu_tile(const Loop &x, const Loop &y, const Loop &bx, const Loop &by, const Loop &tx, const Loop &ty,
                   const Expr &width, const Expr &height, TailStrategy tail = AUTO, DeviceAPI api = GPU) {
        return tile_on_gpu({x, y}, {bx, by}, {tx, ty}, {width, height}, tail, api, x.here);
    }
    Self &gpu_tile(const Loop &x, const Loop &y, const Loop &z, const Loop &tx, const Loop &ty, const Loop &tz,
                   const Expr &width, const Expr &height, const Expr &depth, TailStrategy tail = AUTO,
                   DeviceAPI api = GPU) {
        return gpu_tile(x, y, z, x, y, z, tx, ty, tz, width, height, depth, tail, api);
    }
    Self &gpu_tile(const Loop &x, const Loop &y, const Loop &z, const Loop &bx, const Loop &by, const Loop &bz,
                   const Loop &tx, const Loop &ty, const Loop &tz, const Expr &width, const Expr &height,
                   const Expr &depth, TailStrategy tail = AUTO, DeviceAPI api = GPU) {
        return tile_on_gpu({x, y, z}, {bx, by, bz}, {tx, ty, tz}, {width, height, depth}, tail, api, x.here);
    }

    Self &hexagon(const Loop &x = Var::outermost()) { return give(self(), x.here, kallitype_stage_hexagon); }

    /// A prefetch never faults, so all the strategies are the same.
    Self &prefetch(const Source &source, const Loop &at, const Loop &from, const Expr &offset = 1,
                   PrefetchBoundStrategy = PrefetchBoundStrategy::GuardWithIf) {
        return give(self(), at.here, kallitype_give_prefetch, source, at, from, offset);
    }

    Self &stream_loads(const std::vector<Source> &sources = {}, Here here = Here::now()) {
        return give(self(), here, kallitype_give_stream_loads, sources);
    }

    Self &compute_with(const LoopLevel &level, LoopAlignStrategy align = LoopAlignStrategy::Auto,
                       Here here = Here::now()) {
        return give(self(), here, kallitype_give_compute_with, level,
                    std::vector<kallitype_alignment>{{{}, int32_t(align)}});
    }
    Self &compute_with(const LoopLevel &level, const std::vector<std::pair<VarOrRVar, LoopAlignStrategy>> &align,
                       Here here = Here::now()) {
        std::vector<kallitype_alignment> each;
        each.reserve(align.size());
        for (const auto &[loop, strategy] : align) each.push_back({loop.raw(), int32_t(strategy)});
        return give(self(), here, kallitype_give_compute_with, level, each);
    }
    Self &compute_with(const Stage &other, const Loop &loop, LoopAlignStrategy align = LoopAlignStrategy::Auto) {
        return compute_with(LoopLevel(other, loop), align, loop.here);
    }
    Self &compute_with(const Stage &other, const Loop &loop,
                       const std::vector<std::pair<VarOrRVar, LoopAlignStrategy>> &align) {
        return compute_with(LoopLevel(other, loop), align, loop.here);
    }

    /// A copy of the schedule so far, which is used when `condition` holds.
    Stage specialize(const Expr &condition, Here here = Here::now());

  private:
    Self &self() { return static_cast<Self &>(*this); }

    static RawList<kallitype_cut> cuts(const Loops &old, const Loops &outer, const Loops &inner, const Factors &factors,
                                       Here here) {
        if (outer.size() != old.size() || inner.size() != old.size() || factors.size() != old.size())
            refuse(here, "the lists of a tile must have one length");
        RawList<kallitype_cut> each;
        for (size_t i = 0; i < old.size(); i++)
            each.push_back({old[i].raw(), outer[i].raw(), inner[i].raw(), factors[i].raw()});
        return each;
    }

    Self &partition_each(const Loops &loops, Partition policy, Here here) {
        for (const Loop &loop : loops) this->partition(loop, policy, here);
        return self();
    }

    Self &on_gpu(const Loops &blocks, const Loops &threads, DeviceAPI api, Here here) {
        return give(self(), here, kallitype_give_gpu, blocks, threads, api);
    }

    Self &tile_on_gpu(const Loops &old, const Loops &blocks, const Loops &threads, const Factors &factors,
                      TailStrategy tail, DeviceAPI api, Here here) {
        return give(self(), here, kallitype_give_gpu_tile, cuts(old, blocks, threads, factors, here), tail, api);
    }
};

} // namespace Internal

/// One definition of a Func, or a specialisation of it.
class Stage : public Internal::Schedulable<Stage> {
    using Here = Internal::Here;

  public:
    explicit Stage(const kallitype_stage *raw) : handle(raw) {}

    const kallitype_stage *stage() const { return handle.raw(); }
    std::string name() const { return Internal::ask<std::string>(kallitype_stage_name, handle); }

    /// The names of its loops, innermost first.
    std::string dump_argument_list() const {
        std::string text = "Vars:";
        for (const std::string &loop : Internal::ask<std::vector<std::string>>(kallitype_stage_loops, handle))
            text += " " + loop;
        return text + "\n";
    }

    /// Moves an associative update into a new Func of partial results, with a dimension for each pair.
    Func rfactor(const std::vector<std::pair<RVar, Var>> &preserved, Here here = Here::now());
    Func rfactor(const RVar &reduced, const Var &kept, Here here = Here::now());

    void unscheduled(Here here = Here::now()) { Internal::give(*this, here, kallitype_give_unscheduled); }

  private:
    Internal::Handle<kallitype_stage> handle;
};

inline std::ostream &operator<<(std::ostream &stream, const Stage &stage) { return stream << stage.name(); }

template <typename Self> Stage Internal::Schedulable<Self>::specialize(const Expr &condition, Here here) {
    return call<Stage>(here, kallitype_stage_specialize, self().stage(), condition);
}

inline LoopLevel::LoopLevel(const Stage &stage, const VarOrRVar &var)
    : LoopLevel(Internal::call<Level>(var.here, kallitype_level_at, stage.stage(), var,
                                      Internal::ask<int>(kallitype_stage_definition, stage.stage()))) {}

} // namespace Halide
