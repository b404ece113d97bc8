//! Makes and checks the tables of `host/sass`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use sass::{Isa, table};
use warpld_sass_probe::{check, distances, orders, provoke};

/// Derives instruction tables from nvdisasm's behaviour, and checks them against it.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// Replace one architecture's forms in a table
    Learn {
        /// The toolkit whose nvdisasm and ptxas are run
        #[arg(long)]
        cuda: PathBuf,
        table: PathBuf,
        /// Such as 90
        arch: u32,
        /// Start from this architecture's forms, which is quicker and lets the two share rows
        #[arg(long)]
        like: Option<u32>,
        /// Look only at these operations, by their low nine bits in hexadecimal
        #[arg(long, requires = "like", value_delimiter = ',', value_parser = |text: &str| u128::from_str_radix(text, 16))]
        only: Vec<u128>,
        /// Real code. Cubins for other architectures are passed over
        cubins: Vec<PathBuf>,
    },
    /// Compare the built-in table with nvdisasm on real code
    Check {
        /// The toolkit whose nvdisasm is run
        #[arg(long)]
        cuda: PathBuf,
        cubins: Vec<PathBuf>,
    },
    /// Compile kernels in which each pair of operations clashes
    Provoke {
        /// The toolkit whose ptxas is run
        #[arg(long)]
        cuda: PathBuf,
        /// Such as sm_90a
        target: String,
        /// What the paths of the files start with
        prefix: PathBuf,
        /// The share of the pairs to compile
        #[arg(long, default_value_t = 100)]
        percent: u32,
        /// Picks that share, and the pairs of rare operations
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Further flags for ptxas
        #[arg(last = true)]
        flags: Vec<String>,
    },
    /// Print how often ptxas relies on each relaxation and how often it guards it, for host/sass/evidence
    Orders { arch: u32, cubins: Vec<PathBuf> },
    /// Print the smallest distances between dependent instructions in real code, for host/sass/latencies
    Distances { arch: u32, cubins: Vec<PathBuf> },
}

/// Other architectures may be being learnt at the same time, so the file stays locked while the first result lives.
fn read_table(path: &Path) -> (fs::File, Vec<table::Entry>) {
    let lock = fs::File::open(path).expect("the table can be opened");
    lock.lock().expect("the table can be locked");
    let text = fs::read_to_string(path).expect("the table can be read");
    (lock, table::read(text.leak(), None).expect("the table is well formed"))
}

fn learn(cuda: &Path, path: &Path, arch: u32, like: Option<u32>, only: &[u128], cubins: &[PathBuf]) {
    let entries = read_table(path).1;
    let of_like = entries.into_iter().filter(|(numbers, _)| like.is_some_and(|like| numbers.contains(&like)));
    let inherited: Vec<_> = of_like.map(|(_, form)| form).collect();
    let code = cubins.iter().map(|path| check::code(path)).filter(|(number, _)| *number == arch);
    let forms = warpld_sass_probe::learn(
        cuda,
        arch,
        &inherited,
        &code.flat_map(|(_, words)| words).collect::<Vec<_>>(),
        only,
    );
    println!(
        "sm_{arch}: {} forms, {} of them inherited",
        forms.len(),
        forms.iter().filter(|form| inherited.contains(form)).count()
    );

    let (_lock, mut entries) = read_table(path);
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
    match Arguments::parse().task {
        Task::Distances { arch, cubins } => {
            print!(
                "{}",
                distances::survey(Isa::of(arch).expect("its forms have been learnt"), arch, &cubins)
            );
        }
        Task::Orders { arch, cubins } => {
            print!("{}", orders::survey(Isa::of(arch).expect("its forms have been learnt"), arch, &cubins));
        }
        Task::Provoke { cuda, target, prefix, percent, seed, flags } => {
            let flags: Vec<_> = flags.iter().map(String::as_str).collect();
            if let Err(why) = provoke::compile(
                &cuda,
                provoke::Choice { target: &target, percent, seed, flags: &flags },
                &prefix,
            ) {
                eprintln!("{why}");
                return ExitCode::FAILURE;
            }
        }
        Task::Learn { cuda, table, arch, like, only, cubins } => {
            learn(&cuda, &table, arch, like, &only, &cubins)
        }
        Task::Check { cuda, cubins } => {
            let scores = check::compare(&cuda, &cubins);
            scores.iter().for_each(|(arch, score)| println!("sm_{arch}: {score}"));
            if scores.values().any(|score| !score.wrong.is_empty()) {
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}
