//! Functions as text, with the labels and names that nvdisasm gives them.

use std::fmt::Write;

use cubin::debug::source::{self, SourceMap};
use cubin::elf::Relocation;
use cubin::offsets;
use cubin::reloc::{Action, RelocationType};
use foldhash::HashMap;
use sass::form::Kind;
use sass::{Flow, Instruction, Isa, Names, SIZE};

use crate::base::diagnostics::{printable, text};
use crate::base::workers::Workers;
use crate::input::listing::Statement;
use crate::model::{Code, FunctionId, Program, SymbolId, SymbolKind, offset_of};

/// What is printed beside each instruction.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Details {
    /// Show every bit, so that `warpld asm` can take the listing back
    #[arg(long)]
    pub exact: bool,
    /// Whether labels are named as in an exact listing, even if this is none.
    #[arg(skip)]
    pub has_exact_labels: bool,
    /// Show each instruction's stall, scoreboards and waits
    #[arg(long)]
    pub control: bool,
    /// Show each instruction's bits
    #[arg(long)]
    pub hex: bool,
    /// Show the registers that each instruction reads and writes
    #[arg(long)]
    pub registers: bool,
    /// Show the source line that the code comes from
    #[arg(long, short = 'g')]
    pub lines: bool,
}

impl Details {
    /// Only what says which instruction a line of an edited listing stands for.
    pub const FOR_COMPARING: Self = Self {
        exact: false,
        has_exact_labels: true,
        control: false,
        hex: false,
        registers: false,
        lines: false,
    };
}

pub struct Listing<'p, 'a> {
    program: &'p Program<'a>,
    isa: &'static Isa,
    details: Details,
    /// The number of each label.
    labels: HashMap<(FunctionId, u64), usize>,
    /// The functions and subroutines that start at an offset.
    entries: HashMap<(FunctionId, u64), SymbolId>,
    sources: HashMap<crate::model::ModuleId, SourceMap>,
}

impl<'p, 'a> Listing<'p, 'a> {
    pub fn new(
        program: &'p Program<'a>,
        isa: &'static Isa,
        functions: &[FunctionId],
        details: Details,
        workers: &Workers,
    ) -> Self {
        let symbols =
            program.symbols.iter_enumerated().rev().filter(|(_, symbol)| symbol.kind == SymbolKind::Function);
        let mut entries: HashMap<_, _> =
            symbols.filter_map(|(id, symbol)| Some(((program.function_of(id)?, symbol.value), id))).collect();
        entries.extend(
            functions
                .iter()
                .map(|&id| ((id, program.function_symbol(id).value), program.functions[id].symbol)),
        );
        let mut listing =
            Self { program, isa, details, labels: HashMap::default(), entries, sources: HashMap::default() };
        let places = workers.map(functions, 16, |&id| listing.places(id));
        // nvdisasm numbers them by kind first.
        for (&id, places) in
            (0..3).flat_map(|kind| functions.iter().zip(places.iter().map(move |places| &places[kind])))
        {
            for &offset in places {
                let next = listing.labels.len();
                listing.labels.entry((id, offset)).or_insert(next);
            }
        }
        for module in functions.iter().filter(|_| details.lines).map(|&id| program.function_symbol(id).module)
        {
            listing.sources.entry(module).or_insert_with(|| program.source_map(module));
        }
        listing
    }

    /// By offset.
    fn relocations(&self, id: FunctionId) -> Vec<&'p Relocation<SymbolId>> {
        let mut relocations: Vec<_> =
            self.program.sections[self.program.functions[id].code].relocations.iter().collect();
        relocations.sort_by_key(|relocation| relocation.offset);
        relocations
    }

    fn addend(&self, id: FunctionId, relocation: &Relocation<SymbolId>) -> i64 {
        let contents = self.program.sections[self.program.functions[id].code].contents;
        let in_place = || {
            if let Action::Fill(field) = relocation.kind.action()? {
                Some(field.addend(&contents[relocation.offset as usize..]))
            } else {
                None
            }
        };
        relocation.addend.or_else(in_place).unwrap_or(0)
    }

    fn entry_for(&self, id: FunctionId, instruction: Instruction<'_>, target: u64) -> Option<SymbolId> {
        self.entries
            .get(&(id, target))
            .copied()
            .filter(|_| matches!(instruction.flow(), Flow::Call | Flow::Return))
    }

    /// The offsets that need labels: for relocations, for branches, and for jump tables.
    fn places(&self, id: FunctionId) -> [Vec<u64>; 3] {
        let program = self.program;
        let to_itself = self
            .relocations(id)
            .into_iter()
            .filter(|relocation| program.function_of(relocation.symbol) == Some(id));
        let returns =
            to_itself.map(|relocation| self.addend(id, relocation) as u64).filter(|&offset| offset != 0);
        let code = Code::new(program, id, self.isa).instructions;
        let targets = code.iter().enumerate().filter_map(|(index, &instruction)| {
            let target = u64::try_from(instruction.target(offset_of(index))?).ok()?;
            (target.is_multiple_of(SIZE)
                && target <= offset_of(code.len())
                && self.entry_for(id, instruction, target).is_none())
            .then_some(target)
        });
        let tables = offsets::jump_tables(program.functions[id].records())
            .into_iter()
            .flat_map(|(_, targets)| targets);
        [returns.collect(), targets.collect(), tables.map(u64::from).collect()]
    }

    fn name(&self, symbol: SymbolId) -> String {
        printable(&self.program.symbols[symbol].text())
    }

    fn label(&self, id: FunctionId, offset: u64) -> Option<String> {
        let number = self.labels.get(&(id, offset))?;
        // Such a name does not depend on which other functions are printed.
        let is_by_offset = self.details.exact || self.details.has_exact_labels;
        Some(if is_by_offset { format!(".L_{offset:04x}") } else { format!(".L_x_{number}") })
    }

    /// What stands in place of the number that a relocation fills.
    fn expression(&self, id: FunctionId, relocation: &Relocation<SymbolId>) -> String {
        use RelocationType as Type;
        let (name, addend) = (self.name(relocation.symbol), self.addend(id, relocation));
        let value = match self
            .label(id, addend as u64)
            .filter(|_| self.program.function_of(relocation.symbol) == Some(id))
        {
            _ if addend == 0 => name,
            Some(label) => format!("({name} + {label}@srel)"),
            None => format!("({name} + {}{:#x})", if addend < 0 { "-" } else { "" }, addend.unsigned_abs()),
        };
        match relocation.kind {
            Type::ABS32_LO_32 => format!("32@lo({value})"),
            Type::ABS32_HI_32 => format!("32@hi({value})"),
            Type::UNIFIED32_LO_32 => format!("32@lo(fun@unified({value}))"),
            Type::UNIFIED32_HI_32 => format!("32@hi(fun@unified({value}))"),
            Type::FUNC_DESC32_LO_32 => format!("32@lo(fun@fdesc({value}))"),
            Type::FUNC_DESC32_HI_32 => format!("32@hi(fun@fdesc({value}))"),
            _ => format!("`({value})"),
        }
    }

    pub fn function(&self, id: FunctionId) -> String {
        let (program, function) = (self.program, &self.program.functions[id]);
        let (code, name) = (Code::new(program, id, self.isa).instructions, self.name(function.symbol));
        let mut out = String::with_capacity(64 * code.len());
        let _ = writeln!(
            out,
            "\n//--------------------- .text.{name}\n\t.section\t.text.{name},\"ax\",@progbits"
        );
        let mut remarks: HashMap<u64, String> =
            offsets::spills(function.records()).map(|offset| (offset.into(), "SpillRefill".into())).collect();
        for (branch, targets) in offsets::jump_tables(function.records()) {
            let labels: Vec<_> =
                targets.into_iter().filter_map(|target| self.label(id, target.into())).collect();
            remarks.insert(branch.into(), format!("BRANCH_TARGETS {}", labels.join(",")));
        }
        let (relocations, mut line) = (self.relocations(id), None);
        let (mut rest, is_linked) =
            (&relocations[..], program.modules[program.function_symbol(id).module].is_linked);
        for (offset, &instruction) in (0..).step_by(SIZE as usize).zip(&code) {
            let names = self
                .entries
                .get(&(id, offset))
                .map(|&symbol| self.name(symbol))
                .into_iter()
                .chain(self.label(id, offset));
            for name in names {
                out.extend([&name, ":\n"]);
            }
            self.source_line(id, offset, &mut line, &mut out);
            let here;
            (here, rest) =
                rest.split_at(rest.iter().take_while(|relocation| relocation.offset < offset + SIZE).count());
            let mut relocated = here
                .iter()
                .find(|relocation| relocation.kind.instruction_bits() != 0)
                .map(|relocation| (relocation.kind.instruction_bits(), self.expression(id, relocation)));
            if instruction.flow() == Flow::IndirectJump && !is_linked && remarks.contains_key(&offset) {
                let base = instruction
                    .number(Kind::Integer)
                    .filter(|base| base.get(instruction.word) == -i128::from(offset + SIZE));
                relocated = relocated
                    .or(base.map(|base| (base.field.mask(), format!("`(((.text.{name} - .) - 0x10))"))));
            }
            let is_yield = here.iter().any(|relocation| relocation.kind == RelocationType::YIELD_OPCODE9_0);
            let remark =
                remarks.get(&offset).map(String::as_str).or(is_yield.then_some("RELOCATOR OPCODE,YIELD,280"));
            self.instruction(id, offset, instruction, relocated, remark, &mut out);
        }
        if let Some(label) = self.label(id, offset_of(code.len())) {
            out.extend([&label, ":\n"]);
        }
        out
    }

    fn source_line(&self, id: FunctionId, offset: u64, last: &mut Option<(Vec<u8>, u32)>, out: &mut String) {
        let map = self.sources.get(&self.program.function_symbol(id).module);
        let Some(frame) = map.and_then(|map| map.line(source::address(id.index(), offset))) else { return };
        if last.as_ref().is_none_or(|(path, line)| (path, *line) != (&frame.file.path, frame.line)) {
            let _ =
                writeln!(out, "\t//## File \"{}\", line {}", printable(&text(&frame.file.path)), frame.line);
            *last = Some((frame.file.path.clone(), frame.line));
        }
    }

    fn instruction(
        &self,
        id: FunctionId,
        offset: u64,
        instruction: Instruction<'_>,
        relocated: Option<(u128, String)>,
        remark: Option<&str>,
        out: &mut String,
    ) {
        let target = instruction.target(offset).and_then(|target| {
            self.entry_for(id, instruction, target as u64)
                .map(|symbol| self.name(symbol))
                .or_else(|| self.label(id, target as u64))
        });
        let target = target.map(|name| format!("`({name})"));
        let _ = write!(out, "        /*{offset:04x}*/ ");
        let start = out.len();
        instruction.write(
            offset,
            Names {
                target: target.as_deref(),
                relocated: relocated.as_ref().map(|(bits, name)| (*bits, &**name)),
            },
            out,
        );
        let is_relocated = relocated.is_some();
        // One name stands for both the bank and the offset.
        if let Some((at, name)) =
            relocated.and_then(|(_, name)| Some((start + out[start..].find(&format!("[{name}]["))?, name)))
        {
            out.replace_range(at..at + name.len() + 2, "");
        }
        if self.details.exact && instruction.form.is_some() {
            match Statement::hidden_bits(self.isa, &out[start..], instruction.word, is_relocated) {
                Some(hidden) => out.push_str(&hidden),
                None => {
                    let text = out.split_off(start);
                    let _ = write!(out, ".word {:#034x} /* {text} */", instruction.word);
                }
            }
        }
        if let Some(remark) = remark {
            out.extend([" (*\"", remark, "\"*)"]);
        }
        out.push_str(" ;");
        if self.details.control || self.details.exact {
            let _ = write!(out, " {{{}}}", instruction.control());
        }
        if self.details.hex {
            let _ = write!(
                out,
                " /* {:#018x} {:#018x} */",
                instruction.word as u64,
                (instruction.word >> 64) as u64
            );
        }
        match (self.details.registers, instruction.form) {
            (true, Some(_)) => {
                _ = write!(
                    out,
                    " // reads [{}] writes [{}]",
                    instruction.registers().0,
                    instruction.registers().1
                )
            }
            (true, None) => out.push_str(" // reads and writes all"),
            (false, _) => {}
        }
        out.push('\n');
    }
}
