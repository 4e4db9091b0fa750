//! Profiles, remarks and the page that explains a pipeline.

use kallitype::*;

use crate::{Blur, fails};

#[test]
fn a_profile_is_data_and_is_on_the_page() -> Result<()> {
    let Blur { image, across, out, pipeline, y, .. } = Blur::new();
    let mut schedule = Schedule::new(&pipeline);
    schedule.of(&across).compute_at(&out, y);
    assert!(pipeline.explain(&schedule, &"arm-64-linux".parse()?, [16, 10])?.contains(">2.50×<"));

    let photo = Buffer::from_fn([18, 12], |_| 9u16)?;
    let mut result = Buffer::<u16, 2>::zeros([16, 10])?;
    let plain = pipeline.compile(&schedule, &Target::host())?;
    fails(plain.bind(&image, &photo).profile(&mut result), ErrorKind::Target, "host-profile", line!());
    let compiled = pipeline.compile(&schedule, &"host-profile".parse()?)?;
    let profile = compiled.bind(&image, &photo).profile(&mut result)?;
    let used: Vec<_> = profile.funcs.iter().map(|func| (&*func.name, func.allocations, func.peak_bytes)).collect();
    assert_eq!(used, [("across", 10, 16 * 3 * 2), ("out", 0, 0)]);
    assert_eq!(result.get([15, 9])?, 9);
    assert!(compiled.explain()?.contains("as profiled"));
    Ok(())
}

#[test]
fn a_remark_names_the_func_and_the_line() -> Result<()> {
    let x = Var::new("x");
    let table = Input::<f32, 1>::new("table");
    let first_line = line!();
    let looked_up = Func::new("looked_up", [x], table.at(x * x % 100));
    let pipeline = Pipeline::new([&looked_up])?;
    let mut schedule = Schedule::new(&pipeline);
    assert_eq!(pipeline.remarks(&schedule, &Target::host())?, []);

    schedule.of(&looked_up).vectorize_by(x, 8);
    let remarks = pipeline.remarks(&schedule, &Target::host())?;
    let remark = remarks.iter().find(|remark| remark.kind() == RemarkKind::Gathered).unwrap();
    let (file, line) = remark.location();
    assert_eq!((remark.func(), file), ("looked_up", file!()));
    assert!((first_line..line!()).contains(&line));
    assert!(remark.reason().contains("wrapped") && remark.to_string().ends_with(remark.advice()), "{remark}");
    Ok(())
}
