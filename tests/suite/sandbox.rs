//! A folder in which a test builds its inputs and links them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cubin::elf::{self, SectionHeader};
use tempfile::TempDir;
use warpld_tests::compare::Comparison;
use warpld_tests::equivalence::{self, Description};
use warpld_tests::tools::{self, Run};

pub const WARPLD: &str = env!("CARGO_BIN_EXE_warpld-under-test");
/// Links the sample, which every sandbox starts with.
pub const SAMPLE: &str = "-arch sm_90 kernel.cubin library.cubin";

pub struct Sandbox {
    folder: TempDir,
    /// That of the toolkit which runs in it.
    release: &'static str,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::of_release(tools::release())
    }

    pub fn of_release(release: &'static str) -> Self {
        let sandbox = Self { folder: tempfile::tempdir().unwrap(), release };
        for name in ["kernel.cu", "library.cu", "kernel.cubin", "library.cubin"] {
            fs::copy(tools::project().join("sample").join(name), sandbox.path(name)).unwrap();
        }
        sandbox
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn release(&self) -> &'static str {
        self.release
    }

    fn words(&self, line: &str) -> Vec<String> {
        let toolkit = tools::toolkit_of(self.release);
        line.split_whitespace().map(|word| word.replace("$CUDA", &toolkit.to_string_lossy())).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn file_names(&self) -> Vec<String> {
        let mut names: Vec<_> = fs::read_dir(self.folder())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// Runs a command line that has to work. NVIDIA's programs come from the pinned toolkit.
    pub fn run(&self, line: &str) -> String {
        let words = self.words(line);
        let program = Some(tools::toolkit_of(self.release).join("bin").join(&words[0]))
            .filter(|tool| tool.exists())
            .unwrap_or(words[0].clone().into());
        tools::succeed(&mut tools::command(self.folder(), program, &words[1..]))
    }

    /// Writes `source` to `NAME.cu`, and compiles it with nvcc.
    pub fn compile(&self, name: &str, flags: &str, source: &str) {
        self.write(&format!("{name}.cu"), source);
        self.run(&format!("nvcc -std=c++17 -w {flags} {name}.cu"));
    }

    /// Assembles PTX declarations into `NAME.cubin`.
    pub fn assemble(&self, name: &str, arch: &str, body: &str) {
        self.write(&format!("{name}.ptx"), format!(".version 8.8\n.target {arch}\n.address_size 64\n{body}"));
        self.run(&format!("ptxas -c -arch {arch} {name}.ptx -o {name}.cubin"));
    }

    /// warpld, on a machine that has no toolkit on `PATH`.
    pub fn command(&self, line: &str) -> Command {
        let mut command = match std::env::var_os("WARPLD_TEST_VALGRIND")
            .filter(|_| cfg!(feature = "memcheck"))
        {
            Some(valgrind) => {
                tools::command(self.folder(), valgrind, [WARPLD.into()].into_iter().chain(self.words(line)))
            }
            None => tools::command(self.folder(), WARPLD, self.words(line)),
        };
        command.env("PATH", "").env("RUST_BACKTRACE", "0");
        command
    }

    /// warpld, after a shell's `ulimit LIMIT`.
    pub fn limited(&self, limit: &str, line: &str) -> Run {
        tools::run(&mut tools::command(
            self.folder(),
            "sh",
            ["-c", &format!("ulimit {limit}; exec {WARPLD} {line}")],
        ))
    }

    pub fn warpld(&self, line: &str) -> Run {
        tools::run(&mut self.command(line))
    }

    /// Links to `out.cubin`, which has to work without a word, and describes the result.
    pub fn link(&self, line: &str) -> Description {
        let run = self.warpld(&format!("{line} -o out.cubin"));
        assert_eq!((run.status, run.stderr.as_str()), (Some(0), ""), "{line}");
        equivalence::describe(&self.read("out.cubin")).unwrap()
    }

    /// Requires a link to end with `status`, to say each of `phrases`, and to leave no file.
    #[track_caller]
    pub fn refuse(&self, line: &str, status: i32, phrases: &[&str]) {
        let before = self.file_names();
        let run = self.warpld(&format!("-o refused.cubin {line}"));
        assert_eq!(run.status, Some(status), "{line}: {run:?}");
        for phrase in phrases {
            assert!(run.stderr.contains(phrase), "{line}: no '{phrase}' in:\n{}", run.stderr);
        }
        assert_eq!(self.file_names(), before);
    }

    /// Requires a link to `out.cubin` to work, and to say each of `phrases`. Describes the result.
    #[track_caller]
    pub fn link_and_hear(&self, line: &str, phrases: &[&str]) -> Description {
        let run = self.warpld(&format!("{line} -o out.cubin"));
        assert!(
            run.status == Some(0) && phrases.iter().all(|phrase| run.stderr.contains(phrase)),
            "{line}: {run:?}"
        );
        equivalence::describe(&self.read("out.cubin")).unwrap()
    }

    /// Gives a command line to both linkers.
    pub fn compare(&self, line: &str) -> Comparison {
        Comparison::run_with(self.release, self.folder(), WARPLD.as_ref(), &self.words(line))
    }

    /// Requires nvlink and warpld to do the same with a command line.
    #[track_caller]
    pub fn agree(&self, line: &str) -> Comparison {
        let comparison = self.compare(line);
        assert_eq!(comparison.differences(), [""; 0], "{line}");
        comparison
    }

    /// Like [`Sandbox::agree`], for a link that has to work. Describes the result.
    #[track_caller]
    pub fn agree_and_link(&self, line: &str) -> Description {
        let linked = self.agree(line).warpld;
        equivalence::describe(&linked.cubin.unwrap_or_else(|| panic!("{line}: {:?}", linked.run))).unwrap()
    }
}

pub fn section(image: &[u8], name: &str) -> SectionHeader {
    let file = elf::File::parse(image).unwrap();
    file.sections().find(|section| file.name(section).unwrap() == name.as_bytes()).unwrap()
}

pub fn has_function(cubin: &Description, name: &str) -> bool {
    cubin.contains_key(&format!(".text.{name}"))
}

/// Whether a statement about `part` contains `phrase`.
pub fn says(cubin: &Description, part: &str, phrase: &str) -> bool {
    cubin.get(part).is_some_and(|statements| statements.iter().any(|statement| statement.contains(phrase)))
}
