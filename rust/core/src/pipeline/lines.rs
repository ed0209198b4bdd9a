//! Shards of JSONL or of plain lines. A record is copied byte for byte, and a JSON record gains its
//! new fields before the closing brace.

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::format::{
    BlockReader, NewFields, ParsedRecord, RecordTexts, ShardFormat, ShardOptions,
    check_field_conflicts, close_json_object, write_json_line,
};
use super::outputs::OutputBuffers;
use crate::align::SideSplitter;
use crate::text::{
    Field, FileFormat, LineBlocks, check_line_ends, jsonl, line_ranges, open_stream,
};
use crate::{Job, Result};

pub(super) struct LineBlock {
    pub first_line_number: u64,
    pub bytes: Vec<u8>,
}

impl LineBlock {
    /// Returns the lines, without their terminators.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        line_ranges(&self.bytes).map(|range| &self.bytes[range])
    }
}

pub(super) struct LineReader<'a> {
    pub blocks: LineBlocks,
    pub path: &'a Path,
}

impl<'a> LineReader<'a> {
    pub fn open(path: &'a Path, encoding: Option<&str>, job: &Job) -> Result<Self> {
        Ok(Self { blocks: LineBlocks::new(open_stream(path, encoding, job)?), path })
    }
}

impl BlockReader for LineReader<'_> {
    type Block = LineBlock;

    fn read_block(&mut self, size: usize) -> Result<Option<LineBlock>> {
        let Some((first_line_number, bytes)) = self.blocks.next_strict(size, self.path)? else {
            return Ok(None);
        };
        if first_line_number == 1 {
            check_line_ends(&bytes, self.path)?;
        }
        Ok(Some(LineBlock { first_line_number, bytes }))
    }
}

pub(super) struct LineFormat<'a> {
    pub options: &'a ShardOptions,
    /// The names of the fields that the steps add.
    pub new_names: &'a [String],
}

impl LineFormat<'_> {
    fn is_json(&self) -> bool {
        self.options.format == FileFormat::Jsonl
    }

    /// Returns each record with its line number. In JSONL, a blank line is not a record.
    fn split_records<'a>(&self, block: &'a LineBlock) -> impl Iterator<Item = (u64, &'a [u8])> {
        let numbered_lines = (block.first_line_number..).zip(block.lines());
        numbered_lines.filter(|(_, line)| !self.is_json() || !line.trim_ascii().is_empty())
    }

    /// The outer error stops the run. The inner error only marks the record as malformed.
    fn extract_texts<'a>(&self, line: &'a str) -> Result<RecordTexts<'a>> {
        if self.is_json() {
            self.extract_json_texts(line)
        } else {
            Ok(self.extract_line_texts(line))
        }
    }

    fn extract_line_texts<'a>(&self, line: &'a str) -> RecordTexts<'a> {
        let extract_text = |field: &Field| match field {
            Field::Name(name) if name == "source" || name == "target" => {
                let get_advice = || "give the step the zero-based indices of two".into();
                let sides = SideSplitter::default().split(line, None, &get_advice)?;
                Ok(sides[usize::from(name == "target")].clone())
            }
            _ => Ok(line.into()),
        };
        self.options.fields.iter().map(extract_text).collect()
    }

    fn extract_json_texts<'a>(&self, line: &'a str) -> Result<RecordTexts<'a>> {
        let object = match jsonl::parse_object(line) {
            Ok(object) => object,
            Err(problem) => return Ok(Err(problem.into())),
        };
        check_field_conflicts(self.new_names, |name| object.contains_key(name))?;
        let extract_text = |field| {
            let value = jsonl::get_field(&object, field, "field")?;
            match jsonl::parse_contents(value.get())? {
                jsonl::Contents::Tokens(tokens) => Ok(tokens.join(" ").into()),
                jsonl::Contents::Bytes(bytes) => match String::from_utf8(bytes) {
                    Ok(text) => Ok(text.into()),
                    Err(error) if self.options.replace_invalid => {
                        Ok(String::from_utf8_lossy(error.as_bytes()).into_owned().into())
                    }
                    Err(_) => Err("the text has an unpaired surrogate".into()),
                },
            }
        };
        Ok(self.options.fields.iter().map(extract_text).collect())
    }
}

impl ShardFormat for LineFormat<'_> {
    type Block = LineBlock;
    type Record<'a> = Cow<'a, str>;

    fn count_records(&self, block: &LineBlock) -> usize {
        self.split_records(block).count()
    }

    fn parse_block<'a>(&self, block: &'a LineBlock) -> Result<Vec<ParsedRecord<'a, Cow<'a, str>>>> {
        let into_owned =
            |texts: Vec<Cow<str>>| texts.into_iter().map(|text| text.into_owned().into()).collect();
        let parse_record = |(line_number, bytes)| {
            let (record, problem) = self.options.decode_utf8(bytes);
            let texts = match (&record, problem) {
                (_, Some(problem)) => Err(problem),
                (Cow::Borrowed(line), None) => self.extract_texts(line)?,
                (Cow::Owned(line), None) => self.extract_texts(line)?.map(into_owned),
            };
            Ok(ParsedRecord { line_number, record, texts })
        };
        self.split_records(block).map(parse_record).collect()
    }

    fn format_raw<'a>(&self, record: &Self::Record<'a>) -> Cow<'a, str> {
        record.clone()
    }

    fn write_kept(&self, record: &Cow<str>, fields: NewFields, outputs: &mut OutputBuffers) {
        if self.is_json() {
            self.open_json_object(record, &mut outputs.kept);
            close_json_object(fields, &mut outputs.kept);
            outputs.kept.push(b'\n');
        } else {
            let _ = writeln!(outputs.kept, "{record}");
            write_json_line(fields, &mut outputs.scores);
        }
    }

    fn open_json_object(&self, record: &Cow<str>, output: &mut Vec<u8>) {
        if self.is_json() {
            let open_object = record.trim_ascii_end().strip_suffix('}').unwrap_or(record);
            output.extend_from_slice(open_object.as_bytes());
        } else {
            let _ = write!(output, r#"{{"text": {}"#, json!(record));
        }
    }
}
