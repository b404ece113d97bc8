//! Writes one file of a random program as PTX.
//!
//! Every step feeds the value `%x`, which each function stores, so that ptxas keeps all of them.

use super::program::{Function, Linkage, Program, Step, Storage, Variable};

pub fn source(program: &Program, file: usize, arch: &str) -> String {
    let version = super::extras::ptx_version(crate::tools::release());
    let mode = if program.has_sampler { ", texmode_independent" } else { "" };
    let mut text = format!(".version {version}\n.target {arch}{mode}\n.address_size 64\n");
    let binding = if program.weak_malloc[file] { ".weak" } else { ".extern" };
    text += &format!("{binding} .func (.param .b64 result) malloc(.param .b64 size);\n");
    if program.has_sampler {
        text += &format!("{} .global .samplerref sampler;\n", linkage(Linkage::Strong, file == 0));
    }
    let is_foreign_local = |linkage, homes: &[usize]| linkage == Linkage::Local && !homes.contains(&file);
    for (index, function) in program.functions.iter().enumerate() {
        if !function.is_kernel && !is_foreign_local(function.linkage, &function.homes) {
            let heading = heading(index, function, file);
            text += &format!("{heading};\n");
            if function.has_alias {
                text += &format!("{};\n", heading.replace(&format!("f{index}_"), &format!("alias{index}_")));
            }
        }
    }
    for (index, variable) in program.variables.iter().enumerate() {
        if !is_foreign_local(variable.linkage, &variable.homes) {
            text += &declaration(program, index, variable, file);
        }
    }
    for (index, function) in program.functions.iter().enumerate() {
        if let Some(copy) = function.homes.iter().position(|&home| home == file) {
            text += &format!(
                "{} {{\n{}}}\n",
                heading(index, function, file),
                body(program, function, copy, arch)
            );
            if function.has_alias {
                text += &format!(".alias alias{index}_, f{index}_;\n");
            }
        }
    }
    text
}

fn linkage(linkage: Linkage, is_defined_here: bool) -> &'static str {
    match linkage {
        _ if !is_defined_here => ".extern",
        Linkage::Local => "",
        Linkage::Strong => ".visible",
        Linkage::Weak => ".weak",
        Linkage::Common => ".common",
    }
}

fn parameters(prototype: usize, name: impl Fn(usize) -> String) -> String {
    (0..=prototype).map(|index| format!(".param .b32 {}", name(index))).collect::<Vec<_>>().join(", ")
}

fn heading(index: usize, function: &Function, file: usize) -> String {
    let own = if function.strong_home == Some(file) { Linkage::Strong } else { function.linkage };
    let linkage = linkage(own, function.homes.contains(&file));
    let kind = if function.is_kernel { ".entry" } else { ".func (.param .b32 result)" };
    format!("{linkage} {kind} f{index}_({})", parameters(function.prototype, |index| format!("p{index}")))
}

fn declaration(program: &Program, index: usize, variable: &Variable, file: usize) -> String {
    let Variable { size, align, .. } = variable;
    let is_here = variable.homes.contains(&file);
    let linkage = linkage(variable.linkage, is_here);
    let bytes = |space: &str| format!("{linkage} {space} .align {align} .b8 v{index}[{size}]");
    let pointer = format!("{linkage} .global .align 8 .u64 v{index}");
    let (head, value) = match variable.storage {
        Storage::Zeroed => (bytes(".global"), None),
        Storage::Initialised => (bytes(".global"), Some(format!("{{{}}}", index + 1))),
        Storage::Constant => (bytes(".const"), Some(format!("{{{}}}", index + 1))),
        Storage::Shared => (bytes(".shared"), None),
        Storage::DynamicShared => (format!(".extern .shared .align {align} .b8 v{index}[]"), None),
        Storage::Texture => (format!("{linkage} .global .texref v{index}"), None),
        Storage::Surface => (format!("{linkage} .global .surfref v{index}"), None),
        Storage::FunctionPointer(function) => (pointer, Some(format!("f{function}_"))),
        Storage::DataPointer(target) if program.variables[target].size.is_multiple_of(2) => {
            (pointer, Some(format!("generic(v{target})+1")))
        }
        Storage::DataPointer(target) => (pointer, Some(format!("v{target}"))),
    };
    format!("{head}{};\n", value.filter(|_| is_here).map(|value| format!(" = {value}")).unwrap_or_default())
}

fn body(program: &Program, function: &Function, copy: usize, arch: &str) -> String {
    let mut text = String::from(
        ".reg .b32 %x, %t, %u, %k<40>; .reg .b64 %out, %a; .reg .f64 %d; .reg .f32 %f<4>;\n\
         ld.param.b32 %x, [p0]; mov.u64 %out, %clock64;\n",
    );
    let held = 0..function.pressure[copy];
    text.extend(
        held.clone().map(|value| format!("ld.volatile.global.b32 %k{value}, [%out+{}];\n", 4 * value)),
    );
    for (number, &step) in
        function.steps.iter().enumerate().filter(|&(number, _)| number != function.omitted[copy])
    {
        text += &format!("{{ {} }}\n", instructions(program, step, number, arch));
    }
    text.extend(held.rev().map(|value| format!("st.volatile.global.b32 [%out], %k{value};\n")));
    text += "st.volatile.global.b32 [%out], %x;\n";
    text + if function.is_kernel { "ret;\n" } else { "st.param.b32 [result], %x; ret;\n" }
}

fn call(prototype: usize, target: &str, signature: &str) -> String {
    let stores: String =
        (0..=prototype).map(|index| format!(".param .b32 a{index}; st.param.b32 [a{index}], %x; ")).collect();
    let arguments = (0..=prototype).map(|index| format!("a{index}")).collect::<Vec<_>>().join(", ");
    format!("{stores} .param .b32 r; call (r), {target}, ({arguments}){signature}; ld.param.b32 %x, [r];")
}

/// Stores to and loads from a variable, at a fixed place and at one that depends on `%x`.
fn access(space: &str, name: &str, is_writable: bool) -> String {
    let store = if is_writable { format!("st{space}.u8 [%a], %x;") } else { String::new() };
    format!(
        "mov.u64 %a, {name}; ld{space}.u8 %u, [{name}]; mad.wide.u32 %a, %x, 1, %a; {store} \
         ld{space}.u8 %t, [%a+1]; mad.lo.u32 %x, %t, %u, %x;"
    )
}

fn instructions(program: &Program, step: Step, number: usize, arch: &str) -> String {
    match step {
        Step::Call(callee) => call(program.functions[callee].prototype, &format!("f{callee}_"), ""),
        Step::CallAlias(callee) => call(program.functions[callee].prototype, &format!("alias{callee}_"), ""),
        Step::Feature(code) => format!(".shared .align 128 .b8 pad[256]; mov.u32 %t, %x; {code}").replace("pad", &format!("pad{number}")),
        Step::CallPointer(prototype) => format!(
            "ld.volatile.global.b64 %a, [%out]; shape{number}: .callprototype (.param .b32 _) _ ({}); {}",
            parameters(prototype, |_| "_".into()),
            call(prototype, "%a", &format!(", shape{number}"))
        ),
        Step::TakeAddress(function) => format!("mov.u64 %a, f{function}_; st.volatile.global.b64 [%out], %a;"),
        Step::Use(index) => match program.variables[index].storage {
            Storage::Constant => access(".const", &format!("v{index}"), false),
            Storage::Shared | Storage::DynamicShared => access(".shared", &format!("v{index}"), true),
            Storage::Texture => {
                let sampler = if program.has_sampler { "sampler, " } else { "" };
                format!("tex.1d.v4.f32.s32 {{%f0, %f1, %f2, %f3}}, [v{index}, {sampler}{{%x}}]; mov.b32 %x, %f0;")
            }
            Storage::Surface => format!("sust.b.1d.b32.trap [v{index}, {{%x}}], {{%x}};"),
            _ => access(".global", &format!("v{index}"), true),
        },
        Step::OwnShared { size, align } => {
            format!(".shared .align {align} .b8 own{number}[{size}]; {}", access(".shared", &format!("own{number}"), true))
        }
        Step::Frame(size) => format!(".local .align 8 .b8 frame{number}[{size}]; {}", access(".local", &format!("frame{number}"), true)),
        Step::Barrier(barrier) => format!("bar.sync {barrier};"),
        Step::Mbarrier if arch == "sm_75" => String::new(),
        Step::Mbarrier => format!(".shared .align 8 .b64 gate{number}; mbarrier.init.shared.b64 [gate{number}], %x;"),
        Step::Literal(bits) => {
            format!("cvt.rn.f64.u32 %d, %x; mul.f64 %d, %d, 0d{:016x}; cvt.rzi.u32.f64 %x, %d;", 0x3ff << 52 | bits >> 12)
        }
        Step::JumpTable(cases) => {
            let labels: Vec<_> = (0..cases).map(|case| format!("case{number}_{case}")).collect();
            let arm = |(case, label)| format!("{label}: st.volatile.global.b32 [%out+{}], %x; bra done{number}; ", 4 * case);
            let arms: String = labels.iter().enumerate().map(arm).collect();
            format!("table{number}: .branchtargets {}; brx.idx %x, table{number}; {arms} done{number}: add.u32 %x, %x, 1;", labels.join(", "))
        }
        Step::Allocate => ".param .b64 size; .param .b64 r; st.param.b64 [size], 8; call (r), malloc, (size); ld.param.b64 %out, [r];".into(),
        Step::ReadBlockZ => "mov.u32 %t, %ctaid.z; add.u32 %x, %x, %t;".into(),
    }
}
