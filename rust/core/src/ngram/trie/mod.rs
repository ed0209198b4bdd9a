//! The n-gram trie: one array of rows for each order, grouped by context.
//!
//! A row is `[key, value, value, end]` in 32-bit cells, and a row's index is its *slot*. The key is
//! twice the id of the n-gram's last word. The children of a row are the rows of the next order
//! from the previous row's `end` up to the row's `end`. The top order has no `end`, and only the
//! value cells that it needs. Unigram `w` is in slot `w`. The *depth* of an n-gram is its order
//! minus 1.
//!
//! Siblings are sorted by key. More than [`MAX_DENSE_SIBLINGS`](rows::MAX_DENSE_SIBLINGS) of them
//! are distributed over 1.5 times as many rows, each near the slot that its id predicts. The unused
//! rows (*gaps*) get odd keys that preserve the order. A lookup is then one vector comparison on
//! one or two cache lines, as in a hash table, while the trie can still be written sequentially and
//! read in sorted order.

mod blocks;
mod builder;
mod levels;
mod merge;
mod rows;
mod walk;

pub use blocks::{BlockRows, ContextBlock, coalesce_blocks, split_into_blocks};
pub use builder::{TrieBuilder, append_siblings, check_slot_count};
pub use levels::{MAX_ORDER, Trie, TrieLevel, corrupt_trie};
pub use merge::{filter_trie, merge_tries};
pub use rows::{
    END_CELL, LevelRows, MISSING, Probe, Row, RowMatch, STRIDE, SlotPredictor, find_ngram_slots,
    get_row_value, is_gap,
};
pub use walk::{NgramBlock, NgramEntry, TrieWalker, for_each_ngram_block};
