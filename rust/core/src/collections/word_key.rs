//! The open-addressing hash table that [`super::Interner`] and [`super::Vocabulary`] share.
//!
//! Each 16-byte entry holds a word's key and its id, so most lookups touch one cache line and
//! compare two integers. A word of up to 11 bytes is its own key. A longer word's key is 88 bits of
//! its XXH3 hash: among a billion such words, the probability of any collision is about one in a
//! billion. Probing is linear. The table is stored in model files unchanged, so the layout and the
//! hash function are part of the file format.

use bytemuck::Zeroable;
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// The maximum size of a vocabulary, which leaves the top bit of an id unused.
pub const MAX_WORDS: usize = (1 << 31) - 1;
/// The maximum length of a word that is its own key.
pub(super) const MAX_INLINE_BYTES: usize = 11;

/// Bytes 0 to 10 hold the word or its hash, byte 11 holds its length plus one (255 for a long
/// word), and bytes 12 to 15 hold its id. An empty entry is all zeros.
pub(super) type Entry = [u64; 2];

#[inline(always)]
pub(super) fn is_occupied(entry: &Entry) -> bool {
    entry[1] != 0
}

#[inline(always)]
pub(super) fn get_entry_id(entry: Entry) -> u32 {
    (entry[1] >> 32) as u32
}

#[derive(Clone, Copy, Default, Zeroable)]
pub(super) struct WordKey {
    /// Bytes 0 to 7 of the entry.
    low: u64,
    /// Bytes 8 to 11 of the entry. It is never 0.
    high: u32,
    hash: u32,
}

#[derive(Clone, Copy)]
struct KeyMasks {
    /// The bits of an entry that hold the word.
    word_mask: u128,
    /// The length byte, in position.
    length_tag: u128,
}

/// The masks for each inline length. The last element gives a key that no word has.
static KEY_MASKS: [KeyMasks; MAX_INLINE_BYTES + 2] = {
    let mut masks = [KeyMasks { word_mask: 0, length_tag: 254 << 88 }; MAX_INLINE_BYTES + 2];
    let mut length = 0;
    while length <= MAX_INLINE_BYTES {
        masks[length] =
            KeyMasks { word_mask: (1 << (8 * length)) - 1, length_tag: (length as u128 + 1) << 88 };
        length += 1;
    }
    masks
};

#[inline(never)]
fn hash_long_word(word: &[u8], seed: u64) -> u128 {
    xxh3_128_with_seed(word, seed)
}

impl WordKey {
    /// Returns the key of the first `length` bytes of `padded`. If the word is inline, `padded`
    /// must have at least 16 bytes.
    #[inline(always)]
    pub fn from_padded(padded: &[u8], length: usize, seed: u64) -> Self {
        if length <= MAX_INLINE_BYTES {
            return Self::from_inline(padded, length);
        }
        let hash = hash_long_word(&padded[..length], seed);
        let bytes = hash & KEY_MASKS[MAX_INLINE_BYTES].word_mask | 255 << 88;
        Self::from_parts(bytes as u64, (bytes >> 64) as u32)
    }

    /// Returns the key of an inline word without a branch. For a longer word, it returns a key that
    /// no word has.
    #[inline(always)]
    pub fn from_inline(padded: &[u8], length: usize) -> Self {
        let KeyMasks { word_mask, length_tag } = KEY_MASKS[length.min(MAX_INLINE_BYTES + 1)];
        let loaded = u128::from_le_bytes(*padded.first_chunk().expect("16 bytes of padding"));
        let bytes = loaded & word_mask | length_tag;
        Self::from_parts(bytes as u64, (bytes >> 64) as u32)
    }

    /// Returns the key of a word that has no padding.
    #[inline]
    pub fn from_word(word: &[u8], seed: u64) -> Self {
        if word.len() > MAX_INLINE_BYTES {
            return Self::from_padded(word, word.len(), seed);
        }
        // Two overlapping loads are faster than a copy of variable length.
        let shift_to_end = |tail: u128, width: usize| tail << (8 * (word.len() - width));
        let bytes = if let (Some(&head), Some(&tail)) = (word.first_chunk::<8>(), word.last_chunk())
        {
            u128::from(u64::from_le_bytes(head)) | shift_to_end(u64::from_le_bytes(tail).into(), 8)
        } else if let (Some(&head), Some(&tail)) = (word.first_chunk::<4>(), word.last_chunk()) {
            u128::from(u32::from_le_bytes(head)) | shift_to_end(u32::from_le_bytes(tail).into(), 4)
        } else {
            word.iter().rev().fold(0, |bytes, &byte| bytes << 8 | u128::from(byte))
        };
        Self::from_inline(&bytes.to_le_bytes(), word.len())
    }

    #[inline(always)]
    pub fn from_entry(entry: Entry) -> Self {
        Self::from_parts(entry[0], entry[1] as u32)
    }

    #[inline(always)]
    fn from_parts(low: u64, high: u32) -> Self {
        let product = u128::from(low ^ 0x9e37_79b9_7f4a_7c15)
            * u128::from(u64::from(high) ^ 0xd6e8_feb8_6659_fd93);
        let folded = (product >> 64) as u64 ^ product as u64;
        Self { low, high, hash: (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 }
    }

    #[inline]
    pub fn to_entry(self, id: u32) -> Entry {
        [self.low, u64::from(self.high) | u64::from(id) << 32]
    }

    /// Whether `entry` has this key. It takes one comparison.
    #[inline(always)]
    pub fn matches(self, entry: Entry) -> bool {
        (entry[0] ^ self.low) | u64::from(entry[1] as u32 ^ self.high) == 0
    }

    /// Returns the index of `table` at which probing starts.
    #[inline(always)]
    pub fn home_index(self, table: &[Entry]) -> usize {
        (self.hash as usize * table.len()) >> 32
    }

    /// Returns the word's id, or else the index of the empty entry where it would be inserted.
    #[inline(always)]
    pub fn probe(self, table: &[Entry]) -> Result<u32, usize> {
        let mut index = self.home_index(table);
        for _ in 0..table.len() {
            let entry = table[index];
            if self.matches(entry) {
                return Ok(get_entry_id(entry));
            }
            if !is_occupied(&entry) {
                break;
            }
            index = if index + 1 == table.len() { 0 } else { index + 1 };
        }
        Err(index)
    }
}

/// Returns word `id` of the concatenated `text`. It is empty if a corrupt file has no such word.
#[inline]
pub(super) fn slice_word<'a>(text: &'a [u8], offsets: &[u64], id: u32) -> &'a [u8] {
    let bounds = offsets.get(id as usize..id as usize + 2);
    bounds.and_then(|bounds| text.get(bounds[0] as usize..bounds[1] as usize)).unwrap_or_default()
}
