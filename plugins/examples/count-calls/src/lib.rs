//! Counts how often each function runs: each thread that enters one adds 1 to its element of a device array.
//!
//! A program that wants to read the counts defines `__device__ unsigned warpld_calls[N]` itself.

use warpld_plugin::abi::Descriptor;
use warpld_plugin::{Info, Link, Pass, Place, Result, Severity, Space, Stage};

const ARRAY: &str = "warpld_calls";
const ELEMENT_SIZE: u64 = 4;
const ELEMENT: Descriptor<'static> =
    Descriptor::of(Severity::Info, "element", "Says which element of the array counts a function.");
const SKIPPED: Descriptor<'static> = Descriptor::of(
    Severity::Warning,
    "skipped",
    "Code cannot be inserted into this function, so it is not counted.",
);

struct Array;

impl Pass for Array {
    const INFO: Info =
        Info::at(Stage::Loaded, "count-calls-array", "Defines the array of counts, unless the program does");

    fn run(link: &Link<'_>) -> Result {
        if !link.symbol_named(ARRAY).is_some_and(|symbol| symbol.is_defined()) {
            let size = ELEMENT_SIZE * link.all_functions().count().max(1) as u64;
            link.add_variable(ARRAY, Space::Global, size, ELEMENT_SIZE, &[]);
        }
        Ok(())
    }
}

struct CountCalls;

impl Pass for CountCalls {
    const INFO: Info = Info::at(Stage::Code, "count-calls", "Counts the threads that enter each function")
        .emits(&[ELEMENT, SKIPPED]);

    fn run(link: &Link<'_>) -> Result {
        let array =
            link.symbol_named(ARRAY).ok_or("nothing defines warpld_calls; add the pass count-calls-array")?;
        let live: Vec<_> = link.live_functions().collect();
        if array.size() < ELEMENT_SIZE * live.len() as u64 {
            return Err(format!("{ARRAY} needs {} elements", live.len()).into());
        }
        // A call may change R0, UR4 and UR5, and passes nothing in them. The NOP waits until R0 has been read.
        let code = |reduction| {
            link.assemble_lines(&format!(
                "UMOV UR4, 0x0
                 UMOV UR5, 0x0
                 MOV R0, 0x1
                 {reduction}.E.ADD.STRONG.GPU [RZ.U32+UR4], R0 ; {{stall=4 read=5}}
                 NOP ; {{stall=2 wait=5}}"
            ))
        };
        let mut code = code("REDG").or_else(|_| code("RED"))?;
        for (element, function) in (0..).zip(live) {
            if let Some(why) = function.why_immovable() {
                link.emit(SKIPPED, format!("'{function}' is not counted: {why}"));
                continue;
            }
            let offset = element * ELEMENT_SIZE as i64;
            code[0] = code[0].with_low_address(array, offset);
            code[1] = code[1].with_high_address(array, offset);
            function.insert(0, Place::Entry, &code);
            link.emit(ELEMENT, format!("{ARRAY}[{element}] counts '{function}'"));
        }
        Ok(())
    }
}

warpld_plugin::export!(Array, CountCalls);
