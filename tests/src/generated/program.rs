//! Writes one random program as C++ that the host and the device can both run.
//!
//! Its functions and variables are spread over several files. Nothing in it is undefined: integers wrap, indices and
//! shifts are masked, and each thread has its own part of every variable that is written.

use fastrand::Rng;

pub const FILES: usize = 2;
const FUNCTIONS: usize = 3;

// In these patterns, $u, $w, $f and $d stand for expressions of type u32, u64, float and double, $c for a condition,
// $n for a small number, $x for a large one, and $( ... ) for a block of statements.
const WORDS: &[&str] = &[
    "($u + $u)",
    "($u - $u)",
    "($u * $u)",
    "($u + $u + $u)",
    "($u * $u + $u)",
    "($u / nonzero($u))",
    "($u % nonzero($u))",
    "($u / ($nu + 3))",
    "u32(int($u) / divisor(int($u)))",
    "u32(int($u) % ($n + 2))",
    "($u & $u)",
    "($u | ~$u)",
    "($u ^ $u)",
    "($u << ($u & 31))",
    "($u >> ($u & 31))",
    "u32(int($u) >> $n)",
    "(($u << $n) + $u)",
    "rotated($u, $u)",
    "(0u - $u)",
    "least<u32>($u, $u)",
    "u32(greatest(int($u), int($u)))",
    "u32(short($u))",
    "u32((signed char)($u >> 8))",
    "($u >> 16 & 255)",
    "($c ? $u : $u)",
    "u32($c)",
    "u32($w)",
    "u32($w >> 32)",
    "ones($w)",
    "leading_zeros($u)",
    "bits($f)",
    "u32(int(tame($f)))",
    "u32(fabs(tame($d)))",
    "OWN(table)[$u % 8]",
    "u32(OWN(bytes)[$u % 5])",
    "stirred<$n % 3 + 13>($u)",
];
const WIDE_WORDS: &[&str] = &[
    "($w + $w)",
    "($w - $w)",
    "($w * $w)",
    "(u64($u) * $u + $w)",
    "u64(s64(int($u)) * int($u))",
    "($w / nonzero($w))",
    "u64(s64($w) % divisor(s64($w)))",
    "($w ^ $w)",
    "($w << ($u & 63))",
    "($w >> ($u & 63))",
    "u64(s64($w) >> $n)",
    "(($w << $n) + $w)",
    "high_product($w, $w)",
    "least<u64>($w, $w)",
    "u64(greatest(s64($w), s64($w)))",
    "($c ? $w : $w)",
    "u64(int($u))",
    "bits($d)",
    "u64(s64(tame($d) * 1024))",
];
const FLOATS: &[&str] = &[
    "($f + $f)",
    "($f - $f)",
    "($f * $f)",
    "($f / $f)",
    "fmaf($f, $f, $f)",
    "sqrtf(fabsf($f))",
    "(-$f)",
    "floorf($f)",
    "rintf($f)",
    "least($f, $f)",
    "($c ? $f : $f)",
    "float($u)",
    "float(int($u))",
    "float(s64($w))",
    "float($d)",
];
const DOUBLES: &[&str] = &[
    "($d + $d)",
    "($d - $d)",
    "($d * $d)",
    "($d / $d)",
    "fma($d, $d, $d)",
    "sqrt(fabs($d))",
    "ceil($d)",
    "greatest($d, $d)",
    "($c ? $d : $d)",
    "double($f)",
    "double(int($u))",
    "double($w)",
];
const CONDITIONS: &[&str] = &[
    "($u < $u)",
    "(int($u) >= int($u))",
    "(($u & 3) == 1)",
    "(($u >> $n & 1) != 0)",
    "($w > $w)",
    "(s64($w) <= s64($w))",
    "($f < $f)",
    "!($d >= $d)",
    "($c && $c)",
    "($c || $c)",
    "($c != $c)",
];
const SIMPLE_STATEMENTS: &[&str] = &[
    "s.a += $u;",
    "s.b ^= $u;",
    "s.a = s.a * 5 + $u;",
    "s.w += $w;",
    "s.f = tame($f);",
    "s.d = tame($d);",
    "s.w ^= bits($d) + bits($f);",
    "frame[$u % 4] += $u;",
    "s.b += frame[$u % 4];",
    "OWN(slots)[thread] ^= $u;",
    "s.a += fetch_add(&OWN(slots)[thread], $u);",
    "{ u32* place = $c ? &frame[1] : $c ? &mine[thread] : &OWN(slots)[thread]; *place += s.a; s.b += *place; }",
    "{ Shape plain; Scaled scaled{$u}; s.a += ($c ? &plain : &scaled)->apply(s.b); }",
];
const COMPOUND_STATEMENTS: &[&str] = &[
    "if ($c) $(",
    "if ($c) $( else $(",
    "for (u32 i = 0, n = $u % 5; i < n; ++i) { s.b += i; $( }",
    "for (u32 i = 0; i < 3; ++i) { if ($c) continue; $( if ($c) break; }",
    "switch ($u % 7) { case 0: s.a ^= $u; case 1: $( break; case 2: s.b -= 3; break; case 3: s.w *= 9; break; case 5: $( }",
    "if ($c && $c && $c) return s;",
];

struct Writer {
    random: Rng,
    /// The function that is being written.
    function: usize,
    calls_left: usize,
}

impl Writer {
    fn pick(&mut self, patterns: &[&str], depth: u32) -> String {
        let pattern = patterns[self.random.usize(..patterns.len())];
        let mut pieces = pattern.split('$');
        let mut text = pieces.next().unwrap_or_default().to_string();
        for piece in pieces {
            let (kind, rest) = piece.split_at(1);
            text += &self.fill(kind, depth);
            text += rest;
        }
        text
    }

    fn fill(&mut self, kind: &str, depth: u32) -> String {
        let (leaves, patterns): (&[&str], _) = match kind {
            "n" => return self.random.u32(..32).to_string(),
            "x" => return self.random.u32(..).to_string(),
            "(" => return self.block(depth),
            "c" => (&["(s.a % 3 == 0)", "(s.b > s.a)", "(thread < $n)", "(depth == 1)"], CONDITIONS),
            "u" => (&["s.a", "s.b", "s.a", "s.b", "thread", "$nu", "$xu"], WORDS),
            "w" => (&["s.w", "s.w", "u64(s.a)", "($xull * $xull)"], WIDE_WORDS),
            "f" => (&["s.f", "s.f", "$n.25f", "float(thread)"], FLOATS),
            _ => (&["s.d", "s.d", "$x.1", "double(s.f)"], DOUBLES),
        };
        if depth == 0 || self.random.u32(..4) == 0 {
            self.pick(leaves, 0)
        } else {
            self.pick(patterns, depth - 1)
        }
    }

    fn block(&mut self, depth: u32) -> String {
        let statements: Vec<_> = (0..self.random.u32(1..=2)).map(|_| self.statement(depth)).collect();
        format!("{{ {} }}", statements.join(" "))
    }

    fn statement(&mut self, depth: u32) -> String {
        match self.random.u32(..8) {
            0 | 1 if depth > 0 => self.pick(COMPOUND_STATEMENTS, depth - 1),
            2 if self.calls_left > 0 => self.call(),
            _ => self.pick(SIMPLE_STATEMENTS, 2),
        }
    }

    /// Calls go to later functions, or to any function while the depth allows it.
    fn call(&mut self) -> String {
        self.calls_left -= 1;
        let [any, other] = [(); 2].map(|()| self.random.usize(..FUNCTIONS));
        let later = self.function + 1..FUNCTIONS;
        match self.random.u32(..8) {
            0 => format!("if (depth) s = f{any}(s, thread, depth - 1);"),
            1 => format!("if (depth) s = ({} ? f{any} : f{other})(s, thread, depth - 1);", self.fill("c", 1)),
            _ if later.is_empty() => String::new(),
            _ => format!("s = f{}(s, thread, depth);", self.random.usize(later)),
        }
    }

    /// Its shared variable is live across its calls, so that a layout which overlaps it with a callee's shows.
    fn function(&mut self, number: usize) -> String {
        (self.function, self.calls_left) = (number, 2);
        let mut body: Vec<_> = (0..self.random.u32(2..=4)).map(|_| self.statement(2)).collect();
        if number + 1 < FUNCTIONS {
            body.insert(self.random.usize(..=body.len()), format!("s = f{}(s, thread, depth);", number + 1));
        }
        let (padding, inlining) =
            (self.random.u32(..9), if self.random.bool() { "__noinline__ " } else { "" });
        format!(
            "BOTH {inlining}State f{number}(State s, u32 thread, u32 depth) {{\n    SHARED u32 mine[THREADS + {padding}];\n    \
             u32 frame[4] = {{s.a, s.b, thread, {number}}};\n    mine[thread] = s.a ^ {number};\n    {}\n    \
             s.b += mine[thread] + frame[s.a % 4];\n    return s;\n}}\n",
            body.join("\n    ")
        )
    }
}

/// The text for each file. The program is the namespace `p<seed>`, and starts at `f0`.
pub fn write(seed: u32) -> [String; FILES] {
    let mut writer = Writer { random: Rng::with_seed(seed.into()), function: 0, calls_left: 0 };
    let mut heading = format!("namespace p{seed} {{\n");
    for number in 0..FUNCTIONS {
        heading += &format!("BOTH State f{number}(State, u32, u32);\n");
    }
    let variables = [
        ("__constant__, u32, table, [8]", " = {$xu, $xu, $n, $xu, $n, $xu, $xu, $xu}"),
        ("__device__, signed char, bytes, [5]", " = {$n, -$n, $n, -$n, $n}"),
        ("__device__, u32, slots, [THREADS]", ""),
    ];
    let mut files = [(); FILES].map(|()| heading.clone());
    for (variable, value) in variables {
        let home = writer.random.usize(..FILES);
        let definition = format!("TWINS({variable}{});\n", writer.pick(&[value], 0));
        // As one file, the program has no use for declarations, and needs each definition first.
        for (file, text) in files.iter_mut().enumerate() {
            let linked = if file == home { definition.clone() } else { format!("DECLARE({variable});\n") };
            let whole = if file == 0 { &definition[..] } else { "" };
            *text += &format!("#ifdef __CUDACC_RDC__\n{linked}#else\n{whole}#endif\n");
        }
    }
    for number in 0..FUNCTIONS {
        let home = writer.random.usize(..FILES);
        files[home] += &writer.function(number);
    }
    files.map(|text| text + "}\n")
}
