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

// out: an output: 7.9 MiB, 144 parallel tasks
let out = pipeline.funcs().remove(4);
let x = out.vars()?[0];
let xv = Var::new("xv");
let y = out.vars()?[1];
let yu = Var::new("yu");
let xi = Var::new("xi");
let yi = Var::new("yi");
let task = Var::new("task");
schedule.of(&out)
    .split(x, x, xv, 4)
    .vectorize(xv)
    .split(y, y, yu, 6)
    .unroll(yu)
    .split(x, x, xi, 60)
    .tail(Tail::GuardWithIf)
    .split(y, y, yi, 10)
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

// sum: in registers, in the innermost loop of means: 16 bytes at a time, and few points if any are computed twice
schedule.of(&sum_2).compute_at(&means, yi).split(y, y, yv, 4).vectorize(yv);
schedule.of(&sum_2)
    .update(0)
    .tail(Tail::GuardWithIf)
    .split(y, y, yv, 4)
    .vectorize(yv)
    .unroll(&rowxl1)
    .reorder([Loop::from(yv), Loop::from(&rowxl1), Loop::from(y)]);

// sum_intm: in registers, in the innermost loop of sum: 128 bytes at a time, and few points if any are computed twice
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

// across: for each tile of out: 60 KiB at a time, and each point is computed about 1.1 times
let across = pipeline.funcs().remove(1);
let xu = Var::new("xu");
schedule.of(&across)
    .compute_at(&out, task)
    .reorder_storage([y, x])
    .split(y, y, yv, 4)
    .vectorize(yv)
    .split(x, x, xu, 8)
    .unroll(xu)
    .reorder([yv, xu, y, x]);

// repeat_edge(image): for each tile of out: 61 KiB at a time, and each point is computed about 1.1 times
let repeat_edge_image_ = pipeline.funcs().remove(0);
let v1 = repeat_edge_image_.vars()?[1];
let v0 = repeat_edge_image_.vars()?[0];
let v1v = Var::new("v1v");
let v0u = Var::new("v0u");
schedule.of(&repeat_edge_image_)
    .compute_at(&out, task)
    .reorder_storage([v1, v0])
    .split(v1, v1, v1v, 8)
    .vectorize(v1v)
    .split(v0, v0, v0u, 4)
    .unroll(v0u)
    .reorder([v1v, v0u, v1, v0]);

Ok(())
}
