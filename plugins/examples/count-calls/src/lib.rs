//! Counts how often each function runs: each thread that enters one adds 1 to its element of a device array.
//!
//! A program that wants to read the counts defines `__device__ unsigned warpld_calls[N]` itself.

use warpld_plugin::abi::{self, Descriptor};
use warpld_plugin::{Info, Link, Pass, Result};

const ARRAY: &str = "warpld_calls";
const ELEMENT_SIZE: u64 = 4;
const ELEMENT: Descriptor<'static> =
    Descriptor::new("element", abi::SEVERITY_INFO, "Says which element of the array counts a function.");
const SKIPPED: Descriptor<'static> = Descriptor::new(
    "skipped",
    abi::SEVERITY_WARNING,
    "Code cannot be inserted into this function, so it is not counted.",
);

struct Array;

impl Pass for Array {
    const INFO: Info = Info::new(
        "count-calls-array",
        "Defines the array of counts, unless the program does",
        abi::STAGE_LOADED,
    );

    fn run(link: &Link<'_>) -> Result {
        if link.find_symbol(ARRAY).is_none_or(|symbol| link.symbols()[symbol].flags & abi::IS_DEFINED == 0) {
            link.add_data(
                ARRAY,
                abi::SPACE_GLOBAL,
                ELEMENT_SIZE * link.functions().len().max(1) as u64,
                ELEMENT_SIZE,
                &[],
            );
        }
        Ok(())
    }
}

struct CountCalls;

impl Pass for CountCalls {
    const INFO: Info =
        Info::new("count-calls", "Counts the threads that enter each function", abi::STAGE_CODE)
            .emits(&[ELEMENT, SKIPPED]);

    fn run(link: &Link<'_>) -> Result {
        let array =
            link.find_symbol(ARRAY).ok_or("nothing defines warpld_calls; add the pass count-calls-array")?;
        let live: Vec<_> =
            link.functions().with_ids().filter(|(_, function)| function.flags & abi::IS_LIVE != 0).collect();
        if link.symbols()[array].size < ELEMENT_SIZE * live.len() as u64 {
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
        for (element, (id, function)) in (0..).zip(live) {
            if let Some(why) = link.why_immovable(id) {
                link.emit(SKIPPED, format!("'{}' is not counted: {why}", function.name));
                continue;
            }
            let offset = element * ELEMENT_SIZE as i64;
            code[0] = code[0].relocated(abi::RELOCATION_LOW, array, offset);
            code[1] = code[1].relocated(abi::RELOCATION_HIGH, array, offset);
            link.insert(id, 0, abi::PLACE_ENTRY, &code);
            link.emit(ELEMENT, format!("{ARRAY}[{element}] counts '{}'", function.name));
        }
        Ok(())
    }
}

warpld_plugin::export!(Array, CountCalls);
