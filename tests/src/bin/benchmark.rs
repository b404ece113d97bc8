//! Times warpld beside nvlink, after checking that their outputs are equivalent. `tests/bench/link` starts it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use clap::{Parser, ValueEnum};
use plotters::prelude::*;
use warpld_tests::equivalence;
use warpld_tests::tools::{self, project};
use warpld_tests::workload::Shape;

const TABLE: [(Shape, &str); 5] = [
    (Shape::App, "sm_90"),
    (Shape::Templates, "sm_90"),
    (Shape::Debug, "sm_90"),
    (Shape::App, "sm_100"),
    (Shape::Templates, "sm_100"),
];
const PLOTTED_FILES: [usize; 6] = [125, 250, 500, 1000, 2000, 4000];
/// A command is run this often, or until it has taken this many seconds.
const RUNS: usize = 15;
const PATIENCE: f64 = 6.0;

#[derive(Parser)]
struct Arguments {
    warpld: PathBuf,
    /// By default the table, the scaling and the plot
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Both linkers on each workload of 1,000 files
    Table,
    /// warpld on 1,000 and 10,000 files of each shape
    Scaling,
    /// Rewrite docs/performance.svg
    Plot,
    /// Both linkers on these arguments, which leave out -o
    Link {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// A child's peak memory starts from its parent's, so a fresh process has to run it
    #[command(hide = true)]
    Measure {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    mebibytes: f64,
}

impl std::fmt::Display for Cost {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let digits = if self.seconds < 0.1 {
            4
        } else if self.seconds < 1.0 {
            3
        } else {
            1
        };
        write!(out, "{:.digits$} s, {:.0} MiB", self.seconds, self.mebibytes)
    }
}

fn measure(program: &Path, arguments: &[String]) {
    let start = Instant::now();
    assert!(Command::new(program).args(arguments).stdout(Stdio::null()).status().unwrap().success());
    let seconds = start.elapsed().as_secs_f64();
    // SAFETY: the structure is plain data, which the call fills.
    #[expect(unsafe_code)]
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    println!("{seconds} {}", usage.ru_maxrss as f64 / 1024.0);
}

/// Runs the commands in turn, so that all meet the same noise, and returns the quickest run of each.
fn race<const N: usize>(commands: [(&Path, &Path, Vec<String>); N]) -> [Cost; N] {
    let mut runs = [const { Vec::<Cost>::new() }; N];
    for _ in 0..RUNS {
        for ((folder, program, arguments), runs) in commands.iter().zip(&mut runs) {
            if runs.iter().map(|run| run.seconds).sum::<f64>() < PATIENCE {
                let mut command = tools::command(
                    folder,
                    env::current_exe().unwrap(),
                    [program.as_os_str(), "measure".as_ref()],
                );
                let said = tools::succeed(command.args(arguments));
                let (seconds, mebibytes) = said.trim().split_once(' ').unwrap();
                runs.push(Cost { seconds: seconds.parse().unwrap(), mebibytes: mebibytes.parse().unwrap() });
            }
        }
    }
    runs.map(|runs| runs.into_iter().min_by(|left, right| left.seconds.total_cmp(&right.seconds)).unwrap())
}

fn workload(shape: Shape, files: usize, arch: &str) -> tempfile::TempDir {
    let folder = tempfile::Builder::new().prefix("warpld-bench-").tempdir().unwrap();
    shape.write(folder.path(), files, arch);
    tools::succeed(&mut Command::new("sync"));
    folder
}

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

fn name(shape: Shape) -> String {
    shape.to_possible_value().unwrap().get_name().into()
}

/// The costs of nvlink, of warpld, and of warpld on one thread.
fn compare(folder: &Path, warpld: &Path, arguments: Vec<String>) -> [Cost; 3] {
    let scratch = tempfile::tempdir().unwrap();
    let output = scratch.path().join("out.cubin");
    let with =
        |more: &str| [arguments.clone(), words(more), vec![format!("-o={}", output.display())]].concat();
    let nvlink = &tools::tool("nvlink");
    // The tests' own comparison adds -v, with which nvlink needs many minutes for the debug workload.
    let [expected, found] = [nvlink, warpld].map(|linker| {
        tools::succeed(&mut tools::command(folder, linker, with("")));
        fs::read(&output).unwrap()
    });
    let mut comparison = cubin::equivalence::Comparison::new(&expected, &found).unwrap();
    comparison.differences.retain(|difference| !is_section_taken_for_common(difference, &found));
    assert_eq!(equivalence::lines(&comparison), [""; 0]);
    race([(folder, nvlink, with("")), (folder, warpld, with("")), (folder, warpld, with("--threads=1"))])
}

/// nvlink marks the symbols of section 65,522 as common, since that number has this meaning in a symbol.
/// This holds if the symbol tables differ in nothing but the home of one section's symbols.
fn is_section_taken_for_common(difference: &cubin::equivalence::Difference, image: &[u8]) -> bool {
    const COMMON_INDEX: usize = 0xfff2;
    let (Some(theirs), Some(ours)) = (&difference.first, &difference.second) else { return false };
    if !difference.part.ends_with(".symtab")
        || cubin::elf::File::parse(image).unwrap().sections().len() <= COMMON_INDEX
    {
        return false;
    }
    // A statement ends in " at HOME+VALUE size SIZE".
    let split = |statement: &String| {
        let (symbol, place) = statement.rsplit_once(" at ")?;
        let (home, extent) = place.rsplit_once('+')?;
        Some((format!("{symbol} {extent}"), home.to_owned()))
    };
    let (their_symbols, their_homes): (BTreeSet<_>, BTreeSet<_>) = theirs.iter().filter_map(split).unzip();
    let (our_symbols, our_homes): (BTreeSet<_>, BTreeSet<_>) = ours.iter().filter_map(split).unzip();
    (their_symbols.len(), our_symbols.len()) == (theirs.len(), ours.len())
        && their_symbols == our_symbols
        && their_homes.iter().eq(["Common"])
        && our_homes.len() == 1
}

fn row([nvlink, warpld, serial]: [Cost; 3]) -> String {
    format!(
        "{nvlink} | {warpld} | {:.1} | {:.2}",
        nvlink.seconds / warpld.seconds,
        serial.seconds / warpld.seconds
    )
}

fn table(warpld: &Path) {
    println!(
        "| Workload | Input | nvlink | warpld | Times as fast | Gain from threads |\n|---|---|---|---|---|---|"
    );
    for (shape, arch) in TABLE {
        let folder = workload(shape, 1000, arch);
        let size: u64 =
            fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
        let costs = compare(folder.path(), warpld, words("--options-file link.args"));
        println!("| `{}`, {arch} | {} MB | {} |", name(shape), size / 1_000_000, row(costs));
    }
}

fn scaling(warpld: &Path) {
    println!("| Shape, sm_90 | 1,000 files | 10,000 files | Time | Memory |\n|---|---|---|---|---|");
    for &shape in Shape::value_variants().iter().filter(|&&shape| shape != Shape::Debug) {
        let folders = [1000, 10_000].map(|files| workload(shape, files, "sm_90"));
        let [few, many] =
            race(folders.each_ref().map(|folder| (folder.path(), warpld, words("@link.args -o out.cubin"))));
        let (time, memory) = (many.seconds / few.seconds, many.mebibytes / few.mebibytes);
        println!("| `{}` | {few} | {many} | {time:.1} | {memory:.1} |", name(shape));
    }
}

fn plot(warpld: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let costs = PLOTTED_FILES.map(|files| {
        compare(workload(Shape::App, files, "sm_90").path(), warpld, words("--options-file link.args"))
    });
    let path = project().join("docs/performance.svg");
    let area = SVGBackend::new(&path, (640, 400)).into_drawing_area();
    area.fill(&WHITE)?;
    let files = (100.0..5000.0).log_scale().with_key_points(PLOTTED_FILES.map(|files| files as f64).into());
    let seconds = (costs[0][1].seconds / 2.0..2.0 * costs[costs.len() - 1][0].seconds).log_scale();
    let mut chart = ChartBuilder::on(&area)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(64)
        .build_cartesian_2d(files, seconds)?;
    let (plain, font) = (|number: &f64| number.to_string(), ("sans-serif", 17));
    let mut mesh = chart.configure_mesh();
    mesh.x_desc("files of app, sm_90").y_desc("seconds").label_style(font).max_light_lines(0);
    mesh.x_label_formatter(&plain).y_label_formatter(&plain).draw()?;
    for (index, (label, color)) in
        [("nvlink 13.0", RGBColor(200, 90, 0)), ("warpld", RGBColor(0, 100, 180))].into_iter().enumerate()
    {
        let points =
            PLOTTED_FILES.iter().zip(&costs).map(|(&files, costs)| (files as f64, costs[index].seconds));
        let line =
            chart.draw_series(LineSeries::new(points, color.filled().stroke_width(2)).point_size(3))?;
        line.label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], color.stroke_width(2)));
    }
    chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).label_font(font).draw()?;
    Ok(area.present()?)
}

fn main() {
    let Arguments { warpld, part } = Arguments::parse();
    let warpld = &std::path::absolute(warpld).unwrap();
    for part in part.map_or(vec![Part::Table, Part::Scaling, Part::Plot], |part| vec![part]) {
        match part {
            Part::Table => table(warpld),
            Part::Scaling => scaling(warpld),
            Part::Plot => plot(warpld).unwrap(),
            Part::Link { arguments } => {
                println!("| {} |", row(compare(&env::current_dir().unwrap(), warpld, arguments)))
            }
            Part::Measure { arguments } => measure(warpld, &arguments),
        }
    }
}
