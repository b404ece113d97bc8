//! The passes as a plugin file.

use warpld_mercury::{Conservative, Decode, Encode, Expand, Opex, PostFix, Scoreboard, Wars};

warpld_plugin::export!(Decode, PostFix, Expand, Scoreboard, Wars, Opex, Conservative, Encode);
