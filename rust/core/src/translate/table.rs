//! The phrase table, its model file, and its export in the Moses format.

use std::io::Write;
use std::path::Path;

use bytemuck::{Pod, Zeroable};

use super::phrase::{WORD_TERMINATOR, split_words};
use crate::collections::{Array, Vocabulary};
use crate::error::excerpt;
use crate::io::{Compression, ModelArchive, write_atomically};
use crate::preprocessor::Preprocessor;
use crate::runtime::for_each_ordered;
use crate::{Error, Job, Result};

/// Natural logarithms, in the order of the Moses format.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PhraseScores {
    /// p(source | target).
    pub channel: f32,
    pub channel_lexical: f32,
    /// p(target | source).
    pub direct: f32,
    pub direct_lexical: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PhraseEntry {
    pub target_id: u32,
    pub scores: PhraseScores,
}

pub struct PhraseTable {
    pub preprocessor: Preprocessor,
    pub(super) max_phrase_length: usize,
    pub(super) sources: Vocabulary,
    pub(super) targets: Vocabulary,
    /// By source id: the offset of its entries, which are sorted by decreasing p(target | source).
    pub(super) offsets: Array<u64>,
    pub(super) entries: Array<PhraseEntry>,
}

/// Appends `phrase` and a field separator to `text`.
fn write_moses_phrase(phrase: &[u8], text: &mut Vec<u8>) -> Result<()> {
    for word in split_words(phrase) {
        if word.is_empty() || word.iter().any(|byte| b"| \t\r\n".contains(byte)) {
            return Err(Error::invalid(format!(
                "the Moses format cannot represent the word {}; escape | as &#124; in the text",
                excerpt(word)
            )));
        }
        text.extend(word.iter().chain(b" "));
    }
    text.extend(b"||| ");
    Ok(())
}

impl PhraseTable {
    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn get_entries(&self, source_id: u32) -> &[PhraseEntry] {
        let bounds = &self.offsets[source_id as usize..];
        self.entries.get(bounds[0] as usize..bounds[1] as usize).unwrap_or_default()
    }

    /// Writes the table in the Moses text format, sorted by the bytes of the source field.
    pub fn export_moses(&self, path: &Path, job: &Job) -> Result<()> {
        let iter_sort_key = |id: u32| {
            let bytes = self.sources.word(id).iter();
            bytes.map(|&byte| if byte == WORD_TERMINATOR { b' ' } else { byte }).chain(*b"|")
        };
        let mut source_ids: Vec<_> = (0..self.sources.word_count() as u32).collect();
        source_ids.sort_unstable_by(|&left, &right| iter_sort_key(left).cmp(iter_sort_key(right)));
        let format_entries = |source_ids: &[u32]| {
            let mut text = Vec::new();
            for &source_id in source_ids {
                for PhraseEntry { target_id, scores } in self.get_entries(source_id) {
                    write_moses_phrase(self.sources.word(source_id), &mut text)?;
                    write_moses_phrase(self.targets.word(*target_id), &mut text)?;
                    let _ = writeln!(
                        text,
                        "{:.5e} {:.5e} {:.5e} {:.5e}",
                        f64::from(scores.channel).exp(),
                        f64::from(scores.channel_lexical).exp(),
                        f64::from(scores.direct).exp(),
                        f64::from(scores.direct_lexical).exp(),
                    );
                }
            }
            Ok(Compression::from_extension(path).compress(text))
        };
        write_atomically(path, |output| {
            for_each_ordered(job, source_ids.chunks(4096).map(Ok), format_entries, |text| {
                output.write(&text)
            })
        })
    }

    pub fn to_archive(&self) -> ModelArchive {
        let options = serde_json::json!({ "phrase_length": self.max_phrase_length });
        let mut archive = ModelArchive::new("phrases", options);
        self.preprocessor.store(&mut archive);
        self.sources.store_as("sources", &mut archive);
        self.targets.store_as("targets", &mut archive);
        archive.put("offsets", &self.offsets);
        let entries = self.entries.view(0..self.entries.len()).expect("an entry has 32-bit fields");
        archive.put::<u32>("entries", &entries);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let make_error =
            || Error::corrupt_model("the phrase table's arrays have inconsistent sizes");
        let sources = Vocabulary::restore_as("sources", archive)?;
        let offsets = archive.get::<u64>("offsets")?;
        let entries = archive.get::<u32>("entries")?;
        let max_phrase_length = archive.header.options["phrase_length"].as_u64().filter(|length| {
            (1..=32).contains(length) && offsets.len() == sources.word_count() + 1
        });
        Ok(Self {
            preprocessor: Preprocessor::restore(archive)?,
            max_phrase_length: max_phrase_length.ok_or_else(make_error)? as usize,
            targets: Vocabulary::restore_as("targets", archive)?,
            entries: entries.view(0..entries.len()).ok_or_else(make_error)?,
            sources,
            offsets,
        })
    }
}
