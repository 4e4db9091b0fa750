//! Tells whether one schedule computes far more points than another.
//!
//! The counts are for the subject's own sizes, and for much larger ones, which show up work that grows faster than the
//! image.

use std::fmt;

use kallitype_ir::Result;

use crate::arguments::Arguments;
use crate::figures::Figures;
use crate::subject::Subject;

/// Copies and tiles that overlap add points, and pay for them.
const HARMLESS_RATIO: f64 = 4.0;
/// A vector along a diagonal needs a whole square, which takes no longer than the diagonal would lane by lane. Such a
/// ratio must not grow with the size.
const MOST_STEADY_RATIO: f64 = 16.0;
/// So few points take no longer than a call does.
const NEGLIGIBLE_POINTS: f64 = 20_000.0;
/// How much longer the long sides of the larger buffers are.
const GROWTH: i32 = 8;

/// The work of a schedule that computes too many points, beside that of its rival.
pub struct Waste {
    typical: Counts,
    larger: Option<Counts>,
}

/// The points of all Funcs that one call computes, inlined ones too.
#[derive(Clone, Copy)]
struct Counts {
    own: f64,
    rival: f64,
}

impl Waste {
    /// Both are counted for the arguments of `subject`. Where data decides how long a loop runs, no waste is found.
    pub fn of(subject: Subject<'_>, rival: Subject<'_>) -> Result<Option<Self>> {
        let (arguments, _) = Arguments::choose(subject)?;
        let Some(typical) = Counts::of(subject, rival, &arguments)? else { return Ok(None) };
        if typical.exceeds(MOST_STEADY_RATIO) {
            return Ok(Some(Self { typical, larger: None }));
        }
        if typical.own <= typical.rival {
            return Ok(None);
        }
        let Some(larger) = Counts::of(subject, rival, &arguments.grown(GROWTH))? else { return Ok(None) };
        let grows = larger.exceeds(HARMLESS_RATIO) && larger.ratio() > 2.0 * typical.ratio();
        Ok((grows || larger.exceeds(MOST_STEADY_RATIO)).then_some(Self { typical, larger: Some(larger) }))
    }
}

impl Counts {
    fn of(subject: Subject<'_>, rival: Subject<'_>, arguments: &Arguments) -> Result<Option<Self>> {
        let points = |Subject { checked, target, .. }| -> Result<Option<f64>> {
            let figures = Figures::as_scheduled(&checked.plan, target, arguments)?;
            let reads_bounds = figures.outline.module.scalars.len() > arguments.scalars.len();
            let is_known = !reads_bounds && !figures.survey.has_unknown_trips;
            Ok(is_known.then(|| figures.funcs.iter().map(|func| func.computed).sum()))
        };
        let Some(own) = points(subject)? else { return Ok(None) };
        Ok(points(rival)?.map(|rival| Self { own, rival }))
    }

    fn ratio(&self) -> f64 {
        self.own / self.rival.max(1.0)
    }

    fn exceeds(&self, ratio: f64) -> bool {
        self.own > ratio * self.rival + NEGLIGIBLE_POINTS
    }
}

impl fmt::Display for Waste {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0} points, {:.1} times as many", self.typical.own, self.typical.ratio())?;
        match self.larger {
            Some(larger) => write!(f, ", and {:.1} times with sides {GROWTH} times as long", larger.ratio()),
            None => Ok(()),
        }
    }
}
