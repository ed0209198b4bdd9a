//! Beam search, with one stack for each number of covered source words.
//!
//! The expansions of hypotheses are queued in the stack that they lead to, ordered by their score
//! plus the future score of the uncovered words. Only the best `beam_size` of each stack are scored
//! by the language model. Hypotheses with equal [`SearchState`]s are recombined into one lattice
//! node with several incoming edges.

use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashMap;

use super::features::{DISTORTION, DecoderOptions, LANGUAGE_MODEL};
use super::lattice::{Edge, Translation, TranslationLattice};
use super::lm_states::LmStates;
use super::options::OptionTable;
use super::phrase::{PhraseSentence, split_words};
use super::scored::Scored;
use super::table::PhraseTable;
use crate::ngram::{KenlmBinary, MARKERS};
use crate::runtime::map_ordered;
use crate::text::{Record, Tokens};
use crate::{Job, Parameter, Result, message};

pub struct Decoder {
    pub phrase_table: Arc<PhraseTable>,
    pub language_model: Arc<KenlmBinary>,
}

/// The set of translated source positions.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Coverage {
    /// The first uncovered position.
    first_gap: usize,
    /// Bit `i` is set if position `first_gap + i` is covered.
    bits: u64,
}

impl Coverage {
    fn contains(self, position: usize) -> bool {
        self.bits.unbounded_shr((position - self.first_gap) as u32) & 1 == 1
    }

    fn with_span(self, start: usize, end: usize) -> Self {
        let bits = self.bits | ((1 << (end - start)) - 1) << (start - self.first_gap);
        Self {
            first_gap: self.first_gap + bits.trailing_ones() as usize,
            bits: bits.unbounded_shr(bits.trailing_ones()),
        }
    }

    /// Returns the sum of the future scores of the uncovered spans.
    fn estimate_future_score(self, options: &OptionTable) -> f32 {
        let Self { first_gap: mut position, mut bits } = self;
        let mut sum = 0.0;
        while bits != 0 {
            let gap_length = bits.trailing_zeros();
            let next_gap_offset = gap_length + (bits >> gap_length).trailing_ones();
            sum += options.get_future_score(position, position + gap_length as usize);
            position += next_gap_offset as usize;
            bits = bits.unbounded_shr(next_gap_offset);
        }
        sum + options.get_future_score(position, options.sentence_length())
    }
}

/// Everything that the scores of a hypothesis's continuations depend on.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct SearchState {
    coverage: Coverage,
    /// The end of the last translated source span.
    previous_end: usize,
    lm_state: u32,
}

/// The extension of a lattice node by one translation option for the span `start..end`.
#[derive(Clone, Copy)]
struct Expansion {
    node: u32,
    start: u32,
    end: u32,
    option_index: u32,
}

impl Decoder {
    /// Calls `push` for each span that can extend `node`, with the span's best option.
    fn expand_node(
        &self,
        node: usize,
        state: SearchState,
        score: f32,
        table: &OptionTable,
        options: &DecoderOptions,
        mut push: impl FnMut(Scored<Expansion>),
    ) {
        let SearchState { coverage, previous_end, .. } = state;
        let length = table.sentence_length();
        let limit = options.distortion_limit;
        let first_gap = coverage.first_gap;
        for start in
            first_gap.max(previous_end.saturating_sub(limit))..length.min(previous_end + limit + 1)
        {
            let reordering_end = if start == first_gap { length } else { first_gap + limit };
            let max_end =
                length.min(start + self.phrase_table.max_phrase_length).min(reordering_end);
            for end in (start + 1..=max_end).take_while(|&end| !coverage.contains(end - 1)) {
                let Some(option_index) = table.get_indices(start, end).next() else { continue };
                let new_coverage = coverage.with_span(start, end);
                // The estimate includes the jump back to the first word that remains uncovered.
                let distortion =
                    start.abs_diff(previous_end) + end.saturating_sub(new_coverage.first_gap);
                let future_score = new_coverage.estimate_future_score(table)
                    + options.weights[DISTORTION] * distortion as f32;
                let item = Expansion {
                    node: node as u32,
                    start: start as u32,
                    end: end as u32,
                    option_index: option_index as u32,
                };
                push(Scored {
                    score: score + table.get(option_index).estimate + future_score,
                    item,
                });
            }
        }
    }

    fn decode_sentence(
        &self,
        sentence: &PhraseSentence,
        options: &DecoderOptions,
        count: usize,
        job: &Job,
    ) -> Result<Vec<Translation>> {
        let length = sentence.word_count();
        let weights = &options.weights;
        let mut lm_states = LmStates::new(&self.language_model);
        let required_bytes = length.saturating_mul(options.beam_size.min(1 << 12)) * 200;
        if required_bytes > job.memory_budget() {
            let purpose = message!["decoding {length} words with this ", Parameter::new("beam")];
            job.check_memory_budget(required_bytes, purpose)?;
        }
        let table = OptionTable::new(&self.phrase_table, sentence, options, &mut lm_states, job)?;
        let mut lattice = TranslationLattice::new();
        // By lattice node.
        let mut states =
            vec![SearchState { lm_state: LmStates::SENTENCE_START, ..SearchState::default() }];
        let mut stacks: Vec<Vec<Scored<Expansion>>> = (0..=length).map(|_| Vec::new()).collect();
        let mut nodes_by_state = HashMap::<SearchState, usize>::default();
        let mut expanded_count = 0;
        for covered_count in 1..=length {
            for (node, &state) in states.iter().enumerate().skip(expanded_count) {
                self.expand_node(
                    node,
                    state,
                    lattice.get_best_score(node),
                    &table,
                    options,
                    |expansion| {
                        let span_length = (expansion.item.end - expansion.item.start) as usize;
                        stacks[covered_count - 1 + span_length].push(expansion);
                    },
                );
            }
            expanded_count = states.len();
            let is_final = covered_count == length;
            let mut queue = BinaryHeap::from(std::mem::take(&mut stacks[covered_count]));
            nodes_by_state.clear();
            for pop_count in 0..options.beam_size {
                let Some(Scored { score: estimate, item }) = queue.pop() else { break };
                if pop_count % 1024 == 0 {
                    job.check_cancelled()?;
                }
                let [from_node, start, end, option_index] =
                    [item.node, item.start, item.end, item.option_index]
                        .map(|value| value as usize);
                let option = table.get(option_index);
                let from_state = states[from_node];
                // The span's next best option enters the queue only now.
                if table.get_indices(start, end).contains(&(option_index + 1)) {
                    let delta = table.get(option_index + 1).estimate - option.estimate;
                    let item = Expansion { option_index: item.option_index + 1, ..item };
                    queue.push(Scored { score: estimate + delta, item });
                }
                let end_marker = is_final.then_some(MARKERS[2].as_bytes());
                let words = split_words(option.target).chain(end_marker);
                let lm_log_prob = lm_states.score_words(from_state.lm_state, words);
                let state = if is_final {
                    SearchState::default()
                } else {
                    SearchState {
                        coverage: from_state.coverage.with_span(start, end),
                        previous_end: end,
                        lm_state: lm_states.intern_current_state(),
                    }
                };
                let to_node = *nodes_by_state.entry(state).or_insert_with(|| {
                    states.push(state);
                    states.len() - 1
                });
                let distortion = start.abs_diff(from_state.previous_end) as f32;
                let score = option.score
                    + weights[LANGUAGE_MODEL] * lm_log_prob
                    + weights[DISTORTION] * distortion;
                let span = (start, end);
                lattice.add_edge(
                    to_node,
                    Edge { from_node, option_index, span, lm_log_prob, distortion, score },
                );
            }
        }
        Ok(lattice.find_n_best(&table, count, &self.phrase_table.preprocessor))
    }

    /// Returns up to `count` distinct translations of each of `texts`, best first.
    pub fn translate_texts(
        &self,
        texts: &[&str],
        options: &DecoderOptions,
        count: usize,
        job: &Job,
    ) -> Result<Vec<Vec<Translation>>> {
        job.start_stage("translating", texts.len(), "sentences");
        let translate_text = |text: &&str| {
            let mut tokens = Tokens::default();
            self.phrase_table.preprocessor.split(&Record::Text(text), &mut tokens)?;
            let sentence =
                PhraseSentence::new(tokens.spans.values.iter().map(|&span| tokens.bytes(span)));
            self.decode_sentence(&sentence, options, count, job).inspect(|_| job.advance(1))
        };
        let chunks = map_ordered(job, texts.chunks(4), |chunk| {
            chunk.iter().map(translate_text).collect::<Result<Vec<_>>>()
        })?;
        Ok(chunks.into_iter().flatten().collect())
    }
}
