//! Stages, places in the loop nest, and a function for each method of the table of directives.

use kallitype_front::{Func, Stage};
use kallitype_ir::Result;
use kallitype_lang::ops::Operand;
use kallitype_lang::schedule::{LateLevel, LoopLevel, LoopVar};

use crate::convert::objects;
use crate::export::functions;

objects! {
    Stage: "kallitype_stage", "Stage";
    LoopLevel: "kallitype_level", "LoopLevel";
}

functions!(
    fn kallitype_pure_stage(_: Program, func: Func) -> Stage {
        func.pure_stage()
    }

    fn kallitype_update_stage(_: Program, func: Func, index: i64) -> Result<Stage> {
        func.update(index)
    }

    fn kallitype_stage_name(_: Program, stage: Stage) -> String {
        stage.name()
    }

    /// Zero for the pure one.
    fn kallitype_stage_definition(_: Program, stage: Stage) -> usize {
        stage.definition()
    }

    /// Their names, innermost first.
    fn kallitype_stage_loops(_: Program, stage: Stage) -> Result<Vec<String>> {
        Ok(stage.loops()?.iter().map(|var| var.symbol.to_string()).collect())
    }

    fn kallitype_stage_specialize(caller: Program, stage: Stage, condition: Operand) -> Result<Stage> {
        stage.specialize(&condition, caller)
    }

    /// Each of `reduced` becomes the dimension at the same place in `kept`.
    fn kallitype_stage_rfactor(
        caller: Program,
        stage: Stage,
        reduced: Vec<LoopVar>,
        kept: Vec<LoopVar>,
    ) -> Result<Func> {
        stage.rfactor(&Vec::from_iter(reduced.into_iter().zip(kept)), caller).map(Func)
    }

    fn kallitype_stage_hexagon(_: Program, stage: Stage) -> Result<()> {
        stage.hexagon()
    }

    /// The loop `var` of one definition of the stage's Func, or with -1 of each that has such a loop.
    fn kallitype_level_at(_: Program, stage: Stage, var: LoopVar, definition: Option<usize>) -> LoopLevel {
        stage.level(var, definition)
    }

    fn kallitype_root_level(_: Program) -> LoopLevel {
        LoopLevel::Root
    }

    fn kallitype_inlined_level(_: Program) -> LoopLevel {
        LoopLevel::Inlined
    }

    /// A level that can be moved after directives have used it. It starts at `place`, which may be null.
    fn kallitype_movable_level(_: Program, place: Option<LoopLevel>) -> LoopLevel {
        let cell = LateLevel::default();
        place.inspect(|place| cell.set(place));
        LoopLevel::Late(cell)
    }

    fn kallitype_level_move(_: Program, level: LoopLevel, place: LoopLevel) -> () {
        if let LoopLevel::Late(cell) = level {
            cell.set(&place);
        }
    }

    /// Whether the two name the same place now, or both none.
    fn kallitype_levels_are_equal(_: Program, a: LoopLevel, b: LoopLevel) -> bool {
        a.settled().ok() == b.settled().ok()
    }
);

pub mod directives {
    use kallitype_front::Stage;
    use kallitype_front::stage::kinds;
    use kallitype_ir::Result;

    use crate::export::functions;

    macro_rules! export_methods {
        ($(
            $(#[doc = $doc:literal])+ $reach:ident $scope:ident
            fn $name:ident($($parameter:ident: $kind:ident $(= $default:tt)?),*; $($option:ident: $option_kind:ident),*)
            = [$($directive:tt)+]
        )+) => {
            functions!(prefix "kallitype_give_"; $(
                $(#[doc = $doc])+
                fn $name(caller: Program, stage: Stage $(, $parameter: kinds::$kind)* $(, $option: kinds::$option_kind)*) -> Result<()> {
                    stage.$name($($parameter,)* $($option,)* caller)
                }
            )+);
        };
    }

    kallitype_lang::directive_methods!(export_methods);
}
