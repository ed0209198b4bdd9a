//! Bindings for conditional random fields.

use std::path::PathBuf;
use std::sync::Arc;

use fastnlp_core::tag::{self, CrfOptions, FeatureTemplates, FeatureWeight};
use pyo3::prelude::*;

use super::input::SentenceInput;
use super::tagger::Tagger;
use crate::brown::Clusters;
use crate::convert::{ModelArchive, Options, PyJob, to_py_error};
use crate::preprocessor::PyPreprocessor;

/// The arguments of [`FeatureTemplates::new`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TemplateSpec<'py> {
    templates: Vec<String>,
    clusters: Option<Bound<'py, Clusters>>,
}

#[pyclass(frozen, module = "fastnlp._core")]
pub struct Crf(Arc<tag::Crf>);

#[pymethods]
impl Crf {
    #[new]
    fn new(archive: &ModelArchive) -> PyResult<Self> {
        tag::Crf::from_archive(&archive.0).map(Arc::new).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn read_crfsuite(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| tag::Crf::read_crfsuite(&path)).map(Arc::new).map(Self).map_err(to_py_error)
    }

    #[staticmethod]
    fn train(
        py: Python,
        sentences: SentenceInput,
        preprocessor: PyPreprocessor,
        template_spec: Option<TemplateSpec>,
        base_model: Option<&Self>,
        options: Options<CrfOptions>,
        job: PyJob,
    ) -> PyResult<Self> {
        let layout = sentences.layout().clone();
        let mut batches = sentences.open(&preprocessor.0, &job)?;
        let parse_templates = |TemplateSpec { templates, clusters }| {
            let clusters = clusters.map(|clusters| clusters.get().0.clone());
            FeatureTemplates::new(templates, clusters, layout.input_count())
        };
        let templates = template_spec.map(parse_templates).transpose().map_err(to_py_error)?;
        let base_model = base_model.map(|model| &*model.0);
        job.run(py, |job| {
            tag::Crf::train(
                &mut batches,
                layout,
                preprocessor.0,
                templates,
                base_model,
                options.0,
                job,
            )
        })
        .map(Arc::new)
        .map(Self)
    }

    fn to_archive(&self) -> ModelArchive {
        ModelArchive(self.0.to_archive())
    }

    fn to_tagger(&self, py: Python) -> Tagger {
        Tagger::new(py, self.0.clone(), self.0.takes_features())
    }

    #[getter]
    fn feature_count(&self) -> usize {
        self.0.feature_count()
    }

    #[getter]
    fn weight_count(&self) -> usize {
        self.0.weight_count()
    }

    /// Returns the rows of `CRF.top_features`: the feature, the label id and the weight.
    fn find_top_weights(
        &self,
        py: Python,
        k: usize,
        label: Option<u32>,
    ) -> Vec<(String, u32, f32)> {
        let weights = py.detach(|| self.0.find_top_weights(k, label));
        weights
            .into_iter()
            .map(|FeatureWeight { feature, label, weight }| (feature, label, weight))
            .collect()
    }
}
