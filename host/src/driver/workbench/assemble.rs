//! Code to text and back.

use foldhash::HashMap;

use super::{Done, Refusal, Workbench};
use crate::base::diagnostics::{catalogue, nearest, printable};
use crate::edit::listing::{Assembler, Settings, Spellings};
use crate::input::listing::{self, Body, Problem};
use crate::model::FunctionId;
use crate::output::listing::{Details, Listing};

/// The functions as a listing has them without their bits, for comparing with an edited one.
fn present_text(printer: &Listing<'_, '_>, id: FunctionId) -> Done<Body> {
    let text = printer.function(id);
    let parsed = listing::parse(&text)
        .map_err(|problems| Refusal(listing::explain("the cubin's code", &text, problems)));
    Ok(parsed?.functions.swap_remove(0))
}

impl<'a> Workbench<'_, 'a> {
    fn printer(&self, functions: &[FunctionId], details: Details) -> Done<Listing<'_, 'a>> {
        let loaded = &*self.editor.loaded;
        Ok(Listing::new(&loaded.program, self.isa()?, functions, details, loaded.workers))
    }

    pub(super) fn present_text(&self, id: FunctionId) -> Done<Body> {
        present_text(&self.printer(&[id], Details::FOR_COMPARING)?, id)
    }

    /// A function as `disasm --exact` prints it.
    pub fn listing(&mut self, function: u32) -> Done<String> {
        let id = self.id(function)?;
        self.mend(&[id])?;
        Ok(self.printer(&[id], Details { exact: true, ..Details::default() })?.function(id))
    }

    /// Gives the functions in a listing its code. Messages call it `name`.
    pub fn assemble(&mut self, name: &str, text: &str) -> Done {
        self.assemble_with(name, text, Settings::default())
    }

    pub(crate) fn assemble_with(&mut self, name: &str, text: &str, settings: Settings) -> Done {
        let explain = |problems| Refusal(listing::explain(name, text, problems));
        let parsed = listing::parse(text).map_err(explain)?;
        let functions = self.find_functions(&parsed).map_err(explain)?;
        let loaded = &*self.editor.loaded;
        if functions.is_empty() && !loaded.program.functions.is_empty() {
            return Err(Refusal(vec![catalogue::BAD_LISTING.with(format!("'{name}' has no function"))]));
        }
        let (printer, assembler) =
            (self.printer(&functions, Details::FOR_COMPARING)?, Assembler::new(&loaded.program, self.isa()?));
        let bodies: Vec<_> = functions.into_iter().zip(&parsed.functions).collect();
        let results = loaded.workers.map(&bodies, 1, |&(id, new)| -> Done<_> {
            Ok(assembler.function(id, &present_text(&printer, id)?, new, settings))
        });
        let (mut plans, mut problems) = (Vec::new(), Vec::new());
        for ((id, _), result) in bodies.into_iter().zip(results) {
            match result? {
                Ok(change) => plans.extend(change.map(|(plan, mending)| (id, plan, mending))),
                Err(more) => problems.extend(more),
            }
        }
        if !problems.is_empty() {
            return Err(explain(problems));
        }
        self.apply_all(plans)
    }

    /// The function that each part of a listing is for.
    fn find_functions(&self, parsed: &listing::Listing) -> Result<Vec<FunctionId>, Vec<Problem>> {
        let (program, arch) = (&self.editor.loaded.program, self.editor.loaded.options.arch.number);
        let is_foreign =
            |(target, _): &&(String, _)| target.trim_end_matches(['a', 'f']) != format!("sm_{arch}");
        if let Some((target, line)) = parsed.targets.iter().find(is_foreign) {
            return Err(vec![Problem::new(
                *line,
                format!("this code is for {target}, and the cubin for sm_{arch}"),
            )]);
        }
        if let Some(first) = parsed.loose.statements.first() {
            let problem = first.problem("this is not in a function");
            return Err(vec![problem.note("a function starts with a line like .section .text.NAME")]);
        }
        let name_of = |id| printable(&program.function_symbol(id).text());
        let all: Vec<_> = self.live_functions().into_iter().map(|id| (name_of(id), id)).collect();
        let spellings = Spellings::new(all.iter().cloned());
        // A link keeps the static functions of several files under one name, and a listing has them in order.
        let mut seen: HashMap<&str, usize> = HashMap::default();
        let (mut functions, mut problems) = (Vec::new(), Vec::new());
        for Body { name, line, .. } in &parsed.functions {
            let namesakes: Vec<_> = spellings.all(name).collect();
            let Some(&(spelling, _)) = namesakes.first() else {
                let mut problem = Problem::new(*line, format!("the cubin has no function '{name}'"));
                let near = nearest(name, all.iter().map(|(name, _)| &**name));
                problem.notes.extend(
                    near.map(|near| format!("the nearest is '{near}'; a listing cannot add a function")),
                );
                problems.push(problem);
                continue;
            };
            let count = seen.entry(spelling).or_default();
            match namesakes.get(*count) {
                Some(&(_, id)) => functions.push(id),
                None => problems.push(Problem::new(*line, format!("'{name}' has been given already"))),
            }
            *count += 1;
        }
        for Body { name, line, .. } in &parsed.functions {
            let namesakes: Vec<_> = spellings.all(name).collect();
            let given = namesakes.first().and_then(|(spelling, _)| seen.remove(spelling));
            if given.is_some_and(|given| given < namesakes.len()) {
                let text = format!(
                    "the cubin has {} functions named '{name}', so give all of them",
                    namesakes.len()
                );
                problems.push(Problem::new(*line, text));
            }
        }
        if problems.is_empty() { Ok(functions) } else { Err(problems) }
    }
}
