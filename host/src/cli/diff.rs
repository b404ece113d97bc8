//! `warpld diff`: whether two cubins or programs are equivalent, and how their kernels differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use cubin::elf::{self, FileType};
use cubin::equivalence::Comparison;
use cubin::kernels::{self, Kernel};
use serde_json::{Value, json};

use crate::base::diagnostics::{
    Diagnostic, Diagnostics, Failure, Outcome, brief, catalogue, printable, readable, text,
};
use crate::base::storage::{Access, Storage};
use crate::input;

/// As for `cmp` and `diff`.
const DIFFERENT: Failure = Failure::Status(1);
const TROUBLE: Failure = Failure::Status(2);
/// How many differences of one cubin the text has.
const SHOWN: usize = 20;

/// Say whether two cubins or programs are equivalent, and how their kernels differ.
#[derive(clap::Parser)]
#[command(
    name = "warpld",
    bin_name = "warpld diff",
    after_help = "The exit status is 0 if they are equivalent, 1 if not, and 2 if one cannot be read."
)]
pub struct Arguments {
    /// A cubin, fatbin, object, archive, library or program
    #[arg(value_name = "A")]
    first: PathBuf,
    /// Another
    #[arg(value_name = "B")]
    second: PathBuf,
    /// How to write the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

struct Cubin<'a> {
    arch_number: u32,
    image: &'a [u8],
    kernels: BTreeMap<Vec<u8>, Kernel>,
}

/// A cubin of each file, or one that has no counterpart.
struct Pair<'c> {
    arch_number: u32,
    sides: [Option<&'c Cubin<'c>>; 2],
    comparison: Comparison,
}

/// A kernel that only one side has, or in which something differs.
struct ChangedKernel<'c> {
    name: &'c [u8],
    sides: [Option<Kernel>; 2],
}

pub fn run(arguments: Arguments, diagnostics: &Diagnostics<'_>) -> Outcome {
    let trouble = |problem| {
        diagnostics.emit(problem);
        TROUBLE
    };
    let storage = Storage::new(Access::Map);
    let first = read(&storage, &arguments.first).map_err(trouble)?;
    let second = read(&storage, &arguments.second).map_err(trouble)?;
    let names = [&arguments.first, &arguments.second].map(|path| path.display().to_string());
    let pairs = compare(&first, &second).map_err(|cause| {
        trouble(
            catalogue::BAD_INPUT
                .with(format!("Could not compare '{}' and '{}': {cause}", names[0], names[1])),
        )
    })?;
    let report = match arguments.format {
        Format::Text => as_text(&pairs, &names),
        Format::Json => format!("{:#}\n", as_json(&pairs, &names)),
    };
    super::print(report.as_bytes(), diagnostics).map_err(|_| TROUBLE)?;
    if pairs.iter().all(Pair::is_equivalent) { Ok(()) } else { Err(DIFFERENT) }
}

/// The cubins that a GPU would load. A program also keeps those that went into its link, and these count
/// only in a file that has no others.
fn read<'a>(storage: &'a Storage, path: &Path) -> Result<Vec<Cubin<'a>>, Diagnostic> {
    let (mut linked, mut relocatable) = (Vec::new(), Vec::new());
    for packed in input::cubins(storage, path)? {
        let bad = |cause| {
            catalogue::BAD_INPUT.with(format!("Could not read input file '{}': {cause}", packed.name))
        };
        let image = packed.unpack(storage).map_err(bad)?.data;
        let file = elf::File::parse(image).map_err(bad)?;
        let cubin =
            Cubin { arch_number: packed.arch_number, image, kernels: kernels::read(&file).map_err(bad)? };
        if file.file_type() == FileType::EXECUTABLE { linked.push(cubin) } else { relocatable.push(cubin) }
    }
    if linked.is_empty() && relocatable.is_empty() {
        let problem = catalogue::BAD_INPUT.with(format!("'{}' has no machine code", path.display()));
        return Err(
            problem.cure("name a cubin, or a file that was built for a real architecture such as sm_90")
        );
    }
    Ok(if linked.is_empty() { relocatable } else { linked })
}

/// Pairs the cubins of each architecture: first those that have the same kernels, then the rest in order.
fn compare<'c>(first: &'c [Cubin<'c>], second: &'c [Cubin<'c>]) -> cubin::Result<Vec<Pair<'c>>> {
    let mut unpaired: Vec<_> = second.iter().collect();
    let mut sides: Vec<[Option<&Cubin<'_>>; 2]> = first.iter().map(|cubin| [Some(cubin), None]).collect();
    for needs_same_kernels in [true, false] {
        for (cubin, [_, partner]) in
            first.iter().zip(&mut sides).filter(|(_, [_, partner])| partner.is_none())
        {
            let fits = |other: &&Cubin<'_>| {
                other.arch_number == cubin.arch_number
                    && (!needs_same_kernels || other.kernels.keys().eq(cubin.kernels.keys()))
            };
            *partner = unpaired.iter().position(fits).map(|place| unpaired.remove(place));
        }
    }
    sides.extend(unpaired.into_iter().map(|cubin| [None, Some(cubin)]));

    let mut pairs = Vec::new();
    for sides in sides {
        let comparison = match sides {
            [Some(first), Some(second)] => Comparison::new(first.image, second.image)?,
            _ => Comparison::default(),
        };
        let arch_number = sides[0].or(sides[1]).map_or(0, |cubin| cubin.arch_number);
        pairs.push(Pair { arch_number, sides, comparison });
    }
    Ok(pairs)
}

impl<'c> Pair<'c> {
    fn is_equivalent(&self) -> bool {
        self.sides.iter().all(Option::is_some) && self.comparison.is_equivalent()
    }

    fn changed_kernels(&self) -> Vec<ChangedKernel<'c>> {
        let names: BTreeSet<_> =
            self.sides.into_iter().flatten().flat_map(|cubin| cubin.kernels.keys()).collect();
        let mut touched: BTreeSet<_> =
            self.comparison.differences.iter().filter_map(|one| one.function()).collect();
        touched.extend(self.comparison.regenerated.iter().map(String::as_str));
        let mut changed = Vec::new();
        for name in names {
            let sides = self.sides.map(|cubin| cubin?.kernels.get(name).copied());
            if sides[0] != sides[1] || touched.contains(&*text(name)) {
                changed.push(ChangedKernel { name, sides });
            }
        }
        changed
    }
}

fn figures(kernel: Kernel) -> [(&'static str, String); 4] {
    [
        ("registers", kernel.registers.to_string()),
        ("stack", kernel.stack.map_or("unbounded".into(), |size| size.to_string())),
        ("shared memory", kernel.shared.to_string()),
        ("code size", kernel.code.to_string()),
    ]
}

/// For each kernel whose resources differ, a line such as `kernel f(): registers 24 -> 32, stack 0, ...`.
pub fn describe_kernel(name: &[u8], first: Kernel, second: Kernel) -> String {
    let mut parts = Vec::new();
    for ((what, before), (_, after)) in figures(first).into_iter().zip(figures(second)) {
        parts.push(if before == after {
            format!("{what} {before}")
        } else {
            format!("{what} {before} -> {after}")
        });
    }
    format!("kernel {}: {}", brief(name), parts.join(", "))
}

fn as_text(pairs: &[Pair<'_>], [first_name, second_name]: &[String; 2]) -> String {
    let mut out = String::new();
    for pair in pairs.iter().filter(|pair| !pair.is_equivalent()) {
        let mut lines = Vec::new();
        for ChangedKernel { name, sides } in pair.changed_kernels() {
            lines.push(match sides {
                [Some(first), Some(second)] => describe_kernel(name, first, second),
                [Some(_), None] => format!("kernel {}: only in {first_name}", brief(name)),
                [None, _] => format!("kernel {}: only in {second_name}", brief(name)),
            });
        }
        let Comparison { differences, regenerated } = &pair.comparison;
        for function in regenerated.iter().take(SHOWN) {
            lines.push(format!(
                ".text.{function}: other instructions, as when NVIDIA's finalizer regenerates code"
            ));
        }
        lines.extend(differences.iter().take(SHOWN).map(|one| one.describe(first_name, second_name)));
        let hidden = differences.len().saturating_sub(SHOWN) + regenerated.len().saturating_sub(SHOWN);
        if hidden != 0 {
            lines.push(format!("and {hidden} more sections, which --format json lists"));
        }

        let verdict = match pair.sides {
            [Some(_), Some(_)] => "the cubins differ".into(),
            [Some(_), None] => format!("only {first_name} has this cubin"),
            [None, _] => format!("only {second_name} has this cubin"),
        };
        let _ = writeln!(out, "sm_{}: {}", pair.arch_number, printable(&verdict));
        for line in lines {
            let _ = writeln!(out, "  {}", printable(&line));
        }
    }
    if out.is_empty() { "equivalent\n".into() } else { out }
}

/// `docs/reports.md` lists the fields, which may only be added to.
fn as_json(pairs: &[Pair<'_>], [first_name, second_name]: &[String; 2]) -> Value {
    let resources = |Kernel { registers, stack, shared, code }| json!({ "registers": registers, "stack": stack, "shared": shared, "code": code });
    let kernel = |ChangedKernel { name, sides: [first, second] }| json!({ "name": text(name), "demangled": readable(name), "a": first.map(resources), "b": second.map(resources) });
    let mut cubins = Vec::new();
    for pair in pairs {
        let differences = pair.comparison.differences.iter();
        let sections = differences.map(|one| json!({ "name": one.part, "a": one.first, "b": one.second }));
        cubins.push(json!({
            "arch": format!("sm_{}", pair.arch_number),
            "in_a": pair.sides[0].is_some(),
            "in_b": pair.sides[1].is_some(),
            "equivalent": pair.is_equivalent(),
            "kernels": pair.changed_kernels().into_iter().map(kernel).collect::<Value>(),
            "regenerated": pair.comparison.regenerated,
            "sections": sections.collect::<Value>(),
        }));
    }
    let is_equivalent = pairs.iter().all(Pair::is_equivalent);
    json!({ "format": 1, "a": first_name, "b": second_name, "equivalent": is_equivalent, "cubins": cubins })
}
