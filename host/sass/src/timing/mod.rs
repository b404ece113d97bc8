//! What scheduling has to know of each instruction. `docs/scheduling.md` gives the sources.

mod describe;
mod evidence;
mod floors;
mod groups;
mod model;
mod operation;
mod orders;
mod queues;
mod table;

pub use groups::{Role, is_matrix_product};
pub use model::Model;
pub use operation::{Relaxation, Side};
pub use orders::Order;
pub use queues::Queue;
pub use table::{Latencies, Latency};

use crate::File;

/// One register of an instruction.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Access {
    pub file: File,
    pub number: u8,
    /// Its row and column in [`Latencies::cells`].
    pub kind: u16,
    pub is_write: bool,
    /// Whether it happens at a time that only a scoreboard tells.
    pub is_late: bool,
    /// Whether ptxas guards it only at times, so that a missing guard proves nothing.
    pub is_doubtful: bool,
    /// The place of its flag among the reuse flags.
    pub reuse: Option<u8>,
}

/// How an instruction is to be scheduled. The default is that of one that the model does not cover.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Timing {
    pub is_covered: bool,
    /// Its row and column in [`Model::orders`].
    pub operation: u16,
    /// See [`Instruction::orders_others`].
    pub orders_others: bool,
    /// It is one of tcgen05.
    pub uses_tensor_memory: bool,
    /// It is a product of a warpgroup, which uses its general registers until its batch has been waited for.
    pub is_batched: bool,
    /// It is the last product of a batch.
    pub ends_batch: bool,
    /// Of a `WARPGROUP.DEPBAR`: how many batches may remain.
    pub batch_limit: Option<u8>,
    /// The kind of its issuing.
    pub kind: u16,
    pub stall: Latency,
    /// Its stall must be 0.
    pub drains: bool,
    pub takes_write_scoreboard: bool,
    pub takes_read_scoreboard: bool,
    pub takes_waits: bool,
    /// What follows must wait for its scoreboard, though no register says so.
    pub is_awaited: bool,
    /// Nothing may be in flight when it issues.
    pub is_boundary: bool,
    /// It calls another function, or returns to one.
    pub leaves: bool,
    /// It may be a load that acquires, and then must be done at the next instruction that `ends_acquire`.
    pub may_acquire: bool,
    pub ends_acquire: bool,
    /// The memory queue has read all its sources by the time that it is done.
    pub ends_reads: bool,
    /// Whether ptxas keeps others at a distance from it for more than speed.
    pub synchronises: bool,
    pub result_queue: Queue,
    pub source_queue: Queue,
    /// The scoreboard on which a `DEPBAR` counts it.
    pub named_scoreboard: Option<u8>,
    /// Of a `DEPBAR`: the scoreboard, and how many operations may remain on it.
    pub limit: Option<(u8, u8)>,
    /// Of a `DEPBAR`: a bit for each further scoreboard that it waits for.
    pub listed_scoreboards: u8,
    /// A rough time for late results, which only steers choices.
    pub cycles: u16,
}
