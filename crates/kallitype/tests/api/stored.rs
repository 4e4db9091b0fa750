//! Saving and loading.

use kallitype::*;

use crate::fails;

#[test]
fn a_loaded_pipeline_has_its_constants_schedule_and_arguments() -> Result<()> {
    let x = Var::new("x");
    let source = Input::<u8, 1>::new("source");
    let bias = Param::<f32>::new("bias");
    let table = Input::constant("table", Buffer::from_fn([256], |[level]| level as f32 / 2.0)?);
    let out = Func::new("out", [x], table.at(source.at(x)) + bias);
    let pipeline = Pipeline::new([&out])?;
    let mut schedule = Schedule::new(&pipeline);
    schedule.of(&out).vectorize_by(x, 4);

    let (loaded, mut directives) = Pipeline::load(&pipeline.save(&schedule)?)?;
    assert_eq!(format!("{directives:?}"), format!("{schedule:?}"));
    let out = loaded.func("out")?;
    directives.of(&out).parallel(out.vars()?[0]);
    let compiled = loaded.compile(&directives, &Target::host())?;
    let call = compiled.bind(&compiled.input("source")?, &[2u8, 255][..]).set(&compiled.param("bias")?, 0.25f32);
    assert_eq!(call.run::<Buffer<f32, 1>, 1>([2])?.as_slice()?, [1.25, 127.75]);
    fails(compiled.input::<u16, 1>("source"), ErrorKind::Argument, "of uint8, not 1 of uint16", line!());
    fails(compiled.param::<f32>("gain"), ErrorKind::Argument, "there are [\"bias\"]", line!());
    Ok(())
}

#[test]
fn damaged_and_unsafe_files_are_refused() -> Result<()> {
    let x = Var::new("x");
    // SAFETY: neither is run.
    for value in unsafe { [Expr::from(x).promise_clamped(0, 9), undef::<i32>(), call_extern::<i32>("abs", x)] } {
        let pipeline = Pipeline::new([&Func::new("f", [x], value)])?;
        let bytes = pipeline.save(&Schedule::new(&pipeline))?;
        fails(Pipeline::load(&bytes), ErrorKind::Argument, "memory safety", line!());
        fails(Pipeline::load(&bytes[..bytes.len() - 1]), ErrorKind::Argument, "damaged", line!());
        // SAFETY: as above.
        assert_eq!(unsafe { Pipeline::load_unchecked(&bytes) }?.0.func("f")?.types()?, [Type::of::<i32>()]);
    }
    Ok(())
}
