//! `decode` and `encode` as a plugin file.

warpld_plugin::export!(warpld_mercury::Decode, warpld_mercury::Encode);
