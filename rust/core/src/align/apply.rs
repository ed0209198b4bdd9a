//! Applies a model to a bitext in batches, to compute links, scores or expected counts.

use std::path::Path;

use super::counts::{CountAccumulator, ExpectedCounts, PartialCounts};
use super::decode::{AlignedBatch, DecodeBuffers, Decoding, OutputFields};
use super::limits::{MAX_LENGTH, is_alignable, report_long_pairs};
use super::model::Aligner;
use super::pair::PairInference;
use super::symmetrize::Link;
use crate::io::{Compression, write_atomically};
use crate::runtime::ObjectPool;
use crate::text::{Batch, Source, Tokens, process_batches};
use crate::{Job, Result};

const BATCH_BYTES: usize = 64 << 10;

/// The tokens of a batch. Even rows are source sentences, and odd rows are their targets.
#[derive(Default)]
struct EncodedPairs {
    tokens: Tokens,
    /// One word id per token. An unknown word has the id after the last word's.
    ids: Vec<u32>,
    /// The number of pairs with a side longer than [`MAX_LENGTH`].
    long_pair_count: usize,
}

/// One thread's buffers, which are reused between batches.
#[derive(Default)]
struct AlignerWorkspace {
    encoded: EncodedPairs,
    inference: PairInference,
    decode_buffers: DecodeBuffers,
}

/// An aligned sentence pair, as phrase extraction needs it. Arrays are indexed by side.
pub struct LinkedPair<'a> {
    pub words: [Vec<&'a [u8]>; 2],
    pub links: &'a [Link],
    /// By word: the logarithm of its mean translation probability given the words that it is
    /// linked to, or given NULL if it has no link.
    pub log_weights: [Vec<f32>; 2],
}

/// The link posteriors of one sentence pair.
#[derive(Default)]
pub struct PairPosteriors {
    /// By side.
    pub tokens: [Vec<String>; 2],
    /// Row-major, with shape 2 directions x source length x target length. It is empty if the pair
    /// cannot be aligned.
    pub posteriors: Vec<f32>,
}

impl Aligner {
    /// Tokenizes `batch` into `encoded`, and calls `visit` with the word ids of each pair, or with
    /// `None` if the pair cannot be aligned.
    fn for_each_pair(
        &self,
        batch: &Batch,
        encoded: &mut EncodedPairs,
        job: &Job,
        mut visit: impl FnMut(Option<[&[u32]; 2]>),
    ) -> Result<()> {
        let EncodedPairs { tokens, ids, long_pair_count } = encoded;
        tokens.clear();
        ids.clear();
        *long_pair_count = 0;
        batch.records().try_for_each(|record| self.preprocessor.split(&record, tokens))?;
        let unknown_id = self.vocabulary.word_count() as u32;
        self.vocabulary.lookup(tokens.text(), &tokens.spans.values, unknown_id, ids);
        for &[start, middle, end] in tokens.spans.offsets.array_windows().step_by(2) {
            let sentences = [&ids[start..middle], &ids[middle..end]];
            let lengths = sentences.map(<[u32]>::len);
            if lengths[0] * lengths[1] > 1 << 14 {
                job.check_cancelled()?;
            }
            *long_pair_count += usize::from(lengths[0].max(lengths[1]) > MAX_LENGTH);
            visit(is_alignable(lengths).then_some(sentences));
        }
        Ok(())
    }

    /// Runs `process` on the batches of `bitext` in parallel, passes its results to `consume` in
    /// order, and reports the overlong pairs that `process` encoded.
    fn map_batches<R: Send>(
        bitext: &mut dyn Source,
        job: &Job,
        process: impl Fn(&Batch, &mut AlignerWorkspace) -> Result<R> + Sync,
        mut consume: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let workspaces = ObjectPool::default();
        let process_batch = |batch: &Batch| {
            workspaces.with(AlignerWorkspace::default, |workspace| {
                let result = process(batch, workspace)?;
                Ok((result, workspace.encoded.long_pair_count))
            })
        };
        let mut total_long_pairs = 0;
        process_batches(bitext, BATCH_BYTES, job, process_batch, |(result, long_pair_count)| {
            total_long_pairs += long_pair_count;
            consume(result)
        })?;
        report_long_pairs(total_long_pairs, job);
        Ok(())
    }

    fn decode_batch(
        &self,
        batch: &Batch,
        decoding: Decoding,
        workspace: &mut AlignerWorkspace,
        job: &Job,
    ) -> Result<AlignedBatch> {
        let AlignerWorkspace { encoded, inference, decode_buffers } = workspace;
        let mut aligned = AlignedBatch::default();
        self.for_each_pair(batch, encoded, job, |sentences| match sentences {
            Some(sentences) => {
                inference.compute_posteriors(self, sentences, false);
                aligned.push_pair(decoding, inference, decode_buffers);
            }
            None => aligned.push_unalignable_pair(),
        })?;
        Ok(aligned)
    }

    /// Returns the mean log probability of a generated word, by pair and direction. The records of
    /// `batch` alternate between sources and targets. An unalignable pair scores minus infinity.
    pub fn score_batch(&self, batch: &Batch, job: &Job) -> Result<Vec<[f32; 2]>> {
        Ok(self.decode_batch(batch, Decoding::None, &mut Box::default(), job)?.scores)
    }

    /// Aligns `batch`, and calls `visit` with each pair in order.
    pub(crate) fn for_each_linked_pair(
        &self,
        batch: &Batch,
        decoding: Decoding,
        job: &Job,
        mut visit: impl FnMut(LinkedPair),
    ) -> Result<()> {
        let mut workspace = AlignerWorkspace::default();
        let aligned = self.decode_batch(batch, decoding, &mut workspace, job)?;
        let EncodedPairs { tokens, ids, .. } = &workspace.encoded;
        let boundaries = tokens.spans.offsets.array_windows().step_by(2);
        for (&[start, middle, end], links) in boundaries.zip(aligned.links.rows()) {
            let words = [start..middle, middle..end].map(|range| {
                tokens.spans.values[range].iter().map(|&span| tokens.bytes(span)).collect()
            });
            let sentences = [&ids[start..middle], &ids[middle..end]];
            let log_weights = self.compute_lexical_weights(sentences, links);
            visit(LinkedPair { words, links, log_weights });
        }
        Ok(())
    }

    /// Computes [`LinkedPair::log_weights`].
    fn compute_lexical_weights(&self, sentences: [&[u32]; 2], links: &[Link]) -> [Vec<f32>; 2] {
        // By side and position: the sum of the word's probabilities, and the number of its links.
        let mut totals = sentences.map(|sentence| vec![(0.0f32, 0.0f32); sentence.len()]);
        for link in links.iter().map(|link| link.map(usize::from)) {
            let words = [0, 1].map(|side| sentences[side][link[side]]);
            for (direction, bits) in self.table.get(words[0], words[1]).into_iter().enumerate() {
                let floor = self.directions[direction].floors[words[direction] as usize];
                let (sum, link_count) = &mut totals[1 - direction][link[1 - direction]];
                *sum += f32::from_bits(bits).max(floor);
                *link_count += 1.0;
            }
        }
        [0, 1].map(|side| {
            let null_probabilities = &self.directions[1 - side].null_translations;
            let compute_weight = |(&word, &(sum, link_count)): (&u32, &(f32, f32))| {
                if link_count > 0.0 { sum / link_count } else { null_probabilities[word as usize] }
            };
            sentences[side].iter().zip(&totals[side]).map(compute_weight).map(f32::ln).collect()
        })
    }

    /// Applies [`PairInference::score_alignment`] to the single pair in `batch`.
    pub fn score_alignment(
        &self,
        batch: &Batch,
        direction: usize,
        alignment: &[usize],
        job: &Job,
    ) -> Result<Option<f64>> {
        let AlignerWorkspace { encoded, inference, .. } = &mut AlignerWorkspace::default();
        let mut log_prob = None;
        self.for_each_pair(batch, encoded, job, |sentences| {
            log_prob = sentences.and_then(|sentences| {
                inference.score_alignment(self, sentences, direction, alignment)
            });
        })?;
        Ok(log_prob)
    }

    /// Aligns `bitext`. `convert` runs on the worker threads, and `consume` receives its results in
    /// the order of the batches.
    pub fn align_bitext<R: Send>(
        &self,
        bitext: &mut dyn Source,
        decoding: Decoding,
        job: &Job,
        convert: impl Fn(AlignedBatch) -> R + Sync,
        consume: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let process = |batch: &Batch, workspace: &mut AlignerWorkspace| {
            self.decode_batch(batch, decoding, workspace, job).map(&convert)
        };
        Self::map_batches(bitext, job, process, consume)
    }

    /// Aligns `bitext`, and writes one line per pair to `path` in the Pharaoh format.
    pub fn align_to_file(
        &self,
        bitext: &mut dyn Source,
        decoding: Decoding,
        fields: OutputFields,
        path: &Path,
        job: &Job,
    ) -> Result<()> {
        let compression = Compression::from_extension(path);
        let convert =
            |aligned: AlignedBatch| compression.compress(aligned.format_lines(decoding, fields));
        write_atomically(path, |output| {
            self.align_bitext(bitext, decoding, job, convert, |text| output.write(&text))
        })
    }

    /// Runs the E-step over `bitext`.
    pub fn compute_expected_counts(
        &self,
        bitext: &mut dyn Source,
        job: &Job,
    ) -> Result<ExpectedCounts> {
        let process = |batch: &Batch, workspace: &mut AlignerWorkspace| {
            let mut counts = PartialCounts::default();
            self.for_each_pair(batch, &mut workspace.encoded, job, |sentences| {
                if let Some(sentences) = sentences {
                    counts.add_pair(self, sentences, &mut workspace.inference);
                }
            })?;
            Ok(counts)
        };
        let mut accumulator = CountAccumulator::new(self)?;
        Self::map_batches(bitext, job, process, |counts| {
            accumulator.add(&counts);
            Ok(())
        })?;
        Ok(accumulator.into_counts(self))
    }

    /// Returns the tokens and the link posteriors of the single pair in `batch`.
    pub fn compute_posteriors(&self, batch: &Batch, job: &Job) -> Result<PairPosteriors> {
        let AlignerWorkspace { encoded, inference, .. } = &mut AlignerWorkspace::default();
        let mut posteriors = Vec::new();
        self.for_each_pair(batch, encoded, job, |sentences| {
            let Some(sentences) = sentences else { return };
            inference.compute_posteriors(self, sentences, false);
            let [forward, reverse] = &inference.matrices;
            let links = (0..sentences[0].len())
                .flat_map(|source| (0..sentences[1].len()).map(move |target| (source, target)));
            posteriors.extend(links.clone().map(|(source, target)| forward.get(source, target)));
            posteriors.extend(links.map(|(source, target)| reverse.get(target, source)));
        })?;
        let tokens = [0, 1].map(|side| {
            let spans = encoded.tokens.spans.row(side).iter();
            spans.map(|&span| String::from_utf8_lossy(encoded.tokens.bytes(span)).into()).collect()
        });
        Ok(PairPosteriors { tokens, posteriors })
    }
}
