//! The call graph of a finished cubin. It keeps all its rows, and gains those of new calls and new functions.

use cubin::Result;
use cubin::callgraph::{self, Part};
use cubin::elf::SectionType;
use foldhash::HashSet;

use super::Writer;

impl Writer<'_, '_> {
    pub(super) fn update_call_graph(&mut self) -> Result<()> {
        let (link, program) = (self.link, &self.link.program);
        let table =
            self.new.sections.iter().position(|section| section.header.kind == SectionType::CALLGRAPH);
        let Some(table) = table.filter(|_| self.raises_needs || program.modules.len() > 1) else {
            return Ok(());
        };
        let mut rows = Vec::new();
        callgraph::read(&self.new.sections[table].contents, |part, row| {
            rows.push((part, row));
            Ok(())
        })?;
        let old_count = rows.len();
        let mut known: HashSet<_> =
            rows.iter().filter(|(part, _)| *part == Part::Calls).map(|&(_, row)| row).collect();
        for id in self.functions() {
            let (function, symbol) = (&program.functions[id], program.function_symbol(id));
            let subject = self.symbol_index(function.symbol)?;
            for &callee in &function.calls {
                let row = [subject, self.symbol_index(callee)?];
                if known.insert(row) {
                    rows.push((Part::Calls, row));
                }
            }
            if !link.is_added(id) {
                continue;
            }
            for &used in &function.address_uses {
                rows.push((Part::AddressUses, [subject, self.symbol_index(used)?]));
            }
            if let Some(prototype) = symbol.address_taken_as {
                rows.push((Part::AddressTaken, [subject, self.new.add_string(link.names.text(prototype))]));
            }
            for &prototype in &function.indirect_calls {
                rows.push((Part::IndirectCalls, [subject, self.new.add_string(link.names.text(prototype))]));
            }
        }
        if rows.len() == old_count {
            return Ok(());
        }
        let mut bytes = Vec::new();
        for part in Part::ALL {
            callgraph::write(&mut bytes, part.heading());
            for &(_, row) in rows.iter().filter(|&&(own, _)| own == part) {
                callgraph::write(&mut bytes, row);
            }
        }
        self.new.sections[table].contents = bytes.into();
        Ok(())
    }
}
