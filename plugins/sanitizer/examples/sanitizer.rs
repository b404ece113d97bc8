//! `sanitizer` as a plugin file.

warpld_plugin::export!(warpld_sanitizer::Sanitizer);
