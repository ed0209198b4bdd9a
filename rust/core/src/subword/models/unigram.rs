//! The unigram language model (Kudo 2018). The Viterbi algorithm finds the segmentation whose
//! tokens have the highest total score.
//!
//! A batch of words shares one lattice with a node for each byte. Its edges are found for one window
//! of start offsets at a time, by walking the trie from all of those offsets together.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::error::excerpt;
use crate::runtime::{chunk_ranges, prefetch};
use crate::subword::chunk::TEXT_END;
use crate::subword::lexicon::Lexicon;
use crate::subword::token::{NONE, Token};
use crate::subword::trie::{Trie, TrieCursor};
use crate::{Error, Job, Result};

/// An unknown character scores this much below the lowest-scoring token.
const UNKNOWN_PENALTY: f64 = 10.0;
/// The number of start offsets whose edges are found together.
const WINDOW_BYTES: usize = 512;
/// `SentencePiece` resets its running score to zero when the magnitude exceeds this value.
pub const MAX_RUNNING_SCORE: f64 = 100_000.0;

pub struct Unigram {
    trie: Trie,
    /// The score of each token, followed by the score of an unknown character.
    pub scores: Vec<f64>,
    unknown_id: Option<u32>,
    byte_fallback: bool,
    /// Whether sums are rounded to `f32`, as in `SentencePiece`. The rounding decides ties.
    rounds_to_f32: bool,
}

/// The best path to one byte offset.
#[derive(Clone, Copy)]
struct LatticeNode {
    score: f64,
    /// The score of the path through the second-best incoming edge.
    second_score: f64,
    /// The id and the start offset of the last token of the path.
    id: u32,
    start: u32,
}

/// A summary of the best path through a word.
pub struct BestPath {
    pub score: f64,
    /// The minimum, over its nodes, of the difference between the best and the second-best score.
    pub margin: f64,
    /// Whether the path has no unknown character, so that its score follows from its ids.
    pub is_in_vocabulary: bool,
}

/// A trie traversal from one start offset.
#[derive(Clone, Copy, Default)]
struct TrieWalk {
    cursor: TrieCursor,
    start: u32,
    /// The index, within the window, of the character at `start`.
    char_index: u32,
}

#[derive(Clone, Copy, Default)]
struct Edge {
    start: u32,
    end: u32,
    /// `NONE` for an unknown character.
    id: u32,
    /// The index, within the window, of the character at `start`.
    char_index: u32,
}

/// A batch of words, and the scratch space for segmenting them.
#[derive(Default)]
pub struct Lattice {
    /// Each word followed by `TEXT_END`, which no token contains.
    text: Vec<u8>,
    words: Vec<Range<usize>>,
    /// One node for each byte of `text`.
    nodes: Vec<LatticeNode>,
    walks: Vec<TrieWalk>,
    unsorted_edges: Vec<Edge>,
    /// The edges of the current window, sorted by start offset.
    edges: Vec<Edge>,
    /// For the counting sort of the edges: a count and then an index for each character.
    edge_offsets: Vec<u32>,
}

impl Lattice {
    pub fn clear(&mut self) {
        self.text.clear();
        self.words.clear();
        self.nodes.clear();
    }

    pub fn word_count(&self) -> usize {
        self.words.len()
    }

    /// Appends `word`. `initial_score` is the score of the text that precedes it.
    pub fn push_word(&mut self, word: &str, initial_score: f64) {
        let start = self.text.len();
        self.words.push(start..start + word.len());
        self.text.extend_from_slice(word.as_bytes());
        self.text.push(TEXT_END);
        let unreached = LatticeNode {
            score: f64::NEG_INFINITY,
            second_score: f64::NEG_INFINITY,
            id: NONE,
            start: 0,
        };
        self.nodes.resize(self.text.len(), unreached);
        self.nodes[start].score = initial_score;
    }
}

/// Returns the value that the `tokenizers` library parses from the decimal form of `score`.
///
/// That library divides the digits by a power of ten, which can be off by one ULP. The error decides
/// between paths that have the same tokens in a different order, as in `-------`.
fn reparse_like_tokenizers(score: f64) -> f64 {
    let mut buffer = zmij::Buffer::new();
    let parse = |(integer, fraction): (&str, &str)| {
        let append_digit = |digits: u64, digit: char| {
            digits.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())
        };
        let digits = integer.chars().chain(fraction.chars()).try_fold(0, append_digit)?;
        Some((digits as f64 / fraction.chars().fold(1.0, |power, _| power * 10.0)).copysign(score))
    };
    buffer.format(score.abs()).split_once('.').and_then(parse).unwrap_or(score)
}

/// Returns the maximum of two numbers that are not NaN. Unlike `f64::max`, it is one instruction.
#[inline(always)]
fn max_non_nan(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

impl Unigram {
    /// A token whose score is not finite is never matched.
    pub fn new(
        lexicon: &Lexicon,
        scores: &[f64],
        unknown_id: Option<u32>,
        byte_fallback: bool,
        rounds_to_f32: bool,
    ) -> Self {
        let mut scores: Vec<f64> = scores
            .iter()
            .map(|&score| if rounds_to_f32 { score } else { reparse_like_tokenizers(score) })
            .collect();
        let is_matchable = |&(token, id): &(&[u8], u32)| {
            !token.contains(&TEXT_END) && !lexicon.is_special(id) && scores[id as usize].is_finite()
        };
        let entries = lexicon.vocabulary.words().zip(0..scores.len() as u32);
        let trie = Trie::new(entries.filter(is_matchable));
        let finite_scores = scores.iter().copied().filter(|score| score.is_finite());
        let unknown_score = finite_scores.reduce(f64::min).unwrap_or(0.0) - UNKNOWN_PENALTY;
        scores.push(if rounds_to_f32 { f64::from(unknown_score as f32) } else { unknown_score });
        Self { trie, scores, unknown_id, byte_fallback, rounds_to_f32 }
    }

    /// Returns `sum + score` in the precision of this model.
    #[inline(always)]
    pub fn add_score(&self, sum: f64, score: f64) -> f64 {
        if self.rounds_to_f32 { f64::from((sum + score) as f32) } else { sum + score }
    }

    /// Computes the best path to every node of `lattice`.
    pub fn run_viterbi(&self, lattice: &mut Lattice, job: Option<&Job>) -> Result<()> {
        let mut max_end = 0;
        for window in chunk_ranges(0..lattice.text.len(), WINDOW_BYTES) {
            job.filter(|_| window.start % (64 * WINDOW_BYTES) == 63 * WINDOW_BYTES)
                .map_or(Ok(()), Job::check_cancelled)?;
            self.find_edges(lattice, window);
            let nodes = &mut lattice.nodes[..];
            for &Edge { start, end, id, .. } in &lattice.edges {
                let running_score = nodes[start as usize].score;
                if self.rounds_to_f32 && running_score.abs() > MAX_RUNNING_SCORE {
                    for node in &mut nodes[start as usize..=max_end.max(start) as usize] {
                        node.score = self.add_score(node.score, -running_score);
                    }
                }
                let token_score = self.scores[(id as usize).min(self.scores.len() - 1)];
                let score = self.add_score(nodes[start as usize].score, token_score);
                let node = &mut nodes[end as usize];
                (node.id, node.start) =
                    select_unpredictable(score > node.score, (id, start), (node.id, node.start));
                let lower_score = if score < node.score { score } else { node.score };
                node.score = max_non_nan(score, node.score);
                node.second_score = max_non_nan(lower_score, node.second_score);
                max_end = max_end.max(end);
            }
        }
        Ok(())
    }

    /// Sets `lattice.edges` to the tokens that start in `window`, sorted by start offset.
    ///
    /// All trie walks advance together, one byte at a time, so that their cache misses overlap.
    fn find_edges(&self, lattice: &mut Lattice, window: Range<usize>) {
        let Lattice { text, walks, unsorted_edges, edges, edge_offsets, .. } = lattice;
        let text = &text[..];
        let mut walk_count = 0;
        walks.resize(window.len() + 1, TrieWalk::default());
        for start in window {
            let char_index = walk_count as u32;
            walks[walk_count] =
                TrieWalk { cursor: self.trie.root(), start: start as u32, char_index };
            walk_count += usize::from((text[start] & 0xc0 != 0x80) & (text[start] != TEXT_END));
        }
        let char_count = walk_count;

        // Each character gets an unknown edge, which its single-character token replaces below.
        unsorted_edges.clear();
        unsorted_edges.extend(walks[..char_count].iter().map(|walk| {
            let end = walk.start + text[walk.start as usize].leading_ones().max(1);
            Edge { start: walk.start, end, id: NONE, char_index: walk.char_index }
        }));
        let mut edge_count = char_count;
        let mut depth = 0;
        while walk_count > 0 {
            let capacity = unsorted_edges.len().max(edge_count + walk_count);
            unsorted_edges.resize(capacity, Edge::default());
            let new_edges = &mut unsorted_edges[edge_count..];
            let (new_edge_count, live_count) =
                self.advance_walks(&mut walks[..walk_count], text, depth, new_edges);
            edge_count += new_edge_count;
            walk_count = live_count;
            depth += 1;
            for walk in &walks[..live_count] {
                self.trie.prefetch(walk.cursor, text[(walk.start + depth) as usize]);
            }
        }

        // Counting sort by character. The first slot of a character is its single-character edge.
        let (unknown_edges, token_edges) = unsorted_edges[..edge_count].split_at(char_count);
        let is_multi_char = |edge: &Edge| edge.end != unknown_edges[edge.char_index as usize].end;
        edge_offsets.clear();
        edge_offsets.resize(char_count, 0);
        for edge in token_edges {
            prefetch(&self.scores, edge.id as usize);
            edge_offsets[edge.char_index as usize] += u32::from(is_multi_char(edge));
        }
        edges.resize(edge_count, Edge::default());
        let mut total = 0;
        for (offset, &edge) in edge_offsets.iter_mut().zip(unknown_edges) {
            edges[total as usize] = edge;
            total += 1 + std::mem::replace(offset, total);
        }
        for edge in token_edges {
            let offset = &mut edge_offsets[edge.char_index as usize];
            *offset += u32::from(is_multi_char(edge));
            edges[*offset as usize] = *edge;
        }
        edges.truncate(total as usize);
    }

    /// Advances `walks`, which have consumed `depth` bytes, by one byte, and moves the live walks to
    /// the front. Returns the number of edges written to `new_edges` and the number of live walks.
    ///
    /// As a separate function, the loop keeps all of its state in registers.
    #[inline(never)]
    fn advance_walks(
        &self,
        walks: &mut [TrieWalk],
        text: &[u8],
        depth: u32,
        new_edges: &mut [Edge],
    ) -> (usize, usize) {
        let mut edge_count = 0;
        let mut live_count = 0;
        for index in 0..walks.len() {
            let TrieWalk { cursor, start, char_index } = walks[index];
            let step = self.trie.step(cursor, text[(start + depth) as usize]);
            let end = start + depth + 1;
            new_edges[edge_count] = Edge { start, end, id: step.value, char_index };
            edge_count += usize::from(step.exists & (step.value != NONE));
            walks[live_count] = TrieWalk { cursor: step.cursor, start, char_index };
            live_count += usize::from(step.exists);
        }
        (edge_count, live_count)
    }

    /// Sets `tokens` to the best path through the word at `word_index` of `lattice`. Consecutive
    /// unknown characters are fused.
    pub fn backtrack(
        &self,
        lexicon: &Lexicon,
        lattice: &Lattice,
        word_index: usize,
        tokens: &mut Vec<Token>,
    ) -> Result<BestPath> {
        let word = lattice.words[word_index].clone();
        let nodes = &lattice.nodes;
        tokens.clear();
        let mut end = word.end;
        let mut margin = f64::INFINITY;
        let mut is_in_vocabulary = true;
        while end > word.start {
            let LatticeNode { id, start, score, second_score } = nodes[end];
            margin = margin.min(score - second_score);
            is_in_vocabulary &= id != NONE;
            let start = word.start.max(start as usize);
            match tokens.last_mut() {
                Some(next) if id == NONE && next.id == NONE => {
                    next.start = (start - word.start) as u32;
                }
                _ => tokens.push(Token::new(id, start - word.start..end - word.start)),
            }
            end = start;
        }
        tokens.reverse();
        if !is_in_vocabulary {
            let text = str::from_utf8(&lattice.text[word.clone()]).unwrap_or_default();
            self.replace_unknown_tokens(lexicon, text, tokens)?;
        }
        Ok(BestPath { score: nodes[word.end].score, margin, is_in_vocabulary })
    }

    /// Replaces each token whose id is `NONE` with byte fallback tokens or the unknown token.
    #[cold]
    fn replace_unknown_tokens(
        &self,
        lexicon: &Lexicon,
        word: &str,
        tokens: &mut Vec<Token>,
    ) -> Result<()> {
        for token in std::mem::take(tokens) {
            let text = word.get(token.range()).unwrap_or_default();
            if token.id != NONE {
                tokens.push(token);
            } else if !(self.byte_fallback
                && lexicon.push_fallback_tokens(text, token.range(), tokens))
            {
                let id = self.unknown_id.ok_or_else(|| {
                    Error::invalid(format!(
                        "the tokenizer has no token for {}, and no unknown token",
                        excerpt(text.as_bytes())
                    ))
                })?;
                tokens.push(Token { id, ..token });
            }
        }
        Ok(())
    }
}
