//! Strings that record which characters of the input each of their bytes came from. These origins
//! survive normalization, and become the offsets of tokens.

use std::ops::Range;

/// A range of characters in the input text.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub start: u32,
    pub end: u32,
}

impl Origin {
    /// Returns the empty range at `start`, which is the origin of an inserted character.
    pub fn collapse_to_start(self) -> Self {
        Self { start: self.start, end: self.start }
    }
}

/// A string slice with the origin of each byte.
#[derive(Clone, Copy)]
pub struct TracedStr<'a> {
    pub text: &'a str,
    /// Empty if the caller does not need offsets.
    origins: &'a [Origin],
}

impl<'a> TracedStr<'a> {
    pub fn untraced(text: &'a str) -> Self {
        Self { text, origins: &[] }
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        Self {
            origins: self.origins.get(range.clone()).unwrap_or_default(),
            text: &self.text[range],
        }
    }

    #[inline]
    pub fn origin(self, byte_offset: usize) -> Option<Origin> {
        self.origins.get(byte_offset).copied()
    }
}

/// The owned form of [`TracedStr`].
#[derive(Default)]
pub struct TracedString {
    text: String,
    origins: Vec<Origin>,
}

impl TracedString {
    /// Copies an input text. The origin of each character is that character.
    pub fn with_origins(text: &str) -> Self {
        let origins = (0..).zip(text.chars()).flat_map(|(index, character)| {
            std::iter::repeat_n(Origin { start: index, end: index + 1 }, character.len_utf8())
        });
        Self { text: text.into(), origins: origins.collect() }
    }

    pub fn with_capacity(byte_count: usize) -> Self {
        Self { text: String::with_capacity(byte_count), origins: Vec::new() }
    }

    pub fn view(&self) -> TracedStr<'_> {
        TracedStr { text: &self.text, origins: &self.origins }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    #[inline]
    pub fn push(&mut self, character: char, origin: Option<Origin>) {
        self.text.push(character);
        self.extend_origins(origin);
    }

    #[inline]
    pub fn push_str(&mut self, text: &str, origin: Option<Origin>) {
        self.text.push_str(text);
        self.extend_origins(origin);
    }

    #[inline]
    fn extend_origins(&mut self, origin: Option<Origin>) {
        if let Some(origin) = origin {
            self.origins.resize(self.text.len(), origin);
        }
    }

    #[inline]
    pub fn append(&mut self, other: TracedStr) {
        self.text.push_str(other.text);
        self.origins.extend_from_slice(other.origins);
    }

    pub fn truncate(&mut self, length: usize) {
        self.text.truncate(length);
        self.origins.truncate(length);
    }

    /// Removes the last character, if there is one.
    pub fn pop(&mut self) {
        self.text.pop();
        self.origins.truncate(self.text.len());
    }

    pub fn make_ascii_lowercase(&mut self) {
        self.text.make_ascii_lowercase();
    }

    /// Appends, for each character of `input`, the characters that `replace` passes to its callback.
    pub fn append_mapped(
        &mut self,
        input: TracedStr,
        replace: impl Fn(char, &mut dyn FnMut(char)),
    ) {
        for (offset, character) in input.text.char_indices() {
            replace(character, &mut |replacement| self.push(replacement, input.origin(offset)));
        }
    }

    /// Appends the result of applying `edits` to `input`. An edit is an output character and a
    /// change in length. A change of 1 inserts the character. A change of `-n` or 0 replaces the
    /// next input character, and removes the `n` characters after it.
    pub fn append_edited(&mut self, input: TracedStr, edits: impl Iterator<Item = (char, isize)>) {
        let mut offsets = input.text.char_indices().map(|(offset, _)| offset);
        let mut origin = input.origin(0).map(Origin::collapse_to_start);
        for (character, length_change) in edits {
            let mut next_origin = || offsets.next().and_then(|offset| input.origin(offset));
            origin = if length_change > 0 { origin } else { next_origin().or(origin) };
            self.push(character, origin);
            for _ in length_change..0 {
                origin = next_origin().or(origin);
            }
        }
    }
}
