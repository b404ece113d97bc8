//! Reads `operations.txt`, and fills in an operation's registers.

pub struct Operation {
    /// Its line in the file, which the names of kernels give.
    pub line: usize,
    pub text: &'static str,
    pub is_paired: bool,
    pub is_arithmetic: bool,
}

/// The operations that a target such as `sm_90a` has.
pub fn of_target(target: &str) -> Vec<Operation> {
    let number = target.trim_matches(|letter: char| !letter.is_ascii_digit());
    let (mut operations, mut is_arithmetic) = (Vec::new(), false);
    for (line, text) in (1..).zip(include_str!("operations.txt").lines()) {
        if text.is_empty() || text.starts_with(';') {
            is_arithmetic = text.starts_with("; Arithmetic");
            continue;
        }
        let mut columns = text.splitn(3, ' ');
        let [rank, targets, text] =
            std::array::from_fn(|_| columns.next().expect("a line has three columns"));
        let is_there = if targets.contains(',') {
            target.ends_with('a') && targets.split(',').any(|listed| listed == number)
        } else {
            number.parse::<u32>().ok() >= targets.parse().ok()
        };
        if is_there {
            operations.push(Operation { line, text, is_paired: rank == "pair", is_arithmetic });
        }
    }
    operations
}

impl Operation {
    pub fn has_result(&self) -> bool {
        self.text.contains('$')
    }

    pub fn has_source(&self) -> bool {
        self.text.contains('#')
    }

    /// Its PTX, with the registers of two values. A value `x` is `%x0` to `%x3` and the predicate `%xp`.
    pub fn apply(&self, result: &str, source: &str) -> String {
        let (mut before, mut text, mut after) = (String::new(), self.text.to_owned(), String::new());
        for (sign, value, side) in [('$', result, "result"), ('#', source, "source")] {
            for (letter, low, high) in [('q', 0, 1), ('r', 2, 3)] {
                let (pair, parts) =
                    (format!("{side}_{letter}"), format!("{{%{value}{low}, %{value}{high}}}"));
                if text.contains(&format!("{sign}{letter}")) {
                    text = text.replace(&format!("{sign}{letter}"), &pair);
                    before += &format!(".reg .b64 {pair}; mov.b64 {pair}, {parts}; ");
                    if sign == '$' {
                        after += &format!(" mov.b64 {parts}, {pair};");
                    }
                }
            }
            if text.contains(&format!("{sign}h")) {
                text = text.replace(&format!("{sign}h"), &format!("{side}_h"));
                before += &format!(".reg .b16 {side}_h; cvt.u16.u32 {side}_h, %{value}0; ");
                if sign == '$' {
                    after += &format!(" cvt.u32.u16 %{value}0, {side}_h;");
                }
            }
            text = text.replace(sign, &format!("%{value}"));
        }
        format!("{{ {before}{text}{after} }}")
    }
}
