//! The tools as a plugin file.

use warpld_tools::{Coverage, Instrument, Memcheck, Racecheck};

warpld_plugin::export!(Instrument, Coverage, Racecheck, Memcheck);
