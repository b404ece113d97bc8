//! Measures how many instructions of these cubins one core decodes in a second.

use std::hint::black_box;
use std::time::Instant;

use sass::{Instruction, Isa};

fn main() {
    let code: Vec<_> =
        std::env::args_os().skip(1).map(|path| warpld_sass_probe::check::code(path.as_ref())).collect();
    let count: usize = code.iter().map(|(_, words)| words.len()).sum();
    let measure = |what: &str, work: fn(Instruction<'_>)| {
        let once = |_| {
            let start = Instant::now();
            for (isa, words) in code.iter().filter_map(|(arch, words)| Some((Isa::of(*arch)?, words))) {
                words.iter().for_each(|&word| work(isa.decode(word)));
            }
            start.elapsed()
        };
        let best = (0..20).map(once).min().unwrap_or_default();
        println!("{what}: {:.1} million instructions a second", count as f64 / best.as_secs_f64() / 1e6);
    };
    measure("forms", |instruction| _ = black_box(instruction));
    measure("with registers and control field", |instruction| {
        _ = black_box((instruction.registers(), instruction.control()))
    });
}
