//! Automatic differentiation. The rules themselves are tested in `python/tests/test_autodiff.py`.

use kallitype::*;

use crate::{compile, fails, values};

#[test]
fn each_subject_has_its_gradient() -> Result<()> {
    let x = Var::new("x");
    let gain = Param::with_default("gain", 2f32);
    let signal = Input::constant("signal", Buffer::from_fn([3], |[i]| i as f32 + 1.0)?);
    let edge = signal.extend(Boundary::RepeatEdge);
    let pairs = Func::new("pairs", [x], edge.at(x) * edge.at(x + 1));
    pairs.update(0, 7.0)?;
    let out = Func::new("out", [x], pairs.at(x) * &gain);
    let d = Derivative::with_adjoint(&out, &Func::new("ones", [x], 1f32), [(0, 3)])?;

    assert_eq!(values::<f32>(&d.of_update(&pairs, 0), 4)?, [2.0, 2.0, 2.0, 0.0]);
    assert_eq!(values::<f32>(&d.of(&pairs), 4)?, [0.0, 2.0, 2.0, 0.0]);
    assert_eq!(values::<f32>(&d.of_input(&signal), 3)?, [0.0, 6.0, 16.0]);
    assert_eq!(values::<f32>(&Func::new("slope", [x], d.of_param(&gain).at(())), 1)?, [22.0]);

    fails(compile(&[&d.of_update(&pairs, 1)]), ErrorKind::Algorithm, "pairs has no gradient", line!());
    fails(Derivative::new(&out), ErrorKind::Algorithm, "has 1 dimensions", line!());
    Ok(())
}
