//! The lookup interface of both layouts, and the scoring of one word after a context.
//!
//! Back-off weights are added in the same order as in `KenLM`, so the scores have the same bits.

use super::encoding::NO_EXTENSION;
use crate::ngram::score::TokenScore;
use crate::ngram::vocabulary::UNKNOWN;

/// The previous words, from the most recent. Each is a word id paired with the log10 back-off
/// weight of the n-gram that begins with that word and ends with the most recent one.
pub type KenlmContext = Vec<(u32, f32)>;

/// Locates the left extensions of an n-gram, which are the n-grams that have it as their suffix.
///
/// Both layouts use the same type, so that one [`KenlmWindow`](super::KenlmWindow) serves both.
#[derive(Clone, Copy, Default)]
pub struct Locator {
    /// Trie: the first row of the extensions in the next order. Probing: the hash of the n-gram.
    pub base: u64,
    /// Trie: the end of those rows. Probing: the number of buckets that a search may still read.
    pub limit: u64,
}

/// A stored n-gram.
#[derive(Clone, Copy, Default)]
pub struct KenlmEntry {
    pub log10_probability: f32,
    pub log10_backoff: f32,
    pub extensions: Locator,
    /// Whether the n-gram has any left extension.
    pub is_suffix: bool,
}

/// The state of a search for one n-gram.
#[derive(Clone, Copy, Default)]
pub struct SearchState {
    /// The next row (trie) or byte offset (probing) to read.
    pub position: u64,
    pub candidates: Locator,
    /// Trie only: the word to find.
    pub word: u32,
    /// Trie only: the lower and the upper bound of the words in `candidates`. A search selects one
    /// by index, which avoids a branch.
    pub word_bounds: [u32; 2],
}

/// If both fields are false, the n-gram is not in the model.
pub struct SearchStatus {
    pub is_found: bool,
    pub is_pending: bool,
}

/// The lookups of one layout. A search is divided into steps, so that callers can interleave many
/// searches and overlap their cache misses.
pub trait KenlmLayout {
    fn word_count(&self) -> u32;
    fn prefetch_word(&self, hash: u64);
    /// Returns the file's id of the word with `hash`, or 0.
    fn find_word(&self, hash: u64) -> u32;
    fn prefetch_unigram(&self, word: u32);
    fn get_unigram(&self, word: u32) -> KenlmEntry;
    /// Starts a search at `depth` for the extension by `word` among `extensions`.
    fn start_search(&self, depth: usize, extensions: Locator, word: u32) -> SearchState;
    /// Chooses the rows that the next step reads, and prefetches them.
    fn prepare_step(&self, depth: usize, search: &mut SearchState);
    /// Reads those rows, without a branch that depends on their contents.
    fn run_step(&self, depth: usize, search: &mut SearchState) -> SearchStatus;
    /// Returns the n-gram that a successful step found.
    fn get_entry(&self, depth: usize, search: &SearchState) -> KenlmEntry;
    /// Prefetches the rows that later steps may read, for a search that is not interleaved.
    fn prefetch_nearby_rows(&self, _depth: usize, _search: &SearchState) {}
    /// Prefetches the rows of `word` after `context` in every order, if they are computable.
    fn prefetch_all_orders(&self, _word: u32, _context: &[(u32, f32)]) {}
}

/// Scores `word` after `context` in a model of `order`. `next_context` receives the shortest
/// context that gives later words the correct scores.
#[inline(always)]
pub fn score_word(
    layout: &impl KenlmLayout,
    order: usize,
    context: &KenlmContext,
    word: u32,
    next_context: &mut KenlmContext,
) -> TokenScore {
    let context = &context[..context.len().min(order - 1)];
    layout.prefetch_unigram(word);
    layout.prefetch_all_orders(word, context);
    let mut entry = layout.get_unigram(word);
    next_context.clear();
    next_context.push((word, entry.log10_backoff));
    'extend: while entry.is_suffix
        && let Some(&(previous_word, _)) = context.get(next_context.len() - 1)
    {
        let depth = next_context.len();
        let mut search = layout.start_search(depth, entry.extensions, previous_word);
        entry = loop {
            layout.prepare_step(depth, &mut search);
            layout.prefetch_nearby_rows(depth, &search);
            match layout.run_step(depth, &mut search) {
                SearchStatus { is_found: true, .. } => break layout.get_entry(depth, &search),
                SearchStatus { is_pending: false, .. } => break 'extend,
                SearchStatus { .. } => {}
            }
        };
        next_context.push((previous_word, entry.log10_backoff));
    }
    let match_length = next_context.len();
    let last_extensible =
        next_context.iter().rposition(|(_, backoff)| backoff.to_bits() != NO_EXTENSION);
    next_context.truncate(last_extensible.map_or(0, |index| index + 1));
    let log10 = context[match_length - 1..]
        .iter()
        .fold(entry.log10_probability, |sum, (_, backoff)| sum + backoff);
    TokenScore { log10, order: match_length as u8, unknown: word == UNKNOWN }
}
