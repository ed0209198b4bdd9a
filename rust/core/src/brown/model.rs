//! A binary tree of word clusters, and its file format.

use serde::{Deserialize, Serialize};

use crate::collections::{Array, Vocabulary};
use crate::io::ModelArchive;
use crate::preprocessor::Preprocessor;
use crate::{Error, Result};

const KIND: &str = "brown-clusters";
pub const MAX_CLUSTERS: usize = 20_000;

/// The training options. The field names are keys of the model file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BrownOptions {
    /// The number of leaves of the tree.
    pub clusters: usize,
    /// A word with fewer occurrences gets no cluster.
    pub min_count: u64,
    /// The maximum number of passes of the exchange algorithm.
    pub exchange: usize,
}

/// Both fields are `None` for imported clusters.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ClustersMetadata {
    #[serde(rename = "training")]
    pub options: Option<BrownOptions>,
    pub mutual_information: Option<f64>,
}

/// A line of a `paths` file.
pub struct ClusterRow<'a> {
    pub path: &'a str,
    pub word: &'a str,
    pub count: u64,
}

#[derive(Clone)]
pub struct Clusters {
    pub preprocessor: Preprocessor,
    pub(super) metadata: ClustersMetadata,
    /// The words by descending count, and the count and the leaf of each.
    pub vocabulary: Vocabulary,
    pub counts: Array<u64>,
    pub leaves: Array<u32>,
    /// The bit string of each leaf, from left to right.
    pub paths: Vocabulary,
    /// For each leaf, the rank of the split that separates it from the previous leaf. The root has
    /// rank 1, and the first leaf has 0.
    pub splits: Array<u32>,
    /// Three elements per merge: the most frequent word of each of the two clusters, and the bits
    /// of the `f32` loss of mutual information.
    pub merges: Array<u32>,
}

impl Clusters {
    /// Imports another tool's clusters. The merge order is unknown, so splits are ranked by depth.
    pub fn from_rows(mut rows: Vec<ClusterRow>, preprocessor: Preprocessor) -> Self {
        rows.sort_by_key(|row| std::cmp::Reverse(row.count));
        let mut paths: Vec<_> = rows.iter().map(|row| row.path.as_bytes()).collect();
        paths.sort_unstable();
        paths.dedup();
        let mut leaves_by_depth: Vec<_> = (1..paths.len()).collect();
        // The depth of a split is the length of the common prefix of the leaves beside it.
        leaves_by_depth.sort_by_cached_key(|&leaf| {
            paths[leaf - 1]
                .iter()
                .zip(paths[leaf])
                .take_while(|(left, right)| left == right)
                .count()
        });
        let mut splits = vec![0; paths.len()];
        (1..).zip(leaves_by_depth).for_each(|(rank, leaf)| splits[leaf] = rank);
        let paths = Vocabulary::new(&paths);
        let words: Vec<_> = rows.iter().map(|row| row.word.as_bytes()).collect();
        let leaves: Vec<_> =
            rows.iter().map(|row| paths.id(row.path.as_bytes()).unwrap_or(0)).collect();
        Self {
            preprocessor,
            metadata: ClustersMetadata::default(),
            vocabulary: Vocabulary::new(&words),
            counts: rows.iter().map(|row| row.count).collect::<Vec<_>>().into(),
            leaves: leaves.into(),
            paths,
            splits: splits.into(),
            merges: Vec::new().into(),
        }
    }

    /// Returns the leaf of `word`, which must already be normalized by the preprocessor.
    pub fn find_leaf(&self, word: &[u8]) -> Option<u32> {
        self.vocabulary.id(word).map(|id| self.leaves[id as usize])
    }

    pub fn to_archive(&self) -> ModelArchive {
        let mut archive = ModelArchive::new(KIND, &self.metadata);
        self.preprocessor.store(&mut archive);
        self.vocabulary.store(&mut archive);
        self.paths.store_as("paths", &mut archive);
        archive.put("counts", &self.counts);
        archive.put("leaves", &self.leaves);
        archive.put("splits", &self.splits);
        archive.put("merges", &self.merges);
        archive
    }

    pub fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let model = Self {
            preprocessor: Preprocessor::restore(archive)?,
            metadata: archive.options()?,
            vocabulary: Vocabulary::restore(archive)?,
            counts: archive.get("counts")?,
            leaves: archive.get("leaves")?,
            paths: Vocabulary::restore_as("paths", archive)?,
            splits: archive.get("splits")?,
            merges: archive.get("merges")?,
        };
        let word_count = model.vocabulary.word_count();
        let leaf_count = model.paths.word_count();
        if model.counts.len() != word_count
            || model.leaves.len() != word_count
            || model.splits.len() != leaf_count
            || model.leaves.iter().max().is_none_or(|&leaf| leaf as usize >= leaf_count)
        {
            return Err(Error::corrupt_model("the words and their clusters are inconsistent"));
        }
        Ok(model)
    }
}
