//! Properties of the built-in tables that need no NVIDIA tool.

use warpld_sass::form::OPCODE;
use warpld_sass::{Control, Graph, Isa, RegisterSet, table};

#[test]
fn the_table_is_written_as_it_is_read() {
    assert!(table::write(&table::read(table::BUILT_IN, None).unwrap()) == table::BUILT_IN);
    assert!(
        [75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121]
            .into_iter()
            .all(|number| Isa::of(number).is_some())
    );
}

#[test]
fn random_words_decode_print_and_assemble_again() {
    let mut rng = fastrand::Rng::with_seed(1);
    for number in [75, 86, 90, 100, 120] {
        let (isa, forms) = (Isa::of(number).unwrap(), table::read(table::BUILT_IN, Some(number)).unwrap());
        let near_a_form = |(_, form): &table::Entry| {
            form.example ^ rng.u128(..) & rng.u128(..) & rng.u128(..) & !OPCODE & !form.mask
        };
        let mut words: Vec<_> = forms.iter().chain(&forms).map(near_a_form).collect();
        words.extend([(); 2000].map(|()| rng.u128(..)));
        for &word in &words {
            isa.round_trip(word, 0x100).unwrap_or_else(|why| panic!("sm_{number}, {word:#x}: {why}"));
        }
        let code: Vec<_> = words.iter().step_by(16).map(|&word| isa.decode(word)).collect();
        assert_eq!(
            Graph::new(&code, |_| None, |_| false).liveness(&code, RegisterSet::default()).len(),
            code.len()
        );
    }
}

#[test]
fn text_is_taken_as_people_write_it() {
    let isa = Isa::of(90).unwrap();
    let cases = [
        ("  @!P1  IADD3 R2,R2 , 1, RZ;", "@!P1 IADD3 R2, R2, 0x1, RZ"),
        ("IADD3 R2, PT, PT, R2, -0x1, RZ", "IADD3 R2, R2, -0x1, RZ"),
        ("IMAD.U32 R0, RZ, RZ, R1", "IMAD.MOV.U32 R0, RZ, RZ, R1"),
        ("FMUL R0, R1.reuse, 0.1", "FMUL R0, R1.reuse, 0.10000000149011611938"),
        ("LDS R0, [R1+0x0]", "LDS R0, [R1]"),
    ];
    for (text, printed) in cases {
        assert_eq!(isa.decode(isa.assemble(text, 0).unwrap()).text(0), printed);
    }
    let control = Control::of(isa.assemble("S2R R0, SR_TID.X ; {stall=2 stay write=3 wait=0,5}", 0).unwrap());
    assert_eq!(control, Control { stall: 2, stays: true, write: Some(3), read: None, wait: 0b100001 });
    for text in [
        "",
        "MOV R0",
        "MOV R255, R1",
        "LDS R0, R1",
        "MOV R0, 0x100000000",
        "@UP0 MOV R0, R1",
        "NOP ; {stall=16}",
        "NOP ; x",
        "é é",
    ] {
        assert!(isa.assemble(text, 0).is_err(), "{text}");
    }
}

#[test]
fn a_zero_base_that_only_one_form_shows_survives_the_round_trip() {
    let text = Isa::of(80).unwrap().round_trip(0x000f_de00_0810_1800_0000_0700_ff01_7987, 0).unwrap();
    assert!(text.starts_with("STL [RZ+0x7], R0 ;"), "{text}");
}

#[test]
fn a_branch_keeps_the_distance_from_a_slow_product_that_ptxas_pads_to() {
    let (isa, model) = (warpld_sass::Isa::of(120).unwrap(), warpld_sass::timing::Model::of(120).unwrap());
    let code = ["HMMA.16816.F16 R2, R48, R40, R2", "@P0 BRA 0x0"]
        .map(|text| isa.decode(isa.assemble(text, 0).unwrap()));
    let mut kinds = Vec::new();
    model.describe(&code, |_, timing, _| kinds.push(usize::from(timing.kind)));
    assert_eq!(model.latencies.cells[kinds[0] * model.latencies.settled.len() + kinds[1]].safe, 18);
}
