//! The tables of functions that passes call. Each finds its [`Call`] and hands on to safe code.

#![expect(unsafe_code, reason = "this is the ABI boundary")]

use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;

use sass::convention;
use tracing::level_filters::LevelFilter;
use warpld_plugin::abi::{self, Array, Bytes, Context, Word};

use super::call::{Call, SharedBatch, record};
use super::facts::NewValue;
use super::registry::rows;
use super::requests::Requests;
use super::{Fact, Setting, Value, decoded};
use crate::base::diagnostics::{Descriptor, catalogue, readable};
use crate::edit::Edit;
use crate::edit::code::Change;
use crate::input::HostCode;
use crate::link::explain::Place;
use crate::link::prune::why_all_are_looked_up;
use crate::model::FunctionId;

pub unsafe extern "C" fn get_interface(name: Bytes<'_>, version: u32) -> *const c_void {
    match (name.get(), version) {
        (b"model", 1) => ptr::from_ref(&MODEL).cast(),
        (b"edits", 1) => ptr::from_ref(&EDITS).cast(),
        (b"decisions", 1) => ptr::from_ref(&DECISIONS).cast(),
        (b"settings", 1) => ptr::from_ref(&SETTINGS).cast(),
        (b"facts", 1) => ptr::from_ref(&FACTS).cast(),
        (b"sass", 1) => ptr::from_ref(&SASS).cast(),
        (b"diagnostics", 1) => ptr::from_ref(&DIAGNOSTICS).cast(),
        _ => ptr::null(),
    }
}

/// Runs the body of a service. After an error the pass is at fault, and after a panic the host is. Either ends the
/// link when the pass returns.
fn guarded<T>(batch: &SharedBatch, body: impl FnOnce() -> Result<T, String>) -> Option<T> {
    match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(answer)) => return Some(answer),
        Ok(Err(fault)) => record(batch, |batch| _ = batch.fault.get_or_insert(fault)),
        Err(panic) => record(batch, |batch| _ = batch.panic.get_or_insert(panic)),
    }
    None
}

/// An `extern "C"` function that takes a context and these arguments. Its body gives a `Result`. If that fails, the
/// pass gets the value after `else`.
macro_rules! service {
    (|$call:ident $(, $argument:ident: $type:ty)*| -> $result:ty $body:block else $nothing:expr) => {{
        unsafe extern "C" fn service(context: *const Context $(, $argument: $type)*) -> $result {
            // SAFETY: a pass hands back the pointer that it was given, which is to a live `Call`.
            let $call: &Call<'static, 'static, 'static> = unsafe { &*context.cast() };
            guarded::<$result>(&$call.batch, || $body).unwrap_or($nothing)
        }
        service
    }};
}

/// A service that returns one of the view's cached tables, or a list that is made for the call.
macro_rules! array {
    ($table:ident) => {
        service!(|call| -> Array { call.view.$table().map(Array::new) } else Array::EMPTY)
    };
    ($list:ident()) => {
        service!(|call| -> Array { call.view.$list().map(|rows| call.lend(rows)) } else Array::EMPTY)
    };
    ($list:ident(id)) => {
        service!(|call, id: u32| -> Array { call.view.$list(id).map(|rows| call.lend(rows)) } else Array::EMPTY)
    };
}

/// A service that queues an edit, or the reason why its numbers make none.
macro_rules! edit {
    (|$requests:ident, $($argument:ident: $type:ty),*| $edit:expr) => {
        service!(|call $(, $argument: $type)*| -> () {
            let $requests = Requests { program: &call.view.loaded.program, pass: call.invocation.pass };
            let edit = $edit;
            call.record(|batch| batch.queue(edit));
            Ok(())
        } else ())
    };
}

static MODEL: abi::Model = abi::Model {
    size: size_of::<abi::Model>() as u32,
    arch: service!(|call| -> Bytes<'static> { Ok(Bytes::new(call.view.arch.as_bytes())) } else Bytes::EMPTY),
    modules: array!(modules),
    symbols: array!(symbols),
    sections: array!(sections),
    functions: array!(functions),
    find_symbol: service!(|call, name: Bytes<'_>| -> u32 { Ok(call.view.find_symbol(name.get())) } else abi::NONE),
    relocations: array!(relocations(id)),
    attributes: array!(attributes(id)),
    calls: array!(calls(id)),
    words: array!(words(id)),
    kernels: array!(kernels),
    shared_variables: array!(shared_variables),
    shared_users: array!(shared_users(id)),
    output_sections: array!(output_sections),
    image: service!(|call| -> Bytes<'static> { call.view.image().map(Bytes::new) } else Bytes::EMPTY),
    flags: service!(|call| -> u32 { Ok(call.view.link_flags()) } else 0),
    looked_up: array!(looked_up()),
    why_all_looked_up: service!(|call| -> Bytes<'static> {
        Ok(call.lend_text(why_all_are_looked_up(call.view.loaded).unwrap_or_default()))
    } else Bytes::EMPTY),
    contents_in: service!(|call, section: u32, image: u32| -> Bytes<'static> {
        call.view.contents_in(section, image).map(Bytes::new)
    } else Bytes::EMPTY),
    relocations_in: service!(|call, section: u32, image: u32| -> Array {
        call.view.relocations_in(section, image).map(|rows| call.lend(rows))
    } else Array::EMPTY),
};

/// `T` is the plain data that the ABI names for the array.
fn copied<T>(array: Array) -> Vec<T> {
    // SAFETY: a pass follows the ABI.
    unsafe { rows(array) }
}

static EDITS: abi::Edits = abi::Edits {
    size: size_of::<abi::Edits>() as u32,
    add_input: edit!(|_requests, path: Bytes<'_>| Ok(Edit::AddInput(OsStr::from_bytes(path.get()).into()))),
    add_data: edit!(|requests, name: Bytes<'_>, space: u32, size: u64, align: u64, contents: Bytes<'_>| {
        requests.add_data(name.get(), space, size, align, contents.get())
    }),
    add_section: edit!(|_requests, name: Bytes<'_>, contents: Bytes<'_>| {
        Ok(Edit::AddSection { name: name.get().into(), contents: contents.get().into() })
    }),
    add_root: edit!(|requests, symbol: u32| requests.symbol(symbol).map(Edit::AddRoot)),
    redirect: edit!(|requests, from: u32, to: u32, exempt: Array| requests.redirect(
        from,
        to,
        &copied(exempt)
    )),
    set_attribute: edit!(|requests,
                          function: u32,
                          attribute: u32,
                          format: u32,
                          number: u32,
                          payload: Bytes<'_>| {
        requests.set_attribute(function, abi::Attribute { attribute, format, number, payload })
    }),
    order_functions: edit!(|requests, functions: Array| {
        requests.functions(&copied(functions)).map(Edit::OrderFunctions)
    }),
    set_shared_offset: edit!(|requests, symbol: u32, offset: u64| {
        requests.symbol(symbol).map(|symbol| Edit::SetSharedOffset { symbol, offset })
    }),
    replace_word: edit!(
        |requests, function: u32, index: u32, word: Word| requests.replace_word(function, index, word)
    ),
    insert: edit!(|requests, function: u32, index: u32, place: u32, instructions: Array| {
        requests.insert(function, index, place, &copied(instructions))
    }),
    remove: edit!(
        |requests, function: u32, index: u32| requests.change(function, Change::Remove(index as usize))
    ),
    set_controls: edit!(
        |requests, function: u32, controls: Array| requests.set_controls(function, &copied(controls))
    ),
    reserve_stack: edit!(
        |requests, function: u32, size: u32| requests.change(function, Change::ReserveStack(size))
    ),
    set_data: edit!(|requests, symbol: u32, contents: Bytes<'_>, pointers: Array| {
        requests.set_data(symbol, contents.get(), &copied(pointers))
    }),
    insert_call: edit!(|requests, function: u32, index: u32, place: u32, hook: u32, arguments: Array| {
        requests.insert_call(function, index, place, hook, &copied(arguments))
    }),
    add_input_bytes: edit!(|_requests, name: Bytes<'_>, contents: Bytes<'_>, registers: u32| {
        Ok(Edit::AddInputBytes {
            name: name.to_string(),
            contents: contents.get().into(),
            registers: (registers != 0).then_some(registers),
        })
    }),
    write_data: edit!(|requests, symbol: u32, offset: u64, bytes: Bytes<'_>| {
        requests.symbol(symbol).map(|symbol| Edit::WriteData { symbol, offset, bytes: bytes.get().into() })
    }),
    add_host_code: edit!(|_requests, name: Bytes<'_>, text: Bytes<'_>| {
        Ok(Edit::AddHostCode(HostCode { name: name.to_string(), text: text.get().into() }))
    }),
    export_variable: edit!(|requests, symbol: u32| requests.symbol(symbol).map(Edit::ExportVariable)),
    reorder: edit!(|requests, function: u32, order: Array| requests.reorder(function, &copied(order))),
    set_section: edit!(|requests, section: u32, image: u32, contents: Bytes<'_>, relocations: Array| {
        requests.set_section(section, image, contents.get(), &copied(relocations))
    }),
};

static DECISIONS: abi::Decisions = abi::Decisions {
    size: size_of::<abi::Decisions>() as u32,
    definitions: array!(definitions),
    choose_definition: edit!(|requests, symbol: u32| requests.symbol(symbol).map(Edit::ChooseDefinition)),
    fates: array!(fates),
    keep: edit!(|requests, symbol: u32| requests.symbol(symbol).map(Edit::Keep)),
    discard: edit!(|requests, symbol: u32| requests.symbol(symbol).map(Edit::Discard)),
    fold: edit!(|requests, symbol: u32, stand_in: u32| requests.fold(symbol, stand_in)),
    function_order: array!(function_order()),
    placements: array!(placements),
    place: edit!(|requests, symbol: u32, offset: u64| {
        requests.symbol(symbol).map(|symbol| Edit::Place { symbol, offset })
    }),
    why_inseparable: service!(|call, area: u32| -> Bytes<'static> {
        call.view.why_inseparable(area).map(|why| call.lend_text(why))
    } else Bytes::EMPTY),
};

extern "C" fn with_control(word: Word, control: abi::Control) -> Word {
    decoded::with_control(word.into(), control).into()
}

extern "C" fn changed_by_calls() -> abi::Registers {
    decoded::to_abi(convention::may_change())
}

extern "C" fn needed_by_calls() -> abi::Registers {
    decoded::to_abi(convention::needed_outside(convention::ARGUMENTS.len() as u8))
}

static SASS: abi::Sass = abi::Sass {
    size: size_of::<abi::Sass>() as u32,
    decode: service!(|call, words: Array| -> Array {
        call.view.isa().map(|isa| {
            let decoded = decoded::decode(isa, &copied(words));
            let rows = Array::new(&decoded.instructions);
            call.keep(decoded);
            rows
        })
    } else Array::EMPTY),
    print: service!(|call, word: Word, index: u32, is_exact: u32| -> Bytes<'static> {
        let (word, offset) = (word.into(), u64::from(index) * sass::SIZE);
        call.view.isa().map(|isa| match is_exact {
            0 => call.lend_text(isa.decode(word).text(offset)),
            _ => call.lend_text(isa.round_trip(word, offset).unwrap_or_default()),
        })
    } else Bytes::EMPTY),
    assemble: service!(|call, text: Bytes<'_>, index: u32, word: *mut Word| -> Bytes<'static> {
        call.view.isa().map(|isa| {
            let assembled = isa.assemble(&text.to_string(), u64::from(index) * sass::SIZE);
            // SAFETY: the ABI demands a valid pointer.
            let problem = assembled.map(|bits| unsafe { word.write(bits.into()) }).err();
            call.lend_text(problem.unwrap_or_default())
        })
    } else Bytes::new(b"the target's instructions are not known")),
    set_operand: service!(|call, word: *mut Word, operand: u32, value: i64| -> u32 {
        // SAFETY: the ABI demands a valid pointer.
        let word = unsafe { &mut *word };
        call.view.isa().map(|isa| {
            let changed = decoded::with_operand(isa, (*word).into(), operand, value);
            changed.map(|bits| *word = bits.into()).is_some().into()
        })
    } else 0),
    with_control,
    blocks: service!(|call, function: u32| -> Array {
        call.view.blocks(function).map(|blocks| {
            let edges = blocks.iter().flat_map(|block| block.successors.iter().chain(&block.predecessors));
            let places: Vec<_> = edges.map(|&place| place as u32).collect();
            let mut rest = &places[..];
            let mut next = |count| Array::new(rest.split_off(..count).unwrap_or_default());
            let row = |block: &sass::Block| abi::Block {
                first: block.instructions.start as u32,
                count: block.instructions.len() as u32,
                successors: next(block.successors.len()),
                predecessors: next(block.predecessors.len()),
            };
            let rows = call.lend(blocks.iter().map(row).collect());
            call.keep(places);
            rows
        })
    } else Array::EMPTY),
    liveness: service!(|call, function: u32, outside: abi::Registers| -> Array {
        call.view.code(function).map(|code| {
            let live = code.graph().liveness(&code.instructions, decoded::from_abi(outside));
            call.lend(live.into_iter().map(decoded::to_abi).collect())
        })
    } else Array::EMPTY),
    why_immovable: service!(|call, function: u32| -> Bytes<'static> {
        call.view.why_immovable(function).map(|why| call.lend_text(why))
    } else Bytes::EMPTY),
    controls: array!(controls(id)),
    timings: service!(|call, function: u32| -> Array {
        call.timed(function).map(|timed| Array::new(&timed.timings))
    } else Array::EMPTY),
    accesses: service!(|call, function: u32| -> Array {
        call.timed(function).map(|timed| Array::new(&timed.accesses))
    } else Array::EMPTY),
    latencies: array!(latencies),
    orders: array!(orders),
    memory_accesses: service!(|call, word: Word| -> Array {
        call.view.isa().map(|isa| call.lend(decoded::memory_accesses(isa.decode(word.into()))))
    } else Array::EMPTY),
    origins: array!(origins(id)),
    changed_by_calls,
    needed_by_calls,
    free_registers: array!(free_registers(id)),
    spare_registers: service!(|call| -> abi::Registers { call.view.spare_registers() } else abi::Registers::default()),
    dependences: service!(|call, function: u32, index: u32, to: u32| -> Array {
        call.view.obstacles(function, index, to).map(|obstacles| {
            let row = |(obstacle, text): (_, String)| decoded::dependence(obstacle, call.lend_text(text));
            call.lend(obstacles.into_iter().map(row).collect())
        })
    } else Array::EMPTY),
};

const UNSET: abi::Value<'static> = abi::Value { kind: abi::TYPE_UNSET, integer: 0, text: Bytes::EMPTY };

fn setting<'v>(
    call: &Call<'_, '_, '_>,
    declared: &[Setting],
    values: &'v [Option<Value>],
    name: Bytes<'_>,
) -> Result<abi::Value<'v>, String> {
    let Some(place) = declared.iter().position(|setting| setting.name.as_bytes() == name.get()) else {
        return Err(format!("asked for the setting '{name}', which it does not declare"));
    };
    let of_integer = |kind, integer| abi::Value { kind, integer, ..UNSET };
    let of_text = |kind, text| abi::Value { kind, text, ..UNSET };
    Ok(match &values[place] {
        None => UNSET,
        Some(Value::Bool(value)) => of_integer(abi::TYPE_BOOL, (*value).into()),
        Some(Value::Integer(value)) => of_integer(abi::TYPE_INTEGER, *value),
        Some(Value::String(value)) => of_text(abi::TYPE_STRING, Bytes::new(value.as_bytes())),
        Some(Value::Path(path)) => of_text(abi::TYPE_PATH, Bytes::new(path.as_os_str().as_bytes())),
        Some(Value::Paths(paths)) => {
            let mut ended = Vec::new();
            for path in paths {
                ended.extend(path.as_os_str().as_bytes());
                ended.push(0);
            }
            of_text(abi::TYPE_PATHS, call.lend_text(ended))
        }
    })
}

static SETTINGS: abi::Settings = abi::Settings {
    size: size_of::<abi::Settings>() as u32,
    option: service!(|call, name: Bytes<'_>| -> abi::Value<'static> {
        setting(call, &call.invocation.pass.options, &call.invocation.options, name)
    } else UNSET),
    knob: service!(|call, name: Bytes<'_>| -> abi::Value<'static> {
        setting(call, &call.invocation.pass.knobs, &call.invocation.knobs, name)
    } else UNSET),
};

/// Undeclared uses would escape the check of the pipeline's order.
fn declared(
    call: &Call<'_, '_, '_>,
    fact: abi::Fact<'_>,
    function: u32,
    among: &[Fact],
    role: &str,
) -> Result<(Fact, Option<FunctionId>), String> {
    let (fact, function) = (Fact::from(fact), call.view.function_or_none(function)?);
    if !among.contains(&fact) {
        return Err(format!("used the fact {fact} without declaring it as {role}"));
    }
    Ok((fact, function))
}

static FACTS: abi::Facts = abi::Facts {
    size: size_of::<abi::Facts>() as u32,
    get: service!(|call, fact: abi::Fact<'_>, function: u32| -> Bytes<'static> {
        let pass = call.invocation.pass;
        let among = if pass.consulted.contains(&fact.into()) { &pass.consulted } else { &pass.required };
        let (fact, function) = declared(call, fact, function, among, "required")?;
        Ok(Bytes::new(call.facts.get(&fact, function, call.view.ledger)))
    } else Bytes::EMPTY),
    set: service!(|call, fact: abi::Fact<'_>, function: u32, value: Bytes<'_>| -> () {
        let (fact, function) = declared(call, fact, function, &call.invocation.pass.provided, "provided")?;
        call.record(|batch| batch.facts.push(NewValue { fact, function, value: value.get().into() }));
        Ok(())
    } else ()),
};

fn report(call: &Call<'_, '_, '_>, severity: u32, text: &str) -> Result<(), String> {
    let descriptor = match severity {
        abi::SEVERITY_INFO => &catalogue::PASS_INFO,
        abi::SEVERITY_WARNING => &catalogue::PASS_WARNING,
        abi::SEVERITY_ERROR => &catalogue::PASS_ERROR,
        _ => return Err(format!("reported '{text}' with the unknown severity {severity}")),
    };
    emit(call, descriptor, text, abi::NONE, 0)
}

fn emit(
    call: &Call<'_, '_, '_>,
    descriptor: &'static Descriptor,
    text: &str,
    function: u32,
    offset: u64,
) -> Result<(), String> {
    let function = call.view.function_or_none(function)?;
    if call.hide(descriptor) {
        return Ok(());
    }
    let place =
        function.map(|function| Place { section: call.view.loaded.program.functions[function].code, offset });
    let mut lines = text.lines();
    let message =
        descriptor.with(format!("{}: {}", call.invocation.pass.name, lines.next().unwrap_or_default()));
    call.record(|batch| {
        // A refused request gets an empty answer, and whatever the pass makes of that would hide the cause.
        if batch.is_sound() {
            batch.messages.push((message.notes(lines.map(String::from)), place));
        }
    });
    Ok(())
}

extern "C" fn log_level() -> u32 {
    let levels =
        [LevelFilter::ERROR, LevelFilter::WARN, LevelFilter::INFO, LevelFilter::DEBUG, LevelFilter::TRACE];
    levels.iter().filter(|&&level| level <= LevelFilter::current()).count() as u32
}

extern "C" fn log(level: u32, text: Bytes<'_>) {
    match level {
        abi::LOG_ERROR => tracing::error!(target: "plugin", "{text}"),
        abi::LOG_WARN => tracing::warn!(target: "plugin", "{text}"),
        abi::LOG_INFO => tracing::info!(target: "plugin", "{text}"),
        abi::LOG_DEBUG => tracing::debug!(target: "plugin", "{text}"),
        _ => tracing::trace!(target: "plugin", "{text}"),
    }
}

static DIAGNOSTICS: abi::Diagnostics = abi::Diagnostics {
    size: size_of::<abi::Diagnostics>() as u32,
    report: service!(|call, severity: u32, text: Bytes<'_>| -> () { report(call, severity, &text.to_string()) } else ()),
    log_level,
    log,
    emit: service!(|call, code: Bytes<'_>, text: Bytes<'_>, function: u32, offset: u64| -> () {
        call.invocation.pass.descriptor(code).and_then(|kind| emit(call, kind, &text.to_string(), function, offset))
    } else ()),
    is_shown: service!(|call, code: Bytes<'_>| -> u32 {
        call.invocation.pass.descriptor(code).map(|kind| call.view.loaded.diagnostics.shows(kind).into())
    } else 0),
    locate: service!(|call, function: u32, offset: u64| -> Bytes<'static> {
        call.view.locate(function, offset).map(|place| call.lend_text(place))
    } else Bytes::EMPTY),
    demangle: service!(|call, name: Bytes<'_>| -> Bytes<'static> {
        Ok(call.lend_text(readable(name.get())))
    } else Bytes::EMPTY),
    frames: service!(|call, function: u32, offset: u64| -> Array {
        call.view.frames(function, offset).map(|rows| call.lend(rows))
    } else Array::EMPTY),
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_in_a_service_does_not_reach_the_pass() {
        let batch = std::sync::Mutex::default();
        assert_eq!(guarded::<u32>(&batch, || panic!("on purpose")), None);
        let batch = batch.into_inner().unwrap().unwrap();
        assert_eq!(batch.panic.unwrap().downcast_ref(), Some(&"on purpose"));
    }
}
