//! Encodes a batch of records through the chunk cache.
//!
//! The records are concatenated and split into chunks in one pass, and the chunks are interned. The
//! model runs on the new chunks, many at a time. The ids of each record are then copied from the
//! cache.

use std::borrow::Cow;
use std::ops::Range;

use super::chunk_cache::{ChunkCache, GatheredIds, TEXT_END_INDEX};
use crate::Result;
use crate::runtime::{chunk_ranges, prefetch};
use crate::subword::chunk::ChunkBuffer;
use crate::subword::encoder::{EncodeOptions, Encoder};
use crate::subword::models::unigram::{BestPath, MAX_RUNNING_SCORE, Unigram};
use crate::subword::models::{CompiledModel, ModelScratch};
use crate::subword::token::NONE;
use crate::subword::traced::TracedString;

/// The number of new chunks that go through the model together.
const MODEL_BATCH_CHUNKS: usize = 256;
/// How many chunks ahead the rounding bounds are prefetched.
const PREFETCH_DISTANCE: usize = 96;

/// An element of a batch of records.
#[derive(Clone, Copy)]
enum RecordSegment {
    /// The text between added tokens.
    Text,
    AddedToken(u32),
    RecordEnd,
}

/// The conditions under which the cached ids of a `SentencePiece` chunk are valid.
///
/// That library keeps one `f32` running score over the record, so a near tie within a word depends
/// on the text that precedes the word.
#[derive(Clone, Copy)]
struct ChunkValidity {
    /// An upper bound on what the chunk adds to the magnitude of the running score.
    score_magnitude: f32,
    /// Rounding cannot change the best path while the running score's magnitude is below this value.
    max_running_score: f32,
    /// Whether the chunk has no unknown character, so that its score follows from its ids.
    is_in_vocabulary: bool,
    /// Whether the chunk's normalization is independent of its neighbors.
    is_context_free: bool,
}

impl ChunkValidity {
    const UNCONDITIONAL: Self = Self {
        score_magnitude: 0.0,
        max_running_score: f32::INFINITY,
        is_in_vocabulary: true,
        is_context_free: true,
    };

    fn record_path(&mut self, path: &BestPath, byte_count: u32) {
        // A path through the word is rounded at most once per byte, and scores below 64 per byte.
        let safe_magnitude = path.margin / (f64::from(byte_count) * 2.0 * f64::from(f32::EPSILON));
        self.max_running_score =
            (safe_magnitude.min(MAX_RUNNING_SCORE) - 64.0 * f64::from(byte_count)) as f32;
        self.score_magnitude = path.score.abs() as f32 * 1.01;
        self.is_in_vocabulary = path.is_in_vocabulary;
    }
}

/// The chunk cache of one thread, and its scratch space.
#[derive(Default)]
pub struct CachedEncoder {
    cache: ChunkCache,
    /// One entry for each cached chunk of a `SentencePiece` model. Empty for other models.
    validities: Vec<ChunkValidity>,
    chunks: ChunkBuffer,
    segments: Vec<RecordSegment>,
    /// The index in `cache` of each chunk of the batch.
    chunk_indices: Vec<u32>,
    gathered: GatheredIds,
    normalized_chunk: TracedString,
    chunk_ids: Vec<u32>,
    /// The end of each new chunk in the model's symbols, or for Unigram in the lattice's words.
    chunk_ends: Vec<usize>,
}

impl CachedEncoder {
    /// Frees the scratch space. The cache is kept unless it is full.
    pub fn free_scratch(&mut self) {
        let cache = std::mem::take(&mut self.cache);
        let validities = std::mem::take(&mut self.validities);
        *self = if cache.is_full() {
            Self::default()
        } else {
            Self { cache, validities, ..Self::default() }
        };
    }

    /// Adds all chunks of `texts` to the cache, and returns a cursor over the ids of the texts.
    /// Returns `None` if `encoder` supports only the general path with these `options`.
    #[inline]
    pub fn encode_batch<'a, 't>(
        &'a mut self,
        encoder: &'a Encoder,
        texts: impl Iterator<Item = Cow<'t, str>>,
        options: &EncodeOptions,
        scratch: &mut ModelScratch,
    ) -> Result<Option<CachedBatch<'a>>> {
        let matchers = encoder.added_token_matchers(options.parse_special);
        let splitter = &encoder.splitter;
        let is_cacheable = options.dropout.is_none()
            && (matchers.normalized.is_empty() || splitter.normalizers.is_empty());
        let Some(chunker) = encoder.chunker.filter(|_| is_cacheable) else { return Ok(None) };
        if self.cache.is_full() {
            *self = Self::default();
        }
        let add_dummy_prefix =
            splitter.as_sentencepiece().is_some_and(|normalizer| normalizer.add_dummy_prefix);
        self.chunks.bytes.clear();
        self.segments.clear();
        for text in texts {
            matchers.raw.split(&text, |outer_range, id| {
                self.segments.extend(id.map(RecordSegment::AddedToken));
                let segment = &text[if id.is_some() { 0..0 } else { outer_range }];
                matchers.normalized.split(segment, |inner_range, id| {
                    self.segments.push(id.map_or(RecordSegment::Text, RecordSegment::AddedToken));
                    if id.is_none() {
                        self.chunks.bytes.extend(add_dummy_prefix.then_some(b' '));
                        self.chunks.push_text(&segment[inner_range]);
                    }
                    Ok(())
                })
            })?;
            self.segments.push(RecordSegment::RecordEnd);
        }
        self.chunks.find_boundaries(chunker);
        self.chunk_indices.clear();
        let mut new_indices = 0..0;
        for boundaries in self.chunks.boundary_batches() {
            scratch.poll_cancellation(boundaries.len())?;
            new_indices =
                self.cache.intern_chunks(&self.chunks, boundaries, &mut self.chunk_indices);
        }
        for chunk_indices in chunk_ranges(new_indices, MODEL_BATCH_CHUNKS) {
            self.encode_new_chunks(encoder, chunk_indices, scratch)?;
        }
        self.cache.gather_ids(&self.chunk_indices, &mut self.gathered);
        Ok(Some(CachedBatch {
            encoder,
            cached_encoder: self,
            segments: self.segments.iter(),
            chunk_indices: &self.chunk_indices,
            text_index: 0,
            id_offset: 0,
        }))
    }

    /// Runs the model on the chunks at `chunk_indices`, and stores their ids in the cache.
    #[inline(never)]
    fn encode_new_chunks(
        &mut self,
        encoder: &Encoder,
        chunk_indices: Range<usize>,
        scratch: &mut ModelScratch,
    ) -> Result<()> {
        let Self { cache, validities, normalized_chunk, chunk_ids, chunk_ends, .. } = self;
        let Encoder { splitter, model, lexicon, .. } = encoder;
        let sentencepiece = splitter.as_sentencepiece();
        chunk_ends.clear();
        scratch.clear();
        for (chunk_index, chunk) in chunk_indices.clone().zip(cache.texts(chunk_indices.clone())) {
            scratch.poll_cancellation(chunk.len())?;
            if let Some(normalizer) = sentencepiece {
                validities.resize(chunk_index, ChunkValidity::UNCONDITIONAL);
                let is_context_free = normalizer.normalize_chunk(chunk, normalized_chunk);
                validities.push(ChunkValidity { is_context_free, ..ChunkValidity::UNCONDITIONAL });
                model.push_word(lexicon, normalized_chunk.as_str(), scratch);
            } else if splitter.chunks_are_words() {
                model.push_word(lexicon, chunk, scratch);
            } else if splitter.try_normalize_bert_word(chunk, normalized_chunk) {
                model.push_word(lexicon, normalized_chunk.as_str(), scratch);
            } else {
                splitter.for_each_word(chunk, &mut |word| {
                    model.push_word(lexicon, word.text, scratch);
                    Ok(())
                })?;
            }
            // Each model uses only one of these two buffers.
            chunk_ends.push(scratch.symbols.ids.len() + scratch.lattice.word_count());
        }
        model.segment_words(lexicon, scratch)?;
        let mut start = 0;
        for (chunk_index, &end) in chunk_indices.zip(&*chunk_ends) {
            let range = std::mem::replace(&mut start, end)..end;
            let CompiledModel::Unigram(unigram) = model else {
                cache.push_ids(compact_ids(&mut scratch.symbols.ids[range]));
                continue;
            };
            chunk_ids.clear();
            let ModelScratch { lattice, tokens, .. } = scratch;
            for word_index in range {
                let path = unigram.backtrack(lexicon, lattice, word_index, tokens)?;
                chunk_ids.extend(tokens.iter().map(|token| token.id));
                if let Some(validity) = validities.get_mut(chunk_index) {
                    validity.record_path(&path, tokens.last().map_or(0, |last| last.end));
                }
            }
            cache.push_ids(chunk_ids);
        }
        Ok(())
    }
}

/// Moves the ids that are not `NONE` to the front of `ids`, and returns them.
fn compact_ids(ids: &mut [u32]) -> &[u32] {
    let mut id_count = 0;
    for index in 0..ids.len() {
        let id = ids[index];
        ids[id_count] = id;
        id_count += usize::from(id != NONE);
    }
    &ids[..id_count]
}

/// A cursor over a batch of records whose chunks are all in the cache.
pub struct CachedBatch<'a> {
    encoder: &'a Encoder,
    cached_encoder: &'a CachedEncoder,
    segments: std::slice::Iter<'a, RecordSegment>,
    /// The chunks that have not been validated. It advances only for a `SentencePiece` model.
    chunk_indices: &'a [u32],
    /// The index of the next text segment, and the start of its gathered ids.
    text_index: usize,
    id_offset: usize,
}

impl CachedBatch<'_> {
    /// Appends the ids of the next record. Returns `false` if they are not valid, in which case the
    /// caller must discard them and use the general path.
    #[inline]
    pub fn append_next_record(
        &mut self,
        scratch: &mut ModelScratch,
        ids: &mut Vec<u32>,
    ) -> Result<bool> {
        let mut is_valid = true;
        loop {
            match self.segments.next() {
                Some(&RecordSegment::AddedToken(id)) => ids.push(id),
                Some(RecordSegment::Text) => {
                    let gathered = &self.cached_encoder.gathered;
                    let output_start = ids.len();
                    let text_end = gathered.text_ends[self.text_index];
                    ids.extend_from_slice(&gathered.ids[self.id_offset..text_end]);
                    self.text_index += 1;
                    self.id_offset = text_end;
                    if !self.cached_encoder.validities.is_empty() {
                        is_valid &= self.validate_text(output_start, scratch, ids)?;
                    }
                }
                Some(RecordSegment::RecordEnd) | None => return Ok(is_valid),
            }
        }
    }

    /// Checks the chunks of the text whose ids are `ids[output_start..]`, and recomputes those ids
    /// if rounding can affect them. Returns whether all of the chunks are context-free.
    fn validate_text(
        &mut self,
        output_start: usize,
        scratch: &mut ModelScratch,
        ids: &mut Vec<u32>,
    ) -> Result<bool> {
        let chunk_indices = self.chunk_indices;
        let validities = &self.cached_encoder.validities[..];
        let mut score_magnitude = 0.0;
        let mut limit = f32::INFINITY;
        let mut is_context_free = true;
        let mut chunk_count = 0;
        while chunk_indices[chunk_count] != TEXT_END_INDEX {
            let upcoming = chunk_indices.get(chunk_count + PREFETCH_DISTANCE);
            prefetch(validities, upcoming.map_or(0, |&index| index as usize));
            let validity = validities[chunk_indices[chunk_count] as usize];
            chunk_count += 1;
            score_magnitude += validity.score_magnitude;
            let chunk_limit = validity.max_running_score;
            limit = if chunk_limit < limit { chunk_limit } else { limit };
            is_context_free &= validity.is_context_free;
        }
        self.chunk_indices = &chunk_indices[chunk_count + 1..];
        if let CompiledModel::Unigram(unigram) = &self.encoder.model
            && is_context_free
            && score_magnitude >= limit
        {
            ids.truncate(output_start);
            self.rescore_chunks(unigram, &chunk_indices[..chunk_count], scratch, ids)?;
        }
        Ok(is_context_free)
    }

    /// Appends the ids of the chunks at `chunk_indices` while tracking the rounded running score.
    /// A chunk whose best path that rounding could change is segmented again from the running score.
    #[cold]
    fn rescore_chunks(
        &self,
        unigram: &Unigram,
        chunk_indices: &[u32],
        scratch: &mut ModelScratch,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        let CachedEncoder { cache, validities, .. } = self.cached_encoder;
        let Encoder { splitter, lexicon, .. } = self.encoder;
        let mut running_score = 0.0f64;
        let mut word = TracedString::default();
        for &chunk_index in chunk_indices {
            let validity = validities[chunk_index as usize];
            let cached_ids = cache.ids(chunk_index);
            let magnitude = running_score.abs() as f32 + validity.score_magnitude;
            if validity.is_in_vocabulary && magnitude < validity.max_running_score {
                for &id in cached_ids {
                    running_score = unigram.add_score(running_score, unigram.scores[id as usize]);
                }
                ids.extend_from_slice(cached_ids);
            } else if let Some(normalizer) = splitter.as_sentencepiece() {
                let chunk = cache.texts(chunk_index as usize..chunk_index as usize + 1).next();
                normalizer.normalize_chunk(chunk.unwrap_or_default(), &mut word);
                scratch.poll_cancellation(word.as_str().len())?;
                let ModelScratch { tokens, lattice, job, .. } = scratch;
                lattice.clear();
                lattice.push_word(word.as_str(), running_score);
                unigram.run_viterbi(lattice, job.as_ref())?;
                running_score = unigram.backtrack(lexicon, lattice, 0, tokens)?.score;
                ids.extend(tokens.iter().map(|token| token.id));
            }
        }
        Ok(())
    }
}
