//! Passes that amend or replace the decisions of `resolve`, `prune` and `layout`.

use cubin::elf;
use warpld_tests::tools::project;

use super::built;
use crate::sandbox::{Sandbox, has_function, says, section};

const FIRST: &str = "
    .visible .global .align 4 .u32 a = 0x11111111; .visible .global .align 8 .u64 b = 0x2222222222222222;
    .visible .global .align 8 .u64 to_b = generic(b); .visible .global .u32 unused = 0x33333333;
    .visible .global .u32 zero; .visible .global .u32 nought;
    .visible .const .align 4 .u32 c = 0x44444444; .visible .const .align 4 .u32 d = 0x55555555;
    .visible .shared .align 4 .b8 tile[8];
    .visible .func leaf() { bar.sync 1; ret; }
    .visible .func twin() { bar.sync 2; ret; }
    .visible .func idle() { ret; }
    .weak .func pick() { call leaf, (); ret; }
    .visible .entry one() { .reg .b32 x; call pick, (); ld.const.u32 x, [d]; st.global.u32 [a], x; st.shared.u32 [tile], x; ret; }
    .visible .entry two() { call twin, (); ret; }";
const WEAK: &str = ".weak .func pick() { bar.sync 7; ret; }";
const LINE: &str = "-arch sm_90 first.cubin weak.cubin --pipeline p.toml --verify-each";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_probe();
    sandbox.assemble("first", "sm_90", FIRST);
    sandbox.assemble("weak", "sm_90", WEAK);
    sandbox
}

fn write_replacing(sandbox: &Sandbox, phase: &str, plugin: impl AsRef<std::path::Path>, options: &str) {
    sandbox.write("p.toml", format!("replace = [{phase:?}]\nplugins.p = {:?}\n{options}", plugin.as_ref()));
}

/// The offset of a variable in the output, and the four bytes there.
fn variable(sandbox: &Sandbox, name: &str) -> Option<(u64, Vec<u8>)> {
    let image = sandbox.read("out.cubin");
    let file = elf::File::parse(&image).unwrap();
    let listing = sandbox.run("readelf -sW out.cubin");
    let fields: Vec<_> =
        listing.lines().find(|line| line.ends_with(&format!(" {name}")))?.split_whitespace().collect();
    let offset = u64::from_str_radix(fields[1], 16).unwrap();
    let home = file.sections().nth(fields[fields.len() - 2].parse().unwrap()).unwrap();
    let contents = file.contents(&home).unwrap();
    Some((offset, contents.iter().skip(offset as usize).take(4).copied().collect()))
}

#[test]
fn a_pass_reads_each_decision_before_it_is_carried_out() {
    let sandbox = sandbox();
    sandbox.assemble("again", "sm_90", ".visible .func leaf() { ret; }");
    sandbox.script("load", "definition:pick;definition:leaf;fail");
    sandbox.refuse(&format!("{LINE} again.cubin"), 255, &["pick from first.cubin", "leaf clashes"]);
    sandbox.script("resolve", "fate:twin;fate:idle;fate:a");
    sandbox.link_and_hear(LINE, &["twin Stays", "idle Goes", "a Stays"]);
    sandbox.script("resources", "placements");
    sandbox.link_and_hear(LINE, &["d at 4 of Constant", "tile at 0 of Shared", " of Zeros", " of Data"]);
    sandbox.script("prune", "fate:a");
    sandbox.refuse(LINE, 1, &["asked for the fates of symbols at the pruned stage"]);
}

#[test]
fn a_pass_picks_a_copy_and_settles_a_clash() {
    let sandbox = sandbox();
    sandbox.assemble("again", "sm_90", ".visible .func twin() { bar.sync 9; ret; }");
    for (module, barriers) in [(0, 2), (1, 8)] {
        sandbox.script("load", &format!("choose:pick@{module};choose:twin@2"));
        let cubin = sandbox.link(&format!("{LINE} again.cubin"));
        assert!(says(&cubin, ".nv.info.one", &format!("NUM_BARRIERS Byte({barriers})")));
        assert!(says(&cubin, ".nv.info.two", "NUM_BARRIERS Byte(10)"));
        assert_eq!(says(&cubin, ".rela.text.pick", " leaf "), module == 0);
    }
}

#[test]
fn a_pass_drops_and_folds_functions_and_variables() {
    let sandbox = sandbox();
    sandbox.script("resolve", "discard:two;discard:unused;discard:c;keep:idle;fold:zero:nought");
    let cubin = sandbox.link(LINE);
    assert!(has_function(&cubin, "idle") && !has_function(&cubin, "two") && !has_function(&cubin, "twin"));
    assert_eq!(["unused", "c", "zero"].map(|name| variable(&sandbox, name)), [None, None, None]);
    assert_eq!(variable(&sandbox, "d"), Some((0, vec![0x55; 4])));
    assert!(
        sandbox
            .code_of("out.cubin", "one")
            .iter()
            .any(|line| line.contains("c[0x3][0x0]") || line.contains("c[0x3][RZ]"))
    );

    sandbox.script("resolve", "fold:twin:leaf");
    let cubin = sandbox.link(LINE);
    assert!(says(&cubin, ".rela.text.two", " leaf ") && !has_function(&cubin, "twin"));
    assert!(says(&cubin, ".nv.info.two", "NUM_BARRIERS Byte(2)"));
}

#[test]
fn a_placed_variable_takes_its_contents_its_pointers_and_its_uses_along() {
    for arch in ["sm_80", "sm_90", "sm_100"] {
        let sandbox = Sandbox::with_probe();
        sandbox.assemble("first", arch, FIRST);
        sandbox.script("resources", "place:to_b:256;place:a:128;place:d:64;place:zero:512");
        let cubin = sandbox.link(&format!("-arch {arch} first.cubin --pipeline p.toml --verify-each"));
        assert_eq!(variable(&sandbox, "a"), Some((128, vec![0x11; 4])));
        assert_eq!(variable(&sandbox, "d"), Some((64, vec![0x55; 4])));
        assert_eq!(variable(&sandbox, "b").unwrap().1, [0x22; 4]);
        assert_eq!(section(&sandbox.read("out.cubin"), ".nv.global").size, 516);
        assert!(
            sandbox.code_of("out.cubin", "one").iter().any(|line| line.contains("c[0x3][0x40]")),
            "{arch}"
        );
        let relocations = sandbox.run("readelf -rW out.cubin");
        assert!(
            relocations.lines().any(|line| line.starts_with("0000000000000100") && line.contains(" b")),
            "{relocations}"
        );
        assert_eq!(cubin.contains_key(".nv.merc.symtab"), arch == "sm_100");
        sandbox.run("cuobjdump -elf -sass out.cubin");
    }
}

#[test]
fn each_kind_of_bad_decision_is_refused() {
    let sandbox = sandbox();
    let decisions = [
        ("load", "choose:pick@0;choose:pick@1", "it chooses two definitions of 'pick'"),
        ("load", "choose:0", "is not the definition of a global name"),
        ("resolve", "choose:pick", "choose_definition is too early or too late"),
        ("resolve", "redirect:pick@0:pick@1", "which has lost; choose_definition picks a copy"),
        ("resolve", "discard:twin", "'twin' cannot go, since 'two' stays and uses it"),
        ("resolve", "discard:a", "'a' cannot go, since 'one' stays and uses it"),
        ("resolve", "discard:b", "'b' cannot go, since 'to_b' stays and uses it"),
        ("resolve", "keep:two;discard:two", "'two' cannot go, since a pass keeps it"),
        ("resolve", "fold:twin:a", "they must be two functions"),
        ("resolve", "fold:b:a", "the replacement is smaller"),
        ("resources", "place:b:4100", "'b' at offset 0x1004 is not aligned to 8"),
        ("resources", "place:c:64;place:d:64", "overlap"),
        ("resources", "place:c:65536", "ends beyond the limit of 0x10000"),
        ("resources", "place:tile:2", "is not aligned to 4"),
        ("resources", "place:twin:0", "'twin' is not a variable that gets an offset"),
        ("resources", "order:one:one", "is in the order twice"),
    ];
    for (phase, script, cause) in decisions {
        sandbox.script(phase, script);
        sandbox.refuse(LINE, 1, &["Refused an edit by the pass 'first'", cause]);
    }
}

#[test]
fn a_chosen_definition_must_still_fit_the_other_mentions() {
    let sandbox = sandbox();
    sandbox.script("load", "choose:a@2;choose:leaf@2");
    let others = [
        (".visible .global .u8 a; .visible .func leaf() { ret; }", "Size doesn't match for 'a'"),
        (".visible .const .u32 a; .visible .func leaf() { ret; }", "'a'"),
        (
            ".visible .global .u32 a; .visible .func leaf(.param .b32 x) { ret; }",
            "Prototype doesn't match for 'leaf'",
        ),
        (".visible .global .u32 a; .visible .global .u32 leaf;", "'leaf'"),
    ];
    for (other, cause) in others {
        sandbox.assemble("other", "sm_90", other);
        sandbox.refuse(&format!("{LINE} other.cubin"), 1, &[cause]);
    }
}

#[test]
fn a_replacement_must_be_allowed_and_must_decide_everything() {
    let sandbox = sandbox();
    let root = project().display();
    let cases = [
        (
            "resolve",
            "LOADED",
            "",
            "it chooses no definition of 'pick', which both 'first.cubin' and 'weak.cubin' define",
        ),
        ("layout", "RESOURCES", "", "its order leaves out"),
        ("layout", "RESOURCES", "-DORDERS", "no offset"),
        ("prune", "PRUNED", "", "to replace 'prune', its pass must run once, at the resolved stage"),
        ("relocate", "LAID_OUT", "", "a link phase that cannot be replaced"),
    ];
    for (phase, stage, flags, cause) in cases {
        sandbox.run(&format!(
            "gcc -shared -fPIC -Wall -Werror -I{root}/plugin-api/include {root}/tests/plugins/undecided.c -o own.so \
             -DNAME=\"{phase}\" -DSTAGE=WARPLD_STAGE_{stage} {flags}"
        ));
        write_replacing(&sandbox, phase, "own.so", "");
        sandbox.refuse(LINE, 1, &[cause]);
    }
    sandbox.write("p.toml", "");
    let line = format!("{LINE} --load-plugin {}", built("liblast_wins.so").display());
    sandbox.refuse(&line, 1, &["it clashes with the link phase 'resolve'", "replace = [\"resolve\"]"]);
    sandbox.write("p.toml", "replace = [\"prune\"]");
    sandbox.refuse(LINE, 1, &["no loaded plugin has a pass named 'prune'"]);
    sandbox.write("p.toml", "replace = [\"write\"]");
    sandbox.refuse(LINE, 1, &["'write' cannot be replaced", "these can: resolve, prune, layout"]);
}

#[test]
fn the_examples_in_rust_and_c_let_the_last_definition_win() {
    let sandbox = sandbox();
    let root = project().display();
    sandbox.run(&format!("cp -r {root}/plugins/examples/last-wins-c ."));
    sandbox.run(&format!("make -C last-wins-c INCLUDE={root}/plugin-api/include"));
    sandbox.assemble(
        "again",
        "sm_90",
        ".visible .func twin() { bar.sync 9; ret; } .visible .global .align 4 .u32 a = 0x77777777;",
    );
    for plugin in [built("liblast_wins.so"), sandbox.path("last-wins-c/liblast_wins.so")] {
        write_replacing(&sandbox, "resolve", &plugin, "");
        for (inputs, barriers, byte) in
            [("first.cubin again.cubin", 10, 0x77), ("again.cubin first.cubin", 3, 0x11)]
        {
            let cubin = sandbox.link(&format!("-arch sm_90 {inputs} --pipeline p.toml --verify-each"));
            assert!(says(&cubin, ".nv.info.two", &format!("NUM_BARRIERS Byte({barriers})")));
            assert_eq!(variable(&sandbox, "a").unwrap().1, [byte; 4]);
        }
    }
    sandbox.refuse("-arch sm_90 first.cubin again.cubin", 1, &["Multiple definition"]);
}

#[test]
fn the_example_keeps_only_what_its_list_needs() {
    let sandbox = sandbox();
    write_replacing(&sandbox, "prune", built("libkeep_list.so"), "options.prune.list = \"keep.txt\"");
    sandbox.write("keep.txt", "\u{feff}two\r\nleaf\r\n");
    let cubin = sandbox.link(LINE);
    assert_eq!(
        ["one", "pick", "two", "twin", "leaf"].map(|name| has_function(&cubin, name)),
        [false, false, true, true, true]
    );
    sandbox.write("keep.txt", "three");
    sandbox.refuse(LINE, 255, &["'three' in 'keep.txt' is in no input"]);
    let run = sandbox.warpld("rewrite out.cubin -o again.cubin --pipeline p.toml");
    assert!(run.status == Some(1) && run.stderr.contains("needs a link"), "{run:?}");
}

#[test]
fn the_example_orders_data_as_its_file_says() {
    let sandbox = sandbox();
    write_replacing(&sandbox, "layout", built("libdata_order.so"), "options.layout.order = \"order.txt\"");
    sandbox.write("order.txt", "unused\nb\na\nd\n");
    sandbox.link(LINE);
    let found = ["unused", "b", "a", "d", "c"].map(|name| variable(&sandbox, name).unwrap());
    let expected = [(0, 0x33), (8, 0x22), (16, 0x11), (0, 0x55), (4, 0x44)]
        .map(|(offset, byte)| (offset, vec![byte; 4]));
    assert_eq!(found, expected);
}
