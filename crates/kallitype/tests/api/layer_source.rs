|pipeline, schedule| {
let sum_2 = pipeline.funcs().remove(0);
let x = sum_2.vars()?[1];
let k_x = sum_2.rvars(0)?.remove(0);
let rg = RVar::new("rg");
let [sum_left, sum_right] = schedule.of(&sum_2).pack_factors::<i8, i8, _>(x, [&k_x, &rg], 4, 1);

// layer: at the root, with a task for each 516 by 16 tile of a product
let layer = pipeline.funcs().remove(1);
let xb = Var::new("xb");
let xbv = Var::new("xbv");
let y = layer.vars()?[1];
let yb = Var::new("yb");
let yt = Var::new("yt");
let xt = Var::new("xt");
let task = Var::new("task");
schedule.of(&layer)
    .split(x, x, xb, 16)
    .split(xb, xb, xbv, 4)
    .split(y, y, yb, 6)
    .vectorize(xbv)
    .unroll(xb)
    .unroll(yb)
    .tail(Tail::GuardWithIf)
    .split(y, y, yt, 86)
    .split(x, x, xt, 1)
    .reorder([xbv, xb, yb, yt, xt, x, y])
    .fuse(x, y, task)
    .parallel(task);

// sum: in registers, 6 rows by 16 columns at a time, 4 products to an instruction
schedule.of(&sum_2)
    .compute_at(&layer, yt)
    .reorder_storage([x, y])
    .tail(Tail::GuardWithIf)
    .split(x, x, xb, 16)
    .tail(Tail::Auto)
    .split(xb, xb, xbv, 4)
    .tail(Tail::GuardWithIf)
    .split(y, y, yb, 6)
    .vectorize(xbv)
    .unroll(xb)
    .unroll(yb)
    .reorder([xbv, xb, yb, x, y]);
schedule.of(&sum_2)
    .update(0)
    .tail(Tail::GuardWithIf)
    .split(x, x, xb, 16)
    .tail(Tail::Auto)
    .split(xb, xb, xbv, 4)
    .tail(Tail::GuardWithIf)
    .split(y, y, yb, 6)
    .vectorize(xbv)
    .unroll(xb)
    .unroll(yb)
    .atomic()
    .vectorize(&rg)
    .reorder([Loop::from(&rg), Loop::from(xbv), Loop::from(xb), Loop::from(yb), Loop::from(&k_x), Loop::from(y), Loop::from(x)]);

// sum_right: a factor, packed in the order that its product reads it
let xv = Var::new("xv");
let vr0 = sum_right.vars()?[0];
let vr1 = sum_right.vars()?[2];
let vr1u = Var::new("vr1u");
schedule.of(&sum_right)
    .compute_at(&layer, xt)
    .hoist_storage(&layer, task)
    .tail(Tail::GuardWithIf)
    .split(x, x, xv, 4)
    .vectorize(vr0)
    .vectorize(xv)
    .tail(Tail::RoundUp)
    .split(vr1, vr1, vr1u, 4)
    .unroll(vr1u)
    .reorder([vr0, xv, vr1u, vr1, x]);

// sum_left: inlined, as its schedule, its coordinates or a value that is never read requires

Ok(())
}
