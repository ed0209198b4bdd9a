//! Token ids and their ranges in a text.

use std::ops::Range;

/// The sentinel for a missing id, rank or index.
pub const NONE: u32 = u32::MAX;

/// The exclusive upper bound of token ids.
pub const MAX_TOKENS: usize = 1 << 24;

/// A token id and the range of text that it covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Token {
    pub id: u32,
    pub start: u32,
    pub end: u32,
}

impl Token {
    pub fn new(id: u32, range: Range<usize>) -> Self {
        Self { id, start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}
