//! Shards of two parallel files, in which each line of one translates the same line of the other.
//! A pair is kept or rejected as a unit, so the output files stay aligned.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::format::{
    BlockReader, NewFields, ParsedRecord, ShardFormat, ShardOptions, write_json_line,
};
use super::lines::{LineBlock, LineReader};
use super::outputs::OutputBuffers;
use crate::text::{Field, line_ranges};
use crate::{Error, Result};

/// The target file is read in chunks of this size, until it has as many lines as the source block.
const TARGET_CHUNK_BYTES: usize = 16 << 10;

/// Both sides have the same number of lines.
pub(super) struct BitextBlock {
    sources: LineBlock,
    targets: LineBlock,
}

pub(super) struct SentencePair<'a> {
    source: Cow<'a, str>,
    target: Cow<'a, str>,
}

pub(super) struct BitextReader<'a> {
    pub sources: LineReader<'a>,
    pub targets: LineReader<'a>,
}

fn make_length_error(longer_path: &Path, shorter_path: &Path) -> Error {
    Error::format(format!(
        "{} has more lines than {}; the two must be equally long",
        longer_path.display(),
        shorter_path.display()
    ))
}

impl BlockReader for BitextReader<'_> {
    type Block = BitextBlock;

    fn read_block(&mut self, size: usize) -> Result<Option<BitextBlock>> {
        let Some(sources) = self.sources.read_block(size / 2)? else {
            return match self.targets.read_block(TARGET_CHUNK_BYTES)? {
                Some(_) => Err(make_length_error(self.targets.path, self.sources.path)),
                None => Ok(None),
            };
        };
        let mut targets = LineBlock { bytes: Vec::new(), ..sources };
        let mut missing_lines = sources.lines().count();
        while missing_lines > 0 {
            let Some(LineBlock { bytes, .. }) = self.targets.read_block(TARGET_CHUNK_BYTES)? else {
                return Err(make_length_error(self.sources.path, self.targets.path));
            };
            let line_starts: Vec<_> = line_ranges(&bytes).map(|line| line.start).collect();
            let end = line_starts.get(missing_lines).copied().unwrap_or(bytes.len());
            targets.bytes.extend_from_slice(&bytes[..end]);
            self.targets.blocks.unread(&bytes[end..]);
            missing_lines = missing_lines.saturating_sub(line_starts.len());
        }
        Ok(Some(BitextBlock { sources, targets }))
    }
}

pub(super) struct BitextFormat<'a> {
    pub options: &'a ShardOptions,
}

impl ShardFormat for BitextFormat<'_> {
    type Block = BitextBlock;
    type Record<'a> = SentencePair<'a>;

    fn count_records(&self, block: &BitextBlock) -> usize {
        block.sources.lines().count()
    }

    fn parse_block<'a>(
        &self,
        BitextBlock { sources, targets }: &'a BitextBlock,
    ) -> Result<Vec<ParsedRecord<'a, SentencePair<'a>>>> {
        let parse_pair = |(line_number, (source_bytes, target_bytes))| {
            let (source, source_problem) = self.options.decode_utf8(source_bytes);
            let (target, target_problem) = self.options.decode_utf8(target_bytes);
            let record = SentencePair { source, target };
            let extract_text = |field: &Field| match field {
                Field::Name(name) if name == "source" => record.source.clone(),
                Field::Name(name) if name == "target" => record.target.clone(),
                _ => self.format_raw(&record),
            };
            let texts = match source_problem.or(target_problem) {
                Some(problem) => Err(problem),
                None => Ok(self.options.fields.iter().map(extract_text).collect()),
            };
            ParsedRecord { line_number, record, texts }
        };
        let pairs = sources.lines().zip(targets.lines());
        Ok((sources.first_line_number..).zip(pairs).map(parse_pair).collect())
    }

    fn format_raw<'a>(&self, pair: &Self::Record<'a>) -> Cow<'a, str> {
        [&*pair.source, &*pair.target].join("\t").into()
    }

    fn write_kept(&self, pair: &SentencePair, fields: NewFields, outputs: &mut OutputBuffers) {
        let _ = writeln!(outputs.kept, "{}", pair.source);
        let _ = writeln!(outputs.kept_targets, "{}", pair.target);
        write_json_line(fields, &mut outputs.scores);
    }

    fn open_json_object(
        &self,
        SentencePair { source, target }: &SentencePair,
        output: &mut Vec<u8>,
    ) {
        let _ = write!(output, r#"{{"source": {}, "target": {}"#, json!(source), json!(target));
    }
}
