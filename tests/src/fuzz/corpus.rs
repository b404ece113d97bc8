//! The sound inputs that the fuzzer damages.

use std::fs;
use std::path::{Path, PathBuf};

use cubin::{elf, fatbin, host};
use tempfile::TempDir;

use crate::tools::{self, project};

/// Each architecture with its debug information and its compression.
const BUILDS: [(&str, &str, &str); 3] =
    [("80", "-O3", "speed"), ("90", "-G", "size"), ("100", "-lineinfo", "none")];

/// One of `tests/cases`, built for one architecture, in each form that an input can have.
pub struct Sample {
    pub arch: String,
    pub objects: Vec<Vec<u8>>,
    pub fatbins: Vec<Vec<u8>>,
    pub cubins: Vec<Vec<u8>>,
    /// With an index, without one, and thin.
    pub archives: Vec<Vec<u8>>,
    /// A shared library and a program.
    pub linked: Vec<Vec<u8>>,
    /// Where the thin archive's members are.
    pub folder: PathBuf,
}

pub struct Corpus {
    pub samples: Vec<Sample>,
    /// Holds `libnop.so`, and a toolkit whose ptxas cannot run, since damaged input is not for it.
    pub folder: TempDir,
}

impl Corpus {
    pub fn build(cases: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("warpld-fuzz-").tempdir().unwrap();
        fs::create_dir(folder.path().join("bin")).unwrap();
        fs::write(folder.path().join("bin/ptxas"), "").unwrap();
        let mut gcc = tools::command(folder.path(), "gcc", ["-shared", "-fPIC", "-o", "libnop.so", "-I"]);
        tools::succeed(
            gcc.args(["plugin-api/include", "plugins/examples/nop/nop.c"].map(|path| project().join(path))),
        );
        let samples =
            cases.iter().flat_map(|case| BUILDS.map(|build| Sample::build(folder.path(), case, build)));
        Self { samples: samples.collect(), folder }
    }
}

impl Sample {
    fn build(parent: &Path, case: &str, (number, mode, compression): (&str, &str, &str)) -> Self {
        let folder = parent.join(format!("{case}-{number}"));
        fs::create_dir(&folder).unwrap();
        let files = fs::read_dir(project().join("tests/cases").join(case))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let mut sources: Vec<_> = files.filter(|path| path.extension() == Some("cu".as_ref())).collect();
        sources.sort();
        let flags = format!(
            "-std=c++17 -w -dc {mode} -gencode=arch=compute_{number},code=sm_{number} --compress-mode={compression}"
        );
        tools::succeed(tools::command(&folder, tools::tool("nvcc"), flags.split(' ')).args(&sources));
        let names: Vec<_> = sources
            .iter()
            .map(|source| PathBuf::from(source.file_name().unwrap()).with_extension("o"))
            .collect();
        let objects: Vec<_> = names.iter().map(|name| fs::read(folder.join(name)).unwrap()).collect();
        let fatbin_of =
            |object: &Vec<u8>| host::all_fatbins(&elf::File::parse(object).unwrap()).unwrap()[0].to_vec();
        let fatbins: Vec<_> = objects.iter().map(fatbin_of).collect();
        let cubin_of =
            |bytes: &Vec<u8>| fatbin::parse_all(bytes).unwrap()[0][0].contents().unwrap().into_owned();
        let archive = |flags: &str| {
            let name = format!("{flags}.a");
            tools::succeed(tools::command(&folder, "ar", [flags, &name]).args(&names));
            fs::read(folder.join(name)).unwrap()
        };
        let (cubins, archives) =
            (fatbins.iter().map(cubin_of).collect(), ["rcs", "rcS", "rcT"].map(archive).into());
        let holder = project().join("tests/suite/finished/holder.c");
        for name in ["first.fatbin", "second.fatbin"] {
            fs::write(folder.join(name), &fatbins[0]).unwrap();
        }
        let link = |flags: &[&str]| {
            tools::succeed(tools::command(&folder, "gcc", flags).arg(&holder));
            fs::read(folder.join("a.out")).unwrap()
        };
        let linked = vec![link(&["-shared", "-fPIC"]), link(&["-no-pie", "-Dshow=main"])];
        Self { arch: format!("sm_{number}"), objects, fatbins, cubins, archives, linked, folder }
    }
}
