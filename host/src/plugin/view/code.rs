//! The functions' instructions, their flow and their timing.

use std::ops::Range;
use std::sync::{OnceLock, PoisonError};

use cubin::debug::source;
use sass::dependence::Dependence;
use sass::timing::Model;
use warpld_plugin::abi::{self, Bytes, Word};

use super::{Answer, View};
use crate::base::diagnostics::text;
use crate::edit::code::{BlockNumbers, Dependences, Hooks, Obstacle, free_registers};
use crate::link::Stage;
use crate::link::explain::is_in_toolkit;
use crate::model::{self, Code};
use crate::plugin::cache::{Analyses, Cache};
use crate::plugin::decoded;
use crate::plugin::timed::{self, Timed};

impl<'v, 'a> View<'v, 'a> {
    pub fn isa(&self) -> Answer<&'static sass::Isa> {
        model::isa(self.loaded.options.arch.number)
            .map_err(|why| format!("asked about instructions, but {why}"))
    }

    pub fn code(&self, function: u32) -> Answer<Code<'v, 'a>> {
        Ok(Code::new(&self.loaded.program, self.function_id(function)?, self.isa()?))
    }

    fn bits(&self, function: u32) -> Answer<impl Iterator<Item = u128>> {
        Ok(sass::words(self.loaded.program.code_of(self.function_id(function)?).contents))
    }

    pub fn words(&self, function: u32) -> Answer<Vec<Word>> {
        Ok(self.bits(function)?.map(Word::from).collect())
    }

    pub fn controls(&self, function: u32) -> Answer<Vec<abi::Control>> {
        Ok(self.bits(function)?.map(decoded::control).collect())
    }

    fn cache(&self) -> &'v Cache {
        self.cache.expect("only passes ask about flow and timing")
    }

    fn analyses(&self, function: u32) -> Answer<&'v Analyses> {
        let cache = self.since(Stage::Code, "a function's flow or timing", self.cache)?;
        Ok(&cache.functions[self.function_id(function)?])
    }

    /// Empty if the code can be moved.
    pub fn why_immovable(&self, function: u32) -> Answer<String> {
        let Err(why) = self.code(function)?.addresses() else { return Ok(String::new()) };
        if let Ok(analyses) = self.analyses(function) {
            analyses.why_immovable.get_or_init(|| why.clone());
        }
        Ok(why)
    }

    pub fn blocks(&self, function: u32) -> Answer<&'v [sass::Block]> {
        let (analyses, id, isa) = (self.analyses(function)?, self.function_id(function)?, self.isa()?);
        Ok(analyses.blocks.get_or_init(|| Code::new(&self.loaded.program, id, isa).graph().blocks))
    }

    /// The inner error says why no instruction of the function can move.
    fn dependences(&self, function: u32, highest_index: u32) -> Answer<Result<Dependences<'v>, String>> {
        let (analyses, id, isa) = (self.analyses(function)?, self.function_id(function)?, self.isa()?);
        let program = &self.loaded.program;
        let (code, name) = (program.code_of(id).contents, program.function_symbol(id).text());
        if highest_index as usize >= sass::words(code).len() {
            return Err(format!("named instruction {highest_index}, which '{name}' does not have"));
        }
        let blocks = self.blocks(function)?;
        Ok(
            match analyses
                .block_numbers
                .get_or_init(|| BlockNumbers::of(&Code::new(program, id, isa), blocks))
            {
                Ok(blocks) => Ok(Dependences { isa, code, blocks }),
                Err(why) => Err(format!("no instruction of '{name}' can move, since {why}")),
            },
        )
    }

    /// What keeps instruction `index` from getting the index `to`, each with a sentence.
    pub fn obstacles(&self, function: u32, index: u32, to: u32) -> Answer<Vec<(Obstacle, String)>> {
        let (dependences, index, to) =
            (self.dependences(function, index.max(to))?, index as usize, to as usize);
        Ok(match dependences {
            Ok(dependences) => {
                let obstacles = dependences.obstacles(index, to);
                obstacles.map(|obstacle| (obstacle, dependences.describe(index, obstacle))).collect()
            }
            Err(_) if index == to => Vec::new(),
            Err(why) => {
                let instruction = if to < index { index - 1 } else { index + 1 };
                vec![(Obstacle { instruction, dependence: Dependence::Unknown }, why)]
            }
        })
    }

    /// The indices that an instruction may get.
    pub fn places(&self, function: u32, index: u32) -> Answer<Range<usize>> {
        let (dependences, index) = (self.dependences(function, index)?, index as usize);
        Ok(dependences.map_or(index..index + 1, |dependences| dependences.places(index)))
    }

    pub fn modelled_cycles(&self, function: u32) -> Answer<u64> {
        Ok(warpld_plugin::modelled_cycles(&self.timed(function)?.timings, &self.controls(function)?))
    }

    fn model(&self) -> Answer<&'static Model> {
        let number = self.loaded.options.arch.number;
        Model::of(number).ok_or_else(|| format!("asked about timing, but warpld has no model of sm_{number}"))
    }

    pub(in crate::plugin) fn timed(&self, function: u32) -> Answer<&'v Timed> {
        self.timed_in(function, &self.analyses(function)?.timed)
    }

    /// The rows of all functions take much memory, so new ones go to `own` if no later pass is going to ask for them.
    pub(in crate::plugin) fn timed_or_lent<'o>(
        &'o self,
        function: u32,
        own: &'o OnceLock<Timed>,
    ) -> Answer<&'o Timed> {
        let cached = &self.analyses(function)?.timed;
        let is_for_one_call = self.cache().serves_last_pass && cached.get().is_none();
        self.timed_in(function, if is_for_one_call { own } else { cached })
    }

    fn timed_in<'o>(&self, function: u32, place: &'o OnceLock<Timed>) -> Answer<&'o Timed> {
        let (analyses, id) = (self.analyses(function)?, self.function_id(function)?);
        let (isa, model) = (self.isa()?, self.model()?);
        let words = sass::words(self.loaded.program.code_of(id).contents);
        Ok(place.get_or_init(|| timed::describe(model, isa, words, analyses.outdated.as_ref())))
    }

    fn model_tables(&self) -> Answer<&'static timed::Tables> {
        let model = self.model()?;
        Ok(self.cache().tables.get_or_init(|| timed::Tables::of(model)))
    }

    pub fn latencies(&self) -> Answer<&[abi::Latency]> {
        Ok(&self.model_tables()?.latencies)
    }

    pub fn orders(&self) -> Answer<&[abi::Order]> {
        Ok(&self.model_tables()?.orders)
    }

    pub fn origins(&self, function: u32) -> Answer<Vec<u32>> {
        let origins = self.ledger.origins(self.function_id(function)?, self.bits(function)?.count());
        Ok(origins.into_iter().map(|origin| origin.unwrap_or(abi::NONE)).collect())
    }

    pub fn free_registers(&self, function: u32) -> Answer<Vec<abi::Registers>> {
        let link = self.only_at(Stage::Code, "free registers", self.results.pruned(self.loaded))?;
        Ok(free_registers(&link, &self.code(function)?).into_iter().map(decoded::to_abi).collect())
    }

    pub fn spare_registers(&self) -> Answer<abi::Registers> {
        let link = self.only_at(Stage::Code, "spare registers", self.results.pruned(self.loaded))?;
        let isa = self.isa()?;
        Ok(*self.tables.spare_registers.get_or_init(|| decoded::to_abi(Hooks::spare_registers(&link, isa))))
    }

    fn source_frames(&self, function: u32, offset: u64) -> Answer<Vec<source::Frame<'_>>> {
        let (program, id) = (&self.loaded.program, self.function_id(function)?);
        let module = program.function_symbol(id).module;
        let maps =
            self.tables.sources.get_or_init(|| program.modules.iter().map(|_| OnceLock::new()).collect());
        Ok(maps[module]
            .get_or_init(|| program.source_map(module))
            .frames(source::address(id.index(), offset)))
    }

    pub fn locate(&self, function: u32, offset: u64) -> Answer<String> {
        let frames = self.source_frames(function, offset)?;
        Ok(frames
            .first()
            .map(|frame| format!("{}:{}", text(&frame.file.path), frame.line))
            .unwrap_or_default())
    }

    pub fn frames(&self, function: u32, offset: u64) -> Answer<Vec<abi::SourceFrame<'_>>> {
        let mut rows = Vec::new();
        let mut toolkit_files = self.tables.toolkit_files.lock().unwrap_or_else(PoisonError::into_inner);
        for frame in self.source_frames(function, offset)? {
            let is_in_toolkit =
                *toolkit_files.entry(frame.file.path.clone()).or_insert_with(|| is_in_toolkit(&frame));
            rows.push(abi::SourceFrame {
                file: Bytes::new(&frame.file.path),
                inlined: frame.inlined.map_or(Bytes::EMPTY, Bytes::new),
                line: frame.line,
                is_in_toolkit: is_in_toolkit.into(),
            });
        }
        Ok(rows)
    }
}
