//! Iteration over the features of a batch, whether templates generate them or the user does.

use super::templates::FeatureTemplates;
use crate::Result;
use crate::collections::Span;
use crate::runtime::chunk_ranges;
use crate::tag::SentenceBatch;

const TOKENS_PER_CHUNK: usize = 128;

/// The features of some consecutive tokens.
pub struct FeatureChunk<'a> {
    /// The padded buffer that `keys` refer to.
    pub text: &'a [u8],
    pub keys: &'a [Span],
    /// The values of a prefix of `keys`. The remaining features have the value 1.
    pub values: &'a [f32],
    /// The end of each token's range in `keys`.
    pub token_ends: &'a [u32],
}

/// Calls `callback` with the features of `batch`, in order. Without `templates`, the tokens' fields
/// are the features.
pub fn for_each_feature_chunk(
    templates: Option<&FeatureTemplates>,
    batch: &SentenceBatch,
    mut callback: impl FnMut(FeatureChunk) -> Result<()>,
) -> Result<()> {
    if let Some(templates) = templates {
        return templates.generate_keys(batch, |keys| {
            callback(FeatureChunk {
                text: &keys.text,
                keys: &keys.spans,
                values: &[],
                token_ends: &keys.token_ends,
            })
        });
    }
    for tokens in chunk_ranges(0..batch.token_count(), TOKENS_PER_CHUNK) {
        let first_field = batch.token_offsets[tokens.start];
        let token_ends: Vec<_> = batch.token_offsets[tokens.start + 1..=tokens.end]
            .iter()
            .map(|end| end - first_field)
            .collect();
        callback(FeatureChunk {
            text: batch.padded_text(),
            keys: &batch.fields[first_field as usize..batch.token_offsets[tokens.end] as usize],
            values: batch.field_values.get(first_field as usize..).unwrap_or_default(),
            token_ends: &token_ends,
        })?;
    }
    Ok(())
}
