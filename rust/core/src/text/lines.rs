//! Splitting of streams into blocks of complete lines, and of blocks into lines.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use super::stream::{DeferredError, Stream, describe_read_error};
use crate::math::simd::{dispatch, level, match_byte};
use crate::{Error, Result};

/// The maximum size of a record. Offsets within a batch fit in 32 bits, even after lowercasing.
pub const MAX_RECORD_BYTES: usize = 1 << 30;

pub(super) fn describe_oversized_record() -> String {
    let limit = MAX_RECORD_BYTES >> 30;
    format!("a record is longer than the limit of {limit} GiB; split it into lines")
}

/// Returns the offset of every LF. Lines are too short to amortize one `memchr` call each.
fn find_line_feeds(text: &[u8]) -> Vec<usize> {
    let mut offsets = Vec::with_capacity(text.len() / 64);
    let (blocks, remainder) = text.as_chunks::<64>();
    dispatch!(level(), simd => for (block_index, block) in blocks.iter().enumerate() {
        let mut mask = match_byte(simd, block, b'\n');
        let final_length = offsets.len() + mask.count_ones() as usize;
        // Two offsets are written per iteration, and any excess is truncated afterwards.
        loop {
            let next_mask = mask & mask.wrapping_sub(1);
            let lowest_offset = |mask: u64| 64 * block_index + mask.trailing_zeros() as usize;
            offsets.extend_from_slice(&[mask, next_mask].map(lowest_offset));
            mask = next_mask & next_mask.wrapping_sub(1);
            if mask == 0 {
                break;
            }
        }
        offsets.truncate(final_length);
    });
    offsets.extend(memchr::memchr_iter(b'\n', remainder).map(|offset| 64 * blocks.len() + offset));
    offsets
}

/// Returns the byte range of each line, without its LF or CRLF. The last line needs no terminator.
pub fn line_ranges(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let unterminated_end = text.last().is_some_and(|&last| last != b'\n').then_some(text.len());
    let mut next_start = 0;
    find_line_feeds(text).into_iter().chain(unterminated_end).map(move |end| {
        let start = std::mem::replace(&mut next_start, end + 1);
        start..end - usize::from(end < text.len() && text[start..end].ends_with(b"\r"))
    })
}

/// Fails if the file that starts with `head` has CR line ends, which would make it one record.
pub fn check_line_ends(head: &[u8], path: &Path) -> Result<()> {
    if memchr::memchr(b'\n', head).is_none() && head.trim_ascii().contains(&b'\r') {
        let problem =
            "lines end in a carriage return alone; save the file with LF or CRLF line ends";
        return Err(Error::at_line(path, 1, problem));
    }
    Ok(())
}

/// Whether `error` wraps an [`Error`] of this crate, such as a cancellation.
fn wraps_crate_error(error: &io::Error) -> bool {
    error.get_ref().is_some_and(<dyn std::error::Error + Send + Sync>::is::<Error>)
}

/// Cuts a stream into blocks of complete lines, and counts the lines.
pub struct LineBlocks {
    stream: Stream,
    /// The bytes that have been read from `stream` but not returned.
    pending: Vec<u8>,
    /// The one-based number of the next line.
    pub line: u64,
}

impl LineBlocks {
    pub fn new(stream: Stream) -> Self {
        Self { stream, pending: Vec::new(), line: 1 }
    }

    /// Returns the number of the next line, and a block of about `target_bytes` that starts with
    /// it. If the stream fails, the complete lines before the failure are returned first. `path`
    /// is for error messages.
    pub(super) fn next_block(
        &mut self,
        target_bytes: usize,
        path: &Path,
    ) -> io::Result<Option<(u64, Vec<u8>)>> {
        let mut block = Vec::with_capacity(self.pending.len() + target_bytes);
        block.append(&mut self.pending);
        let mut search_start = 0;
        let block_end = loop {
            let result = self.stream.by_ref().take(target_bytes as u64).read_to_end(&mut block);
            let last_line_end = memchr::memrchr(b'\n', &block[search_start..])
                .map(|offset| search_start + offset + 1);
            match (result, last_line_end) {
                (Err(error), Some(end)) if !wraps_crate_error(&error) => {
                    self.stream = Box::new(DeferredError(Some(error)));
                    break end;
                }
                (Err(error), _) => return Err(error),
                (Ok(byte_count), _) if byte_count < target_bytes => {
                    // Another read from a terminal would wait for a second end-of-file.
                    self.stream = Box::new(io::empty());
                    break block.len();
                }
                (Ok(_), Some(end)) => break end,
                (Ok(_), None) if block.len() > MAX_RECORD_BYTES => {
                    let error = Error::at_line(path, self.line, describe_oversized_record());
                    return Err(io::Error::other(error));
                }
                (Ok(_), None) => search_start = block.len(),
            }
        };
        self.pending = block.split_off(block_end);
        let first_line = self.line;
        self.line += memchr::memchr_iter(b'\n', &block).count() as u64;
        Ok((!block.is_empty()).then_some((first_line, block)))
    }

    /// Returns the next line number and block, for formats in which every read failure is fatal.
    pub fn next_strict(
        &mut self,
        target_bytes: usize,
        path: &Path,
    ) -> Result<Option<(u64, Vec<u8>)>> {
        self.next_block(target_bytes, path).or_else(|error| {
            Err(Error::at_line(path, self.line, describe_read_error(error, path)?))
        })
    }

    /// Pushes back `lines`, a suffix of the last block, so that the next block starts with them.
    pub fn unread(&mut self, lines: &[u8]) {
        self.line -= memchr::memchr_iter(b'\n', lines).count() as u64;
        self.pending.splice(0..0, lines.iter().copied());
    }
}
