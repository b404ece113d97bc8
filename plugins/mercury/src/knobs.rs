//! The knobs. They have the names of NVIDIA's, and the closest meaning that a linker can give them.

use warpld_plugin::Link;
use warpld_plugin::abi::{self, Setting};

pub type Knob = Setting<'static>;

const fn knob(name: &'static str, default: bool, help: &'static str) -> Knob {
    Setting::new(name, abi::TYPE_BOOL, help).or(if default { "true" } else { "false" })
}

pub const ASSUME_PORTABILITY: Knob =
    knob("MercuryAssumePTXPortability", false, "Do not count on any operations finishing in order");
pub const BACKEDGE_DEPBAR: Knob =
    knob("MercuryInsertBackedgeDepbar", false, "Wait for all results at the branch that closes a loop");
pub const COMPACTED_ASSUMES: Knob =
    knob("MercuryCompactedAssumes", true, "Record only the blocks that start with results in flight");
pub const CONSUME_ASSUMES: Knob =
    knob("MercuryConsumeAssumes", true, "Keep read scoreboards off those that are recorded as in flight");
pub const CROSS_BLOCK: Knob = knob(
    "AdvancedSBCrossBlockMercuryAssume",
    false,
    "Unproven: count on guards and on the order of queues across blocks, which ptxas does not",
);
pub const DUMP_BINARY: Knob = knob("MercuryDumpInstsAsBinary", false, "Print each instruction's bits");
pub const DUMP_COUNTS: Knob = knob("DumpMercOpCounts", false, "Print how often each mnemonic occurs");
pub const ENCODE_DECODE: Knob =
    knob("MercuryEncodeDecode", false, "Print and assemble each instruction, and compare the bits");
pub const FORCE_CLASS: Knob =
    knob("MercuryForceISAClass", false, "Give every reader of a result the latency of the slowest");
pub const FORCE_TCGEN05: Knob = knob(
    "MercuryForceUnknownTcgen05Attr",
    false,
    "Leave nothing in flight around the instructions of tcgen05",
);
pub const GENERATE: Knob =
    knob("MercuryGenSassUCode", true, "If false, put the input's control fields back, for a dry run");
pub const INSERT_ASSUMES: Knob = knob(
    "MercuryInsertAssumes",
    true,
    "Record the scoreboards that are in flight at the start of each block",
);
pub const MERGE_PROLOGUE: Knob =
    knob("MercuryMergePrologueBlocks", true, "Let results stay in flight past the end of the first block");
pub const MULTI_READS: Knob = knob(
    "MercuryTrackMultiReadsWarLatency",
    true,
    "Let one reader's scoreboard stand for the earlier readers that it covers",
);
pub const NON_LIVE_IN: Knob = knob(
    "MercuryDepStagePreferNonLiveinPSB",
    true,
    "Avoid the scoreboards that are in flight when a block starts",
);
pub const PRESUME_WAIT: Knob =
    knob("MercuryPresumeXblockWaitBeneficial", false, "Wait for all results before a loop is entered");
pub const SELF_LOOP: Knob = knob(
    "MercuryIssueDelayWBStallSelfLoop",
    false,
    "In a loop of one block, stall at the branch until all results are written",
);
pub const STATISTICS: Knob =
    knob("MercuryConverterStats", false, "Print stalls, waits and modelled cycles, before and after");
pub const TEPID_AWARE: Knob =
    knob("MercuryTepidAwareSb", true, "Share scoreboards by modelled time, and not in turn");
pub const WORKER_FILES: Knob =
    knob("MercuryEncodeNewWorkerFiles", false, "Write each function to a text file of its own");
pub const XBLOCK_WAIT: Knob =
    knob("MercuryInsertXblockWait", false, "Wait for all results at the end of each block");

/// These choose among instructions, which ptxas has done by the time of a link.
pub const REFUSED: [Knob; 2] = [
    Setting::new(
        "MercuryUseActiveThreadCollectiveInsts",
        abi::TYPE_BOOL,
        "Refused: it concerns instruction selection",
    ),
    Setting::new(
        "MercuryDisableLegalizationOfTexToURBound",
        abi::TYPE_BOOL,
        "Refused: it concerns instruction selection",
    ),
];

pub fn value(link: &Link<'_>, knob: Knob) -> Option<bool> {
    link.knob(str::from_utf8(knob.name.get()).ok()?).as_bool()
}

pub fn is_on(link: &Link<'_>, knob: Knob) -> bool {
    value(link, knob) == Some(true)
}
