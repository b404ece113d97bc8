//! The bits that schedule an instruction. They are the same on every architecture.

use std::fmt;

const START: u32 = 105;
const NO_SCOREBOARD: u8 = 7;

/// When an instruction may issue, and what later ones can wait for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Control {
    /// The cycles before the next instruction issues, up to 15.
    pub stall: u8,
    /// Bit 109: the scheduler should stay with this warp. Only with a stall of 1 to 11.
    pub stays: bool,
    /// The scoreboard that is released when the results are written.
    pub write: Option<u8>,
    /// The one that is released when the sources have been read.
    pub read: Option<u8>,
    /// One bit for each scoreboard that must be zero first.
    pub wait: u8,
}

impl Control {
    /// These fields' bits.
    pub const MASK: u128 = 0x1_ffff << START;
    /// The flags that keep an operand in the reuse cache. They count only where [`Control::stays`] is set.
    pub const REUSE: u128 = 0xf << 122;
    /// How many scoreboards there are.
    pub const SCOREBOARDS: u8 = 6;
    /// The longest stall during which the scheduler can stay with a warp.
    pub const LONGEST_STAY: u8 = 11;
    /// The longest stall, and no scoreboard.
    pub const SLOW: Self = Self { stall: 15, stays: false, write: None, read: None, wait: 0 };
    /// A text with every field, for messages.
    pub const EXAMPLE: &str = "stall=2 stay write=0 read=1 wait=2,3";

    /// The fields of a word.
    #[inline]
    pub fn of(word: u128) -> Self {
        let field = |start: u32, width: u32| (word >> (START + start)) as u8 & ((1 << width) - 1);
        let scoreboard = |start| Some(field(start, 3)).filter(|&number| number != NO_SCOREBOARD);
        Self {
            stall: field(0, 4),
            stays: field(4, 1) != 0,
            write: scoreboard(5),
            read: scoreboard(8),
            wait: field(11, 6),
        }
    }

    /// `word` with these fields.
    #[inline]
    pub fn apply(self, word: u128) -> u128 {
        let scoreboard = |number: Option<u8>| number.unwrap_or(NO_SCOREBOARD) & 7;
        let fields = [
            (self.stall & 15, 0),
            (self.stays.into(), 4),
            (scoreboard(self.write), 5),
            (scoreboard(self.read), 8),
            (self.wait & 63, 11),
        ];
        fields
            .into_iter()
            .fold(word & !Self::MASK, |word, (value, start)| word | u128::from(value) << (START + start))
    }

    /// Takes in one of the words that [`fmt::Display`] gives. `None` if it is not one.
    pub fn with(self, word: &str) -> Option<Self> {
        let number = |text: &str, limit: u8| text.parse().ok().filter(|&number| number < limit);
        Some(match word.split_once('=').unwrap_or((word, "")) {
            ("stall", cycles) => Self { stall: number(cycles, 16)?, ..self },
            ("stay", "") => Self { stays: true, ..self },
            ("write", board) => Self { write: Some(number(board, NO_SCOREBOARD)?), ..self },
            ("read", board) => Self { read: Some(number(board, NO_SCOREBOARD)?), ..self },
            ("wait", boards) => {
                let wait = boards
                    .split(',')
                    .try_fold(0, |mask, board| Some(mask | 1 << number(board, Self::SCOREBOARDS)?))?;
                Self { wait, ..self }
            }
            _ => return None,
        })
    }
}

/// As in `stall=2 stay write=0 wait=1,3`.
impl fmt::Display for Control {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "stall={}{}", self.stall, if self.stays { " stay" } else { "" })?;
        self.write.map_or(Ok(()), |board| write!(out, " write={board}"))?;
        self.read.map_or(Ok(()), |board| write!(out, " read={board}"))?;
        let mut boards = crate::bits::places(self.wait.into()).enumerate();
        boards
            .try_for_each(|(index, board)| write!(out, "{}{board}", if index == 0 { " wait=" } else { "," }))
    }
}
