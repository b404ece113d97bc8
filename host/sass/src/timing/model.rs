//! Puts the model of one architecture together from the built-in data.

use std::sync::OnceLock;

use super::evidence::Evidence;
use super::orders::{self, Order};
use super::table::Latencies;
use crate::isa::OLD_NAME_OF_110;

/// What has been measured for one architecture.
struct Data {
    /// The architectures for which ptxas schedules alike.
    numbers: &'static [u32],
    /// The other chips that can load their code.
    successors: &'static [u32],
    distances: &'static str,
    evidence: &'static str,
}

macro_rules! data {
    ($name:literal, $numbers:expr, $successors:expr) => {
        Data {
            numbers: &$numbers,
            successors: &$successors,
            distances: include_str!(concat!("../../latencies/", $name, ".txt")),
            evidence: include_str!(concat!("../../evidence/", $name, ".txt")),
        }
    };
}

/// By their first letters, the groups that have scoreboards in some of NVIDIA's libraries, though ptxas gives them none.
fn scoreboarded_elsewhere(arch: u32) -> &'static [&'static str] {
    match arch {
        75 => &["half", "HADD2", "HMUL2"],
        110 => &["HMMA", "IMMA"],
        _ => &[],
    }
}

const DATA: [Data; 12] = [
    data!("75", [75], []),
    data!("80", [80], [86, 87, 88, 89]),
    data!("86", [86], [87, 88, 89]),
    data!("87", [87], []),
    data!("88", [88], []),
    data!("89", [89], []),
    data!("90", [90], []),
    data!("100", [100], [103, 107]),
    data!("103", [103], [107]),
    data!("107", [107], []),
    data!("110", [110, OLD_NAME_OF_110], []),
    data!("120", [120, 121], []),
];

/// All that is known of the timing of one architecture's code, on every chip that may run it.
pub struct Model {
    pub(super) evidence: Evidence,
    #[allow(missing_docs)]
    pub latencies: Latencies,
    /// A square table, by the earlier and the later [`Timing::operation`](super::Timing::operation).
    pub orders: Vec<Order>,
}

impl Model {
    /// That of `sm_NUMBER`, if there is one. It is read on first use.
    pub fn of(number: u32) -> Option<&'static Self> {
        static READ: [OnceLock<Model>; DATA.len()] = [const { OnceLock::new() }; DATA.len()];
        let place = DATA.iter().position(|data| data.numbers.contains(&number))?;
        Some(
            READ[place]
                .get_or_init(|| Self::read(&DATA[place]).expect("the built-in tables are well formed")),
        )
    }

    fn read(data: &Data) -> Option<Self> {
        let successors = || DATA.iter().filter(|other| data.successors.contains(&other.numbers[0]));
        let elsewhere = scoreboarded_elsewhere(data.numbers[0]);
        let evidence = Evidence::read(data.evidence, successors().map(|other| other.evidence), elsewhere)?;
        let mut latencies = Latencies::read(data.distances, &evidence)?;
        for successor in successors() {
            latencies.allow_for(successor.distances)?;
        }
        latencies.keep_floors(data.numbers[0], &evidence)?;
        Some(Self { orders: orders::table(&evidence)?, evidence, latencies })
    }
}
