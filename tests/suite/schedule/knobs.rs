//! Each knob has an effect, and none makes a hazard, which would fail the rewrite.

use crate::sandbox::{SAMPLE, Sandbox};

const BASE: &str = "general.cubin --pipeline reschedule";

#[test]
fn each_knob_of_the_schedule_changes_it() {
    let sandbox = Sandbox::new();
    let loops = "extern \"C\" __global__ void loops(float* p, int n) {
        __shared__ float s[64];
        float a[9], sum = 0;
        for (int i = 0; i < 9; ++i) a[i] = p[i * n];
        _Pragma(\"unroll 1\") for (int i = 0; i < n; ++i) { sum += a[0]; a[0] = p[i]; p[n + i] = sum; }
        if (n > threadIdx.x) { for (int i = 1; i < 9; ++i) s[threadIdx.x + i * n] = p[i + n] * s[i]; __syncthreads(); }
        for (int i = 1; i < 9; ++i) p[i] = a[i] * sum + s[i];
    }";
    let general =
        std::fs::read_to_string(warpld_tests::tools::project().join("tests/sass/general.cu")).unwrap();
    sandbox.compile("general", "-arch=sm_90 -cubin", &format!("{general}{loops}"));
    sandbox.rewrite(BASE);
    let plain = sandbox.read("out.cubin");
    let settings = [
        "AdvancedSBCrossBlockMercuryAssume=true",
        "MercuryAssumePTXPortability=true",
        "MercuryConsumeAssumes=false",
        "MercuryDepStagePreferNonLiveinPSB=false",
        "MercuryForceISAClass=true",
        "MercuryGenSassUCode=false",
        "MercuryInsertAssumes=false",
        "MercuryInsertBackedgeDepbar=true",
        "MercuryInsertXblockWait=true",
        "MercuryIssueDelayWBStallSelfLoop=true",
        "MercuryMergePrologueBlocks=false",
        "MercuryPresumeXblockWaitBeneficial=true",
        "MercuryTepidAwareSb=false",
        "MercuryTrackMultiReadsWarLatency=false",
    ];
    let has_no_effect = |setting: &&str| {
        sandbox.rewrite(&format!("{BASE} --knob {setting}"));
        sandbox.read("out.cubin") == plain
    };
    assert_eq!(settings.into_iter().filter(has_no_effect).collect::<Vec<_>>(), [""; 0]);

    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..6 {
        let chosen: String =
            settings.iter().filter(|_| rng.bool()).map(|setting| format!(" --knob {setting}")).collect();
        sandbox.rewrite(&format!("{BASE}{chosen}"));
    }
    sandbox.rewrite(&format!("{BASE} --knob MercuryGenSassUCode=false"));
    assert!(sandbox.read("out.cubin") == sandbox.read("general.cubin"));
}

#[test]
fn the_other_knobs_report_or_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write_by_hand("LDS R2, [R3]\n@P0 EXIT\nMOV R4, R2");
    let said = |knobs: &str| sandbox.rewrite(&format!("hand.cubin --pipeline reschedule --knob {knobs}"));
    for (knobs, phrase) in [
        ("MercuryConverterStats=true", "stalls 60 -> 12, waits 0 -> 1, modelled cycles 60 -> "),
        ("MercuryConverterStats=true", " 6 bytes of assumes"),
        ("MercuryConverterStats=true --knob MercuryCompactedAssumes=false", " 4 bytes of assumes"),
        ("DumpMercOpCounts=true", "'k': EXIT 2, LDS 1, MOV 1, NOP "),
        ("MercuryDumpInstsAsBinary=true", "0000: 000"),
    ] {
        assert!(said(knobs).contains(phrase), "{}", said(knobs));
    }
    said("MercuryEncodeNewWorkerFiles=true");
    assert!(sandbox.read("warpld-functions/0-k.sass").starts_with(b"LDS R2, [R3] ; {stall="));
    for knob in ["MercuryUseActiveThreadCollectiveInsts", "MercuryDisableLegalizationOfTexToURBound"] {
        sandbox.refuse(
            &format!("{SAMPLE} --pipeline reschedule --knob {knob}=true"),
            255,
            &[knob, "instruction selection"],
        );
    }
}

#[test]
fn knob_files_work_as_people_save_them() {
    let sandbox = Sandbox::new();
    let text = "[other]\r\nx\r\n [ Knobs ] # mine\r\n  DumpMercOpCounts = True ; why\r\n\r\n";
    let wide: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into(), format!("\u{feff}{text}").into(), wide, text.replace('\n', "").into()] {
        sandbox.write("k.ini", bytes);
        assert!(sandbox.rewrite("kernel.cubin --pipeline reschedule --knobs k.ini").contains("EXIT"));
        assert_eq!(
            sandbox.rewrite("kernel.cubin --pipeline reschedule --knob DumpMercOpCounts=0 --knobs k.ini"),
            ""
        );
    }
    for (text, cause) in [
        ("DumpMercOpCounts=1", "no [knobs] heading"),
        (
            "[knobs]\n\n DumpMercOpCount=1",
            "k.ini:3:2: unknown knob 'DumpMercOpCount'; the nearest is 'DumpMercOpCounts'",
        ),
        ("[knobs]\nDumpMercOpCounts", "expected NAME = VALUE"),
        ("[knobs]\nDumpMercOpCounts=2", "must be true or false"),
    ] {
        sandbox.write("k.ini", text);
        sandbox.refuse(&format!("{SAMPLE} --pipeline reschedule --knobs k.ini"), 1, &[cause]);
    }
}
