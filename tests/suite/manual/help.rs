//! `--help`, `--version`, the man page and the completions.

use warpld_tests::tools;

use crate::sandbox::Sandbox;

#[test]
fn each_option_and_command_is_in_the_man_page_and_the_completions() {
    let sandbox = Sandbox::new();
    let help = sandbox.warpld("--help").stdout;
    let commands = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = commands.map(|line| line.split_whitespace().next().unwrap()).collect();
    let options = help.lines().filter_map(|line| line.get(6..)?.strip_prefix("--")?.split([' ', '[']).next());
    let names: Vec<_> = options.chain(commands.iter().copied()).collect();
    assert!(commands.contains(&"overlay") && names.contains(&"pipeline"), "{help}");
    for product in ["man", "bash", "zsh", "fish"] {
        let text = sandbox.warpld(&format!("generate {product}")).stdout.replace("\\-", "-");
        assert_eq!(names.iter().find(|name| !text.contains(*name)), None, "{product}");
    }
    for command in commands {
        assert!(
            sandbox.warpld(&format!("{command} --help")).stdout.contains(&format!("Usage: warpld {command}"))
        );
    }
}

#[test]
fn bash_completes_an_option() {
    let sandbox = Sandbox::new();
    sandbox.write("completions", sandbox.warpld("generate bash").stdout);
    let script = ". ./completions; COMP_WORDS=(warpld --pipe) COMP_CWORD=1; _warpld warpld --pipe warpld; echo ${COMPREPLY[@]}";
    assert_eq!(tools::succeed(&mut tools::command(sandbox.folder(), "bash", ["-c", script])), "--pipeline\n");
}

#[test]
fn the_version_names_the_abi() {
    let expected = format!("(plugin ABI {})\n", warpld_plugin::abi::ABI_VERSION);
    assert!(Sandbox::new().warpld("--version").stdout.ends_with(&expected));
}
