//! Phrase extraction. A source span and a target span are a phrase pair if they are *consistent*
//! with the word alignment: at least one link joins them, and no link leaves either of them.
//!
//! All occurrences are held in memory and sorted, to compute their relative frequencies.

use std::ops::Range;

use super::phrase::PhraseSentence;
use super::table::{PhraseEntry, PhraseScores, PhraseTable};
use crate::align::{Aligner, Decoding, Link};
use crate::collections::{Interner, Vocabulary, sort_cancellable};
use crate::text::{Batch, Source, process_batches};
use crate::{Error, Job, Parameter, Result, message};

/// The lowest and the highest position that some words are linked to.
#[derive(Clone, Copy)]
struct LinkExtent {
    first: usize,
    last: usize,
}

impl LinkExtent {
    const EMPTY: Self = Self { first: usize::MAX, last: 0 };

    fn union(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    fn is_empty(self) -> bool {
        self.first > self.last
    }
}

/// The phrase pairs of one sentence pair. Arrays are indexed by side.
struct ExtractedPair {
    sentences: [PhraseSentence; 2],
    spans: Vec<[Range<usize>; 2]>,
    /// By word: its log lexical weight.
    log_weights: [Vec<f32>; 2],
}

/// One occurrence of a phrase pair. Arrays are indexed by side.
#[derive(Clone, Copy)]
struct PhraseOccurrence {
    phrase_ids: [u32; 2],
    log_weights: [f32; 2],
}

/// Returns the consistent pairs of spans of at most `max_length` words.
fn find_consistent_spans(
    links: &[Link],
    lengths: [usize; 2],
    max_length: usize,
) -> Vec<[Range<usize>; 2]> {
    let mut extents = lengths.map(|length| vec![LinkExtent::EMPTY; length]);
    for link in links.iter().map(|link| link.map(usize::from)) {
        for side in 0..2 {
            let extent = &mut extents[side][link[side]];
            *extent = extent.union(LinkExtent { first: link[1 - side], last: link[1 - side] });
        }
    }
    let [source_extents, target_extents] = extents;
    let [source_length, target_length] = lengths;
    let is_unlinked = |position: &usize| target_extents[*position].is_empty();
    let mut spans = Vec::new();
    for start in 0..source_length {
        let mut target = LinkExtent::EMPTY;
        for end in start + 1..=source_length.min(start + max_length) {
            target = target.union(source_extents[end - 1]);
            let LinkExtent { first, last } = target;
            let is_within_source = |extent: &LinkExtent| extent.first >= start && extent.last < end;
            if target.is_empty()
                || last - first >= max_length
                || !target_extents[first..=last].iter().all(is_within_source)
            {
                continue;
            }
            // The target span may be extended over unlinked words on both ends.
            let unlinked_before = (0..first).rev().take(max_length).take_while(is_unlinked).count();
            let unlinked_after =
                (last + 1..target_length).take(max_length).take_while(is_unlinked).count();
            for target_start in first - unlinked_before..=first {
                let target_ends =
                    last + 1..=(last + unlinked_after + 1).min(target_start + max_length);
                spans.extend(target_ends.map(|target_end| [start..end, target_start..target_end]));
            }
        }
    }
    spans
}

/// Computes the entries, and each source phrase's offset in them, from `occurrences` sorted by
/// their ids. `phrase_counts` has the number of distinct phrases on each side.
fn score_phrase_pairs(
    occurrences: &[PhraseOccurrence],
    phrase_counts: [usize; 2],
) -> (Vec<PhraseEntry>, Vec<u64>) {
    let mut totals = phrase_counts.map(|count| vec![0u64; count]);
    for occurrence in occurrences {
        (0..2).for_each(|side| totals[side][occurrence.phrase_ids[side] as usize] += 1);
    }
    let create_entry = |group: &[PhraseOccurrence]| {
        let ids = group[0].phrase_ids;
        let compute_log_frequency =
            |side: usize| (group.len() as f32 / totals[side][ids[side] as usize] as f32).ln();
        let find_max_weight = |side: usize| {
            group.iter().map(|occurrence| occurrence.log_weights[side]).fold(f32::MIN, f32::max)
        };
        let scores = PhraseScores {
            channel: compute_log_frequency(1),
            channel_lexical: find_max_weight(0),
            direct: compute_log_frequency(0),
            direct_lexical: find_max_weight(1),
        };
        PhraseEntry { target_id: ids[1], scores }
    };
    let mut entries = Vec::new();
    let mut offsets = vec![0];
    for same_source in occurrences.chunk_by(|left, right| left.phrase_ids[0] == right.phrase_ids[0])
    {
        let start = entries.len();
        let groups = same_source.chunk_by(|left, right| left.phrase_ids == right.phrase_ids);
        entries.extend(groups.map(create_entry));
        entries[start..].sort_by(|left, right| {
            (right.scores.direct.total_cmp(&left.scores.direct))
                .then(right.scores.direct_lexical.total_cmp(&left.scores.direct_lexical))
        });
        offsets.push(entries.len() as u64);
    }
    (entries, offsets)
}

impl PhraseTable {
    /// Extracts the phrase pairs of `bitext` with up to `max_phrase_length` words per side. A pair's
    /// probabilities are relative frequencies, and its lexical weights are the maxima over its
    /// occurrences.
    pub fn from_bitext(
        bitext: &mut dyn Source,
        aligner: &Aligner,
        decoding: Decoding,
        max_phrase_length: usize,
        job: &Job,
    ) -> Result<Self> {
        let extract_batch = |batch: &Batch| {
            let mut pairs = Vec::new();
            aligner.for_each_linked_pair(batch, decoding, job, |pair| {
                let sentences = pair.words.map(|words| PhraseSentence::new(words.into_iter()));
                let lengths = sentences.each_ref().map(PhraseSentence::word_count);
                let spans = find_consistent_spans(pair.links, lengths, max_phrase_length);
                pairs.push(ExtractedPair { sentences, spans, log_weights: pair.log_weights });
            })?;
            Ok(pairs)
        };
        let mut phrases: [_; 2] = std::array::from_fn(|_| Interner::with_capacity(1024));
        let mut occurrences = Vec::new();
        process_batches(bitext, 64 << 10, job, extract_batch, |pairs| {
            for ExtractedPair { sentences, spans, log_weights } in pairs {
                occurrences.extend(spans.into_iter().map(|spans| PhraseOccurrence {
                    phrase_ids: [0, 1].map(|side| {
                        phrases[side]
                            .intern(sentences[side].get_phrase(spans[side].start, spans[side].end))
                    }),
                    log_weights:
                        [0, 1].map(|side| log_weights[side][spans[side].clone()].iter().sum()),
                }));
            }
            let phrase_bytes = phrases[0].memory_bytes() + phrases[1].memory_bytes();
            let purpose = message![
                "the phrase table, unless ",
                Parameter::new("phrase_length"),
                " is lower,"
            ];
            job.check_memory_budget(2 * phrase_bytes + 56 * occurrences.len(), purpose)
        })?;
        if occurrences.is_empty() {
            return Err(Error::invalid("the bitext has no phrase pairs: no pair has links"));
        }
        sort_cancellable(job, &mut occurrences, |occurrence| occurrence.phrase_ids)?;
        let (entries, offsets) =
            score_phrase_pairs(&occurrences, phrases.each_ref().map(Interner::word_count));
        let [sources, targets] =
            phrases.map(|interner| Vocabulary::new(&interner.words().collect::<Vec<_>>()));
        Ok(Self {
            preprocessor: aligner.preprocessor.clone(),
            max_phrase_length,
            sources,
            targets,
            offsets: offsets.into(),
            entries: entries.into(),
        })
    }
}
