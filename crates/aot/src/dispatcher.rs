//! The C that chooses, on the first call, among a pipeline's code for several targets.

use kallitype_ir::{Feature, Target};

use crate::entry::public_functions;
use crate::function::{Function, Prototypes};
use crate::text::table;

const CHOICE_TYPE: &str = "typedef struct {
    uint64_t features[2];
    int (*call)(void **);
    const struct halide_filter_metadata_t *(*metadata)(void);
} kt_choice;
";

/// The function that has the code for one target.
pub struct Choice<'a> {
    pub function: Function,
    pub target: &'a Target,
}

/// Defines `function` to call the first of `choices` that the processor can run, or else the last.
pub fn dispatcher(function: &Function, choices: &[Choice<'_>]) -> String {
    let mut text = CHOICE_TYPE.to_owned();
    let mut rows = Vec::new();
    for choice in choices {
        let name = &choice.function.name;
        let Prototypes { argv, metadata, .. } = choice.function.prototypes(name, &[]);
        text += &format!("{argv};\n{metadata};\n");
        let features = feature_bits(choice.target);
        let low = features as u64;
        let high = features >> 64;
        rows.push(format!("{{{{{low:#x}ull, {high:#x}ull}}, {name}_argv, {name}_metadata}}"));
    }
    table(&mut text, "kt_choice", "kt_choices", rows);
    text += &format!(
        "static const kt_choice *kt_choose(void) {{
    static const kt_choice *known;
    const kt_choice *choice = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (choice) return choice;
    for (choice = kt_choices; choice != kt_choices + {}; choice++)
        if (halide_can_use_target_features(2, choice->features)) break;
    __atomic_store_n(&known, choice, __ATOMIC_RELAXED);
    return choice;
}}
",
        choices.len() - 1
    );
    let body = "    return kt_choose()->call(kt_arguments);\n";
    text + &public_functions(function, choices[0].target, body, "kt_choose()->metadata()")
}

/// A bit for each of the target's features that Halide has a number for.
fn feature_bits(target: &Target) -> u128 {
    let mut bits = 0;
    for &feature in Feature::ALL {
        if target.has(feature) && feature < Feature::OpenGlCompute {
            bits |= 1 << feature as u32;
        }
    }
    bits
}
