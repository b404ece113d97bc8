//! Runs nvdisasm, and reads its listings.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use cubin::elf::{self, CodeInfo};
use sass::form::OPCODE;
use sass::syntax::tidy;
use sass::{Control, File, RegisterSet, Registers, SIZE};
use tempfile::TempDir;

/// Its tables of registers get slow on longer functions.
const REGISTER_BATCH: usize = 12_000;
/// Up to this many words at the end of a listing may simply be illegal.
const SILENT_GAP: usize = 200;
const TEXT_BATCH: usize = 400_000;
/// The opcode without the bits that tell the kinds of its operands.
pub const OPERATION: u128 = 0x1ff;
/// `ALD` and `AST`, which only graphics code has. Some of their words make nvdisasm give up on a whole run.
const AMBIGUOUS: [u128; 2] = [0x121, 0x122];
const EXIT: u128 = 0x794d | 7 << 87;

/// One instruction of a listing.
#[derive(Clone)]
pub struct Said {
    pub offset: u64,
    pub text: String,
    pub reads: RegisterSet,
    pub writes: RegisterSet,
}

/// The same without registers, since millions are kept.
#[derive(Clone)]
pub struct Text {
    pub offset: u64,
    pub text: Box<str>,
}

impl Text {
    /// Whether every field has a value that means something.
    pub fn is_valid(&self) -> bool {
        self.flaws() == 0
    }

    pub fn flaws(&self) -> usize {
        self.text.matches("INVALID").count() + self.text.matches("???").count()
    }
}

pub struct Nvdisasm {
    toolkit: PathBuf,
    /// With the `a` that allows the most instructions.
    target: String,
    folder: TempDir,
}

pub fn run(toolkit: &Path, program: &str, arguments: &[&str], file: &Path) -> Output {
    let output = Command::new(toolkit.join("bin").join(program)).args(arguments).arg(file).output();
    output.unwrap_or_else(|error| panic!("cannot run {program} of {}: {error}", toolkit.display()))
}

fn bytes(words: &[u128]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Lists `words`, leaving out those that nvdisasm refuses.
fn list<T>(
    words: &[u128],
    run: &impl Fn(&[u128]) -> Output,
    read: &impl Fn(&str) -> Vec<(u64, T)>,
) -> Vec<Option<T>> {
    let mut answers: Vec<_> = words.iter().map(|_| None).collect();
    if words.is_empty() {
        return answers;
    }
    let output = run(words);
    if output.status.success() {
        for (offset, answer) in read(&String::from_utf8_lossy(&output.stdout)) {
            answers.get_mut((offset / SIZE) as usize).map(|place| place.replace(answer));
        }
        // Some words end a listing without a message.
        let listed = answers.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        if words.len() > listed + SILENT_GAP {
            answers.splice(listed + 1.., list(&words[listed + 1..], run, read));
        }
        return answers;
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let index = |rest: &str| {
        Some(
            (u64::from_str_radix(rest.split(|digit: char| !digit.is_ascii_hexdigit()).next()?, 16).ok()?
                / SIZE) as usize,
        )
    };
    let refused: HashSet<_> = errors
        .split("at address 0x")
        .skip(1)
        .filter_map(index)
        .filter(|&index| index < words.len())
        .collect();
    let mut opcodes: Vec<_> = words.iter().map(|word| word & OPCODE).collect();
    opcodes.sort_unstable();
    opcodes.dedup();
    let all = || 0..words.len();
    let parts: [Vec<_>; 2] = if !errors.contains("fatal") && !refused.is_empty() {
        [all().filter(|index| !refused.contains(index)).collect(), Vec::new()]
    } else if let [_, _, ..] = opcodes[..] {
        // It has given up without saying rightly where, so a whole opcode is left out.
        all().partition::<Vec<_>, _>(|&index| words[index] & OPCODE < opcodes[opcodes.len() / 2]).into()
    } else {
        eprintln!(
            "nvdisasm gives up on opcode {:#x}: {}",
            opcodes[0],
            errors.lines().last().unwrap_or_default()
        );
        Default::default()
    };
    for kept in parts {
        let again = list(&kept.iter().map(|&index| words[index]).collect::<Vec<_>>(), run, read);
        kept.into_iter().zip(again).for_each(|(index, answer)| answers[index] = answer);
    }
    answers
}

impl Nvdisasm {
    pub fn new(toolkit: &Path, arch: u32) -> Self {
        let target = format!("{arch}{}", if arch >= 90 { "a" } else { "" });
        Self {
            toolkit: toolkit.into(),
            target,
            folder: tempfile::tempdir().expect("there is a temporary folder"),
        }
    }

    fn on_file(&self, program: &str, arguments: &[&str], name: &str, contents: &[u8]) -> Output {
        let path = self.folder.path().join(name);
        fs::write(&path, contents).expect("the temporary folder can be written");
        run(&self.toolkit, program, arguments, &path)
    }

    pub fn texts(&self, words: &[u128]) -> Vec<Option<Text>> {
        let run = |words: &[u128]| {
            self.on_file("nvdisasm", &["-ndf", "-b", &format!("SM{}", self.target)], "words", &bytes(words))
        };
        let read = |listing: &str| {
            listing
                .lines()
                .filter_map(instruction)
                .map(|(offset, text)| (offset, Text { offset, text: text.into() }))
                .collect()
        };
        let is_wanted = |word: &u128| !AMBIGUOUS.contains(&(word & OPERATION));
        let wanted: Vec<_> = words.iter().copied().filter(is_wanted).collect();
        let mut answers = wanted.chunks(TEXT_BATCH).flat_map(|words| list(words, &run, &read));
        words.iter().map(|word| is_wanted(word).then(|| answers.next())??).collect()
    }

    /// nvdisasm gives registers only for a cubin, so the words replace an empty kernel's code.
    pub fn registers(&self, words: &[u128]) -> Vec<Option<Said>> {
        let kernel = self.folder.path().join("kernel.cubin");
        let ptx = b".version 8.8\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }";
        self.on_file(
            "ptxas",
            &["-arch", &format!("sm_{}", self.target), "-o", &kernel.to_string_lossy()],
            "kernel.ptx",
            ptx,
        );
        let kernel = fs::read(kernel).expect("ptxas compiles an empty kernel");
        let run = |words: &[u128]| {
            let code = bytes(&[words, &[Control::SLOW.apply(EXIT)]].concat());
            self.on_file(
                "nvdisasm",
                &["-c", "-plr", "-lrm", "narrow"],
                "words.cubin",
                &with_code(&kernel, &code),
            )
        };
        let read = |listing: &str| {
            functions(listing)
                .into_iter()
                .flat_map(|(_, lines)| lines)
                .map(|said| (said.offset, said))
                .collect()
        };
        words.chunks(REGISTER_BATCH).flat_map(|words| list(words, &run, &read)).collect()
    }
}

/// A cubin of one function, with other code.
fn with_code(cubin: &[u8], code: &[u8]) -> Vec<u8> {
    // Where ELF has the section table's offset, a section's offset and size, and a symbol's size.
    const SECTIONS: usize = 0x28;
    const SECTION: (usize, usize, usize) = (64, 24, 32);
    const SYMBOL: (usize, usize) = (24, 16);
    let file = elf::File::parse(cubin).expect("ptxas writes ELF");
    let found = file.sections().enumerate().find(|(_, section)| section.flags & elf::flags::EXECUTE != 0);
    let symbols = file.sections().find(|section| section.kind == elf::SectionType::SYMTAB);
    let ((index, section), symbols) = found.zip(symbols).expect("a kernel has code and a symbol");
    let header = cubin[SECTIONS..].first_chunk().map_or(0, |&bytes| u64::from_le_bytes(bytes)) as usize
        + index * SECTION.0;
    let symbol = symbols.offset as usize + CodeInfo::unpack(section.info).symbol as usize * SYMBOL.0;
    let start = cubin.len().next_multiple_of(section.align as usize);
    let mut image = cubin.to_vec();
    for (at, value) in
        [(header + SECTION.1, start), (header + SECTION.2, code.len()), (symbol + SYMBOL.1, code.len())]
    {
        image[at..at + 8].copy_from_slice(&(value as u64).to_le_bytes());
    }
    image.resize(start, 0);
    [&image, code].concat()
}

fn instruction(line: &str) -> Option<(u64, String)> {
    let (offset, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    Some((u64::from_str_radix(offset, 16).ok()?, tidy(rest.split_once(';')?.0)))
}

/// The register of each column of a table, from the rows of its head.
fn columns(head: &[&str]) -> Vec<Option<(File, u8)>> {
    let Some(titles) = head.first() else { return Vec::new() };
    let file = |title: &str| match title.trim() {
        "GPR" => Some(File::General),
        "UGPR" => Some(File::Uniform),
        "PRED" => Some(File::Predicate),
        "UPRED" => Some(File::UniformPredicate),
        _ => None,
    };
    let files = titles.split('|').flat_map(|title| std::iter::repeat_n(file(title), title.len() + 1));
    let number = |column: usize| {
        let digits = head[1..].iter().filter_map(|row| char::from(*row.as_bytes().get(column)?).to_digit(10));
        digits.reduce(|number, digit| number * 10 + digit).map(|number| number as u8)
    };
    files.enumerate().map(|(column, file)| file.zip(number(column))).collect()
}

/// Each section of a listing with its instructions, and their registers if it has tables of these.
pub fn functions(listing: &str) -> Vec<(String, Vec<Said>)> {
    let (mut functions, mut head, mut registers) = (Vec::<(String, Vec<_>)>::new(), Vec::new(), None);
    for line in listing.lines() {
        let row = line.split_once("// |").map_or("", |(_, row)| row);
        if let Some(name) = line.trim_start().strip_prefix(".section\t") {
            functions.push((name.split(',').next().unwrap_or_default().into(), Vec::new()));
            (head, registers) = (Vec::new(), None);
        } else if let Some(((offset, text), (_, lines))) = instruction(line).zip(functions.last_mut()) {
            let marked = |marks: &[u8]| {
                let cells =
                    row.bytes().zip(registers.iter().flatten()).filter(|(mark, _)| marks.contains(mark));
                cells
                    .filter_map(|(_, register): (_, &Option<_>)| {
                        register.map(|(file, first)| Registers { file, first, count: 1 })
                    })
                    .collect()
            };
            lines.push(Said { offset, text, reads: marked(b"vx"), writes: marked(b"^x") });
        } else if line.contains("// +-") && !head.is_empty() {
            registers.get_or_insert_with(|| columns(&head));
        } else if !row.is_empty() && registers.is_none() {
            head.push(row);
        }
    }
    functions
}
