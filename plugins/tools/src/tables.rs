//! Writes the tables that `warpld_tool.h` describes.

use std::collections::HashMap;

use warpld_plugin::abi::{self, Pointer};
use warpld_plugin::{Function, Link, Space, Symbol, SymbolId, SymbolKind};

/// The size of the table in bytes, and the number of its rows.
const HEADER_SIZE: usize = 8;
/// From this architecture on, the system's part of shared memory comes before a kernel's own.
const FIRST_WITH_RESERVED_SHARED: u32 = 90;
const RESERVED_SHARED: u64 = 1024;
/// Finished code need not name its shared variables, so a last row covers them all.
const UNNAMED: &str = "<static variables>";

enum Field {
    Number(u32),
    /// A place among the texts.
    Text(u32),
}

/// Rows of 32-bit fields, and the texts that they refer to.
#[derive(Default)]
pub struct Table {
    count: u32,
    fields: Vec<Field>,
    texts: Vec<u8>,
    known: HashMap<String, u32>,
}

impl Table {
    /// Returns the number of the row that the next fields belong to.
    pub fn start_row(&mut self) -> u32 {
        self.count += 1;
        self.count - 1
    }

    pub fn number(&mut self, number: u32) {
        self.fields.push(Field::Number(number));
    }

    fn long(&mut self, number: u64) {
        self.number(number as u32);
        self.number((number >> u32::BITS) as u32);
    }

    pub fn text(&mut self, text: &str) {
        let place = *self.known.entry(text.into()).or_insert(self.texts.len() as u32);
        if place as usize == self.texts.len() {
            self.texts.extend(text.bytes().chain([0]));
        }
        self.fields.push(Field::Text(place));
    }

    /// Where the next field is going to be.
    fn offset(&self) -> usize {
        HEADER_SIZE + size_of::<u32>() * self.fields.len()
    }

    pub fn bytes(&self) -> Vec<u8> {
        let start = self.offset() as u32;
        let fields = self.fields.iter().map(|field| match field {
            Field::Number(number) => *number,
            Field::Text(place) => start + place,
        });
        let numbers = [start + self.texts.len() as u32, self.count].into_iter().chain(fields);
        numbers.flat_map(u32::to_le_bytes).chain(self.texts.iter().copied()).collect()
    }

    fn variable(&mut self, name: &str, address: u64, size: u64) {
        self.start_row();
        self.long(address);
        self.long(size);
        self.text(name);
        self.number(0);
    }
}

/// Defines a table, which is empty until the program's code is known.
pub fn declare(link: &Link<'_>, name: &str) {
    let empty = Table::default().bytes();
    link.add_variable(name, Space::Global, empty.len() as u64, HEADER_SIZE as u64, &empty);
}

/// The kernels, in the order of their table.
pub fn kernels<'l>(link: &'l Link<'_>) -> Vec<Function<'l>> {
    link.live_functions().filter(|function| function.is_kernel()).collect()
}

/// The tables of kernels and of their shared variables. Only the numbers in them change from the resources stage on.
pub fn of_kernels(link: &Link<'_>) -> (Table, Table) {
    let digits = link.arch().to_string().trim_matches(|letter: char| !letter.is_ascii_digit()).parse();
    let start = if digits.is_ok_and(|number: u32| number >= FIRST_WITH_RESERVED_SHARED) {
        RESERVED_SHARED
    } else {
        0
    };
    let mut by_function: HashMap<_, _> =
        link.live_kernels().map(|kernel| (kernel.function.id(), (kernel, Vec::new()))).collect();
    let in_order: Vec<_> = link.live_kernels().map(|kernel| kernel.function.id()).collect();
    for (row, variable) in link.shared_variables().with_ids() {
        for &user in link.shared_users(row).iter() {
            by_function.entry(in_order[user as usize]).and_modify(|(_, variables)| variables.push(*variable));
        }
    }

    let (mut table, mut shared) = (Table::default(), Table::default());
    for function in kernels(link) {
        let (kernel, variables) = &by_function[&function.id()];
        let has_unnamed = function.symbol().is_fixed();
        table.start_row();
        table.text(&link.demangle(function.name()));
        table.number(shared.count);
        table.number(variables.len() as u32 + u32::from(has_unnamed));
        table.number(start as u32);
        table.number((start + kernel.shared.unwrap_or(0)) as u32);
        for variable in variables {
            if let Some(symbol) = link.symbol_with(SymbolId(variable.symbol)) {
                shared.variable(&link.demangle(symbol.name()), start + variable.offset, variable.size);
            }
        }
        if has_unnamed {
            shared.variable(UNNAMED, start, kernel.shared.unwrap_or(0));
        }
    }
    (table, shared)
}

/// Whether it is the definition of a variable in global memory that is in the output.
pub fn is_global_variable(symbol: Symbol<'_>) -> bool {
    symbol.kind() == SymbolKind::Variable
        && symbol.space() == Space::Global
        && symbol.definition() == Some(symbol)
        && symbol.row().section != abi::NONE
}

/// The table of the program's global variables, and the addresses that the driver has to fill in.
pub fn of_globals(link: &Link<'_>) -> (Table, Vec<Pointer>) {
    let (mut table, mut pointers) = (Table::default(), Vec::new());
    for placement in link.placements() {
        let symbol = placement.symbol;
        if is_global_variable(symbol) && !symbol.is_added() {
            pointers.push(symbol.pointer_at(table.offset() as u64));
            table.variable(&link.demangle(symbol.name()), 0, symbol.size());
        }
    }
    (table, pointers)
}
