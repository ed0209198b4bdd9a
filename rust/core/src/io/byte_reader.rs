//! A bounds-checked cursor for parsing the binary files of other tools.

use bytemuck::Pod;

use crate::collections::Array;

/// Reads little-endian values in sequence. A read past the end returns `None` and does not move
/// the cursor.
#[derive(Clone)]
pub struct ByteReader<'a> {
    bytes: &'a Array<u8>,
    offset: usize,
}

impl<'a> ByteReader<'a> {
    /// Creates a reader that starts at byte `offset`, which may be past the end.
    pub fn new(bytes: &'a Array<u8>, offset: usize) -> Self {
        Self { bytes, offset }
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Returns the bytes that have not been read.
    #[inline]
    pub fn remaining(&self) -> &'a [u8] {
        self.bytes.get(self.offset..).unwrap_or_default()
    }

    #[inline]
    pub fn read_slice(&mut self, length: usize) -> Option<&'a [u8]> {
        let slice = self.remaining().get(..length)?;
        self.offset += length;
        Some(slice)
    }

    /// Reads `length` bytes as an array that shares the buffer and keeps it alive.
    pub fn read_array(&mut self, length: usize) -> Option<Array<u8>> {
        let start = self.offset;
        self.read_slice(length)?;
        self.bytes.view(start..self.offset)
    }

    /// Reads a number or an array of numbers at any alignment.
    #[inline]
    pub fn read<T: Pod>(&mut self) -> Option<T> {
        self.read_slice(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    /// Returns the next value without moving the cursor.
    pub fn peek<T: Pod>(&self) -> Option<T> {
        self.clone().read()
    }

    /// Reads up to and including `delimiter`, and returns the bytes before it.
    #[inline]
    pub fn read_until(&mut self, delimiter: u8) -> Option<&'a [u8]> {
        let length = memchr::memchr(delimiter, self.remaining())?;
        Some(&self.read_slice(length + 1)?[..length])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_unaligned_values_and_stops_at_the_end() {
        let bytes = Array::from(b"ab\0\x01\x02\0\0xy".to_vec());
        let mut reader = ByteReader::new(&bytes, 0);
        assert_eq!(reader.read_until(0), Some(&b"ab"[..]));
        assert_eq!(reader.peek::<u8>(), Some(1));
        assert_eq!(reader.read::<u32>(), Some(0x201));
        assert_eq!(reader.read::<u32>(), None);
        assert_eq!(reader.read_slice(usize::MAX), None);
        assert_eq!(reader.read_until(0), None);
        assert_eq!(reader.offset(), 7);
        assert_eq!(*reader.read_array(2).unwrap(), *b"xy");
        assert_eq!(ByteReader::new(&bytes, usize::MAX).read::<u8>(), None);
    }
}
