//! `warpld size`: where a file's device bytes go.

mod origins;
mod tally;

use std::fmt::Write as _;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::base::diagnostics::{Diagnostics, Outcome, printable};
use crate::base::storage::{Access, Storage};
use tally::{Row, Tally};

/// Say where the device bytes of a cubin or program go.
#[derive(clap::Parser)]
#[command(name = "warpld", bin_name = "warpld size")]
pub struct Arguments {
    /// A cubin, fatbin, object, archive, library or program
    file: PathBuf,
    /// The objects, archives and cubins that it was linked from, which tell where each symbol came from
    #[arg(long, value_name = "FILE", num_args = 1..)]
    inputs: Vec<PathBuf>,
    /// Sum up all but this many rows of each table; 0 shows all [default: 10 in text, and all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// How to write the result
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

const TOP_IN_TEXT: usize = 10;
/// The longest name in the text.
const WIDTH: usize = 140;

pub fn run(Arguments { file, inputs, top, format }: Arguments, diagnostics: &Diagnostics<'_>) -> Outcome {
    let storage = Storage::new(Access::Map);
    let tally = Tally::of(&storage, &file, &inputs).map_err(|problem| diagnostics.fatal(problem))?;
    let name = file.display().to_string();
    let report = match format {
        Format::Text => text(&name, &tally, top.unwrap_or(TOP_IN_TEXT)),
        Format::Json => format!("{:#}\n", json(&name, &tally, top.unwrap_or(0))),
    };
    super::print(report.as_bytes(), diagnostics)
}

/// With commas between the thousands.
fn number(value: u64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

fn text(file: &str, tally: &Tally, top: usize) -> String {
    let (file, total) = (printable(file), tally.total());
    if total == 0 {
        return format!("{file}: no device code\n");
    }
    let mut out = format!("{file}: {} device bytes", number(total));
    if tally.stored() != total {
        out += &format!(", which take {} in the file", number(tally.stored()));
    }
    out += "\n";
    for (heading, _, table) in tally.tables() {
        let rows = table.rows(top);
        let sum: u64 = rows.iter().map(|row| row.bytes).sum();
        if sum != 0 {
            let _ = writeln!(out, "\n{:>14}  {:>6}  {heading}", "Bytes", "Share");
        }
        for Row { mut name, bytes, stored, instances } in rows {
            if let Some((end, _)) = name.char_indices().nth(WIDTH) {
                name.replace_range(end.., "...");
            }
            let share = 100.0 * bytes as f64 / sum as f64;
            let _ = write!(out, "{:>14}  {share:5.1}%  {}", number(bytes), printable(&name));
            if let Some(stored) = stored.filter(|&stored| stored != bytes) {
                let _ = write!(out, "  ({} in the file)", number(stored));
            }
            if let Some(count @ 2..) = instances {
                let _ = write!(out, "  ({count} instances)");
            }
            out += "\n";
        }
    }
    if tally.lacks_origins {
        out += "\nName the link's inputs with --inputs to learn where the rest came from.\n";
    }
    out
}

fn json(file: &str, tally: &Tally, top: usize) -> Value {
    let mut report = json!({ "format": 1, "file": file, "bytes": tally.total(), "stored": tally.stored() });
    for (_, key, table) in tally.tables() {
        let mut rows = Vec::new();
        for Row { name, bytes, stored, instances } in table.rows(top) {
            let mut row = json!({ "name": name, "bytes": bytes });
            if let Some(stored) = stored {
                row["stored"] = stored.into();
            }
            if let Some(instances) = instances {
                row["instances"] = instances.into();
            }
            rows.push(row);
        }
        report[key] = rows.into();
    }
    report
}
