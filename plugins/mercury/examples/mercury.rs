//! The passes as a plugin file.

use warpld_mercury::{Complete, Conservative, Decode, Encode, Expand, Opex, PostFix, Scoreboard, Wars};

warpld_plugin::export!(Decode, PostFix, Expand, Scoreboard, Wars, Opex, Conservative, Complete, Encode);
