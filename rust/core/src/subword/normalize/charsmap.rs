//! `SentencePiece`'s precompiled normalization rules.
//!
//! The data is a `u32` with the size in bytes of a double-array trie, the trie, and the
//! NUL-terminated replacement strings. A 32-bit unit of the trie has its label in the low byte, a
//! leaf flag in bit 8, and an offset in bits 10 and up, which is multiplied by 256 if bit 9 is set.
//! Offsets are combined by XOR. Bit 31 marks a unit that holds a value instead.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Error, Result};

const VALUE_FLAG: u32 = 1 << 31;
const LEAF_FLAG: u32 = 1 << 8;
/// It includes `VALUE_FLAG`, so that a value unit matches no byte.
const LABEL_MASK: u32 = VALUE_FLAG | 0xff;

pub struct Charsmap {
    units: Vec<u32>,
    replacements: String,
}

/// A rule that replaces the first `length` bytes of a text.
pub struct RuleMatch<'a> {
    pub length: usize,
    pub replacement: &'a str,
}

fn decode_offset(unit: u32) -> usize {
    (unit as usize >> 10) << ((unit & 1 << 9) >> 6)
}

impl Charsmap {
    pub fn from_base64(encoded: &str) -> Result<Self> {
        let parse = || {
            let bytes = BASE64_STANDARD.decode(encoded).ok()?;
            let (size, body) = bytes.split_first_chunk().unwrap_or((&[0; 4], &[]));
            let (trie, replacements) = body.split_at_checked(u32::from_le_bytes(*size) as usize)?;
            let units = trie.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit)).collect();
            Some(Self { units, replacements: String::from_utf8(replacements.into()).ok()? })
        };
        parse().ok_or_else(|| Error::format("the normalizer's precompiled_charsmap is corrupt"))
    }

    /// Returns the rules that match a prefix of `text`, shortest first.
    #[inline]
    pub fn find_rules<'a>(&'a self, text: &'a str) -> impl Iterator<Item = RuleMatch<'a>> {
        let mut node = self.units.first().map_or(0, |&root| decode_offset(root));
        let leaves = text.bytes().map_while(move |byte| {
            node ^= byte as usize;
            let unit = *self
                .units
                .get(node)
                .filter(|&&unit| byte != 0 && unit & LABEL_MASK == u32::from(byte))?;
            node ^= decode_offset(unit);
            Some((unit & LEAF_FLAG != 0).then_some(node))
        });
        (1..).zip(leaves).filter_map(|(length, leaf)| {
            let start = self.units.get(leaf?)? & !VALUE_FLAG;
            let replacement = self.replacements.get(start as usize..)?.split('\0').next()?;
            text.is_char_boundary(length).then_some(RuleMatch { length, replacement })
        })
    }

    /// Returns whether the input of any rule contains `byte`. Unused units have labels too, so only
    /// the children of inner nodes count.
    pub fn contains_byte(&self, byte: u8) -> bool {
        let is_inner = |unit: u32| unit & VALUE_FLAG == 0 && decode_offset(unit) != 0;
        self.units.iter().enumerate().filter(|(_, unit)| is_inner(**unit)).any(|(index, &unit)| {
            let child = self.units.get(index ^ decode_offset(unit) ^ byte as usize);
            child.is_some_and(|child| child & LABEL_MASK == u32::from(byte))
        })
    }

    /// Returns, for each byte, whether it is an ASCII character that no rule matches, either alone
    /// or with a following ASCII character.
    pub fn find_unchanged_ascii(&self) -> [bool; 256] {
        let has_no_rule = |pair: [u8; 2]| {
            str::from_utf8(&pair).is_ok_and(|text| self.find_rules(text).next().is_none())
        };
        std::array::from_fn(|byte| {
            byte < 128 && (0..128).all(|next| has_no_rule([byte as u8, next]))
        })
    }
}
