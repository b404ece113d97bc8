//! The sound inputs that the fuzzer damages.

use std::fs;
use std::path::{Path, PathBuf};

use cubin::{elf, fatbin, host};

use crate::tools::{self, project};

/// Each architecture with its debug information and its compression.
const BUILDS: [(&str, &str, &str); 3] =
    [("80", "-O3", "speed"), ("90", "-G", "size"), ("100", "-lineinfo", "none")];
/// The flags of `ar` for an archive with an index, one without, and a thin one.
const ARCHIVES: [&str; 3] = ["rcs", "rcS", "rcT"];

/// One of `tests/cases`, built for one architecture, in each form that an input can have.
pub struct Sample {
    pub arch: String,
    pub objects: Vec<Vec<u8>>,
    pub fatbins: Vec<Vec<u8>>,
    pub cubins: Vec<Vec<u8>>,
    pub archives: Vec<Vec<u8>>,
    /// A shared library and a program.
    pub linked: Vec<Vec<u8>>,
    /// What a link makes of the objects.
    pub finished: Vec<u8>,
    /// That, from `disasm --exact`.
    pub listing: String,
    /// Where the thin archive's members are.
    pub folder: PathBuf,
}

pub struct Corpus {
    pub samples: Vec<Sample>,
    /// Holds `libnop.so`, and a toolkit whose ptxas cannot run, since damaged input is not for it.
    pub folder: PathBuf,
    /// The text of `--help` and `passes`, which has every name that means something.
    pub vocabulary: String,
}

impl Corpus {
    /// Makes the files in `folder`, unless an earlier call has.
    pub fn open(folder: &Path, cases: &[&str], warpld: &Path) -> Self {
        let is_made = folder.join("complete").exists();
        let mut samples = Vec::new();
        for case in cases {
            for build in BUILDS {
                let sample = folder.join(format!("{case}-{}", build.0));
                if !is_made {
                    Sample::make(&sample, case, build, warpld);
                }
                samples.push(Sample::read(sample, build.0));
            }
        }
        if !is_made {
            fs::create_dir_all(folder.join("bin")).unwrap();
            fs::write(folder.join("bin/ptxas"), "").unwrap();
            let mut gcc = tools::command(folder, "gcc", ["-shared", "-fPIC", "-o", "libnop.so", "-I"]);
            let sources =
                ["plugin-api/include", "plugins/examples/nop/nop.c"].map(|path| project().join(path));
            tools::succeed(gcc.args(sources));
            fs::write(folder.join("complete"), "").unwrap();
        }
        let said = |word| tools::succeed(&mut tools::command(project(), warpld, [word]));
        Self { samples, folder: folder.to_owned(), vocabulary: said("--help") + &said("passes") }
    }
}

impl Sample {
    pub fn number(&self) -> u32 {
        self.arch["sm_".len()..].parse().unwrap()
    }

    pub fn isa(&self) -> &'static sass::Isa {
        sass::Isa::of(self.number()).unwrap()
    }

    fn make(folder: &Path, case: &str, (number, mode, compression): (&str, &str, &str), warpld: &Path) {
        fs::create_dir_all(folder).unwrap();
        let files = fs::read_dir(project().join("tests/cases").join(case))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut sources: Vec<_> = files.filter(|path| path.extension() == Some("cu".as_ref())).collect();
        sources.sort();
        let flags = format!(
            "-std=c++17 -w -dc {mode} -gencode=arch=compute_{number},code=sm_{number} --compress-mode={compression}"
        );
        let mut objects = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            objects.push(format!("{index}.o"));
            let mut nvcc = tools::command(folder, tools::tool("nvcc"), flags.split(' '));
            tools::succeed(nvcc.arg(source).args(["-o", &objects[index]]));
        }
        for flags in ARCHIVES {
            tools::succeed(tools::command(folder, "ar", [flags, &format!("{flags}.a")]).args(&objects));
        }
        for name in ["first.fatbin", "second.fatbin"] {
            fs::write(folder.join(name), fatbin_of(&fs::read(folder.join("0.o")).unwrap())).unwrap();
        }
        for flags in [["-shared", "-fPIC", "-olibrary"], ["-no-pie", "-Dshow=main", "-oprogram"]] {
            let holder = project().join("tests/suite/finished/holder.c");
            tools::succeed(tools::command(folder, "gcc", flags).arg(holder));
        }
        let link = ["--cuda-release=13.0", &format!("-arch=sm_{number}"), "-o", "finished.cubin"];
        tools::succeed(tools::command(folder, warpld, link).args(&objects));
        let listing =
            tools::succeed(&mut tools::command(folder, warpld, ["disasm", "--exact", "finished.cubin"]));
        fs::write(folder.join("listing"), listing).unwrap();
    }

    fn read(folder: PathBuf, number: &str) -> Self {
        let read = |name: &str| fs::read(folder.join(name)).unwrap();
        let objects: Vec<_> =
            (0..).map_while(|index| fs::read(folder.join(format!("{index}.o"))).ok()).collect();
        let fatbins: Vec<_> = objects.iter().map(|object| fatbin_of(object)).collect();
        let cubin_of =
            |bytes: &Vec<u8>| fatbin::parse_all(bytes).unwrap()[0][0].contents().unwrap().into_owned();
        Self {
            arch: format!("sm_{number}"),
            cubins: fatbins.iter().map(cubin_of).collect(),
            objects,
            fatbins,
            archives: ARCHIVES.map(|flags| read(&format!("{flags}.a"))).into(),
            linked: vec![read("library"), read("program")],
            finished: read("finished.cubin"),
            listing: String::from_utf8(read("listing")).unwrap(),
            folder,
        }
    }
}

fn fatbin_of(object: &[u8]) -> Vec<u8> {
    host::all_fatbins(&elf::File::parse(object).unwrap()).unwrap()[0].to_vec()
}
