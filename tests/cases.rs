//! Links each folder of `cases/` with nvlink and with warpld, and requires the same outcome.
//!
//! A folder's `.cu` files are compiled with `nvcc -dc` and its `.ptx` files with `ptxas -c`, in name order.
//! A line `// link: FLAGS` in any of them adds flags to the link. Folders named `error-*` must fail.
//! Each case is tried with the usual toolkit and with the newest.
//! With `WARPLD_TEST_MATRIX=full`, every architecture is tried in every mode.

use std::fs;
use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Failed, Trial};
use warpld_tests::compare::Comparison;
use warpld_tests::equivalence;
use warpld_tests::tools::{self, project};

const WARPLD: &str = env!("CARGO_BIN_EXE_warpld-under-test");

#[derive(Clone, Copy)]
struct Mode {
    name: &'static str,
    compile: Option<&'static str>,
    link: Option<&'static str>,
}

const OPTIMISED: Mode = Mode { name: "opt", compile: None, link: None };
const LINE_INFO: Mode = Mode { name: "lineinfo", compile: Some("-lineinfo"), link: None };
const DEBUG: Mode = Mode { name: "debug", compile: Some("-G"), link: Some("-g") };
const PROTECTED: Mode =
    Mode { name: "protected", compile: Some("--device-stack-protector=true"), link: None };

fn sanitized() -> Mode {
    Mode { name: "sanitized", compile: Some(tools::sanitize_flag(tools::release())), link: None }
}

/// One way to build a case.
#[derive(Clone, Copy)]
struct Configuration {
    release: &'static str,
    arch: &'static str,
    mode: Mode,
}

fn matrix(case: &str) -> Vec<Configuration> {
    let usual = |(arch, mode)| Configuration { release: tools::release(), arch, mode };
    if std::env::var("WARPLD_TEST_MATRIX").is_ok_and(|matrix| matrix == "full") {
        let archs = [
            "sm_75", "sm_80", "sm_86", "sm_87", "sm_88", "sm_89", "sm_90", "sm_90a", "sm_100", "sm_100a",
            "sm_100f", "sm_103", "sm_110", "sm_120", "sm_121",
        ];
        return archs
            .into_iter()
            .flat_map(|arch| {
                [OPTIMISED, LINE_INFO, DEBUG, PROTECTED, sanitized()].map(|mode| usual((arch, mode)))
            })
            .collect();
    }
    // Compiling takes most of CI's time, so the newest toolkit takes over one, which the case's name picks.
    let mut quick = [("sm_80", OPTIMISED), ("sm_90", DEBUG), ("sm_100", LINE_INFO)].map(usual);
    quick[case.bytes().map(usize::from).sum::<usize>() % quick.len()].release = tools::NEWEST;
    quick.into()
}

fn sorted_entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

/// Under `-g` the finalizer adds instructions to optimised code, such as cudadevrt's. Those functions, and
/// no others, may have other machine code.
fn excuse_runtime_code(problems: &mut Vec<String>, folder: &Path, options: &[String]) {
    let mut link = tools::command(folder, WARPLD, options);
    tools::succeed(link.args(["-g", "--keep-system-libraries", "-w", "-o", "runtime.cubin"]));
    let runtime = equivalence::describe(&fs::read(folder.join("runtime.cubin")).unwrap()).unwrap();
    problems.retain(|problem| {
        let function = problem.strip_suffix(equivalence::REGENERATED);
        !function.is_some_and(|function| runtime.contains_key(&format!(".text.{function}")))
    });
}

fn check(case: &Path, Configuration { release, arch, mode }: Configuration) -> Result<(), Failed> {
    let toolkit = tools::toolkit_of(release);
    let folder = tempfile::Builder::new().prefix("warpld-case-").tempdir()?;
    let mut arguments =
        vec![format!("--arch={arch}"), format!("-L{}/lib", toolkit.display()), "-lcudadevrt".into()];
    let runtime_options = arguments.clone();
    arguments.extend(mode.link.map(String::from));
    for source in sorted_entries(case) {
        let text = fs::read_to_string(&source)?;
        let flags =
            text.lines().filter_map(|line| line.strip_prefix("// link:")).flat_map(str::split_whitespace);
        arguments.extend(flags.map(String::from));
        match source.extension().and_then(|extension| extension.to_str()) {
            Some("cu") => {
                let object = source.with_extension("o").file_name().unwrap().to_string_lossy().into_owned();
                let target = format!("-gencode=arch={},code={arch}", arch.replace("sm_", "compute_"));
                let mut nvcc = tools::command(
                    folder.path(),
                    toolkit.join("bin/nvcc"),
                    ["-std=c++17", "-w", "-dc", &target, "-o", &object],
                );
                tools::succeed(nvcc.args(mode.compile).arg(&source));
                arguments.push(object);
            }
            Some("ptx") => {
                let cubin =
                    source.with_extension("cubin").file_name().unwrap().to_string_lossy().into_owned();
                tools::succeed(
                    tools::command(
                        folder.path(),
                        toolkit.join("bin/ptxas"),
                        ["-c", "-arch", arch, "-o", &cubin],
                    )
                    .args(mode.link)
                    .arg(&source),
                );
                arguments.push(cubin);
            }
            _ => {}
        }
    }

    let comparison = Comparison::run_with(release, folder.path(), WARPLD.as_ref(), &arguments);
    let mut problems = comparison.differences();
    if mode.link.is_some() && !problems.is_empty() {
        excuse_runtime_code(&mut problems, folder.path(), &runtime_options);
    }
    // The other modes change register counts or keep dead code, so they can change which links fail.
    let must_fail = case.file_name().unwrap().to_string_lossy().starts_with("error-");
    if [OPTIMISED.name, LINE_INFO.name].contains(&mode.name) && must_fail != comparison.nvlink.cubin.is_none()
    {
        problems.push(format!(
            "the case does not do what its name says: nvlink gave {:?}",
            comparison.nvlink.run
        ));
    }
    if problems.is_empty() {
        return Ok(());
    }
    Err(format!(
        "{}\nthe files are in {}",
        problems[..problems.len().min(10)].join("\n"),
        folder.keep().display()
    )
    .into())
}

fn main() {
    let mut trials = Vec::new();
    for case in sorted_entries(&project().join("tests/cases")) {
        let name = case.file_name().unwrap().to_string_lossy().into_owned();
        for configuration in matrix(&name) {
            let (Configuration { release, arch, mode }, case) = (configuration, case.clone());
            let title = format!("{name}::{arch}::{}::{release}", mode.name);
            trials.push(Trial::test(title, move || check(&case, configuration)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
