//! Writes the n-grams of a trie as lines of text. Blocks of lines are formatted and compressed in
//! parallel.

use std::path::Path;

use crate::collections::Vocabulary;
use crate::error::excerpt;
use crate::io::{Compression, OutputStream};
use crate::ngram::trie::{NgramBlock, Trie, for_each_ngram_block};
use crate::runtime::prefetch;
use crate::{Error, Job, Result};

/// The number of lines whose words are prefetched, and whose values are converted, together.
const GROUP_LINES: usize = 32;

pub struct NgramLineWriter<'a> {
    trie: &'a Trie,
    words: PaddedWords<'a>,
    compression: Compression,
    job: &'a Job,
}

impl<'a> NgramLineWriter<'a> {
    /// Creates a writer whose compression follows the extension of `path`.
    pub fn new(trie: &'a Trie, path: &Path, job: &'a Job) -> Result<Self> {
        check_words_are_writable(&trie.vocabulary)?;
        job.start_stage("writing", trie.ngram_count(), "n-grams");
        Ok(Self {
            trie,
            words: PaddedWords::new(&trie.vocabulary),
            compression: Compression::from_extension(path),
            job,
        })
    }

    pub fn write_text(&self, text: &str, output: &mut OutputStream) -> Result<()> {
        output.write(&self.compression.compress(text.into()))
    }

    /// Writes one line for each n-gram of `order`: a prefix, the words separated by spaces, and a
    /// suffix. `write_prefix` and `write_suffix` get the result of `convert_value` for the row.
    pub fn write_order<T>(
        &self,
        order: usize,
        convert_value: impl Fn(u64) -> T + Sync,
        write_prefix: impl Fn(&T, &mut Vec<u8>) + Sync,
        write_suffix: impl Fn(&T, &mut Vec<u8>) + Sync,
        output: &mut OutputStream,
    ) -> Result<()> {
        let format_block = |block: NgramBlock| {
            let mut text = Vec::with_capacity(block.entries.len() * (24 + 8 * order));
            let mut values = Vec::with_capacity(GROUP_LINES);
            for (words, entries) in
                block.words.chunks(GROUP_LINES * order).zip(block.entries.chunks(GROUP_LINES))
            {
                for &word in words {
                    prefetch(&self.words.entries, word as usize);
                }
                values.clear();
                values.extend(entries.iter().map(|entry| convert_value(entry.value)));
                for (ngram, value) in words.chunks_exact(order).zip(&values) {
                    write_prefix(value, &mut text);
                    for &word in ngram {
                        self.words.write_word_and_space(word, &mut text);
                    }
                    text.pop();
                    write_suffix(value, &mut text);
                    text.push(b'\n');
                }
            }
            Ok(self.compression.compress(text))
        };
        for_each_ngram_block(self.trie, order, self.job, format_block, |text| output.write(&text))
    }
}

/// Fails unless every word can be written between spaces and read back.
fn check_words_are_writable(vocabulary: &Vocabulary) -> Result<()> {
    let is_ambiguous =
        |word: &&[u8]| word.is_empty() || word.iter().any(|byte| matches!(byte, 9..=13 | b' '));
    vocabulary.words().find(is_ambiguous).map_or(Ok(()), |word| {
        Err(Error::invalid(format!(
            "the token {} is empty or contains white space, which this format cannot represent; \
            use save()",
            excerpt(word)
        )))
    })
}

/// The vocabulary in entries of fixed size, so that a short word is copied by one instruction.
struct PaddedWords<'a> {
    /// A word and a space. The last byte is their length, or 0 if the word does not fit.
    entries: Vec<[u8; 16]>,
    vocabulary: &'a Vocabulary,
}

impl<'a> PaddedWords<'a> {
    fn new(vocabulary: &'a Vocabulary) -> Self {
        let make_entry = |word: &[u8]| {
            let mut entry = [0; 16];
            if word.len() < 15 {
                entry[..word.len()].copy_from_slice(word);
                entry[word.len()] = b' ';
                entry[15] = word.len() as u8 + 1;
            }
            entry
        };
        Self { entries: vocabulary.words().map(make_entry).collect(), vocabulary }
    }

    #[inline(always)]
    fn write_word_and_space(&self, word: u32, text: &mut Vec<u8>) {
        let entry = &self.entries[word as usize];
        if entry[15] == 0 {
            text.extend_from_slice(self.vocabulary.word(word));
            text.push(b' ');
        } else {
            text.extend_from_slice(entry);
            text.truncate(text.len() - 16 + entry[15] as usize);
        }
    }
}
