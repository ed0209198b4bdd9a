//! The normalizer of a `SentencePiece` model. It applies the longest matching rule at each offset,
//! leaves user-defined symbols unchanged, and replaces spaces with [`SPACE_MARKER`].

use super::charsmap::{Charsmap, RuleMatch};
use crate::subword::traced::{Origin, TracedStr, TracedString};
use crate::subword::trie::Trie;

pub const SPACE_MARKER: char = '\u{2581}';

pub struct SentencePieceNormalizer {
    charsmap: Charsmap,
    user_symbols: Trie,
    /// Whether each byte is an ASCII character that is copied as is when ASCII follows it.
    unchanged_ascii: [bool; 256],
    /// Whether a space is prepended to the text.
    pub add_dummy_prefix: bool,
    /// Whether leading and trailing spaces are removed, and runs of spaces are collapsed.
    remove_extra_whitespaces: bool,
}

impl SentencePieceNormalizer {
    pub(super) fn new(
        charsmap: Charsmap,
        user_symbols: &[String],
        add_dummy_prefix: bool,
        remove_extra_whitespaces: bool,
    ) -> Self {
        let mut unchanged_ascii = charsmap.find_unchanged_ascii();
        for first_byte in user_symbols.iter().filter_map(|symbol| symbol.bytes().next()) {
            unchanged_ascii[first_byte as usize] = false;
        }
        let user_symbols = Trie::new(user_symbols.iter().map(|symbol| (symbol.as_bytes(), 0)));
        Self { charsmap, user_symbols, unchanged_ascii, add_dummy_prefix, remove_extra_whitespaces }
    }

    pub(super) fn normalize(&self, input: TracedStr, output: &mut TracedString) {
        if self.add_dummy_prefix && !input.text.is_empty() {
            output.push(SPACE_MARKER, input.origin(0).map(Origin::collapse_to_start));
        }
        self.apply_rules(input, self.remove_extra_whitespaces, output);
        if self.remove_extra_whitespaces {
            output.truncate(output.as_str().trim_end_matches(SPACE_MARKER).len());
        }
    }

    /// Returns whether text can be normalized in chunks that start at spaces. That requires that a
    /// leading space is kept, and that no rule or user-defined symbol contains a space.
    pub fn can_split_at_spaces(&self) -> bool {
        (self.add_dummy_prefix || !self.remove_extra_whitespaces)
            && !self.user_symbols.contains_byte(b' ')
            && !self.charsmap.contains_byte(b' ')
    }

    /// Sets `output` to the normalized form of `chunk`, which was split from its text before a
    /// space. The caller has already applied [`Self::add_dummy_prefix`] to that text.
    ///
    /// Returns `false` if the neighboring chunks could change the result.
    pub fn normalize_chunk(&self, chunk: &str, output: &mut TracedString) -> bool {
        output.truncate(0);
        if self.apply_rules(TracedStr::untraced(chunk), false, output) {
            output.pop();
        }
        // Only the last chunk of a text can consist of spaces.
        let is_trailing_space =
            !self.remove_extra_whitespaces && chunk.bytes().all(|byte| byte == b' ');
        is_trailing_space || !output.as_str().ends_with(SPACE_MARKER)
    }

    /// Appends the rewritten `input` to `output`. Leading spaces are dropped if `skip_spaces`.
    /// Returns whether a space that followed `input` would be dropped.
    fn apply_rules(
        &self,
        input: TracedStr,
        mut skip_spaces: bool,
        output: &mut TracedString,
    ) -> bool {
        let text = input.text;
        let mut offset = 0;
        while offset < text.len() {
            let remaining = &text.as_bytes()[offset..];
            let is_copied = |&&byte: &&u8| self.unchanged_ascii[byte as usize] && byte != b' ';
            let run_length = remaining.iter().take_while(is_copied).count();
            // A rule can start at the last ASCII character before a non-ASCII one.
            let precedes_non_ascii = remaining.get(run_length).is_some_and(|next| !next.is_ascii());
            let run_length = run_length.saturating_sub(precedes_non_ascii.into());
            if run_length > 0 {
                output.append(input.slice(offset..offset + run_length));
                offset += run_length;
                skip_spaces = false;
                continue;
            }
            let RuleMatch { length, replacement } = self.find_longest_rule(&text[offset..]);
            let origin = input
                .origin(offset)
                .zip(input.origin(offset + length - 1))
                .map(|(first, last)| Origin { start: first.start, end: last.end });
            let replacement =
                if skip_spaces { replacement.trim_start_matches(' ') } else { replacement };
            for character in replacement.chars() {
                output.push(if character == ' ' { SPACE_MARKER } else { character }, origin);
                skip_spaces = self.remove_extra_whitespaces && character == ' ';
            }
            offset += length;
        }
        skip_spaces
    }

    /// Returns the rule for the start of the non-empty `text`. A user-defined symbol, or a character
    /// that no rule matches, is its own replacement.
    #[inline]
    fn find_longest_rule<'a>(&'a self, text: &'a str) -> RuleMatch<'a> {
        let bytes = text.as_bytes();
        let keep_prefix = |length| RuleMatch { length, replacement: &text[..length] };
        if self.unchanged_ascii[bytes[0] as usize] && bytes.get(1).is_none_or(u8::is_ascii) {
            return keep_prefix(1);
        }
        let user_symbol = self.user_symbols.find_longest_prefix(bytes).map(keep_prefix);
        user_symbol
            .or_else(|| self.charsmap.find_rules(text).last())
            .unwrap_or_else(|| keep_prefix(text.chars().next().map_or(1, char::len_utf8)))
    }
}
