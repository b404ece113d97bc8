//! Finds the smallest distances that ptxas leaves between instructions, for `host/sass/latencies`.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::path::PathBuf;

use sass::timing::{Role, is_matrix_product};
use sass::{File, Flow, Instruction, Isa};

/// No dependence is followed further than this many cycles.
const HORIZON: u32 = 80;
/// A larger distance that is not sure says nothing, except after a matrix product.
const LONGEST_TELLING: u32 = 14;
/// A distance is sure if ptxas has padded to just that this often, with no other work between the two.
const SURE_COUNT: u32 = 8;
/// A coincidence in one template can repeat many times, so a checker relies on more.
const PROVEN_COUNT: u32 = 200;

/// A group's place in [`Survey::names`], and a role.
type Kind = (u16, Role);

/// The smallest distance of a pair.
#[derive(Clone, Copy)]
struct Least {
    cycles: u32,
    /// How often ptxas left just that, and how often more.
    relied: u32,
    longer: u32,
    /// How often it left just that with no other work between the two.
    padded: u32,
}

impl Least {
    fn is_sure(self) -> bool {
        self.padded >= SURE_COUNT
    }
}

#[derive(Clone, Copy)]
struct Access {
    kind: Kind,
    time: u32,
    guard: Option<(File, u8, bool)>,
}

#[derive(Default)]
struct Survey {
    names: Vec<String>,
    ids: HashMap<String, u16>,
    /// How often each group has a stall of 0.
    drains: Vec<u64>,
    pairs: HashMap<(Kind, Kind), Least>,
}

impl Survey {
    fn count(&mut self, instruction: Instruction<'_>) -> u16 {
        let name = instruction.group();
        let id = self.ids.get(&*name).copied().unwrap_or_else(|| {
            self.ids.insert(name.to_string(), self.names.len() as u16);
            self.names.push(name.to_string());
            self.drains.push(0);
            self.names.len() as u16 - 1
        });
        self.drains[usize::from(id)] += u64::from(instruction.control().stall == 0);
        id
    }

    fn see(&mut self, earlier: Kind, later: Kind, cycles: u32, is_padded: bool) {
        let least =
            self.pairs.entry((earlier, later)).or_insert(Least { cycles, relied: 0, longer: 0, padded: 0 });
        if cycles < least.cycles {
            *least = Least { cycles, relied: 0, longer: least.longer + least.relied, padded: 0 };
        }
        least.relied += u32::from(cycles == least.cycles);
        least.longer += u32::from(cycles > least.cycles);
        least.padded += u32::from(is_padded && cycles == least.cycles);
    }

    /// Only straight runs count, since nothing says how long a taken branch lasts.
    fn function(&mut self, code: impl Iterator<Item = Instruction<'static>>) {
        let mut accesses: HashMap<(Option<File>, u8), Vec<Access>> = HashMap::new();
        let (mut issued, mut time, mut roles): (Vec<(u16, u32)>, _, _) = (Vec::new(), 0, Vec::new());
        // When the last instruction that is no padding issued.
        let mut worked = 0;
        for instruction in code
            .take_while(|instruction| instruction.flow() != Flow::Jump || instruction.target(0) != Some(0))
        {
            if instruction.form.is_none() {
                time += HORIZON;
                continue;
            }
            roles.clear();
            instruction.roles(|role, number, _| roles.push((role, number)));
            let group = self.count(instruction);
            issued.retain(|&(_, then)| time - then < HORIZON);
            issued.iter().for_each(|&(earlier, then)| {
                self.see((earlier, Role::Issue), (group, Role::Issue), time - then, then >= worked)
            });
            issued.retain(|&(earlier, _)| earlier != group);
            issued.push((group, time));

            let guard = instruction.guard();
            // Padding before an instruction that reads a fresh result says nothing about what it overwrites.
            let is_fresh = |access: &Access| access.kind.1.is_write() && time - access.time < LONGEST_TELLING;
            let reads_fresh = roles.iter().any(|&(role, number)| {
                !role.is_write()
                    && accesses
                        .get(&(role.file(), number))
                        .is_some_and(|earlier| earlier.iter().any(is_fresh))
            });
            for &(role, number) in &roles {
                let earlier = accesses.entry((role.file(), number)).or_default();
                earlier.retain(|access| time - access.time < HORIZON);
                // ptxas may know that two guards never hold together.
                let is_certain =
                    |access: &&Access| access.guard.is_none() || guard.is_none() || access.guard == guard;
                for access in earlier
                    .iter()
                    .filter(is_certain)
                    .filter(|access| access.kind.1.is_write() || role.is_write())
                {
                    self.see(
                        access.kind,
                        (group, role),
                        time - access.time,
                        access.time >= worked && !(role.is_write() && reads_fresh),
                    );
                }
            }
            roles.sort_by_key(|(role, _)| role.is_write());
            for &(role, number) in &roles {
                let earlier = accesses.entry((role.file(), number)).or_default();
                let is_replaced = role.is_write() && guard.is_none();
                earlier.retain(|access| access.kind != (group, role) && !(is_replaced && access.time < time));
                earlier.push(Access { kind: (group, role), time, guard });
            }
            let stall = u32::from(instruction.control().stall);
            let goes_on = stall != 0
                && instruction.falls_through()
                && (instruction.flow() != Flow::Call || guard.is_some());

            self.stalls(group, stall);
            if !roles.is_empty() || !matches!(instruction.mnemonic(), "NOP" | "UIADD3") {
                worked = time;
            }
            time += if goes_on { stall } else { HORIZON };
        }
    }

    /// A group's own least stall is kept as its distance to nothing.
    fn stalls(&mut self, group: u16, stall: u32) {
        if stall != 0 {
            self.see((group, Role::Issue), (u16::MAX, Role::Issue), stall, true);
        }
    }

    fn text(&self) -> String {
        let name = |(group, role): Kind| match self.names.get(usize::from(group)) {
            Some(group) if role == Role::Issue => group.clone(),
            Some(group) => format!("{group}/{}", Role::ALL[role as usize].1),
            None => "*".into(),
        };
        let mut rows: BTreeMap<String, BTreeMap<(u32, &str), Vec<String>>> = BTreeMap::new();
        for (&(earlier, later), least) in &self.pairs {
            let is_product = earlier.1.is_write() && is_matrix_product(&self.names[usize::from(earlier.0)]);
            let is_telling = least.is_sure() || least.cycles <= LONGEST_TELLING || is_product;
            let mark = match least.is_sure() {
                false => "?",
                true if is_product || least.padded >= PROVEN_COUNT => "!",
                true => "",
            };
            let row = rows.entry(name(earlier)).or_default();
            if is_telling {
                row.entry((least.cycles, mark)).or_default().push(format!(
                    "{}:{}:{}",
                    name(later),
                    least.relied,
                    least.longer
                ));
            }
        }
        let mut text = String::new();
        for (group, drains) in self.names.iter().zip(&self.drains).collect::<BTreeMap<_, _>>() {
            // Nothing shows when a drain is needed, so a group that has one at times gets it always. Padding has one too.
            let is_padding = matches!(group.as_str(), "NOP" | "BRA");
            let mark = if *drains > 0 && !is_padding { " drain" } else { "" };
            let _ = writeln!(text, "group {group}{mark}");
        }
        for (earlier, cells) in rows {
            text.push_str(&earlier);
            for ((cycles, mark), mut later) in cells {
                later.sort();
                let _ = write!(text, "\t{cycles}{mark} {}", later.join(" "));
            }
            text.push('\n');
        }
        text
    }
}

/// One architecture's part of the table, from those of `cubins` that are for it.
pub fn survey(isa: &'static Isa, arch: u32, cubins: &[PathBuf]) -> String {
    let mut survey = Survey::default();
    for words in crate::check::distinct_functions(arch, cubins) {
        let code = || words.iter().map(|&word| isa.decode(word));
        // There ptxas never gives these a scoreboard, so such code was scheduled by hand.
        let is_by_hand =
            |own: Instruction<'_>| matches!(own.mnemonic(), "HMMA" | "IMMA") && own.control().write.is_some();
        if !((80..90).contains(&arch) && code().any(is_by_hand)) {
            survey.function(code());
        }
    }
    survey.text()
}
