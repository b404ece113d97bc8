//! `warpld::link`.

use warpld::Severity;

use crate::sandbox::{SAMPLE, Sandbox};

fn arguments(sandbox: &Sandbox, inputs: &[&str], output: &str) -> Vec<String> {
    let paths = [output]
        .into_iter()
        .chain(inputs.iter().copied())
        .map(|name| sandbox.path(name).display().to_string());
    ["-arch=sm_90", "-v", "-o"].map(String::from).into_iter().chain(paths).collect()
}

#[test]
fn failures_are_returned_and_messages_go_to_the_callback() {
    let sandbox = Sandbox::new();
    let mut heard = Vec::new();
    for inputs in [&["absent.o"][..], &["kernel.cubin"]] {
        let error =
            warpld::link(arguments(&sandbox, inputs, "no.cubin"), |message| heard.push(message.clone()))
                .unwrap_err();
        assert_eq!(Some(error.message()), heard.iter().rfind(|message| message.severity >= Severity::Error));
    }
    let kinds: Vec<_> = heard.iter().take(2).map(|message| (message.severity, message.code)).collect();
    assert_eq!(kinds, [(Severity::Fatal, "unreadable-input"), (Severity::Error, "undefined-reference")]);
    assert!(!sandbox.path("no.cubin").exists());
}

#[test]
fn links_that_run_at_once_write_what_the_command_does() {
    let sandbox = Sandbox::new();
    sandbox.link(SAMPLE);
    std::thread::scope(|scope| {
        for output in ["a.cubin", "b.cubin", "c.cubin"] {
            let sandbox = &sandbox;
            scope.spawn(move || {
                let mut line = arguments(sandbox, &["kernel.cubin", "library.cubin"], output);
                line.push("--cuda-release=13.0".into());
                let mut count = 0;
                warpld::link(line, |_| count += 1).unwrap();
                assert_eq!((count, sandbox.read(output)), (3, sandbox.read("out.cubin")));
            });
        }
    });
}

#[test]
fn a_link_in_memory_gives_the_command_s_bytes() {
    let sandbox = Sandbox::new();
    sandbox.link(crate::sandbox::SAMPLE);
    sandbox.run("ar rcS library.a library.cubin");
    let (kernel, library) = (sandbox.read("kernel.cubin"), sandbox.read("library.a"));
    let link = |more: &[&str], inputs: &[(&str, &[u8])]| {
        let arguments = ["-arch=sm_90", "--cuda-release=13.0"].iter().chain(more);
        warpld::link_in_memory(arguments, inputs, |_| ()).map_err(|error| error.to_string())
    };
    let both: &[(&str, &[u8])] = &[("kernel", &kernel), ("library", &library)];
    assert!(link(&[], both) == Ok(sandbox.read("out.cubin")));
    assert!(
        link(&[sandbox.path("library.cubin").to_str().unwrap()], &both[..1]) == Ok(sandbox.read("out.cubin"))
    );
    assert!(link(&[], &both[..1]).unwrap_err().contains("in 'kernel'"));
    assert!(link(&[], &[both[0], both[0]]).unwrap_err().contains("Two inputs are named 'kernel'"));
    for (flag, cause) in
        [("-o=x", "takes no -o"), ("--repro=x", "--repro needs"), ("-arch=compute_90", "no cubin")]
    {
        assert!(link(&[flag], both).unwrap_err().contains(cause), "{flag}");
    }
}
