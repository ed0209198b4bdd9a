//! The state that every tagger has, and its representation in a model file.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::columns::ColumnLayout;
use super::lattice::{Chain, MAX_LABELS};
use crate::io::ModelArchive;
use crate::preprocessor::Preprocessor;
use crate::{Error, Result};

#[derive(Clone)]
pub struct TaggerBase {
    pub labels: Vec<String>,
    pub layout: ColumnLayout,
    pub preprocessor: Preprocessor,
    pub chain: Arc<Chain>,
}

impl TaggerBase {
    /// Creates an archive of `kind` that holds this state and the model's `metadata`.
    pub(super) fn to_archive(&self, kind: &str, metadata: impl Serialize) -> ModelArchive {
        let mut archive = ModelArchive::new(kind, metadata);
        archive.header.options["labels"] = json!(self.labels);
        archive.header.options["columns"] = json!(self.layout.columns);
        archive.header.options["target"] = json!(self.layout.target);
        self.preprocessor.store(&mut archive);
        archive.put("start", &self.chain.start.clone().into());
        archive.put("transitions", &self.chain.transitions.clone().into());
        archive
    }

    pub(super) fn from_archive(archive: &ModelArchive) -> Result<Self> {
        let labels = Vec::<String>::deserialize(&archive.header.options["labels"])
            .map_err(Error::corrupt_model)?;
        let start = archive.get::<f32>("start")?;
        let transitions = archive.get::<f32>("transitions")?;
        let layout = archive.options::<ColumnLayout>()?;
        let label_count = labels.len();
        if !(1..=MAX_LABELS).contains(&label_count)
            || start.len() != label_count
            || transitions.len() != label_count * label_count
            || layout.input_count() == 0
        {
            return Err(Error::corrupt_model(
                "the labels, transitions and columns are inconsistent",
            ));
        }
        let chain =
            Arc::new(Chain::new(start.to_vec(), transitions.to_vec(), vec![0.0; label_count]));
        Ok(Self { labels, layout, preprocessor: Preprocessor::restore(archive)?, chain })
    }
}
