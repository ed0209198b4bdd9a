//! Classification of 64 bytes at a time into a bitmask, and decoding of such masks.

use fearless_simd::{prelude::*, u8x64};

/// Returns a mask whose bit `i` is set if `bytes[i]` is ASCII whitespace: 9 to 13, or 32.
#[inline(always)]
pub fn match_whitespace<S: Simd>(simd: S, bytes: &[u8]) -> u64 {
    let bytes = u8x64::from_slice(simd, &bytes[..64]);
    (bytes.simd_eq(b' ') | (bytes - 9).simd_le(4)).to_bitmask()
}

/// Returns a mask whose bit `i` is set if `bytes[i]` equals `byte`.
#[inline(always)]
pub fn match_byte<S: Simd>(simd: S, bytes: &[u8], byte: u8) -> u64 {
    u8x64::from_slice(simd, &bytes[..64]).simd_eq(byte).to_bitmask()
}

/// The positions of the set bits of each byte value.
static BIT_POSITIONS: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (byte, bit) = (index / 8, index % 8);
        if byte >> bit & 1 == 1 {
            table[byte][(byte & ((1 << bit) - 1)).count_ones() as usize] = bit as u32;
        }
        index += 1;
    }
    table
};

/// Returns `offset` plus the position of each set bit of `byte`. The entries from index
/// `byte.count_ones()` on are unspecified.
#[inline(always)]
pub fn decode_bit_positions(byte: u8, offset: u32) -> [u32; 8] {
    BIT_POSITIONS[byte as usize].map(|position| offset + position)
}

/// Returns a mask whose bit `i` is set if `offset + i < length`.
#[inline(always)]
pub fn mask_in_bounds(length: usize, offset: usize) -> u64 {
    !u64::MAX.checked_shl(length.saturating_sub(offset).min(64) as u32).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::math::simd::supported_levels;

    #[test]
    fn every_level_matches_the_same_whitespace() {
        let bytes: Vec<u8> = (0..=255).collect();
        for (name, level) in supported_levels() {
            let actual: Vec<u64> = bytes
                .chunks(64)
                .map(|chunk| dispatch!(level, simd => match_whitespace(simd, chunk)))
                .collect();
            assert_eq!(actual, [0b11111 << 9 | 1 << 32, 0, 0, 0], "{name}");
        }
    }
}
