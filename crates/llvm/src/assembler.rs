//! Keeps out of PTX what NVIDIA's assembler gets wrong, mostly with a zero that it cannot see. In CUDA 13.0, for `sm_90`:
//!
//! - It can lose a negation that feeds a three-way `min` or `max`.
//! - When it turns several `(a * b) << k` into `(a << k) * b`, it can take the `k` of one for another.
//! - It can replace a comparison of a `min` or `max` by a flag of that instruction, which means something else if it has
//!   16 bits or also clamps at zero.

use rustc_hash::{FxHashMap, FxHashSet};

const ZERO: &str = "hidden_zero";

/// An instruction's name and operands.
fn parse(line: &str) -> Option<(&str, Vec<&str>)> {
    let (name, operands) = line.trim().strip_suffix(';')?.split_once(char::is_whitespace)?;
    Some((name, operands.split(',').map(str::trim).collect()))
}

fn is_register(operand: &str) -> bool {
    operand.starts_with('%')
}

/// The register that an instruction multiplies by a constant.
fn scaled(line: &str) -> Option<&str> {
    let (name, operands) = parse(line)?;
    let scales = ["shl.", "mul.lo.", "mad.lo."].iter().any(|start| name.starts_with(start));
    (scales && !is_register(operands[2])).then(|| operands[1])
}

/// The bits of the register that an integer `min` or `max` writes.
fn bits_of_extreme(name: &str) -> Option<&'static str> {
    match name.strip_prefix("min.").or(name.strip_prefix("max."))? {
        "s16" | "u16" => Some("16"),
        "s32" | "u32" | "s16x2" | "u16x2" => Some("32"),
        _ => None,
    }
}

fn registers_in(operands: &str) -> impl Iterator<Item = &str> {
    operands.split([',', '{', '}', ' ']).filter(|operand| is_register(operand))
}

/// The registers whose values reach a test for equality, with no load, `min` or `max` on the way.
fn compared_registers(text: &str) -> FxHashSet<&str> {
    let mut pending = Vec::new();
    let mut sources: FxHashMap<&str, Vec<&str>> = FxHashMap::default();
    for line in text.lines() {
        let Some((name, operands)) = line.trim().trim_end_matches(';').split_once(char::is_whitespace) else {
            continue;
        };
        let operands = operands.trim();
        let end_of_results = if operands.starts_with('{') { '}' } else { ',' };
        let Some((results, read)) = operands.split_once(end_of_results) else { continue };
        if name.starts_with("setp.eq.") || name.starts_with("setp.ne.") {
            pending.extend(registers_in(read));
        } else if !name.starts_with("ld.") && bits_of_extreme(name).is_none() {
            for result in registers_in(results) {
                sources.entry(result).or_default().extend(registers_in(read));
            }
        }
    }
    let mut compared = FxHashSet::default();
    while let Some(register) = pending.pop() {
        if compared.insert(register) {
            pending.extend(sources.remove(register).unwrap_or_default());
        }
    }
    compared
}

fn guard_kernel(text: &str) -> String {
    let compared = compared_registers(text);
    let scaled: FxHashSet<_> = text.lines().filter_map(scaled).collect();
    let with_zero = |bits: &str, instruction: String| {
        format!("\t{{ .reg .b{bits} zero; ld.const.b{bits} zero, [{ZERO}]; {instruction}; }}\n")
    };
    let rewrite = |line: &str| match parse(line).as_ref().map(|(name, operands)| (*name, &operands[..])) {
        Some(("neg.s32", [result, value])) => with_zero("32", format!("sub.s32 {result}, zero, {value}")),
        Some((name, [result, a, b]))
            if let Some(bits) = name.strip_prefix("mul.lo.s")
                && is_register(b)
                && scaled.contains(result) =>
        {
            with_zero(bits, format!("mad.lo.s{bits} {result}, {a}, {b}, zero"))
        }
        Some((name, [result, ..]))
            if let Some(bits) = bits_of_extreme(name)
                && compared.contains(result) =>
        {
            format!("{line}\n{}", with_zero(bits, format!("or.b{bits} {result}, {result}, zero")))
        }
        _ if line.starts_with(".address_size") => format!("{line}\n.visible .const .b64 {ZERO} = 0;\n"),
        _ => format!("{line}\n"),
    };
    text.lines().map(rewrite).collect()
}

pub fn avoid_faults(ptx: &str) -> String {
    // Each kernel numbers its registers afresh, and ends at a brace in the first column.
    ptx.split_inclusive("\n}\n").map(guard_kernel).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_product_that_is_scaled_is_hidden() {
        let ptx = "mul.lo.s32 %r3, %r1, %r2;\nmul.lo.s32 %r4, %r1, %r1;\nshl.b32 %r5, %r3, 2;\n}\nmul.lo.s32 %r3, %r1, %r2;\n";
        let guarded = super::avoid_faults(ptx);
        assert!(
            guarded.contains("mad.lo.s32 %r3, %r1, %r2, zero;") && guarded.matches("mul.lo").count() == 2,
            "{guarded}"
        );
    }

    #[test]
    fn only_the_last_extreme_before_a_test_for_equality_is_hidden() {
        let ptx = "min.s32 %r2, %r1, 255;\nmax.s32 %r3, %r2, 0;\nmov.b32 {%rs1, %rs2}, %r3;\nsetp.eq.s16 %p1, %rs1, 255;\n\
                   min.u16 %rs3, %rs2, 1;\nsetp.ne.s16 %p2, %rs3, 1;\nmax.s32 %r4, %r1, 0;\nst.u32 [%rd1], %r4;\n";
        let guarded = super::avoid_faults(ptx);
        assert!(
            guarded.contains("or.b32 %r3, %r3, zero;") && guarded.contains("or.b16 %rs3, %rs3, zero;"),
            "{guarded}"
        );
        assert_eq!(guarded.matches("or.b").count(), 2, "{guarded}");
    }
}
