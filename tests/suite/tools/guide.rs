//! The commands of `docs/tools.md`, as a new user would type them.

use std::fs;
use std::path::Path;

use warpld_tests::tools::{self, project};

use crate::sandbox::{Sandbox, WARPLD};

#[test]
fn the_guide_leads_to_a_tool_that_works() {
    let sandbox = Sandbox::new();
    let guide = fs::read_to_string(project().join("docs/tools.md")).unwrap();
    let blocks = guide.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    sandbox.run("mkdir bin");
    std::os::unix::fs::symlink(Path::new(WARPLD), sandbox.path("bin/warpld")).unwrap();
    let path = format!(
        "{}/bin:{}/bin:{}",
        sandbox.folder().display(),
        tools::toolkit().display(),
        std::env::var("PATH").unwrap()
    );
    let script = format!("exec 2>&1\n{}", blocks.collect::<String>());
    let printed =
        tools::succeed(tools::command(sandbox.folder(), "bash", ["-e", "-c", &script]).env("PATH", path));
    let shown = guide.split("```text\n").nth(1).unwrap().lines().next().unwrap();
    assert!(printed.contains(shown), "{printed}");
}
