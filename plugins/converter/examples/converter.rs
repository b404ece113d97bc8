//! The passes as a plugin file.

warpld_plugin::export!(warpld_converter::Dce, warpld_converter::CopyProp, warpld_converter::Swap);
