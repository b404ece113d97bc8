//! `verify` as a plugin file.

warpld_plugin::export!(warpld_verify::Verify);
