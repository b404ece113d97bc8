//! What the phases are about to decide, and what they have worked out.

use warpld_plugin::abi::{self, Bytes, NO_OFFSET};

use super::{Answer, View, raw};
use crate::link::layout::shared::{self, Placed};
use crate::link::layout::{Placement, variables};
use crate::link::{Stage, prune, resolve};
use crate::model::Role;
use crate::output;
use crate::plugin::codes;

impl<'v> View<'v, '_> {
    pub fn definitions(&self) -> Answer<&[u32]> {
        let decision =
            self.only_at(Stage::Loaded, "the choice of definitions", Some(&self.decisions.resolve))?;
        let preview = || resolve::preview(self.loaded, decision).into_iter().map(raw).collect();
        Ok(self.tables.definitions.get_or_init(preview))
    }

    pub fn fates(&self) -> Answer<&[u32]> {
        let link =
            self.only_at(Stage::Resolved, "the fates of symbols", self.results.resolved(self.loaded))?;
        let preview = || self.decisions.prune.preview(&link).into_iter().map(codes::fate).collect();
        Ok(self.tables.fates.get_or_init(preview))
    }

    pub fn looked_up(&self) -> Answer<Vec<u32>> {
        let link =
            self.since(Stage::Resolved, "what is looked up by name", self.results.resolved(self.loaded))?;
        Ok(prune::looked_up(&link).into_iter().map(|id| id.raw()).collect())
    }

    pub fn why_inseparable(&self, code: u32) -> Answer<String> {
        let area = codes::area_of(code).ok_or_else(|| format!("named the unknown area {code}"))?;
        Ok(variables::check_separable(&self.loaded.program, area).err().unwrap_or_default())
    }

    pub fn function_order(&self) -> Answer<Vec<u32>> {
        self.since(Stage::Pruned, "the order of functions", self.results.live)?;
        Ok(self.live_functions().iter().map(|id| id.raw()).collect())
    }

    pub fn placements(&self) -> Answer<&[abi::Placement]> {
        let link =
            self.only_at(Stage::Resources, "the places of variables", self.results.pruned(self.loaded))?;
        let row = |Placement { symbol, area, size, align, offset }| abi::Placement {
            symbol: symbol.raw(),
            area: codes::area(area),
            size,
            align,
            offset,
        };
        Ok(self
            .tables
            .placements
            .get_or_init(|| self.decisions.layout.preview(&link).into_iter().map(row).collect()))
    }

    pub fn kernels(&self) -> Answer<&[abi::Kernel]> {
        let results = self.results.live.zip(self.results.resources);
        let (live, resources) = self.since(Stage::Resources, "the kernels' resources", results)?;
        let reserved = self.loaded.options.arch.reserved_shared();
        let shared = |kernel| match self.results.layout {
            Some(layout) => {
                layout.size(Role::KernelShared(kernel)).map_or(0, |size| size.saturating_sub(reserved))
            }
            None => NO_OFFSET,
        };
        let rows = live.kernels.iter().zip(&resources.kernels).map(|(&kernel, needs)| abi::Kernel {
            function: kernel.raw(),
            registers: needs.registers,
            barriers: needs.barriers,
            stack: needs.stack,
            shared: shared(kernel),
        });
        Ok(self.tables.kernels.get_or_init(|| rows.collect()))
    }

    fn shared(&self) -> Answer<&[Placed]> {
        let link = self.since(Stage::Resources, "the shared variables", self.results.pruned(self.loaded))?;
        Ok(self.tables.shared.get_or_init(|| shared::preview(&link, &self.decisions.layout)))
    }

    pub fn shared_variables(&self) -> Answer<&[abi::SharedVariable]> {
        let rows = self.shared()?.iter().map(|placed| abi::SharedVariable {
            symbol: placed.variable.symbol.raw(),
            size: placed.variable.size,
            align: placed.variable.align,
            offset: placed.offset,
        });
        Ok(self.tables.shared_variables.get_or_init(|| rows.collect()))
    }

    pub fn shared_users(&self, row: u32) -> Answer<Vec<u32>> {
        let shared = self.shared()?;
        let placed = shared
            .get(row as usize)
            .ok_or_else(|| format!("named shared variable {row}, but there are only {}", shared.len()))?;
        Ok(placed.kernels.iter().collect())
    }

    pub fn output_sections(&self) -> Answer<&[abi::OutputSection<'v>]> {
        let (loaded, layout) =
            (self.loaded, self.since(Stage::LaidOut, "the output's sections", self.results.layout)?);
        let rows = layout.sections.iter().map(|section| abi::OutputSection {
            name: Bytes::new(loaded.storage.keep(output::section_name(&loaded.program, section.role)).data),
            kind: codes::section_kind(section.role),
            function: raw(section.role.owner()),
            size: section.size,
            align: section.align,
        });
        Ok(self.tables.output_sections.get_or_init(|| rows.collect()))
    }

    pub fn image(&self) -> Answer<&[u8]> {
        let outputs = self.since(Stage::Final, "the cubin", self.outputs)?;
        Ok(self.tables.image.get_or_init(|| outputs.image()))
    }
}
