//! Finds the smallest distances that ptxas leaves between instructions, for `host/sass/latencies.txt`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::hash::{BuildHasher, RandomState};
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
    padded: u32,
}

impl Least {
    fn is_sure(self) -> bool {
        self.padded >= SURE_COUNT
    }
}

#[derive(Default, Clone, Copy)]
struct Tally {
    all: u64,
    with_result: u64,
    with_write_scoreboard: u64,
    with_read_scoreboard: u64,
    draining: u64,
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
    tallies: Vec<Tally>,
    pairs: HashMap<(Kind, Kind), Least>,
}

impl Survey {
    fn count(&mut self, instruction: Instruction<'_>, has_result: bool) -> u16 {
        let name = instruction.group();
        let id = self.ids.get(&*name).copied().unwrap_or_else(|| {
            self.ids.insert(name.to_string(), self.names.len() as u16);
            self.names.push(name.to_string());
            self.tallies.push(Tally::default());
            self.names.len() as u16 - 1
        });
        let (tally, control) = (&mut self.tallies[usize::from(id)], instruction.control());
        tally.all += 1;
        tally.with_result += u64::from(has_result);
        tally.with_write_scoreboard += u64::from(control.write.is_some());
        tally.with_read_scoreboard += u64::from(control.read.is_some());
        tally.draining += u64::from(control.stall == 0);
        id
    }

    fn see(&mut self, earlier: Kind, later: Kind, cycles: u32, is_padded: bool) {
        let least = self.pairs.entry((earlier, later)).or_insert(Least { cycles, padded: 0 });
        if cycles < least.cycles {
            *least = Least { cycles, padded: 0 };
        }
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
            let group = self.count(instruction, roles.iter().any(|(role, _)| role.is_write()));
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

    fn text(&self, arch: u32) -> String {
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
                row.entry((least.cycles, mark)).or_default().push(name(later));
            }
        }
        let mut text = String::new();
        for (group, tally) in self.names.iter().zip(&self.tallies).collect::<BTreeMap<_, _>>() {
            // Newer ptxas adds scoreboards to these so that the code runs on sm_103 too, which edited code never does.
            let is_fixed =
                arch == 100 && (["double", "DSETP"].contains(&&**group) || group.starts_with("IMMA"));
            // These have scoreboards in some of NVIDIA's code, and not from ptxas 13.0.
            let is_doubtful = arch == 110 && group.starts_with(['H', 'I']) && is_matrix_product(group)
                || arch == 75 && ["half", "half-alu", "HADD2.F32", "HMUL2"].contains(&&**group);
            let marks = [
                (tally.with_write_scoreboard * 4 >= tally.with_result.max(1) && !is_fixed, " write"),
                (tally.with_read_scoreboard > 0 && !is_fixed, " read"),
                (tally.draining * 2 > tally.all, " drain"),
                (is_doubtful, " doubtful"),
            ];
            let marks: String = marks.into_iter().filter_map(|(holds, mark)| holds.then_some(mark)).collect();
            let _ = writeln!(text, "group {group}{marks}");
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
    let (mut survey, mut seen, hasher) = (Survey::default(), HashSet::new(), RandomState::new());
    let files = cubins.iter().map(|path| crate::check::sections(path)).filter(|(number, _)| *number == arch);
    for (_, words) in files.flat_map(|(_, functions)| functions) {
        let code = || words.iter().map(|&word| isa.decode(word));
        // There ptxas never gives these a scoreboard, so such code was scheduled by hand.
        let is_by_hand =
            |own: Instruction<'_>| matches!(own.mnemonic(), "HMMA" | "IMMA") && own.control().write.is_some();
        if seen.insert(hasher.hash_one(&words)) && !((80..90).contains(&arch) && code().any(is_by_hand)) {
            survey.function(code());
        }
    }
    survey.text(arch)
}
