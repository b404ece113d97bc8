//! `racecheck`: races in shared memory. `runtime/racecheck.cu` has the method.

use warpld_plugin::{Info, Link, Pass, Result, Space, Stage};

use crate::events::Event;
use crate::filter::Filter;
use crate::tool::{self, Tool};

const RUNTIME: &str = "racecheck.ptx";

/// The pass of the built-in pipeline of the same name.
pub struct Racecheck;

impl Pass for Racecheck {
    // A function that is left out could hold a barrier, so there is no filter.
    const INFO: Info = tool::info("racecheck", "Has the program report races in shared memory").options(&[]);

    fn run(link: &Link<'_>) -> Result {
        let hooks = vec![
            (Event::Kernel, "warpld_racecheck_start"),
            (Event::ThreadExit, "warpld_racecheck_exit"),
            (Event::Access(Space::Shared), "warpld_racecheck_access"),
            (Event::Access(Space::Generic), "warpld_racecheck_access"),
            (Event::LibraryCall, "warpld_racecheck_call"),
            (Event::Barrier, "warpld_racecheck_barrier"),
        ];
        Tool {
            name: "warpld_racecheck",
            files: vec![RUNTIME.into()],
            hooks,
            mnemonics: Vec::new(),
            filter: Filter::default(),
        }
        .run(link)?;
        if link.this_stage() == Stage::Loaded {
            link.add_input_bytes(
                RUNTIME,
                include_bytes!("../runtime/racecheck.ptx"),
                Some(tool::MOST_REGISTERS),
            );
            link.add_host_code("racecheck.cu", include_bytes!("../runtime/racecheck.cu"));
        }
        Ok(())
    }
}
