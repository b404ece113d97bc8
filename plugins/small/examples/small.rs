//! The passes of `small` as a plugin file.

warpld_plugin::export!(warpld_small::GcData, warpld_small::Icf, warpld_small::StripDeadDebug);
