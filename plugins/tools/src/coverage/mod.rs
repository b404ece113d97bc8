//! `coverage`: how often threads have run each line and function.
//!
//! `lines` chooses the instructions that stand for each line, and `counters` inserts an atomic addition for them.
//! At exit, `runtime/coverage.cpp` reads the counters and a table that says which belong to which line.

mod counters;
mod lines;

use warpld_plugin::abi::Fact;
use warpld_plugin::{Info, Link, Pass, Result, Space, Stage};

use crate::filter::{self, Filter};
use crate::subroutines::Subroutines;
use crate::tables::{self, Table};
use counters::Counters;

const COUNTERS: &str = "warpld_coverage_counters";
const TERMS: &str = "warpld_coverage_terms";

/// The pass of the built-in pipeline of the same name.
pub struct Coverage;

impl Pass for Coverage {
    const INFO: Info =
        Info::at(Stage::Loaded, "coverage", "Has the program count how often each line and function runs")
            .and_at(Stage::Code)
            .options(&[filter::FUNCTIONS, filter::SKIP])
            .invalidates(&[Fact::SCHEDULE])
            .emits(&[filter::LEFT_OUT, filter::NO_LINES]);

    fn run(link: &Link<'_>) -> Result {
        if link.this_stage() == Stage::Loaded {
            link.add_variable(COUNTERS, Space::Global, counters::SIZE, counters::SIZE, &[0]);
            tables::declare(link, TERMS);
            link.add_host_code("coverage.cpp", include_bytes!("../../runtime/coverage.cpp"));
            return Ok(());
        }
        let variable = |name| link.symbol_named(name).ok_or("a variable is missing");
        let (array, terms) = (variable(COUNTERS)?, variable(TERMS)?);
        let (mut counters, mut table) = (Counters::new(link, array)?, Table::default());
        let subroutines = Subroutines::find(link);
        for function in filter::chosen(link, &Filter::from_options(link))? {
            let mut inserter = counters.within(function);
            for term in lines::terms(function, &subroutines) {
                // A term takes the highest of its counters, and has a row for each.
                for (place, &point) in term.points.iter().enumerate() {
                    table.start_row();
                    table.text(&term.file);
                    table.text(&term.function);
                    table.number(term.line);
                    table.number(inserter.counter_at(point)?);
                    table.number((place == 0).into());
                }
            }
        }
        array.set_data(&vec![0; counters.count().max(1) as usize * counters::SIZE as usize], &[]);
        terms.set_data(&table.bytes(), &[]);
        array.export();
        terms.export();
        Ok(())
    }
}
