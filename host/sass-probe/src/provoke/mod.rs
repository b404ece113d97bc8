//! Writes small PTX kernels that make ptxas show how it guards each pair of operations.
//!
//! PTX registers are not those of the machine, so a clash has to be forced. A write under a condition must go to the
//! register that holds the old value, which gives these, for an earlier operation A and a later one B:
//!
//! | Kernel | Body |
//! |---|---|
//! | `raw` | `x = A(y); z = B(x)` |
//! | `waw` | `x = A(y); if (c) x = B(z)` |
//! | `war` | `z = A(x); if (c) x = B(y)` |
//! | `waw_across`, `war_across` | The same, with B in another block |
//! | `behind` | `z = A(x); w = B(y); if (c) { y += w; x += z }`, where a wait for B may stand for A |
//! | `loop` | `do { z = A(u); w = B(u); u += k }`, where all threads share `u`, so that it is a uniform register |
//! | `either` | `if (c) z = A(x); else x = z = k`, under opposite guards |
//! | `unused` | `A(x)`, whose result nothing reads, and then a store |
//! | `last` | `A(u)`, and then the kernel ends |

mod operation;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;

use operation::Operation;

/// ptxas slows down on larger files.
const KERNELS_PER_FILE: usize = 400;
/// What each operation meets: arithmetic, and an operation of each of the busiest queues.
const COMMON: [&str; 6] = ["lop3", "fma.rn.f32 ", "ex2", "ld.global.b32", "ld.shared", "st.global.b32"];
const VALUES: [&str; 4] = ["x", "y", "z", "w"];

/// Which kernels to write.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    /// Such as `sm_90a`.
    pub target: &'a str,
    /// The share of the kernels for pairs to keep, in percent. Each operation is always there alone.
    pub percent: u32,
    /// Picks that share.
    pub seed: u64,
    /// Further flags for ptxas.
    pub flags: &'a [&'a str],
}

struct Kernel {
    name: String,
    /// Whether all threads start with the same values.
    is_uniform: bool,
    body: String,
    /// The values that it stores at its end.
    results: &'static str,
}

impl Kernel {
    fn text(&self) -> String {
        let mut text = format!(".visible .entry {}(.param .b64 data, .param .b64 handle, ", self.name);
        text += ".param .b32 number, .param .b32 limit, .param .align 16 .b32 shared[16])";
        if self.body.contains("setmaxnreg") {
            text += " .maxnreg 128";
        }
        text += " {\n.reg .b64 G, H, T; .reg .b32 U, N, I; .reg .pred C;\n\
            ld.param.b64 G, [data]; ld.param.b64 H, [handle]; ld.param.b32 U, [number]; ld.param.b32 N, [limit];\n\
            mov.u32 I, %tid.x; mul.wide.u32 T, I, 64; add.s64 G, G, T; mad.lo.s32 I, I, N, U; setp.ne.s32 C, N, 0;\n";
        if self.body.contains(".local") {
            text += ".local .align 4 .b8 frame[64]; mov.u64 T, frame; st.local.b32 [T], I;\n";
        }
        let mut ending = String::new();
        for (place, value) in VALUES.into_iter().enumerate() {
            if !self.body.contains(&format!("%{value}")) {
                continue;
            }
            let (offset, parts) = (place * 16, format!("{{%{value}0, %{value}1, %{value}2, %{value}3}}"));
            let _ = writeln!(text, ".reg .b32 %{value}<4>;");
            if self.is_uniform {
                let _ = writeln!(text, "ld.param.v4.b32 {parts}, [shared+{offset}];");
            } else {
                // Loads would still be in flight, and a wait for them would hide what the clash needs.
                for part in 0..4 {
                    let _ = writeln!(text, "xor.b32 %{value}{part}, I, {};", (offset + part + 1) * 0x10101);
                }
            }
            let mut stores = format!("st.global.v4.b32 [G+{offset}], {parts};\n");
            if self.body.contains(&format!("%{value}p")) {
                let _ = writeln!(text, ".reg .pred %{value}p; setp.gt.s32 %{value}p, %{value}3, N;");
                let _ = writeln!(stores, "@%{value}p st.global.b32 [G+{}], N;", offset + 64);
            }
            if self.results.contains(value) {
                ending += &stores;
            }
        }
        format!("{text}{}\n{ending}ret;\n}}\n", self.body)
    }
}

/// ptxas turns this branch into guards where it can, so that both operations lie in one block.
fn conditional(text: &str) -> String {
    format!("@C bra.uni skip;\n{text}\nskip:")
}

/// A loop keeps the branch, so that the two operations lie in different blocks.
fn in_another_block(text: &str) -> String {
    conditional(&format!(
        "{text}\nspin: ld.volatile.shared.b32 I, [N]; setp.ne.s32 C, I, 0; @C bra.uni spin;"
    ))
}

/// Changes `value` by means of `other`.
fn update(value: &str, other: &str) -> String {
    format!(
        "xor.b32 %{value}0, %{value}0, %{other}0; add.s32 %{value}1, %{value}1, N; add.s32 %{value}2, %{value}2, N;"
    )
}

fn clashes(first: &Operation, second: &Operation) -> Vec<Kernel> {
    let mut kernels = Vec::new();
    let mut add = |kind: &str, results, parts: &[String]| {
        let name = format!("{kind}_{}_{}", first.line, second.line);
        kernels.push(Kernel { name, is_uniform: false, body: parts.join("\n"), results });
    };
    if first.has_result() && second.has_source() {
        add("raw", "z", &[first.apply("x", "y"), second.apply("z", "x")]);
    }
    let goes_across = !first.is_arithmetic && !second.is_arithmetic && first.is_paired && second.is_paired;
    if first.has_result() && second.has_result() {
        add("waw", "x", &[first.apply("x", "y"), conditional(&second.apply("x", "z"))]);
        if goes_across {
            add("waw_across", "x", &[first.apply("x", "y"), in_another_block(&second.apply("x", "z"))]);
        }
    }
    if first.has_source() && second.has_result() {
        add("war", "xz", &[first.apply("z", "x"), conditional(&second.apply("x", "y"))]);
        if goes_across {
            add("war_across", "xz", &[first.apply("z", "x"), in_another_block(&second.apply("x", "y"))]);
        }
    }
    if !first.is_arithmetic && !second.is_arithmetic {
        let updates = conditional(&(update("y", "w") + &update("x", "z")));
        add("behind", "xyzw", &[first.apply("z", "x"), second.apply("w", "y"), updates]);
    }
    kernels
}

fn alone(operation: &Operation) -> [Kernel; 3] {
    let kernel = |kind: &str, is_uniform, results, body| Kernel {
        name: format!("{kind}_{}", operation.line),
        is_uniform,
        body,
        results,
    };
    let otherwise = "bra.uni joined; skip: add.s32 %x0, N, I; add.s32 %z0, N, 3; joined:";
    [
        kernel("last", true, "", operation.apply("z", "x")),
        kernel("unused", false, "y", operation.apply("z", "x")),
        kernel(
            "either",
            false,
            "xz",
            format!("setp.lt.s32 C, I, N; @C bra skip;\n{}\n{otherwise}", operation.apply("z", "x")),
        ),
    ]
}

fn uniform_loop(first: &Operation, second: &Operation) -> Kernel {
    let parts = [
        "again_outer: .pragma \"nounroll\";".into(),
        first.apply("z", "x"),
        second.apply("w", "x"),
        "st.volatile.global.v2.b32 [G], {%z0, %w0}; ld.const.b32 %x3, [U]; ld.const.b64 H, [U+8];".into(),
        update("x", "y"),
        "add.s32 U, U, 16; setp.lt.s32 C, U, N; @C bra.uni again_outer;".into(),
    ];
    let name = format!("loop_{}_{}", first.line, second.line);
    Kernel { name, is_uniform: true, body: parts.join("\n"), results: "zw" }
}

fn kernels(choice: Choice<'_>) -> Vec<Kernel> {
    let (operations, mut rng) = (operation::of_target(choice.target), Rng::with_seed(choice.seed));
    let is_common = |operation: &Operation| COMMON.iter().any(|start| operation.text.starts_with(start));
    let mut kernels = Vec::new();
    for first in &operations {
        kernels.push(uniform_loop(first, first));
        kernels.extend(alone(first));
        let mut pairs = Vec::new();
        for second in &operations {
            let is_same = first.line == second.line;
            if is_same || first.is_paired && second.is_paired || is_common(first) || is_common(second) {
                pairs.extend(clashes(first, second));
            }
        }
        // Any two operations may meet in a loop, since rare ones matter most where they meet each other.
        let partners = rng.choose_multiple(operations.iter().filter(|other| other.line != first.line), 4);
        pairs.extend(partners.into_iter().map(|second| uniform_loop(first, second)));
        kernels.extend(pairs.into_iter().filter(|_| rng.u32(..100) < choice.percent));
    }
    kernels
}

/// Compiles the chosen kernels with the ptxas of `toolkit`. The cubins' paths start with `prefix`.
pub fn compile(toolkit: &Path, choice: Choice<'_>, prefix: &Path) -> Result<Vec<PathBuf>, String> {
    // The oldest version of PTX that knows the target.
    let version = if choice.target.starts_with("sm_107") { "9.4" } else { "9.0" };
    let mut cubins = Vec::new();
    // Some operations, such as `txq`, change how ptxas calls the system from any kernel of their file.
    let (calling, plain): (Vec<_>, Vec<_>) =
        kernels(choice).into_iter().partition(|kernel| kernel.body.contains("malloc"));
    for (part, kernels) in plain.chunks(KERNELS_PER_FILE).chain([&calling[..]]).enumerate() {
        let mut text = format!(".version {version}\n.target {}\n.address_size 64\n", choice.target);
        text += ".extern .func (.param .b64 b) malloc(.param .b64 a);\n";
        text += ".func (.param .b32 b) callee(.param .b32 a) {\n\
            .reg .b32 v; ld.param.b32 v, [a]; ld.shared.b32 v, [v]; st.param.b32 [b], v; ret;\n}\n";
        text.extend(kernels.iter().map(Kernel::text));
        let path = |ending| PathBuf::from(format!("{}-{part}.{}.{ending}", prefix.display(), choice.target));
        let (source, cubin) = (path("ptx"), path("cubin"));
        std::fs::write(&source, text)
            .map_err(|error| format!("cannot write {}: {error}", source.display()))?;
        let mut ptxas = Command::new(toolkit.join("bin/ptxas"));
        ptxas.args(choice.flags).args(["-w", "-arch", choice.target, "-o"]).args([&cubin, &source]);
        let output = ptxas.output().map_err(|error| format!("cannot run {ptxas:?}: {error}"))?;
        if !output.status.success() {
            return Err(format!("{ptxas:?} failed:\n{}", String::from_utf8_lossy(&output.stderr)));
        }
        cubins.push(cubin);
    }
    Ok(cubins)
}
