//! Byte-pair encoding (Sennrich et al. 2016): start from bytes or characters, and repeatedly apply
//! the merge of lowest rank, leftmost first.
//!
//! This module creates the initial symbols, and [`super::merge`] applies the merges. A byte-level
//! model also marks the byte pairs that no merge can span, which splits most long words into short
//! independent runs.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::merge::{Dropout, MergeLookup, RUN_END, SymbolBuffer};
use crate::collections::{PairTable, Vocabulary};
use crate::subword::byte_level::{BYTE_TO_CHAR, char_to_byte, encode_byte_level};
use crate::subword::config::BpeOptions;
use crate::subword::lexicon::Lexicon;
use crate::subword::token::{NONE, Token};
use crate::subword::trie::Trie;
use crate::{Job, Result};

/// A rule that replaces the tokens `left` and `right` with the token `merged`. This is the layout of
/// a row of the `merges` array in model files.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Merge {
    pub left: u32,
    pub right: u32,
    pub merged: u32,
    pub rank: u32,
}

impl Merge {
    /// Views a flat array as rows, and ignores an incomplete last row.
    pub fn from_flat(values: &[u32]) -> &[Self] {
        bytemuck::cast_slice(values.as_chunks::<4>().0)
    }
}

/// Marks a symbol that holds a byte which has not been converted to its id.
const RAW_BYTE_FLAG: u32 = 1 << 31;

/// The direct lookup tables of a byte-level model.
struct ByteTables {
    /// The id of each byte, or `NONE`.
    ids: [u32; 256],
    /// The merge of each byte pair. It is `RUN_END` unless a merge joins a token that ends with the
    /// first byte to a token that starts with the second.
    pair_merges: Box<[MergeLookup; 1 << 16]>,
    /// Whether every byte has a token.
    is_complete: bool,
}

impl ByteTables {
    fn new(lexicon: &Lexicon, merges: &[Merge], merge_table: &PairTable) -> Self {
        let ids = BYTE_TO_CHAR.map(|character| {
            lexicon.id(character.encode_utf8(&mut [0; 4]).as_bytes()).unwrap_or(NONE)
        });
        let mut pair_merges: Box<[MergeLookup; 1 << 16]> = bytemuck::zeroed_box();
        pair_merges.fill([RUN_END, NONE]);
        let get_chars =
            |id| str::from_utf8(lexicon.vocabulary.word(id)).unwrap_or_default().chars();
        for merge in merges {
            if let Some(last) = get_chars(merge.left).next_back().and_then(char_to_byte)
                && let Some(first) = get_chars(merge.right).next().and_then(char_to_byte)
                && let entry @ [RUN_END, _] = &mut pair_merges[pack_byte_pair(last, first)]
            {
                *entry = merge_table.get(ids[last as usize], ids[first as usize]);
            }
        }
        Self { ids, pair_merges, is_complete: !ids.contains(&NONE) }
    }
}

fn pack_byte_pair(first: u8, second: u8) -> usize {
    u16::from_be_bytes([first, second]).into()
}

pub struct Bpe {
    /// Maps a pair of ids to its [`MergeLookup`].
    merge_table: PairTable,
    byte_tables: Option<Box<ByteTables>>,
    options: BpeOptions,
    unknown_id: Option<u32>,
    /// `SentencePiece`'s user-defined symbols, each of which is one initial symbol and never merges.
    user_symbols: Option<Trie>,
}

impl Bpe {
    pub fn new(
        lexicon: &Lexicon,
        merges: &[Merge],
        options: &BpeOptions,
        is_byte_level: bool,
        user_symbols: &[String],
    ) -> Result<Self> {
        let unknown_id =
            options.unk_token.as_deref().map(|token| lexicon.require_id(token)).transpose()?;
        let symbol_ids = user_symbols
            .iter()
            .filter_map(|symbol| Some((symbol.as_bytes(), lexicon.id(symbol.as_bytes())?)));
        let user_symbols = (!user_symbols.is_empty()).then(|| Trie::new(symbol_ids));
        let entries: Vec<_> = merges
            .iter()
            .filter(|merge| !lexicon.is_special(merge.merged))
            .map(|merge| ([merge.left, merge.right], [merge.merged, merge.rank]))
            .collect();
        let merge_table = PairTable::new(&entries);
        let byte_tables =
            is_byte_level.then(|| Box::new(ByteTables::new(lexicon, merges, &merge_table)));
        Ok(Self { merge_table, byte_tables, options: options.clone(), unknown_id, user_symbols })
    }

    /// Appends the initial symbols of `word` to `symbols`. Sets `tokens` to those symbols with their
    /// ranges, or clears it if they are the bytes of `word`.
    ///
    /// If `allow_word_lookup` and the model has `ignore_merges`, a word that is in the vocabulary
    /// becomes a single symbol.
    #[inline]
    pub fn push_word(
        &self,
        lexicon: &Lexicon,
        word: &str,
        allow_word_lookup: bool,
        tokens: &mut Vec<Token>,
        symbols: &mut SymbolBuffer,
    ) {
        tokens.clear();
        let bytes = word.as_bytes();
        if self.options.ignore_merges && allow_word_lookup {
            let id = if self.byte_tables.is_some() {
                lexicon.id(encode_byte_level(bytes).as_bytes())
            } else {
                lexicon.id(bytes)
            };
            tokens.extend(id.map(|id| Token::new(id, 0..word.len())));
        }
        if tokens.is_empty() && self.complete_byte_tables().is_some() {
            return symbols.push_word(bytes.iter().map(|&byte| RAW_BYTE_FLAG | u32::from(byte)));
        }
        if tokens.is_empty() {
            self.push_initial_tokens(lexicon, word, tokens);
        }
        symbols.push_word(tokens.iter().map(|token| token.id));
    }

    fn complete_byte_tables(&self) -> Option<&ByteTables> {
        self.byte_tables.as_deref().filter(|tables| tables.is_complete)
    }

    /// Applies the merges to all words in `symbols`.
    pub fn merge_words(
        &self,
        symbols: &mut SymbolBuffer,
        dropout: Option<&mut Dropout>,
        job: Option<&Job>,
    ) -> Result<()> {
        match self.complete_byte_tables() {
            Some(tables) => symbols.look_up_pairs(|symbol, next| {
                let byte = *symbol as u8;
                *symbol =
                    if *symbol >= RAW_BYTE_FLAG { tables.ids[byte as usize] } else { *symbol };
                tables.pair_merges[pack_byte_pair(byte, next as u8)]
            }),
            None => symbols.look_up_pairs(|symbol, next| self.merge_table.get(*symbol, next)),
        }
        symbols.apply_merges(&self.merge_table, dropout, job)
    }

    /// Appends a token for each byte, character or user-defined symbol of `word`.
    fn push_initial_tokens(&self, lexicon: &Lexicon, word: &str, tokens: &mut Vec<Token>) {
        if let Some(tables) = &self.byte_tables {
            for (offset, byte) in word.bytes().enumerate() {
                match tables.ids[byte as usize] {
                    NONE => self.push_unknown_token(offset..offset + 1, tokens),
                    id => tokens.push(Token::new(id, offset..offset + 1)),
                }
            }
            return;
        }
        let prefix = self.options.continuing_subword_prefix.as_deref();
        let suffix = self.options.end_of_word_suffix.as_deref();
        let mut symbol = String::new();
        let mut offset = 0;
        while let Some(character) = word[offset..].chars().next() {
            let user_symbols = self.user_symbols.as_ref();
            let length = user_symbols
                .and_then(|trie| trie.find_longest_prefix(&word.as_bytes()[offset..]))
                .unwrap_or(character.len_utf8());
            let range = offset..offset + length;
            offset = range.end;
            symbol.clear();
            symbol.extend(prefix.filter(|_| range.start > 0));
            symbol.push_str(&word[range.clone()]);
            symbol.extend(suffix.filter(|_| range.end == word.len()));
            if let Some(id) = lexicon.id(symbol.as_bytes()) {
                tokens.push(Token::new(id, range));
            } else if !(self.options.byte_fallback
                && lexicon.push_fallback_tokens(&symbol, range.clone(), tokens))
            {
                self.push_unknown_token(range, tokens);
            }
        }
    }

    /// Covers `range` with the unknown token. The range is dropped if the model has no such token.
    fn push_unknown_token(&self, range: Range<usize>, tokens: &mut Vec<Token>) {
        let Some(id) = self.unknown_id else { return };
        match tokens.last_mut() {
            Some(last) if last.id == id && self.options.fuse_unk => last.end = range.end as u32,
            _ => tokens.push(Token::new(id, range)),
        }
    }
}

/// Derives the merges of a vocabulary that ranks its tokens instead of listing merges.
///
/// `ranked_ids` has pairs of an id and a rank. Each split of such a token into two tokens that
/// satisfy `is_mergeable` becomes a merge with that rank.
pub fn derive_merges(
    vocabulary: &Vocabulary,
    ranked_ids: &[(u32, u32)],
    is_mergeable: impl Fn(u32) -> bool,
) -> Vec<Merge> {
    /// Bounds the quadratic cost for a very long token. Splits beyond this offset are not tried.
    const MAX_SPLIT_OFFSET: usize = 1 << 12;
    let mut merges = Vec::new();
    for &(merged, rank) in ranked_ids {
        let token = vocabulary.word(merged);
        let find_id = |bytes| vocabulary.id(bytes).filter(|&id| is_mergeable(id));
        let char_boundaries =
            (1..token.len().min(MAX_SPLIT_OFFSET)).filter(|&offset| token[offset] & 0xc0 != 0x80);
        merges.extend(char_boundaries.filter_map(|offset| {
            let (left, right) = token.split_at(offset);
            Some(Merge { left: find_id(left)?, right: find_id(right)?, merged, rank })
        }));
    }
    merges.sort_by_key(|merge| (merge.rank, merge.left, merge.right));
    merges
}
