//! Reads ARPA files. The lines of a section may be in any order.
//!
//! Threads parse blocks of lines, and look up the contexts in the orders that have been read. The
//! entries are then sorted by context and word with a bucket sort, and become the next level.

use std::path::Path;

use bytemuck::{Pod, Zeroable};

use super::sections::{SectionBlock, SectionReader};
use crate::collections::{Ragged, Span, Vocabulary};
use crate::error::excerpt;
use crate::io::parse_float;
use crate::ngram::model::{BackoffModel, MODEL_TOP_STRIDE, Provenance};
use crate::ngram::trie::{
    END_CELL, LevelRows, MISSING, Row, STRIDE, SlotPredictor, Trie, TrieLevel, append_siblings,
    check_slot_count, find_ngram_slots,
};
use crate::ngram::vocabulary::{END, MARKERS, START, UNKNOWN, build_vocabulary};
use crate::preprocessor::Preprocessor;
use crate::runtime::for_each_ordered;
use crate::text::Tokens;
use crate::{Error, Job, Parameter, Result, message};

/// The bytes of lines whose words and contexts are looked up together.
const GROUP_BYTES: usize = 16 << 10;
/// The log10 probability of unknown words if the file has no `<unk>`, as in `KenLM`.
const DEFAULT_UNKNOWN_LOG10: f32 = -100.0;

pub fn read_arpa(
    path: &Path,
    encoding: Option<&str>,
    preprocessor: Preprocessor,
    job: &Job,
) -> Result<BackoffModel> {
    let mut reader = SectionReader::open(path, encoding, job)?;
    let mut sizes = reader.read_header()?;
    let top_order = sizes.len();
    let get_stride = |order: usize| if order == top_order { MODEL_TOP_STRIDE } else { STRIDE };
    reader.expect_title("\\1-grams:")?;
    let (vocabulary, unigram_cells) = read_unigrams(&mut reader, sizes[0], get_stride(1), job)?;
    // The vocabulary has `<unk>` even if the file does not.
    sizes[0] = vocabulary.word_count() as u64;
    let mut level_cells = vec![unigram_cells];
    for (order, &size) in (1..).zip(&sizes).skip(1) {
        reader.expect_title(&format!("\\{order}-grams:"))?;
        let parser = SectionParser::new(path, &vocabulary, &level_cells);
        let mut parts = Vec::new();
        let mut entry_count = 0;
        for_each_ordered(
            job,
            std::iter::from_fn(|| reader.read_block().transpose()),
            |block| parser.parse_block(block),
            |part| {
                entry_count += part.values.len();
                parts.push(part);
                Ok(())
            },
        )?;
        reader.check_section_size(order, size, entry_count)?;
        let bucket_shift = parser.bucket_shift;
        let parents = &mut level_cells[order - 2];
        let stride = get_stride(order);
        let cells = match build_level(&parts, bucket_shift, parents, stride, &vocabulary, job) {
            Err(Error::Format(problem)) => {
                return Err(reader.make_error(message!["among the {order}-grams above, ", problem]));
            }
            result => result?,
        };
        check_slot_count(cells.len() / stride, order)?;
        level_cells.push(cells);
    }
    reader.finish()?;
    let levels = (1..).zip(level_cells).zip(sizes).map(|((order, cells), ngram_count)| TrieLevel {
        cells: cells.into(),
        stride: get_stride(order),
        ngram_count,
    });
    let trie = Trie::new(vocabulary, levels.collect());
    Ok(BackoffModel::new(trie, preprocessor, Provenance::default()))
}

/// Returns the words of a line of `order`, and its value cells: the bits of its probability and of
/// its back-off weight.
#[inline(always)]
fn parse_line<'a>(
    tokens: &Tokens,
    fields: &'a [Span],
    order: usize,
) -> Option<(&'a [Span], [u32; 2])> {
    let backoff = match fields.get(order + 1..)? {
        [] => 0,
        &[backoff] => parse_float_bits(tokens, backoff, f32::MAX)?,
        _ => return None,
    };
    Some((&fields[1..=order], [parse_float_bits(tokens, fields[0], 0.0)?, backoff]))
}

#[inline(always)]
fn parse_float_bits(tokens: &Tokens, span: Span, max_value: f32) -> Option<u32> {
    parse_float(tokens.padded(span), span.length as usize)
        .filter(|&number| number <= max_value)
        .map(f32::to_bits)
}

/// Returns the error for a line that [`parse_line`] rejected.
#[cold]
fn invalid_line(path: &Path, line: u64, tokens: &Tokens, fields: &[Span], order: usize) -> Error {
    let actual = fields.iter().map(|&span| tokens.bytes(span)).collect::<Vec<_>>().join(&b' ');
    let expected =
        format!("a log10 probability of at most 0, {order} word(s) and an optional back-off");
    Error::at_line(path, line, format!("expected {expected}, but found {}", excerpt(&actual)))
}

/// Reads the section of unigrams, and returns the vocabulary and the cells of the first level.
fn read_unigrams(
    reader: &mut SectionReader,
    declared_size: u64,
    stride: usize,
    job: &Job,
) -> Result<(Vocabulary, Vec<u32>)> {
    let path = reader.path;
    let mut words = Ragged::default();
    let mut lines_and_values = Vec::new();
    let mut tokens = Tokens::default();
    while let Some(SectionBlock { first_line, text }) = reader.read_block()? {
        tokens.clear();
        tokens.push_lines(&text);
        for (line, fields) in
            (first_line..).zip(tokens.spans.rows()).filter(|(_, fields)| !fields.is_empty())
        {
            let (ngram, values) = parse_line(&tokens, fields, 1)
                .ok_or_else(|| invalid_line(path, line, &tokens, fields, 1))?;
            let word = tokens.bytes(ngram[0]);
            if std::str::from_utf8(word).is_err() {
                let word = excerpt(word);
                let problem = message![
                    "the word {word} is not valid UTF-8; specify the file's ",
                    Parameter::new("encoding")
                ];
                return Err(Error::at_line(path, line, problem));
            }
            words.values.extend_from_slice(word);
            words.end_row();
            lines_and_values.push((line, values));
        }
    }
    reader.check_section_size(1, declared_size, lines_and_values.len())?;
    let vocabulary = build_vocabulary(words.rows(), job)?;
    let mut values_by_id = vec![None; vocabulary.word_count()];
    for (word, (line, values)) in words.rows().zip(lines_and_values) {
        if vocabulary.id(word).and_then(|id| values_by_id[id as usize].replace(values)).is_some() {
            let problem = format!("the word {} is listed twice", excerpt(word));
            return Err(Error::at_line(path, line, problem));
        }
    }
    if let Some(id) = [START, END].into_iter().find(|&id| values_by_id[id as usize].is_none()) {
        let marker = MARKERS[id as usize];
        return Err(reader.make_error(format!("the unigrams above do not include {marker}")));
    }
    if values_by_id[UNKNOWN as usize].is_none() {
        // Some toolkits write this marker in uppercase.
        values_by_id[UNKNOWN as usize] =
            vocabulary.id(b"<UNK>").and_then(|id| values_by_id[id as usize]);
    }
    let make_row = |(id, values): (u32, Option<[u32; 2]>)| {
        let [probability, backoff] = values.unwrap_or([DEFAULT_UNKNOWN_LOG10.to_bits(), 0]);
        [id << 1, probability, backoff, 0].into_iter().take(stride)
    };
    Ok((vocabulary, (0..).zip(values_by_id).flat_map(make_row).collect()))
}

/// A [`Row`] whose last cell holds the slot of its parent, until the next order sets its `end`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct ParsedNgram {
    key: u32,
    values: [u32; 2],
    parent: u32,
}

/// Parses the lines of one order above the unigrams.
struct SectionParser<'a> {
    path: &'a Path,
    vocabulary: &'a Vocabulary,
    lower_levels: Vec<LevelRows<'a>>,
    /// An n-gram belongs to the bucket `parent >> bucket_shift`.
    bucket_shift: u32,
    bucket_count: usize,
}

impl<'a> SectionParser<'a> {
    fn new(path: &'a Path, vocabulary: &'a Vocabulary, level_cells: &'a [Vec<u32>]) -> Self {
        let slot_predictor = SlotPredictor::new(vocabulary.word_count());
        let parent_count = level_cells[level_cells.len() - 1].len() / STRIDE;
        let bucket_shift = (parent_count / 256).max(1).ilog2();
        let bucket_count = (parent_count >> bucket_shift) + 1;
        let lower_levels =
            level_cells.iter().map(|cells| LevelRows::new(cells, STRIDE, slot_predictor)).collect();
        Self { path, vocabulary, lower_levels, bucket_shift, bucket_count }
    }

    /// Returns the n-grams of `block`, grouped by bucket.
    fn parse_block(&self, block: SectionBlock) -> Result<Ragged<ParsedNgram>> {
        let order = self.lower_levels.len() + 1;
        let mut ngrams = Vec::with_capacity(block.text.len() / 24);
        let mut tokens = Tokens::default();
        let mut words = Vec::new();
        let mut ids = Vec::new();
        let mut line_numbers = Vec::new();
        let mut remaining = &block.text[..];
        let mut next_line = block.first_line;
        while !remaining.is_empty() {
            let min_length = GROUP_BYTES.min(remaining.len());
            let group_length = memchr::memchr(b'\n', &remaining[min_length..])
                .map_or(remaining.len(), |offset| min_length + offset + 1);
            let group_start = ngrams.len();
            tokens.clear();
            words.clear();
            line_numbers.clear();
            tokens.push_lines(&remaining[..group_length]);
            for (line, fields) in
                (next_line..).zip(tokens.spans.rows()).filter(|(_, fields)| !fields.is_empty())
            {
                let (ngram, values) = parse_line(&tokens, fields, order)
                    .ok_or_else(|| invalid_line(self.path, line, &tokens, fields, order))?;
                for &word in ngram {
                    words.push(word);
                }
                ngrams.push(ParsedNgram { key: 0, values, parent: 0 });
                line_numbers.push(line);
            }
            remaining = &remaining[group_length..];
            next_line += tokens.spans.len() as u64;
            ids.clear();
            self.vocabulary.lookup(tokens.text(), &words, MISSING, &mut ids);
            if let Some(index) = ids.iter().position(|&id| id == MISSING) {
                let word = excerpt(tokens.bytes(words[index]));
                let problem = format!("the word {word} is not among the unigrams");
                return Err(Error::at_line(self.path, line_numbers[index / order], problem));
            }
            let parents = find_ngram_slots(&self.lower_levels, ids.chunks_exact(order));
            if let Some(index) = parents.iter().position(|&parent| parent == MISSING) {
                let problem = format!("this n-gram's context is not among the {}-grams", order - 1);
                return Err(Error::at_line(self.path, line_numbers[index], problem));
            }
            for ((ngram, parent), ids) in
                ngrams[group_start..].iter_mut().zip(parents).zip(ids.chunks_exact(order))
            {
                ngram.key = ids[order - 1] << 1;
                ngram.parent = parent;
            }
        }
        let get_bucket = |ngram: &ParsedNgram| (ngram.parent >> self.bucket_shift) as usize;
        Ok(Ragged::group(&ngrams, self.bucket_count, get_bucket))
    }
}

/// Returns the cells of the level whose n-grams are in `parts`, and sets the `end` of each row in
/// `parent_cells`.
fn build_level(
    parts: &[Ragged<ParsedNgram>],
    bucket_shift: u32,
    parent_cells: &mut [u32],
    stride: usize,
    vocabulary: &Vocabulary,
    job: &Job,
) -> Result<Vec<u32>> {
    let slot_predictor = SlotPredictor::new(vocabulary.word_count());
    let build_bucket = |(bucket, parent_cells): (usize, &mut [u32])| -> Result<_> {
        let ngrams = parts.iter().map(|part| part.row(bucket)).collect::<Vec<_>>().concat();
        let mut by_parent = Ragged::group(&ngrams, parent_cells.len() / STRIDE, |ngram| {
            ngram.parent as usize - (bucket << bucket_shift)
        });
        let mut cells = Vec::with_capacity(2 * ngrams.len() * stride);
        let mut slot_count = 0;
        let parents = parent_cells.as_chunks_mut::<STRIDE>().0;
        for (bounds, parent) in by_parent.offsets.windows(2).zip(parents) {
            let siblings: &mut [Row] =
                bytemuck::cast_slice_mut(&mut by_parent.values[bounds[0]..bounds[1]]);
            if siblings.len() > 1 {
                siblings.sort_unstable_by_key(|row| row[0]);
                if let Some(pair) = siblings.windows(2).find(|pair| pair[0][0] == pair[1][0]) {
                    let word = excerpt(vocabulary.word(pair[0][0] >> 1));
                    return Err(Error::format(format!("one that ends in {word} is listed twice")));
                }
            }
            slot_count += append_siblings(siblings, slot_predictor, stride, 0, &mut cells);
            parent[END_CELL] = slot_count as u32;
        }
        Ok(cells)
    };
    let bucket_cells = STRIDE << bucket_shift;
    let mut level_cells = Vec::new();
    let mut bucket_starts = Vec::new();
    let buckets = parent_cells.chunks_mut(bucket_cells).enumerate().map(Ok);
    for_each_ordered(job, buckets, build_bucket, |cells| {
        bucket_starts.push((level_cells.len() / stride) as u32);
        level_cells.extend_from_slice(&cells);
        Ok(())
    })?;
    // Each `end` is relative to its bucket so far.
    for (parent_cells, start) in parent_cells.chunks_mut(bucket_cells).zip(bucket_starts) {
        for parent in parent_cells.as_chunks_mut::<STRIDE>().0 {
            parent[END_CELL] = parent[END_CELL].wrapping_add(start);
        }
    }
    Ok(level_cells)
}
