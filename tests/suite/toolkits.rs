//! Toolkits other than 13.0, and inputs from several.

use cubin::elf::{self, names};
use warpld_tests::equivalence::differences;
use warpld_tests::tools;

use crate::sandbox::{SAMPLE, Sandbox, WARPLD, says, section};

/// Compiles the sample's PTX to `NAME-RELEASE.cubin`.
fn assemble_sample(sandbox: &Sandbox, release: &str, arch: &str) {
    sandbox.run(&format!("nvcc -arch={arch} -rdc=true -ptx kernel.cu library.cu"));
    for name in ["kernel", "library"] {
        let ptx = String::from_utf8(sandbox.read(&format!("{name}.ptx"))).unwrap();
        sandbox.write("any.ptx", ptx.replace(".version 9.0", ".version 8.8"));
        sandbox.run(&format!(
            "{}/bin/ptxas -c -arch {arch} any.ptx -o {name}-{release}.cubin",
            tools::toolkit_of(release).display()
        ));
    }
}

#[test]
fn the_output_follows_the_toolkit() {
    let (sandbox, root) = (Sandbox::new(), tools::toolkit_of("13.5"));
    let root = root.display();
    for arch in ["sm_80", "sm_90", "sm_100"] {
        ["13.0", "13.5"].into_iter().for_each(|release| assemble_sample(&sandbox, release, arch));
        for inputs in ["kernel-13.5.cubin library-13.5.cubin", "kernel-13.0.cubin library-13.5.cubin"] {
            // The finalizer of one release rewrites the code of another.
            if arch == "sm_100" && inputs.contains("13.0") {
                continue;
            }
            sandbox.run(&format!("{root}/bin/nvlink -arch {arch} {inputs} -o theirs.cubin"));
            // The newest input decides where the toolkit is older.
            for toolkit in
                [format!("--cuda {root}"), format!("-L{root}/lib"), "--cuda $CUDA".into(), String::new()]
            {
                sandbox.link(&format!("-arch {arch} {inputs} {toolkit}"));
                assert_eq!(
                    differences(&sandbox.read("theirs.cubin"), &sandbox.read("out.cubin")),
                    [""; 0],
                    "{arch} {inputs} {toolkit}"
                );
            }
        }
    }
    sandbox.run(&format!("{root}/bin/nvlink {SAMPLE} -o theirs.cubin"));
    sandbox.link(&format!("{SAMPLE} --cuda {root}"));
    assert_eq!(differences(&sandbox.read("theirs.cubin"), &sandbox.read("out.cubin")), [""; 0]);
}

#[test]
fn inputs_from_cuda_12_are_converted_or_keep_their_form() {
    let sandbox = Sandbox::new();
    for arch in ["sm_80", "sm_90", "sm_100"] {
        ["13.0", "12.9-ptxas"].into_iter().for_each(|release| assemble_sample(&sandbox, release, arch));
        let old = format!("-arch {arch} kernel-12.9-ptxas.cubin library-12.9-ptxas.cubin");
        assert!(says(&sandbox.agree_and_link(&old), ".nv.info.smooth", "NUM_BARRIERS"));
        sandbox.agree_and_link(&format!("-arch {arch} kernel-13.0.cubin library-12.9-ptxas.cubin"));

        let kept = sandbox.link(&old);
        let version = elf::File::parse(&sandbox.read("out.cubin")).unwrap().abi_version();
        assert_eq!(
            (version == elf::LEGACY_ABI_VERSION, kept.contains_key(names::LEGACY_CUDA_NOTE)),
            (arch != "sm_100", arch == "sm_100")
        );
    }
}

#[test]
fn an_input_from_the_future_links_only_if_all_of_it_is_known() {
    let sandbox = Sandbox::new();
    for name in ["kernel.cubin", "library.cubin"] {
        let mut image = sandbox.read(name);
        let note = section(&image, names::CUDA_NOTE);
        image[(note.offset + note.size) as usize - 4] = 149;
        sandbox.write(name, image);
    }
    let run = tools::run(&mut tools::command(
        sandbox.folder(),
        WARPLD,
        format!("{SAMPLE} -o out.cubin").split(' '),
    ));
    assert!(
        run.status == Some(0)
            && run.stderr.matches("warning").count() == 1
            && run.stderr.contains("CUDA 14.9"),
        "{run:?}"
    );
    sandbox.refuse(&format!("{SAMPLE} --cuda-api-version 13.0"), 1, &["newer than toolkit (149 vs 130)"]);

    let mut image = sandbox.read("kernel.cubin");
    let first_attribute = section(&image, ".nv.info.smooth").offset as usize + 1;
    image[first_attribute] = 0xee;
    sandbox.write("kernel.cubin", image);
    sandbox.refuse(SAMPLE, 1, &["'kernel.cubin' newer than toolkit (149 vs 135)", "attribute 0xee"]);
}
