//! The vocabulary of an n-gram trie: three markers, then the words in the order of their hashes.
//!
//! That order distributes the children of any context uniformly over the ids, so the trie can
//! predict the row of a word by interpolation. The order depends only on the words, so two
//! vocabularies agree on the order of their common words, and tries merge without sorting.

use xxhash_rust::xxh3::xxh3_64;

use crate::collections::{Ragged, Span, Vocabulary, sort_cancellable};
use crate::text::Tokens;
use crate::{Job, Result};

pub const UNKNOWN: u32 = 0;
pub const START: u32 = 1;
pub const END: u32 = 2;
/// The text of [`UNKNOWN`], [`START`] and [`END`].
pub const MARKERS: [&str; 3] = ["<unk>", "<s>", "</s>"];
/// The id that precedes a text that is scored without `<s>`. No n-gram contains it.
pub const NO_CONTEXT: u32 = u32::MAX;

pub fn is_marker(word: &[u8]) -> bool {
    MARKERS.iter().any(|marker| marker.as_bytes() == word)
}

/// Builds the vocabulary of `words`, which may contain duplicates and markers.
pub fn build_vocabulary<'a>(
    words: impl Iterator<Item = &'a [u8]>,
    job: &Job,
) -> Result<Vocabulary> {
    let mut hashed_words: Vec<_> =
        words.filter(|word| !is_marker(word)).map(|word| (xxh3_64(word), word)).collect();
    sort_cancellable(job, &mut hashed_words, |&hashed_word| hashed_word)?;
    hashed_words.dedup();
    let words: Vec<_> = MARKERS
        .map(str::as_bytes)
        .into_iter()
        .chain(hashed_words.into_iter().map(|(_, word)| word))
        .collect();
    Ok(Vocabulary::new(&words))
}

/// Returns the id in `vocabulary` of each of `words`, or [`UNKNOWN`].
pub fn map_to_ids<'a>(words: impl Iterator<Item = &'a [u8]>, vocabulary: &Vocabulary) -> Vec<u32> {
    words.map(|word| vocabulary.id(word).unwrap_or(UNKNOWN)).collect()
}

/// Replaces `ids` with one row for each record of `tokens`: `first_id`, the ids of its words, and
/// `</s>` if `append_end`. As in training, a `<s>` or `</s>` inside the text is dropped.
pub fn encode_sentences(
    look_up_ids: impl FnOnce(&[u8], &[Span], &mut Vec<u32>),
    tokens: &Tokens,
    first_id: u32,
    append_end: bool,
    ids: &mut Ragged<u32>,
) {
    ids.clear();
    // All words are looked up in one call at the back of the buffer, then moved between the
    // markers.
    let marker_count = tokens.spans.len() * (1 + usize::from(append_end));
    let values = &mut ids.values;
    values.resize(marker_count, 0);
    look_up_ids(tokens.text(), &tokens.spans.values, values);
    let is_boundary = |id: u32| matches!(id, START | END);
    let has_boundary = values[marker_count..].iter().fold(false, |any, &id| any | is_boundary(id));
    let mut write_index = 0;
    for bounds in tokens.spans.offsets.windows(2) {
        let word_range = marker_count + bounds[0]..marker_count + bounds[1];
        values[write_index] = first_id;
        write_index += 1;
        if has_boundary {
            for read_index in word_range {
                values[write_index] = values[read_index];
                write_index += usize::from(!is_boundary(values[write_index]));
            }
        } else {
            values.copy_within(word_range.clone(), write_index);
            write_index += word_range.len();
        }
        if append_end {
            values[write_index] = END;
            write_index += 1;
        }
        ids.offsets.push(write_index);
    }
    values.truncate(write_index);
}
