//! Scores a window of word ids with either layout, one order at a time, so that the cache misses of
//! all its tokens overlap. The scores have the same bits as those of `KenLM`.

use std::ops::{Index, IndexMut};

use super::encoding::NO_EXTENSION;
use super::query::{KenlmEntry, KenlmLayout, SearchState, SearchStatus};
use crate::ngram::score::TokenScore;
use crate::ngram::vocabulary::{NO_CONTEXT, UNKNOWN};

/// The number of tokens in a window, including one sentinel.
const WINDOW_TOKENS: usize = 256;
/// The number of searches between a prefetch and the read of its rows. Processors drop prefetches
/// if too many are outstanding.
const PREFETCH_DISTANCE: usize = 16;

/// One value for each token of a window. A position is a `u8`, which removes the bounds checks.
struct TokenArray<T>([T; WINDOW_TOKENS]);

impl<T: Copy + Default> Default for TokenArray<T> {
    fn default() -> Self {
        Self([T::default(); WINDOW_TOKENS])
    }
}

impl<T> Index<u8> for TokenArray<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, position: u8) -> &T {
        &self.0[usize::from(position)]
    }
}

impl<T> IndexMut<u8> for TokenArray<T> {
    #[inline(always)]
    fn index_mut(&mut self, position: u8) -> &mut T {
        &mut self.0[usize::from(position)]
    }
}

/// A list of positions in a window, which is built without branches.
#[derive(Default)]
struct PositionList {
    positions: TokenArray<u8>,
    length: u8,
}

impl PositionList {
    /// Replaces the list with those of `candidates` that satisfy `predicate`.
    #[inline(always)]
    fn set_filtered(
        &mut self,
        candidates: impl Iterator<Item = u8>,
        mut predicate: impl FnMut(u8) -> bool,
    ) {
        let mut length = 0;
        for position in candidates {
            self.positions[length] = position;
            length += u8::from(predicate(position));
        }
        self.length = length;
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = u8> {
        self.positions.0[..self.length.into()].iter().copied()
    }
}

/// The working memory for scoring one window.
#[derive(Default)]
pub struct KenlmWindow {
    /// The file's id of each token.
    ids: TokenArray<u32>,
    scores: TokenArray<TokenScore>,
    /// The longest n-gram that has matched at each token.
    entries: TokenArray<KenlmEntry>,
    searches: TokenArray<SearchState>,
    /// The tokens whose n-gram of the current order matched.
    matched: PositionList,
    /// The tokens that need a search in the next order.
    searched: PositionList,
    /// A double buffer of the tokens whose search needs another step.
    pending: [PositionList; 2],
}

impl KenlmWindow {
    /// Implements `Predictor::predict` for a model of `order`. `start_id` is the file's id of
    /// `<s>`.
    #[inline(always)]
    pub(super) fn score_ids(
        &mut self,
        layout: &impl KenlmLayout,
        order: usize,
        start_id: u32,
        ids: &[u32],
        to_file_id: impl Fn(u32) -> u32,
        output: &mut Vec<TokenScore>,
    ) {
        output.clear();
        while output.len() < ids.len() {
            // Windows overlap, so that the first new token has its entire context.
            let window_start = output.len().saturating_sub(order - 1);
            let overlap = output.len() - window_start;
            let token_count = (ids.len() - window_start).min(WINDOW_TOKENS - 1) as u8;
            for (position, &id) in (0..token_count).zip(&ids[window_start..]) {
                self.ids[position] = to_file_id(id);
                layout.prefetch_unigram(self.ids[position]);
            }
            // This sentinel keeps the last token from being extended.
            self.ids[token_count] = start_id;
            self.matched.set_filtered(0..token_count, |position| {
                let id = self.ids[position];
                let entry = layout.get_unigram(id);
                self.entries[position] = entry;
                self.scores[position] =
                    TokenScore { log10: entry.log10_probability, order: 1, unknown: id == UNKNOWN };
                id != NO_CONTEXT
            });
            for depth in 1..order {
                self.extend_matches(layout, depth, start_id);
            }
            output.extend_from_slice(&self.scores.0[overlap..token_count.into()]);
        }
    }

    /// Searches the n-grams at `depth`. Each matched n-gram is the context of the next token, which
    /// either extends it or backs off.
    #[inline(always)]
    fn extend_matches(&mut self, layout: &impl KenlmLayout, depth: usize, start_id: u32) {
        let Self { ids, scores, entries, searches, matched, searched, pending } = self;
        // The back-off weight is added in advance. If the longer n-gram matches, it replaces the
        // sum.
        searched.set_filtered(matched.iter().map(|context| context + 1), |position| {
            let backoff = entries[position - 1].log10_backoff;
            scores[position].log10 += backoff;
            (usize::from(scores[position].order) == depth)
                & entries[position].is_suffix
                & (backoff.to_bits() != NO_EXTENSION)
                & (ids[position] != start_id)
        });
        let [mut current, mut next] = pending.each_mut();
        current.set_filtered(searched.iter(), |position| {
            let first_word = ids[position - depth as u8];
            searches[position] =
                layout.start_search(depth, entries[position].extensions, first_word);
            true
        });
        while current.length > 0 {
            let mut upcoming = current.iter();
            upcoming
                .by_ref()
                .take(PREFETCH_DISTANCE)
                .for_each(|position| layout.prepare_step(depth, &mut searches[position]));
            next.set_filtered(current.iter(), |position| {
                if let Some(upcoming_position) = upcoming.next() {
                    layout.prepare_step(depth, &mut searches[upcoming_position]);
                }
                let SearchStatus { is_found, is_pending } =
                    layout.run_step(depth, &mut searches[position]);
                scores[position].order += u8::from(is_found);
                is_pending
            });
            drop(upcoming);
            (current, next) = (next, current);
        }
        matched
            .set_filtered(searched.iter(), |position| usize::from(scores[position].order) > depth);
        for position in matched.iter() {
            entries[position] = layout.get_entry(depth, &searches[position]);
            scores[position].log10 = entries[position].log10_probability;
        }
    }
}
