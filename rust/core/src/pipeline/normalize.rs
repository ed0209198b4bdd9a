//! The text normalization that `CCNet` (Wenzek et al. 2020) and datatrove apply before their
//! language models: lowercase, 0 for digits, no accents, ASCII for some punctuation, and no control
//! characters. Runs of printable ASCII are copied without decoding.

use std::sync::LazyLock;

use regex_automata::{Anchored, Input, meta::Regex};
use serde::Deserialize;
use unicode_normalization_alignments::UnicodeNormalization;

use crate::text::CharClasses;

/// The tool whose scores a step reproduces.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// Each digit becomes 0.
    Ccnet,
    /// Each number, with any fractional part, becomes 0.
    Datatrove,
}

static DIGIT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d").expect("a valid pattern"));
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\d+(?:[.,\u060c\u066b\u2396-\u2398]\d+)?").expect("a valid pattern")
});
static NONSPACING_MARKS: LazyLock<CharClasses> = LazyLock::new(|| CharClasses::new(&[r"\p{Mn}"]));

fn is_nonspacing_mark(character: char) -> bool {
    NONSPACING_MARKS.classify(character.into()) == 0
}

/// Equals Python's `str.isspace`.
pub(super) fn is_python_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// Appends the replacement of `character`, which is already decomposed.
fn append_char(character: char, output: &mut String) {
    output.push(match character {
        '—' => return output.push_str(" - "),
        '．' => return output.push_str(". "),
        '…' => return output.push_str("..."),
        '„' | '“' | '”' | '«' | '»' | '「' | '」' | '《' | '》' => '"',
        '´' | '’' => '\'',
        '–' | '━' | '►' => '-',
        '、' => ',',
        '。' => '.',
        '∶' => ':',
        '〈' => '<',
        '〉' => '>',
        '【' => '[',
        '】' => ']',
        // Full-width forms are at a fixed offset from their ASCII equivalents.
        '！' | '％' | '（' | '）' | '，' | '：' | '；' | '？' | '～' => {
            char::from((character as u32 - 0xfee0) as u8)
        }
        _ if character.is_control() || is_nonspacing_mark(character) => return,
        _ => character,
    });
}

/// Returns the offset of the first byte that satisfies `predicate`, or the length of `bytes`. The
/// test of a 16-byte block compiles to SIMD instructions.
#[inline(always)]
fn find_byte(bytes: &[u8], predicate: impl Fn(&u8) -> bool) -> usize {
    let has_no_match =
        |block: &&[u8; 16]| !block.iter().fold(false, |any, byte| any | predicate(byte));
    let skipped = 16 * bytes.as_chunks().0.iter().take_while(has_no_match).count();
    skipped + bytes[skipped..].iter().take_while(|byte| !predicate(byte)).count()
}

/// Appends the normalized form of `text`, which has no digits.
fn append_text(mut text: &str, output: &mut String) {
    let is_special = |byte: &u8| !(b' '..=b'~').contains(byte);
    while !text.is_empty() {
        let (printable_run, tail) = text.split_at(find_byte(text.as_bytes(), is_special));
        let special_run;
        (special_run, text) = tail.split_at(tail.bytes().take_while(is_special).count());
        output.push_str(printable_run);
        // A special run that is ASCII has only control characters, which are dropped.
        if !special_run.is_ascii() {
            special_run.nfd().for_each(|(character, _)| append_char(character, output));
        }
    }
}

impl Preset {
    /// Replaces the contents of `output` by the normalized form of `text`.
    pub(super) fn normalize(self, text: &str, output: &mut String) {
        let lowercased = text.to_lowercase();
        // CCNet strips the text before it removes accents, and datatrove strips it afterward.
        let text = lowercased.trim_matches(|character| {
            is_python_space(character) || (self == Self::Datatrove && is_nonspacing_mark(character))
        });
        let pattern = match self {
            Self::Ccnet => &*DIGIT,
            Self::Datatrove => &*NUMBER,
        };
        // The first digit beyond ASCII is U+0660, whose UTF-8 starts with 0xd9.
        let may_start_digit = |byte: &u8| byte.is_ascii_digit() | (*byte >= 0xd9);
        let find_number = |mut offset: usize| loop {
            offset += find_byte(&text.as_bytes()[offset..], may_start_digit);
            match pattern.find(Input::new(text).range(offset..).anchored(Anchored::Yes)) {
                None if offset < text.len() => offset += 1,
                result => break result,
            }
        };
        output.clear();
        let mut offset = 0;
        while let Some(number) = find_number(offset) {
            append_text(&text[offset..number.start()], output);
            output.push('0');
            offset = number.end();
        }
        append_text(&text[offset..], output);
    }
}
