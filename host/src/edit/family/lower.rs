//! The integer instructions of sm_100 and sm_103 that sm_107 lacks or spells in another way.
//!
//! No register is free, since a function does not know which ones its callers use. Where the result's
//! register cannot hold the sum, an operand holds it and gets its value back:
//!
//! ```text
//! VIADDMNMX R0, R9, R4, R0, PT    IADD3 R9, PT, PT, R9, R4, RZ
//!                                 VIMNMX.S32 R0, R9, R0, PT
//!                                 IADD3 R9, PT, PT, R9, -R4, RZ
//! ```

/// Writes the replacements of one instruction, with its guard and its type.
struct Spelling<'t> {
    guard: &'t str,
    kind: &'t str,
    clamps: bool,
}

/// The instructions that do what `text` does, or `None` if there is no rule for it.
pub fn lower(text: &str) -> Option<Vec<String>> {
    let text = text.trim_end_matches([' ', ';']);
    let (guard, rest) = text.split_at(if text.starts_with('@') { text.find(' ')? + 1 } else { 0 });
    let (operation, operands) = rest.split_once(' ')?;
    let operands: Vec<_> = operands.split(", ").collect();
    let mut parts = operation.split('.');
    let mnemonic = parts.next()?;
    let mut spelling = Spelling { guard, kind: "S32", clamps: false };
    for modifier in parts {
        match modifier {
            "RELU" => spelling.clamps = true,
            "U32" | "S16x2" | "U16x2" => spelling.kind = modifier,
            _ => return None,
        }
    }
    match (mnemonic, &operands[..]) {
        ("VIADD", [result, left, right]) if operation == mnemonic => {
            Some(vec![format!("{guard}VIADD.S32 {result}, {left}, {right}")])
        }
        ("VIMNMX", &[result, "PT", "PT", left, right, choice]) => {
            Some(vec![spelling.extreme(result, left, right, choice)])
        }
        ("VIMNMX3", &[result, first, second, third, choice]) => {
            // The first step overwrites the result's register, so it must be the one to read it.
            let (early, late) = if third == result { (third, first) } else { (first, third) };
            let step = Spelling { clamps: false, ..spelling }.extreme(result, early, second, choice);
            Some(vec![step, spelling.extreme(result, result, late, choice)])
        }
        ("VIADDMNMX", &[result, left, right, bound, choice]) if bound != result => {
            Some(vec![spelling.sum(result, left, right), spelling.extreme(result, result, bound, choice)])
        }
        ("VIADDMNMX", &[result, left, right, bound, choice]) => {
            let (held, other) = borrowable(left, right, result).or(borrowable(right, left, result))?;
            let register = held.trim_start_matches('-');
            // Subtracting from `other` twice gives the first value back.
            let inverse = if held.starts_with('-') { other.to_owned() } else { negated(other) };
            spelling.kind.ends_with("32").then(|| {
                vec![
                    spelling.sum(register, held, other),
                    spelling.extreme(result, register, bound, choice),
                    spelling.sum(register, held, &inverse),
                ]
            })
        }
        _ => None,
    }
}

impl Spelling<'_> {
    fn sum(&self, result: &str, left: &str, right: &str) -> String {
        let guard = self.guard;
        if self.kind.ends_with("32") {
            let right = number(right).map_or_else(|| right.to_owned(), signed);
            format!("{guard}IADD3 {result}, PT, PT, {left}, {right}, RZ")
        } else {
            format!("{guard}VIADD.16x2 {result}, {left}, {right}")
        }
    }

    /// The minimum if `choice` is true, and otherwise the maximum.
    fn extreme(&self, result: &str, left: &str, right: &str, choice: &str) -> String {
        let clamp = if self.clamps { ".RELU" } else { "" };
        format!("{}VIMNMX.{}{clamp} {result}, {left}, {right}, {choice}", self.guard, self.kind)
    }
}

/// Both operands, if the register of `held` can take their sum for a moment.
fn borrowable<'t>(held: &'t str, other: &'t str, result: &str) -> Option<(&'t str, &'t str)> {
    let (register, other_register) = (held.trim_start_matches('-'), other.trim_start_matches('-'));
    let is_general = register.starts_with('R') && register != "RZ";
    let can_be_restored = register != result && register != other_register && other_register != result;
    (is_general && can_be_restored).then_some((held, other))
}

fn number(operand: &str) -> Option<u32> {
    u32::from_str_radix(operand.strip_prefix("0x")?, 16).ok()
}

/// As `IADD3` spells a number.
fn signed(number: u32) -> String {
    let sign = if number.cast_signed() < 0 { "-" } else { "" };
    format!("{sign}{:#x}", number.cast_signed().unsigned_abs())
}

fn negated(operand: &str) -> String {
    if let Some(number) = number(operand) {
        return signed(number.wrapping_neg());
    }
    operand.strip_prefix('-').map_or_else(|| format!("-{operand}"), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REGISTERS: [&str; 4] = ["R0", "R1", "R2", "R3"];

    /// Runs one signed 32-bit instruction of either instruction set.
    fn execute(text: &str, registers: &mut [i32; 4]) {
        let (operation, operands) = text.split_once(' ').unwrap();
        let operands: Vec<_> = operands.split(", ").collect();
        let value = |place: usize| {
            let name = operands[place].trim_start_matches('-');
            let register = REGISTERS.iter().position(|known| *known == name);
            let number = register.map_or_else(|| number(name).unwrap().cast_signed(), |at| registers[at]);
            if operands[place].starts_with('-') { number.wrapping_neg() } else { number }
        };
        let extreme = if operands.last() == Some(&"PT") { i32::min } else { i32::max };
        let result = match operation.split('.').next().unwrap() {
            "IADD3" => value(3).wrapping_add(value(4)),
            "VIMNMX" => extreme(value(1), value(2)),
            "VIMNMX3" => extreme(extreme(value(1), value(2)), value(3)),
            "VIADDMNMX" => extreme(value(1).wrapping_add(value(2)), value(3)),
            other => panic!("{other}"),
        };
        let place = REGISTERS.iter().position(|known| *known == operands[0]).unwrap();
        registers[place] = if operation.ends_with("RELU") { result.max(0) } else { result };
    }

    #[test]
    fn replacements_compute_the_same_however_registers_coincide() {
        let target = sass::Isa::of(107).unwrap();
        let mut lowered = 0;
        for (operation, lefts, rights) in [
            (
                "VIADDMNMX",
                &["R0", "R1", "-R0", "-R1"][..],
                &["R0", "R1", "R2", "0x5", "0xfffffffe", "0x80000000"][..],
            ),
            ("VIADDMNMX.RELU", &["R0", "R1"], &["-R0", "-R1", "-R2", "-0x5"]),
            ("VIMNMX3.RELU", &["R0", "R1"], &["R0", "R2", "0x5"]),
        ] {
            for (left, right) in lefts.iter().flat_map(|left| rights.iter().map(move |right| (left, right))) {
                for (third, choice) in [("R0", "PT"), ("R0", "!PT"), ("R1", "PT"), ("R3", "!PT")] {
                    let text = format!("{operation} R0, {left}, {right}, {third}, {choice}");
                    let Some(lines) = lower(&text) else { continue };
                    lowered += 1;
                    for start in [[7, -3, 100, 9], [-50, i32::MAX, 2, -8], [1, 2, i32::MIN, 4]] {
                        let (mut expected, mut found) = (start, start);
                        execute(&text, &mut expected);
                        for line in &lines {
                            execute(line, &mut found);
                        }
                        assert_eq!(found, expected, "{text} as {lines:?}");
                    }
                    assert!(lines.iter().all(|line| target.assemble(line, 0).is_ok()), "{lines:?}");
                }
            }
        }
        assert!(lowered >= 80, "{lowered}");
    }

    #[test]
    fn a_guard_covers_every_step() {
        let lines = lower("@!P1 VIADDMNMX.U32 R4, R4, 0x5, R6, !PT").unwrap();
        assert_eq!(lines, ["@!P1 IADD3 R4, PT, PT, R4, 0x5, RZ", "@!P1 VIMNMX.U32 R4, R4, R6, !PT"]);
    }
}
