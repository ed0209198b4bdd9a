//! The decoders of `tokenizer.json`, which convert token strings back to text. Each decoder maps a
//! list of strings to a list of strings, and the last list is concatenated.

use std::borrow::Cow;

use fancy_regex::{NoExpand, Regex};

use super::byte_level::{decode_byte_level, parse_fallback_token};
use super::config::{Config, Decoder, PrependScheme};
use crate::Result;

/// The replacements of the `WordPiece` decoder's `cleanup` option.
const CLEANUP_REPLACEMENTS: [(&str, &str); 11] = [
    (" .", "."),
    (" ?", "?"),
    (" !", "!"),
    (" ,", ","),
    (" ' ", "'"),
    (" n't", "n't"),
    (" 'm", "'m"),
    (" do not", " don't"),
    (" 's", "'s"),
    (" 've", "'ve"),
    (" 're", "'re"),
];

type TokenStrings<'a> = Vec<Cow<'a, str>>;

pub struct DecoderChain {
    steps: Vec<DecoderStep>,
}

impl DecoderChain {
    pub fn new(config: &Config) -> Result<Self> {
        let steps = config.decoders().into_iter().map(DecoderStep::new).collect::<Result<_>>()?;
        Ok(Self { steps })
    }

    /// Without any decoder, `tokens` are joined with spaces.
    pub fn decode(&self, tokens: TokenStrings) -> String {
        if self.steps.is_empty() {
            return tokens.join(" ");
        }
        self.steps.iter().fold(tokens, |tokens, step| step.apply(tokens)).concat()
    }
}

struct DecoderStep {
    decoder: Decoder,
    /// The compiled pattern of a `Replace` decoder.
    regex: Option<Regex>,
}

impl DecoderStep {
    fn new(decoder: &Decoder) -> Result<Self> {
        let regex = match decoder {
            Decoder::Replace { pattern, .. } => Some(pattern.compile()?),
            _ => None,
        };
        Ok(Self { decoder: decoder.clone(), regex })
    }

    fn apply<'a>(&self, tokens: TokenStrings<'a>) -> TokenStrings<'a> {
        let last_index = tokens.len().wrapping_sub(1);
        let map_tokens = |convert: &dyn Fn(usize, &str) -> String| {
            tokens.iter().enumerate().map(|(index, token)| convert(index, token).into()).collect()
        };
        match &self.decoder {
            Decoder::ByteLevel(_) => {
                let mut bytes = Vec::with_capacity(4 * tokens.len());
                for token in &tokens {
                    decode_byte_level(token, &mut bytes);
                }
                vec![String::from_utf8_lossy(&bytes).into_owned().into()]
            }
            Decoder::WordPiece { prefix, cleanup } => map_tokens(&|index, token| {
                let text = if index == 0 {
                    token.into()
                } else {
                    let continuation = token.strip_prefix(&**prefix);
                    continuation.map_or_else(|| [" ", token].concat(), String::from)
                };
                if *cleanup { clean_up_spaces(text) } else { text }
            }),
            Decoder::Metaspace(options) => map_tokens(&|index, token| {
                let is_prepended = index == 0 && options.prepend_scheme() != PrependScheme::Never;
                token.replace(options.replacement, if is_prepended { "" } else { " " })
            }),
            Decoder::EndOfWord { suffix } => map_tokens(&|index, token| {
                token.replace(&**suffix, if index == last_index { "" } else { " " })
            }),
            &Decoder::Strip { content, start, stop } => map_tokens(&|_, token| {
                let token = (0..token.len().min(start))
                    .fold(token, |token, _| token.strip_prefix(content).unwrap_or(token));
                (0..token.len().min(stop))
                    .fold(token, |token, _| token.strip_suffix(content).unwrap_or(token))
                    .into()
            }),
            Decoder::Replace { content, .. } => map_tokens(&|_, token| {
                let replace_all =
                    |regex: &Regex| regex.try_replacen(token, 0, NoExpand(content)).ok();
                let replaced = self.regex.as_ref().and_then(replace_all);
                replaced.map_or_else(|| token.into(), Cow::into_owned)
            }),
            Decoder::ByteFallback => decode_fallback_tokens(&tokens),
            Decoder::Fuse | Decoder::Sequence { .. } => vec![tokens.concat().into()],
        }
    }
}

fn clean_up_spaces(text: String) -> String {
    if !text.contains(['.', '?', '!', ',', '\'']) && !text.contains(" do ") {
        return text;
    }
    CLEANUP_REPLACEMENTS.iter().fold(text, |text, (old, new)| text.replace(old, new))
}

/// Decodes each run of `<0x..>` tokens as UTF-8. An invalid run becomes one U+FFFD for each token.
fn decode_fallback_tokens<'a>(tokens: &[Cow<'a, str>]) -> TokenStrings<'a> {
    let is_fallback = |token: &str| parse_fallback_token(token).is_some();
    let decode_run = |run: &[Cow<'a, str>]| {
        let bytes: Option<Vec<u8>> = run.iter().map(|token| parse_fallback_token(token)).collect();
        match bytes {
            Some(bytes) => {
                String::from_utf8(bytes).unwrap_or_else(|_| "\u{fffd}".repeat(run.len())).into()
            }
            None => run[0].clone(),
        }
    };
    tokens.chunk_by(|a, b| is_fallback(a) && is_fallback(b)).map(decode_run).collect()
}
