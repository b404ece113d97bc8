//! The output's `.nv.info` sections. Like nvlink's, they list the inputs' records in reverse, and new
//! ones at the end.

use cubin::Image;
use cubin::elf::Bank;
use cubin::info::{self, Attribute, Record, Records, Value, write_words};
use foldhash::HashMap;

use super::numbering::SymbolNumbers;
use crate::link::Linked;
use crate::link::resources::{self, Needs};
use crate::model::{Function, FunctionId, Module, ModuleId};

/// Builds one image's sections; may be shared between threads.
pub struct Attributes<'w, 'a> {
    link: &'w Linked<'w, 'a>,
    numbers: &'w SymbolNumbers,
    image: Image,
    alias_counts: HashMap<FunctionId, usize>,
}

fn listed(records: Records<'_>) -> Vec<Record<'_>> {
    // Room for records of the least size, so that the list never grows.
    let mut list = Vec::with_capacity(records.size() / size_of::<u32>());
    list.extend(records);
    list
}

/// Writes a record of a module's `.nv.info` that is about `function`, whose symbol has the index `subject`. Registers and
/// stack are raised to what edits have made of them, and for a kernel to its `needs`.
pub fn write_raised(
    out: &mut Vec<u8>,
    record: &Record<'_>,
    subject: u32,
    function: &Function<'_>,
    needs: Option<&Needs>,
) {
    let raised = match (record.attribute, needs) {
        (Attribute::REGCOUNT, Some(needs)) => needs.registers,
        (Attribute::REGCOUNT, None) => record.number().max(function.registers),
        (Attribute::FRAME_SIZE, _) => record.number().saturating_add(function.reserved_stack),
        _ => return record.write_about(out, subject),
    };
    write_words(out, record.attribute, &[subject, raised]);
}

impl<'w, 'a> Attributes<'w, 'a> {
    pub fn new(link: &'w Linked<'w, 'a>, numbers: &'w SymbolNumbers, image: Image) -> Self {
        let mut alias_counts = HashMap::default();
        let aliases = link
            .resolution
            .definitions
            .iter()
            .filter(|&&id| link.program.is_alias(id) && numbers.index(id) != 0);
        for function in aliases.filter_map(|&id| link.program.function_of(id)) {
            *alias_counts.entry(function).or_default() += 1;
        }
        Self { link, numbers, image, alias_counts }
    }

    fn copy(&self, out: &mut Vec<u8>, module: &Module<'_>, record: &Record<'_>) {
        match record.subject().map(|subject| self.numbers.index(module.symbol(subject))) {
            None => record.write(out),
            Some(0) => {}
            Some(subject) => record.write_about(out, subject),
        }
    }

    /// `.nv.info`, in pieces.
    pub fn of_program(&self) -> Vec<Vec<u8>> {
        let (link, program) = (self.link, &self.link.program);
        let modules: Vec<_> = program.modules.indices().rev().collect();
        let (mut pieces, mut out) =
            (link.workers.map(&modules, 64, |&module| self.of_module(module)), Vec::new());
        if !link.format.is_relocatable {
            for (&kernel, needs) in link.live.kernels.iter().zip(&link.resources.kernels) {
                let symbol = self.numbers.index(program.functions[kernel].symbol);
                write_words(&mut out, Attribute::MIN_STACK_SIZE, &[symbol, needs.stack]);
            }
        }
        pieces.push(out);
        pieces
    }

    fn of_module(&self, module: ModuleId) -> Vec<u8> {
        let (link, program) = (self.link, &self.link.program);
        let module = &program.modules[module];
        let records = listed(module.records(self.image));
        let mut out = Vec::with_capacity(module.records(self.image).size());
        for record in records.iter().rev() {
            let is_stack_total =
                matches!(record.attribute, Attribute::MAX_STACK_SIZE | Attribute::MIN_STACK_SIZE);
            let subject = record.subject().map(|subject| module.symbol(subject));
            let function = subject.and_then(|subject| program.function_of(subject));
            if is_stack_total && !link.format.is_relocatable
                || function.is_some_and(|id| !link.live.contains(id))
            {
                continue;
            }
            match subject.and_then(|subject| program.function_named_by(subject)).filter(|_| !is_stack_total) {
                Some(id) => {
                    let function = &program.functions[id];
                    write_raised(
                        &mut out,
                        record,
                        self.numbers.index(function.symbol),
                        function,
                        link.resources.of(id),
                    );
                }
                None => self.copy(&mut out, module, record),
            }
        }
        out
    }

    /// `.nv.info.NAME`, if the function has one or needs one.
    pub fn of_function(&self, id: FunctionId) -> Option<Vec<u8>> {
        let (link, function) = (self.link, &self.link.program.functions[id]);
        let module = &link.program.modules[link.program.function_symbol(id).module];
        let of_input = function.attributes_in(self.image);
        let records = listed(of_input.unwrap_or_default());
        let needs = link.resources.of(id).filter(|_| !link.format.is_relocatable);

        let externs =
            needs.map_or_else(|| resources::externs(link, id).collect(), |needs| needs.externs.clone());
        let mut externs: Vec<_> =
            externs.into_iter().map(|id| self.numbers.index(id)).filter(|&index| index != 0).collect();
        externs.sort_unstable();
        externs.dedup();
        let externs: Vec<_> = externs.into_iter().flat_map(u32::to_le_bytes).collect();
        let return_stack = needs.map_or(0, |needs| needs.return_stack).to_le_bytes();

        let fragments: Vec<_> = needs
            .iter()
            .flat_map(|needs| &needs.entry_fragments)
            .flat_map(|kind| kind.to_le_bytes())
            .collect();

        let own_languages =
            || function.records().get(Attribute::LANGUAGE).into_iter().flat_map(|record| record.words());
        let reached = |language: &u32| needs.is_some_and(|needs| needs.languages >> language & 1 != 0);
        let mut others = (0..needs.map_or(0, |_| u64::BITS))
            .filter(reached)
            .filter(|&language| own_languages().all(|stated| stated != language))
            .peekable();
        let languages: Option<Vec<_>> = others
            .peek()
            .is_some()
            .then(|| own_languages().chain(others).flat_map(u32::to_le_bytes).collect());

        // These replace the input's records of the same attributes.
        let mut updates = Vec::new();
        let mut update =
            |wanted: bool, attribute, value| updates.extend(wanted.then_some(Record { attribute, value }));
        let has_mask = function.records().get(Attribute::SPARSE_MMA_MASK).is_some();
        if let Some(needs) = needs {
            for flag in needs.flags() {
                update(true, flag, Value::Flag);
            }
            update(needs.return_stack != 0, Attribute::CRS_STACK_SIZE, Value::Bytes(&return_stack));
            update(
                needs.virtual_resources != 0,
                Attribute::VRC_CTA_INIT_COUNT,
                Value::Byte(needs.virtual_resources as u8),
            );
            update(
                needs.grid_attributes != 0,
                Attribute::GRID_ATTRIBUTES,
                Value::Half(needs.grid_attributes),
            );
            update(
                languages.is_some(),
                Attribute::LANGUAGE,
                Value::Bytes(languages.as_deref().unwrap_or_default()),
            );
            update(!fragments.is_empty(), Attribute::AT_ENTRY_FRAGMENTS, Value::Bytes(&fragments));
            update(
                needs.barriers != 0 && !link.format.is_legacy(),
                Attribute::NUM_BARRIERS,
                Value::Byte(needs.barriers as u8),
            );
            update(needs.counts_mbarriers, Attribute::NUM_MBARRIERS, Value::Half(needs.mbarriers));
            update(
                needs.signals_before_exit && resources::records_preexit(link) && self.image == Image::Sass,
                Attribute::PREEXIT_USED,
                Value::Byte(1),
            );
            let names_slot_bank =
                link.format.has_capsule && self.image == Image::Sass && link.layout.has_slots(id);
            for attribute in [Attribute::BINDLESS_TEXTURE_BANK, Attribute::BINDLESS_SURFACE_BANK] {
                update(names_slot_bank, attribute, Value::Byte(Bank::PARAMETERS.0));
            }
        }
        let mask = needs.map_or(info::UNKNOWN_SPARSE_MMA, |needs| needs.sparse_mma);
        update(
            link.resources.records_sparse_mma && (needs.is_some() || !has_mask),
            Attribute::SPARSE_MMA_MASK,
            Value::Half(mask),
        );
        let lacks_version = || function.records().get(Attribute::MERCURY_ISA_VERSION).is_none();
        update(
            link.format.has_capsule && link.format.conventions().has_cuda_note && lacks_version(),
            Attribute::MERCURY_ISA_VERSION,
            Value::Half(info::FIRST_MERCURY_VERSION),
        );
        update(!externs.is_empty(), Attribute::EXTERNS, Value::Bytes(&externs));

        let mut out = Vec::with_capacity(function.records().size() + 8 * updates.len());
        for record in records.iter().rev() {
            match updates.iter().position(|update| update.attribute == record.attribute) {
                Some(place) => updates.remove(place).write(&mut out),
                None if record.attribute == Attribute::EXTERNS => {}
                None if record.attribute == Attribute::AT_ENTRY_FRAGMENTS && !link.format.is_relocatable => {}
                None if record.attribute == Attribute::NUM_BARRIERS && link.format.is_legacy() => {}
                None => self.copy(&mut out, module, record),
            }
        }
        for update in &updates {
            update.write(&mut out);
        }
        // An alias has no mask, so nvlink gives it the unknown one, and that lands in its function's section.
        for _ in
            0..self.alias_counts.get(&id).copied().filter(|_| link.resources.records_sparse_mma).unwrap_or(0)
        {
            Record { attribute: Attribute::SPARSE_MMA_MASK, value: Value::Half(info::UNKNOWN_SPARSE_MMA) }
                .write(&mut out);
        }
        (of_input.is_some() || !out.is_empty()).then_some(out)
    }
}
