//! The layout of one direction's parameter table. Its sections are, in order:
//!
//! 1. The probabilities p0 and p1 that a generated word is not, and is, followed by a word from NULL.
//! 2. One row of fertility probabilities per word, and one for the unknown word.
//! 3. The distortion. In Model 3, it is d(generated position | conditioning position, generated
//!    length), which omits the conditioning length as in Och and Ney (2003). In Models 4 and 5, it
//!    has rows of displacements. The rows for the first word of a cept (its *head*) come first, by
//!    the word's class, and in Model 4 primarily by the class of the previous cept. The rows for
//!    the other words follow, by their class.

use crate::align::options::ModelKind;

/// The indices of p0 and p1.
pub const NO_INSERTION_INDEX: usize = 0;
pub const INSERTION_INDEX: usize = 1;
/// The offset of the fertility section.
pub const FERTILITY_OFFSET: usize = 2;
/// The maximum number of words in a cept.
pub const MAX_FERTILITY: usize = 9;
pub const FERTILITY_ROW_LENGTH: usize = MAX_FERTILITY + 1;

#[derive(Clone, Copy)]
pub struct FertilityLayout {
    pub kind: ModelKind,
    pub word_count: usize,
    /// The number of word classes, including the last one, which is for unknown words.
    pub class_count: usize,
    /// The length of the longest training sentence. Longer displacements are clamped to it.
    pub max_length: usize,
}

impl FertilityLayout {
    pub(super) fn distortion_offset(self) -> usize {
        FERTILITY_OFFSET + (self.word_count + 1) * FERTILITY_ROW_LENGTH
    }

    pub(super) fn displacement_row_length(self) -> usize {
        2 * self.max_length + 1
    }

    pub(super) fn head_row_count(self) -> usize {
        if self.kind == ModelKind::Ibm4 {
            self.class_count * self.class_count
        } else {
            self.class_count
        }
    }

    pub fn table_length(self) -> usize {
        let distortion_length = match self.kind {
            ModelKind::Ibm3 => self.max_length.pow(3),
            _ => (self.head_row_count() + self.class_count) * self.displacement_row_length(),
        };
        self.distortion_offset() + distortion_length
    }

    /// Returns the index in the table of `displacement` in `row`, in Models 4 and 5.
    #[inline(always)]
    pub(super) fn get_displacement_index(self, row: usize, displacement: isize) -> usize {
        let limit = self.max_length as isize;
        let column = (displacement.clamp(-limit, limit) + limit) as usize;
        self.distortion_offset() + row * self.displacement_row_length() + column
    }
}
