//! `post-fix`: gives an edited function the end that ptxas gives its own.

use warpld_plugin::abi::{self, NewInstruction};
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
        let (code, padding) = (link.instructions(function), Body::new(link).padding());
        let has_trap = code.with_ids().skip(padding).any(|(index, instruction)| instruction.target == index);
        let nops =
            code.iter().skip(padding).filter(|instruction| instruction.mnemonic.get() == b"NOP").count();
        let missing = if link.arch().get() == b"sm_75" { 0 } else { LEAST_PADDING.saturating_sub(nops) };
        let mut lines = if has_trap { String::new() } else { "BRA 0x0 ; {stall=0}\n".into() };
        lines.extend(std::iter::repeat_n("NOP ; {stall=0}\n", missing));
        let new: Vec<NewInstruction> = link.assemble_lines(&lines)?;
        match (has_trap || nops == 0, code.len().checked_sub(1)) {
            _ if new.is_empty() => {}
            (true, Some(last)) => link.insert(function, last as u32, abi::PLACE_AFTER, &new),
            (false, Some(_)) => link.insert(function, padding as u32, abi::PLACE_BEFORE, &new),
            (_, None) => {}
        }
        Ok(())
    }
}
