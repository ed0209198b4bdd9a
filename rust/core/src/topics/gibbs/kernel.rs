//! The interface of a sampler for one cell of the grid.

use super::count_table::CountTable;
use super::grid::{Token, TokenOrder};
use super::priors::Priors;
use crate::math::sampling::SeededRng;

/// The tokens of one cell, with exclusive access to the counts that they affect.
pub struct CellState<'a, Table> {
    pub tokens: &'a mut [Token],
    pub owner_counts: &'a mut Table,
    pub word_counts: &'a mut Table,
    /// The number of tokens in each topic, as a padded row.
    pub topic_totals: &'a mut [i32],
    pub priors: &'a Priors,
    pub rng: SeededRng,
}

pub trait SamplingKernel: Sync {
    type Table: CountTable;
    const TOKEN_ORDER: TokenOrder;
    /// Draws a new topic for each token of `cell`, and updates its counts.
    fn sample_cell(&self, cell: CellState<Self::Table>);
}
