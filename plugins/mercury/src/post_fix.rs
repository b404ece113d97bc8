//! `post-fix`: gives an edited function the end that ptxas gives its own.

use warpld_plugin::abi;
use warpld_plugin::{Info, Link, Pass, Result};

use crate::body::Body;

/// The hardware fetches ahead, so from sm_80 ptxas leaves at least this many instructions after the last.
const LEAST_PADDING: usize = 8;

/// PostFixForMercTargets.
pub struct PostFix;

impl Pass for PostFix {
    const INFO: Info =
        Info::for_each_function("post-fix", "Ends each edited function with a branch to itself and padding")
            .provides(&[abi::Fact::PADDED]);

    fn run(link: &Link<'_>) -> Result {
        let function = link.function();
        if link.functions()[function].flags & abi::IS_EDITED == 0 || link.why_immovable(function).is_some() {
            return Ok(());
        }
        let code = link.instructions(function);
        let padding = Body::new(link).padding();
        let has_trap = code.with_ids().skip(padding).any(|(index, instruction)| instruction.target == index);
        let nops =
            code.iter().skip(padding).filter(|instruction| instruction.mnemonic.get() == b"NOP").count();

        let mut lines = String::new();
        if !has_trap {
            // Addresses count from the first new instruction, so this branches to itself.
            lines += "BRA 0x0 ; {stall=0}\n";
        }
        if link.arch().get() != b"sm_75" {
            lines += &"NOP ; {stall=0}\n".repeat(LEAST_PADDING.saturating_sub(nops));
        }
        let new = link.assemble_lines(&lines)?;
        if new.is_empty() || code.is_empty() {
            return Ok(());
        }
        if !has_trap && nops != 0 {
            // The branch must come before the `NOP`s that are there.
            link.insert(function, padding as u32, abi::PLACE_BEFORE, &new);
        } else {
            link.insert(function, code.len() as u32 - 1, abi::PLACE_AFTER, &new);
        }
        Ok(())
    }
}
