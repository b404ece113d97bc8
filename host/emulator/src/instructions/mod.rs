//! What each instruction does.

mod atomic;
mod bits;
mod compare;
mod control;
mod convert;
mod half;
mod integer;
mod matrix;
mod mbarrier;
mod memory;
mod moves;
mod packed;
mod real;
mod special;
mod warp;

use crate::decode::{Decoded, Decoder, refuse};

/// The uniform instructions that do to uniform registers what their twin does to general ones.
const UNIFORM_TWINS: [&str; 40] = [
    "UBMSK", "UBREV", "UF2F", "UF2FP", "UF2I", "UF2IP", "UFADD", "UFFMA", "UFHADD", "UFHFMA", "UFLO",
    "UFMNMX", "UFMUL", "UFRND", "UFSEL", "UFSET", "UFSETP", "UI2F", "UI2FP", "UI2I", "UI2IP", "UIABS",
    "UIADD3", "UIMAD", "UIMNMX", "UISETP", "ULDC", "ULEA", "ULEPC", "ULOP3", "UMOV", "UP2UR", "UPLOP3",
    "UPOPC", "UPRMT", "USEL", "USGXT", "USHF", "UVIADD", "UVIMNMX",
];

pub fn without_uniform_mark(mnemonic: &'static str) -> &'static str {
    if UNIFORM_TWINS.contains(&mnemonic) { &mnemonic[1..] } else { mnemonic }
}

pub fn decode(decoder: &mut Decoder) -> Decoded {
    let family = match decoder.mnemonic {
        "MOV" | "MOV64IUR" => moves::copy,
        "SEL" => moves::select,
        "P2R" | "P2UR" => moves::pack_predicates,
        "R2P" | "UR2UP" => moves::unpack_predicates,
        "R2UR" => moves::to_uniform,
        "S2R" | "S2UR" | "CS2R" | "CS2UR" => special::read,

        "IADD" | "IADD3" => integer::add,
        "IMAD" => integer::multiply_add,
        "LEA" => integer::shift_add,
        "IABS" => integer::absolute,
        "IMNMX" => integer::extreme,
        "VIADD" => packed::add,
        "VIMNMX" | "VIMNMX3" | "VIADDMNMX" => packed::extreme,
        "VABSDIFF" | "VABSDIFF4" => packed::distance,
        "IDP" => packed::dot_product,
        "LOP3" => bits::logic,
        "PLOP3" => bits::predicate_logic,
        "SHF" => bits::funnel_shift,
        "PRMT" => bits::permute,
        "BMSK" => bits::mask,
        "SGXT" => bits::extend,
        "POPC" => bits::count,
        "FLO" => bits::find_leading,
        "BREV" => bits::reverse,

        "ISETP" => compare::integers,
        "FSETP" | "FSET" => compare::singles,
        "DSETP" => compare::doubles,
        "FADD" | "FMUL" | "FFMA" => real::single,
        "FADD2" | "FMUL2" | "FFMA2" => real::single_pairs,
        "FHADD" | "FHFMA" => real::mixed,
        "DADD" | "DMUL" | "DFMA" => real::double,
        "FMNMX" | "FMNMX3" => real::extreme,
        "FSEL" => real::select,
        "FCHK" => real::check_division,
        "MUFU" => real::function,
        "HADD2" | "HMUL2" | "HFMA2" => half::arithmetic,
        "HMNMX2" | "VHMNMX" => half::extreme,
        "HSET2" | "HSETP2" => half::compare,
        "F2F" => convert::float_to_float,
        "FRND" => convert::round,
        "F2I" => convert::float_to_integer,
        "I2F" | "I2FP" => convert::integer_to_float,
        "F2FP" => convert::pack_floats,
        "I2I" | "I2IP" | "F2IP" => convert::pack_integers,

        "LD" | "LDG" | "LDS" | "LDL" => memory::load,
        "ST" | "STG" | "STS" | "STL" => memory::store,
        "LDC" | "LDCU" => memory::load_constant,
        "LDGSTS" => memory::copy_asynchronously,
        "QSPC" => memory::query_space,
        "MEMBAR" | "FENCE" | "CCTL" | "CCTLL" | "ERRBAR" | "CGAERRBAR" | "LDGDEPBAR" | "UTMACMDFLUSH" => {
            memory::order
        }
        "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" => atomic::update,
        "SYNCS" => mbarrier::synchronise,
        "ARRIVES" => mbarrier::arrive_after_copies,
        "UBLKCP" => mbarrier::copy_in_bulk,

        "SHFL" => warp::shuffle,
        "VOTE" | "VOTEU" => warp::vote,
        "MATCH" => warp::match_values,
        "REDUX" | "CREDUX" => warp::reduce,
        "ELECT" => warp::elect,
        "LDSM" => matrix::load,
        "STSM" => matrix::store,
        "MOVM" => matrix::transpose,
        "HMMA" | "QMMA" | "IMMA" | "DMMA" => matrix::multiply,

        // The last two let kernels overlap, which they never do here.
        "NOP" | "ACQBULK" | "PREEXIT" => control::nothing,
        "BRA" | "JMP" => control::branch,
        "BRX" | "BRXU" | "JMX" | "JMXU" | "CALL" | "RET" => control::jump,
        "LEPC" => control::own_address,
        "EXIT" => control::exit,
        "BPT" => control::trap,
        "BSSY" | "BSYNC" | "BREAK" => control::converge,
        "BMOV" => control::move_barrier,
        "WARPSYNC" => control::synchronise_warp,
        "ENDCOLLECTIVE" => control::end_collective,
        "YIELD" | "NANOSLEEP" => control::give_way,
        "BAR" => control::barrier,
        "B2R" => control::barrier_result,
        "DEPBAR" => control::wait_for_scoreboard,
        mnemonic => return refuse(mnemonic),
    };
    family(decoder)
}
