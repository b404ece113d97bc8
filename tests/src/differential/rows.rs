//! The rows of evidence, as they stand in the files of `host/sass`.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use crate::tools::project;

/// The least distance that ptxas has left between two accesses.
#[derive(Clone, Copy)]
pub struct Distance {
    pub cycles: u32,
    /// Whether ptxas padded to it, so that it is no mere chance.
    pub is_sure: bool,
}

#[derive(Default)]
pub struct Rows {
    /// The operations that ptxas has never given a scoreboard.
    fixed: HashSet<&'static str>,
    /// How often ptxas relied and how often it guarded, by relaxation, earlier operation, side and later operation.
    counts: HashMap<[&'static str; 4], [u64; 2]>,
    /// The sides of operations for which ptxas has waited before overwriting a register.
    guarded: HashSet<[&'static str; 2]>,
    distances: HashMap<[&'static str; 2], Distance>,
}

impl Rows {
    pub fn of(arch: u32) -> &'static Self {
        static READ: Mutex<Vec<(u32, &Rows)>> = Mutex::new(Vec::new());
        let (mut read, arch) = (READ.lock().unwrap(), if arch == 121 { 120 } else { arch });
        if let Some(&(_, rows)) = read.iter().find(|(number, _)| *number == arch) {
            return rows;
        }
        let text = |folder: &str| -> &'static str {
            std::fs::read_to_string(project().join(format!("host/sass/{folder}/{arch}.txt"))).unwrap().leak()
        };
        let rows = Box::leak(Box::<Self>::default());
        rows.read_orders(text("evidence"));
        rows.read_distances(text("latencies"));
        read.push((arch, rows));
        rows
    }

    fn read_orders(&mut self, text: &'static str) {
        for line in text.lines() {
            let words: Vec<_> = line.split_whitespace().collect();
            match words[..] {
                ["operation", name, _, _, "0", "0"] => drop(self.fixed.insert(name)),
                ["operation", ..] => {}
                [relaxation, earlier, side, ref columns @ ..] => {
                    for &[later, relied, guarded] in columns.as_chunks().0 {
                        let counts = [relied, guarded].map(|count| count.parse().unwrap());
                        self.counts.insert([relaxation, earlier, side, later], counts);
                        if guarded != "0" && (relaxation == "prompt" || relaxation.starts_with("overwrite")) {
                            self.guarded.insert([earlier, side]);
                        }
                    }
                }
                _ => panic!("'{line}' is no row"),
            }
        }
    }

    fn read_distances(&mut self, text: &'static str) {
        for (earlier, columns) in text.lines().filter_map(|line| line.split_once('\t')) {
            for (figure, laters) in columns.split('\t').filter_map(|column| column.split_once(' ')) {
                let cycles = figure.trim_end_matches(['?', '!']).parse().unwrap();
                for later in laters.split(' ').filter_map(|entry| entry.split(':').next()) {
                    self.distances
                        .insert([earlier, later], Distance { cycles, is_sure: !figure.ends_with('?') });
                }
            }
        }
    }

    pub fn is_fixed(&self, operation: &str) -> bool {
        self.fixed.contains(operation)
    }

    /// Whether ptxas reuses these registers at once, and has never waited for them.
    pub fn is_prompt(&self, operation: &str, side: &str) -> bool {
        self.covers("prompt", operation, side, "*") && !self.guarded.contains(&[operation, side])
    }

    /// Whether ptxas relies on a relaxation several times as often as it guards against it.
    pub fn covers(&self, relaxation: &str, earlier: &str, side: &str, later: &str) -> bool {
        let counts = self.counts.get(&[relaxation, earlier, side, later]);
        counts.is_some_and(|&[relied, guarded]| relied > 0 && relied >= 4 * guarded)
    }

    pub fn distance(&self, earlier: &str, later: &str) -> Option<Distance> {
        self.distances.get(&[earlier, later]).copied()
    }
}
