//! The latencies of an architecture, from the distances that ptxas was seen to leave.
//!
//! `warpld-sass-probe distances` writes the files in `latencies`. A line `group NAME` says whether the group's stall
//! must `drain`. Any other line starts with an earlier access, `GROUP/ROLE`. Each further column has a number of cycles
//! and the later accesses that came no sooner, as `ACCESS:RELIED:LONGER`: how often ptxas left just that distance, and
//! how often more. Without a role the line is about issuing, and `*` is any instruction. A `?` marks a distance that ptxas
//! seldom padded to, which may be more than is needed, and a `!` one that it padded to so often that less counts as a hazard.

use std::collections::HashMap;

use super::evidence::Evidence;
use super::floors::{Floors, Party};
use super::groups::{Role, is_matrix_product};
use crate::Class;

const ROLES: usize = Role::ALL.len();
const LONGEST_STALL: u8 = 15;
/// In Mesa's tables, the readers of one kind of result differ by no more than this.
const SPREAD: u8 = 3;
/// In Mesa's tables, the longest that a fixed-latency instruction may need its sources.
const LONGEST_READ: u8 = 3;

/// The cycles from one access to a later one.
#[derive(Clone, Copy, Default)]
pub struct Latency {
    /// So many are enough.
    pub safe: u8,
    /// Fewer are known to be too few.
    pub needed: u8,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    pub id: u16,
    pub drains: bool,
    pub stall: Latency,
    /// Whether it is known how long its results take.
    pub is_timed: bool,
}

/// See the module.
pub struct Latencies {
    pub(super) groups: HashMap<&'static str, Group>,
    /// A square table, by the earlier and the later kind.
    pub cells: Vec<Latency>,
    /// For each kind, the cycles after which no common access has to wait for it.
    pub settled: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Seen {
    later: usize,
    cycles: u8,
    is_sure: bool,
    is_proven: bool,
}

fn role_of(kind: usize) -> Role {
    Role::ALL[kind % ROLES].0
}

/// Whether a group computes registers in a fixed time.
fn is_arithmetic(group: &str, evidence: &Evidence) -> bool {
    let class = Class::of(group.split('.').next().unwrap_or(group));
    let units = [Class::Integer, Class::Multiply, Class::Half, Class::Double, Class::Uniform];
    let pooled = ["alu", "dual", "fma", "half", "double", "uniform", "CS2R"];
    let computes =
        pooled.iter().any(|start| group.starts_with(start)) || units.contains(&class) && group != "NOP";
    computes && !evidence.is_late(group)
}

/// A group's accesses in one role.
pub(super) fn kind(group: u16, role: Role) -> u16 {
    group * ROLES as u16 + role as u16
}

/// One entry of a file: an earlier access, a later one, and the cycles with their mark.
fn entries(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let lines = text.lines().filter_map(|line| line.split_once('\t'));
    lines.flat_map(|(earlier, columns)| {
        columns.split('\t').filter_map(|column| column.split_once(' ')).flat_map(move |(cycles, laters)| {
            laters.split(' ').map(move |later| (earlier, later.split(':').next().unwrap_or(later), cycles))
        })
    })
}

fn kind_of(groups: &HashMap<&str, Group>, name: &str) -> Option<usize> {
    let (group, role) = name.split_once('/').unwrap_or((name, "issue"));
    let (role, _) = Role::ALL.into_iter().find(|(_, known)| *known == role)?;
    Some(kind(groups.get(group)?.id, role).into())
}

impl Latencies {
    pub(super) fn read(text: &'static str, evidence: &Evidence) -> Option<Self> {
        let (mut groups, mut names) = (HashMap::new(), Vec::new());
        for line in text.lines().filter_map(|line| line.strip_prefix("group ")) {
            let (name, drains) = line.strip_suffix(" drain").map_or((line, false), |name| (name, true));
            groups.insert(name, Group { id: names.len() as u16, drains, ..Group::default() });
            names.push(name);
        }
        let side = names.len() * ROLES;
        let (mut rows, mut stalls) =
            (vec![Vec::new(); side], vec![Latency { safe: 1, needed: 0 }; names.len()]);
        for (earlier_name, later, cycles) in entries(text) {
            let earlier = kind_of(&groups, earlier_name)?;
            let (is_sure, is_proven) = (!cycles.ends_with('?'), cycles.ends_with('!'));
            let cycles = cycles.trim_end_matches(['?', '!']).parse().ok()?;
            // More than one stall can give is chance, unless it is proven or follows a matrix product.
            let is_for_product = is_matrix_product(earlier_name)
                && match role_of(earlier) {
                    // Where products are slow, ptxas spaces out those of one kind, and pads before a branch.
                    Role::Issue => {
                        is_sure && (later == "BRA" || earlier_name == later && evidence.is_late(later))
                    }
                    role => is_sure || role.is_write(),
                };
            let is_chance = cycles > LONGEST_STALL && !is_proven && !is_for_product;
            if later == "*" {
                stalls[earlier / ROLES] =
                    Latency { safe: cycles, needed: if is_proven { cycles } else { 0 } };
            } else if !is_chance {
                rows[earlier].push(Seen { later: kind_of(&groups, later)?, cycles, is_sure, is_proven });
            }
        }
        let mut table = Self { groups, cells: vec![Latency::default(); side * side], settled: vec![0; side] };
        let mut longest_to = vec![0; side];
        for seen in rows.iter().flatten().filter(|seen| seen.is_sure) {
            longest_to[seen.later] = seen.cycles.max(longest_to[seen.later]);
        }
        for (name, stall) in names.into_iter().zip(stalls) {
            let group = table.groups.get_mut(name)?;
            let results = &rows[usize::from(kind(group.id, Role::Write))];
            group.stall = stall;
            group.is_timed =
                !is_matrix_product(name) || results.iter().any(|seen| role_of(seen.later) == Role::Read);
            let (group, is_late) = (*group, evidence.is_late(name));
            // Issuing comes first, since the others are compared with it.
            for (role, _) in Role::ALL.into_iter().rev() {
                let earlier = usize::from(kind(group.id, role));
                match role {
                    Role::Issue => table.fill_issue(
                        earlier,
                        &rows[earlier],
                        stall.safe,
                        &longest_to,
                        name.starts_with("BAR"),
                    ),
                    _ => table.fill(earlier, &rows[earlier], is_late, is_matrix_product(name)),
                }
            }
        }
        Some(table)
    }

    /// Lengthens each latency to what ptxas is known to pad to for another chip, whose table is `text`.
    pub(super) fn allow_for(&mut self, text: &str) -> Option<()> {
        let side = self.settled.len();
        for (earlier, later, cycles) in entries(text) {
            if let Some(cycles) = cycles.strip_suffix('!')
                && let Some(earlier) = kind_of(&self.groups, earlier).filter(|&kind| role_of(kind).is_write())
                && let Some(later) = kind_of(&self.groups, later).filter(|&kind| !role_of(kind).is_write())
            {
                // Code for this chip has no room for more, and ptxas has given it a scoreboard instead.
                self.lengthen(earlier * side + later, LONGEST_STALL.min(cycles.parse().ok()?));
            }
        }
        Some(())
    }

    fn lengthen(&mut self, cell: usize, cycles: u8) {
        let earlier = cell / self.settled.len();
        if cycles > self.cells[cell].safe {
            self.cells[cell].safe = cycles;
            if role_of(earlier).is_write() {
                self.settled[earlier] = self.settled[earlier].max(cycles);
            }
        }
    }

    pub(super) fn keep_floors(&mut self, arch: u32, evidence: &Evidence) -> Option<()> {
        let (floors, side) = (Floors::read(arch)?, self.settled.len());
        // The kinds of each unit, by the file, the unit's name and whether it writes.
        let mut units = HashMap::<_, Vec<usize>>::new();
        for (&name, group) in &mut self.groups {
            group.stall.safe = group.stall.safe.max(floors.stall(name));
            let is_late = evidence.is_late(name);
            for (role, _) in Role::ALL {
                let unit = Party { group: name, role, is_late }.unit();
                if let Some(file) = role.file().filter(|_| !unit.is_empty()) {
                    units.entry((file, unit, role.is_write())).or_default().push(kind(group.id, role).into());
                }
            }
        }
        for (&(file, first, first_writes), earliers) in &units {
            for (&(other_file, second, second_writes), laters) in &units {
                if file != other_file || !first_writes && !second_writes {
                    continue;
                }
                let cycles = floors.between(file, (first, first_writes), (second, second_writes));
                for earlier in earliers {
                    for later in laters {
                        self.lengthen(earlier * side + later, cycles);
                    }
                }
            }
        }
        let convergence = kind_of(&self.groups, "BSYNC")?;
        let arithmetic = self.groups.iter().filter(|(name, _)| is_arithmetic(name, evidence));
        for earlier in
            arithmetic.map(|(_, group)| usize::from(kind(group.id, Role::Issue))).collect::<Vec<_>>()
        {
            self.lengthen(earlier * side + convergence, floors.before_convergence());
        }
        Some(())
    }

    /// Some pairs of instructions are kept apart though they share no register.
    fn fill_issue(&mut self, earlier: usize, row: &[Seen], stall: u8, longest_to: &[u8], is_barrier: bool) {
        let side = self.settled.len();
        let longest =
            row.iter().filter(|seen| seen.is_sure).map(|seen| seen.cycles).max().unwrap_or(0).max(stall);
        let cells = &mut self.cells[earlier * side..][..side];
        for later in (Role::Issue as usize..side).step_by(ROLES) {
            cells[later].safe = longest.max(longest_to[later]).min(LONGEST_STALL);
        }
        for seen in row {
            let safe = if seen.is_sure { seen.cycles } else { seen.cycles.min(cells[seen.later].safe) };
            cells[seen.later] =
                Latency { safe, needed: if seen.is_proven && is_barrier { seen.cycles } else { 0 } };
        }
    }

    /// What was not seen gets a bound from the rest of its row.
    fn fill(&mut self, earlier: usize, row: &[Seen], is_late: bool, is_product: bool) {
        let (side, role) = (self.settled.len(), role_of(earlier));
        let is_plain_read = |seen: &&Seen| {
            !(role_of(seen.later).is_write() || is_product && role_of(seen.later) == Role::Addend)
        };
        let sure = || row.iter().filter(|seen| seen.is_sure);
        let longest = sure().map(|seen| seen.cycles).max();
        let shortest_read = row.iter().filter(is_plain_read).map(|seen| seen.cycles).min();
        let bound = match (role.is_write(), is_late) {
            (true, false) if is_product => {
                shortest_read.map_or(0, |cycles| cycles + SPREAD).max(LONGEST_STALL)
            }
            // In Mesa's tables no other result takes longer.
            (true, false) => LONGEST_STALL,
            (true, true) => shortest_read.unwrap_or(0) + SPREAD,
            (false, false) if is_product => LONGEST_STALL,
            (false, _) => LONGEST_READ,
        };
        let bound =
            bound.max(longest.unwrap_or(0).min(if role.is_write() { u8::MAX } else { LONGEST_STALL }));
        // A scoreboard hides what the stalls alone would allow.
        let floor = sure()
            .filter(|seen| seen.is_proven)
            .filter(is_plain_read)
            .map(|seen| seen.cycles)
            .min()
            .filter(|_| !is_late)
            .unwrap_or(0);
        let floor = floor.min(shortest_read.unwrap_or(0));
        let cells = &mut self.cells[earlier * side..][..side];
        let conflicts =
            |&(other, _): &(Role, &str)| other.file() == role.file() && (role.is_write() || other.is_write());
        for (other, _) in Role::ALL.into_iter().filter(conflicts) {
            let needed =
                if matches!(other, Role::Addend | Role::AddendHigh) || other.is_write() { 0 } else { floor };
            for cell in cells[other as usize..].iter_mut().step_by(ROLES) {
                *cell = Latency { safe: bound, needed };
            }
        }
        let issuing = |kind: usize| kind - kind % ROLES + Role::Issue as usize;
        for seen in row {
            // Before a write, ptxas may have padded only for the rate at which it issues.
            let rate = self.cells[issuing(earlier) * side + issuing(seen.later)].safe.max(LONGEST_READ - 1);
            let is_forced = seen.is_proven
                && !is_late
                && role.is_write()
                && (!role_of(seen.later).is_write() || seen.cycles > rate);
            let cell = &mut self.cells[earlier * side + seen.later];
            cell.safe = if seen.is_sure { seen.cycles } else { seen.cycles.min(bound) };
            cell.needed = if is_forced { seen.cycles } else { cell.needed.min(seen.cycles) };
        }
        self.settled[earlier] = if role.is_write() { longest.max(shortest_read).unwrap_or(bound) } else { 0 };
    }
}
