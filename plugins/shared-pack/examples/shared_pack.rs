//! `shared-pack` as a plugin file.

warpld_plugin::export!(warpld_shared_pack::SharedPack);
