//! The pipeline `small`. That its programs run is tested with those of `tests/gpu`.

use std::collections::{BTreeMap, BTreeSet};

use cubin::elf::{File, Home, SymbolType};
use warpld_tests::tools::project;

use crate::sandbox::{SAMPLE, Sandbox, section};

/// The names of the functions or of the variables.
fn defined(image: &[u8], kind: SymbolType) -> BTreeSet<String> {
    let file = File::parse(image).unwrap();
    let table = file.sections().position(|header| file.name(&header) == Ok(b".symtab")).unwrap();
    let table = file.symbols(table as u32).unwrap();
    let symbols = (0..table.count()).map(|index| table.get(index).unwrap());
    symbols
        .filter(|symbol| symbol.kind == kind && symbol.home != Home::Undefined)
        .map(|symbol| String::from_utf8_lossy(table.string(symbol.name).unwrap()).into_owned())
        .collect()
}

fn contents<'i>(image: &'i [u8], name: &str) -> &'i [u8] {
    let header = section(image, name);
    &image[header.offset as usize..][..header.size as usize]
}

/// For each instruction of each function, what nvdisasm says of its source and of its PTX, with that line's text.
fn sources(sandbox: &Sandbox, file: &str) -> BTreeMap<String, Vec<String>> {
    let (image, mut functions) = (sandbox.read(file), BTreeMap::<_, Vec<_>>::new());
    // It names a place only when that changes, even from one function to the next.
    let [mut function, mut source, mut new_source, mut ptx] = [const { String::new() }; 4];
    for line in sandbox.run(&format!("nvdisasm -c -gi -gp {file}")).lines().map(str::trim) {
        if let Some(name) = line.strip_prefix(".text.").and_then(|rest| rest.strip_suffix(':')) {
            function = name.into();
        } else if let Some((name, number)) =
            line.strip_prefix("//## File \".").and_then(|rest| rest.split_once("\", line "))
        {
            let mut lines = contents(&image, &format!(".{name}")).split(|&byte| byte == 0);
            let text = String::from_utf8_lossy(lines.nth(number.parse::<usize>().unwrap() - 1).unwrap());
            ptx = format!("{line}: {text}");
        } else if line.starts_with("//##") {
            new_source += line;
        } else if line.starts_with("/*") {
            if !new_source.is_empty() {
                source = std::mem::take(&mut new_source);
            }
            functions.entry(function.clone()).or_default().push(format!("{source} {ptx}"));
        }
    }
    functions
}

/// The bytes of each function's entry in `.debug_frame` and of its common part, as the links lead to them.
fn frames(image: &[u8], follows_links: bool) -> Vec<Vec<u8>> {
    let bytes = contents(image, ".debug_frame");
    let number = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) as usize;
    let (mut at, mut common, mut entries) = (0, 0, Vec::new());
    while at < bytes.len() {
        let end = at + 12 + number(at + 4);
        match number(at + 12) {
            usize::MAX => common = at,
            link => {
                assert!(!follows_links || link == common);
                entries
                    .push([&bytes[common..common + 12 + number(common + 4)], &bytes[at + 20..end]].concat());
            }
        }
        at = end;
    }
    entries
}

#[test]
fn twins_are_folded_and_what_stays_of_the_debug_information_is_as_it_was() {
    let sandbox = Sandbox::new();
    let folder = project().join("tests/gpu/programs/twins").display().to_string();
    let targets = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_100,code=sm_100";
    sandbox.run(&format!("nvcc -std=c++17 -w -lineinfo {targets} -dc {folder}/main.cu {folder}/other.cu"));
    for arch in ["sm_80", "sm_100"] {
        let line = format!("-arch {arch} main.o other.o --suppress-stack-size-warning");
        sandbox.link(&line);
        sandbox.run("mv out.cubin plain.cubin");
        sandbox.link(&format!("{line} --pipeline small --verify-each"));
        let (plain, small) = (sandbox.read("plain.cubin"), sandbox.read("out.cubin"));

        let functions = defined(&small, SymbolType::FUNCTION);
        let count = |part: &str| functions.iter().filter(|name| name.contains(part)).count();
        let counts =
            ["5depth", "10four_times", "6scaled", "8rescaled", "4bump", "7negated", "6Unused"].map(count);
        assert_eq!(counts, [1, 1, 1, 2, 2, 2, 0], "{functions:?}");
        let variables = defined(&small, SymbolType::OBJECT);
        assert!(
            !variables.iter().any(|name| name.starts_with("unused") || name.contains("Unused")),
            "{variables:?}"
        );

        let (before, after) = (sources(&sandbox, "plain.cubin"), sources(&sandbox, "out.cubin"));
        assert!(after.keys().eq(&functions));
        for (function, rows) in &after {
            assert!(
                rows.iter().any(|row| row.contains("ptx_txt")) && *rows == before[function],
                "{function}"
            );
        }
        let (before, after) = (frames(&plain, false), frames(&small, true));
        assert!(after.len() == functions.len() && after.iter().all(|entry| before.contains(entry)));
        let has = |image: &[u8], text: &str| memchr::memmem::find(image, text.as_bytes()).is_some();
        for gone in ["never_called", "unused_values["] {
            assert!(has(&plain, gone) && !has(&small, gone), "{gone}");
        }
    }
}

#[test]
fn nvidias_finalizer_makes_the_same_tables_of_a_stripped_mercury_image() {
    let sandbox = Sandbox::new();
    for name in ["a", "b"] {
        let source = format!(
            "__device__ __forceinline__ int inner(int x) {{ return __brev(x) * x; }}
            inline __device__ __noinline__ int common(int x) {{ return inner(x) + 1; }}
            __global__ void {name}(int* p) {{ *p = common(inner(*p)); }}"
        );
        sandbox.compile(name, "-arch=sm_100 -lineinfo -rdc=true -cubin", &source);
    }
    let finalized = ["", "--pass strip-dead-debug"].map(|flags| {
        sandbox.link(&format!("-arch sm_100 -r a.cubin b.cubin {flags}"));
        sandbox.run("nvlink -arch sm_103 out.cubin -o final.cubin");
        (sandbox.read("out.cubin").len(), sources(&sandbox, "final.cubin"))
    });
    assert!(finalized[1].0 < finalized[0].0 && finalized[1].1.len() == 3);
    assert_eq!(finalized[0].1, finalized[1].1);
}

#[test]
fn the_variables_that_stay_are_those_of_nvlinks_lto() {
    let sandbox = Sandbox::new();
    sandbox.compile(
        "a",
        "-gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=lto_90 -dc",
        "__device__ int unused = 3, named, named_too = 1, by_dead_code, by_kernel, pointee, *pointer = &pointee;
        __constant__ int named_constant, unused_constant = 2; static __device__ int named_static, unused_static = 1;
        namespace n { template <class T> __device__ T instance = 1; }
        __device__ int dead() { return by_dead_code; } __global__ void k() { by_kernel++; }
        void host(void** p) { k<<<1, 1>>>(); cudaGetSymbolAddress(p, named); cudaGetSymbolAddress(p, named_constant);
            cudaGetSymbolAddress(p, named_static); cudaGetSymbolAddress(p, pointer); cudaGetSymbolAddress(p, n::instance<int>); }",
    );
    let variables = |file| defined(&sandbox.read(file), SymbolType::OBJECT);
    for flags in ["", "-kernels-used=k -variables-used=named_t", "-kernels-used=k"] {
        sandbox.run(&format!(
            "nvlink -arch sm_90 -dlto -nvvmpath $CUDA/nvvm a.o -L$CUDA/lib -lcudadevrt {flags} -o lto"
        ));
        sandbox.link(&format!("-arch sm_90 a.o --pass gc-data {flags}"));
        assert_eq!(variables("out.cubin"), variables("lto"), "{flags}");
    }

    let stays = |flags: &str, phrases: &[&str]| {
        sandbox.link_and_hear(&format!("-arch sm_90 a.o --pipeline small {flags}"), phrases);
        variables("out.cubin").contains("unused")
    };
    assert!(!stays("--notes", &["gc-data: removed 5 variables"]));
    assert!(stays("--pass-option gc-data.keep=unu*d,misspelt", &["no variable matches 'misspelt'"]));
    assert!(stays(
        "library.cubin",
        &["all global and constant variables stay, since 'library.cubin' does not say"]
    ));
    assert!(stays("-g", &["-g and --preserve-relocs keep all code"]));
    sandbox.link_and_hear(&format!("{SAMPLE} -r --pipeline small"), &["a later link may need it"]);
}
