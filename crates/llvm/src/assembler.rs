//! Keeps out of PTX what NVIDIA's assembler gets wrong, mostly with a zero that it cannot see. In CUDA 13.0, for `sm_90`:
//!
//! - It can lose a negation that feeds a three-way `min` or `max`.
//! - When it turns several `(a * b) << k` into `(a << k) * b`, it can take the `k` of one for another.
//! - It can replace a test of a 16-bit `min` or `max` by a flag of that instruction, which means something else.

use rustc_hash::FxHashSet;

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

fn guard_kernel(text: &str) -> String {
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
        Some((name @ ("min.s16" | "min.u16" | "max.s16" | "max.u16"), [result, a, b])) => {
            let extreme = &name[..3];
            let sign = &name[4..5];
            format!(
                "\t{{ .reg .b16 narrow; .reg .b32 a, b; cvt.{sign}32.{sign}16 a, {a}; mov.b16 narrow, {b}; \
                 cvt.{sign}32.{sign}16 b, narrow; {extreme}.{sign}32 a, a, b; cvt.u16.u32 {result}, a; }}\n"
            )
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
    fn a_narrow_extreme_is_widened_by_its_own_sign() {
        let guarded = super::avoid_faults("min.u16 %rs2, %rs1, 1;\nmax.s16 %rs3, %rs2, -2;\n");
        for wanted in ["cvt.u32.u16 a, %rs1;", "min.u32 a", "cvt.s32.s16 a, %rs2;", "max.s32 a", "cvt.u16.u32 %rs3, a;"]
        {
            assert!(guarded.contains(wanted), "no {wanted} in {guarded}");
        }
    }
}
