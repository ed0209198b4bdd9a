//! Reads the structure of an ARPA file: its header, its section titles, and blocks of n-gram lines.

use std::path::Path;

use crate::error::excerpt;
use crate::ngram::trie::MAX_ORDER;
use crate::text::{LineBlocks, open_stream};
use crate::{Error, Job, Message, Result};

const BLOCK_BYTES: usize = 512 << 10;
/// The maximum number of comment lines before `\data\`.
const MAX_PREAMBLE_LINES: u64 = 1000;

/// Consecutive lines of one section.
pub struct SectionBlock {
    /// The one-based number of the first line in the file.
    pub first_line: u64,
    pub text: Vec<u8>,
}

pub struct SectionReader<'a> {
    blocks: LineBlocks,
    pub path: &'a Path,
}

/// Parses `ngram ORDER=COUNT`, and returns the count if the line declares `order`.
fn parse_size_declaration(line: &str, order: usize) -> Option<u64> {
    let line = line.to_ascii_lowercase();
    let (declared_order, size) = line.strip_prefix("ngram")?.split_once('=')?;
    size.trim().parse().ok().filter(|_| declared_order.trim().parse() == Ok(order))
}

impl<'a> SectionReader<'a> {
    pub fn open(path: &'a Path, encoding: Option<&str>, job: &Job) -> Result<Self> {
        Ok(Self { blocks: LineBlocks::new(open_stream(path, encoding, job)?), path })
    }

    /// Returns a format error at the current line.
    pub fn make_error(&self, problem: impl Into<Message>) -> Error {
        Error::at_line(self.path, self.blocks.line, problem)
    }

    /// Returns the next non-blank line, trimmed. It is consumed only if `should_consume` accepts
    /// it.
    fn read_line(&mut self, should_consume: impl Fn(&str) -> bool) -> Result<Option<String>> {
        while let Some((_, block)) = self.blocks.next_strict(256, self.path)? {
            let line_end = memchr::memchr(b'\n', &block).map_or(block.len(), |index| index + 1);
            let (line, later_lines) = block.split_at(line_end);
            let line = String::from_utf8_lossy(line.trim_ascii()).into_owned();
            let is_consumed = line.is_empty() || should_consume(&line);
            self.blocks.unread(if is_consumed { later_lines } else { &block });
            if !line.is_empty() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    pub fn expect_title(&mut self, title: &str) -> Result<()> {
        match self.read_line(|line| line.eq_ignore_ascii_case(title))? {
            Some(line) if line.eq_ignore_ascii_case(title) => Ok(()),
            Some(line) => {
                let actual = excerpt(line.as_bytes());
                Err(self.make_error(format!("expected {title} but found {actual}")))
            }
            None => Err(self.make_error(format!("the file ends before {title}; it is truncated"))),
        }
    }

    /// Returns the declared number of n-grams of each order.
    pub fn read_header(&mut self) -> Result<Vec<u64>> {
        loop {
            match self.read_line(|_| true)? {
                Some(line) if line.eq_ignore_ascii_case("\\data\\") => break,
                Some(_) if self.blocks.line <= MAX_PREAMBLE_LINES => {}
                _ => {
                    let problem = "neither a fastnlp model nor an ARPA file (no \\data\\ line)";
                    return Err(Error::in_file(self.path, problem));
                }
            }
        }
        let mut sizes = Vec::new();
        loop {
            let order = sizes.len() + 1;
            let line = self.read_line(|line| parse_size_declaration(line, order).is_some())?;
            match line.and_then(|line| parse_size_declaration(&line, order)) {
                Some(_) if order > MAX_ORDER => {
                    let problem = format!("the highest supported order is {MAX_ORDER}");
                    return Err(self.make_error(problem));
                }
                Some(size) => sizes.push(size),
                None if order == 1 => return Err(self.make_error("expected \"ngram 1=COUNT\"")),
                None => return Ok(sizes),
            }
        }
    }

    /// Returns the next lines of the current section, or `None` at its end.
    pub fn read_block(&mut self) -> Result<Option<SectionBlock>> {
        let Some((first_line, mut text)) = self.blocks.next_strict(BLOCK_BYTES, self.path)? else {
            return Ok(None);
        };
        let is_line_start = |&offset: &usize| {
            let mut line_prefix = text[..offset].iter().rev().take_while(|&&byte| byte != b'\n');
            line_prefix.all(u8::is_ascii_whitespace)
        };
        if let Some(title_offset) = memchr::memchr_iter(b'\\', &text).find(is_line_start) {
            self.blocks.unread(&text[title_offset..]);
            text.truncate(title_offset);
        }
        Ok((!text.is_empty()).then_some(SectionBlock { first_line, text }))
    }

    pub fn check_section_size(&self, order: usize, declared: u64, actual: usize) -> Result<()> {
        if actual as u64 == declared {
            return Ok(());
        }
        Err(self.make_error(format!(
            "the header declares {declared} {order}-grams but there are {actual}; \
            the file is truncated or was edited"
        )))
    }

    /// Reads `\end\` and everything after it, so that a decompressor verifies its checksum.
    pub fn finish(mut self) -> Result<()> {
        self.expect_title("\\end\\")?;
        while self.blocks.next_strict(BLOCK_BYTES, self.path)?.is_some() {}
        Ok(())
    }
}
