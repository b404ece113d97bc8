//! Random `__host__ __device__` programs, whose kernels must compute what the host compiler's code does.
//!
//! Built by NVIDIA's tools alone, they test the emulator. Linked by warpld, they test the linker and the passes.

mod program;

use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::tools;

/// How a batch of programs is built.
#[derive(Clone, Copy, PartialEq, Eq, Debug, clap::ValueEnum)]
pub enum Mode {
    /// As one file, optimised
    Whole,
    /// As one file, with -G
    Debug,
    /// Linked by nvlink
    Nvlink,
    /// Linked by warpld, as are all that follow
    Warpld,
    Nop,
    Reschedule,
    Conservative,
    SharedPack,
    Small,
    /// With dce, copy-prop and swap
    Converter,
    /// After random moves that the dependences allow
    Shuffled,
    /// The same, with the old control fields completed and not made anew
    Completed,
    /// With a call before every instruction
    Hooked,
    /// The same with -G
    HookedDebug,
    /// Under coverage, racecheck and memcheck at once
    Checked,
    /// The same with -G
    CheckedDebug,
    /// As one file, and then rewritten, as are all that follow
    WholeNop,
    WholeReschedule,
    WholeHooked,
    WholeChecked,
}

impl Mode {
    /// `None` if warpld is not the linker.
    fn warpld_flags(self) -> Option<&'static str> {
        Some(match self {
            Self::Whole | Self::Debug | Self::Nvlink => return None,
            Self::Warpld => "",
            Self::Nop | Self::WholeNop => "--load-plugin ./libnop.so --pass nop",
            Self::Reschedule | Self::WholeReschedule => "--pipeline reschedule",
            Self::Conservative => "--pipeline conservative",
            Self::SharedPack => "--pass shared-pack",
            Self::Small => "--pipeline small",
            Self::Converter => "--pipeline reschedule --pass dce,copy-prop,swap",
            Self::Shuffled => {
                "--load-plugin ./libshuffle.so --pass shuffle,shuffle,shuffle,shuffle,shuffle,shuffle"
            }
            Self::Completed => "--load-plugin ./libshuffle.so --pass shuffle,complete",
            Self::Hooked | Self::HookedDebug | Self::WholeHooked => {
                "--pass instrument --pass-option instrument.runtime=clobber.ptx \
                 --pass-option instrument.hooks.mnemonic=clobber --pass-option instrument.mnemonics=*"
            }
            Self::Checked | Self::CheckedDebug | Self::WholeChecked => "--pass coverage,racecheck,memcheck",
        })
    }
}

/// Some programs in one executable, since nvcc takes long to start.
pub struct Batch<'b> {
    pub folder: &'b Path,
    pub warpld: &'b Path,
    pub seeds: Range<u32>,
    /// Their numbers. All are compiled from the PTX for the first.
    pub architectures: &'b [u32],
}

impl Batch<'_> {
    /// Returns what has gone wrong.
    pub fn check(&self, modes: &[Mode]) -> Vec<String> {
        self.write();
        let mut failures = Vec::new();
        for &mode in modes {
            let name = format!("./{mode:?}");
            let built = self.build(mode, &name);
            if built.status != Some(0) {
                failures.push(format!("{mode:?} cannot be built: {}", built.stderr));
                continue;
            }
            fs::write(self.folder.join(format!("{mode:?}.log")), &built.stderr).unwrap();
            for arch in self.architectures {
                let options = format!(
                    "run --arch sm_{arch} --seed {} --instruction-limit 1000000000 {name}",
                    self.seeds.start
                );
                let run = tools::run(&mut tools::command(self.folder, self.warpld, options.split(' ')));
                if run.status != Some(0) || run.stdout != format!("{} agree\n", self.seeds.len()) {
                    failures.push(format!("{mode:?} on sm_{arch}: {}{}", run.stdout, run.stderr));
                }
            }
        }
        failures
    }

    /// How many instructions were moved in a check of [`Mode::Shuffled`], over all architectures.
    pub fn moves(&self) -> u32 {
        let log = fs::read_to_string(self.folder.join("Shuffled.log")).unwrap_or_default();
        let counts = log.lines().filter_map(|line| line.split_once(" moves")?.0.rsplit(' ').next());
        counts.map(|count| count.parse::<u32>().unwrap()).sum()
    }

    fn write(&self) {
        let mut files = [(); program::FILES].map(|()| String::from("#include \"prelude.cuh\"\n"));
        let mut main = String::from(
            "int main() {\n    int count = 0;\n    cudaDeviceSetLimit(cudaLimitStackSize, 16384);\n",
        );
        for seed in self.seeds.clone() {
            for (file, text) in files.iter_mut().zip(program::write(seed)) {
                *file += &text;
            }
            main += &format!("    count += agrees<p{seed}::f0>({seed});\n");
        }
        files[0] += &(main + "    printf(\"%d agree\\n\", count);\n}\n");
        let write = |name: &str, text: &str| fs::write(self.folder.join(name), text).unwrap();
        write("prelude.cuh", include_str!("prelude.cuh"));
        write("whole.cu", &files.concat());
        for (number, text) in files.iter().enumerate() {
            write(&format!("{number}.cu"), text);
        }
    }

    fn nvcc(&self, nvcc: &Path, line: &str, warpld_flags: &str) -> tools::Run {
        let codes: Vec<_> = self.architectures.iter().map(|arch| format!("sm_{arch}")).collect();
        let target = format!("-arch=compute_{} -code={}", self.architectures[0], codes.join(","));
        // Neither compiler may fuse a product with a sum.
        let line =
            format!("-std=c++17 -w -cudart=shared -fmad=false -Xcompiler -ffp-contract=off {target} {line}");
        tools::run(tools::command(self.folder, nvcc, line.split(' ')).env("WARPLD_FLAGS", warpld_flags))
    }

    fn build(&self, mode: Mode, name: &str) -> tools::Run {
        let nvcc = tools::tool("nvcc");
        if matches!(mode, Mode::Whole | Mode::Debug) {
            return self.nvcc(
                &nvcc,
                &format!("{}whole.cu -o {name}", if mode == Mode::Debug { "-G " } else { "" }),
                "",
            );
        }
        if matches!(mode, Mode::WholeNop | Mode::WholeReschedule | Mode::WholeHooked | Mode::WholeChecked) {
            return self.rewrite(mode.warpld_flags().unwrap_or_default(), name);
        }
        let (debug, folder) = if matches!(mode, Mode::HookedDebug | Mode::CheckedDebug) {
            ("-G ", "debug")
        } else {
            ("", "plain")
        };
        if fs::create_dir(self.folder.join(folder)).is_ok() {
            let compiled = self.nvcc(&nvcc, &format!("{debug}-dc 0.cu 1.cu -odir {folder}"), "");
            if compiled.status != Some(0) {
                return compiled;
            }
        }
        let link = format!("{debug}-rdc=true {folder}/0.o {folder}/1.o -o {name}");
        let Some(flags) = mode.warpld_flags() else { return self.nvcc(&nvcc, &link, "") };
        self.prepare_passes();
        self.nvcc(&self.folder.join("overlay/bin/nvcc"), &link, flags)
    }

    fn rewrite(&self, flags: &str, name: &str) -> tools::Run {
        if !self.folder.join("Whole").exists() {
            let built = self.build(Mode::Whole, "Whole");
            if built.status != Some(0) {
                return built;
            }
        }
        self.prepare_passes();
        // Code that is left out would pass unchecked.
        let line = format!("rewrite Whole -o {name} --cuda overlay {flags}");
        let mut run = tools::run(&mut tools::command(self.folder, self.warpld, line.split_whitespace()));
        run.status = run.status.filter(|_| !run.stderr.contains("have not reached"));
        run
    }

    /// Makes the overlay, the plugin and the hook.
    fn prepare_passes(&self) {
        if !self.folder.join("overlay").exists() {
            tools::succeed(
                tools::command(self.folder, self.warpld, ["overlay", "overlay", "--cuda"])
                    .arg(tools::toolkit()),
            );
            let plugins =
                [("libnop.so", "plugins/examples/nop/nop.c"), ("libshuffle.so", "tests/plugins/shuffle.c")];
            for (plugin, source) in plugins {
                let mut compiler =
                    tools::command(self.folder, "cc", ["-shared", "-fPIC", "-o", plugin, "-I"]);
                tools::succeed(
                    compiler.args(["plugin-api/include", source].map(|path| tools::project().join(path))),
                );
            }
            let mut compiler = tools::command(
                self.folder,
                tools::tool("nvcc"),
                ["-arch=compute_75", "-rdc=true", "-ptx", "-I"],
            );
            tools::succeed(compiler.args(
                ["plugin-api/include", "tests/gpu/tools/clobber.cu"].map(|path| tools::project().join(path)),
            ));
        }
    }
}
