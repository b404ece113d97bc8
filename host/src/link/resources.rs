//! The `resources` phase: what each kernel needs at launch, given everything that it can call.

use cubin::info::{self, Attribute};
use index_vec::{IndexVec, index_vec};

use super::graph::ComponentId;
use crate::base::diagnostics::catalogue;
use crate::link::Pruned;
use crate::link::explain::Explainer;
use crate::model::{FunctionId, Provider, SymbolId};

/// Flags that a kernel has if any function that it reaches has them.
const INHERITED_FLAGS: [Attribute; 6] = [
    Attribute::CTAIDZ_USED,
    Attribute::RESERVED_SMEM_USED,
    Attribute::TCGEN05_1CTA_USED,
    Attribute::TCGEN05_2CTA_USED,
    Attribute::REG_RECONFIG,
    Attribute::CLUSTER_LAUNCH_CONTROL_USED,
];

const CTA_GROUPS: [Attribute; 2] = [Attribute::TCGEN05_1CTA_USED, Attribute::TCGEN05_2CTA_USED];

const MAX_EXTERNS: usize = info::Record::MAX_PAYLOAD / size_of::<u32>();

pub struct Resources {
    places: IndexVec<FunctionId, Option<u32>>,
    /// In the order of [`Live::kernels`](super::prune::Live::kernels).
    pub kernels: Vec<Needs>,
    /// Whether any function records which sparse MMA forms it uses. Then all have to.
    pub records_sparse_mma: bool,
}

impl Resources {
    /// `None` unless the function is a live kernel.
    pub fn of(&self, function: FunctionId) -> Option<&Needs> {
        self.kernels.get((*self.places.get(function)?)? as usize)
    }

    /// A kernel's count with its callees', or another function's own.
    pub fn barriers(&self, link: &Pruned<'_, '_>, function: FunctionId) -> u8 {
        self.of(function)
            .map(|needs| needs.barriers)
            .or(number(link, function, Attribute::NUM_BARRIERS))
            .unwrap_or(0) as u8
    }
}

/// What a function and all that it reaches need.
#[derive(Clone, Default)]
pub struct Needs {
    pub registers: u32,
    pub registers_set_by: Option<FunctionId>,
    pub barriers: u32,
    pub barriers_set_by: Option<FunctionId>,
    /// The largest sum of frames along a path of calls, or [`info::UNKNOWN_STACK`].
    pub stack: u32,
    /// The largest frame on that path, or a function that makes the sum unknown.
    pub stack_set_by: Option<FunctionId>,
    /// The part of the stack that passes have reserved, along the path on which that is largest.
    pub reserved_stack: u32,
    /// Like `stack`, for the hardware's call-return stack.
    pub return_stack: u32,
    /// A function's own, and for a kernel the sum over the functions reached.
    pub mbarriers: u16,
    /// Whether any function records its count of mbarriers, even if that is zero.
    pub counts_mbarriers: bool,
    /// Whether it lets dependent grids start before it exits.
    pub signals_before_exit: bool,
    pub sparse_mma: u16,
    /// How many virtual resources, such as columns of tensor memory, a block starts with.
    pub virtual_resources: u32,
    /// The kinds of code that have to run when the kernel starts. Sorted.
    pub entry_fragments: Vec<u32>,
    /// One bit for the number of each source language.
    pub languages: u64,
    pub grid_attributes: u16,
    /// One bit for each of [`INHERITED_FLAGS`].
    flags: u8,
    /// See [`externs`]. Sorted.
    pub externs: Vec<SymbolId>,
}

impl Needs {
    pub fn flags(&self) -> impl Iterator<Item = Attribute> {
        INHERITED_FLAGS
            .into_iter()
            .enumerate()
            .filter(|(bit, _)| self.flags >> bit & 1 != 0)
            .map(|(_, flag)| flag)
    }

    /// Makes room for `other`, which runs at some other time.
    fn cover(&mut self, other: &Self) {
        if other.registers > self.registers {
            (self.registers, self.registers_set_by) = (other.registers, other.registers_set_by);
        }
        if other.barriers > self.barriers {
            (self.barriers, self.barriers_set_by) = (other.barriers, other.barriers_set_by);
        }
        if other.stack > self.stack {
            (self.stack, self.stack_set_by) = (other.stack, other.stack_set_by);
        }
        self.reserved_stack = self.reserved_stack.max(other.reserved_stack);
        self.return_stack = self.return_stack.max(other.return_stack);
        self.sparse_mma |= other.sparse_mma;
        self.counts_mbarriers |= other.counts_mbarriers;
        self.signals_before_exit |= other.signals_before_exit;
        self.flags |= other.flags;
        self.languages |= other.languages;
        self.grid_attributes |= other.grid_attributes;
        self.virtual_resources = self.virtual_resources.max(other.virtual_resources);
        add_sorted(&mut self.entry_fragments, other.entry_fragments.iter().copied());
        add_sorted(&mut self.externs, other.externs.iter().copied());
    }
}

fn add_sorted<T: Ord>(set: &mut Vec<T>, more: impl Iterator<Item = T>) {
    for item in more {
        if let Err(place) = set.binary_search(&item) {
            set.insert(place, item);
        }
    }
}

pub fn run(link: &Pruned<'_, '_>) -> Resources {
    let kernels = if link.format.is_relocatable {
        // Callees may yet be added or replaced, so the final link does the sums.
        link.live
            .kernels
            .iter()
            .map(|&kernel| Needs { stack: 0, mbarriers: 0, ..needs_alone(link, kernel) })
            .collect()
    } else {
        kernel_needs(link)
    };
    let has_mask = |&function: &FunctionId| number(link, function, Attribute::SPARSE_MMA_MASK).is_some();
    let mut places = index_vec![None; link.program.functions.len()];
    for (&kernel, place) in link.live.kernels.iter().zip(0..) {
        places[kernel] = Some(place);
    }
    Resources { places, kernels, records_sparse_mma: link.live.functions.iter().any(has_mask) }
}

/// Sums the needs from the leaves of the call graph up.
fn kernel_needs(link: &Pruned<'_, '_>) -> Vec<Needs> {
    let graph = &link.live.graph;
    let mut alone = link.workers.map(&link.live.functions, 1024, |&function| needs_alone(link, function));
    let mut places = index_vec![0; link.program.functions.len()];
    for (place, &function) in link.live.functions.iter().enumerate() {
        places[function] = place;
    }
    // An alias has no mask of its own, so its function counts as having an unknown one.
    for &id in &link.resolution.definitions {
        if link.program.is_alias(id)
            && link.keeps_alias(id)
            && let Some(function) = link.program.function_of(id)
            && link.live.contains(function)
        {
            alone[places[function]].sparse_mma |= info::UNKNOWN_SPARSE_MMA;
        }
    }
    let mut needs: IndexVec<ComponentId, Needs> = IndexVec::with_capacity(graph.components().len());
    for component in graph.components() {
        let (mut total, mut is_recursive) = (Needs::default(), false);
        for callee in graph.callees_of(component) {
            match needs.get(callee) {
                Some(callee) => total.cover(callee),
                None => is_recursive = true,
            }
        }
        for function in graph.functions_in(component) {
            let mut caller: Needs = alone[places[function]].clone();
            let has_larger_frame =
                |&callee: &FunctionId| link.program.functions[callee].stack_size() > caller.stack;
            caller.stack_set_by = total.stack_set_by.filter(has_larger_frame).or(caller.stack_set_by);
            caller.stack = caller.stack.saturating_add(total.stack);
            caller.reserved_stack = caller.reserved_stack.saturating_add(total.reserved_stack);
            caller.return_stack = caller.return_stack.saturating_add(total.return_stack);
            total.cover(&caller);
        }
        if is_recursive {
            (total.stack, total.return_stack) = (info::UNKNOWN_STACK, info::UNKNOWN_STACK);
            total.stack_set_by = graph.functions_in(component).next();
        }
        needs.push(total);
    }

    let of_kernel = |&kernel: &FunctionId| {
        graph.component(kernel).map(|component| needs[component].clone()).unwrap_or_default()
    };
    let mut kernels: Vec<_> = link.live.kernels.iter().map(of_kernel).collect();
    match &mut kernels[..] {
        [only] => cover_all_functions(link, alone, only),
        several => add_mbarriers(link, &alone, several),
    }
    let explainer = Explainer::new(link);
    for (&kernel, needs) in link.live.kernels.iter().zip(&kernels) {
        check_registers(link, &explainer, kernel, needs);
        // The link that made a finished cubin has reported all else, and no edit changes that.
        if link.finished.is_none() {
            check_others(link, &explainer, kernel, needs);
        }
    }
    kernels
}

fn number(link: &Pruned<'_, '_>, function: FunctionId, attribute: Attribute) -> Option<u32> {
    Some(link.program.functions[function].records().get(attribute)?.number())
}

/// Those of a function's external names that still concern the driver after the link: its own
/// functions, and kernels, which need descriptors to be launched from the device.
pub fn externs(link: &Pruned<'_, '_>, function: FunctionId) -> impl Iterator<Item = SymbolId> {
    let program = &link.program;
    let module = &program.modules[program.function_symbol(function).module];
    let records =
        program.functions[function].records().filter(|record| record.attribute == Attribute::EXTERNS);
    let named =
        records.flat_map(|record| record.words()).map(|index| link.resolution.of(module.symbol(index)));
    named.filter(move |&id| {
        let symbol = &program.symbols[id];
        // A name that nobody supplies has been reported, unless a later link may define it.
        let is_missing = !link.format.is_relocatable && symbol.provider() == Provider::Nobody;
        if symbol.is_defined() { symbol.flags.is_kernel() } else { !is_missing }
    })
}

/// What a function needs without its callees.
fn needs_alone(link: &Pruned<'_, '_>, id: FunctionId) -> Needs {
    let function = &link.program.functions[id];
    let mut needs = Needs {
        registers: function.registers,
        registers_set_by: Some(id),
        barriers_set_by: Some(id),
        stack: function.stack_size(),
        // A finished cubin's own figure lacks the frames of added code.
        reserved_stack: if link.is_added(id) { function.stack_size() } else { function.reserved_stack },
        stack_set_by: Some(id),
        sparse_mma: info::UNKNOWN_SPARSE_MMA,
        externs: externs(link, id).collect(),
        ..Needs::default()
    };
    let release = link.program.modules[link.program.function_symbol(id).module].note.release;
    let inherits_cta_groups = release.conventions().inherits_cta_groups;
    for record in function.records() {
        match record.attribute {
            Attribute::NUM_BARRIERS => needs.barriers = record.number(),
            Attribute::NUM_MBARRIERS => {
                (needs.mbarriers, needs.counts_mbarriers) = (record.number() as u16, true)
            }
            Attribute::PREEXIT_USED => needs.signals_before_exit = record.number() != 0,
            Attribute::TCGEN05_1CTA_USED | Attribute::TCGEN05_2CTA_USED if !inherits_cta_groups => {}
            Attribute::CRS_STACK_SIZE => needs.return_stack = record.number(),
            Attribute::SPARSE_MMA_MASK => needs.sparse_mma = record.number() as u16,
            Attribute::LANGUAGE => {
                for language in record.words() {
                    needs.languages |= 1_u64.unbounded_shl(language);
                }
            }
            Attribute::GRID_ATTRIBUTES => needs.grid_attributes = record.number() as u16,
            Attribute::VRC_CTA_INIT_COUNT => needs.virtual_resources = record.number(),
            Attribute::AT_ENTRY_FRAGMENTS => add_sorted(&mut needs.entry_fragments, record.words()),
            other => {
                if let Some(bit) = INHERITED_FLAGS.iter().position(|&flag| flag == other) {
                    needs.flags |= 1 << bit;
                }
            }
        }
    }
    // Older compilers do not record this, and NVIDIA's finalizer finds it in the code.
    if records_preexit(link) && !release.conventions().describes_finalizer {
        needs.signals_before_exit =
            sass::words(link.program.sections[function.code].contents).any(is_preexit);
    }
    needs
}

/// Whether kernels have to say if they can reach a `PREEXIT` instruction.
pub fn records_preexit(link: &Pruned<'_, '_>) -> bool {
    link.format.has_capsule && link.format.conventions().describes_finalizer
}

fn is_preexit(word: u128) -> bool {
    const PREEXIT: u128 = 0x82d;
    word & sass::form::OPCODE == PREEXIT
}

/// A program's only kernel answers for all of its functions, even those that it cannot be seen to
/// reach. Registers and stack are left out of this, as nvlink leaves them.
fn cover_all_functions(link: &Pruned<'_, '_>, functions: Vec<Needs>, kernel: &mut Needs) {
    for function in functions {
        kernel.mbarriers = kernel.mbarriers.saturating_add(function.mbarriers);
        // Counts in section flags go up the call graph only.
        let barriers = if link.format.is_legacy() { 0 } else { function.barriers };
        kernel.cover(&Needs {
            registers: 0,
            stack: 0,
            reserved_stack: 0,
            return_stack: 0,
            barriers,
            ..function
        });
    }
    kernel.counts_mbarriers = kernel.mbarriers != 0;
}

/// Each function counts once however many paths lead to it, so this cannot be summed bottom-up.
fn add_mbarriers(link: &Pruned<'_, '_>, alone: &[Needs], kernels: &mut [Needs]) {
    let counts = link.live.functions.iter().zip(alone).map(|(&function, needs)| (function, needs.mbarriers));
    let (users, counts): (Vec<_>, Vec<_>) = counts.filter(|&(_, count)| count != 0).unzip();
    for (set, count) in link.live.graph.kernels_reaching(&link.live.kernels, &users).iter().zip(counts) {
        for place in set.iter() {
            // Saturating at all ones also keeps an unknown count unknown.
            let total = &mut kernels[place as usize].mbarriers;
            *total = total.saturating_add(count);
        }
    }
}

fn check_registers(link: &Pruned<'_, '_>, explainer: &Explainer<'_, '_>, kernel: FunctionId, needs: &Needs) {
    let (program, diagnostics) = (&link.program, link.diagnostics);
    let name = |function| program.function_symbol(function).text();
    let own_registers = program.functions[kernel].registers;
    if let Some(limit) =
        number(link, kernel, Attribute::MAXREG_COUNT).filter(|&limit| needs.registers > limit)
    {
        for callee in link.live.graph.reach(kernel).into_iter().filter(|&callee| callee != kernel) {
            let registers = program.functions[callee].registers;
            if registers > limit {
                let error = catalogue::TOO_MANY_REGISTERS.with(format!(
                    "entry function '{}' with max regcount of {limit} calls function '{}' with regcount of {registers}",
                    name(kernel),
                    name(callee)
                ));
                diagnostics.emit_explained(error, |error| {
                    explainer.too_many_registers(error, kernel, callee, limit)
                });
            }
        }
    } else if let Some(callee) = needs.registers_set_by
        && needs.registers > own_registers
        && diagnostics.shows(&catalogue::REGISTERS_RAISED)
    {
        let remark = catalogue::REGISTERS_RAISED.with(format!(
            "Entry function '{}' needs {own_registers} registers, and gets {} because of '{}'",
            name(kernel),
            needs.registers,
            name(callee)
        ));
        diagnostics.emit_explained(remark, |remark| explainer.register_chain(remark, kernel, callee));
    }
}

fn check_others(link: &Pruned<'_, '_>, explainer: &Explainer<'_, '_>, kernel: FunctionId, needs: &Needs) {
    let diagnostics = link.diagnostics;
    let name = |function| link.program.function_symbol(function).text();
    if CTA_GROUPS.iter().all(|group| needs.flags().any(|flag| flag == *group)) {
        let error = catalogue::MIXED_CTA_GROUPS.with(format!(
            "Function '{}' uses single CTA(.cta_group::1) and CTA pair granularity(.cta_group::2) and that is not allowed.",
            name(kernel)
        ));
        diagnostics.emit_explained(error, |error| explainer.mixed_cta_groups(error, kernel, CTA_GROUPS));
    }
    if needs.externs.len() > MAX_EXTERNS {
        let text = format!(
            "Entry function '{}' can launch more than {MAX_EXTERNS} kernels, the most that a cubin records",
            name(kernel)
        );
        diagnostics.emit(catalogue::UNWRITABLE_OUTPUT.with(text));
    }
    if needs.stack == info::UNKNOWN_STACK {
        let text =
            format!("Stack size for entry function '{}' cannot be statically determined", name(kernel));
        diagnostics.emit_explained(catalogue::UNKNOWN_STACK_SIZE.with(text), |warning| {
            explainer.unknown_stack(warning, kernel, needs.stack_set_by.unwrap_or(kernel))
        });
    }
}
