|pipeline, schedule| {
let sum_2 = pipeline.funcs().remove(2);
let row_x = sum_2.rvars(0)?.remove(0);
let rowxl1 = RVar::new("rowxl1");
let lane1 = Var::new("lane1");
let sum_intm = schedule.of(&sum_2)
    .update(0)
    .tail(Tail::GuardWithIf)
    .split(&row_x, &row_x, &rowxl1, 8)
    .rfactor(&[(&rowxl1, lane1)]);

// out: an output: 7.9 MiB, 72 parallel tasks
let out = pipeline.funcs().remove(4);
let x = out.vars()?[0];
let xv = Var::new("xv");
let y = out.vars()?[1];
let yu = Var::new("yu");
let xi = Var::new("xi");
let yi = Var::new("yi");
let task = Var::new("task");
schedule.of(&out)
    .split(x, x, xv, 8)
    .vectorize(xv)
    .split(y, y, yu, 4)
    .unroll(yu)
    .split(x, x, xi, 30)
    .tail(Tail::GuardWithIf)
    .split(y, y, yi, 30)
    .reorder([xv, yu, xi, yi, x, y])
    .fuse(x, y, task)
    .parallel(task);

// means: at the root, which costs less than computing it in its consumers: 4 KiB, 135 parallel tasks
let means = pipeline.funcs().remove(3);
let yv = Var::new("yv");
schedule.of(&means)
    .compute_root()
    .split(y, y, yv, 4)
    .vectorize(yv)
    .tail(Tail::GuardWithIf)
    .split(y, y, yi, 2)
    .parallel(y);

// sum: in registers, in the innermost loop of means: 16 bytes at a time, and no point is computed twice
schedule.of(&sum_2).compute_at(&means, yi).split(y, y, yv, 4).vectorize(yv);
schedule.of(&sum_2)
    .update(0)
    .tail(Tail::GuardWithIf)
    .split(y, y, yv, 4)
    .vectorize(yv)
    .unroll(&rowxl1)
    .reorder([Loop::from(yv), Loop::from(&rowxl1), Loop::from(y)]);

// sum_intm: in registers, in the innermost loop of sum: 128 bytes at a time, and no point is computed twice
let lane1v = Var::new("lane1v");
schedule.of(&sum_intm)
    .compute_at(&sum_2, y)
    .reorder_storage([lane1, y])
    .split(lane1, lane1, lane1v, 8)
    .vectorize(lane1v)
    .split(y, y, yu, 4)
    .unroll(yu)
    .reorder([lane1v, yu, lane1, y]);
let rowxu = RVar::new("rowxu");
schedule.of(&sum_intm)
    .update(0)
    .tail(Tail::GuardWithIf)
    .split(lane1, lane1, lane1v, 8)
    .vectorize(lane1v)
    .split(y, y, yu, 4)
    .unroll(yu)
    .tail(Tail::Auto)
    .split(&row_x, &row_x, &rowxu, 4)
    .unroll(&rowxu)
    .reorder([Loop::from(lane1v), Loop::from(yu), Loop::from(&rowxu), Loop::from(&row_x), Loop::from(lane1), Loop::from(y)]);

// across: slides along y in each tile of out: 8 KiB at a time, and no point is computed twice
let across = pipeline.funcs().remove(1);
schedule.of(&across)
    .store_at(&out, task)
    .compute_at(&out, yi)
    .split(x, x, xv, 4)
    .vectorize(xv)
    .split(y, y, yu, 2)
    .unroll(yu)
    .reorder([xv, yu, x, y]);

// repeat_edge(image): inlined: computing it where it is used costs less than storing it
Ok(())
}
