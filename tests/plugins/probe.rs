//! Passes with which the tests reach every part of the ABI.

use warpld_plugin::abi::{self, Bytes, Descriptor, Fact, Setting, Word};
use warpld_plugin::{Argument, File, Info, Link, Pass, Place, Result, SymbolId, tracing};

const LENGTH: Fact<'static> = Fact::new("length", 1);
const IN_FLIGHT: Fact<'static> = Fact::new("in-flight", 1);
const WAIT_BIT: u64 = 1 << (116 - 64);

const fn anywhere(name: &'static str) -> Info {
    let (mut info, mut stage) = (Info::new(name, "Does what its script says", abi::STAGE_PRUNED), 0);
    while stage <= abi::STAGE_FINAL {
        info = info.also_at(stage);
        stage += 1;
    }
    info.options(SCRIPT_OPTIONS).knobs(KNOBS).emits(KINDS).consults(&[IN_FLIGHT])
}

const KINDS: &[Descriptor<'static>] = &[
    Descriptor::new("detail", abi::SEVERITY_NOTE, ""),
    Descriptor::new("slow", abi::SEVERITY_REMARK, ""),
    Descriptor::new("odd", abi::SEVERITY_WARNING, "Something is odd."),
    Descriptor::new("over", abi::SEVERITY_DEFERRED_ERROR, ""),
    Descriptor::new("wrong", abi::SEVERITY_ERROR, ""),
    Descriptor::new("hopeless", abi::SEVERITY_FATAL, ""),
];

const SCRIPT_OPTIONS: &[Setting<'static>] = &[
    Setting::new("script", abi::TYPE_STRING, "Commands, separated by semicolons").or("stage"),
    Setting::new("count", abi::TYPE_INTEGER, "A number").or("7"),
    Setting::new("nested.file", abi::TYPE_PATH, "A path"),
];
const KNOBS: &[Setting<'static>] = &[Setting::new("Loud", abi::TYPE_BOOL, "A switch").or("false")];

macro_rules! pass {
    ($type:ident, $info:expr, $run:expr) => {
        struct $type;

        impl Pass for $type {
            const INFO: Info = $info;

            fn run(link: &Link<'_>) -> Result {
                let run: fn(&Link<'_>) -> Result = $run;
                run(link)
            }
        }
    };
}

pass!(First, anywhere("first"), script);
pass!(Second, anywhere("second"), script);
pass!(Forget, Info::new("forget", "", abi::STAGE_CODE).invalidates(&[LENGTH]), |_| Ok(()));
pass!(Idle, Info::for_each_function("idle", "Does nothing, for each function"), |_| Ok(()));
pass!(Measure, Info::for_each_function("measure", "Counts instructions").provides(&[LENGTH]), |link| {
    link.set_fact(LENGTH, link.function(), link.words(link.function()).len().to_string().as_bytes());
    Ok(())
});
pass!(Wait, Info::for_each_function("wait", "Makes every instruction wait for scoreboard 0"), |link| {
    for (index, word) in link.words(link.function()).with_ids() {
        link.replace_word(link.function(), index, Word { high: word.high | WAIT_BIT, ..*word });
    }
    Ok(())
});
pass!(
    Editor,
    Info::new("editor", "", abi::STAGE_CODE).options(SCRIPT_OPTIONS).invalidates(&[Fact::SCHEDULE]),
    script
);
// It knows only the fact `schedule`, and leaves a mark that no built-in scheduler would.
pass!(
    Slow,
    Info::for_each_function("slow", "Has everything wait for everything").provides(&[Fact::SCHEDULE]),
    |link| {
        let function = link.this_function();
        let mut controls = function.controls();
        for (control, timing) in controls.iter_mut().zip(&function.timings().instructions) {
            let board = |flag| if timing.has(flag) { 3 } else { abi::NO_SCOREBOARD };
            let (write, read) =
                (board(abi::TIMING_TAKES_WRITE_SCOREBOARD), board(abi::TIMING_TAKES_READ_SCOREBOARD));
            *control =
                abi::Control { stall: 14, write, read, wait: abi::Control::bit(3), ..abi::Control::SLOW };
        }
        function.set_controls(&controls);
        Ok(())
    }
);

warpld_plugin::export!(First, Second, Forget, Idle, Measure, Wait, Editor, Slow);

fn script(link: &Link<'_>) -> Result {
    let script = link.option("script").as_str().unwrap_or_default();
    script.split(';').try_for_each(|command| obey(link, &command.split(':').collect::<Vec<_>>()))
}

fn obey(link: &Link<'_>, command: &[&str]) -> Result {
    // `NAME@N` is the definition in the Nth input.
    let symbol = |name: &str| match name.split_once('@') {
        Some((name, module)) => {
            let is_meant =
                |row: &abi::Symbol<'_>| row.name.get() == name.as_bytes() && row.module.to_string() == module;
            link.symbols().iter().position(is_meant).unwrap() as u32
        }
        None => name.parse().ok().or_else(|| link.find_symbol(name)).unwrap_or(abi::NONE),
    };
    let handle = |name: &str| link.symbol_with(SymbolId(symbol(name))).unwrap();
    let function = |name: &str| name.parse().unwrap_or_else(|_| link.symbols()[symbol(name)].function);
    let kind = |code: &str| Descriptor::new(code.to_owned().leak(), 0, "");
    match *command {
        ["emit", code] => link.emit(kind(code), code),
        ["emit", code, name, offset] => link.emit_at(kind(code), function(name), offset.parse()?, code),
        ["shown", code] => link.info(link.is_shown(kind(code))),
        ["stage"] => link.info(format!("stage {}", link.stage())),
        ["settings"] => {
            let (count, file, loud) = (link.option("count"), link.option("nested.file"), link.knob("Loud"));
            link.info(format!("{:?} {:?} {:?}", count.as_integer(), file.as_path(), loud.as_bool()));
        }
        ["option", name] => _ = link.option(name),
        ["warn"] => link.warning("careful\nsecond line"),
        ["fail"] => return Err("gave up".into()),
        ["panic"] => panic!("on purpose"),
        ["abort"] => std::process::abort(),
        ["log"] => tracing::info!(answer = 42, "from the plugin"),
        ["fact"] => link.set_fact(LENGTH, abi::NONE, b""),
        ["kernels"] => _ = link.kernels(),
        ["describe", name] => describe(link, function(name)),
        ["offset", name] => link.info(format!("{name} at {}", link.symbols()[symbol(name)].offset)),
        ["image"] => link.info(format!("image of {} bytes", link.image().len())),
        ["input", path] => link.add_input(path),
        ["data", name, space] => link.add_data(name, space.parse()?, 16, 8, b"hello"),
        ["section", name] => link.add_section(name, b"vendor bytes"),
        ["root", name] => link.add_root(symbol(name)),
        ["redirect", from, to] => link.redirect(symbol(from), symbol(to), &[]),
        ["wrap", original, wrapper] => link.wrap(symbol(original), symbol(wrapper)),
        ["attribute", name, attribute, number] => {
            let (attribute, number) = (attribute.parse()?, number.parse()?);
            link.set_attribute(
                function(name),
                abi::Attribute { attribute, format: abi::FORMAT_BYTE, number, payload: Bytes::EMPTY },
            );
        }
        ["order", ref names @ ..] => {
            link.order_functions(&names.iter().map(|name| function(name)).collect::<Vec<_>>())
        }
        ["choose", name] => handle(name).choose(),
        ["keep", name] => handle(name).keep(),
        ["discard", name] => handle(name).discard(),
        ["fold", name, stand_in] => handle(name).fold_into(handle(stand_in)),
        ["place", name, offset] => handle(name).place_at(offset.parse()?),
        ["definition", name] => match handle(name).expected_definition() {
            Some(definition) => link.info(format!("{name} from {}", definition.file())),
            None => link.info(format!("{name} clashes")),
        },
        ["fate", name] => link.info(format!("{name} {:?}", handle(name).fate())),
        ["placements"] => {
            for placement in link.placements() {
                link.info(format!("{} at {} of {:?}", placement.symbol, placement.offset, placement.area));
            }
        }
        ["call", name, index, hook, ref arguments @ ..] => {
            let (index, place) =
                index.strip_prefix('+').map_or((index, Place::Before), |index| (index, Place::After));
            let arguments: Vec<_> = arguments.iter().map(|text| argument(text)).collect();
            handle(name).function().unwrap().insert_call(index.parse()?, place, handle(hook), &arguments);
        }
        ["origins", name] => link.info(format!("{:?}", &handle(name).function().unwrap().origins()[..4])),
        ["replace", name, index, line] => {
            let index = index.parse()?;
            link.replace_word(function(name), index, link.assemble(&spaced(line), index)?);
        }
        ["shared", name, offset] => link.set_shared_offset(symbol(name), offset.parse()?),
        ["insert", name, index, place, lines] => {
            link.insert(function(name), index.parse()?, place.parse()?, &link.assemble_lines(&spaced(lines))?)
        }
        ["branch", name, index, target] => link.insert(
            function(name),
            index.parse()?,
            abi::PLACE_BEFORE,
            &[link.assemble_lines("@P6 BRA 0x0")?[0].to(target.parse()?)],
        ),
        ["address", name, index, line, variable] => {
            let new =
                link.assemble_lines(&spaced(line))?[0].relocated(abi::RELOCATION_LOW, symbol(variable), 4);
            link.insert(function(name), index.parse()?, abi::PLACE_BEFORE, &[new]);
        }
        ["assumed", name] => link.info(format!("{} bytes", link.fact(IN_FLIGHT, function(name)).len())),
        ["remove", name, index] => link.remove(function(name), index.parse()?),
        ["operand", name, index, operand, value] => {
            let word = link.with_operand(
                link.words(function(name))[index.parse()?],
                operand.parse()?,
                value.parse()?,
            );
            link.replace_word(function(name), index.parse()?, word.ok_or("no such value")?)
        }
        ["control", name, index, stall, write] => {
            let control =
                abi::Control { stall: stall.parse()?, stays: 1, write: write.parse()?, ..abi::Control::SLOW };
            link.replace_word(
                function(name),
                index.parse()?,
                link.with_control(link.words(function(name))[index.parse()?], control),
            )
        }
        ["decode", line] => decode(link, link.assemble(&spaced(line), 0)?),
        ["graph", name] => graph(link, function(name)),
        ["zero", name, index] => link.replace_word(function(name), index.parse()?, Word { low: 0, high: 0 }),
        _ => return Err(format!("unknown command {command:?}").into()),
    }
    Ok(())
}

fn argument(text: &str) -> Argument {
    let (kind, number) =
        text.split_at(text.find(|letter: char| letter.is_ascii_digit()).unwrap_or(text.len()));
    let number: u64 = number.parse().unwrap_or(0);
    match kind {
        "word" => Argument::Word(number as u32),
        "long" => Argument::Long(number),
        "guard" => Argument::Guard,
        "address" => Argument::Address(number as u32),
        "pair" => Argument::Pair(File::General, number as u8),
        "UR" => Argument::Register(File::Uniform, number as u8),
        "P" => Argument::Register(File::Predicate, number as u8),
        _ => Argument::Register(File::General, number as u8),
    }
}

/// Scripts have `_` for a space, `/` between instructions, `,,` before a control field, and `~` for an underscore.
fn spaced(code: &str) -> String {
    code.replace('/', "\n").replace('_', " ").replace(",,", " ; ").replace('~', "_")
}

fn describe(link: &Link<'_>, id: u32) {
    let calls = link.calls(id);
    let Some(function) = link.functions().get(id) else { return };
    let section = link.sections()[function.section];
    let name = |symbol: u32| link.symbols()[symbol].name.to_string();
    let calls: Vec<_> = calls.iter().map(|call| name(call.symbol)).collect();
    let used: std::collections::BTreeSet<_> =
        link.relocations(function.section).iter().map(|relocation| name(relocation.symbol)).collect();
    let barriers =
        link.attributes(id).iter().find(|record| record.attribute == 0x4c).map(|record| record.number);
    let (file, arch) = (link.modules()[section.module].name, link.arch());
    link.info(format!(
        "{} in {file} for {arch}: {} bytes, calls {calls:?}, uses {used:?}, barriers {barriers:?}",
        function.name, section.size
    ));
}

fn general(set: &abi::Registers) -> Vec<u32> {
    (0..255).filter(|&number| set.contains(abi::FILE_GENERAL, number)).collect()
}

fn decode(link: &Link<'_>, word: Word) {
    let instruction = link.decode(&[word])[0];
    let operands: Vec<_> = link
        .operands(word)
        .iter()
        .map(|operand| format!("{}/{}/{}{}", operand.kind, operand.flags, operand.value, operand.text))
        .collect();
    let (reads, writes) = (general(&instruction.reads), general(&instruction.writes));
    link.info(format!(
        "{}{} unit {} {reads:?} {writes:?} {}",
        instruction.mnemonic,
        instruction.modifiers,
        instruction.unit,
        operands.join(" ")
    ));
}

fn graph(link: &Link<'_>, function: u32) {
    let live = link.liveness(function, abi::Registers::default());
    for block in link.blocks(function) {
        link.info(format!(
            "{:?} to {:?} needs {:?}",
            block.instructions,
            block.successors,
            general(&live[block.instructions.start])
        ));
    }
}
