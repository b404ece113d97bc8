//! The instruction tables, and `warpld disasm`.

use warpld_sass_probe::check;
use warpld_tests::listing::printing_differences;
use warpld_tests::tools::{self, project};

use super::TANGLE;
use crate::sandbox::{Sandbox, WARPLD, section};

#[test]
fn text_and_registers_are_nvdisasms() {
    let sandbox = Sandbox::new();
    let mut cubins = Vec::new();
    for (name, arch) in [
        ("general", "80"),
        ("general", "120"),
        ("tensor", "75"),
        ("tensor", "89"),
        ("tensor", "90a"),
        ("tensor", "100a"),
    ] {
        sandbox.run(&format!(
            "nvcc -w -arch=sm_{arch} -cubin {}/tests/sass/{name}.cu -o {arch}.cubin",
            project().display()
        ));
        cubins.push(sandbox.path(&format!("{arch}.cubin")));
    }
    for (arch, score) in check::compare(tools::toolkit(), &cubins) {
        assert!(
            score.total > 100 && score.unknown.is_empty() && score.wrong.is_empty(),
            "sm_{arch}: {score}"
        );
    }
}

#[test]
fn labels_relocations_and_lines_are_nvdisasms() {
    let sandbox = Sandbox::new();
    for flags in ["-arch=sm_80 -rdc=true -lineinfo", "-arch=sm_90 -lineinfo", "-arch=sm_100 -rdc=true -G"] {
        sandbox.compile("tangle", &format!("{flags} -cubin"), TANGLE);
        assert_eq!(printing_differences(WARPLD.as_ref(), &sandbox.path("tangle.cubin")), [""; 0], "{flags}");
    }
}

#[test]
fn code_is_found_in_any_container_and_can_be_picked() {
    let sandbox = Sandbox::new();
    let targets =
        "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90 -Xfatbin -compress-all";
    sandbox.run(&format!("nvcc {targets} -c library.cu -rdc=true"));
    sandbox.run(&format!("nvcc {targets} -fatbin library.cu -rdc=true"));
    sandbox.compile("whole", &format!("{targets} -c"), "__global__ void blend(float* p) { *p = 1; }");
    sandbox.run("ar rc libboth.a library.o whole.o");
    let count = |line: &str| {
        tools::succeed(&mut sandbox.command(&format!("disasm {line}"))).matches("\t.section").count()
    };
    assert_eq!(["library.o", "library.fatbin", "whole.o", "libboth.a"].map(count), [4, 4, 2, 6]);
    assert_eq!(count("libboth.a --arch sm_80 --function blend"), 2);
    for (line, cause) in [
        ("library.o --arch sm_75", "it has code for sm_80, sm_90"),
        ("kernel.cu", "has no machine code"),
        ("gone.o", "No such file"),
    ] {
        let run = sandbox.warpld(&format!("disasm {line}"));
        assert!(run.status == Some(1) && run.stderr.contains(cause), "{run:?}");
    }
    let detailed = sandbox.warpld("disasm library.cubin --control --hex --registers").stdout;
    let line = detailed.lines().find(|line| line.contains("RET.ABS")).unwrap();
    assert!(
        line.contains("*/ RET.ABS.NODEC R20 0x0 ; {stall=")
            && line.ends_with("*/ // reads [R20 R21] writes []"),
        "{line}"
    );
}

#[test]
fn an_unknown_word_keeps_its_bits_and_pins_its_function() {
    let sandbox = Sandbox::new();
    let mut image = sandbox.read("library.cubin");
    let start = section(&image, ".text._Z12never_calledf").offset as usize;
    image[start..start + 16].fill(0xff);
    sandbox.write("odd.cubin", &image);
    let listing = tools::succeed(&mut sandbox.command("disasm odd.cubin --registers --self-check"));
    assert!(
        listing.contains("/*0000*/ .word 0xffffffffffffffffffffffffffffffff ; // reads and writes all"),
        "{listing}"
    );

    let run = sandbox.warpld("rewrite odd.cubin -o out.cubin --pipeline roundtrip --remarks");
    assert!(
        run.stderr.contains("remark  : decode: '_Z12never_calledf' has '.word")
            && sandbox.read("out.cubin") == image,
        "{run:?}"
    );
    sandbox.build_nop();
    let run = sandbox.warpld("rewrite odd.cubin -o out.cubin --load-plugin nop/libnop.so --pass nop");
    assert!(
        run.stderr.contains("skipped '_Z12never_calledf': at offset 0x0")
            && run.stderr.contains("is unknown"),
        "{run:?}"
    );
}
