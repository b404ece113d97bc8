//! The passes of `config/follow-up.toml`, for a caller who runs them itself after each edit.

use std::sync::LazyLock;

use super::origin::Located;
use super::readiness::{Effects, Parts};
use super::{Pipeline, Request};
use crate::plugin::Pass;

/// Built-in passes only, whatever pipeline is at work.
pub struct Menders {
    /// They pad the code and lower pseudo-instructions.
    pub preparing: Vec<&'static Pass>,
    pub rescheduling: Vec<&'static Pass>,
    pub completing: Vec<&'static Pass>,
    pub checking: Vec<&'static Pass>,
}

impl Menders {
    pub fn get() -> &'static Self {
        static PIPELINE: LazyLock<Pipeline> =
            LazyLock::new(|| Pipeline::open(Request::default()).expect("the default pipeline is sound"));
        static MENDERS: LazyLock<Menders> = LazyLock::new(|| {
            let Pipeline { config, registry } = &*PIPELINE;
            let find = |names: &[Located<String>]| -> Vec<&'static Pass> {
                let passes = names.iter().map(|name| registry.find(&name.value));
                passes.map(|pass| pass.expect("the follow-up names built-in passes")).collect()
            };
            let sets_controls = |pass: &&Pass| Effects::of(pass).provides.meets(Parts::CONTROLS);
            let (rescheduling, preparing) = find(&config.repairs).into_iter().partition(sets_controls);
            Menders {
                preparing,
                rescheduling,
                completing: find(&config.completions),
                checking: find(&config.checks),
            }
        });
        &MENDERS
    }
}
