//! The tokenizer: its stored data, the stages that are compiled from it, and its per-thread state.
//!
//! The model file holds the [`Config`] as its options, the vocabulary, a `merges` array of
//! [`Merge`] rows, and a `scores` array with the bits of one `f64` for each Unigram token.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::cache::CachedEncoder;
use super::config::Config;
use super::decode::DecoderChain;
use super::encoder::Encoder;
use super::lexicon::Lexicon;
use super::models::ModelScratch;
use super::models::bpe::Merge;
use super::template::Template;
use crate::collections::{Array, Ragged, Vocabulary};
use crate::io::ModelArchive;
use crate::runtime::ObjectPool;
use crate::{Error, Job, Result};

/// After a larger input than this, a workspace frees its scratch space.
const MAX_RETAINED_INPUT_BYTES: usize = 1 << 20;

/// The mutable state that one thread needs to encode.
#[derive(Default)]
pub(super) struct EncodeWorkspace {
    pub cached_encoder: CachedEncoder,
    pub scratch: ModelScratch,
    pub rows: Ragged<u32>,
}

pub struct Tokenizer {
    pub(super) config: Config,
    merges: Array<u32>,
    scores: Array<u64>,
    /// The content of each added token, by id.
    added_tokens: BTreeMap<u32, String>,
    pub(super) encoder: Encoder,
    pub(super) template: Template,
    decoder: DecoderChain,
    /// The idle workspaces. They are boxed because they are large and are moved on every call.
    workspaces: ObjectPool<Box<EncodeWorkspace>>,
}

impl PartialEq for Tokenizer {
    fn eq(&self, other: &Self) -> bool {
        self.config == other.config
            && *self.merges == *other.merges
            && *self.scores == *other.scores
            && self.vocabulary().words().eq(other.vocabulary().words())
    }
}

impl Tokenizer {
    pub const KIND: &str = "tokenizer";

    fn new(
        config: Config,
        vocabulary: Vocabulary,
        merges: Array<u32>,
        scores: Array<u64>,
    ) -> Result<Self> {
        let added_tokens =
            config.added_tokens.iter().map(|token| (token.id, token.content.clone())).collect();
        let lexicon = Lexicon::new(vocabulary, &config.added_tokens)?;
        let encoder = Encoder::new(
            &config,
            lexicon,
            Merge::from_flat(&merges),
            bytemuck::cast_slice(&scores),
        )?;
        Ok(Self {
            template: Template::new(&config)?,
            decoder: DecoderChain::new(&config)?,
            workspaces: ObjectPool::default(),
            config,
            merges,
            scores,
            added_tokens,
            encoder,
        })
    }

    /// `merges` is empty unless the model is BPE, and `scores` is empty unless it is Unigram.
    pub(super) fn from_parts(
        config: Config,
        vocabulary: Vocabulary,
        merges: Vec<Merge>,
        scores: Vec<f64>,
    ) -> Result<Self> {
        let merges = bytemuck::cast_vec(merges).into();
        Self::new(config, vocabulary, merges, bytemuck::cast_vec(scores).into())
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        Self::new(
            archive.options()?,
            Vocabulary::restore(archive)?,
            archive.get("merges")?,
            archive.get("scores")?,
        )
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(Self::KIND, &self.config);
        self.vocabulary().store(&mut archive);
        archive.put("merges", &self.merges);
        archive.put("scores", &self.scores);
        archive
    }

    /// Returns the highest id plus one.
    pub fn size(&self) -> usize {
        self.encoder.lexicon.size()
    }

    /// Returns the token with this `id`, or the empty string if the id is unused.
    pub fn token(&self, id: u32) -> &str {
        self.added_tokens.get(&id).map_or_else(
            || str::from_utf8(self.vocabulary().word(id)).unwrap_or_default(),
            String::as_str,
        )
    }

    /// Returns the id of `token`. An added token takes precedence over a token of the model.
    pub fn id(&self, token: &str) -> Option<u32> {
        let added_token = self.config.added_tokens.iter().find(|added| added.content == token);
        let id = added_token.map(|added| added.id);
        id.or_else(|| self.vocabulary().id(token.as_bytes())).filter(|_| !token.is_empty())
    }

    pub fn is_added(&self, id: u32) -> bool {
        self.added_tokens.contains_key(&id)
    }

    /// Returns the left and the right token of each merge, in order.
    pub fn merged_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.merges().iter().map(|merge| (self.token(merge.left), self.token(merge.right)))
    }

    pub(super) fn merges(&self) -> &[Merge] {
        Merge::from_flat(&self.merges)
    }

    pub(super) fn scores(&self) -> &[f64] {
        bytemuck::cast_slice(&self.scores)
    }

    /// Returns the tokens of the model, which need not include the added tokens.
    pub(super) fn vocabulary(&self) -> &Vocabulary {
        &self.encoder.lexicon.vocabulary
    }

    /// Converts `ids` to text. An unused id is an error.
    pub fn decode(&self, ids: &[u32], skip_special: bool) -> Result<String> {
        let get_token = |&id: &u32| match self.token(id) {
            "" => Err(Error::invalid(format!("the tokenizer has no token with id {id}"))),
            token => Ok(token.into()),
        };
        let ids = ids.iter().filter(|&&id| !(skip_special && self.encoder.lexicon.is_special(id)));
        Ok(self.decoder.decode(ids.map(get_token).collect::<Result<_>>()?))
    }

    /// Converts token strings to text.
    pub fn join(&self, tokens: &[String]) -> String {
        self.decoder.decode(tokens.iter().map(Cow::from).collect())
    }

    /// Calls `callback` with a workspace from the pool. `input_bytes` is the size of the text that
    /// it encodes, and `job` is polled for cancellation.
    pub(super) fn with_workspace<R>(
        &self,
        input_bytes: usize,
        job: Option<&Job>,
        callback: impl FnOnce(&mut EncodeWorkspace) -> Result<R>,
    ) -> Result<R> {
        self.workspaces.with_nonblocking(|workspace| {
            workspace.scratch.job = job.cloned();
            let result = callback(workspace)?;
            workspace.scratch.job = None;
            if input_bytes > MAX_RETAINED_INPUT_BYTES {
                workspace.cached_encoder.free_scratch();
                workspace.scratch = ModelScratch::default();
                workspace.rows = Ragged::default();
            }
            Ok(result)
        })
    }
}
