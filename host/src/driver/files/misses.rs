//! Counts the code that a pipeline has not reached, by the reason.

use std::collections::BTreeMap;

use cubin::Arch;
use cubin::container::{Site, Use};
use cubin::fatbin::Kind;

use crate::base::diagnostics::{Diagnostic, catalogue};
use crate::input::whole_programs::count_functions;

#[derive(Default)]
pub struct Misses {
    functions: BTreeMap<String, usize>,
    /// The name of each function that cannot be moved, and why.
    pub immovable: Vec<(String, String)>,
    /// How many entries hold something other than machine code or PTX, by their kind.
    other_entries: BTreeMap<String, usize>,
    pub plain_images: usize,
    pub has_no_code: bool,
}

impl Misses {
    pub fn add(&mut self, count: usize, why: String) {
        if count != 0 {
            *self.functions.entry(why).or_default() += count;
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (why, count) in other.functions {
            self.add(count, why);
        }
        self.immovable.extend(other.immovable);
    }

    /// Adds what a rewrite does not even look at.
    pub fn add_site(&mut self, site: &Site<'_>, is_chosen: impl Fn(Arch) -> bool) {
        let has_code = site.entries.iter().any(|entry| entry.kind == Kind::CUBIN);
        for entry in site.entries.iter().filter(|entry| is_chosen(entry.arch)) {
            match entry.kind {
                Kind::CUBIN if site.usage == Use::Unreferenced => {
                    self.add(count_functions(entry), "no pointer to their fatbin can be found".into());
                }
                Kind::PTX if !has_code => self.add(count_functions(entry), "they have only PTX".into()),
                Kind::CUBIN | Kind::PTX => {}
                other => *self.other_entries.entry(other.to_string()).or_default() += 1,
            }
        }
    }

    pub fn warning(&self, file: &str) -> Option<Diagnostic> {
        let mut notes: Vec<_> = self.functions.iter().map(|(why, count)| format!("{count}: {why}")).collect();
        if let Some((name, why)) = self.immovable.first() {
            notes.push(format!(
                "{}: their code cannot be moved; in '{name}', for one, {why}",
                self.immovable.len()
            ));
        }
        for (kind, count) in &self.other_entries {
            notes.push(format!(
                "{count} entries of the kind {kind} are not machine code, and stay as they are"
            ));
        }
        if self.plain_images != 0 {
            notes.push(format!(
                "{} fatbins or cubins are kept as plain data, and stay as they are",
                self.plain_images
            ));
        }
        let count = self.functions.values().sum::<usize>() + self.immovable.len();
        let text = match count {
            0 if self.has_no_code => format!("The passes have found no device code in '{file}'"),
            0 if notes.is_empty() => return None,
            0 => format!("The passes have not reached all device code in '{file}'"),
            1 => format!("The passes have not reached 1 function in '{file}'"),
            _ => format!("The passes have not reached {count} functions in '{file}'"),
        };
        Some(catalogue::NOT_REACHED.with(text).notes(notes))
    }
}
