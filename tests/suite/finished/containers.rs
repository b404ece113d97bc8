//! `warpld rewrite` on fatbins, objects, archives, libraries and programs.

use std::os::unix::fs::PermissionsExt;

use warpld_tests::tools;

use super::{NOP, TWO_KERNELS};
use crate::sandbox::Sandbox;

/// Has `first.fatbin` for sm_90 with PTX, `second.fatbin` for sm_80 and sm_100, and a C file that holds them.
fn with_fatbins() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.build_nop();
    sandbox.compile("first", "-arch=sm_90 -fatbin", TWO_KERNELS);
    let targets = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_100,code=sm_100";
    sandbox.compile("second", &format!("{targets} -fatbin -Xfatbin=-compress-all"), TWO_KERNELS);
    sandbox.write("holder.c", include_str!("holder.c"));
    sandbox.write("main.c", "int show(void); int main(void) { return show(); }");
    sandbox
}

/// `tests/builds/aarch64` sets these to a cross compiler's prefix and to an emulator.
fn host_tool(name: &str) -> String {
    std::env::var("WARPLD_TEST_HOST_PREFIX").unwrap_or_default() + name
}

/// Runs a program of `holder.c`, and says which functions it has found padded.
fn padded_at_run_time(sandbox: &Sandbox, program: &str) -> Vec<bool> {
    let runner = std::env::var("WARPLD_TEST_HOST_RUNNER").unwrap_or_default();
    let line = format!("LD_LIBRARY_PATH=. {runner} ./{program} >seen.fatbin");
    tools::succeed(&mut tools::command(sandbox.folder(), "sh", ["-c", &line]));
    let fatbins = sandbox.read("seen.fatbin");
    let mut padded = Vec::new();
    for fatbin in cubin::fatbin::locate_all(&fatbins).unwrap() {
        sandbox.write("one.fatbin", &fatbins[fatbin.range]);
        padded.extend(sandbox.padded("one.fatbin"));
    }
    padded
}

#[test]
fn host_files_of_each_kind_load_their_grown_code_and_survive_strip() {
    let (sandbox, cc) = (with_fatbins(), host_tool("gcc"));
    let of_sm_90 = [true, true, false, false, false, false, true, true];
    sandbox.run(&format!("{cc} -c -fPIC holder.c"));
    sandbox.run(&format!("{cc} -c -fPIC main.c"));
    sandbox.run(&format!("{} rcs libheld.a holder.o main.o", host_tool("ar")));
    for (file, build, link) in [
        ("pie", "-pie holder.o main.o", ""),
        ("fixed", "-no-pie holder.o main.o", ""),
        ("packed", "-pie -Wl,-z,pack-relative-relocs holder.o main.o", ""),
        ("libholder.so", "-shared holder.o", "main.o -L. -lholder"),
        ("holder.o", "", "main.o holder.o"),
        ("libheld.a", "", "libheld.a"),
    ] {
        if !build.is_empty() {
            sandbox.run(&format!("{cc} {build} -o {file}"));
        }
        let (original, mode) =
            (sandbox.read(file), sandbox.path(file).metadata().unwrap().permissions().mode());
        assert_eq!(sandbox.rewrite_file(&format!("{file} -o same --pipeline roundtrip")), "");
        assert!(sandbox.read("same") == original, "{file}");

        let check = |expected: &[bool]| {
            assert_eq!(sandbox.padded(file), expected, "{file}");
            if !link.is_empty() {
                sandbox.run(&format!("{cc} {link} -o linked"));
            }
            assert_eq!(
                padded_at_run_time(&sandbox, if link.is_empty() { file } else { "linked" }),
                expected,
                "{file}"
            );
        };
        let said = sandbox.rewrite_file(&format!("{file} -o {file} {NOP} --arch sm_90"));
        assert!(said.contains("keeps the PTX of 2 of its fatbins"), "{said}");
        assert_eq!(sandbox.path(file).metadata().unwrap().permissions().mode(), mode);
        check(&of_sm_90);
        assert_eq!(sandbox.rewrite_file(&format!("{file} -o {file} {NOP} --remove-ptx")), "");
        sandbox.run(&format!("{} --strip-unneeded {file}", host_tool("strip")));
        check(&[true; 8]);
        assert!(!sandbox.run(&format!("cuobjdump -lelf -lptx {file}")).contains("PTX file"));
    }
}

#[test]
fn a_new_entry_has_the_header_that_fatbinary_gives_it() {
    let sandbox = with_fatbins();
    sandbox.compile("code", "-arch=sm_100f -cubin", TWO_KERNELS);
    sandbox.run("fatbinary -64 --create=old.fatbin --image3=kind=elf,sm=100f,file=code.cubin");
    sandbox.rewrite_file(&format!("old.fatbin -o new.fatbin {NOP}"));
    let new = sandbox.read("new.fatbin");
    sandbox.write("code.cubin", cubin::fatbin::parse_all(&new).unwrap()[0][0].contents().unwrap());
    sandbox.run("fatbinary -64 --create=theirs.fatbin --image3=kind=elf,sm=100f,file=code.cubin");
    assert!(new == sandbox.read("theirs.fatbin"));
}

#[test]
fn functions_are_chosen_by_name_and_threads_change_no_byte() {
    let sandbox = with_fatbins();
    sandbox.rewrite_file(&format!("second.fatbin -o one.fatbin {NOP} --function l*t --threads 1"));
    sandbox.rewrite_file(&format!("second.fatbin -o many.fatbin {NOP} --function l*t --threads 4"));
    assert!(sandbox.read("one.fatbin") == sandbox.read("many.fatbin"));
    assert_eq!(sandbox.padded("one.fatbin").iter().filter(|&&is_padded| is_padded).count(), 2);
}

#[test]
fn code_that_is_out_of_reach_is_counted() {
    let sandbox = with_fatbins();
    sandbox.run("nvcc -arch=compute_90 -fatbin first.cu -o text.fatbin");
    let said = sandbox.rewrite_file(&format!("text.fatbin -o out {NOP} --remove-ptx"));
    assert!(said.contains("not reached 2 functions") && said.contains("only PTX"), "{said}");
    assert!(sandbox.read("out") == sandbox.read("text.fatbin"));

    let holder = include_str!("holder.c").replace("1, second, 0", "1, first, 0");
    sandbox.write("holder.c", holder + r#"asm(".section .rodata\n.incbin \"kernel.cubin\"");"#);
    sandbox.run("gcc holder.c main.c -o program");
    let said = sandbox.rewrite_file(&format!("program -o out {NOP} --remove-ptx"));
    assert!(
        said.contains("4: no pointer to their fatbin")
            && said.contains("1 fatbins or cubins are kept as plain data"),
        "{said}"
    );
    let run = sandbox.warpld(&format!("rewrite program -o refused {NOP} --remove-ptx -Werror"));
    assert!(run.status == Some(255) && !sandbox.path("refused").exists(), "{run:?}");
}

#[test]
fn a_symbol_outside_its_section_is_carried_along() {
    let sandbox = with_fatbins();
    sandbox.run("gcc holder.c main.c -o program");
    sandbox.run("objcopy --add-symbol early=.nv_fatbin:0xffffffffffff0000 program");
    sandbox.rewrite_file(&format!("program -o out {NOP}"));
    assert!(sandbox.run("nm out").contains(" early"));
}

#[test]
fn the_first_section_header_stands_for_no_section() {
    let sandbox = with_fatbins();
    sandbox.run("gcc -c holder.c");
    let mut object = sandbox.read("holder.o");
    let table = u64::from_le_bytes(object[0x28..0x30].try_into().unwrap()) as usize;
    // Its type, flags and offset now describe data far beyond the file.
    (object[table + 4], object[table + 8], object[table + 28]) = (1, 2, 2);
    sandbox.write("holder.o", object);
    sandbox.rewrite_file(&format!("holder.o -o out.o {NOP}"));
    assert!(sandbox.read("out.o") != sandbox.read("holder.o"));
}

#[test]
fn damaged_and_unusual_files_are_refused_with_the_cause() {
    let sandbox = with_fatbins();
    sandbox.run("gcc holder.c main.c -o program");
    sandbox.run("gcc -shared -fPIC -nostdlib -fcf-protection=none -Wl,--build-id=none holder.c -o full.so");
    sandbox.run("gcc -c holder.c");
    sandbox.run("ar rcT thin.a holder.o");
    sandbox.run("nvcc -arch=sm_90 -c first.cu -Xcompiler=-flto -o bytecode.o");
    sandbox.run("objcopy --only-keep-debug program program.debug");
    let program = sandbox.read("program");
    sandbox.write("cut", &program[..program.len() / 2]);
    // An object's second section becomes empty, and starts far beyond the file.
    let mut object = sandbox.read("holder.o");
    let second = u64::from_le_bytes(object[0x28..0x30].try_into().unwrap()) as usize + 64;
    object[second + 28] = 1;
    object[second + 32..second + 40].fill(0);
    sandbox.write("far.o", object);
    for (line, cause) in [
        ("far.o", "a section starts beyond its end"),
        ("cut", "it is truncated or damaged"),
        ("full.so", "no room for one more segment"),
        ("thin.a", "it is a thin archive"),
        ("bytecode.o", "compiled with -flto"),
        ("program.debug", "has no contents"),
        ("program --arch sm_120", "has no machine code for sm_120"),
        ("program --function middle", "No function of 'program' matches"),
        ("program --pipeline coverage", "link it with nvcc -cudart=shared"),
    ] {
        let before = sandbox.file_names();
        let run = sandbox.warpld(&format!("rewrite {line} -o out {NOP}"));
        assert!(run.status == Some(1) && run.stderr.contains(cause), "{line}: {run:?}");
        assert_eq!(sandbox.file_names(), before);
    }
}
