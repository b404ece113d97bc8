//! The latencies of an architecture, from the distances that ptxas was seen to leave.
//!
//! `warpld-sass-probe distances` writes the files in `latencies`. A line `group NAME` says whether ptxas gives the
//! group a `write` or `read` scoreboard, whether only some releases do (`doubtful`), and whether it must `drain`.
//! Any other line starts with an earlier access,
//! `GROUP/ROLE`. Each further column has a number of cycles and the later accesses that came no sooner. Without a role
//! the line is about issuing, and `*` is any instruction. A `?` marks a distance that ptxas seldom padded to, which may be
//! more than is needed, and a `!` one that it padded to so often that less counts as a hazard.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::groups::{Role, is_matrix_product};
use crate::isa::OLD_NAME_OF_110;

macro_rules! files {
    ($($name:literal: $numbers:expr),*) => { [$((&$numbers, include_str!(concat!("../../latencies/", $name, ".txt")))),*] };
}

/// Each file, with the architectures for which ptxas schedules alike.
const FILES: [(&[u32], &str); 12] = files!(
    "75": [75], "80": [80], "86": [86], "87": [87], "88": [88], "89": [89], "90": [90], "100": [100], "103": [103], "107": [107],
    "110": [110, OLD_NAME_OF_110], "120": [120, 121]
);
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
    pub has_write_scoreboard: bool,
    pub has_read_scoreboard: bool,
    pub is_doubtful: bool,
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

/// A group's accesses in one role.
pub(super) fn kind(group: u16, role: Role) -> u16 {
    group * ROLES as u16 + role as u16
}

impl Latencies {
    /// Those of `sm_NUMBER`, if they are known. They are read on first use.
    pub fn of(number: u32) -> Option<&'static Self> {
        static READ: [OnceLock<Latencies>; FILES.len()] = [const { OnceLock::new() }; FILES.len()];
        let place = FILES.iter().position(|(numbers, _)| numbers.contains(&number))?;
        Some(
            READ[place]
                .get_or_init(|| Self::read(FILES[place].1).expect("the built-in table is well formed")),
        )
    }

    fn read(text: &'static str) -> Option<Self> {
        let (mut groups, mut names) = (HashMap::new(), Vec::new());
        for line in text.lines().filter_map(|line| line.strip_prefix("group ")) {
            let (name, has) =
                (line.split(' ').next()?, |mark| line.split(' ').skip(1).any(|word| word == mark));
            let (id, has_write_scoreboard) = (names.len() as u16, has("write"));
            let group = Group {
                id,
                has_write_scoreboard,
                has_read_scoreboard: has("read"),
                drains: has("drain"),
                is_doubtful: has("doubtful"),
                ..Group::default()
            };
            groups.insert(name, group);
            names.push(name);
        }
        let side = names.len() * ROLES;
        let kind_of = |name: &str| {
            let (group, role) = name.split_once('/').unwrap_or((name, "issue"));
            Some(usize::from(kind(
                groups.get(group)?.id,
                Role::ALL.iter().find(|(_, known)| *known == role)?.0,
            )))
        };
        let (mut rows, mut stalls) =
            (vec![Vec::new(); side], vec![Latency { safe: 1, needed: 0 }; names.len()]);
        for line in text.lines().filter(|line| !line.starts_with("group ")) {
            let mut columns = line.split('\t');
            let earlier = kind_of(columns.next()?)?;
            for (cycles, later) in columns.filter_map(|column| column.split_once(' ')) {
                let (is_sure, is_proven) = (!cycles.ends_with('?'), cycles.ends_with('!'));
                let cycles = cycles.trim_end_matches(['?', '!']).parse().ok()?;
                for name in later.split(' ') {
                    match name {
                        "*" => {
                            stalls[earlier / ROLES] =
                                Latency { safe: cycles, needed: if is_proven { cycles } else { 0 } }
                        }
                        // More than one stall can give is chance, unless it is proven or follows a matrix product.
                        _ if cycles > LONGEST_STALL
                            && !is_proven
                            && !(role_of(earlier).is_write() && is_matrix_product(line)) => {}
                        _ => rows[earlier].push(Seen { later: kind_of(name)?, cycles, is_sure, is_proven }),
                    }
                }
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
            let group = *group;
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
                    _ => table.fill(
                        earlier,
                        &rows[earlier],
                        group.has_write_scoreboard,
                        is_matrix_product(name),
                    ),
                }
            }
        }
        Some(table)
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
        let bound = bound.max(longest.unwrap_or(0));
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
            cells[other as usize..]
                .iter_mut()
                .step_by(ROLES)
                .for_each(|cell| *cell = Latency { safe: bound, needed });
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
            cell.safe = seen.cycles.min(bound);
            cell.needed = if is_forced { seen.cycles } else { cell.needed.min(seen.cycles) };
        }
        self.settled[earlier] = if role.is_write() { longest.max(shortest_read).unwrap_or(bound) } else { 0 };
    }
}
