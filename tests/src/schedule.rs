//! Measures `reschedule` and `verify` on real code. It knows nothing of their timing model.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use cubin::elf;
use sass::{Class, Control, File, Flow, Instruction, Isa, RegisterSet};

use crate::differential::Losses;
use crate::tools;

/// Mesa's tables have no lower figure for arithmetic, wide operations aside.
const LEAST_LATENCY: u8 = 4;

/// Each pair is ptxas's figure and ours, or how many were tried and how many worked.
#[derive(Default)]
pub struct Score {
    pub functions: [usize; 2],
    pub stalls: [u64; 2],
    pub waits: [u64; 2],
    pub cleared_waits: [usize; 2],
    pub lowered_stalls: [usize; 2],
    pub faults: Vec<String>,
    /// Those of `reschedule`, and those of `conservative`.
    pub losses: [Losses; 2],
}

impl fmt::Display for Score {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ratio = |[old, new]: [u64; 2]| new as f64 / old as f64;
        let share = |[all, some]: [usize; 2]| format!("{some} of {all}");
        write!(
            out,
            "regenerated {}, stalls {:.3}, waits {:.3}, caught {} cleared waits and {} lowered stalls, {} faults",
            share(self.functions),
            ratio(self.stalls),
            ratio(self.waits),
            share(self.cleared_waits),
            share(self.lowered_stalls),
            self.faults.len()
        )?;
        self.faults.iter().take(8).try_for_each(|fault| write!(out, "\n    {fault}"))?;
        write!(out, "\nreschedule: {}\nconservative: {}", self.losses[0], self.losses[1])
    }
}

/// Each function's name, and where its code lies in the file.
pub(crate) fn functions(image: &[u8]) -> Vec<(String, Range<usize>)> {
    let file = elf::File::parse(image).unwrap();
    let code = file.sections().filter(|section| {
        section.flags & elf::flags::EXECUTE != 0 && section.kind == elf::SectionType::PROGBITS
    });
    let name = |section| {
        String::from_utf8_lossy(file.name(&section).unwrap()).trim_start_matches(".text.").to_owned()
    };
    code.map(|section| (name(section), section.offset as usize..(section.offset + section.size) as usize))
        .collect()
}

fn meet(one: RegisterSet, other: RegisterSet) -> bool {
    one.without(other) != one
}

/// The changes to one control field that plainly break a dependence within a straight run of code.
fn real_hazards(code: &[Instruction<'_>], in_waits: bool) -> Vec<(usize, Control)> {
    let is_plain = |own: &Instruction<'_>| {
        matches!(own.class(), Class::Integer | Class::Multiply)
            && own.guard().is_none()
            && !own.has(".WIDE")
            && !own.has(".HI")
    };
    let mut found = Vec::new();
    for (index, consumer) in
        code.iter().enumerate().skip(1).filter(|(_, own)| own.guard().is_none() && own.form.is_some())
    {
        let (control, (reads, writes)) = (consumer.control(), consumer.registers());
        let previous = code[index - 1].control();
        if !in_waits
            && is_plain(consumer)
            && is_plain(&code[index - 1])
            && meet(reads, code[index - 1].registers().1)
            && previous.stall >= LEAST_LATENCY
        {
            found.push((index - 1, Control { stall: LEAST_LATENCY - 1, ..previous }));
        }
        for board in (0..6).filter(|board| in_waits && control.wait >> board & 1 != 0) {
            let run = code[..index]
                .iter()
                .rev()
                .take_while(|own| own.flow() == Flow::Next && own.mnemonic() != "DEPBAR");
            let mut others = control.wait & !(1 << board);
            for producer in run {
                let (own, (sources, results)) = (producer.control(), producer.registers());
                let is_waited = move |field: Option<u8>| field.is_some_and(|other| others >> other & 1 != 0);
                let is_read = own.write == Some(board) && meet(results, reads);
                let is_overwritten = own.read == Some(board)
                    && !is_waited(own.write)
                    && is_plain(consumer)
                    && sources.of(File::General).any(|number| writes.contains(File::General, number));
                if is_read || is_overwritten {
                    found.push((index, Control { wait: control.wait & !(1 << board), ..control }));
                }
                others |= own.wait;
                // A wait for a later operation may cover the earlier ones.
                if is_read
                    || is_overwritten
                    || others >> board & 1 != 0
                    || is_waited(own.write)
                    || is_waited(own.read)
                {
                    break;
                }
            }
        }
    }
    found
}

impl Score {
    /// Whether nothing went wrong, and no guard of ptxas's was lost.
    pub fn is_sound(&self) -> bool {
        self.faults.is_empty() && self.losses.iter().all(|losses| losses.0.is_empty())
    }

    /// Adds a cubin. In each of `rounds`, every function gets one hazard of each kind.
    pub fn add(&mut self, warpld: &Path, cubin: &Path, rounds: u64) {
        let folder = tempfile::tempdir().unwrap();
        let run = |line: &str, input: &Path| {
            let mut words = line.split(' ');
            let mut command = Command::new(warpld);
            command.arg(words.next().unwrap()).arg(input).args(words).args([
                "--error-limit",
                "0",
                "--suppress",
                "no-capsule",
            ]);
            tools::run(command.current_dir(&folder))
        };
        let (cubin, path) = (cubin.canonicalize().unwrap(), |name| folder.path().join(name));
        let runs = [
            run("verify", &cubin),
            run("rewrite -o new --pipeline reschedule --remarks", &cubin),
            run("rewrite -o slow --pipeline conservative", &cubin),
            run("rewrite -o again --pipeline reschedule", &path("slow")),
        ];
        for failed in runs.iter().filter(|run| run.status != Some(0)) {
            self.faults.push(format!(
                "{}: {}",
                cubin.display(),
                failed.stderr.lines().next().unwrap_or_default()
            ));
        }
        if runs[1..].iter().any(|run| run.status != Some(0)) {
            return;
        }
        let [old, new, slow, again] = [cubin.clone(), path("new"), path("slow"), path("again")]
            .map(|path| std::fs::read(path).unwrap());
        for (losses, image) in self.losses.iter_mut().zip([&new, &slow]) {
            losses.add(&cubin.display().to_string(), &old, image);
        }
        for ((name, before), (_, after)) in functions(&old).into_iter().zip(functions(&new)) {
            self.functions[0] += 1;
            if runs[1].stderr.contains(&format!("'{name}' keeps its schedule")) {
                continue;
            }
            self.functions[1] += 1;
            let codes = [&old[before], &new[after]];
            let [one, other] =
                codes.map(|code| sass::words(code).map(|word| word & !(Control::MASK | Control::REUSE)));
            self.faults.extend(
                (!one.eq(other))
                    .then(|| format!("{}: more than control bits changed in {name}", cubin.display())),
            );
            for (side, control) in codes
                .into_iter()
                .enumerate()
                .flat_map(|(side, code)| sass::words(code).map(move |word| (side, Control::of(word))))
            {
                self.stalls[side] += u64::from(control.stall);
                self.waits[side] += u64::from(control.wait.count_ones());
            }
        }
        self.faults.extend(
            (new != again)
                .then(|| format!("{}: the result depends on the input's schedule", cubin.display())),
        );

        let isa = Isa::of(elf::File::parse(&old).unwrap().arch_number()).unwrap();
        for (round, in_waits) in (0..rounds).flat_map(|round| [(round, true), (round, false)]) {
            let (mut image, mut rng, mut broken) = (old.clone(), fastrand::Rng::with_seed(round), Vec::new());
            for (name, range) in functions(&old) {
                let code: Vec<_> = sass::words(&old[range.clone()]).map(|word| isa.decode(word)).collect();
                if let Some((index, control)) = rng.choice(real_hazards(&code, in_waits)) {
                    image[range][16 * index..][..16]
                        .copy_from_slice(&control.apply(code[index].word).to_le_bytes());
                    broken.push(name);
                }
            }
            std::fs::write(path("broken"), image).unwrap();
            let said = run("verify", &path("broken")).stderr;
            let tally = if in_waits { &mut self.cleared_waits } else { &mut self.lowered_stalls };
            tally[0] += broken.len();
            tally[1] += broken.iter().filter(|name| said.contains(&format!("hazard in '{name}'"))).count();
        }
    }
}
