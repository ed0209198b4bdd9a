//! Writing vector files. The text of each value parses back to the same float.

use std::ops::Range;
use std::path::Path;

use super::detect::VectorFormat;
use crate::error::excerpt;
use crate::io::{Compression, format_float, write_atomically};
use crate::runtime::{chunk_ranges, for_each_ordered};
use crate::vectors::model::Vectors;
use crate::{Error, Job, Result};

const VALUES_PER_TASK: usize = 1 << 16;

impl Vectors {
    /// Writes the vectors atomically, with the compression that the extension of `path` names.
    pub fn export(&self, path: &Path, format: VectorFormat, job: &Job) -> Result<()> {
        let is_unreadable =
            |word: &&[u8]| word.is_empty() || word.iter().any(|byte| matches!(byte, b' ' | 9..=13));
        if let Some(word) = self.vocabulary.words().find(is_unreadable) {
            return Err(Error::invalid(format!(
                "other tools could not read the word {}, because it is empty or contains ASCII \
                 whitespace; use save",
                excerpt(word)
            )));
        }
        let compression = Compression::from_extension(path);
        let word_count = self.vocabulary.word_count();
        let encode_chunk = |words: Range<usize>| {
            let mut bytes = Vec::new();
            if words.start == 0 && format != VectorFormat::Glove {
                bytes = format!("{word_count} {}\n", self.dim).into_bytes();
            }
            job.advance(words.len());
            for word in words {
                self.encode_row(word as u32, format, &mut bytes);
            }
            Ok(compression.compress(bytes))
        };
        job.start_stage("writing", word_count, "words");
        let tasks = chunk_ranges(0..word_count, VALUES_PER_TASK.div_ceil(self.dim)).map(Ok);
        write_atomically(path, |output| {
            for_each_ordered(job, tasks, encode_chunk, |bytes| output.write(&bytes))
        })
    }

    fn encode_row(&self, word: u32, format: VectorFormat, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(self.vocabulary.word(word));
        if format == VectorFormat::Word2vecBinary {
            bytes.push(b' ');
            bytes.extend_from_slice(bytemuck::cast_slice(self.row(word)));
        } else {
            for value in self.row(word).iter().copied().map(format_float).collect::<Vec<_>>() {
                bytes.push(b' ');
                value.write(bytes);
            }
        }
        bytes.push(b'\n');
    }
}
