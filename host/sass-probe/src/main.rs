//! Makes and checks `host/sass/forms.txt`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use sass::{Isa, table};
use warpld_sass_probe::check;

/// Derives instruction tables from nvdisasm's behaviour, and checks them against it.
#[derive(Parser)]
struct Arguments {
    /// The toolkit whose nvdisasm and ptxas are run
    #[arg(long)]
    cuda: PathBuf,
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Replace one architecture's forms in a table
    Learn {
        table: PathBuf,
        /// Such as 90
        arch: u32,
        /// Start from this architecture's forms, which is quicker and lets the two share rows
        #[arg(long)]
        like: Option<u32>,
        /// Take the text of those forms as right, and check only their registers
        #[arg(long, requires = "like")]
        registers_only: bool,
        /// Real code. Cubins for other architectures are passed over
        cubins: Vec<PathBuf>,
    },
    /// Compare the built-in table with nvdisasm on real code
    Check { cubins: Vec<PathBuf> },
}

fn read_table(path: &Path) -> Vec<table::Entry> {
    table::read(fs::read_to_string(path).expect("the table can be read").leak(), None)
        .expect("the table is well formed")
}

fn learn(cuda: &Path, path: &Path, arch: u32, like: Option<u32>, registers_only: bool, cubins: &[PathBuf]) {
    let of_like =
        read_table(path).into_iter().filter(|(numbers, _)| like.is_some_and(|like| numbers.contains(&like)));
    let inherited: Vec<_> = of_like.map(|(_, form)| form).collect();
    let code = cubins.iter().map(|path| check::code(path)).filter(|(number, _)| *number == arch);
    let forms = if registers_only {
        warpld_sass_probe::learn_registers(cuda, arch, inherited.clone())
    } else {
        warpld_sass_probe::learn(
            cuda,
            arch,
            &inherited,
            &code.flat_map(|(_, words)| words).collect::<Vec<_>>(),
        )
    };
    println!(
        "sm_{arch}: {} forms, {} of them inherited",
        forms.len(),
        forms.iter().filter(|form| inherited.contains(form)).count()
    );

    // Another architecture may be being learnt at the same time.
    let lock = fs::File::open(path).expect("the table can be opened");
    lock.lock().expect("the table can be locked");
    let mut entries = read_table(path);
    entries.iter_mut().for_each(|(numbers, _)| numbers.retain(|&number| number != arch));
    for form in forms {
        match entries.iter_mut().find(|(_, other)| *other == form) {
            Some((numbers, _)) => numbers.insert(numbers.partition_point(|&number| number < arch), arch),
            None => entries.push((vec![arch], form)),
        }
    }
    entries.retain(|(numbers, _)| !numbers.is_empty());
    entries.sort_by_key(|(_, form)| Isa::rank(form));
    fs::write(path, table::write(&entries)).expect("the table can be written");
}

fn main() -> ExitCode {
    let Arguments { cuda, task } = Arguments::parse();
    match task {
        Task::Learn { table, arch, like, registers_only, cubins } => {
            learn(&cuda, &table, arch, like, registers_only, &cubins)
        }
        Task::Check { cubins } => {
            let scores = check::compare(&cuda, &cubins);
            scores.iter().for_each(|(arch, score)| println!("sm_{arch}: {score}"));
            if scores.values().any(|score| !score.wrong.is_empty()) {
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}
